"""Lists that hold a long run's actions and losses in little memory."""

import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple, Self

import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import InputError
from olcvx.losses import Linear, Loss

# Linear losses beyond this many bytes wait in a temporary file, which goes when the run does.
MEMORY_FOR_LOSSES = 128 * 2**20
# A shorter vector costs about as much to pack as it takes up.
_LONG = 256


class PackedList:
    """A list that packs what is put in it, and unpacks what is taken."""

    def __init__(self) -> None:
        self._items: list[Any] = []

    def put(self, position: int, item: Any) -> None:
        """Make `item` the last, at `position`. Doing so twice is the same as doing it once."""
        self._items[position:] = [self._packed(item)]

    def put_all(self, position: int, items: Iterable[Any], size: int) -> None:
        """As `put`, for many items of this size. Short ones are never packed."""
        self._items[position:] = map(self._packed, items) if size >= _LONG else items

    def select(self, positions: Iterable[int]) -> Self:
        """The items at these positions, still packed."""
        twin = object.__new__(type(self))
        # The source lives on, since it owns any temporary file.
        vars(twin).update(vars(self), _items=[self._items[i] for i in positions], _source=self)
        return twin

    def _packed(self, item: Any) -> Any:
        return item

    def _unpacked(self, item: Any) -> Any:
        return item

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Any]:
        return map(self._unpacked, self._items)

    def __getitem__(self, position: int | slice) -> Any:
        if isinstance(position, slice):
            return [self._unpacked(item) for item in self._items[position]]
        return self._unpacked(self._items[position])


class _Sparse(NamedTuple):
    size: int
    places: Any
    entries: Array


class Actions(PackedList):
    """Keeps only the entries that are not zero, where those are few, as in a route."""

    def _packed(self, item: Array) -> Array | _Sparse:
        if item.size >= _LONG and 3 * (places := np.flatnonzero(item != 0)).size < item.size:
            return _Sparse(item.size, places.astype(np.int32), item[places])
        return item

    def _unpacked(self, item: Array | _Sparse) -> Array:
        if not isinstance(item, _Sparse):
            return item
        action = np.zeros(item.size)
        action[item.places] = item.entries
        return action

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        table = np.empty((len(self), self[0].size), dtype)
        for row, action in zip(table, self, strict=True):
            row[:] = action
        return table


class _OnDisk(NamedTuple):
    offset: int
    size: int
    constant: float


class Losses(PackedList):
    """Moves long linear losses to a temporary file, once they would fill much memory.

    An array stands for a linear loss.
    """

    def __init__(self) -> None:
        super().__init__()
        self._bytes = 0
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def _packed(self, item: Any) -> Any:
        linear = Linear(item) if type(item) is np.ndarray else item._dense_linear_()
        if linear is None or linear.cost.size < _LONG:
            return item
        item = linear
        self._bytes += item.cost.nbytes
        if self._bytes <= MEMORY_FOR_LOSSES:
            return item
        try:
            with self._lock:
                if self._file is None:
                    self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                    weakref.finalize(self, self._file.close)
                offset = self._file.seek(0, 2)
                is_whole = self._file.write(item.cost.tobytes()) == item.cost.nbytes
        except OSError:  # a full disk must not end the game
            return item
        return _OnDisk(offset, item.cost.nbytes, item.constant) if is_whole else item

    def _unpacked(self, item: Any) -> Loss:
        if not isinstance(item, _OnDisk):
            return Linear(item) if type(item) is np.ndarray else item
        assert self._file is not None
        with self._lock:
            self._file.seek(item.offset)
            return Linear(np.frombuffer(self._file.read(item.size)), item.constant)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (), None, iter(self)

    def append(self, item: Loss) -> None:
        self.put(len(self), item)

    def extend(self, items: list[Loss]) -> None:
        for item in items:
            self.append(item)


class NotKept(PackedList):
    """Stands in for a list when a run streams."""

    def __init__(self, what: str) -> None:
        self._what = what

    @property
    def _items(self) -> list[Any]:  # type: ignore[override]
        raise InputError(
            f"This run did not keep each round's {self._what}. Play without keep=False."
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._items)
