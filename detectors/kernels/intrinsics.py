"""The few machine operations that numba has no words for. Only kernels can call them.

Written as loops, the vector operations keep their sums in memory and branch on every lane. They use no fast-math,
so a distance has the same bits on every CPU and is never less than the distance to a box around the point.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic

from detectors.jit import COMPILED
from detectors.kernels import twins

LANES = 32  # floats in a vector
KEYS = 8  # integers in a vector

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_WORD = ir.IntType(64)


def intrinsic(function: Any) -> Any:
    return _intrinsic(function) if COMPILED else getattr(twins, function.__name__)


def _data(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    return context.make_array(kind)(context, builder, array).data


def _load(builder: Any, data: Any, row: Any) -> Any:
    return builder.load(builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [row]), align=4)


def _spread(builder: Any, value: Any, kind: Any = _VECTOR) -> Any:
    first = builder.insert_element(kind(None), value, _WORD(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), kind.count)(None))


@intrinsic
def measure(_: Any, low: Any, high: Any, x: Any, out: Any) -> Any:
    """Put in `out` the distance from x to each of LANES boxes, given as (dims, LANES). Points have `high` None."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        lows, xs, outs = (_data(context, builder, signature.args[i], args[i]) for i in (0, 2, 3))
        total = cgutils.alloca_once_value(builder, _VECTOR(None))
        with cgutils.for_range(builder, context.make_array(x)(context, builder, args[2]).nitems) as loop:
            value = _spread(builder, builder.load(builder.gep(xs, [loop.index])))
            gap = builder.fsub(_load(builder, lows, loop.index), value)
            if high != types.none:
                above = builder.fsub(value, _load(builder, _data(context, builder, high, args[1]), loop.index))
                for other in above, _VECTOR(None):
                    gap = builder.select(builder.fcmp_ordered(">", gap, other), gap, other)
            builder.store(builder.fadd(builder.load(total), builder.fmul(gap, gap)), total)
        root = cgutils.get_or_insert_function(builder.module, ir.FunctionType(_VECTOR, [_VECTOR]), "llvm.sqrt.v32f32")
        builder.store(builder.call(root, [builder.load(total)]), builder.bitcast(outs, _VECTOR.as_pointer()), align=4)

    return types.void(low, high, x, out), emit


@intrinsic
def at_most(_: Any, values: Any, limit: Any) -> Any:
    """A bit for each of LANES values that does not exceed the float32 limit, or its own in an array of limits."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left = _load(builder, _data(context, builder, values, args[0]), _WORD(0))
        if isinstance(limit, types.Array):
            right = _load(builder, _data(context, builder, limit, args[1]), _WORD(0))
        else:
            right = _spread(builder, args[1])
        return builder.zext(builder.bitcast(builder.fcmp_ordered("<=", left, right), ir.IntType(LANES)), _WORD)

    return types.int64(values, limit), emit


@intrinsic
def sort_in(_: Any, keys: Any, key: Any) -> Any:
    """Insert into ascending int64 keys, and drop the last. It overwrites what follows, up to a multiple of KEYS."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind, array = ir.VectorType(_WORD, KEYS), context.make_array(keys)(context, builder, args[0])
        new, before = _spread(builder, args[1], kind), cgutils.alloca_once_value(builder, kind(None))
        shift = ir.VectorType(ir.IntType(32), KEYS)(list(range(KEYS - 1, 2 * KEYS - 1)))
        with cgutils.for_range_slice(builder, _WORD(0), array.nitems, _WORD(KEYS)) as (start, _):
            place = builder.bitcast(builder.gep(array.data, [start]), kind.as_pointer())
            old = builder.load(place, align=8)
            left = builder.shuffle_vector(builder.load(before), old, shift)
            later = builder.select(builder.icmp_signed(">", left, new), left, new)
            builder.store(builder.select(builder.icmp_signed("<", later, old), later, old), place, align=8)
            builder.store(old, before)

    return types.void(keys, types.int64), emit


@intrinsic
def lowest_bit(_: Any, mask: Any) -> Any:
    """The position of the lowest bit that is set."""
    return types.int64(types.int64), lambda context, builder, signature, args: builder.cttz(args[0], cgutils.true_bit)


@intrinsic
def call(_: Any, address: Any, *arguments: Any) -> Any:
    """Call the C function at `address`, which takes int64s. Unlike a ctypes function, an address can be cached."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pairs = zip(cgutils.unpack_tuple(builder, args[1]), signature.args[1], strict=True)
        words = [context.cast(builder, value, kind, types.int64) for value, kind in pairs]
        function = ir.FunctionType(ir.VoidType(), [_WORD] * len(words))
        builder.call(builder.inttoptr(args[0], function.as_pointer()), words)

    return types.void(address, types.StarArgTuple.from_types(arguments)), emit
