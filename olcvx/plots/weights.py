"""The entries of the action, round by round."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from olcvx._util.arrays import Array, Indices
from olcvx._util.checks import whole_number
from olcvx.errors import InputError
from olcvx.plots import style
from olcvx.plots.names import names_of
from olcvx.running.run import Run

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BANDS = 1000


def plot_weights(
    run: Run, *, names: Iterable[Any] | None = None, top: int = 8, ax: "Axes | None" = None
) -> "Axes":
    """Draw each entry of the action over the rounds.

    Distributions are stacked, and past 1,000 rounds a stack shows the mean of neighbouring rounds.
    Other actions are drawn as lines.

    Args:
        run: The result of `play`.
        names: A name for each entry of x, row by row.
        top: How many entries to draw, largest first. In a stack the rest are one grey band.
        ax: The Matplotlib axes to draw on. Left out, a new figure is made.

    Returns:
        The Matplotlib axes.

    Raises:
        InputError: `run` is not a `Run`, or `names` has the wrong length.

    >>> import olcvx as ol
    >>> run = ol.play(ol.RFTL(ol.simplex(2), ol.entropy), [[1, 0], [1, 0], [0, 1]])
    >>> ax = plot_weights(run, names=["bus", "train"])
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['train', 'bus']
    """
    style.require_run(run, "plot_weights")
    actions = np.array(run.record.actions)
    size = actions.shape[1]
    shown = largest_entries(actions, whole_number(top, "top"))
    if names is None:
        labels = names_of(run, shown)
    else:
        given = (
            list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
        )
        if len(given) != size:
            raise InputError(
                f"names needs one name for each of x's {size} entries; got {len(given)}."
            )
        labels = [str(given[i]) for i in shown]
    ax = style.axes(ax)
    colours = [style.colour(i) for i in range(len(shown))]
    title = None
    if size > 1 and actions.min() > -1e-6 and np.allclose(actions.sum(axis=1), 1):
        bands = actions[:, shown]
        if len(shown) < size:
            bands = np.column_stack([bands, 1 - bands.sum(axis=1)])
            labels.append(f"{size - len(shown):,} more")
            colours.append(style.PALE)
        entries = list(zip(_stack(ax, bands, colours), labels, strict=True))[::-1]
    else:
        entries = list(zip(_lines(ax, actions[:, shown], colours), labels, strict=True))
        title = f"largest {len(shown)} of {size:,}" if len(shown) < size else None
    style.round_axis(ax)
    beside = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "title_fontsize": "small"}
    style.legend(ax, entries, title=title, **beside)
    style.make_room(ax, "right")
    return ax


def largest_entries(actions: Array, count: int) -> Indices:
    """The positions, in order, of the entries that are largest on average."""
    return np.sort(np.argsort(-np.abs(actions).mean(axis=0), kind="stable")[:count])


def _stack(ax: "Axes", bands: Array, colours: list[str]) -> list[Any]:
    cuts = np.linspace(0, len(bands), min(len(bands), _MOST_BANDS) + 1).round().astype(int)
    means = np.add.reduceat(bands, cuts[:-1]) / np.diff(cuts)[:, None]
    heights = np.vstack([means, means[-1]]).T
    ax.set(xlim=(0.5, len(bands) + 0.5), ylim=(0, 1), ylabel="weight")
    return ax.stackplot(cuts + 0.5, heights, colors=colours, step="post", lw=0, alpha=0.9)


def _lines(ax: "Axes", entries: Array, colours: list[str]) -> list[Any]:
    ax.set_ylabel("action")
    ax.grid(color=style.PALE, lw=0.7)
    marker = "o" if len(entries) <= 40 else ""
    lines = []
    for values, colour in zip(entries.T, colours, strict=True):
        kept = style.outline(values)
        lines += ax.plot(kept + 1, values[kept], color=colour, lw=1.4, marker=marker, ms=3.5)
    return lines
