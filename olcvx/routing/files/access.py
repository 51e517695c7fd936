"""Which way each link of an edge list may be driven, and by whom."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from math import isclose
from typing import Any

from olcvx.errors import InputError
from olcvx.routing.files.companions import gmns_table
from olcvx.routing.files.link_table import LinkTable
from olcvx.routing.files.links import Link
from olcvx.routing.files.text import as_float, listing, quote

# Whether a link may be driven forwards, and backwards.
Ways = tuple[bool, bool]
FORWARD, BACKWARD, BOTH, NEITHER = (True, False), (False, True), (True, True), (False, False)
TRUE, FALSE = ("1", "1.0", "true", "t", "yes", "y"), ("0", "0.0", "false", "f", "no", "n")
# The codes of OpenStreetMap, osm2pgrouting and ArcGIS. A reversible road has no hours to go by.
_ONEWAY = dict.fromkeys([*TRUE, "ft", "forward"], FORWARD)
_ONEWAY |= dict.fromkeys([*FALSE, "", "2", "2.0", "b", "both", "unknown", "alternating"], BOTH)
_ONEWAY |= dict.fromkeys(["-1", "-1.0", "tf", "reverse", "reversed", "backward"], BACKWARD)
_ONEWAY |= dict.fromkeys(["3", "3.0", "reversible"], NEITHER)
# Rows between the same nodes are two streets if their lengths differ by more than this.
_SAME_STREET = 0.01
_CARS = ("auto", "car", "sov", "drive")
_NOT_FOR_CARS = ("footway", "cycleway", "path", "steps", "pedestrian", "bridleway")


def directions(sheet: LinkTable, is_two_way: bool) -> list[Ways]:
    """Each row's ways, by `directed`, `oneway` and the signs of pgRouting's costs.

    `is_two_way` is what holds where the file has none of these.
    """
    oneway = [text.lower() for text in sheet.texts("oneway")]
    codes = (
        _ONEWAY
        if any(oneway)
        else {"": BOTH if is_two_way or sheet.has("reverse_cost") else FORWARD}
    )
    if {"ft", "tf"} & {*oneway}:
        codes = codes | {"n": NEITHER}
    elif "b" in oneway or "fclass" in sheet.table.names:  # Geofabrik's: from, to, or both
        codes = codes | {"f": FORWARD, "t": BACKWARD}
    found = []
    rows = zip(
        oneway, sheet.texts("directed"), sheet.texts(sheet.table.column(["junction"])), strict=True
    )
    for row, (code, directed, junction) in enumerate(rows):
        if code not in codes:
            raise sheet.error(
                row, f"oneway is {quote(code)}. Write yes or no, or -1 for backwards."
            )
        if directed and directed.lower() not in TRUE + FALSE:
            raise sheet.error(
                row, f"directed is {quote(directed)}. Write true or false, or 1 or 0."
            )
        ways = FORWARD if junction == "roundabout" and not code else codes[code]
        found.append(ways if not directed else FORWARD if directed.lower() in TRUE else BOTH)
    costs = zip(found, sheet.texts(sheet.signed), sheet.texts("reverse_cost"), strict=True)
    has_reverse = sheet.has("reverse_cost")
    return [
        (ahead and _is_open(cost or "0"), back and (_is_open(reverse) or not has_reverse))
        for (ahead, back), cost, reverse in costs
    ]


def _is_open(cost: str) -> bool:
    return bool(re.match(r"\+?[\d.,]|[-\u2212]0*[.,]?0*$", cost))


def turned(data: dict[str, Any]) -> dict[str, Any]:
    """A link's attributes in its other direction: `reverse_cost` is then the `cost`."""
    pairs = [(name.removeprefix("reverse_"), name) for name in data if name.startswith("reverse_")]
    pairs += [(name.replace("backward", "forward"), name) for name in data if "backward" in name]
    return data | {a: data[b] for pair in pairs if pair[0] in data for a, b in (pair, pair[::-1])}


def drop_listed_backs(links: Collection[Link], length: str | None) -> None:
    """Where a two-way street has a row for each direction, as OSMnx writes it, neither adds one."""
    keys, between = {(link.tail, link.head, link.key) for link in links}, defaultdict(list)
    two_way = [(link, as_float(link.data.get(length or "", 0))) for link in links if link.back]
    for link, size in two_way:
        between[link.tail, link.head].append(size)
    is_listed = all(between[link.head, link.tail] for link, _ in two_way)
    for link, size in two_way:
        others = between[link.head, link.tail]
        if is_listed or any(isclose(size, other, rel_tol=_SAME_STREET) for other in others):
            link.back = None
            del link.data["directed"]
        elif (link.head, link.tail, link.key) in keys:
            link.key = None


class Uses:
    """The names under which GMNS allows one use: its own, and those of the groups that hold it."""

    def __init__(self, use: str | None, gmns: str | None) -> None:
        self._use, name = use, str(use).lower()
        self._names = {"all", *(_CARS if name in _CARS else [name])}
        groups = gmns_table(gmns, "use_group", "use_group", "uses")
        for _ in groups:  # A group may hold other groups.
            self._names |= {group.lower() for group, uses in groups if _listed(uses) & self._names}

    def allow(self, texts: Iterable[str]) -> list[bool]:
        """Whether each list of uses has this one, or is empty."""
        lists = (_listed(text) - {"null"} for text in texts)
        return [
            self._use in (None, "all") or not some or bool(some & self._names) for some in lists
        ]

    def of_links(self, sheet: LinkTable) -> list[bool]:
        """Whether each link is for this use. OpenStreetMap's lines say so by their kind."""
        texts = sheet.texts("uses")
        if sheet.is_snapped and not any(texts):
            kinds = sheet.texts(sheet.table.column(["highway", "fclass"]))
            texts = ["walk, bike" if kind in _NOT_FOR_CARS else "" for kind in kinds]
        if not any(allowed := self.allow(texts)):
            raise InputError(
                f"{sheet.table.path}: no link allows the use {self._use!r}. Choose one (--uses, "
                f"or uses=) from {listing(sorted(_listed(','.join(texts))))}."
            )
        return allowed


def _listed(uses: str) -> set[str]:
    return set(re.findall(r"[\w+]+", uses.lower()))
