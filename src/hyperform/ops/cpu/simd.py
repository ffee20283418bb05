"""A Numba type for an LLVM vector of `LANES` floats.

Numba does not vectorise short loops by itself. With this type a kernel says where the vectors are, and LLVM
turns them into whatever registers the processor has. A `Pack` takes `+ - * /` with a pack or a number,
`pack[lane]` reads a lane, and all arrays here have two dimensions and are contiguous. Nothing is checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16

_INT32 = ir.IntType(32)


class PackType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Pack({dtype})")


@register_model(PackType)
class _PackModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pack: PackType) -> None:
        super().__init__(manager, pack, ir.VectorType(manager.lookup(pack.dtype).get_value_type(), LANES))


def _as_pack(context: Any, builder: Any, value: Any, given: Any, wanted: PackType) -> Any:
    """A pack of the wanted type, from a pack of either width or from a number."""
    vector = context.get_value_type(wanted)
    if given == wanted:
        return value
    if isinstance(given, PackType):
        return (builder.fpext if wanted.dtype == types.float64 else builder.fptrunc)(value, vector)
    return _splat(builder, context.cast(builder, value, given, wanted.dtype))


def _splat(builder: Any, number: Any) -> Any:
    first = builder.insert_element(ir.VectorType(number.type, LANES)(ir.Undefined), number, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, LANES)(None))


def _call(builder: Any, name: str, pack: PackType, result: Any, *arguments: Any, **flags: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    full_name = f"llvm.{name}.v{LANES}f{pack.dtype.bitwidth}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), arguments, **flags)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """A pointer to `array[row, column]`, for a function whose first arguments are these three."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    place = [context.cast(builder, values[i], signature.args[i], types.intp) for i in (1, 2)]
    return cgutils.get_item_pointer(context, builder, signature.args[0], array, place, wraparound=False)


def _define_operator(functions: tuple[Callable[..., Any], ...], instruction: str) -> None:
    def typer(left: Any, right: Any) -> Any:
        pack, other = (left, right) if isinstance(left, PackType) else (right, left)
        return pack if isinstance(pack, PackType) and (other == pack or isinstance(other, types.Number)) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = zip(values, signature.args, strict=True)
        packs = [_as_pack(context, builder, value, given, signature.return_type) for value, given in operands]
        return getattr(builder, instruction)(*packs, flags=("contract",))

    for function in functions:
        type_callable(function)(lambda context: typer)
        for operands in ((PackType, PackType), (PackType, types.Number), (types.Number, PackType)):
            lower_builtin(function, *operands)(lower)


_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub, operator.isub), "fsub")
_define_operator((operator.mul, operator.imul), "fmul")
_define_operator((operator.truediv, operator.itruediv), "fdiv")


@type_callable(operator.getitem)
def _type_lane(context: Any) -> Any:
    return lambda pack, lane: pack.dtype if isinstance(pack, PackType) else None


@lower_builtin(operator.getitem, PackType, types.Integer)
def _lane(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_element(*values)


@intrinsic
def with_lane(typing: Any, pack: Any, lane: Any, number: Any) -> Any:
    """The pack with one lane replaced."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # A blend. LLVM would insert through the stack, where loading the pack again stalls on the narrow store.
        places = ir.VectorType(_INT32, LANES)
        chosen = _splat(builder, context.cast(builder, values[1], lane, types.int32))
        mask = builder.icmp_signed("==", chosen, places(list(range(LANES))))
        return builder.select(mask, _as_pack(context, builder, values[2], number, pack), values[0])

    return pack(pack, lane, number), lower


@intrinsic
def rolled(typing: Any, pack: Any) -> Any:
    """In each lane the number of the next one, and in the last that of the first."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.shuffle_vector(values[0], values[0], ir.VectorType(_INT32, LANES)([*range(1, LANES), 0]))

    return pack(pack), lower


@intrinsic
def full_like(typing: Any, like: Any, number: Any) -> Any:
    """The number in every lane, in the type of an array or a pack."""
    pack = PackType(like.dtype)
    return pack(like, number), lambda context, builder, _, values: _as_pack(context, builder, values[1], number, pack)


@intrinsic
def widen(typing: Any, pack: Any) -> Any:
    """The pack in float64."""
    wide = PackType(types.float64)
    return wide(pack), lambda context, builder, _, values: _as_pack(context, builder, values[0], pack, wide)


@intrinsic
def load(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column : column + LANES]`."""
    pack = PackType(array.dtype)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.get_value_type(pack)
        pointer = builder.bitcast(_address(context, builder, signature, values), vector.as_pointer())
        return builder.load(pointer, align=array.dtype.bitwidth // 8, typ=vector)

    return pack(array, row, column), lower


def _writer(accumulate: bool) -> Any:
    @intrinsic
    def write(typing: Any, array: Any, row: Any, column: Any, pack: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
            value, align = (
                _as_pack(context, builder, values[3], pack, PackType(array.dtype)),
                array.dtype.bitwidth // 8,
            )
            pointer = builder.bitcast(_address(context, builder, signature, values), value.type.as_pointer())
            if accumulate:
                value = builder.fadd(builder.load(pointer, align=align, typ=value.type), value, flags=("contract",))
            builder.store(value, pointer, align=align)

        return types.none(array, row, column, pack), lower

    return write


# `array[row, column : column + LANES] = pack`, and the same with `+=`, in the array's type.
store, add_to = _writer(accumulate=False), _writer(accumulate=True)


@intrinsic
def prefetch(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """Start to bring `array[row, column]` into the second-level cache."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, _INT32(0), _INT32(2), _INT32(1)])

    return types.none(array, row, column), lower


@intrinsic
def total(typing: Any, pack: Any) -> Any:
    """The sum of the lanes."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        number = context.get_value_type(pack.dtype)
        return _call(builder, "vector.reduce.fadd", pack, number, number(-0.0), values[0], fastmath=("reassoc",))

    return pack.dtype(pack), lower


@intrinsic
def square_like(typing: Any, like: Any) -> Any:
    """A `[LANES, LANES]` array on the stack, in the type of another. It must not be returned."""
    kind = types.Array(like.dtype, 2, "C")

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        number, size = context.get_value_type(like.dtype), like.dtype.bitwidth // 8
        room = cgutils.alloca_once(builder, ir.VectorType(number, LANES), size=LANES)
        shape, strides = ([cgutils.intp_t(n) for n in pair] for pair in ((LANES, LANES), (LANES * size, size)))
        array = context.make_array(kind)(context, builder)
        data = builder.bitcast(room, number.as_pointer())
        context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
        return array._getvalue()

    return kind(like), lower


@intrinsic
def totals(typing: Any, square: Any) -> Any:
    """The sum of each row of a `[LANES, LANES]` array, in a third of the steps that `total` would take."""
    pack = PackType(square.dtype)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, places = context.get_value_type(pack), ir.VectorType(_INT32, LANES)
        first = builder.bitcast(context.make_array(square)(context, builder, values[0]).data, vector.as_pointer())
        rows = [builder.load(builder.gep(first, [_INT32(row)]), align=4, typ=vector) for row in range(LANES)]
        while half := len(rows) // 2:
            # Fold two rows into one: a lane takes from the second if it has the bit `half`.
            low = [lane & ~half | (LANES if lane & half else 0) for lane in range(LANES)]
            masks = places(low), places([lane | half for lane in low])
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [builder.fadd(*(builder.shuffle_vector(*pair, mask) for mask in masks)) for pair in pairs]
        return rows[0]

    return pack(square), lower


def _lanewise(name: str) -> Any:
    @intrinsic
    def function(typing: Any, pack: Any) -> Any:
        return pack(pack), lambda _, builder, __, values: _call(builder, name, pack, values[0].type, values[0])

    return function


sqrt, floor = _lanewise("sqrt"), _lanewise("floor")


@intrinsic
def if_less(typing: Any, pack: Any, limit: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where `pack < limit`, and `otherwise` in the rest, NaN included."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = zip(values, signature.args, strict=True)
        left, right, *choices = (_as_pack(context, builder, value, given, pack) for value, given in operands)
        return builder.select(builder.fcmp_ordered("<", left, right), *choices)

    return pack(pack, limit, then, otherwise), lower


@intrinsic
def polynomial(typing: Any, pack: Any, coefficients: Any) -> Any:
    """A power series, lowest term first. Float32 takes only the first half of the terms."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        terms = cgutils.unpack_tuple(builder, values[1])[: len(coefficients) * pack.dtype.bitwidth // 64]
        result, *lower_terms = (_as_pack(context, builder, term, types.float64, pack) for term in terms[::-1])
        for term in lower_terms:
            result = builder.fadd(builder.fmul(result, values[0], flags=("contract",)), term, flags=("contract",))
        return result

    return pack(pack, coefficients), lower


def _bit_layout(pack: PackType) -> tuple[Any, Any, Any]:
    """The integer vector as wide as the pack, the bits of its mantissa, and the bias of its exponent."""
    integers = ir.VectorType(ir.IntType(pack.dtype.bitwidth), LANES)
    mantissa, bias = (52, 1023) if pack.dtype == types.float64 else (23, 127)
    return integers, integers([mantissa] * LANES), integers([bias] * LANES)


@intrinsic
def power_of_two(typing: Any, pack: Any) -> Any:
    """2^k for whole numbers k. It is 0 below the range of the type, and infinite above it."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        integers, mantissa, bias = _bit_layout(pack)
        k, biased = values[0], builder.sitofp(bias, values[0].type)
        lowest, highest = builder.fneg(biased), builder.fadd(biased, k.type([1.0] * LANES))
        k = builder.select(builder.fcmp_ordered(">", k, lowest), k, lowest)
        k = builder.select(builder.fcmp_ordered("<", k, highest), k, highest)
        return builder.bitcast(builder.shl(builder.add(builder.fptosi(k, integers), bias), mantissa), k.type)

    return pack(pack), lower


@intrinsic
def exponent(typing: Any, pack: Any) -> Any:
    """floor(log2(x)) for positive x."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        integers, mantissa, bias = _bit_layout(pack)
        field = builder.lshr(builder.bitcast(values[0], integers), mantissa)
        return builder.sitofp(builder.sub(field, bias), values[0].type)

    return pack(pack), lower
