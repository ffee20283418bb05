"""A Numba type for a pack, which is an LLVM vector of `LANES` floats, and the intrinsics that operate on it.

Numba does not vectorise short loops by itself. With this type a kernel says explicitly where the vectors are, and LLVM
maps them to whatever registers the processor has. A pack supports `+ - * /` with another pack or with a number, and
`pack[lane]` reads one lane. All arrays here must be contiguous matrices. No index is checked.

Each intrinsic is called with the Numba types of its arguments, and returns its signature and a function `lower` that
emits its LLVM instructions. Inside `lower`, `values` holds the LLVM values of the arguments.
"""

import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
# The side of the blocks in which matrices are transposed.
BLOCK = 4

_INT32 = ir.IntType(32)

_Values: TypeAlias = Sequence[ir.Value]
# What an intrinsic returns: its signature, and its function `lower`.
_Lowering: TypeAlias = tuple[Signature, Callable[..., ir.Value | None]]


class PackType(types.Type):
    """The Numba type of a pack of float32 or float64."""

    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        super().__init__(f"Pack({dtype})")


@register_model(PackType)
class _PackModel(models.PrimitiveModel):
    """Tells Numba to represent a pack as an LLVM vector."""

    def __init__(self, manager: DataModelManager, pack: PackType) -> None:
        super().__init__(manager, pack, ir.VectorType(manager.lookup(pack.dtype).get_value_type(), LANES))


def _as_pack(
    context: BaseContext, builder: ir.IRBuilder, value: ir.Value, value_type: types.Type, pack_type: PackType
) -> ir.Value:
    """Convert `value`, which is a number or a pack of either precision, to a pack of the type `pack_type`."""
    vector = context.get_value_type(pack_type)
    if value_type == pack_type:
        return value
    if isinstance(value_type, PackType):
        return (builder.fpext if pack_type.dtype == types.float64 else builder.fptrunc)(value, vector)
    return _splat(builder, context.cast(builder, value, value_type, pack_type.dtype))


def _splat(builder: ir.IRBuilder, number: ir.Value) -> ir.Value:
    """Return a vector with the LLVM scalar `number` in every lane."""
    first = builder.insert_element(ir.VectorType(number.type, LANES)(ir.Undefined), number, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, LANES)(None))


def _call_llvm_intrinsic(
    builder: ir.IRBuilder, name: str, pack: PackType, result: ir.Type, *arguments: ir.Value, **flags: Sequence[str]
) -> ir.Value:
    """Emit a call of `llvm.<name>` for this type of pack. `result` is the LLVM type that it returns."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    full_name = f"llvm.{name}.v{LANES}f{pack.dtype.bitwidth}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), arguments, **flags)


def _address(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: _Values) -> ir.Value:
    """Return a pointer to `array[row, column]`, in an intrinsic whose first three arguments are these."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    indices = [context.cast(builder, values[i], signature.args[i], types.intp) for i in (1, 2)]
    return cgutils.get_item_pointer(context, builder, signature.args[0], array, indices, wraparound=False)


def _define_operator(functions: tuple[Callable[..., object], ...], instruction: str) -> None:
    """Implement Python operators on packs by an LLVM instruction, which LLVM may fuse into a multiply-add."""

    def typer(left: types.Type, right: types.Type) -> PackType | None:
        pack, other = (left, right) if isinstance(left, PackType) else (right, left)
        return pack if isinstance(pack, PackType) and (other == pack or isinstance(other, types.Number)) else None

    def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: _Values) -> ir.Value:
        operands = zip(values, signature.args, strict=True)
        packs = [_as_pack(context, builder, value, value_type, signature.return_type) for value, value_type in operands]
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
def _type_lane(context: Context) -> Callable[[types.Type, types.Type], types.Float | None]:
    """Give `pack[lane]` the scalar type of the pack."""
    return lambda pack, lane: pack.dtype if isinstance(pack, PackType) else None


@lower_builtin(operator.getitem, PackType, types.Integer)
def _lane(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: _Values) -> ir.Value:
    """Implement `pack[lane]`."""
    return builder.extract_element(*values)


@intrinsic
def with_lane(typing_context: Context, pack: PackType, lane: types.Integer, number: types.Number) -> _Lowering:
    """Return the pack with one lane replaced by `number`."""

    def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: _Values) -> ir.Value:
        # Use a blend. LLVM would insert the lane through the stack, where reloading the pack would stall on the narrow
        # store.
        index_vector = ir.VectorType(_INT32, LANES)
        chosen = _splat(builder, context.cast(builder, values[1], lane, types.int32))
        mask = builder.icmp_signed("==", chosen, index_vector(list(range(LANES))))
        return builder.select(mask, _as_pack(context, builder, values[2], number, pack), values[0])

    return pack(pack, lane, number), lower


@intrinsic
def rolled(typing_context: Context, pack: PackType) -> _Lowering:
    """Rotate the pack: each lane takes the value of the next lane, and the last takes that of the first."""

    def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: _Values) -> ir.Value:
        return builder.shuffle_vector(values[0], values[0], ir.VectorType(_INT32, LANES)([*range(1, LANES), 0]))

    return pack(pack), lower


@intrinsic
def full_like(typing_context: Context, like: types.Array | PackType, number: types.Number) -> _Lowering:
    """Return a pack with `number` in every lane, in the dtype of the array or pack `like`."""
    pack = PackType(like.dtype)
    return pack(like, number), lambda context, builder, _, values: _as_pack(context, builder, values[1], number, pack)


@intrinsic
def widen(typing_context: Context, pack: PackType) -> _Lowering:
    """Convert the pack to float64."""
    wide = PackType(types.float64)
    return wide(pack), lambda context, builder, _, values: _as_pack(context, builder, values[0], pack, wide)


@intrinsic
def cast_like(typing_context: Context, like: types.Array | PackType, pack: PackType) -> _Lowering:
    """Convert the pack to the dtype of the array or pack `like`."""
    result = PackType(like.dtype)
    return result(like, pack), lambda context, builder, _, values: _as_pack(context, builder, values[1], pack, result)


@intrinsic
def load(typing_context: Context, array: types.Array, row: types.Integer, column: types.Integer) -> _Lowering:
    """Return `array[row, column : column + LANES]` as a pack."""
    pack = PackType(array.dtype)

    def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: _Values) -> ir.Value:
        vector = context.get_value_type(pack)
        pointer = builder.bitcast(_address(context, builder, signature, values), vector.as_pointer())
        return builder.load(pointer, align=array.dtype.bitwidth // 8, typ=vector)

    return pack(array, row, column), lower


@intrinsic
def broadcast(typing_context: Context, array: types.Array, row: types.Integer, column: types.Integer) -> _Lowering:
    """Return a pack with `array[row, column]` in every lane."""

    def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: _Values) -> ir.Value:
        return _splat(builder, builder.load(_address(context, builder, signature, values)))

    return PackType(array.dtype)(array, row, column), lower


def _define_store(accumulate: bool) -> Callable[..., None]:
    """Define an intrinsic that writes a pack to an array, or with `accumulate` adds it to the array."""

    @intrinsic
    def write(
        typing_context: Context, array: types.Array, row: types.Integer, column: types.Integer, pack: PackType
    ) -> _Lowering:
        def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: _Values) -> None:
            value = _as_pack(context, builder, values[3], pack, PackType(array.dtype))
            align = array.dtype.bitwidth // 8
            pointer = builder.bitcast(_address(context, builder, signature, values), value.type.as_pointer())
            if accumulate:
                value = builder.fadd(builder.load(pointer, align=align, typ=value.type), value, flags=("contract",))
            builder.store(value, pointer, align=align)

        return types.none(array, row, column, pack), lower

    return write


# `store(array, row, column, pack)` is `array[row, column : column + LANES] = pack`, and `add_to` is the same with `+=`.
# Both convert the pack to the array's dtype.
store = _define_store(accumulate=False)
add_to = _define_store(accumulate=True)


def _define_transpose(accumulate: bool) -> Callable[..., None]:
    """Define an intrinsic that writes the transpose of a 4 x 4 block, or with `accumulate` adds it."""

    @intrinsic
    def transpose(
        typing_context: Context,
        source: types.Array,
        source_rows: types.UniTuple,
        source_column: types.Integer,
        out: types.Array,
        out_rows: types.UniTuple,
        out_column: types.Integer,
    ) -> _Lowering | None:
        def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: _Values) -> None:
            vector = ir.VectorType(context.get_value_type(source.dtype), BLOCK)
            align = source.dtype.bitwidth // 8

            def pointers(first: int) -> list[ir.Value]:
                """Return pointers to the four rows of the block that three successive arguments describe."""
                array_type, rows_type, column_type = signature.args[first : first + 3]
                row_signature = types.none(array_type, rows_type.dtype, column_type)
                array, rows, column = values[first : first + 3]
                addresses = [
                    _address(context, builder, row_signature, (array, row, column))
                    for row in cgutils.unpack_tuple(builder, rows)
                ]
                return [builder.bitcast(address, vector.as_pointer()) for address in addresses]

            def shuffled(left: ir.Value, right: ir.Value, *lanes: int) -> ir.Value:
                return builder.shuffle_vector(left, right, ir.VectorType(_INT32, BLOCK)(lanes))

            a, b, c, d = (builder.load(pointer, align=align, typ=vector) for pointer in pointers(0))
            even = shuffled(a, b, 0, 4, 2, 6), shuffled(c, d, 0, 4, 2, 6)
            odd = shuffled(a, b, 1, 5, 3, 7), shuffled(c, d, 1, 5, 3, 7)
            columns = [shuffled(*pair, *lanes) for lanes in ((0, 1, 4, 5), (2, 3, 6, 7)) for pair in (even, odd)]
            for column, pointer in zip(columns, pointers(3), strict=True):
                value = builder.fadd(builder.load(pointer, align=align, typ=vector), column) if accumulate else column
                builder.store(value, pointer, align=align)

        if source.dtype != out.dtype:
            return None
        return types.none(source, source_rows, source_column, out, out_rows, out_column), lower

    return transpose


# `store_transposed(source, source_rows, source_column, out, out_rows, out_column)` takes two tuples of four rows, and
# sets `out[out_rows[i], out_column + j] = source[source_rows[j], source_column + i]` for all i and j below 4.
# `add_transposed` is the same with `+=`.
store_transposed = _define_transpose(accumulate=False)
add_transposed = _define_transpose(accumulate=True)


@intrinsic
def uniform_like(
    typing_context: Context, like: types.Array | PackType, keys: types.Array, counter: types.Integer
) -> _Lowering:
    """Return pseudorandom numbers in [0, 1), in the dtype of `like`, from `[1, LANES]` uint32 keys and a counter.

    Each number is a hash of its lane's key and of the counter, so it can be drawn again in any order.
    """
    pack = PackType(like.dtype)

    def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: _Values) -> ir.Value:
        integers = ir.VectorType(_INT32, LANES)
        first = builder.bitcast(context.make_array(keys)(context, builder, values[1]).data, integers.as_pointer())
        step = builder.mul(context.cast(builder, values[2], counter, types.int32), _INT32(0x61C88647))
        bits = builder.add(builder.load(first, align=4, typ=integers), _splat(builder, step))
        # These are the shifts and multipliers of MurmurHash3's finaliser. Its last shift changes only the low bits.
        for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
            bits = builder.xor(bits, builder.lshr(bits, integers([shift] * LANES)))
            bits = builder.mul(bits, integers([multiplier] * LANES))
        vector = context.get_value_type(pack)
        high_bits = builder.sitofp(builder.lshr(bits, integers([8] * LANES)), vector)
        return builder.fmul(high_bits, vector([2.0**-24] * LANES))

    return pack(like, keys, counter), lower


@intrinsic
def element_size(typing_context: Context, array: types.Array) -> _Lowering:
    """Return the number of bytes in an element of the array. Unlike `array.itemsize`, this is a constant."""
    return types.intp(array), lambda *_: cgutils.intp_t(array.dtype.bitwidth // 8)


@intrinsic
def prefetch(typing_context: Context, array: types.Array, row: types.Integer, column: types.Integer) -> _Lowering:
    """Start to bring `array[row, column]` into the second-level cache."""

    def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: _Values) -> None:
        pointer = builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [pointer.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        # The three numbers mean: for reading, with moderate locality, and into the data cache.
        builder.call(function, [pointer, _INT32(0), _INT32(2), _INT32(1)])

    return types.none(array, row, column), lower


@intrinsic
def total(typing_context: Context, pack: PackType) -> _Lowering:
    """Return the sum of the lanes."""

    def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: _Values) -> ir.Value:
        number = context.get_value_type(pack.dtype)
        return _call_llvm_intrinsic(
            builder, "vector.reduce.fadd", pack, number, number(-0.0), values[0], fastmath=("reassoc",)
        )

    return pack.dtype(pack), lower


@intrinsic
def stack_array_like(typing_context: Context, like: types.Array | PackType) -> _Lowering:
    """Allocate a `[LANES, LANES]` array on the stack, in the dtype of `like`. The caller must not return it."""
    array_type = types.Array(like.dtype, 2, "C")

    def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: _Values) -> ir.Value:
        number = context.get_value_type(like.dtype)
        item_size = like.dtype.bitwidth // 8
        storage = cgutils.alloca_once(builder, ir.VectorType(number, LANES), size=LANES)
        shape = [cgutils.intp_t(LANES), cgutils.intp_t(LANES)]
        strides = [cgutils.intp_t(LANES * item_size), cgutils.intp_t(item_size)]
        array = context.make_array(array_type)(context, builder)
        data = builder.bitcast(storage, number.as_pointer())
        context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=item_size, meminfo=None)
        return array._getvalue()

    return array_type(like), lower


@intrinsic
def row_totals(typing_context: Context, square: types.Array) -> _Lowering:
    """Return a pack of the row sums of a `[LANES, LANES]` array, in a third of the steps that `total` would take."""
    pack = PackType(square.dtype)

    def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: _Values) -> ir.Value:
        vector = context.get_value_type(pack)
        index_vector = ir.VectorType(_INT32, LANES)
        first = builder.bitcast(context.make_array(square)(context, builder, values[0]).data, vector.as_pointer())
        rows = [builder.load(builder.gep(first, [_INT32(row)]), align=4, typ=vector) for row in range(LANES)]
        while len(rows) > 1:
            # Fold each pair of rows into one. A lane whose number has the bit `half` adds two lanes of the second row,
            # and any other lane adds two lanes of the first.
            half = len(rows) // 2
            low = [lane & ~half | (LANES if lane & half else 0) for lane in range(LANES)]
            low_mask = index_vector(low)
            high_mask = index_vector([lane | half for lane in low])
            rows = [
                builder.fadd(
                    builder.shuffle_vector(top, bottom, low_mask), builder.shuffle_vector(top, bottom, high_mask)
                )
                for top, bottom in zip(rows[:half], rows[half:], strict=True)
            ]
        return rows[0]

    return pack(square), lower


def _define_lanewise(name: str) -> Callable:
    """Define an intrinsic that applies `llvm.<name>` to each lane."""

    @intrinsic
    def function(typing_context: Context, pack: PackType) -> _Lowering:
        return pack(pack), lambda _, builder, __, values: _call_llvm_intrinsic(
            builder, name, pack, values[0].type, values[0]
        )

    return function


sqrt = _define_lanewise("sqrt")
floor = _define_lanewise("floor")


@intrinsic
def if_less(
    typing_context: Context, pack: PackType, limit: types.Type, then: types.Type, otherwise: types.Type
) -> _Lowering:
    """Return `then` in the lanes where `pack < limit`, and `otherwise` in the other lanes, including those with NaN."""

    def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: _Values) -> ir.Value:
        operands = zip(values, signature.args, strict=True)
        left, right, if_true, if_false = (
            _as_pack(context, builder, value, value_type, pack) for value, value_type in operands
        )
        return builder.select(builder.fcmp_ordered("<", left, right), if_true, if_false)

    return pack(pack, limit, then, otherwise), lower


@intrinsic
def polynomial(typing_context: Context, pack: PackType, coefficients: types.UniTuple) -> _Lowering:
    """Evaluate a power series whose coefficients start with the lowest power. Float32 uses only the first half."""

    def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: _Values) -> ir.Value:
        terms = cgutils.unpack_tuple(builder, values[1])[: len(coefficients) * pack.dtype.bitwidth // 64]
        result, *lower_terms = (_as_pack(context, builder, term, types.float64, pack) for term in terms[::-1])
        for term in lower_terms:
            result = builder.fadd(builder.fmul(result, values[0], flags=("contract",)), term, flags=("contract",))
        return result

    return pack(pack, coefficients), lower


def _bit_layout(pack: PackType) -> tuple[ir.VectorType, ir.Constant, ir.Constant]:
    """Return the integer vector type of the pack's size, and as such vectors its mantissa bits and exponent bias."""
    integers = ir.VectorType(ir.IntType(pack.dtype.bitwidth), LANES)
    mantissa, bias = (52, 1023) if pack.dtype == types.float64 else (23, 127)
    return integers, integers([mantissa] * LANES), integers([bias] * LANES)


def _integer_offset(pack: PackType, vector: ir.VectorType) -> ir.Constant:
    """Return a number whose sum with a small whole number has that number in its lowest bits.

    This converts between integers and floats, for which AVX2 has no 64-bit instruction.
    """
    return vector([1.5 * 2.0 ** (52 if pack.dtype == types.float64 else 23)] * LANES)


@intrinsic
def power_of_two(typing_context: Context, pack: PackType) -> _Lowering:
    """Return 2^k for whole numbers k. The result is 0 below the range of the dtype, and infinite above it."""

    def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: _Values) -> ir.Value:
        integers, mantissa, bias = _bit_layout(pack)
        k = values[0]
        biased = builder.sitofp(bias, values[0].type)
        lowest = builder.fneg(biased)
        highest = builder.fadd(biased, k.type([1.0] * LANES))
        k = builder.select(builder.fcmp_ordered(">", k, lowest), k, lowest)
        k = builder.select(builder.fcmp_ordered("<", k, highest), k, highest)
        exponent_field = builder.add(builder.bitcast(builder.fadd(k, _integer_offset(pack, k.type)), integers), bias)
        return builder.bitcast(builder.shl(exponent_field, mantissa), k.type)

    return pack(pack), lower


@intrinsic
def exponent(typing_context: Context, pack: PackType) -> _Lowering:
    """Return floor(log2(x)) for positive x."""

    def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: _Values) -> ir.Value:
        integers, mantissa, bias = _bit_layout(pack)
        field = builder.lshr(builder.bitcast(values[0], integers), mantissa)
        offset = _integer_offset(pack, values[0].type)
        shifted = builder.add(builder.bitcast(offset, integers), builder.sub(field, bias))
        return builder.fsub(builder.bitcast(shifted, offset.type), offset)

    return pack(pack), lower
