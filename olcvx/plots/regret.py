"""Regret under its proved bound."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from olcvx._util.arrays import Array, Indices
from olcvx.errors import InputError
from olcvx.plots import style
from olcvx.running.run import Run

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_REGRET, _BOUND = "olcvx-regret", "olcvx-bound"
_DASHES = (0, (4, 2.5))


def plot_regret(
    runs: Run | Iterable[Run] | Mapping[Any, Run],
    *,
    log: bool | str = False,
    bound: bool = True,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw each run's regret, round by round, under its proved bound.

    Args:
        runs: A run, a list of runs, or a dict from names to runs.
        log: True for logarithmic axes, or "x" or "y" for one of them. If the regret is ever zero
            or negative, the vertical axis is linear near zero.
        bound: Whether to draw the bounds, dashed, of the runs that have one.
        ax: The Matplotlib axes to draw on. Left out, a new figure is made.

    Returns:
        The Matplotlib axes.

    Raises:
        InputError: There is no run, or `log` is none of its choices.

    >>> import olcvx as ol
    >>> K, costs = ol.box(-1, 1), [0.5] + [-1, 1] * 20
    >>> runs = [ol.play(ol.FTL(K), costs), ol.play(ol.RFTL(K, ol.euclidean), costs)]
    >>> [text.get_text() for text in plot_regret(runs).get_legend().get_texts()]
    ['FTL', 'RFTL', 'proved bound']
    """
    if log not in (False, True, "x", "y"):
        raise InputError(f'log must be True, False, "x" or "y"; got {log!r}.')
    curves = [
        (name, _rounds_of(run), run.regret_curve, run.bound_curve if bound else None)
        for name, run in _named(runs)
    ]
    ax = style.axes(ax)
    if log in (True, "x"):
        ax.set_xscale("log")
    for name, rounds, regret, limit in curves:
        colour = style.colour(sum(line.get_gid() == _REGRET for line in ax.lines))
        _draw(ax, rounds, regret, color=colour, lw=1.8, label=name, gid=_REGRET, zorder=3)
        if limit is not None:
            _draw(ax, rounds, limit, color=colour, lw=1.2, ls=_DASHES, marker="_", gid=_BOUND)
    if log in (True, "y"):
        _log_regret_axis(ax)
    style.regret_axes(ax)
    _legend(ax)
    return ax


def _named(runs: Any) -> list[tuple[str, Any]]:
    """Each run with its name. Anything with `regret_curve` and `bound_curve` counts as a run."""
    listed = [runs] if _is_run(runs) or not isinstance(runs, Iterable) else runs
    listed = list(listed.values() if isinstance(listed, Mapping) else listed)
    if not listed:
        raise InputError("There is no run to plot. Give at least one result of ol.play.")
    for run in listed:
        if not _is_run(run):
            raise InputError(
                "plot_regret takes the result of ol.play, or a list or dict of them; "
                f"got {type(run).__name__}."
            )
    if isinstance(runs, Mapping):
        return list(zip(map(str, runs), listed, strict=True))
    kinds = [type(run.learner).__name__ if isinstance(run, Run) else "regret" for run in listed]
    repeats = Counter(kinds)
    return [
        (f"{kind} {kinds[: i + 1].count(kind)}" if repeats[kind] > 1 else kind, run)
        for i, (kind, run) in enumerate(zip(kinds, listed, strict=True))
    ]


def _is_run(run: Any) -> bool:
    return isinstance(run, Run) or hasattr(run, "regret_curve")


def _rounds_of(run: Any) -> Indices:
    if hasattr(run, "curve_rounds"):
        return np.asarray(run.curve_rounds)
    return np.arange(1, len(run.regret_curve) + 1)


def _draw(ax: "Axes", rounds: Indices, curve: Array, *, marker: str = "o", **look: Any) -> None:
    curve = np.asarray(curve, dtype=float)
    kept = style.outline(curve, log=ax.get_xscale() == "log")
    ax.plot(rounds[kept], curve[kept], marker=marker if len(curve) == 1 else "", **look)


def _log_regret_axis(ax: "Axes") -> None:
    drawn = [line.get_ydata() for line in ax.lines if line.get_gid() in (_REGRET, _BOUND)]
    values = np.concatenate(drawn)
    values = values[np.isfinite(values)]
    largest = np.abs(values).max(initial=0) or 1.0
    if values.min(initial=largest) > 1e-8 * largest:
        ax.set_yscale("log")
        return
    sizes = np.abs(values[np.abs(values) > 1e-8 * largest])
    small = np.quantile(sizes, 0.02) if sizes.size else 1.0
    ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(small)), linscale=0.6)
    ax.autoscale_view()


def _legend(ax: "Axes") -> None:
    from matplotlib.lines import Line2D

    entries: list[tuple[Any, str]]
    entries = [(line, str(line.get_label())) for line in ax.lines if line.get_gid() == _REGRET]
    others = zip(*ax.get_legend_handles_labels(), strict=True)
    entries += [(artist, label) for artist, label in others if (artist, label) not in entries]
    if any(line.get_gid() == _BOUND for line in ax.lines):
        entries.append((Line2D([], [], color=style.GREY, lw=1.2, ls=_DASHES), "proved bound"))
    style.legend(ax, entries, loc="best")
