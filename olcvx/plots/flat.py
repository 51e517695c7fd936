"""Pictures of a two-dimensional set, and of what happens on it."""

from collections.abc import Mapping
from itertools import cycle
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import InputError
from olcvx.expressions.layout import Action
from olcvx.geometry.geometry import Geometry
from olcvx.plots import marks, objectives, style
from olcvx.plots.levels import Mesh
from olcvx.plots.marks import Scene
from olcvx.plots.names import names_of
from olcvx.plots.plane import View, find_plane, find_view
from olcvx.plots.story import Story
from olcvx.running.run import Run
from olcvx.sets.action_set import ActionSet

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FILL, _EDGE = "#E4EFF7", "#4A6378"
_MARKERS = "XPDs^v"


def plot_set(K: ActionSet, *, ax: "Axes | None" = None) -> "Axes":
    """Draw a two-dimensional set, however it is declared.

    K has an x of two entries, or else fills a plane, as `simplex(3)` does. Of an unbounded set,
    the part around its corners is drawn.

    Args:
        K: The set.
        ax: The Matplotlib axes to draw on. Left out, a new figure is made.

    Returns:
        The Matplotlib axes.

    Raises:
        InputError: K is not two-dimensional.

    >>> import olcvx as ol
    >>> plot_set(ol.ball(2, norm=1)).patches[0].get_xy().round(4) + 0
    array([[ 0.,  1.],
           [-1.,  0.],
           [ 0., -1.],
           [ 1.,  0.],
           [ 0.,  1.]])
    """
    if not isinstance(K, ActionSet):
        raise InputError(f"plot_set takes an ActionSet, such as run.K; got {type(K).__name__}.")
    view = find_view(K, find_plane(K), np.zeros((0, 2)))
    return draw_view(ax, view)


def plot_path(
    run: Run,
    *,
    round: int | None = None,
    mark: Mapping[str, Action] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw one round of a run on a two-dimensional set, and the path up to it.

    The picture has the action x_t, the level curves of the objective once the round's loss is
    known, and the next action, at which that objective is least. For `PrimalDual` it has the dual
    step to y and the projection back, wherever ∇R inverts.

    Args:
        run: The result of `play`.
        round: The round t, counted from 1. Left out, it is the last.
        mark: More points to show, each under its name in the legend.
        ax: The Matplotlib axes to draw on. Left out, a new figure is made.

    Returns:
        The Matplotlib axes.

    Raises:
        InputError: K is not two-dimensional, or the run has no such round.

    >>> import olcvx as ol
    >>> run = ol.play(ol.PrimalDual(ol.ball(2), ol.euclidean, eta=1), [[-2, 0], [0, -1]])
    >>> plot_path(run, round=1).get_title(loc="left")
    'PrimalDual, round t = 1'
    """
    style.require_run(run, "plot_path")
    t = run.rounds if round is None else round
    if isinstance(t, bool) or not isinstance(t, Integral) or not 1 <= t <= run.rounds:
        raise InputError(f"round must be a whole number from 1 to {run.rounds:,}; got {t!r}.")
    story = Story(run, [int(t)])
    (scene,) = story.scenes()
    ax = draw_view(ax, story.view, run)
    entries = draw_best(ax, story.best)
    for (name, point), shape in zip((mark or {}).items(), cycle(_MARKERS), strict=False):
        place = story.view.plane.place(run.K.layout.flatten(point, f"The mark {name!r}"))
        entries.append((ax.plot(*place, shape, color=style.INK, ms=8, zorder=4)[0], str(name)))
    draw_scene(ax, scene, entries)
    title = f"{type(run.learner).__name__}, round t = {t:,}"
    ax.set_title(title + (", final K" if run.set_moved else ""), loc="left")
    return ax


def plot_projection(K: ActionSet, R: Any, y: Action, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the Bregman projection of y on a two-dimensional set.

    The level curves are those of B(x‖y), and the least one to reach K touches it at the
    projection. A y outside the plane of K is drawn at its projection on that plane.

    Args:
        K: The set.
        R: The regularizer.
        y: The point to project.
        ax: The Matplotlib axes to draw on. Left out, a new figure is made.

    Returns:
        The Matplotlib axes.

    Raises:
        InputError: K is not two-dimensional, or y is not strictly inside R's domain.

    >>> import olcvx as ol
    >>> ax = plot_projection(ol.box([0, 0], 1), ol.entropy, [2, 0.5])
    >>> ax.get_legend().get_texts()[-1].get_text()
    'projection of $y$'
    """
    geometry = Geometry(K, R)
    plane = find_plane(K)
    flat, projected = K.layout.flatten(y, "y"), K.layout.flatten(geometry.project(y))
    objective = objectives.Objective(-geometry.gradient_at(flat), 1.0)
    if not np.isfinite(objective.cost).all():
        raise InputError("y lies on the edge of R's domain. Give a point strictly inside it.")
    if not np.allclose(plane.lift(plane.place(flat)), flat):
        free = objectives.FreeMinimum(geometry, plane)(objective)
        flat = flat if free is None else free
    ends = plane.place(np.array([flat, projected]))
    view = find_view(K, plane, ends)

    def divergence(x: Array) -> float:
        return float(objective.cost @ x) + objectives.R_at(geometry, x)

    mesh = Mesh(view)
    plain, touching = mesh.curves(mesh.values(divergence), divergence(projected))
    scene = {
        marks.LEVELS.labelled(r"levels of $B(x\,\Vert\,y)$"): plain,
        marks.TOUCHING.labelled("least level on $K$"): touching,
        marks.PROJECTION.labelled(""): [ends],
        marks.FREE.labelled("$y$"): [ends[:1]],
        marks.NEXT.labelled("projection of $y$"): [ends[1:]],
    }
    ax = draw_view(ax, view)
    draw_scene(ax, scene, [])
    return ax


def draw_view(ax: "Axes | None", view: View, run: Run | None = None) -> "Axes":
    """Draw the set, and fit the axes to the window."""
    from matplotlib.patches import Polygon

    across, up = (view.high - view.low) / view.unit
    ax = style.axes(ax, (max(4.9 * across + 0.8, 5), 4.9 * up + 1.7))
    width = 1.3 if len(view.corners) > 2 else 3.5
    ax.add_patch(Polygon(view.corners, fc=_FILL, ec=_EDGE, lw=width, joinstyle="round", gid="K"))
    if len(view.corners) == 1:
        ax.plot(*view.corners.T, "o", color=_EDGE)
    ax.set(xlim=(view.low[0], view.high[0]), ylim=(view.low[1], view.high[1]))
    ax.locator_params(nbins=6)
    if view.is_to_scale:
        ax.set_aspect("equal")
    else:
        ax.set_box_aspect(1)
    if (entries := view.plane.entries) is not None:
        across, up = names_of(run or view.K, entries)
        ax.set_xlabel(across, **style.AS_TYPED)
        ax.set_ylabel(up, **style.AS_TYPED)
    elif view.is_bounded and len(view.corners) <= 8 and view.K.layout.size <= 4:
        ax.set_axis_off()
        _label_corners(ax, view)
    else:
        ax.set(xlabel="across the plane of $K$", ylabel="up the plane of $K$")
    return ax


def _label_corners(ax: "Axes", view: View) -> None:
    actions = view.plane.lift(view.corners)
    actions[np.abs(actions) < 1e-5 * np.abs(actions).max()] = 0
    for corner, action in zip(view.corners, actions, strict=True):
        outwards = (corner - view.corners.mean(axis=0)) / view.unit
        across, up = outwards / np.linalg.norm(outwards)
        is_beside = abs(up) < 0.45
        is_centred = not is_beside and (len(actions) <= 3 or abs(across) < 0.02)
        ax.annotate(
            f"({', '.join(f'{entry:.3g}' for entry in action)})",
            corner,
            xytext=(8 * np.sign(across), 0) if is_beside else (0, 13 * np.sign(up)),
            textcoords="offset points",
            ha="center" if is_centred else "left" if across > 0 else "right",
            va="center",
            size="small",
            color=_EDGE,
            bbox={"fc": "white", "ec": "none", "pad": 1, "alpha": 0.8},
            zorder=4,
        )


def draw_best(ax: "Axes", places: Array) -> list[tuple[Any, str]]:
    """Mark the best fixed action, if there is one, and return its legend entries."""
    if not len(places):
        return []
    look: dict[str, Any] = {"color": style.COLOURS[4], "mec": "white", "mew": 0.6, "ms": 17}
    return [(ax.plot(*places.T, "*", gid="best", zorder=2.5, **look)[0], "best fixed action")]


def draw_scene(ax: "Axes", scene: Scene, entries: list[tuple[Any, str]]) -> None:
    """Draw the marks, with a legend of them and the other `entries` under the axes."""
    drawn = [(pen.draw(ax, lines), pen.label) for pen, lines in scene.items() if lines]
    legend_below(ax, [entry for entry in drawn if entry[1]] + entries)


def legend_below(ax: "Axes", entries: list[tuple[Any, str]]) -> None:
    from matplotlib.transforms import ScaledTranslation

    drop = ScaledTranslation(0, -0.5 if ax.axison else -0.05, ax.figure.dpi_scale_trans)
    ax.legend(
        *zip(*entries, strict=True),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=ax.transAxes + drop,
        ncols=2 if len(entries) == 4 else 3,
        frameon=False,
        fontsize="small",
        handlelength=1.5,
        columnspacing=1.2,
        markerscale=0.8,
    )
    style.make_room(ax, "below")
