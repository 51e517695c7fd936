"""The inner loop of a dense matrix product, on a block that stays in the processor's registers."""

from typing import Any

from llvmlite import ir
from numba import extending, types

from olcvx.kernel.compiling import IS_COMPILING, compiled
from olcvx.kernel.structs import Floats, Ints

# A block has this many rows and columns.
HEIGHT, WIDTH = 4, 8


class _LanesType(types.Type):
    """WIDTH numbers that are worked on at once. LLVM does not keep a block in registers unaided."""


_LANES, _MACHINE_LANES = _LanesType("Lanes"), ir.VectorType(ir.DoubleType(), WIDTH)
extending.register_model(_LanesType)(
    lambda manager, lanes: extending.models.PrimitiveModel(manager, lanes, _MACHINE_LANES)
)


def _place(builder: Any, vector: Any) -> Any:
    return builder.bitcast(builder.extract_value(vector, 0), _MACHINE_LANES.as_pointer())


@extending.intrinsic
def _load(typing: Any, vector: Any) -> Any:
    return _LANES(vector), lambda c, builder, s, given: builder.load(_place(builder, *given), "", 8)


@extending.intrinsic
def _store(typing: Any, vector: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, called: Any, given: Any) -> None:
        builder.store(given[1], _place(builder, given[0]), 8)

    return types.none(vector, lanes), build


@extending.intrinsic
def _less(typing: Any, lanes: Any, factor: Any, others: Any) -> Any:
    def build(context: Any, builder: Any, called: Any, given: Any) -> Any:
        spread = _MACHINE_LANES(None)
        for lane in range(WIDTH):
            spread = builder.insert_element(spread, given[1], ir.IntType(32)(lane))
        return builder.fsub(given[0], builder.fmul(spread, given[2]))

    return _LANES(lanes, types.float64, others), build


if not IS_COMPILING:
    _load = lambda vector: vector[:WIDTH]  # noqa: E731
    _store = lambda vector, lanes: vector[:WIDTH].__setitem__(..., lanes)  # noqa: E731
    _less = lambda lanes, factor, others: lanes - factor * others  # noqa: E731


@compiled
def subtract_rows(target: Floats, first: int, factors: Floats, table: Floats, starts: Ints) -> None:
    """From each of the HEIGHT rows of `target`, subtract its own mix of rows of `table`.

    Those rows begin at `starts`, and each has HEIGHT `factors`. Columns before `first` are left
    alone. Both that and the length of a row are multiples of WIDTH.
    """
    length = len(target) // HEIGHT
    for column in range(first, length, WIDTH):
        one, two = target[column:], target[column + length :]
        three, four = target[column + 2 * length :], target[column + 3 * length :]
        a, b, c, d = _load(one), _load(two), _load(three), _load(four)
        for k in range(len(starts)):
            lanes, own = _load(table[starts[k] + column :]), factors[HEIGHT * k :]
            a, b = _less(a, own[0], lanes), _less(b, own[1], lanes)
            c, d = _less(c, own[2], lanes), _less(d, own[3], lanes)
        _store(one, a)
        _store(two, b)
        _store(three, c)
        _store(four, d)
