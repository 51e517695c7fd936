"""The table that every benchmark prints."""

from collections.abc import Iterable
from typing import NamedTuple

from rich.console import Console
from rich.table import Table


class Row(NamedTuple):
    work: str
    target: str
    measured: str
    is_met: bool
    detail: str = ""


def report(title: str, rows: Iterable[Row]) -> bool:
    """Print the rows, and say whether every target was met."""
    rows = list(rows)
    table = Table("Work", "Target", "Measured", "", "Detail", title=title, title_justify="left")
    for row in rows:
        verdict = "met" if row.is_met else "MISSED"
        table.add_row(row.work, row.target, row.measured, verdict, row.detail)
    Console(width=140, markup=False).print(table)
    return all(row.is_met for row in rows)
