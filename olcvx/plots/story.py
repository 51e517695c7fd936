"""The scenes of a two-dimensional run: x_t is played, the loss is seen, and x_{t+1} follows."""

from collections.abc import Iterator, Sequence

import numpy as np

from olcvx._util.arrays import Array
from olcvx.learners.ftl import FTL
from olcvx.learners.primal_dual import PrimalDual
from olcvx.plots import marks, objectives
from olcvx.plots.levels import Mesh, value_at
from olcvx.plots.marks import Scene
from olcvx.plots.objectives import FreeMinimum
from olcvx.plots.plane import find_plane, find_view
from olcvx.running.run import Run

# How many times a picture may evaluate losses that take one point at a time.
_EVALUATIONS = 100_000
_LEAST_SIDE = 15
_LONGEST_PATH = 4000


class Story:
    """The given rounds of a run, in rising order, seen through one window."""

    def __init__(self, run: Run, rounds: Sequence[int]) -> None:
        # The set is drawn as it stood at the end of the run.
        K = run.record.geometry.K if run.K.parameters else run.K
        plane = find_plane(K)
        self._run, self._rounds = run, rounds
        self._actions = objectives.actions_of(run)
        self._places = plane.place(self._actions)
        self.best = plane.place(objectives.best_of(run))
        with_earlier = {*rounds, *(t - 1 for t in rounds)}
        self._objectives = objectives.regularized(run, with_earlier, self._actions)
        self._is_greedy = isinstance(run.learner, PrimalDual) and not run.learner.lazy
        self._free: dict[int, Array] = {}
        if self._objectives is not None and isinstance(run.learner, PrimalDual):
            free_minimum = FreeMinimum(run.record.geometry, plane)
            for t in rounds if self._is_greedy else sorted(with_earlier):
                if (y := free_minimum(self._objectives[t])) is not None:
                    self._free[t] = plane.place(y)
        shown = np.vstack([self._places[: rounds[-1] + 1], self.best])
        wanted = np.array([*self._free.values()]).reshape(-1, 2)
        self.view = find_view(K, plane, shown, wanted=wanted)

    def scenes(self) -> Iterator[Scene]:
        """One scene for each round. The path holds only what is new since the scene before."""
        stride = -(-self._rounds[-1] // _LONGEST_PATH)
        earlier = 1
        for t, scene in zip(self._rounds, self._levels(), strict=True):
            played, following = self._places[t - 1], self._places[t : t + 1]
            walked = np.vstack([self._places[earlier - 1 : t - 1 : stride], played])
            scene[marks.PATH] = [walked]
            if self._rounds[-1] <= 120:
                scene[marks.VISITED] = [walked if t == self._rounds[0] else walked[1:]]
            if t in self._free:
                scene |= self._dual_step(t)
            elif len(following):
                scene[marks.MOVE] = marks.arrow(played, following[0], self.view.unit)
            yield scene | {marks.PLAYED: [played[None]], marks.NEXT: [following]}
            earlier = t

    def _dual_step(self, t: int) -> Scene:
        y, is_greedy = self._free[t], self._is_greedy
        tail = self._places[t - 1] if is_greedy else self._free.get(t - 1)
        back = np.vstack([y, self._places[t : t + 1]])
        is_outside = (np.ptp(back, axis=0) > 1e-4 * self.view.unit).any()
        return {
            marks.STEP: [] if tail is None else marks.arrow(tail, y, self.view.unit),
            marks.PROJECTION: [back] if is_outside else [],
            marks.EARLIER: [] if is_greedy or tail is None else [tail[None]],
            marks.FREE: [y[None]],
        }

    def _levels(self) -> Iterator[Scene]:
        if self._objectives is not None:
            return self._regularized_levels(self._objectives)
        losses = self._run.record.functions
        slow = sum(not losses[i]._has_quick_values_ for i in range(self._rounds[-1]))
        is_summed = isinstance(self._run.learner, FTL) and not self._run.record.skipped
        if is_summed and slow * _LEAST_SIDE**2 <= _EVALUATIONS:
            return self._summed_levels(self._mesh(slow))
        return self._single_levels(self._mesh(len(self._rounds) if slow else 0))

    def _mesh(self, slow_losses: int) -> Mesh:
        side = np.sqrt(_EVALUATIONS / max(slow_losses, 1))
        return Mesh(self.view, int(np.clip(side, _LEAST_SIDE, 61)))

    def _regularized_levels(self, found: dict[int, objectives.Objective]) -> Iterator[Scene]:
        mesh, geometry = Mesh(self.view), self._run.record.geometry
        R = mesh.values(lambda x: objectives.R_at(geometry, x))
        is_dual = isinstance(self._run.learner, PrimalDual)
        formula = r"B(x\,\Vert\,y_{t+1})" if is_dual else r"\eta\,L_t \cdot x + R(x)"
        for t in self._rounds:
            cost, weight, *_ = found[t]
            least = [cost @ x + weight * objectives.R_at(geometry, x) for x in self._next(t)]
            with np.errstate(invalid="ignore"):
                values = mesh.actions @ cost + weight * R
            yield _level_scene(formula, *mesh.curves(values, *least))

    def _summed_levels(self, mesh: Mesh) -> Iterator[Scene]:
        record = self._run.record
        assert isinstance(record.start, FTL)
        total, counted = record.start.state.total, 0
        values = mesh.values(total.value)
        for t in self._rounds:
            for i in range(counted, t):
                total = total.plus(record.functions[i])
                values = values + objectives.loss_on(mesh, record.functions[i])
            counted = t
            least = [value_at(total.value, x) for x in self._next(t)]
            yield _level_scene(r"f_1 + \cdots + f_t", *mesh.curves(values, *least))

    def _single_levels(self, mesh: Mesh) -> Iterator[Scene]:
        for t in self._rounds:
            values = objectives.loss_on(mesh, self._run.record.functions[t - 1])
            yield {marks.LEVELS.labelled("levels of the loss $f_t$"): mesh.curves(values)[0]}

    def _next(self, t: int) -> Array:
        """The action that follows round t, as a list of one or none."""
        return self._actions[t : t + 1]


def _level_scene(formula: str, plain: list[Array], touching: list[Array]) -> Scene:
    return {marks.LEVELS.labelled(f"levels of ${formula}$"): plain, marks.TOUCHING: touching}
