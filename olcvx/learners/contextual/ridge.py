"""Running ridge regression that is free of the features' units and offsets."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from olcvx._util.arrays import Array, Indices
from olcvx.storage import storable

# Removes from each row the part that adds the same to the cost of every action.
Along = Callable[[Array], Array]
_TINY = np.finfo(float).tiny


@storable
class Ridge(NamedTuple):
    """The weighted moments of n targets y and p features z, by West's (1979) update.

    Each target has its own intercept. A z of one row gives each its own slopes too, and with a
    row for each target they share them. Once a target has been NaN, each has its own weight and
    scatter, which the same formulas give by broadcasting.
    """

    rounds: float = 0.0
    weight: Any = np.zeros(1)
    z_mean: Any = 0.0
    y_mean: Any = 0.0
    scatter: Any = 0.0
    cross: Any = 0.0

    def after(self, z: Array, y: Array, along: Along, weight: Any, keep: float) -> "Ridge":
        """The moments with the past faded by `keep`, and one more round. Weight 0 skips a y."""
        total, share, root, rows = self._step(z, along, weight, keep)
        dy = y - self.y_mean
        cross = rows[:, 0] * (root * dy)[:, None] if len(z) == 1 else (root * dy) @ rows
        means = self.z_mean + share[:, None] * (z - self.z_mean), self.y_mean + share * dy
        sums = keep * self.scatter + rows.mT @ rows, keep * self.cross + cross
        return Ridge(keep * self.rounds + 1, total, *means, *sums)

    def _step(self, z: Array, along: Along, weight: Any, keep: float) -> tuple[Array, ...]:
        """The new weight, the round's share of it, and the weighted deviations of its features."""
        total = keep * self.weight + weight
        share = weight / (total + _TINY)
        root = np.sqrt(weight * (1 - share))
        rows = root[:, None] * (z - self.z_mean)
        return total, share, root, rows[:, None] if len(z) == 1 else along(rows.T).T[None]

    def forecast(
        self,
        z: Array,
        along: Along,
        weight: float = 1.0,
        shrink: float = 0.0,
        *,
        forward: bool = False,
    ) -> Array:
        """The fit at z. A slope's penalty is p times its feature's variance, for p that vary.

        `weight` is that of a typical round, and `shrink` adds that share of each feature's scatter
        to its penalty. With `forward`, this round counts as seen with the targets at their
        means (Azoury and Warmuth, 2001), which shrinks the fit at unusual features.
        """
        scatter, dz = self.scatter.copy(), z - self.z_mean
        if forward:
            _, share, _, rows = self._step(z, along, weight, 1.0)
            scatter, dz = scatter + rows.mT @ rows, (1 - share)[:, None] * dz
        diagonal = np.einsum("kii->ki", scatter)
        seen = self.weight / weight + 1
        rows_seen = seen[:, None] if len(z) == 1 else len(z) * seen.mean()
        penalty = (diagonal > 0).sum(axis=1, keepdims=True) / rows_seen
        spread = np.sqrt(diagonal) + (diagonal == 0)
        scatter /= spread[:, None] * spread[:, :, None]
        diagonal[:] = 1 + penalty + shrink
        scaled = dz / spread
        if len(z) == 1:
            dual = np.linalg.solve(scatter, scaled[:, :, None])[:, :, 0]
            return self.y_mean + np.vecdot(dual / spread, self.cross)
        return self.y_mean + scaled @ np.linalg.solve(scatter[0], (self.cross / spread)[0])

    def carried(self, source: Indices, *, is_blank: bool) -> "Ridge":
        """For other targets, each from its `source`. A new one is blank, or else their average."""
        if not self.rounds:
            return self
        weight, z_mean, scatter = (
            moved_rows(each, source) for each in (self.weight, self.z_mean, self.scatter)
        )
        y_mean, cross = moved_rows(self.y_mean, source, 0), self.cross
        kept = (source >= 0) if is_blank and source.min() < 0 else np.ones(1)
        if len(cross) == self.y_mean.size:  # each has its own slopes
            scatter, cross = (
                kept[:, None, None] * scatter,
                kept[:, None] * moved_rows(cross, source, 0),
            )
        return Ridge(self.rounds, kept * weight, z_mean, y_mean, scatter, cross)


def moved_rows(rows: Array, source: Indices, shared: int = 1) -> Array:
    """A row for each entry from its `source`, or their mean for −1. One `shared` row stays."""
    return rows if len(rows) == shared else np.concatenate([rows, [rows.mean(axis=0)]])[source]
