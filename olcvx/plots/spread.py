"""The regret of several learners, with its spread over seeds."""

from collections.abc import Hashable, Mapping
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from olcvx.errors import InputError
from olcvx.plots import style
from olcvx.running.trials import Outcome

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLUMNS = 3


def plot_spread(
    outcomes: Mapping[tuple[Hashable, Hashable, int], Outcome], only: Hashable | None, ax: Any
) -> Any:
    """The figure of `Comparison.plot`."""
    by_stream: dict[Hashable, dict[Hashable, list[Outcome]]] = {}
    for (learner, stream, _), outcome in outcomes.items():
        by_stream.setdefault(stream, {}).setdefault(learner, []).append(outcome)
    if only is not None:
        if only not in by_stream:
            raise InputError(f"There is no stream {only!r}. Choose from {list(by_stream)}.")
        by_stream = {only: by_stream[only]}
    panels = _new_panels(len(by_stream)) if ax is None else np.ravel(ax)
    if len(panels) != len(by_stream):
        raise InputError(
            f"There are {len(by_stream)} streams to draw, but ax has {len(panels)} axes. "
            "Give axes for each, or choose one with stream=."
        )
    for panel, (stream, by_learner) in zip(panels, by_stream.items(), strict=True):
        entries = _draw(style.axes(panel), by_learner)
        panel.set_title(str(stream), fontsize="medium", **style.AS_TYPED)
        if panel is panels[0]:
            style.legend(panel, entries, loc="best")
    return panels[0] if len(panels) == 1 else panels


def _new_panels(count: int) -> Any:
    if count == 1:
        return [style.axes(None)]
    import matplotlib.pyplot as plt

    rows = ceil(count / _COLUMNS)
    columns = ceil(count / rows)
    _, grid = plt.subplots(rows, columns, figsize=(4.4 * columns, 3.5 * rows), layout="constrained")
    for spare in grid.ravel()[count:]:
        spare.remove()
    return grid.ravel()[:count]


def _draw(ax: "Axes", by_learner: dict[Hashable, list[Outcome]]) -> list[tuple[Any, str]]:
    from matplotlib.patches import Patch

    entries: list[tuple[Any, str]] = []
    for position, (name, games) in enumerate(by_learner.items()):
        # Streams made from a seed may differ in length, and the shortest limits the mean.
        rounds = min(games, key=lambda game: game.rounds).curve_rounds
        curves = np.array([np.interp(rounds, g.curve_rounds, g.regret_curve) for g in games])
        colour = style.colour(position)
        marker = "o" if rounds.size == 1 else ""
        (line,) = ax.plot(rounds, curves.mean(axis=0), color=colour, lw=1.8, marker=marker)
        line.set_label(str(name))
        entries.append((line, str(name)))
        if len(games) > 1:
            low, high = curves.min(axis=0), curves.max(axis=0)
            ax.fill_between(rounds, low, high, color=colour, alpha=0.18, lw=0)
    if len(games) > 1:
        band = Patch(color=style.GREY, alpha=0.3, lw=0)
        entries.append((band, f"range of {len(games)} seeds"))
    style.regret_axes(ax)
    return entries
