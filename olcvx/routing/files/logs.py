"""Reading a log of daily costs."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import networkx as nx

from olcvx.errors import DeclarationError, InputError
from olcvx.routing.files.cost_log import CostLog
from olcvx.routing.files.days import day_key, day_order, parse_days
from olcvx.routing.files.edges import EdgeFinder, EdgeText, edges_of, network_of
from olcvx.routing.files.grids import SPARSE_OVERHEAD, DenseGrid, Grid, SparseGrid
from olcvx.routing.files.limits import check_limit
from olcvx.routing.files.names import edge_name
from olcvx.routing.files.networks import check_decimal
from olcvx.routing.files.text import checked_path
from olcvx.storage.file import PathLike

if TYPE_CHECKING:
    from olcvx.routing.files.layouts import Entries, Survey


def read_costs(
    path: PathLike,
    network: nx.Graph | None = None,
    *,
    missing: Literal["error", "last"] = "error",
    partial: bool = False,
    decimal: str | None = None,
    dayfirst: bool | None = None,
) -> CostLog:
    """Read daily costs from CSV or Parquet, long (day, from, to, cost, key) or wide (day, a->b).

    Args:
        network: Any networkx graph. Left out, the log defines one.
        missing: What a gap means: an "error", or the edge's "last" known cost.
        partial: Each day gives only the edges driven, and comes as a mapping from edge to cost.
        decimal: The decimal mark, "." or ",", if the numbers leave that open.
        dayfirst: Whether 01/02/2024 is in February, if the dates leave that open.

    Raises:
        InputError: The file is malformed, ambiguous or past a limit, or it has a gap.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "log.csv")
    ...     _ = path.write_text("day,a->b,b->c\\n2024-03-02,5,\\n2024-03-01,4,7\\n")
    ...     log = read_costs(path, missing="last")
    >>> log.edges, log.days[0]
    ([('a', 'b', 0), ('b', 'c', 0)], datetime.date(2024, 3, 1))
    >>> list(log)
    [array([4., 7.]), array([5., 7.])]
    """
    log = open_log(
        path, network, missing=missing, partial=partial, decimal=decimal, dayfirst=dayfirst
    )
    if not partial:
        for _ in log:  # Refuse a gap now, before anything is learned from the days ahead of it.
            pass
    return log


def open_log(
    path: PathLike,
    network: nx.Graph | None,
    *,
    missing: str = "error",
    partial: bool = False,
    decimal: str | None = None,
    dayfirst: bool | None = None,
) -> CostLog:
    """`read_costs` without its check for gaps, which days from an earlier file may yet fill."""
    from olcvx.routing.files.layouts import survey  # Loads pyarrow.

    _check_options(network, missing, partial)
    check_decimal(decimal)
    path = checked_path(path, "bytes in a cost log")
    found = survey(path, network)
    meaning = parse_days(found.days, dayfirst, found.table.error)
    days = sorted(set(meaning.values()), key=day_order)
    position = {day: row for row, day in enumerate(days)}
    rows = {text: position[day] for text, day in meaning.items()}

    _refuse_empty_ends(found)
    if network is None:
        network = network_of(path, found.edges)
    edges = edges_of(network)
    columns = _edge_positions(found, network)
    grid = _make_grid(path, len(days), len(edges), found.size)
    for entries in found.entries(rows, columns, decimal):
        repeat = grid.put(entries.days, entries.edges, entries.costs)
        if repeat is not None:
            day, edge = entries.days[repeat], entries.edges[repeat]
            first = _first_line(found.entries(rows, columns, decimal), day, edge)
            raise found.table.error(
                entries.lines[repeat],
                f"the cost of {edge_name(edges[edge])} on day {day_key(days[day])} is a duplicate "
                f"of {found.table.place(first)}. Remove one, or give parallel edges a key column.",
            )
    return CostLog(path, network, days, grid, partial=partial, carry=missing == "last")


def _check_options(network: nx.Graph | None, missing: str, partial: bool) -> None:
    if network is not None and not isinstance(network, nx.Graph):
        raise InputError(
            f"network must be a networkx graph, not a {type(network).__name__}. "
            "read_network makes one from a file."
        )
    if missing not in ("error", "last"):
        raise DeclarationError(f"missing must be 'error' or 'last', not {missing!r}.")
    if partial and missing == "last":
        raise DeclarationError(
            "A log of only the edges driven has no gaps to fill. Leave out missing='last'."
        )


def _refuse_empty_ends(found: Survey) -> None:
    lines = [line for (tail, head, _), line in found.edges.items() if not (tail and head)]
    if lines:
        raise found.table.error(min(lines), "an edge lacks its from or its to. Name both nodes.")


def _edge_positions(found: Survey, network: nx.Graph) -> dict[EdgeText, int]:
    finder = EdgeFinder(network)
    positions = {}
    for text in sorted(found.edges, key=found.edges.__getitem__):
        try:
            positions[text] = finder.find(text)
        except InputError as error:
            raise found.table.error(found.edges[text], str(error)) from None
    return positions


def _make_grid(path: Path, days: int, edges: int, given: int) -> Grid:
    check_limit(path, edges, "edges")
    check_limit(path, min(days * edges, given * SPARSE_OVERHEAD), "costs")
    if given * SPARSE_OVERHEAD < days * edges:
        return SparseGrid(days, edges)
    try:
        return DenseGrid(days, edges)
    except MemoryError:
        raise InputError(
            f"{path}: {days:,} days on {edges:,} edges need {8e-9 * days * edges:.1f} GB, which "
            "is more memory than is free. Split the log into shorter periods."
        ) from None


def _first_line(blocks: Iterator[Entries], day: int, edge: int) -> int:
    return next(
        line
        for block in blocks
        for line in block.lines[(block.days == day) & (block.edges == edge)]
    )
