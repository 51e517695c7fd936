"""From a log's readings to the costs of edges: speeds, ways of several edges, and units."""

from __future__ import annotations

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import networkx as nx
import numpy as np

from olcvx.errors import InputError, warn
from olcvx.routing.files.edges import edges_of, lengths_of
from olcvx.routing.files.names import edge_name
from olcvx.routing.files.text import as_float
from olcvx.routing.files.units import TIMES, Measure, in_seconds, says_speed

if TYPE_CHECKING:
    from olcvx.routing.files.layouts import Layout

# Speeds on roads lie in this range in mph, km/h or m/s, and it takes this many edges to tell.
_SPEED_RANGE = 5, 250
_EDGES_TO_TELL, _BLOCKS_TO_TELL = 6, 4
_UNIT_NAMES = {TIMES[name]: name for name in ("seconds", "minutes", "hours")}


class Conversion:
    """Turns a row of readings into costs. It first turns the log's speeds into paces, 1 / speed.

    Attributes:
        ways: The edges of each of the log's links, unless each link is one edge.
        size: How many links a row has.
        unit: The costs' unit, if it is known to differ from the file's own numbers.
    """

    def __init__(
        self,
        found: Layout,
        G: nx.Graph,
        positions: np.ndarray,
        ways: list[list[int]] | None,
        speeds: bool | None,
        are_durations: bool,
    ) -> None:
        self.ways, self.size = ways, G.number_of_edges() if ways is None else len(ways)
        self._found, self._positions = found, positions
        self._scale: np.ndarray | float = 1.0
        reading = found.reading or Measure("", is_speed=bool(speeds))
        if reading.is_speed and (speeds is False or are_durations):
            raise InputError(f"{found.table.path}: the readings cannot be both speeds and times.")
        lengths, length = lengths_of(G)
        weights = np.array([as_float(weight) for *_, weight in G.edges(data="weight")])
        weights = weights if G.graph.get("weight", True) else np.full(weights.size, np.nan)
        seconds = 1.0 if are_durations else reading.unit
        if is_pace := reading.is_speed and not found.length:
            self._require_lengths(G, lengths, length)
        if reading.is_speed:
            self._invert()
            factor = in_seconds(found.length or length or Measure(""), reading)
            self._scale, seconds = (lengths if is_pace else 1.0) * (factor or 1.0), factor and 1.0
        else:
            self._warn_of_zeros(weights > 0 if ways is None else np.zeros(self.size, dtype=bool))
        self.unit = "seconds" if are_durations or reading.is_speed and seconds else None
        if ways is not None:
            self._share(G, ways, lengths if length else weights, is_pace)
        if not (found.reading or are_durations) and speeds is None:
            self._refuse_speeds([lengths, weights])
        if G.graph.get("seconds") and any(
            0 < p < np.inf for p in G.graph.get("turns", {}).values()
        ):
            self._match_penalties(G.graph["seconds"], seconds, weights)

    def costs(self, readings: np.ndarray) -> np.ndarray:
        """Each edge's cost, or NaN. An edge of several ways goes by those that have a reading."""
        if self.ways is not None:
            parts = readings[self._way] * self._shares
            edges = self._edge[read := ~np.isnan(parts)]
            with np.errstate(invalid="ignore"):
                counts = np.bincount(edges, minlength=self._edges)
                readings = np.bincount(edges, parts[read], self._edges) / counts
        with np.errstate(invalid="ignore"):
            return np.where(readings == np.inf, np.inf, readings * self._scale)

    def _share(self, G: nx.Graph, ways: list[list[int]], sizes: np.ndarray, is_pace: bool) -> None:
        """A way's time is shared among its edges by length, and its speed serves each."""
        ends, self._edges = [edge[:2] for edge in edges_of(G)], sizes.size
        self._way = np.repeat(np.arange(len(ways)), list(map(len, ways)))
        self._edge = np.concatenate(ways)
        sizes = (
            np.maximum(sizes, np.finfo(float).eps)
            if np.isfinite(sizes).all()
            else np.ones(sizes.size)
        )
        # A way's length counts a two-way street once, and an equal part of an edge that it shares.
        pairs = list(zip(self._way.tolist(), [ends[edge] for edge in self._edge], strict=True))
        listed = set(pairs)
        directions = [1 + (u != v and (way, (v, u)) in listed) for way, (u, v) in pairs]
        parts = sizes[self._edge] / np.bincount(self._edge)[self._edge] / directions
        totals = np.bincount(self._way, parts)[self._way]
        self._shares = 1.0 if is_pace else sizes[self._edge] / totals

    def _require_lengths(self, G: nx.Graph, lengths: np.ndarray, length: Measure | None) -> None:
        read = self._positions[self._positions >= 0]
        read = read if self.ways is None else np.concatenate([self.ways[way] for way in read])
        if (lacking := read[~(lengths[read] >= 0)]).size:
            whose = f"the edge {edge_name(edges_of(G)[lacking[0]])}" if length else "the network"
            raise InputError(
                f"{self._found.table.path} holds speeds, but {whose} has no length, and a time is "
                "a length over a speed. Give a network with lengths (--columns length=HEADER)."
            )

    def _invert(self) -> None:
        found, count = self._found, 0
        for i, block in enumerate(found.blocks):
            count += int((block.costs <= 0).sum())
            paces = 1 / np.where(block.costs > 0, block.costs, np.nan)
            found.blocks[i] = block._replace(costs=np.where(paces == 0, np.inf, paces))
        if count:
            warn(
                f"{found.table.path}: {count:,} speeds of 0 or less were taken as no reading, "
                "as sensors write them. For a closed road, write inf."
            )

    def _typical(self) -> np.ndarray:
        """Each link's geometric mean reading early in the file, or NaN."""
        sums, counts = np.zeros((2, self.size))
        for block in islice(self._found.entries(self._positions), _BLOCKS_TO_TELL):
            usable = (block.costs > 0) & (block.costs < np.inf)
            sums += np.bincount(block.edges[usable], np.log(block.costs[usable]), self.size)
            counts += np.bincount(block.edges[usable], minlength=self.size)
        return np.exp(sums / np.where(counts, counts, np.nan))

    def _refuse_speeds(self, sizes: list[np.ndarray]) -> None:
        """Times grow in proportion to lengths, or to the map's own times, and speeds do not."""
        path, typical, verdicts = self._found.table.path, self._typical(), []
        for size in sizes:
            size = size if self.ways is None else np.bincount(self._way, size[self._edge])
            known = (size > 0) & (size < np.inf) & (typical > 0)
            if known.sum() >= _EDGES_TO_TELL and np.ptp(x := np.log(size[known])) > np.log(2):
                (slope, _), covariance = np.polyfit(x, np.log(typical[known]), 1, cov=True)
                middle, top = np.percentile(typical[known], [50, 99])
                is_in_range = middle >= _SPEED_RANGE[0] and top <= _SPEED_RANGE[1]
                # The slope is nearer 0 than 1, by two standard errors.
                verdicts.append(is_in_range and slope + 2 * np.sqrt(covariance[0, 0]) < 0.5)
        is_flat = bool(verdicts) and all(verdicts)
        if is_flat or not verdicts and says_speed(Path(path).name.partition(".")[0]):
            cause = (
                "its readings do not look like times on this map" if is_flat else "so it is named"
            )
            raise InputError(
                f"{path} may hold speeds, for {cause}. Say whether it does, with --speeds or "
                "--no-speeds, or speeds=True or False."
            )

    def _match_penalties(self, wanted: float, seconds: float | None, weights: np.ndarray) -> None:
        """Costs are added to the turns' penalties, so they have to be in the map's unit."""
        if not seconds:
            with np.errstate(divide="ignore", invalid="ignore"):
                ratios = np.log(wanted * weights / self.costs(self._typical()))
            ratio = (
                np.median(ratios[known]) if (known := np.isfinite(ratios)).any() else np.log(wanted)
            )
            seconds = min(_UNIT_NAMES, key=lambda unit: abs(np.log(unit) - ratio))
            if seconds != wanted:
                warn(
                    f"{self._found.table.path}: by the map's own times, the costs are in "
                    f"{_UNIT_NAMES[seconds]}. They were put in the unit of its turn penalties."
                )
        self._scale, self.unit = self._scale * seconds / wanted, _UNIT_NAMES.get(wanted)

    def _warn_of_zeros(self, takes_time: np.ndarray) -> None:
        """Sensors write 0 when they have no reading, which would make their road look free."""
        found, zeros = self._found, []
        for block in found.entries(self._positions):
            takes_time[block.edges[block.costs > 0]] = True
            zeros.append(np.stack([block.edges[zero := block.costs == 0], block.lines[zero]]))
        where, lines = np.hstack(zeros)
        if (odd := np.flatnonzero(takes_time[where])).size:
            first = odd[lines[odd].argmin()]
            more = f", as are {odd.size - 1:,} more" if odd.size > 1 else ""
            warn(
                f"{found.table.path}, {found.table.place(lines[first])}: the cost of "
                f"{found.name(self._positions, where[first])} is 0 though that edge otherwise "
                f"takes time{more}. If 0 means no reading, use --missing-values 0, or "
                "missing_values=[0]."
            )
