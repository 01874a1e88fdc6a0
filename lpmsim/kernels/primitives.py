"""Building blocks for kernels: single instructions, exp and log that vectorise, and vectors in registers.

Each instruction is given twice: in Python, which says what it does, and as LLVM code.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from lpmsim.kernels.jit import inline

ROW = 16  # the lanes of `load_row`
_LOG2 = tuple(np.float32(2 / math.log(2) / (2 * k + 1)) for k in range(5, -1, -1))


def instruction(in_python: Callable[..., Any]) -> Callable[[Any], Any]:
    """Decorates a Numba intrinsic. `in_python` stands in for it when the compiler is switched off."""
    return lambda definition: in_python if numba.config.DISABLE_JIT else intrinsic(definition)


@instruction(lambda word: int(word).bit_count())
def popcount(typing_context: Any, word: Any) -> Any:
    """The number of set bits in a uint64."""
    return types.int64(types.uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


@instruction(lambda word: (int(word) & -int(word)).bit_length() - 1)
def trailing_zeros(typing_context: Any, word: Any) -> Any:
    """The index of the lowest set bit in a non-zero uint64."""
    never_zero = ir.Constant(ir.IntType(1), 1)
    return types.int64(types.uint64), lambda context, builder, signature, args: builder.cttz(
        args[0], never_zero
    )


@instruction(lambda array, index: None)
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start to load array.flat[index] into the cache. An index past the end is harmless."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        for_reading, to_keep, as_data = (cgutils.int32_t(flag) for flag in (0, 3, 1))
        arguments = [builder.bitcast(address, cgutils.voidptr_t), for_reading, to_keep, as_data]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), arguments)

    return types.void(array, types.int64), emit


@instruction(lambda value, kind: value.view(kind))
def reinterpret(typing_context: Any, value: Any, kind: Any) -> Any:
    """A scalar's bits as another type of the same width. It compiles much faster than `view`."""
    target = kind.instance_type
    return target(value, kind), lambda context, builder, signature, args: builder.bitcast(
        args[0], context.get_value_type(target)
    )


@inline
def polynomial(coefficients: tuple[Any, ...], x: Any) -> Any:
    """The coefficients start from the highest power."""
    value = coefficients[0]
    for coefficient in coefficients[1:]:
        value = value * x + coefficient
    return value


def _exponential(real: Any, whole: Any, terms: int, lowest: float) -> Callable[[Any], Any]:
    series = tuple(real(1 / math.factorial(k)) for k in reversed(range(terms)))
    bias, shift = np.finfo(real).maxexp - 1, np.finfo(real).nmant
    floor, per_unit, ln_2, half = real(lowest), real(1 / math.log(2)), real(math.log(2)), real(0.5)

    @inline
    def exp(x: Any) -> Any:
        clamped = max(x, floor)
        power = np.floor(clamped * per_unit + half)
        scale = reinterpret(whole(whole(whole(np.int32(power)) + bias) << shift), real)
        return polynomial(series, clamped - power * ln_2) * scale if x >= floor else real(0)

    return exp


exp64 = _exponential(np.float64, np.int64, 12, -700.0)  # to 13 digits, for x <= 700; 0 below -700
exp32 = _exponential(np.float32, np.int32, 6, -87.0)  # to 5 digits, for x <= 88; 0 below -87


@inline
def log2(x: np.float32) -> np.float32:
    """For a normal float32 x > 0, within 1e-6 and the rounding of the result."""
    bits, one = reinterpret(np.float32(x), np.int32), np.float32(1)
    mantissa = reinterpret(np.int32(bits & (2**23 - 1) | 127 << 23), np.float32)
    z = (mantissa - one) / (mantissa + one)
    return np.float32(np.int32((bits >> 23) - 127)) + z * polynomial(_LOG2, z * z)


@inline
def random_word(key: np.uint64, counter: int) -> np.uint64:
    """Word number `counter` of the SplitMix64 stream that starts at `key`."""
    z = key + np.uint64(np.int64(counter)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


class Lanes(types.Type):
    """Floats or unsigned integers that stay in vector registers: 64, one for each bit of a word, or a ROW.

    Numba does not vectorise loops that mix bits with numbers. LLVM maps these to whatever the CPU has.
    """

    def __init__(self, dtype: Any, count: int = 64) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _address(context: Any, builder: Any, array: Any, args: Any, count: int) -> Any:
    """Of `count` entries of the array args[0], from args[1] on. NUMBA_BOUNDSCHECK=1 checks both ends."""
    entries = context.make_array(array)(context, builder, args[0])
    if context.enable_boundscheck:
        for end in args[1], builder.add(args[1], args[1].type(count - 1)):
            cgutils.do_boundscheck(context, builder, end, entries.nitems)
    first = builder.gep(entries.data, [args[1]])
    return builder.bitcast(first, context.get_value_type(Lanes(array.dtype, count)).as_pointer())


def loader(count: int) -> Any:
    """The instruction that gives array.flat[start : start + count]."""

    @instruction(lambda array, start: array.take(int(start) + np.arange(count)))
    def load(typing_context: Any, array: Any, start: Any) -> Any:
        return Lanes(array.dtype, count)(
            array, types.int64
        ), lambda context, builder, signature, args: builder.load(
            _address(context, builder, array, args, count), align=1
        )

    return load


def filler(count: int) -> Any:
    """The instruction that gives `count` copies of a value."""

    @instruction(lambda value: np.full(count, value))
    def fill(typing_context: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            lanes = ir.Constant(ir.VectorType(args[0].type, count), None)
            lanes = builder.insert_element(lanes, args[0], cgutils.int32_t(0))
            first = ir.Constant(ir.VectorType(cgutils.int32_t, count), None)
            return builder.shuffle_vector(lanes, lanes, first)

        return Lanes(value, count)(value), emit

    return fill


load_lanes, fill_lanes = loader(64), filler(64)
load_row, fill_row = loader(ROW), filler(ROW)


@instruction(np.array)
def as_lanes(typing_context: Any, values: Any) -> Any:
    """From a tuple."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = ir.Constant(context.get_value_type(signature.return_type), None)
        for lane, value in enumerate(cgutils.unpack_tuple(builder, args[0])):
            lanes = builder.insert_element(lanes, value, cgutils.int32_t(lane))
        return lanes

    return Lanes(values.dtype, values.count)(values), emit


@instruction(lambda array, start, lanes: array.put(int(start) + np.arange(len(lanes)), lanes))
def store_lanes(typing_context: Any, array: Any, start: Any, lanes: Any) -> Any:
    """Into array.flat, from `start` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args, lanes.count), align=1)

    return types.void(array, types.int64, Lanes(array.dtype, lanes.count)), emit


def _lane_by_lane(name: str, in_python: np.ufunc) -> Any:
    @instruction(in_python)
    def operation(typing_context: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            if isinstance(a.dtype, types.Float):
                return getattr(builder, f"f{name}")(*args, flags=["contract"])
            return getattr(builder, name)(*args)

        return a(a, a), emit

    return operation


add_lanes = _lane_by_lane("add", np.add)
subtract_lanes = _lane_by_lane("sub", np.subtract)
multiply_lanes = _lane_by_lane("mul", np.multiply)
divide_lanes = _lane_by_lane("div", np.divide)  # of floats
or_lanes = _lane_by_lane("or_", np.bitwise_or)
xor_lanes = _lane_by_lane("xor", np.bitwise_xor)


@instruction(lambda a, b, c: a * b + c)
def multiply_add(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, for float lanes."""
    return a(a, a, a), lambda context, builder, signature, args: builder.fadd(
        args[2], builder.fmul(args[0], args[1], flags=["contract"]), flags=["contract"]
    )


@instruction(lambda word, a, b: np.where(np.uint64(word) >> np.arange(64, dtype=np.uint64) & 1, a, b))
def choose_lanes(typing_context: Any, word: Any, a: Any, b: Any) -> Any:
    """Of 64 lanes: a where the word's bit is set, and b elsewhere."""
    return a(types.uint64, a, a), lambda context, builder, signature, args: builder.select(
        builder.bitcast(args[0], ir.VectorType(ir.IntType(1), 64)), args[1], args[2]
    )


@instruction(lambda a, b: ((a >= b).astype(np.uint64) << np.arange(len(a), dtype=np.uint64)).sum())
def lanes_at_least(typing_context: Any, a: Any, b: Any) -> Any:
    """The word whose bits say where a >= b."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        compare = builder.fcmp_ordered if isinstance(a.dtype, types.Float) else builder.icmp_unsigned
        return builder.zext(builder.bitcast(compare(">=", *args), ir.IntType(a.count)), ir.IntType(64))

    return types.uint64(a, a), emit


@instruction(lambda lanes: lanes.astype(np.float32))
def float_lanes(typing_context: Any, lanes: Any) -> Any:
    """As float32, from float32 or unsigned integers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats = ir.VectorType(ir.FloatType(), lanes.count)
        return args[0] if args[0].type == floats else builder.uitofp(args[0], floats)

    return Lanes(types.float32, lanes.count)(lanes), emit


@instruction(np.sum)
def sum_lanes(typing_context: Any, lanes: Any) -> Any:
    """The sum of float lanes, by halving."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total, half = args[0], lanes.count
        while half := half // 2:
            places = (ir.VectorType(cgutils.int32_t, half)([*range(at, at + half)]) for at in (0, half))
            total = builder.fadd(*(builder.shuffle_vector(total, total, mask) for mask in places))
        return builder.extract_element(total, cgutils.int32_t(0))

    return lanes.dtype(lanes), emit
