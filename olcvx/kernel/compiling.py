"""Compile with Numba on first use, and keep the code under a hash of the sources it came from.

Numba's own cache misses an edit to a function in another file, and raises where no folder is
writable. Compiled code cannot allocate or raise. NUMBA_DISABLE_JIT=1 runs it as plain Python.
"""

import hashlib
import inspect
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from filelock import FileLock
from numba.core import caching
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.misc.appdirs import AppDirs

Function = TypeVar("Function", bound=Callable[..., Any])

IS_COMPILING = not numba.config.DISABLE_JIT
# Division follows NumPy's rules, and no references are counted.
_OPTIONS: dict[str, Any] = {"nopython": True, "error_model": "numpy", "_nrt": False}
# Sums may be reordered, so that they vectorize. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz"}


def compiled(function: Function, *, keeps_order: bool = False) -> Function:
    """Decorate a function that only compiled code calls. It is compiled into its callers."""
    flags = _FAST_MATH - {"reassoc"} if keeps_order else _FAST_MATH
    options = _OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.jit(fastmath=flags, **options)(function)


def entry(function: Function) -> Function:
    """Decorate a function that Python calls, or that is a `Routine`. Its code is kept on disk."""
    if not IS_COMPILING:
        return np.errstate(all="ignore")(function)
    dispatcher: Any = _Entry(function, targetoptions=_OPTIONS | {"fastmath": _FAST_MATH})
    return dispatcher


class _Entry(CPUDispatcher):
    def compile(self, signature: Any) -> Any:
        with global_compiler_lock, ExitStack() as stack:
            self._cache = _Cache(self.py_func)
            folder = Path(self._cache.cache_path)
            # Of processes that start together, one compiles and the others load its work.
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(folder / f"{self.py_func.__name__}.lock"))
            return super().compile(signature)


class _Locator(caching.UserWideCacheLocator):
    @classmethod
    def from_function(cls, function: Any, file: str) -> "_Locator":
        return cls(function, file)

    def get_source_stamp(self) -> str:
        digest = hashlib.sha256(f"{numba.__version__} {np.__version__}".encode())
        for path in sorted(_sources(Path(self._py_file)), key=lambda path: path.name):
            digest.update(_text_of(path).encode())
        return digest.hexdigest()[:20]

    def get_cache_path(self) -> str:
        return str(_cache_folder() / self.get_source_stamp())


class _Cache(caching.FunctionCache):
    class _impl_class(caching.CompileResultCacheImpl):
        _locator_classes = [_Locator]

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would load all of its compiler too, which takes half a second and 30 MB.
        rtsys.initialize(context)
        # A file that cannot be read, or that a full disk cut short, is compiled again.
        try:
            found = self._load_overload(signature, context)
        except Exception:
            found = None
            with suppress(OSError):
                self.flush()
        if found is None:
            _announce()
        return found

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, result)


def _cache_folder() -> Path:
    chosen = numba.config.CACHE_DIR
    return Path(chosen, "olcvx") if chosen else Path(AppDirs("olcvx", False).user_cache_dir)


@cache
def _announce() -> None:
    print(
        "olcvx is compiling its solver, which takes under a minute. That happens once, if "
        f"{_cache_folder()} (or NUMBA_CACHE_DIR) is writable.",
        file=sys.stderr,
    )


@cache
def _text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def _sources(path: Path) -> set[Path]:
    """A file, and the kernel's files that it imports, directly or not."""
    imports = re.findall(r"^from olcvx\.kernel(?:\.(\w+)| import (.*))", _text_of(path), re.M)
    names = set(re.findall(r"\w+", " ".join(map(" ".join, imports))))
    return {path}.union(*(_sources(file) for file in _KERNEL_FILES if file.stem in names))


def routine_of(function: Any) -> tuple[Callable[[Any], None], int]:
    """An `entry` of one structure, compiled: as Python calls it, and its address for C."""
    if not IS_COMPILING:
        return function, 0
    if not function.overloads:
        (parameter,) = inspect.signature(function.py_func).parameters.values()
        function.compile((parameter.annotation.numba_type,))
    (result,) = function.overloads.values()
    name = result.fndesc.llvm_cfunc_wrapper_name
    return result.entry_point, result.library.get_pointer_to_function(name)


# They are read on import, so that an upgrade under a running process cannot mislabel its code.
_KERNEL_FILES = [path for path in Path(__file__).parent.glob("*.py") if _text_of(path)]
