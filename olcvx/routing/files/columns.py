"""Which column of a table plays which role: by its usual names, or as the user says."""

from collections.abc import Collection, Mapping, Sequence

from olcvx.errors import DeclarationError
from olcvx.routing.files.names import column_name
from olcvx.routing.files.text import clean, listing
from olcvx.routing.files.units import says_speed

# For each role a header or a position, or None for no such column. A day may take several.
Headers = Mapping[str, str | int | Sequence[str | int] | None]


class Columns:
    """A table's roles. `flag` and `example` show a user how to name them."""

    def __init__(
        self,
        usual: Mapping[str, Sequence[str]],
        given: Headers | None = None,
        flag: str = "--columns",
        example: Sequence[str] = (),
    ) -> None:
        if not isinstance(given, Mapping | None):
            raise DeclarationError(
                f"columns must map roles to headers, as in {{'from': 'Start'}}; got {given!r}."
            )
        self.usual, self.given = usual, dict[str, list[str]]()
        for role, named in (given or {}).items():
            if role not in usual:
                raise DeclarationError(
                    f"columns ({flag}) has no role {role!r}. Choose from {listing(usual, 30)}."
                )
            names = named if isinstance(named, list | tuple) else [named]
            if len(names) > 1 and role != "day":
                raise DeclarationError(f"Only a day can take several columns, not {role!r}.")
            self.given[role] = [clean(str(name)) for name in names if name is not None]
        self._taken = {column_name(name) for names in self.given.values() for name in names}
        is_positional = all(map(str.isdecimal, self._taken))
        self.positions = sorted(map(int, self._taken)) if is_positional else []
        as_flag = ",".join(f"{role}=HEADER" for role in example)
        as_argument = ", ".join(f"{role!r}: 'HEADER'" for role in example)
        self.remedy = (
            f"Name the file's own with {flag} {as_flag}, or columns={{{as_argument}}}. "
            "With no header, give each column's position, from 0."
        ) * bool(example)

    def names(self, role: str, header: Collection[str]) -> list[str]:
        """The names that a role's column may have, the preferred one first."""
        if role in self.given and not self.positions:
            return [column_name(name) for name in self.given[role]]
        names = list(self.usual.get(role, ()))
        if role == "speed":
            names += [column_name(h) for h in header if says_speed(h) and "std" not in h.lower()]
        return [name for name in names if name not in self._taken]

    def present(self, header: Collection[str]) -> set[str]:
        """The roles that this row of headers fills."""
        names = set(map(column_name, header))
        return {role for role in self.usual if not names.isdisjoint(self.names(role, header))}
