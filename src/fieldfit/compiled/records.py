"""Records: Python objects that compiled code reads and writes through one pointer.

A record keeps a table of 64-bit words: its numbers, and the addresses of its arrays, kernels
and other records. A subclass extends its base's table, so a kernel can call
``step.run(step)`` without knowing which kind of step it holds. That is how one cached sampler
serves every family and term.

Fields may be ``int``, ``float``, ``bool``, an array type of `fieldfit.arrays`, a record, a
``tuple[SomeRecord, ...]``, or a ``Callable`` that holds a `kernel`. Compiled code may assign to
numbers, and may swap the records held by two fields of one record.
"""

import functools
import typing
from collections.abc import Callable
from typing import Any, ClassVar, Self, dataclass_transform

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing import templates
from numba.np import arrayobj

from fieldfit.compiled.kernels import entry_point
from fieldfit.compiled.signatures import numba_type

_WORD = ir.IntType(64)


@dataclass_transform(kw_only_default=True, eq_default=False)
class Record:
    """Base class. Declare fields as in a dataclass, and pass them by keyword."""

    _numba_type_: ClassVar[Any]

    def __init_subclass__(cls) -> None:
        cls._numba_type_ = _RecordType(cls)

    def __init__(self, **values: Any) -> None:
        fields, words = _layout(type(self))
        table = np.zeros(words, np.int64)
        vars(self).update(_table=table, _address=table.ctypes.data, _held={})
        if unknown := values.keys() - fields.keys():
            raise TypeError(f"{type(self).__name__} has no field {sorted(unknown)}")
        for name in fields:
            setattr(self, name, values[name] if name in values else getattr(type(self), name))

    def __setattr__(self, name: str, value: Any) -> None:
        state = vars(self)
        at, kind = _layout(type(self))[0][name]
        table, held = state["_table"], state["_held"]
        if kind is types.float64:
            table.view(np.float64)[at] = value
        elif isinstance(kind, _RecordType):
            table[at] = _address(value)
            held[_address(value)] = value
        elif isinstance(kind, types.Array):
            array = _checked(value, kind, name)
            table[at : at + 1 + array.ndim] = (array.ctypes.data, *array.shape)
            state[name], held[name] = value, array
        elif isinstance(kind, types.ExternalFunctionPointer):
            table[at] = entry_point(value)
            state[name] = value
        else:
            table[at] = value

    if not typing.TYPE_CHECKING:

        def __getattribute__(self, name):
            """Read from the table whatever compiled code may have changed."""
            field = _layout(type(self))[0].get(name)
            state = object.__getattribute__(self, "__dict__")
            if field is None or name in state:
                return object.__getattribute__(self, name)
            at, kind = field
            if kind is types.float64:
                return float(state["_table"].view(np.float64)[at])
            word = int(state["_table"][at])
            if isinstance(kind, _RecordType):
                return state["_held"][word]
            return bool(word) if kind is types.boolean else word

    def __reduce__(self) -> tuple[Any, ...]:
        # Addresses mean nothing in another process, so a copy builds its own table.
        values = {name: getattr(self, name) for name in _layout(type(self))[0]}
        return type(self)._restore, (values,)

    def clone(self) -> Self:
        """A copy that shares only read-only arrays. What is shared inside it stays shared."""
        return typing.cast(Self, _cloned(self, {}))

    @classmethod
    def _restore(cls, values: dict[str, Any]) -> Self:
        return cls(**values)


def _cloned(value: Any, done: dict[int, Any]) -> Any:
    if id(value) in done:
        return done[id(value)]
    if isinstance(value, Record):
        fields = {name: _cloned(getattr(value, name), done) for name in _layout(type(value))[0]}
        return done.setdefault(id(value), type(value)(**fields))
    if isinstance(value, np.ndarray) and value.flags.writeable:
        return done.setdefault(id(value), value.copy())
    return tuple(_cloned(item, done) for item in value) if isinstance(value, tuple) else value


class _RecordType(types.Type):  # type: ignore[misc]
    def __init__(self, record_class: type[Record]) -> None:
        self.record_class = record_class
        super().__init__(f"{record_class.__module__}.{record_class.__qualname__}")

    def can_convert_to(self, _: Any, other: Any) -> Any:
        is_base = isinstance(other, _RecordType) and issubclass(
            self.record_class, other.record_class
        )
        return numba.core.typeconv.Conversion.safe if is_base else None


def _address(record: Record) -> int:
    return int(vars(record)["_address"])


def _checked(value: Any, kind: Any, name: str) -> Any:
    """The array that compiled code will see. A wrong layout would corrupt memory."""
    if isinstance(kind.dtype, _RecordType):
        return np.array([_address(item) for item in value], np.int64)
    if value.dtype != kind.dtype.name or value.ndim != kind.ndim or not value.flags.c_contiguous:
        raise TypeError(f"Field '{name}' needs {kind}, not {numba.typeof(value)}")
    return value


def _fields(record_class: Any) -> tuple[dict[str, tuple[int, Any]], int]:
    """Each field's first word and type, and the length of the table."""
    fields, words = {}, 0
    for name, hint in typing.get_type_hints(record_class, include_extras=True).items():
        if not name.startswith("_"):
            kind = numba_type(hint, record_class)
            fields[name] = (words, kind)
            words += 1 + getattr(kind, "ndim", 0)
    return fields, words


_layout: Callable[[Any], tuple[dict[str, tuple[int, Any]], int]] = functools.cache(_fields)


@extending.register_model(_RecordType)
class _RecordModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@templates.infer_getattr
class _RecordFields(templates.AttributeTemplate):  # type: ignore[misc]
    key = _RecordType

    def generic_resolve(self, record: Any, name: str) -> Any:
        return _layout(record.record_class)[0].get(name, (0, None))[1]


def _word(builder: Any, table: Any, at: int, value_type: Any) -> Any:
    return builder.bitcast(builder.gep(table, [_WORD(at)]), value_type.as_pointer())


def _unbox(_: Any, instance: Any, context: Any) -> Any:
    address = context.pyapi.object_getattr_string(instance, "_address")
    pointer = context.pyapi.long_as_voidptr(address)
    context.pyapi.decref(address)
    return extending.NativeValue(context.builder.bitcast(pointer, _WORD.as_pointer()))


def _get_field(context: Any, builder: Any, record: Any, table: Any, name: str) -> Any:
    at, kind = _layout(record.record_class)[0][name]
    if not isinstance(kind, types.Array):
        return context.unpack_value(
            builder, kind, _word(builder, table, at, context.get_data_type(kind))
        )
    item = context.get_data_type(kind.dtype)
    item_size = _WORD(context.get_abi_sizeof(item))
    shape = [builder.load(_word(builder, table, at + 1 + d, _WORD)) for d in range(kind.ndim)]
    strides = [item_size]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(kind)(context, builder)
    data = builder.load(_word(builder, table, at, item.as_pointer()))
    packed = [cgutils.pack_array(builder, values) for values in (shape, strides)]
    arrayobj.populate_array(array, data, *packed, item_size, meminfo=None)
    return array._getvalue()


def _set_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    at, kind = _layout(signature.args[0].record_class)[0][name]
    if isinstance(kind, types.Array):
        raise TypeError(f"Compiled code cannot replace the array '{name}'")
    value = context.cast(builder, arguments[1], signature.args[1], kind)
    place = _word(builder, arguments[0], at, context.get_data_type(kind))
    context.pack_value(builder, kind, value, place)


extending.unbox(_RecordType)(_unbox)
extending.lower_getattr_generic(_RecordType)(_get_field)
extending.lower_setattr_generic(_RecordType)(_set_field)
extending.lower_cast(_RecordType, _RecordType)(lambda context, builder, old, new, table: table)
