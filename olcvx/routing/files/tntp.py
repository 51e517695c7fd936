"""The TNTP format of Transportation Networks for Research: links, nodes and trips."""

import math
import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import networkx as nx

from olcvx.errors import InputError, warn
from olcvx.routing.files.limits import check_limit
from olcvx.routing.files.links import Link, build_network, weight_choices
from olcvx.routing.files.names import column_name
from olcvx.routing.files.text import (
    as_float,
    checked_path,
    line_error,
    open_text,
    quote,
    unpacked_name,
)
from olcvx.routing.files.units import Measure, measure
from olcvx.storage.file import PathLike

TIME = "free_flow_time"
# The files agree on the first seven columns, whatever they call them, but not on the rest.
FIXED_COLUMNS = ("init_node", "term_node", "capacity", "length", TIME, "b", "power")
USUAL_LAST_COLUMNS = ("speed", "toll", "link_type")
_SYNONYMS = {"speed_limit": "speed", "ff_speed": "speed", "type": "link_type"}


@dataclass
class _File:
    """A TNTP file's metadata, the remarks above its data, and its numbered data lines."""

    path: Path
    metadata: dict[str, tuple[int, str]] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    rows: list[tuple[int, str]] = field(default_factory=list)

    def declared(self, name: str) -> int | None:
        if name not in self.metadata:
            return None
        line, text = self.metadata[name]
        return self.integer(line, (text.split() or [""])[0], f"<{name}>")

    def integer(self, line: int, text: str, what: str) -> int:
        number = self.number(line, text, what)
        if not number.is_integer():
            raise line_error(self.path, line, f"{what} is {quote(text)}. Write a whole number.")
        return int(text) if text.isdigit() else int(number)

    def number(self, line: int, text: str, what: str) -> float:
        number = as_float(text)
        if not number > -math.inf:
            raise line_error(
                self.path,
                line,
                f"{what} is {quote(text)}, which is not a usable number. Correct it, or start "
                "the line with ~ if it is a remark.",
            )
        return number


def _read(path: Path, *, row_limit: str | None = None) -> _File:
    parsed = _File(path)
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            text = line.strip()
            if tag := re.match(r"<([^>]*)>(.*)", text):
                name = " ".join(tag[1].upper().split())
                parsed.metadata[name] = number, tag[2]
                if name in ("NUMBER OF LINKS", "NUMBER OF NODES"):
                    what = "edges" if name.endswith("LINKS") else "nodes"
                    check_limit(path, parsed.declared(name) or 0, what)
                if name == "END OF METADATA" and tag[2].strip():
                    parsed.remarks.append(tag[2])
            elif text.startswith("~") or not (parsed.rows or _is_data(text)):
                if text and not parsed.rows:
                    parsed.remarks.append(text)
            elif text.strip("; \t\x1a"):
                parsed.rows.append((number, line))
                if row_limit:
                    check_limit(path, len(parsed.rows), row_limit)
    return parsed


def _is_data(text: str) -> bool:
    """Whether a line is mostly numbers, unlike a title or a header."""
    words = re.findall(r"[^\s;:]+", text)
    return bool(words) and 2 * sum(not math.isnan(as_float(word)) for word in words) >= len(words)


def read_tntp(path: Path, weight: str | None) -> nx.MultiDiGraph:
    file = _read(path, row_limit="edges")
    if "TOTAL OD FLOW" in file.metadata or not file.metadata.keys() and _width(file) < 5:
        raise InputError(f"{path} is not a table of TNTP links. Give the file named *_net.tntp.")
    width = max(_width(file), 5)
    columns = _columns(file)
    if weight is None or column_name(str(weight)) in ("travel_time", "weight"):
        weight = TIME
    weight = weight_choices(path, [name for name in columns[2:width] if name], weight)[0]
    links = [_link(file, line, text, columns, width, weight) for line, text in file.rows]
    _check_complete(file)

    numbers: set[Any] = {end for link in links for end in (link.tail, link.head)}
    declared = range(1, (file.declared("NUMBER OF NODES") or 0) + 1)
    if all(number in declared for number in numbers):
        numbers.update(declared)
    first_through = file.declared("FIRST THRU NODE") or 1
    nodes: dict[Hashable, dict[str, Any]] = {
        node: {"through": False} if 0 < node < first_through else {} for node in sorted(numbers)
    }
    for node, (x, y) in _coordinates_beside(path).items():
        nodes.get(node, {}).update(x=x, y=y)
    return build_network(path, nodes, links, measure(weight, weight), Measure("length"))


def _content(line: str) -> str:
    return line.partition("~")[0].rstrip().rstrip("; \t") if ";" in line or "~" in line else line


def _width(file: _File) -> int:
    """The usual number of fields in a row."""
    counts = Counter(len(_content(text).split()) for _, text in file.rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _columns(file: _File) -> list[str]:
    """Each column's name, or "" where the file leaves in doubt what it holds."""
    original = file.metadata.get("ORIGINAL HEADER", (0, ""))[1]
    headers = [names for text in [original, *file.remarks] if len(names := _names(text)) >= 7]
    if not headers:
        return [*FIXED_COLUMNS, *USUAL_LAST_COLUMNS]
    rest = headers[-1][7:]
    if len(headers[0]) > 8 and "toll" not in headers[0][8]:
        rest[1:2] = [name if name != "toll" else "" for name in rest[1:2]]
    return [*FIXED_COLUMNS, *(name if name not in FIXED_COLUMNS else "" for name in rest)]


def _names(header: str) -> list[str]:
    header = header.strip("~; \t")
    if not re.match(r"(?i)init|from|tail|a_?node", header):
        return []
    if "\t" not in header:
        # Only spaces part the names, so join up the usual names of several words.
        header = re.sub(r"\([^)]*\)", "", header)
        header = re.sub(r"(?i) (?=(node|flow|time|limit)\b)|(?<=link) |(?<=critical) ", "_", header)
    names = [column_name(name) for name in header.split("\t" if "\t" in header else None)]
    return [_SYNONYMS.get(name, name) for name in names if name]


def _link(file: _File, line: int, text: str, columns: list[str], width: int, weight: str) -> Link:
    fields = _content(text).split()
    if len(fields) < max(width, len(columns)):
        # Only tabs can show which field is empty; elsewhere they may be mere alignment.
        cells = [cell.strip() for cell in text.partition(";")[0].lstrip().split("\t")]
        while len(cells) > width and not cells[-1]:
            cells.pop()
        if len(cells) in (width, len(columns)) and [cell for cell in cells if cell] == fields:
            fields = cells
    if len(fields) < width:
        raise line_error(
            file.path,
            line,
            f"a link needs {width} fields here, but {quote(' '.join(fields))} has {len(fields)}. "
            "Complete the line; if it is the last, the file may have been cut short.",
        )
    tail = file.integer(line, fields[0], "the first node")
    head = file.integer(line, fields[1], "the second node")
    values = {
        name: file.number(line, cell, name)
        for name, cell in zip(columns[2:], fields[2:], strict=False)
        if name and cell and (name in FIXED_COLUMNS or name == "toll" or as_float(cell) > -math.inf)
    }
    if values.get(TIME, math.inf) == math.inf:
        return Link(tail, head, None, values, is_open=False)
    if weight not in values:
        raise line_error(file.path, line, f"the link has no {weight}. Fill it in.")
    return Link(tail, head, None, values)


def _check_complete(file: _File) -> None:
    declared, found = file.declared("NUMBER OF LINKS"), len(file.rows)
    if declared is None or declared == found:
        return
    message = f"{file.path} declares {declared:,} links but holds {found:,}"
    if found < declared:
        raise InputError(
            f"{message}, so it seems truncated. Fetch it again, or correct <NUMBER OF LINKS>."
        )
    warn(f"{message}. All of them were read.")


def _coordinates_beside(network: Path) -> dict[int, tuple[float, float]]:
    # The word may stand mid-name, as in Goldcoast_network_2016_01.tntp.
    plain = Path(unpacked_name(network))
    parts = re.fullmatch(r"(.*[_.-]|)net(?:work)?([_.-].*)", plain.name)
    before, after = parts.groups() if parts else (plain.stem, plain.suffix)
    name = re.compile(
        rf"{re.escape(before.rstrip('_.-'))}[_.-]?nodes?{re.escape(after)}", re.IGNORECASE
    )
    try:
        for path in sorted(network.parent.iterdir()):
            if name.fullmatch(unpacked_name(path)):
                return _coordinates(checked_path(path, "bytes in a network file"))
    except (InputError, OSError) as error:  # Routing needs no coordinates.
        warn(f"{error} The network was read without coordinates.")
    return {}


def _coordinates(path: Path) -> dict[int, tuple[float, float]]:
    file = _read(path, row_limit="nodes")
    places = {}
    for line, text in file.rows:
        node, x, y = [*_content(text).split(), "", ""][:3]
        places[file.integer(line, node, "the node")] = (
            file.number(line, x, "x"),
            file.number(line, y, "y"),
        )
    return places


def read_trips(path: PathLike) -> dict[tuple[int, int], float]:
    """The demand of a TNTP trips file.

    Args:
        path: The file, usually named `*_trips.tntp`.

    Returns:
        `{(origin, destination): demand}`, less the pairs with no demand.

    Raises:
        InputError: The file is malformed, or past a limit.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "town_trips.tntp")
    ...     _ = path.write_text("Origin 1\\n  1 : 0.0;  2 : 6.0;\\n")
    ...     read_trips(path)
    {(1, 2): 6.0}
    """
    file = _read(checked_path(path, "bytes in a network file"))
    trips: dict[tuple[int, int], float] = {}
    origin = None
    for line, text in file.rows:
        if start := re.match(r"(?i)\s*origin\s*(\S*)", text):
            origin, text = file.integer(line, start[1], "the origin"), text[start.end() :]
        for entry in re.sub(r"\s*:\s*", ":", _content(text)).replace(";", " ").split():
            destination, colon, amount = entry.partition(":")
            if origin is None or not colon:
                raise line_error(
                    file.path,
                    line,
                    f"expected 'Origin N' and then 'destination : demand;', not {quote(entry)}.",
                )
            pair = origin, file.integer(line, destination, "the destination")
            if pair in trips:
                raise line_error(file.path, line, f"the trip {pair} comes twice. Remove one.")
            trips[pair] = file.number(line, amount, "the demand")
            if not 0 <= trips[pair] < math.inf:
                raise line_error(file.path, line, f"the demand {amount} must be finite and >= 0.")
    if origin is None:
        raise InputError(f"{file.path} has no 'Origin' lines. Give the file named *_trips.tntp.")
    _check_total(file, sum(trips.values()))
    return {pair: demand for pair, demand in trips.items() if demand}


def _check_total(file: _File, total: float) -> None:
    declared = as_float(file.metadata.get("TOTAL OD FLOW", (0, ""))[1])
    # The entries are rounded, so a sound file misses its total a little.
    if abs(total - declared) > 1e-3 * declared:
        warn(
            f"{file.path} declares a total demand of {declared:,g} but holds {total:,g}. "
            "It may be truncated."
        )
