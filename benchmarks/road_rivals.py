"""The simple rules that a navigator is measured against, and olcvx's own behind the same calls."""

from typing import Any

import networkx as nx
import numpy as np

import olcvx as ol
from olcvx.routing.paths.streets import Streets


class Map:
    """Follows the map's weights, and learns nothing."""

    def __init__(self, G: nx.Graph) -> None:
        self.streets = Streets(G)
        self.weights = np.array([weight for *_, weight in G.edges(data="weight")], dtype=float)

    def costs(self, context: Any) -> np.ndarray:
        return self.weights

    def best(self, costs: np.ndarray, pair: tuple[Any, Any]) -> np.ndarray:
        return np.array(self.streets.shortest(costs, *map(self.streets.number, pair)).indices)

    def route(self, pair: tuple[Any, Any], context: Any) -> np.ndarray:
        return self.best(self.costs(context), pair)

    def see(self, edges: np.ndarray, costs: np.ndarray, context: Any) -> None:
        pass

    def see_total(self, edges: np.ndarray, total: float, context: Any) -> None:
        self.see(edges, total * self.weights[edges] / self.weights[edges].sum(), context)


class Leader(Map):
    """FTL: each edge's mean so far, in the context if it has one. Others cost the mean ratio."""

    def __init__(self, G: nx.Graph) -> None:
        super().__init__(G)
        self.ratios: dict[Any, np.ndarray] = {None: np.zeros(self.weights.size)}
        self.seen: dict[Any, np.ndarray] = {None: np.zeros(self.weights.size)}

    def step(self, seen: np.ndarray) -> np.ndarray:
        return 1 / seen

    def see(self, edges: np.ndarray, costs: np.ndarray, context: Any) -> None:
        ratios = costs / np.where(self.weights[edges] > 0, self.weights[edges], np.inf)
        for label in {None, context}:
            mean = self.ratios.setdefault(label, np.zeros(self.weights.size))
            seen = self.seen.setdefault(label, np.zeros(self.weights.size))
            seen[edges] += self.weights[edges] > 0
            mean[edges] += self.step(np.maximum(seen[edges], 1)) * (ratios - mean[edges])

    def blend(self, label: Any, usual: np.ndarray | float) -> np.ndarray:
        return np.where(self.seen[label] > 0, self.ratios[label], usual)

    def costs(self, context: Any) -> np.ndarray:
        seen = self.seen[None]
        ratios = self.blend(None, self.ratios[None] @ seen / seen.sum() if seen.any() else 1.0)
        if context is not None and context in self.seen:
            ratios = self.blend(context, ratios)
        return self.weights * ratios


class Average(Leader):
    """An exponential average, which moves a fifth of the way to each new reading."""

    def step(self, seen: np.ndarray) -> np.ndarray:
        return np.maximum(1 / seen, 0.2)


class Optimist(Leader):
    """The mean with the map as one more reading, less 15% over √(readings + 1)."""

    def blend(self, label: Any, usual: np.ndarray | float) -> np.ndarray:
        return (self.ratios[label] * self.seen[label] + usual) / (self.seen[label] + 1)

    def costs(self, context: Any) -> np.ndarray:
        seen = self.seen.get(context, self.seen[None])
        return super().costs(context) * (1 - 0.15 / np.sqrt(seen + 1))


class Navigating(Map):
    def __init__(self, G: nx.Graph, drift: bool | None = None) -> None:
        super().__init__(G)
        self.navigator = ol.Navigator(G, seed=0, drift=drift)

    def route(self, pair: tuple[Any, Any], context: Any) -> np.ndarray:
        self.last = self.navigator.route(*pair, context)
        return np.array(self.last.indices)

    def see(self, edges: np.ndarray, costs: np.ndarray, context: Any) -> None:
        readings = np.full(self.weights.size, np.nan)
        readings[edges] = costs
        self.navigator.observe(readings, context)

    def see_total(self, edges: np.ndarray, total: float, context: Any) -> None:
        self.navigator.observe_trip(self.last, total, context)


class Routing(Map):
    """`Router(feedback="route")`, for one trip."""

    def __init__(self, G: nx.Graph) -> None:
        super().__init__(G)
        self.graph, self.router = G, None

    def route(self, pair: tuple[Any, Any], context: Any) -> np.ndarray:
        self.router = self.router or ol.Router(self.graph, *pair, seed=0, feedback="route")
        return np.array(self.router.route().indices)

    def see(self, edges: np.ndarray, costs: np.ndarray, context: Any) -> None:
        self.router.update({self.streets.edges[i]: c for i, c in zip(edges, costs, strict=True)})
