"""The envelope of a state file: its version, its checksum, and writing it all or not at all."""

import glob
import hashlib
import io
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any

from olcvx.errors import InputError

FORMAT = "olcvx-state"
VERSION = 3
PathLike = str | os.PathLike[str]
Source = PathLike | IO[bytes]
# The format's name lies within this many bytes of the start.
_HEAD = 200
# A draft is named after this much of its file's name, and this many random bytes.
_STEM, _RANDOM_BYTES = 40, 6


class MissingFileError(InputError, FileNotFoundError):
    """No state has been saved at this path."""


def write(path: Source, content: dict[str, Any]) -> None:
    """Replace a file in one step, once the new one is safely on disk; or fill a file object."""
    envelope = {"format": FORMAT, "version": VERSION, "sha256": _checksum(content)}
    data = (json.dumps(envelope | {"content": content}) + "\n").encode("ascii")
    try:
        if (stream := _as_stream(path)) is not None:
            stream.write(data)
            stream.flush()
        else:
            _replace(path, data)
    except OSError as error:
        raise InputError(
            f"Cannot save to {name_of(path)}: {error.strerror or error}. "
            "Check that the folder exists, can be written to, and has room."
        ) from error


def _replace(path: Any, data: bytes) -> None:
    target = Path(path).resolve()  # so that a link keeps pointing at the state
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot save to {path}: it is not a file. Give the path of a file.")
    stem = f".{target.name[:_STEM]}."
    with _writing_in(target.parent, f"{glob.escape(stem)}{'[0-9a-f]' * 2 * _RANDOM_BYTES}.tmp"):
        draft = target.parent / f"{stem}{secrets.token_hex(_RANDOM_BYTES)}.tmp"
        file = draft.open("xb")
        try:
            with file:
                if target.exists():
                    shutil.copymode(target, draft)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def _writing_in(folder: Path, drafts: str) -> Iterator[None]:
    """Remove the drafts that killed saves left, and afterwards make the new name outlast a crash.

    Each save holds a shared lock on the folder, so whoever gets it alone sees only dead drafts.
    Where a folder cannot be opened, locked or synced, as on Windows, the file is still saved.
    """
    descriptor = None
    with suppress(OSError, ImportError):
        import fcntl

        descriptor = os.open(folder, os.O_RDONLY)
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for draft in folder.glob(drafts):
                draft.unlink()
        fcntl.flock(descriptor, fcntl.LOCK_SH)
    try:
        yield
    finally:
        if descriptor is not None:
            with suppress(OSError):
                os.fsync(descriptor)
            os.close(descriptor)


def read(source: Source) -> dict[str, Any]:
    """The content that `write` was given, or an error that says what is wrong with the file."""
    return read_with_version(source)[0]


def read_with_version(source: Any) -> tuple[dict[str, Any], int]:
    path, stream = name_of(source), _as_stream(source)
    try:
        with Path(source).open("rb") if stream is None else nullcontext(stream) as file:
            if not (head := file.read(_HEAD)) and stream is not None:
                raise InputError(f"{path} is empty, or stands at its end. Call its seek(0) first.")
            if FORMAT.encode() not in head:
                raise InputError(
                    f"{path} is damaged, or is not an olcvx state file. "
                    "Give a file that a learner's save wrote."
                )
            envelope = json.loads(head + file.read())
        kind, version = envelope["format"], envelope["version"]
        if type(version) is int and version > VERSION:
            raise InputError(
                f"{path} has format version {version}, which is newer than the version {VERSION} "
                "that this olcvx reads. Upgrade olcvx."
            )
        if kind != FORMAT or version not in range(1, VERSION + 1):
            raise damaged(path, "its format version is not valid")
        if envelope["sha256"] != _checksum(envelope["content"]):
            raise damaged(path, "its checksum does not match")
    except InputError:
        raise
    except FileNotFoundError:
        raise MissingFileError(f"There is no file {path}. Save a state there first.") from None
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror or error}. Give a state file."
        ) from error
    except (ValueError, LookupError, TypeError, RecursionError):
        raise damaged(path, "it is cut short or garbled") from None
    return envelope["content"], version


def damaged(path: Source, sign: str) -> InputError:
    return InputError(
        f"{name_of(path)} is damaged: {sign}. Restore it from a backup, or start afresh."
    )


def name_of(path: Source) -> str:
    is_path = isinstance(path, str | os.PathLike)
    return str(path if is_path else getattr(path, "name", "the file object"))


def _as_stream(path: Any) -> IO[bytes] | None:
    if isinstance(path, str | os.PathLike):
        return None
    if isinstance(path, io.TextIOBase) or not (hasattr(path, "read") or hasattr(path, "write")):
        raise InputError(
            "path must be a string, a Path, or a file object in binary mode such as io.BytesIO; "
            f"got {type(path).__name__}."
        )
    return path


def _checksum(content: Any) -> str:
    text = json.dumps(content, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()
