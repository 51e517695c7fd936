"""A table's cells as numbers, with a decimal point or a decimal comma."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from olcvx.errors import InputError
from olcvx.routing.files.tables import Block, Table
from olcvx.routing.files.text import quote

_OTHER = {".": ",", ",": "."}
_SPACES = " \u00a0\u202f\u2009'\u2019"
# How NumPy, R, SQL and spreadsheets write a value that is missing.
_MISSING = pa.array(["", "nan", "na", "n/a", "#n/a", "<na>", "null", "none"])
_EITHER = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


def _pattern(mark: str) -> str:
    """Every number whose decimal mark is `mark`, with or without grouped thousands."""
    whole = rf"([0-9]+|[1-9][0-9]{{0,2}}([{_OTHER[mark]}{_SPACES}][0-9]{{3}})+)"
    number = rf"({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)(e[+-]?[0-9]+)?"
    return rf"(?i)^([+-]?{number}|\+?inf(inity)?)$"


def _matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return _mask(pc.match_substring_regex(cells, pattern))


def _mask(flags: pa.Array) -> np.ndarray:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def decimal_mark(table: Table, columns: Sequence[int]) -> str | None:
    """The decimal mark of the first number in these columns that can be read only one way."""
    if table.separator is None:
        return "."
    for block in table.blocks([], columns):
        cells = pc.utf8_trim_whitespace(block.values)
        point, comma = _matches(cells, _pattern(".")), _matches(cells, _pattern(","))
        telling = np.flatnonzero(point != comma)
        if telling.size:
            return "." if point[telling[0]] else ","
    return None


def parse_numbers(table: Table, block: Block, mark: str | None) -> np.ndarray:
    """The block's values as floats indexed [column, row], with NaN for a missing one."""
    cells = block.values
    if pa.types.is_floating(cells.type):
        numbers = cells = pc.if_else(pc.is_nan(cells), None, cells)
    else:
        cells = pc.utf8_trim_whitespace(cells)
        cells = pc.if_else(pc.is_in(pc.ascii_lower(cells), _MISSING), None, cells)
        if mark is None:
            _refuse_ambiguous(table, block, cells)
        numbers = _cast(cells, mark or ".")
    values = numbers.to_numpy(zero_copy_only=False)
    wrong = _mask(cells.is_valid()) & ~(values > -np.inf)
    if wrong.any():
        index, text = _first(block, cells, wrong)
        if mark and re.match(_pattern(_OTHER[mark]), text):
            cause = f"but the file's decimal mark is {mark!r}. Use one mark throughout."
        else:
            cause = "which is not a usable number. Write a plain number, or inf for a closed road."
        raise _cell_error(table, block, index, f"is {quote(text)}, {cause}")
    return values.reshape(len(block.columns), -1)


def _cast(cells: pa.Array, mark: str) -> pa.Array:
    """Text to floats, with null for whatever is not a number."""
    if mark == ".":
        try:
            return cells.cast(pa.float64())
        except pa.ArrowInvalid:
            pass
    cells = pc.if_else(pc.match_substring_regex(cells, _pattern(mark)), cells, None)
    cells = pc.replace_substring_regex(cells, f"[{_OTHER[mark]}{_SPACES}]", "")
    return pc.replace_substring(cells, ",", ".").cast(pa.float64())


def _refuse_ambiguous(table: Table, block: Block, cells: pa.Array) -> None:
    unclear = _matches(cells, _EITHER)
    if table.separator != ";":  # Semicolons are the sign of a locale where 1.234 may be 1234.
        unclear &= _mask(pc.match_substring(cells, ","))
    if unclear.any():
        index, text = _first(block, cells, unclear)
        raise _cell_error(
            table,
            block,
            index,
            f"is {quote(text)}, which is ambiguous: it may mean {text.replace(',', '.')} or "
            f"{re.sub('[.,]', '', text)}. Say whether '.' or ',' is the decimal mark "
            "(--decimal, or decimal=).",
        )


def _first(block: Block, cells: pa.Array, flags: np.ndarray) -> tuple[int, str]:
    """The flagged cell that comes first in the file, and its text."""
    found = np.flatnonzero(flags)
    index = int(found[np.argmin(found % len(block.lines))])
    return index, str(cells[index].as_py())


def _cell_error(table: Table, block: Block, index: int, message: str) -> InputError:
    column, row = divmod(index, len(block.lines))
    return table.error(block.lines[row], f"{quote(table.header[block.columns[column]])} {message}")
