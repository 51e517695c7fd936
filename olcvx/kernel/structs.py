"""Named structures that Python fills, and that compiled code reads and writes in place.

A structure is laid out as in C, so passing one costs a pointer. In compiled code its vectors
offer `len`, indexing and slices with no step. Negative indices are not allowed, and nothing is
checked there: NUMBA_DISABLE_JIT=1 checks every index.
"""

import inspect
import operator
from collections.abc import Callable
from functools import cache
from types import MethodType
from typing import Any, ClassVar, NoReturn, get_args, get_origin

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing import signature, templates
from numpy.typing import NDArray

from olcvx.kernel.compiling import routine_of

Floats = NDArray[np.float64]
Ints = NDArray[np.int32]
Routine = Callable[[], None]
"""A field that is set to an `entry` of one structure, and is then called as its method.

The call goes through a pointer, so only the routines that a problem uses are compiled.
"""

_SCALARS = {float: (types.float64, "d"), int: (types.int64, "q"), bool: (types.boolean, "?")}
_WORD = 8


class Struct:
    """Annotate fields as float, int, bool, Floats, Ints, Routine, a Struct or a list of Structs.

    A field that is not given starts as zero or empty. A contiguous array of the right type is
    shared, and any other is copied. A subclass can stand wherever its base is expected.
    """

    numba_type: ClassVar[Any] = None
    _numba_type_: ClassVar[Any]
    _empty: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        fields = dict(cls.numba_type.fields) if cls.numba_type else {}
        cls._empty = dict(cls._empty)
        for name, hint in inspect.get_annotations(cls).items():
            offset, kind = 2 * _WORD * len(fields), _type_of(hint)
            fields[name] = offset, kind
            setattr(cls, name, _descriptor(name, offset, hint))
            if isinstance(kind, _VectorType):
                cls._empty[name] = np.zeros(0)
        cls.numba_type = cls._numba_type_ = _StructType(f"{cls.__module__}.{cls.__name__}", fields)

    def __init__(self, **fields: Any) -> None:
        memory = np.zeros(2 * len(self.numba_type.fields), np.int64)
        self.address = memory.ctypes.data
        self.views: Any = {code: memory.data.cast("B").cast(code) for code in ("d", "q", "?")}
        vars(self).update(self._empty)
        self.update(**fields)

    def update(self, **fields: Any) -> None:
        for name, value in fields.items():
            if name not in self.numba_type.fields:
                raise TypeError(f"{type(self).__name__} has no field {name!r}.")
            setattr(self, name, value)

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"A {type(self).__name__} holds addresses, so it cannot be copied.")


def _type_of(hint: Any) -> Any:
    if hint in _SCALARS:
        return _SCALARS[hint][0]
    if hint in (Floats, Ints):
        return _VectorType(types.float64 if hint == Floats else types.int32)
    if get_origin(hint) is list:
        return _VectorType(get_args(hint)[0].numba_type)
    return None if hint == Routine else hint.numba_type


def _descriptor(name: str, offset: int, hint: Any) -> Any:
    if hint not in _SCALARS:
        return (_RoutineField if hint == Routine else _PointerField)(name, offset // _WORD, hint)
    code = _SCALARS[hint][1]
    index = offset if hint is bool else offset // _WORD

    def write(struct: Struct, value: Any) -> None:
        struct.views[code][index] = value

    return property(lambda struct: struct.views[code][index], write)


class _PointerField:
    """Writes an address and a length, and keeps what they refer to as a plain attribute."""

    def __init__(self, name: str, word: int, hint: Any) -> None:
        self.name, self.word, self.hint = name, word, hint
        self.dtype = {Floats: np.float64, Ints: np.int32}.get(hint)

    def __set__(self, struct: Struct, value: Any) -> None:
        words, kept = struct.views["q"], vars(struct)
        if isinstance(value, Struct):
            words[self.word] = value.address
        else:
            if self.dtype:
                array = value = np.ascontiguousarray(value, self.dtype).reshape(-1)
            else:
                array = kept[f"{self.name} addresses"] = np.array([v.address for v in value], "q")
            words[self.word], words[self.word + 1] = array.ctypes.data, array.size
        kept[self.name] = value


class _RoutineField(_PointerField):
    def __set__(self, struct: Struct, function: Any) -> None:
        vars(struct)[self.name], struct.views["q"][self.word] = routine_of(function)

    def __get__(self, struct: Struct, owner: type) -> Any:
        return self if struct is None else MethodType(vars(struct)[self.name], struct)


# The rest teaches Numba these types, by its low-level extension API.


class _StructType(types.Type):
    def __init__(self, name: str, fields: dict[str, tuple[int, Any]]) -> None:
        self.fields = fields
        super().__init__(name)


class _VectorType(types.Type):
    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"Vector({item})")


extending.register_model(_StructType)(extending.models.OpaqueModel)


@extending.register_model(_VectorType)
class _VectorModel(extending.models.StructModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        members = [("data", types.CPointer(vector.item)), ("size", types.int64)]
        super().__init__(manager, vector, members)


@extending.unbox(_StructType)
def _unbox(struct: Any, value: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(value, "address")
    pointer = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return extending.NativeValue(pointer)


@extending.infer_getattr
class _Fields(templates.AttributeTemplate):
    key = _StructType

    def generic_resolve(self, struct: _StructType, name: str) -> Any:
        offset, kind = struct.fields[name]
        return kind or types.BoundFunction(_call_at(offset), struct)


@cache
def _call_at(offset: int) -> Any:
    class Call(templates.AbstractTemplate):
        key = f"olcvx routine at {offset}"

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return signature(types.none, recvr=self.this)

    @extending.lower_builtin(Call.key, _StructType)
    def call(context: Any, builder: Any, called: Any, arguments: Any) -> Any:
        function = ir.FunctionType(cgutils.voidptr_t, [cgutils.voidptr_t]).as_pointer()
        return builder.call(
            builder.load(_field(builder, arguments[0], offset, function)), arguments
        )

    return Call


def _field(builder: Any, struct: Any, offset: int, kind: Any) -> Any:
    return builder.bitcast(builder.gep(struct, [ir.IntType(64)(offset)]), kind.as_pointer())


@extending.lower_getattr_generic(_StructType)
def _get_field(context: Any, builder: Any, struct: Any, value: Any, name: str) -> Any:
    offset, kind = struct.fields[name]
    loaded = builder.load(_field(builder, value, offset, context.get_data_type(kind)))
    if isinstance(kind, _StructType | _VectorType):
        # Only Python sets these fields, so a loop need not read them again.
        loaded.set_metadata("invariant.load", builder.module.add_metadata([]))
    return context.data_model_manager[kind].from_data(builder, loaded)


@extending.lower_setattr_generic(_StructType)
def _set_field(context: Any, builder: Any, called: Any, arguments: Any, name: str) -> None:
    offset, kind = called.args[0].fields[name]
    if isinstance(kind, _StructType | _VectorType):
        raise TypeError(f"Compiled code cannot replace the field {name!r}.")
    value = context.cast(builder, arguments[1], called.args[1], kind)
    place = _field(builder, arguments[0], offset, context.get_data_type(kind))
    context.pack_value(builder, kind, value, place)


@templates.infer_global(len)
@templates.infer_global(operator.getitem)
@templates.infer_global(operator.setitem)
class _VectorOperations(templates.AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        match arguments:
            case [_VectorType() as vector]:
                return signature(types.int64, vector)
            case [_VectorType() as vector, types.Integer()]:
                item = types.int64 if vector.item == types.int32 else vector.item
                return signature(item, vector, types.int64)
            case [_VectorType() as vector, types.SliceType(has_step=False)]:
                return signature(vector, vector, types.slice2_type)
            case [_VectorType() as vector, types.Integer(), types.Number() | types.Boolean()]:
                return signature(types.none, vector, types.int64, vector.item)
        return None


@extending.lower_builtin(len, _VectorType)
def _length(context: Any, builder: Any, called: Any, arguments: Any) -> Any:
    return builder.extract_value(arguments[0], 1)


def _item(builder: Any, vector: Any, index: Any) -> Any:
    return builder.gep(builder.extract_value(vector, 0), [index], inbounds=True)


@extending.lower_builtin(operator.getitem, _VectorType, types.Integer)
def _get_item(context: Any, builder: Any, called: Any, arguments: Any) -> Any:
    item = builder.load(_item(builder, *arguments))
    return context.cast(builder, item, called.args[0].item, called.return_type)


@extending.lower_builtin(operator.setitem, _VectorType, types.Integer, types.Any)
def _set_item(context: Any, builder: Any, called: Any, arguments: Any) -> Any:
    builder.store(arguments[2], _item(builder, *arguments[:2]))
    return context.get_dummy_value()


@extending.lower_builtin(operator.getitem, _VectorType, types.SliceType)
def _get_slice(context: Any, builder: Any, called: Any, arguments: Any) -> Any:
    vector, span = arguments[0], context.make_helper(builder, called.args[1], arguments[1])
    size = builder.extract_value(vector, 1)
    is_open = builder.icmp_signed("==", span.stop, span.stop.type(types.int64.maxval))
    part = builder.insert_value(vector, _item(builder, vector, span.start), 0)
    stop = builder.select(is_open, size, span.stop)
    return builder.insert_value(part, builder.sub(stop, span.start), 1)
