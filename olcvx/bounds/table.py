"""One table, as text for a terminal or HTML for a notebook."""

import html
import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

Cell = str | float | None


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def _cells(self) -> tuple[list[list[str]], list[bool]]:
        """The header and the rows as text, and which columns hold numbers."""
        columns = zip(*self.rows, strict=True)
        is_number = [not any(isinstance(cell, str) for cell in column) for column in columns]
        return [list(self.header), *([_text(cell) for cell in row] for row in self.rows)], is_number

    def text(self) -> str:
        """Aligned columns. The last one wraps, so that a line is at most 100 wide."""
        cells, is_number = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        indent = sum(widths[:-1]) + 2 * len(widths) - 2
        lines = []
        for row in cells:
            sized = zip(row, widths, is_number, strict=True)
            *left, last = (cell.rjust(n) if right else cell.ljust(n) for cell, n, right in sized)
            if not is_number[-1]:
                last = f"\n{' ' * indent}".join(textwrap.wrap(last, max(100 - indent, 30)))
            lines.append("  ".join([*left, last]).rstrip())
        return "\n".join(lines)

    def html(self) -> str:
        cells, is_number = self._cells()
        rows = [
            "".join(
                f'<{tag} style="text-align:{"right" if right else "left"}">'
                f"{_with_subscripts(html.escape(cell))}</{tag}>"
                for cell, right in zip(row, is_number, strict=True)
            )
            for row, tag in zip(cells, ["th", *["td"] * len(self.rows)], strict=True)
        ]
        return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


def _with_subscripts(text: str) -> str:
    return re.sub(r"_\{(.+?)\}|_(\w)\b", r"<sub>\1\2</sub>", text)


def _text(cell: Cell) -> str:
    if cell is None:
        return "–"
    return cell if isinstance(cell, str) else f"{cell + 0.0:.6g}"
