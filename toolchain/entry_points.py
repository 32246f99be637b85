"""The functions that a library exports: `int entry(PyObject *arguments)` for each kernel.

An entry point checks the tuple of arguments against the kernel's annotations and unpacks it, which
takes a few nanoseconds for each array. It uses only Python's stable ABI and that of NumPy 2.
"""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import as_dtype

from vicinal.kernels.library import FAILED

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
POINTER = I8.as_pointer()
_SCALARS = {bool: types.boolean, int: types.int64, float: types.float64}

# What follows the object header in NumPy's PyArrayObject and PyArray_Descr.
_ARRAY_FIELDS = {
    "data": POINTER,
    "ndim": I32,
    "shape": I64.as_pointer(),
    "strides": POINTER,
    "base": POINTER,
    "dtype": POINTER,
    "flags": I32,
}
_DTYPE_FIELDS = {
    "type": POINTER,
    "kind": I8,
    "char": I8,
    "byteorder": I8,
    "num": I32,
    "flags": I64,
    "itemsize": I64,
}
_C_CONTIGUOUS = 1


def signatures(function: Callable[..., Any]) -> list[tuple[Any, ...]]:
    """The Numba types of the arguments of each variant of a kernel."""
    hints = get_type_hints(function, include_extras=True)
    return _zipped([_variants(hint) for name, hint in hints.items() if name != "return"])


def _variants(hint: Any, dtypes: Any = None) -> list[Any]:
    hint, *notes = get_args(hint) if get_origin(hint) is Annotated else (hint,)
    dimensions = next((note for note in notes if isinstance(note, int)), 1)
    dtypes = next((note for note in notes if not isinstance(note, int)), dtypes)
    if hint in _SCALARS:
        return [_SCALARS[hint]]
    if hasattr(hint, "_fields"):
        fields = get_type_hints(hint, include_extras=True).values()
        members = _zipped([_variants(field, dtypes) for field in fields])
        return [types.BaseTuple.from_types(each, hint) for each in members]
    while get_args(hint):  # down to the scalar type of an NDArray
        hint = get_args(hint)[-1]
    dtypes = dtypes if hint is Any else hint
    assert dtypes, "an array that a kernel takes must be annotated with its dtype"
    dtypes = dtypes if isinstance(dtypes, tuple) else (dtypes,)
    return [types.Array(from_dtype(np.dtype(dtype)), dimensions, "C") for dtype in dtypes]


def _zipped(columns: list[list[Any]]) -> list[tuple[Any, ...]]:
    count = max(map(len, columns))
    return list(zip(*(each * count if len(each) == 1 else each for each in columns), strict=True))


def define_entry_point(context: Any, module: Any, symbol: str, variants: Sequence[Any]) -> None:
    """Call the first of these compiled variants that the arguments fit."""
    entry = ir.Function(module, ir.FunctionType(I32, [POINTER]), symbol)
    builder = ir.IRBuilder(entry.append_basic_block())
    for variant in variants:
        next_variant = entry.append_basic_block()
        unpacker = _Unpacker(context, builder, next_variant)
        values = unpacker.arguments(entry.args[0], variant.signature.args)
        thread = unpacker.call("PyEval_SaveThread", POINTER)
        status, result = context.call_internal_no_propagate(
            builder, variant.fndesc, variant.signature, values
        )
        unpacker.call("PyEval_RestoreThread", ir.VoidType(), thread)
        assert variant.signature.return_type in (types.none, types.boolean)
        is_bool = variant.signature.return_type == types.boolean
        result = builder.zext(result, I32) if is_bool else I32(0)
        builder.ret(builder.select(status.is_error, I32(FAILED), result))
        builder.position_at_end(next_variant)
    builder.ret(builder.sub(I32(FAILED - 1), builder.load(unpacker.place)))


class _Unpacker:
    """Emits the code that turns Python objects into Numba's values, or jumps to `mismatch`."""

    def __init__(self, context: Any, builder: Any, mismatch: Any) -> None:
        self.context, self.builder, self.mismatch = context, builder, mismatch
        self.place = cgutils.alloca_once_value(builder, I32(0))  # of the argument being read

    def arguments(self, value: Any, kinds: Sequence[Any]) -> list[Any]:
        values = []
        for place, (item, kind) in enumerate(zip(self.items(value, kinds), kinds, strict=True)):
            self.builder.store(I32(place), self.place)
            values.append(self.unpacked(item, kind))
        # A number that could not be converted has set an exception, which ctypes raises.
        self.require_equal(self.call("PyErr_Occurred", POINTER), None)
        return values

    def unpacked(self, value: Any, kind: Any) -> Any:
        if kind == types.boolean:
            return self.builder.icmp_signed("!=", self.call("PyObject_IsTrue", I32, value), I32(0))
        if kind == types.int64:
            return self.call("PyLong_AsLongLong", I64, value)
        if kind == types.float64:
            return self.call("PyFloat_AsDouble", ir.DoubleType(), value)
        if isinstance(kind, types.Array):
            return self.array(value, kind)
        fields = list(map(self.unpacked, self.items(value, kind), kind))
        return self.context.make_tuple(self.builder, kind, fields)

    def items(self, value: Any, kinds: Sequence[Any]) -> list[Any]:
        self.require_equal(self.call("PyTuple_Size", I64, value), len(kinds))
        return [self.call("PyTuple_GetItem", POINTER, value, I64(i)) for i in range(len(kinds))]

    def array(self, value: Any, kind: Any) -> Any:
        builder, wanted = self.builder, as_dtype(kind.dtype)
        self.require_equal(self.call("PyObject_IsInstance", I32, value, self.given("ndarray")), 1)
        array = self.fields(value, _ARRAY_FIELDS)
        dtype = self.fields(array("dtype"), _DTYPE_FIELDS)
        self.require_equal(builder.and_(array("flags"), I32(_C_CONTIGUOUS)), _C_CONTIGUOUS)
        self.require_equal(array("ndim"), kind.ndim)
        self.require_equal(dtype("kind"), ord(wanted.kind))
        self.require_equal(dtype("itemsize"), wanted.itemsize)
        self.require_equal(builder.icmp_signed("==", dtype("byteorder"), I8(ord(">"))), False)
        shape = [builder.load(builder.gep(array("shape"), [I32(i)])) for i in range(kind.ndim)]
        strides = [I64(wanted.itemsize)]
        for length in shape[:0:-1]:
            strides.insert(0, builder.mul(strides[0], length))
        result = self.context.make_array(kind)(self.context, builder)
        data = builder.bitcast(array("data"), result.data.type)
        return populate_array(result, data, shape, strides, wanted.itemsize, None)._getvalue()

    def fields(self, value: Any, layout: dict[str, Any]) -> Callable[[str], Any]:
        builder, names = self.builder, list(layout)
        start = builder.gep(value, [builder.ptrtoint(self.given("object_size"), I64)])
        struct = builder.bitcast(start, ir.LiteralStructType(layout.values()).as_pointer())
        return lambda name: builder.load(builder.gep(struct, [I32(0), I32(names.index(name))]))

    def given(self, name: str) -> Any:
        """One of the addresses that are set when the library is loaded."""
        module, symbol = self.builder.module, f"given_{name}"
        variable = module.globals.get(symbol) or ir.GlobalVariable(module, POINTER, symbol)
        return self.builder.load(variable)

    def call(self, name: str, result: Any, *values: Any) -> Any:
        signature = ir.FunctionType(result, [value.type for value in values])
        return self.builder.call(
            self.builder.bitcast(self.given(name), signature.as_pointer()), values
        )

    def require_equal(self, value: Any, constant: int | None) -> None:
        onward = self.builder.append_basic_block()
        equal = self.builder.icmp_signed("==", value, value.type(constant))
        self.builder.cbranch(equal, onward, self.mismatch)
        self.builder.position_at_end(onward)
