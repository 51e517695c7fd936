"""A road network with a flow and routes drawn on it."""

import textwrap
from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike

from olcvx.errors import InputError
from olcvx.plots import style
from olcvx.routing.paths.flows import Route
from olcvx.routing.paths.places import Places, aspect, coordinates, joined, schematic, street_line
from olcvx.routing.paths.streets import Edge

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SIZE = (7.5, 6.0)
MOST_NODES_TO_NAME = 40
FULL_FLOW_WIDTH = 11
TITLE_WIDTH, NAME_WIDTH = 60, 28
BACKDROP = {"boxstyle": "round,pad=0.15", "color": "white", "alpha": 0.8}
ROAD = {"color": "0.78"}
FLOW = {"color": "#A5D2EE", "label": "learned flow"}
ROUTE = {"color": style.COLOURS[0], "linewidth": 3.6, "label": "tomorrow's route"}
BEST = {"color": style.COLOURS[4], "linewidth": 1.8, "ls": (0, (2, 2)), "label": "best fixed route"}


def plot_map(
    G: nx.Graph,
    route: Route,
    *,
    flow: ArrayLike | None = None,
    best: Route | None = None,
    title: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a network around a route. Without `x` and `y` on its nodes, the map is a schematic.

    Args:
        G: The network.
        route: Tomorrow's route, as `Router.route` returns it.
        flow: A share of the traffic for each of `G.edges`, such as `Router.predict()`.
        best: A second route, drawn as the best fixed one.
        title: A title, which is wrapped to fit.
        ax: Where to draw. By default a new figure, which `ax.figure.savefig` saves.

    Returns:
        The Matplotlib axes.

    Raises:
        InputError: `flow` does not have one entry for each edge.

    >>> import olcvx as ol
    >>> G = nx.cycle_graph(6)
    >>> router = ol.Router(G, 0, 3, weight=None, seed=0)
    >>> ax = plot_map(G, router.route(), flow=router.predict())
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['learned flow', "tomorrow's route"]
    """
    from matplotlib.lines import Line2D

    edges = list(G.edges(keys=True) if G.is_multigraph() else G.edges)
    shares = np.zeros(len(edges)) if flow is None else np.asarray(flow, dtype=float)
    if shares.shape != (len(edges),):
        raise InputError(
            f"flow has shape {shares.shape}, but it needs one entry for each of the network's "
            f"{len(edges):,} edges. Pass the network that the router was made from."
        )
    routes: list[tuple[dict[str, Any], Route]]
    routes = [(look, way) for look, way in ((ROUTE, route), (BEST, best)) if way is not None]
    used = {edges[i]: shares[i] for i in np.flatnonzero(shares > 1e-4)}
    visited = {node for _, way in routes for node in way.nodes}
    visited.update(node for edge in used for node in edge[:2])
    places = coordinates(G)
    to_scale = visited <= places.keys() and len({tuple(places[node]) for node in visited}) > 1
    if not to_scale:
        places = schematic(G, route.nodes[0])

    def lines(some: Iterable[Edge]) -> list[np.ndarray]:
        return [_line(G, places, edge, to_scale) for edge in some]

    ax = style.axes(ax, SIZE)
    roads = lines(edge for edge in edges if edge[0] in places and edge[1] in places)
    _draw(ax, roads, linewidth=1.2 if len(roads) < 500 else 0.6, **ROAD)
    _draw(ax, lines(used), linewidth=[1 + FULL_FLOW_WIDTH * x for x in used.values()], **FLOW)
    for look, way in routes:
        ax.plot(*joined(lines(way.edges), places[way.nodes[0]]).T, zorder=3, **look)
    _name_nodes(ax, places, [route.nodes[0], route.nodes[-1]])
    _frame(ax, places, visited, aspect(places) if to_scale else 1.0)

    looks = [FLOW | {"linewidth": 8}] * bool(used) + [look for look, _ in routes]
    keys = [Line2D([], [], **look) for look in looks]
    ax.legend(handles=keys, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, frameon=False)
    ax.set_title(fitted(title or ""), **style.AS_TYPED)
    corner: dict[str, Any] = {"transform": ax.transAxes, "ha": "right", "va": "bottom"}
    ax.text(1, 0, _note(G, to_scale), fontsize=8, bbox=BACKDROP, **corner)
    return ax


def _line(G: nx.Graph, places: Places, edge: Edge, to_scale: bool) -> np.ndarray:
    ends = np.array([places[edge[0]], places[edge[1]]])
    return street_line(G.edges[edge], ends) if to_scale else ends


def fitted(title: str) -> str:
    """A title in lines that fit the figure, and at most three of them."""
    lines = (
        textwrap.wrap(line, TITLE_WIDTH, max_lines=3, placeholder=" …")
        for line in title.splitlines()
    )
    return "\n".join(part for line in lines for part in line)


def _draw(ax: "Axes", lines: Sequence[np.ndarray], **look: Any) -> None:
    from matplotlib.collections import LineCollection

    ax.add_collection(LineCollection(lines, capstyle="round", **look), autolim=False)


def _name_nodes(ax: "Axes", places: Places, ends: Sequence[Hashable]) -> None:
    for node in places if len(places) <= MOST_NODES_TO_NAME else ends:
        is_end = node in ends
        ax.plot(*places[node], "o", color="0.1", markersize=8 if is_end else 3, zorder=4)
        ax.annotate(
            style.shortened(str(node), NAME_WIDTH),
            tuple(places[node]),
            xytext=(0, 9),
            textcoords="offset points",
            ha="center",
            fontsize=10 if is_end else 8,
            fontweight="bold" if is_end else "normal",
            bbox=BACKDROP,
            zorder=5,
            **style.AS_TYPED,
        )


def _frame(ax: "Axes", places: Places, visited: Iterable[Hashable], stretch: float) -> None:
    """Show all of a small network, and of a large one the part around the routes."""
    shown = places if len(places) <= MOST_NODES_TO_NAME else visited
    points = np.array([places[node] for node in shown])
    margin = 0.1 * np.ptp(points, axis=0).max()
    ax.update_datalim([points.min(axis=0) - margin, points.max(axis=0) + margin])
    ax.margins(0)
    ax.set_aspect(stretch, adjustable="datalim")
    ax.set_axis_off()


def _note(G: nx.Graph, to_scale: bool) -> str:
    notes = [] if to_scale else ["Schematic, not to scale."]
    if any(osmid is not None for *_, osmid in G.edges(data="osmid")):
        notes.append("© OpenStreetMap contributors")
    return " ".join(notes)
