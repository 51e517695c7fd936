"""Opening files, and naming the place of a fault in one."""

import math
import os
import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from olcvx.errors import InputError, OlcvxWarning
from olcvx.routing.files.limits import check_limit
from olcvx.storage.file import PathLike


def checked_path(path: PathLike, size_limit: str) -> Path:
    """The path of a readable file that is neither empty nor past the named limit."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file, but got a {type(path).__name__}.")
    path = Path(path)
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise InputError(f"{path} is a folder or a pipe. Give the path of a saved file.")
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if size == 0:
        raise InputError(f"{path} is empty. Save or export it again.")
    check_limit(path, size, size_limit)
    return path


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise InputError(
            f'{path} is not UTF-8 text. Save it as UTF-8 ("CSV UTF-8" in a spreadsheet).'
        ) from None


def line_error(path: Path, line: int, message: str) -> InputError:
    return InputError(f"{path}, line {line}: {message}")


def warn(message: str) -> None:
    warnings.warn(message, OlcvxWarning, stacklevel=2)


def clean(text: str) -> str:
    """One spelling for text that looks the same: composed accents, single plain spaces."""
    return " ".join(unicodedata.normalize("NFC", text.replace("\0", "")).split())


def as_float(value: Any) -> float:
    """The number, or NaN if it is not one."""
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan


def quote(text: object) -> str:
    """A user's value for a message: short, and on one line."""
    return repr(text[:57] + "..." if isinstance(text, str) and len(text) > 60 else text)


def listing(items: Iterable[object], most: int = 8) -> str:
    items = list(items)
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(quote(item) for item in items[:most]) + rest
