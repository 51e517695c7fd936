"""What the figures share: colours, axes, and legends that show a user's text as it was typed."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from olcvx._util.arrays import Array, Indices
from olcvx.errors import InputError
from olcvx.running.run import Run

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The first six are Okabe and Ito's, which stay apart under colour blindness.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00"),
    *("#56B4E9", "#6A4C9C", "#8C6D31", "#A6BD2F", "#4D4D4D"),
)
INK, GREY, PALE = "#22303C", "#7A8691", "#DDE2E7"
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}


def require_run(run: Any, function: str) -> None:
    if not isinstance(run, Run):
        raise InputError(f"{function} takes one result of ol.play; got {type(run).__name__}.")


def axes(ax: "Axes | None", size: tuple[float, float] = (6.8, 4.2)) -> "Axes":
    """`ax`, or the axes of a new figure, with a light frame."""
    from matplotlib.axes import Axes

    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=size, layout="compressed")
    elif not isinstance(ax, Axes):
        raise InputError(f"ax must be one Matplotlib Axes; got {type(ax).__name__}.")
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(which="both", color=GREY)
    return ax


def round_axis(ax: "Axes") -> None:
    """Label the horizontal axis with whole rounds."""
    from matplotlib.ticker import MaxNLocator

    ax.set_xlabel("round")
    if ax.get_xscale() == "linear":
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5]))
        ax.xaxis.set_major_formatter("{x:,.0f}")


def regret_axes(ax: "Axes") -> None:
    if ax.get_yscale() == "linear":
        ax.axhline(0, color=GREY, lw=0.7, zorder=1)
    ax.set(ylabel="regret", axisbelow=True)
    ax.grid(color=PALE, lw=0.7)
    round_axis(ax)


def colour(position: int) -> str:
    return COLOURS[position % len(COLOURS)]


def shortened(name: str, width: int) -> str:
    return name if len(name) <= width else f"{name[: width - 1]}…"


def legend(ax: "Axes", entries: Iterable[tuple[Any, str]], **options: Any) -> None:
    """A legend of (artist, text) pairs, in which `$x$` and `_x` are plain text."""
    artists, labels = zip(*entries, strict=True)
    options = {"framealpha": 0.85, "edgecolor": "none", "fontsize": "small", **options}
    # Matplotlib before 3.10 drops an entry whose label starts with an underscore.
    box = ax.legend(artists, [" "] * len(labels), **options)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=label, **AS_TYPED)


def make_room(ax: "Axes", side: Literal["below", "right"]) -> None:
    """Shrink the axes by the size of their legend, unless a layout engine will see to that."""
    figure: Any = ax.figure  # which may be a subfigure
    cell, box = ax.get_subplotspec(), ax.get_legend()
    if cell is None or box is None or figure.get_layout_engine() is not None:
        return
    left, bottom, width, height = cell.get_position(figure).bounds
    across, up = 1.2 * np.divide(box.get_window_extent().size, figure.bbox.size)
    across, up = (0, min(up, height / 2)) if side == "below" else (min(across, width / 2), 0)
    ax.set_position((left, bottom + up, width - across, height - up))
    ax.set_in_layout(True)  # so that a later tight_layout still moves them


def outline(values: Array, *, log: bool = False, pieces: int = 1500) -> Indices:
    """The few entries that draw a long curve: the ends, and the extremes of each short piece."""
    count = len(values)
    if count <= 2 * pieces:
        return np.arange(count)
    spaced = np.geomspace if log else np.linspace
    cuts = np.unique(spaced(1, count + 1, pieces).round().astype(int)) - 1
    kept = [0, count - 1]
    for first, last in zip(cuts[:-1], cuts[1:], strict=True):
        kept += [first + values[first:last].argmin(), first + values[first:last].argmax()]
    return np.unique(kept)
