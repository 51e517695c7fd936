"""Reading a log of daily costs."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Literal

import networkx as nx
import numpy as np

from olcvx.errors import DeclarationError, InputError, warn
from olcvx.routing.files.columns import Headers
from olcvx.routing.files.cost_log import CostLog
from olcvx.routing.files.days import Day, When, day_key, day_order, join_parts, parse_days, times_of
from olcvx.routing.files.edges import (
    CLOSED,
    EdgeFinder,
    IdFinder,
    UnknownEdgeError,
    edges_of,
    network_of,
)
from olcvx.routing.files.grids import Grid, averaged, make_grid
from olcvx.routing.files.limits import check_limit
from olcvx.routing.files.names import edge_name
from olcvx.routing.files.networks import check_decimal
from olcvx.routing.files.text import checked_path, quote
from olcvx.routing.paths.streets import Edge
from olcvx.storage.file import PathLike

if TYPE_CHECKING:
    from olcvx.routing.files.layouts import Entries, Layout

Round = tuple[Day, str | None]


def read_costs(
    path: PathLike,
    network: nx.Graph | None = None,
    *,
    missing: Literal["error", "last"] = "error",
    partial: bool = False,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    columns: Headers | None = None,
    missing_values: Collection[float | str] = (),
    every: Literal["day", "hour"] | None = None,
    unknown: Literal["error", "skip"] = "error",
) -> CostLog:
    """Read daily costs from CSV or Parquet, long (day, from, to, cost, key) or wide (day, a->b).

    Durations, such as 0:04:30, are read as seconds.

    Args:
        network: Any networkx graph. Left out, the log defines one.
        missing: What a gap means: an "error", or the edge's "last" known cost.
        partial: Each day gives only some edges, and comes as a mapping from edge to cost.
        decimal: The decimal mark, "." or ",", if the numbers leave that open.
        dayfirst: Whether 01/02/2024 is in February, if the dates leave that open.
        columns: The file's own headers for any of `day`, `from`, `to`, `key`, `id`, `cost` and
            `context`. `id` joins on the network's. A list of headers is a day split over columns.
        missing_values: Numbers or texts that stand for no reading, such as 0 or -1.
        every: Average each edge's readings over every "day" or "hour".
        unknown: What a link that the network lacks means: an "error", or one to "skip".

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
        path,
        network,
        missing=missing,
        partial=partial,
        decimal=decimal,
        dayfirst=dayfirst,
        columns=columns,
        missing_values=missing_values,
        every=every,
        unknown=unknown,
    )
    if not partial and log.has_gaps:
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
    columns: Headers | None = None,
    missing_values: Collection[float | str] = (),
    every: str | None = None,
    unknown: str = "error",
) -> CostLog:
    """`read_costs` without its check for gaps, which days from an earlier file may yet fill."""
    from olcvx.routing.files.layouts import WideLog, open_layout  # These load pyarrow.
    from olcvx.routing.files.numerals import Numbers

    _check_options(network, missing, partial, every, unknown)
    check_decimal(decimal)
    if isinstance(missing_values, str) or not isinstance(missing_values, Iterable):
        missing_values = [missing_values]
    path = checked_path(path, "bytes in a cost log")
    found = open_layout(path, network, columns, every)
    numbers = Numbers(found.table, decimal, missing_values)
    found.read(numbers)
    if not found.moments:
        raise InputError(f"{path} has a header but no costs. Add at least one day.")
    rounds, rows, times, whens = _rounds(found, dayfirst, every)
    if network is None:
        network = _network_of(found)
    positions = _edge_positions(found, network, skips=unknown == "skip")
    if isinstance(found, WideLog):
        found.refuse_duplicates(positions)
        if not every:
            _refuse_repeated_rows(found, found.rows(), rows)
    edges = edges_of(network)
    _warn_of_zeros(found, found.entries(positions), network)
    grid = make_grid(path, len(rounds), len(edges), found.size)
    if every:
        grid.put(*averaged(found.entries(positions), rows, times, len(edges)))
    else:
        _fill(grid, found, positions, rounds, rows, edges)
    return CostLog(
        path,
        network,
        rounds,
        whens,
        grid,
        partial=partial,
        carry=missing == "last",
        by_id=found.id_column is not None,
        unit="seconds" if numbers.durations else None,
    )


def _check_options(
    network: nx.Graph | None, missing: str, partial: bool, every: str | None, unknown: str
) -> None:
    if network is not None and not isinstance(network, nx.Graph):
        raise InputError(
            f"network must be a networkx graph, not a {type(network).__name__}. "
            "read_network makes one from a file."
        )
    if missing not in ("error", "last"):
        raise DeclarationError(f"missing must be 'error' or 'last', not {missing!r}.")
    if every not in (None, "day", "hour"):
        raise DeclarationError(f"every must be 'day' or 'hour', not {every!r}.")
    if unknown not in ("error", "skip"):
        raise DeclarationError(f"unknown must be 'error' or 'skip', not {unknown!r}.")
    if partial and missing == "last":
        raise DeclarationError(
            "A log of only the edges driven has no gaps to fill. Leave out missing='last'."
        )


def _rounds(
    found: Layout, dayfirst: bool | None, every: str | None
) -> tuple[list[Round], np.ndarray, np.ndarray, list[When | None]]:
    """The log's rounds in order; and for each of its moments, its round and its time."""
    table, moments = found.table, found.moments
    try:
        texts = join_parts([text[1:] for text in moments.texts], found.parts)
    except InputError as error:
        raise table.error(table.header_line, str(error)) from None
    lines: dict[str, int] = {}
    for text, line in zip(texts, moments.lines, strict=True):
        lines.setdefault(text, line)
    days = parse_days(lines, dayfirst, table.error, every)
    exact = parse_days(lines, dayfirst, table.error) if every else days
    contexts = [context or None for context, *_ in moments.texts]
    rank = {context: i for i, context in enumerate(dict.fromkeys(contexts))}
    keys = [(days[text], context) for text, context in zip(texts, contexts, strict=True)]
    rounds = sorted(set(keys), key=lambda key: (day_order(key[0]), rank[key[1]]))
    check_limit(table.path, len(rounds), "days")
    row = {key: i for i, key in enumerate(rounds)}
    times = [day_order(exact[text]) for text in texts]
    local = times_of(lines, dayfirst)
    when = {
        day: day if every == "day" and local[text] else local[text] for text, day in days.items()
    }
    whens: list[Any] = [when[day] for day, _ in rounds]
    return rounds, np.array([row[key] for key in keys]), np.array(times, dtype=float), whens


def _network_of(found: Layout) -> nx.MultiDiGraph:
    if found.id_column:
        raise InputError(
            f"{found.table.path} names its links by {quote(found.id_column)}, which does not say "
            "where they lead. Give the network too."
        )
    _refuse_empty_ends(found)
    return network_of(found.table.path, found.edges.texts)


def _refuse_empty_ends(found: Layout) -> None:
    for text, line in zip(found.edges.texts, found.edges.lines, strict=True):
        if not all(text[:2]):
            raise found.table.error(line, "an edge lacks its from or its to. Name both nodes.")


def _edge_positions(found: Layout, network: nx.Graph, *, skips: bool) -> np.ndarray:
    if not found.id_column:
        _refuse_empty_ends(found)
    finder = IdFinder(network, found.id_column) if found.id_column else EdgeFinder(network)
    positions, lacking = [], []
    for text, line in zip(found.edges.texts, found.edges.lines, strict=True):
        try:
            positions.append(finder.find(text))
        except UnknownEdgeError as error:
            lacking.append((line, text, error))
            positions.append(CLOSED)
            if not skips:
                remedy = "To leave out such links, use --unknown skip, or unknown='skip'."
                raise found.table.error(line, f"{error} {remedy}") from None
        except InputError as error:
            raise found.table.error(line, str(error)) from None
    if lacking:
        line, text, cause = lacking[0]
        if len(lacking) == len(positions):
            raise found.table.error(line, f"{cause} None of the log's links is on the network.")
        warn(
            f"{found.table.path}: {len(lacking):,} of {len(positions):,} links left out, which the "
            f"network lacks. The first is {edge_name(text)}, on {found.table.place(line)}."
        )
    return np.array(positions)


_REPEATS = (
    "To average them, use --every day or every='day'. If a column tells them apart, "
    "name it as the context."
)


def _refuse_repeated_rows(
    found: Layout, moments: Iterable[tuple[int, int]], rows: np.ndarray
) -> None:
    first: dict[int, int] = {}
    for moment, line in moments:
        if first.setdefault(rows[moment], line) != line:
            day, earlier = " ".join(found.moments.texts[moment][1:]), first[rows[moment]]
            raise found.table.error(
                line,
                f"day {quote(day)} is a duplicate of {found.table.place(earlier)}. "
                f"Remove one. {_REPEATS}",
            )


def _fill(
    grid: Grid,
    found: Layout,
    positions: np.ndarray,
    rounds: list[Round],
    rows: np.ndarray,
    edges: list[Edge],
) -> None:
    for entries in found.entries(positions):
        repeat = grid.put(rows[entries.moments], entries.edges, entries.costs)
        if repeat is not None:
            row, edge = rows[entries.moments[repeat]], entries.edges[repeat]
            first = next(
                line
                for block in found.entries(positions)
                for line in block.lines[(rows[block.moments] == row) & (block.edges == edge)]
            )
            raise found.table.error(
                entries.lines[repeat],
                f"the cost of {edge_name(edges[edge])} on day {day_key(rounds[row][0])} is a "
                f"duplicate of {found.table.place(first)}. Remove one, or give parallel edges a "
                f"key column. {_REPEATS}",
            )


def _warn_of_zeros(found: Layout, blocks: Iterator[Entries], network: nx.Graph) -> None:
    """Sensors write 0 when they have no reading, which would make their road look free."""
    edges = edges_of(network)
    takes_time, zeros = np.zeros(len(edges), dtype=bool), []
    for block in blocks:
        takes_time[block.edges[block.costs > 0]] = True
        zeros.append(np.stack([block.edges[zero := block.costs == 0], block.lines[zero]]))
    if network.graph.get("weight"):
        takes_time |= [weight > 0 for *_, weight in network.edges(data="weight", default=0)]
    where, lines = np.hstack(zeros)
    if (odd := np.flatnonzero(takes_time[where])).size:
        first = odd[lines[odd].argmin()]
        more = f", as are {odd.size - 1:,} more" if odd.size > 1 else ""
        warn(
            f"{found.table.path}, {found.table.place(lines[first])}: the cost of "
            f"{edge_name(edges[where[first]])} is 0 though that edge otherwise takes time{more}. "
            "If 0 means no reading, use --missing-values 0, or missing_values=[0]."
        )
