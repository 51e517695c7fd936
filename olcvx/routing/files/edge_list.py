"""A network as a table with a row for each edge."""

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
from olcvx.routing.files.links import Link, build_network, weight_choices
from olcvx.routing.files.names import (
    DAY,
    FROM,
    TO,
    as_key,
    column_name,
    edge_name,
    find_column,
    node_labels,
)
from olcvx.routing.files.numerals import decimal_mark, parse_numbers
from olcvx.routing.files.tables import Block, Table, open_table
from olcvx.routing.files.text import clean, listing, quote

EXPECTED = (
    "An edge list needs a header with the columns from and to, and a weight such as "
    "travel_time. Other networks are named *.tntp or *.graphml."
)


def _is_header(cells: list[str]) -> bool:
    return find_column(cells, FROM) is not None and find_column(cells, TO) is not None


def read_edge_list(path: Path, weight: str | None, decimal: str | None) -> nx.MultiDiGraph:
    table = open_table(path, _is_header, EXPECTED)
    lines, cells = _read_all(table)
    ends = [table.column(names) for names in (FROM, TO, ["key"])]
    tails, heads, keys = ([""] * len(lines) if end is None else cells[end] for end in ends)
    others = {name: c for c, name in enumerate(table.header) if name and c not in ends}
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

    weight = _choose_weight(table, {name: cells[c] for name, c in others.items()}, weight)
    weights = [1.0] * len(lines)
    if weight is not None:
        decimal = decimal or decimal_mark(table, [others[weight]])
        decimal = decimal or decimal_mark(table, list(others.values()))
        weights = numbers(others[weight], decimal)
        if np.isnan(weights).any():
            raise table.error(
                lines[np.isnan(weights).argmax()],
                f"{quote(weight)} has no value. Fill it in, or write inf for a closed road.",
            )

    attributes: list[dict[str, Any]] = [{} for _ in lines]
    for name, column in others.items():
        values: list[Any] = cells[column]
        # A code such as 007, or an id too long for a float, is not a quantity.
        if name == weight or not any(re.match(r"0[0-9]|[0-9]{16}", text) for text in values):
            with suppress(InputError):
                values = numbers(column, decimal)
        attribute = _attribute_name(name, table)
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
    return build_network(path, nodes, links, weight and _attribute_name(weight, table))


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


def _attribute_name(header: str, table: Table) -> str:
    name = column_name(header)
    is_unique = sum(column_name(other) == name for other in table.header) == 1
    return name if name and is_unique else header


def _choose_weight(table: Table, columns: dict[str, list[str]], weight: str | None) -> str | None:
    choices = weight_choices(table.path, columns, weight)
    if not choices:
        choices = [
            name
            for name, texts in columns.items()
            if any(re.fullmatch(r"[-+.,eE]*[0-9][-+.,eE0-9]*", text) for text in texts)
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
