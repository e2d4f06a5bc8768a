"""Records: Python objects that compiled code reads and writes through one pointer.

A record keeps a table of 64-bit words: its numbers, and the addresses of its arrays, kernels
and other records. A subclass extends its base's table, so a kernel can call
``step.run(step)`` without knowing which kind of step it holds. That is how one cached sampler
serves every family and term.

Fields may be ``int``, ``float``, ``bool``, an array type of `fieldfit.arrays`, a record, a
``tuple[SomeRecord, ...]``, or a ``Callable`` that holds a `kernel`. Compiled code may assign to
numbers, swap the records held by two fields of one record, and replace a kernel for a while.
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
    _defaults: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        cls._numba_type_ = _RecordType(cls)
        # Left on the class, a default would hide the table's value from `__getattr__`.
        own = {name: vars(cls)[name] for name in cls.__annotations__ if name in vars(cls)}
        cls._defaults = cls._defaults | own
        for name in own:
            delattr(cls, name)

    def __init__(self, **values: Any) -> None:
        fields, words = _layout(type(self))
        _own_table(self, np.zeros(words, np.int64))
        values = self._defaults | values
        if unmatched := values.keys() ^ fields.keys():
            raise TypeError(f"{type(self).__name__} lacks, or has no field, {sorted(unmatched)}")
        for name, value in values.items():
            setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        state = vars(self)
        at, kind, form = _layout(type(self))[0][name]
        table, held = state["_table"], state["_held"]
        if form is types.Float:
            table.view(np.float64)[at] = value
        elif form is _RecordType:
            table[at] = _address(value)
            held[_address(value)] = value
        elif form is types.Array:
            array = _checked(value, kind, name)
            table[at : at + 1 + array.ndim] = (array.ctypes.data, *array.shape)
            state[name], held[name] = value, array
        elif form is types.ExternalFunctionPointer:
            table[at] = entry_point(value)
            state[name] = value
        else:
            table[at] = value

    if not typing.TYPE_CHECKING:

        def __getattr__(self, name):
            """Read from the table whatever compiled code may have changed."""
            if (field := _layout(type(self))[0].get(name)) is None:
                raise AttributeError(f"{type(self).__name__} has no field '{name}'")
            at, _, form = field
            if form is types.Float:
                return float(self._table.view(np.float64)[at])
            word = int(self._table[at])
            if form is _RecordType:
                return self._held[word]
            return bool(word) if form is types.Boolean else word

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


def _own_table(record: Record, table: Any) -> None:
    vars(record).update(_table=table, _address=table.ctypes.data, _held={})


def _cloned(value: Any, done: dict[int, Any]) -> Any:
    if id(value) in done:
        return done[id(value)]
    if isinstance(value, Record):
        return done.setdefault(id(value), _cloned_record(value, done))
    if isinstance(value, np.ndarray) and value.flags.writeable:
        return done.setdefault(id(value), value.copy())
    return tuple(_cloned(item, done) for item in value) if isinstance(value, tuple) else value


def _cloned_record(record: Record, done: dict[int, Any]) -> Record:
    """The table's copy is already right for the numbers, the kernels and the shared arrays."""
    copy = object.__new__(type(record))
    vars(copy).update(vars(record))
    _own_table(copy, vars(record)["_table"].copy())
    for name, (_, _, form) in _layout(type(record))[0].items():
        if form in (_RecordType, types.Array):
            old = getattr(record, name)
            if (new := _cloned(old, done)) is not old:
                setattr(copy, name, new)
    return copy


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
    if type(kind.dtype) is _RecordType:
        return np.array([_address(item) for item in value], np.int64)
    if (
        value.dtype != _dtype(kind.dtype.name)
        or value.ndim != kind.ndim
        or not value.flags.c_contiguous
    ):
        raise TypeError(f"Field '{name}' needs {kind}, not {numba.typeof(value)}")
    return value


_dtype = functools.cache(np.dtype)
# Each field's first word, its type and that type's class; and the length of the table.
_Layout = tuple[dict[str, tuple[int, Any, Any]], int]


def _fields(record_class: Any) -> _Layout:
    fields, words = {}, 0
    for name, hint in typing.get_type_hints(record_class, include_extras=True).items():
        if not name.startswith("_"):
            kind = numba_type(hint, record_class)
            fields[name] = (words, kind, type(kind))
            words += 1 + getattr(kind, "ndim", 0)
    return fields, words


_layout: Callable[[Any], _Layout] = functools.cache(_fields)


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
    at, kind, _ = _layout(record.record_class)[0][name]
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
    at, kind, _ = _layout(signature.args[0].record_class)[0][name]
    if isinstance(kind, types.Array):
        raise TypeError(f"Compiled code cannot replace the array '{name}'")
    value = context.cast(builder, arguments[1], signature.args[1], kind)
    place = _word(builder, arguments[0], at, context.get_data_type(kind))
    context.pack_value(builder, kind, value, place)


extending.unbox(_RecordType)(_unbox)
extending.lower_getattr_generic(_RecordType)(_get_field)
extending.lower_setattr_generic(_RecordType)(_set_field)
extending.lower_cast(_RecordType, _RecordType)(lambda context, builder, old, new, table: table)
