"""The columns of a table of links: which is the weight, and each row's attributes."""

import re
from contextlib import suppress
from typing import Any

from olcvx.errors import InputError
from olcvx.routing.files import names
from olcvx.routing.files.columns import Columns, Headers
from olcvx.routing.files.companions import gmns_table
from olcvx.routing.files.links import WEIGHTS, weight_choices
from olcvx.routing.files.names import ENDS, as_key
from olcvx.routing.files.numerals import decimal_mark
from olcvx.routing.files.sheets import Sheet
from olcvx.routing.files.text import listing, quote
from olcvx.routing.files.units import LENGTHS, SPEEDS, Measure, measure, says_speed, unit_of

ROLES = {"from": names.FROM, "to": names.TO, "key": ("key",), "id": names.ID}
ROLES |= {"weight": (), "cost": (), "length": names.LENGTH, "speed": ("speed", "free_speed")}
ROLES |= {"reverse_cost": (*(f"reverse_{name}" for name in ("cost_s", *WEIGHTS)), "rev_cost")}
ROLES |= {"directed": ("directed",), "oneway": ("oneway", "one_way"), "uses": ("allowed_uses",)}
ROLES |= {"geometry": ("geometry", "geom", "the_geom", "wkt", "link_points", "geo_shape"), **ENDS}
_WHAT = "Other networks are named *.tntp, *.graphml, *.geojson, *.shp or *.gpkg. An edge list"
_IDENTIFIER = re.compile(r"(?i)(^|[ _]|osm|link|edge)(id|index|no|number)$|^unnamed")
_NUMBER = re.compile(r"[-+.,eE]*[0-9][-+.,eE0-9]*")


class LinkTable(Sheet):
    """A table with a row for each link.

    Attributes:
        gmns: The file, if it has GMNS's headers, and otherwise None.
        crs: The coordinate system that the file or its folder names.
        is_snapped: Whether the links' ends are places, which have yet to be made into nodes.
        attributes: The column of each attribute that the edges get.
    """

    def __init__(
        self, source: Any, headers: Headers | None, decimal: str | None, *, snaps: bool
    ) -> None:
        columns = Columns(ROLES, headers, example=("from", "to"))
        super().__init__(
            source, columns, [["from", "to"], ["geometry"], list(ENDS)], _WHAT, "edges"
        )
        table, self.decimal = self.table, decimal
        self.gmns = table.path if "from_node_id" in table.names else None
        config = gmns_table(self.gmns, "config", "crs", "long_length", "speed") or [("", "", "")]
        self.crs, self._units = table.crs or config[0][0] or None, config[0][1:]
        self._shapes = ["geometry"] if self.has("geometry") else list(ENDS)
        self.is_snapped = self.has(*self._shapes) and (snaps or not self.has("from", "to"))
        ends = [] if self.is_snapped else [table.require("from"), table.require("to")]
        if self.is_snapped and self.has("id"):  # A feed repeats a link with each reading.
            self.unique = [table.require(role) for role in ("id", *self._shapes)]
        weighted = [c for c, name in enumerate(table.names) if name in WEIGHTS]
        table.fewest_fields = min(weighted, default=-1) + 1
        if not self.lines:
            raise InputError(f"{table.path} has a header but no edges. Add a row for each edge.")
        if re.fullmatch(r"(?i)(grand )?totals?:?|sum", self.texts("id")[-1]):
            raise self.error(-1, "this is a row of totals, and not a link. Remove it.")
        taken = {*ends, table.find("key"), table.find("directed"), table.column(["geometry"])}
        self.attributes = {
            self._name(c): c
            for c, header in enumerate(table.header)
            if header not in ("", names.INDEX) and c not in taken and self._is_of_the_map(c)
        }

    def _name(self, column: int) -> str:
        name = self.table.names[column]
        return name if name and self.table.names.count(name) == 1 else self.table.header[column]

    def _is_of_the_map(self, column: int) -> bool:
        """Not so if a column is empty, or has a feed's moments, or the first of its readings."""
        name, texts = self.table.names[column], self.texts(column)
        if not any(texts) or name == "time" and re.search(r"\d[/-]\d+[/-]", texts[0]):
            return False
        is_feed = self.has_repeats and {"time", *names.MOMENT} & {*self.table.names}
        return not (is_feed and (name in names.COST or says_speed(name)))

    def measure(self, column: int | None) -> Measure | None:
        """What a column holds, if it is one of `attributes`."""
        if column is None or column not in self.attributes.values():
            return None
        name, header = self._name(column), self.table.header[column]
        if column == self.table.find("length"):
            return Measure(name, unit_of(header, LENGTHS) or self.usual_length_unit)
        found = measure(name, header, is_speed=column == self.table.find("speed"))
        usual = unit_of(self._units[1], SPEEDS) if found.is_speed else None
        return found._replace(unit=found.unit or usual)

    @property
    def usual_length_unit(self) -> float | None:
        """That of a GMNS folder, or else the metre of OpenStreetMap's tools."""
        return unit_of(self._units[0], LENGTHS) or (1.0 if "osmid" in self.table.names else None)

    @property
    def signed(self) -> int | None:
        """The column in which a negative cost forbids the link's own direction, as in pgRouting."""
        table = self.table
        if (back := table.find("reverse_cost")) is None:
            return table.column(["cost"]) if {"id", "source", "target"} <= {*table.names} else None
        named = [table.names[back].removeprefix("reverse_")] * ("reverse_" in table.names[back])
        return table.find("cost") if self.has("cost") else table.column([*named, "cost", *WEIGHTS])

    def choose_weight(self, weight: Any) -> int | None:
        """The column that was asked for or is preferred, or None if the lines have to tell."""
        table = self.table
        others = {table.header[c]: c for c in self.attributes.values() if c != table.find("id")}
        given = [role for role in ("weight", "cost", "speed") if table.columns.given.get(role)]
        if weight is None and given:
            weight = table.header[table.require(given[0])]
        elif str(weight).isdecimal() and str(weight) not in others:
            weight = dict(enumerate(table.header)).get(int(weight), weight)
        elif weight == "length" and "length" not in self.attributes and self.has(*self._shapes):
            return None
        choices = weight_choices(table.path, others, weight)
        back = table.find("reverse_cost")
        if back is not None and (weight is None or others[choices[0]] == back):
            return self.signed
        if not choices and self.measure(table.find("length")):
            return table.find("length")
        if not (choices or self.gmns or self.is_snapped or table.is_layer):
            roles = [table.find(role) for role in ("oneway", *ENDS)]
            choices = [
                header
                for header, c in others.items()
                if any(map(_NUMBER.fullmatch, self.texts(c)))
                and not (_IDENTIFIER.search(header) or c in roles)
            ]
            if len(choices) > 1 and not all(map(says_speed, choices)):
                raise InputError(
                    f"{table.path} has no column travel_time, length or weight. "
                    f"Choose the weight (--weight, or weight=) from {listing(choices)}."
                )
        if choices and table.header.count(choices[0]) > 1:
            twice = quote(choices[0])
            raise table.error(table.header_line, f"{twice} names two columns. Rename one.")
        return others[choices[0]] if choices else None

    def rows(self, weight: int | None) -> list[dict[str, Any]]:
        """Each row's attributes, as numbers where the whole column is."""
        back = self.table.find("reverse_cost")
        strict = [column for column in (weight, back) if column is not None]
        for some in filter(None, [strict, list(self.attributes.values())]):
            self.decimal = self.decimal or decimal_mark(self.table, some)
        rows: list[dict[str, Any]] = [{} for _ in self.lines]
        for name, column in self.attributes.items():
            texts = self.texts(column)
            values: list[Any] = (
                self.numbers([column], self.decimal)[0] if column in strict else texts
            )
            # A code such as 007, or an id too long for a float, is not a quantity.
            if values is texts and not any(re.match(r"0[0-9]|[0-9]{16}|.*:", t) for t in texts):
                with suppress(InputError):
                    values = self.numbers([column], self.decimal)[0]
            if column == back and (ahead := self.signed) is not None:
                name = f"reverse_{self._name(ahead)}"
            for row, text, value in zip(rows, texts, values, strict=True):
                if text:
                    row[name] = value
        for row, text in zip(rows, self.texts("id"), strict=True):
            row.update({"id": as_key(text)} if text else {})
        return rows
