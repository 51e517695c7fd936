"""A network as a table with a row for each edge."""

import math
import re
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pyarrow as pa

from olcvx.errors import InputError
from olcvx.routing.files.limits import check_limit
from olcvx.routing.files.links import WEIGHTS, Link, build_network, weight_choices
from olcvx.routing.files.names import (
    DAY,
    FROM,
    TO,
    as_key,
    edge_name,
    node_labels,
    roles_named,
)
from olcvx.routing.files.numerals import decimal_mark, parse_numbers
from olcvx.routing.files.tables import Block, Fit, Table, open_table
from olcvx.routing.files.text import clean, listing, quote

EXPECTED = (
    "An edge list needs a header with the columns from and to, and a weight such as "
    "travel_time. Other networks are named *.tntp or *.graphml."
)
_IDENTIFIER = re.compile(r"(?i)(^|[ _]|osm|link|edge)(id|index|no|number)$|^unnamed")


def _fit(cells: list[str]) -> Fit:
    if not all(roles_named(cells, FROM, TO)):
        return Fit.NONE
    # A title may give a period, as in: From, 2024-01-01, To, 2024-02-01.
    return Fit.PART if any(cell[:1].isdigit() for cell in cells) else Fit.WHOLE


def read_edge_list(path: Path, weight: str | None, decimal: str | None) -> nx.MultiDiGraph:
    table = open_table(path, _fit, EXPECTED)
    weighted = [c for c, name in enumerate(table.names) if name in WEIGHTS]
    table.fewest_fields = min(weighted, default=-1) + 1
    lines, cells = _read_all(table)
    ends = [table.column(names) for names in (FROM, TO, ["key"])]
    tails, heads, keys = ([""] * len(lines) if end is None else cells[end] for end in ends)
    others = {name: c for c, name in enumerate(table.header) if name and c not in ends}
    filled = {name: cells[c] for name, c in others.items() if any(cells[c])}
    if table.column(DAY) is not None and len(set(zip(tails, heads, keys, strict=True))) < len(keys):
        raise InputError(
            f"{path} lists edges day by day, so it is a cost log and not a network. "
            "Give it as the costs (--costs, or read_costs), which need no network."
        )
    for line, tail, head in zip(lines, tails, heads, strict=True):
        if not (tail and head):
            raise table.error(
                line, "from or to is empty. Fill it in, or remove any row of units or totals."
            )

    def numbers(column: int, mark: str | None) -> list[float]:
        block = Block(np.array(lines), [], pa.array(cells[column], pa.string()), [column])
        return parse_numbers(table, block, mark)[0].tolist()

    weight = _choose_weight(table, filled, weight)
    weights = [1.0] * len(lines)
    if weight is not None:
        decimal = decimal or decimal_mark(table, [others[weight]])
        decimal = decimal or decimal_mark(table, list(others.values()))
        weights = [math.inf if math.isnan(w) else w for w in numbers(others[weight], decimal)]

    attributes: list[dict[str, Any]] = [{} for _ in lines]
    for name, column in others.items():
        values: list[Any] = cells[column]
        # A code such as 007, or an id too long for a float, is not a quantity.
        if name == weight or not any(re.match(r"0[0-9]|[0-9]{16}", text) for text in values):
            with suppress(InputError):
                values = numbers(column, decimal)
        attribute = _attribute_name(table, column)
        for data, text, value in zip(attributes, cells[column], values, strict=True):
            if text:
                data[attribute] = value

    label = node_labels(path, (end for pair in zip(tails, heads, strict=True) for end in pair))
    links = [
        Link(label[tail], label[head], as_key(key) if key else None, value, data)
        for tail, head, key, value, data in zip(
            tails, heads, keys, weights, attributes, strict=True
        )
    ]
    _refuse_repeated_keys(table, lines, links)
    nodes: dict[Hashable, dict[str, Any]] = {node: {} for node in label.values()}
    return build_network(path, nodes, links, weight and _attribute_name(table, others[weight]))


def _read_all(table: Table) -> tuple[list[int], list[list[str]]]:
    lines: list[int] = []
    cells: list[list[str]] = [[] for _ in table.header]
    for block in table.blocks(range(len(cells))):
        lines += block.lines.tolist()
        check_limit(table.path, len(lines), "edges")
        for column, texts in zip(cells, block.labels, strict=True):
            column += map(clean, texts.to_pylist())
    if not lines:
        raise InputError(f"{table.path} has a header but no edges. Add a row for each edge.")
    return lines, cells


def _attribute_name(table: Table, column: int) -> str:
    name = table.names[column]
    return name if name and table.names.count(name) == 1 else table.header[column]


def _choose_weight(table: Table, columns: dict[str, list[str]], weight: str | None) -> str | None:
    choices = weight_choices(table.path, columns, weight)
    if not choices:
        choices = [
            name
            for name, texts in columns.items()
            if any(re.fullmatch(r"[-+.,eE]*[0-9][-+.,eE0-9]*", text) for text in texts)
            and not _IDENTIFIER.search(name)
        ]
        if len(choices) > 1:
            raise InputError(
                f"{table.path} has no column travel_time, length or weight. "
                f"Choose the weight (--weight, or weight=) from {listing(choices)}."
            )
    if choices and table.header.count(choices[0]) > 1:
        raise table.error(table.header_line, f"{quote(choices[0])} names two columns. Rename one.")
    return choices[0] if choices else None


def _refuse_repeated_keys(table: Table, lines: list[int], links: list[Link]) -> None:
    first: dict[tuple[Hashable, ...], int] = {}
    for line, link in zip(lines, links, strict=True):
        if link.key is not None and first.setdefault(link[:3], line) != line:
            raise table.error(
                line,
                f"the edge {edge_name(link[:3])} is a duplicate of {table.place(first[link[:3]])}. "
                "Remove one, or give each its own key.",
            )
