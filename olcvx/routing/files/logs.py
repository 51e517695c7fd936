"""Reading a log of daily costs."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from datetime import datetime, time
from typing import TYPE_CHECKING, Any, Literal

import networkx as nx
import numpy as np

from olcvx.errors import DeclarationError, InputError, warn
from olcvx.routing.files.columns import Headers
from olcvx.routing.files.cost_log import CostLog
from olcvx.routing.files.days import Moment, day_key, day_order, join_parts, parse_days, period_of
from olcvx.routing.files.edges import CLOSED, EdgeFinder, IdFinder, UnknownEdgeError, network_of
from olcvx.routing.files.grids import Grid, averaged, make_grid
from olcvx.routing.files.limits import check_limit
from olcvx.routing.files.names import edge_name
from olcvx.routing.files.networks import check_decimal
from olcvx.routing.files.readings import Conversion
from olcvx.routing.files.text import quote

if TYPE_CHECKING:
    from olcvx.routing.files.layouts import Layout

Round = tuple[Moment, str | None]


def read_costs(
    path: Any,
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
    speeds: bool | None = None,
) -> CostLog:
    """Read costs or speeds, long (day, from, to, cost) or wide (day, a->b).

    Durations, such as 0:04:30, are read as seconds.

    Args:
        path: A CSV or Parquet file, or a DataFrame.
        network: Any networkx graph. Left out, the log defines one.
        missing: What a gap means: an "error", or the edge's "last" known cost.
        partial: Each day gives only some edges, and comes as a mapping from edge to cost.
        decimal: The decimal mark, "." or ",", if the numbers leave that open.
        dayfirst: Whether 01/02/2024 is in February, if the dates leave that open.
        columns: The file's own headers, or positions from 0, for any of `day`, `hour`, `from`,
            `to`, `key`, `id`, `cost`, `speed`, `length` and `context`. `id` joins on the network's.
            A list of headers is a day split over columns.
        missing_values: Numbers or texts that stand for no reading, such as 0 or -1.
        every: Average each edge's readings over every "day" or "hour".
        unknown: What a link that the network lacks means: an "error", or one to "skip".
        speeds: Whether the readings are speeds, if no header says. A cost is then the edge's length
            over its speed.

    Returns:
        The log. Iterating over it gives each day's costs.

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
    log = open_log(**locals())
    if not partial and log.has_gaps:
        for _ in log:  # Refuse a gap now, before anything is learned from the days ahead of it.
            pass
    return log


def open_log(
    path: Any,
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
    speeds: bool | None = None,
) -> CostLog:
    """`read_costs` without its check for gaps, which days from an earlier file may yet fill."""
    from olcvx.routing.files.layouts import WideLog, open_layout  # These load pyarrow.
    from olcvx.routing.files.numerals import Numbers

    _check_options(network, missing, partial, every, unknown)
    check_decimal(decimal)
    if isinstance(missing_values, str) or not isinstance(missing_values, Iterable):
        missing_values = [missing_values]
    found = open_layout(path, network, columns, every, speeds)
    path, numbers = found.table.path, Numbers(found.table, decimal, missing_values)
    found.read(numbers)
    if not found.moments:
        raise InputError(f"{path} has a header but no costs. Add at least one day.")
    rounds, rows, times = _rounds(found, dayfirst, every)
    if network is None:
        network = _network_of(found)
    if not found.id_column:
        _refuse_empty_ends(found)
    finder = IdFinder(network, found.id_column) if found.id_column else EdgeFinder(network)
    positions = _positions(found, finder, skips=unknown == "skip")
    if isinstance(found, WideLog):
        found.refuse_duplicates(positions)
        if not every:
            _refuse_repeated_rows(found, found.rows(), rounds, rows)
    conversion = Conversion(found, network, positions, finder.ways, speeds, numbers.durations)
    grid = make_grid(path, len(rounds), conversion.size, found.size)
    if every:
        grid.put(*averaged(found.entries(positions), rows, times, conversion.size))
    else:
        _fill(grid, found, positions, rounds, rows)
    options = {"partial": partial, "carry": missing == "last", "by_id": bool(found.id_column)}
    return CostLog(path, network, rounds, grid, conversion, **options)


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
) -> tuple[list[Round], np.ndarray, np.ndarray]:
    """The log's rounds in order; and for each of its moments, its round and its time."""
    table, lines = found.table, dict[str, int]()
    try:
        texts = join_parts([text[1:] for text in found.moments.texts], found.parts)
    except InputError as error:
        raise table.error(table.header_line, str(error)) from None
    for text, line in zip(texts, found.moments.lines, strict=True):
        lines.setdefault(text, line)
    moments = exact = parse_days(lines, dayfirst, table.error)
    try:
        if every:
            moments = {
                text: period_of(one, every, isinstance(one.when, time) and " " not in text)
                for text, one in exact.items()
            }
    except InputError as error:
        raise table.error(lines[texts[0]], f"{error} Average over every day instead.") from None
    contexts = [context or None for context, *_ in found.moments.texts]
    rank = {context: i for i, context in enumerate(dict.fromkeys(contexts))}
    keys = [(day_order(moments[t].day), rank[c]) for t, c in zip(texts, contexts, strict=True)]
    rounds = {key: (moments[t], c) for key, t, c in zip(keys, texts, contexts, strict=True)}
    check_limit(table.path, len(rounds), "days")
    row = {key: i for i, key in enumerate(sorted(rounds))}
    times = np.array([day_order(exact[text].day) for text in texts], dtype=float)
    return [rounds[key] for key in row], np.array([row[key] for key in keys]), times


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


def _positions(found: Layout, finder: IdFinder | EdgeFinder, *, skips: bool) -> np.ndarray:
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


def _repeated(moment: Moment, place: str, remedy: str) -> str:
    """Why a reading may come twice, and what to do about it."""
    when = moment.when
    # Clocks go back on a weekend's night in autumn, which is March or April in the south.
    is_local = isinstance(when, datetime) and not when.tzinfo
    if is_local and re.fullmatch("(0[349]|1[01]) [560] (23|0[0-3])", f"{when:%m %w %H}"):
        return (
            f"repeats {place}, as an hour does when the clocks go back at the end of daylight "
            "saving time. Give the times their UTC offsets, remove one, or average the two with "
            "--every hour or every='hour'."
        )
    return (
        f"is a duplicate of {place}. {remedy} To average them, use --every day or every='day'. "
        "If a column tells them apart, name it as the context."
    )


def _refuse_repeated_rows(
    found: Layout, moments: Iterable[tuple[int, int]], rounds: list[Round], rows: np.ndarray
) -> None:
    first: dict[int, int] = {}
    for moment, line in moments:
        if (earlier := first.setdefault(rows[moment], line)) != line:
            cause = _repeated(rounds[rows[moment]][0], found.table.place(earlier), "Remove one.")
            day = " ".join(found.moments.texts[moment][1:])
            raise found.table.error(line, f"day {quote(day)} {cause}")


def _fill(
    grid: Grid, found: Layout, positions: np.ndarray, rounds: list[Round], rows: np.ndarray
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
            moment, remedy = rounds[row][0], "Remove one, or give parallel edges a key column."
            raise found.table.error(
                entries.lines[repeat],
                f"the cost of {found.name(positions, edge)} on day {day_key(moment.day)} "
                f"{_repeated(moment, found.table.place(first), remedy)}",
            )
