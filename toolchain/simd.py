"""The LLVM code of each operation in `vicinal.kernels.simd`, which says what they mean."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model, type_callable

from vicinal.kernels import simd
from vicinal.kernels.target import chosen_target

TARGET = chosen_target()
if config.BOUNDSCHECK:  # a checked library keeps only the layout of its target
    TARGET = TARGET._replace(cpu="generic", instruction="")
I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def _operation(result_type: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Define the operation of the same name by `emit(context, builder, signature, *values)`."""

    def register(emit: Callable[..., Any]) -> Any:
        operation = getattr(simd, emit.__name__)
        type_callable(operation)(lambda _context: result_type)
        lower_builtin(operation, types.VarArg(types.Any))(
            lambda context, builder, signature, values: emit(context, builder, signature, *values)
        )
        return emit

    return register


def _pick(builder: Any, vector: Any, lanes: Iterable[int], second: Any = None) -> Any:
    chosen = list(lanes)
    mask = ir.Constant(ir.VectorType(I32, len(chosen)), chosen)
    return builder.shuffle_vector(vector, vector if second is None else second, mask)


def _repeat(builder: Any, value: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(value.type, 1), None), value, I32(0))
    return _pick(builder, single, [0] * lanes)


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _float_call(builder: Any, name: str, vector: Any, *others: Any) -> Any:
    suffix = f"v{vector.type.count}{vector.type.element.intrinsic_name}"
    return _call(builder, f"llvm.{name}.{suffix}", vector.type, vector, *others)


# Memory


def _address(context: Any, builder: Any, signature: Any, array: Any, at: Any, lanes: int) -> Any:
    assert signature.args[0].layout == "C"
    array = context.make_array(signature.args[0])(context, builder, array)
    at = context.cast(builder, at, signature.args[1], types.int64)
    if context.enable_boundscheck and lanes:
        for end in (at, builder.add(at, I64(lanes - 1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    return builder.gep(array.data, [at])


def _vector_of(dtype: Any, lanes: Any) -> Vector | None:
    constant = isinstance(lanes, types.IntegerLiteral)
    return Vector(types.unliteral(dtype), lanes.literal_value) if constant else None


@_operation(lambda array, at, lanes: _vector_of(array.dtype, lanes))
def load(context: Any, builder: Any, signature: Any, array: Any, at: Any, _lanes: Any) -> Any:
    vector = context.get_value_type(signature.return_type)
    address = _address(context, builder, signature, array, at, vector.count)
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=1)


@_operation(lambda array, at, count, others: others)
def load_some(
    context: Any, builder: Any, signature: Any, array: Any, at: Any, count: Any, others: Any
) -> Any:
    lanes, size = others.type.count, signature.return_type.dtype.bitwidth // 8
    count = _chooser("<")(builder, types.int64, count, I64(lanes))
    array = context.make_array(signature.args[0])(context, builder, array)
    if context.enable_boundscheck:
        with builder.if_then(builder.icmp_signed(">", count, I64(0))):
            for end in (at, builder.add(at, builder.sub(count, I64(1)))):
                room = builder.sdiv(builder.mul(array.nitems, array.itemsize), I64(size))
                cgutils.do_boundscheck(context, builder, end, room)
    address = builder.gep(builder.bitcast(array.data, others.type.element.as_pointer()), [at])
    places = ir.Constant(ir.VectorType(I32, lanes), list(range(lanes)))
    wanted = builder.icmp_signed("<", places, _repeat(builder, builder.trunc(count, I32), lanes))
    name = f"llvm.masked.load.v{lanes}{others.type.element.intrinsic_name}.p0"
    result = cgutils.alloca_once(builder, others.type)
    # Only AVX-512 has fast masks. Others test each lane, so they first see if all are wanted.
    is_whole = builder.icmp_signed("==", count, I64(lanes))
    with builder.if_else(is_whole if TARGET.register < 64 else cgutils.false_bit) as (whole, part):
        with whole:
            builder.store(builder.load(builder.bitcast(address, result.type), align=1), result)
        with part:
            builder.store(
                _call(builder, name, others.type, address, I32(1), wanted, others), result
            )
    return builder.load(result)


@_operation(lambda array, at, vector: types.none if array.dtype == vector.dtype else None)
def store(context: Any, builder: Any, signature: Any, array: Any, at: Any, vector: Any) -> Any:
    address = _address(context, builder, signature, array, at, vector.type.count)
    builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=1)
    return context.get_dummy_value()


@_operation(lambda array, at: types.none)
def prefetch(context: Any, builder: Any, signature: Any, array: Any, at: Any) -> Any:
    address = builder.bitcast(_address(context, builder, signature, array, at, 0), I8.as_pointer())
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))
    return context.get_dummy_value()


# Types


@_operation(_vector_of)
def splat(_context: Any, builder: Any, signature: Any, value: Any, _lanes: Any) -> Any:
    return _repeat(builder, value, signature.return_type.lanes)


@_operation(lambda vector, to: Vector(to.instance_type, vector.lanes))
def convert(context: Any, builder: Any, signature: Any, vector: Any, _to: Any) -> Any:
    old, new = signature.args[0].dtype, signature.return_type.dtype
    wider = new.bitwidth > old.bitwidth
    if isinstance(old, types.Float) and isinstance(new, types.Float):
        cast = builder.fpext if wider else builder.fptrunc
    elif isinstance(old, types.Float):
        cast = builder.fptosi
    elif isinstance(new, types.Float):
        cast = builder.sitofp if old.signed else builder.uitofp
    else:
        cast = (builder.sext if old.signed else builder.zext) if wider else builder.trunc
    return cast(vector, context.get_value_type(signature.return_type))


@_operation(lambda vector: Vector(types.float32, vector.lanes))
def from_halves(context: Any, builder: Any, signature: Any, vector: Any) -> Any:
    lanes, singles = vector.type.count, context.get_value_type(signature.return_type)
    if TARGET.instruction:  # each CPU with a byte product also converts halves
        return builder.fpext(builder.bitcast(vector, ir.VectorType(ir.HalfType(), lanes)), singles)
    # LLVM would call a runtime library. No step here meets a subnormal float32, which is slow.
    words = ir.VectorType(I32, lanes)
    signed = builder.sext(vector, words)
    size = builder.and_(signed, words(0x7FFF))
    bias = builder.select(
        builder.icmp_signed("<", size, words(0x7C00)), words(112 << 23), words(224 << 23)
    )
    normal = builder.add(builder.shl(size, words(13)), bias)
    subnormal = builder.bitcast(builder.fmul(builder.sitofp(size, singles), singles(2**-24)), words)
    value = builder.select(builder.icmp_signed("<", size, words(0x400)), subnormal, normal)
    return builder.bitcast(builder.or_(value, builder.and_(signed, words(-1 << 31))), singles)


@_operation(
    lambda vector, to: Vector(
        to.instance_type, vector.lanes * vector.dtype.bitwidth // to.instance_type.bitwidth
    )
)
def reinterpret(context: Any, builder: Any, signature: Any, vector: Any, _to: Any) -> Any:
    return builder.bitcast(vector, context.get_value_type(signature.return_type))


# Arithmetic


def _compare(builder: Any, dtype: Any, relation: str, left: Any, right: Any) -> Any:
    if isinstance(dtype, types.Float):
        return builder.fcmp_ordered(relation, left, right)
    return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(relation, left, right)


def _lanewise(function: Any, emit: Callable[..., Any], lane_type: Any = None) -> None:
    """Define `function(vector, vector or scalar)` by `emit(builder, dtype, left, right)`."""

    def result_type(left: Any, right: Any) -> Any:
        if isinstance(left, Vector) and (right == left or isinstance(right, types.Number)):
            return Vector(lane_type or left.dtype, left.lanes)
        return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (vector, other), (left, right) = signature.args, values
        if other != vector:
            right = context.cast(builder, right, other, vector.dtype)
            right = _repeat(builder, right, vector.lanes)
        return emit(builder, vector.dtype, left, right)

    type_callable(function)(lambda _context: result_type)
    lower_builtin(function, Vector, types.Any)(lower)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, dtype, left, right: getattr(
        builder, f"f{name}" if isinstance(dtype, types.Float) else name
    )(left, right)


def _comparer(relation: str) -> Callable[..., Any]:
    return lambda builder, dtype, left, right: _compare(builder, dtype, relation, left, right)


def _chooser(relation: str) -> Callable[..., Any]:
    return lambda builder, dtype, left, right: builder.select(
        _compare(builder, dtype, relation, left, right), left, right
    )


_lanewise(operator.add, _arithmetic("add"))
_lanewise(operator.sub, _arithmetic("sub"))
_lanewise(operator.mul, _arithmetic("mul"))
_lanewise(operator.truediv, _arithmetic("div"))
_lanewise(operator.or_, _arithmetic("or_"))
_lanewise(operator.and_, _arithmetic("and_"))
_lanewise(simd.minimum, _chooser("<"))
_lanewise(simd.maximum, _chooser(">"))
_lanewise(operator.lt, _comparer("<"), types.boolean)
_lanewise(operator.le, _comparer("<="), types.boolean)


@_operation(lambda vector: vector)
def absolute(_context: Any, builder: Any, _signature: Any, vector: Any) -> Any:
    return _float_call(builder, "fabs", vector)


@_operation(lambda vector: vector)
def rounded(_context: Any, builder: Any, _signature: Any, vector: Any) -> Any:
    return _float_call(builder, "rint", vector)


@_operation(lambda sums, left, right: sums)
def add_product(
    _context: Any, builder: Any, _signature: Any, sums: Any, left: Any, right: Any
) -> Any:
    return _float_call(builder, "fmuladd", left, right, sums)


def _fold(builder: Any, dtype: Any, vector: Any, combine: Callable[..., Any]) -> Any:
    while (lanes := vector.type.count) > 1:
        even, odd = (_pick(builder, vector, range(first, lanes, 2)) for first in (0, 1))
        vector = combine(builder, dtype, even, odd)
    return builder.extract_element(vector, I32(0))


def _join(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [_pick(builder, low, range(2 * low.type.count), high) for low, high in pairs]
    return parts[0]


@_operation(lambda vector: vector.dtype)
def total(_context: Any, builder: Any, signature: Any, vector: Any) -> Any:
    return _fold(builder, signature.return_type, vector, _arithmetic("add"))


@_operation(lambda first, second, third, fourth: Vector(first.dtype, 4))
def totals(_context: Any, builder: Any, _signature: Any, *vectors: Any) -> Any:
    whole = _join(builder, list(vectors))
    while (lanes := whole.type.count) > len(vectors):
        whole = builder.fadd(*(_pick(builder, whole, range(first, lanes, 2)) for first in (0, 1)))
    return whole


@_operation(lambda vector: vector.dtype)
def largest(_context: Any, builder: Any, signature: Any, vector: Any) -> Any:
    return _fold(builder, signature.return_type, vector, _chooser(">"))


@_operation(lambda vector: vector)
def shifted(_context: Any, builder: Any, _signature: Any, vector: Any) -> Any:
    last = vector.type.count - 1
    return _pick(builder, vector, [*range(1, last + 1), last])


# Masks


@_operation(lambda truths, yes, no: yes if yes == no else None)
def select(_context: Any, builder: Any, _signature: Any, truths: Any, yes: Any, no: Any) -> Any:
    return builder.select(truths, yes, no)


@_operation(lambda truths: types.int64)
def bits(_context: Any, builder: Any, _signature: Any, truths: Any) -> Any:
    return builder.zext(builder.bitcast(truths, ir.IntType(truths.type.count)), I64)


class SetBits(types.SimpleIteratorType):
    """Its value is the address of a mask, which holds the bits that are yet to come."""


register_model(SetBits)(models.OpaqueModel)


@_operation(lambda mask: SetBits("SetBits", types.int64))
def set_bits(context: Any, builder: Any, signature: Any, mask: Any) -> Any:
    mask = context.cast(builder, mask, signature.args[0], types.int64)
    return builder.bitcast(cgutils.alloca_once_value(builder, mask), I8.as_pointer())


@lower_builtin("iternext", SetBits)
@iternext_impl(RefType.UNTRACKED)
def _next_set_bit(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    mask = builder.load(address := builder.bitcast(values[0], I64.as_pointer()))
    result.set_valid(is_left := builder.icmp_signed("!=", mask, I64(0)))
    with builder.if_then(is_left):
        result.yield_(lowest_bit(context, builder, signature, mask))
        builder.store(without_lowest_bit(context, builder, signature, mask), address)


@_operation(lambda mask: types.int64)
def lowest_bit(_context: Any, builder: Any, _signature: Any, mask: Any) -> Any:
    return builder.cttz(mask, cgutils.true_bit)


@_operation(lambda mask: types.int64)
def without_lowest_bit(_context: Any, builder: Any, _signature: Any, mask: Any) -> Any:
    return builder.and_(mask, builder.sub(mask, I64(1)))


@_operation(lambda mask: types.int64)
def leading_zeros(_context: Any, builder: Any, _signature: Any, mask: Any) -> Any:
    return builder.ctlz(mask, cgutils.false_bit)


@_operation(lambda mask: types.int64)
def count_bits(_context: Any, builder: Any, _signature: Any, mask: Any) -> Any:
    return builder.ctpop(mask)


# Integer dot products


def _group_products(builder: Any, sums: Any, left: Any, right: Any) -> Any:
    """Add to each lane the products of its group, for factors as wide as the lanes."""
    products, count = builder.mul(left, right), left.type.count
    group = count // sums.type.count
    parts = [_pick(builder, products, range(first, count, group)) for first in range(group)]
    for part in parts[1:]:
        parts[0] = builder.add(parts[0], part)
    return builder.add(sums, parts[0])


@_operation(lambda sums, left, right: sums)
def add_word_products(
    _context: Any, builder: Any, _signature: Any, sums: Any, left: Any, right: Any
) -> Any:
    """LLVM finds the instruction for this."""
    wide = ir.VectorType(I32, left.type.count)
    return _group_products(builder, sums, builder.sext(left, wide), builder.sext(right, wide))


@_operation(lambda sums, left, right: sums)
def add_byte_products(
    _context: Any, builder: Any, _signature: Any, sums: Any, left: Any, right: Any
) -> Any:
    if not TARGET.instruction:
        wide = ir.VectorType(sums.type.element, left.type.count)
        widen = builder.zext if TARGET.offset else builder.sext
        return _group_products(builder, sums, widen(left, wide), builder.sext(right, wide))
    lanes, parts = TARGET.register // TARGET.group, []
    for start in range(0, sums.type.count, lanes):
        part = _pick(builder, sums, range(start, start + lanes))
        span = range(start * TARGET.group, (start + lanes) * TARGET.group)
        factors = [_pick(builder, factor, span) for factor in (left, right)]
        if TARGET.group == 4:  # these instructions also accumulate
            parts.append(_call(builder, TARGET.instruction, part.type, part, *factors))
        else:
            parts.append(builder.add(part, _call(builder, TARGET.instruction, part.type, *factors)))
    return _join(builder, parts)
