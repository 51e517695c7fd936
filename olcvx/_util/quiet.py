"""Keep a solver's own messages off the user's screen."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

_REDIRECTING = threading.RLock()


class _OtherThreads:
    """A stream that passes on what every thread writes but the one that made it."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._muted = stream, threading.get_ident()

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self._muted else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def quiet() -> Iterator[None]:
    """Drop what this thread prints. SCS writes warnings to `sys.stdout` even when not verbose."""
    with _REDIRECTING, redirect_stdout(_OtherThreads(sys.stdout)):
        yield
