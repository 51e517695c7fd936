"""Opening files, and naming the place of a fault in one."""

import bz2
import gzip
import io
import lzma
import math
import os
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TextIO

from olcvx.errors import InputError
from olcvx.routing.files.limits import check_limit
from olcvx.storage.file import PathLike


def checked_path(path: PathLike, size_limit: str) -> Path:
    """The path of a readable file that is neither empty nor past the named limit."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"Expected the path of a file or a DataFrame, but got a {type(path).__name__}."
        )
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


def _zip_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not (n.endswith("/") or "__MACOSX" in n)]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files. Unpack it, and give one of them.")
        return archive.open(names[0])


def _zstandard(path: Path) -> IO[bytes]:
    import pyarrow

    return pyarrow.input_stream(path, compression="zstd")


_UNPACKERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _zip_member,
    ".zst": _zstandard,
}


def unpacked_name(path: Path) -> str:
    """The file's name in lower case, less any suffix of compression."""
    return (path.stem if path.suffix.lower() in _UNPACKERS else path.name).lower()


class _Unpacked(io.RawIOBase):
    """A compressed file's content, which has to keep to the limit on a plain file's size."""

    def __init__(self, path: Path, file: IO[bytes], kind: str) -> None:
        self._path, self._file, self._kind, self._size = path, file, kind, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(len(buffer))
        self._size += len(data)
        check_limit(self._path, self._size, f"bytes in {self._kind}")
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def open_bytes(path: Path, kind: str = "a network file") -> Iterator[IO[bytes]]:
    if (unpack := _UNPACKERS.get(path.suffix.lower())) is None:
        with path.open("rb") as file:
            yield file
        return
    try:
        with unpack(path) as packed:
            yield io.BufferedReader(_Unpacked(path, packed, kind), 2**20)
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.error) as error:
        raise InputError(f"{path} cannot be unpacked: {error}. Fetch it again.") from None


@contextmanager
def open_text(path: Path, kind: str = "a network file") -> Iterator[TextIO]:
    try:
        with open_bytes(path, kind) as file, io.TextIOWrapper(file, "utf-8-sig") as text:
            yield text
    except UnicodeDecodeError:
        raise InputError(
            f'{path} is not UTF-8 text. Save it as UTF-8 ("CSV UTF-8" in a spreadsheet).'
        ) from None


def line_error(path: Path, line: int, message: str) -> InputError:
    return InputError(f"{path}, line {line}: {message}")


def clean(text: str) -> str:
    """One spelling for text that looks the same: composed accents, single plain spaces."""
    return " ".join(unicodedata.normalize("NFC", text.replace("\0", "")).split())


def as_float(value: Any) -> float:
    """The number, or NaN if it is not one."""
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan


def quote(text: object, most: int = 60) -> str:
    """A user's value for a message: short, and on one line."""
    return repr(text[: most - 3] + "..." if isinstance(text, str) and len(text) > most else text)


def listing(items: Iterable[object], most: int = 8) -> str:
    items = list(items)
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(quote(item) for item in items[:most]) + rest
