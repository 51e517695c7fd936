"""Storage for costs by day and edge, in which NaN stands for a cost that was not given."""

import numpy as np

# A dict entry takes about as much memory as this many floats in an array.
SPARSE_OVERHEAD = 16


class DenseGrid:
    def __init__(self, days: int, edges: int) -> None:
        self._costs = np.full((days, edges), np.nan)

    def put(self, days: np.ndarray, edges: np.ndarray, costs: np.ndarray) -> int | None:
        """Store costs. If one lands on a cell that is taken, return its position instead."""
        flat = self._costs.reshape(-1)
        cells = days * self._costs.shape[1] + edges
        taken = ~np.isnan(flat[cells])
        # Numbering the cells shows repeats within this call, without sorting them.
        numbers = np.arange(len(cells))
        flat[cells] = numbers
        if taken.any() or (flat[cells] != numbers).any():
            repeated = np.ones(len(cells), dtype=bool)
            repeated[np.unique(cells, return_index=True)[1]] = False
            return int(np.argmax(taken | repeated))
        flat[cells] = costs
        return None

    def row(self, day: int) -> np.ndarray:
        return self._costs[day].copy()


class SparseGrid:
    """For logs that give few of the network's edges on each day, such as one route."""

    def __init__(self, days: int, edges: int) -> None:
        self._days: list[dict[int, float]] = [{} for _ in range(days)]
        self._edges = edges

    def put(self, days: np.ndarray, edges: np.ndarray, costs: np.ndarray) -> int | None:
        entries = zip(days.tolist(), edges.tolist(), costs.tolist(), strict=True)
        for position, (day, edge, cost) in enumerate(entries):
            if edge in self._days[day]:
                return position
            self._days[day][edge] = cost
        return None

    def row(self, day: int) -> np.ndarray:
        costs = np.full(self._edges, np.nan)
        costs[list(self._days[day])] = list(self._days[day].values())
        return costs


Grid = DenseGrid | SparseGrid
