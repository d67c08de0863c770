"""A vector of 16 floats for Numba, and raw memory to load it from.

LLVM maps the vector onto whatever registers the processor has. Memory is addressed by plain integers; an
odd address marks bfloat16 data, so that one kernel serves both float32 and bfloat16 tensors.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.core.typing.templates import ConcreteTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

LANES = 16
Vector = Any
Value = Any
"""A value in LLVM's intermediate representation."""

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
F32 = ir.FloatType()
FLOATS, INTS = ir.VectorType(F32, LANES), ir.VectorType(I32, LANES)


class _VectorType(types.Type):
    pass


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, FLOATS)  # type: ignore[no-untyped-call]


vector, integer, real, nothing = _VectorType("vector"), types.int64, types.float32, types.void


def _register(function: Any, signatures: list[Any], emit: Callable[..., Value]) -> None:
    def lower(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[Value]) -> Value:
        result = emit(builder, *arguments)
        return context.get_dummy_value() if signature.return_type == nothing else result

    template = type("Template", (ConcreteTemplate,), {"key": staticmethod(function), "cases": signatures})
    infer_global(function, types.Function(template))
    for signature in signatures:
        lower_builtin(function, *signature.args)(lower)


def primitive(signature: Any) -> Callable[[Callable[..., Value]], Any]:
    """Make a function that emits instructions callable from kernels, which leave out its builder argument."""

    def register(emit: Callable[..., Value]) -> Any:
        _register(emit, [signature], emit)
        return emit

    return register


def helper(function: Callable[..., Any]) -> Any:
    """A function that kernels call, compiled into each of them."""
    options: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return njit(forceinline=True, error_model="numpy", **options)(function)


def call(b: ir.IRBuilder, name: str, result: ir.Type, *arguments: Value) -> Value:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return b.call(cgutils.get_or_insert_function(b.module, signature, name), arguments)


def shuffle(b: ir.IRBuilder, left: Value, right: Value, order: list[int]) -> Value:
    return b.shuffle_vector(left, right, ir.VectorType(I32, len(order))(order))


def spread(b: ir.IRBuilder, value: Value) -> Value:
    if isinstance(value.type, ir.VectorType):
        return value
    single = b.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, I32(0))
    return shuffle(b, single, single, [0] * LANES)


def pointer(b: ir.IRBuilder, kind: ir.Type, address: Value, index: Value | int = 0) -> Value:
    element = kind.element if isinstance(kind, ir.VectorType) else kind
    index = I64(index) if isinstance(index, int) else index
    return b.bitcast(b.gep(b.inttoptr(address, element.as_pointer()), [index]), kind.as_pointer())


def read(b: ir.IRBuilder, kind: ir.Type, address: Value, index: Value | int = 0) -> Value:
    return b.load(pointer(b, kind, address, index), align=1)


def write(b: ir.IRBuilder, value: Value, address: Value, index: Value | int = 0) -> None:
    b.store(value, pointer(b, value.type, address, index), align=1)


for _operators, _instruction in {
    (operator.add, operator.iadd): "fadd",
    (operator.sub, operator.isub): "fsub",
    (operator.mul, operator.imul): "fmul",
    (operator.truediv, operator.itruediv): "fdiv",
}.items():
    for _operator in _operators:
        _register(
            _operator,
            [vector(vector, vector), vector(vector, real), vector(real, vector)],
            lambda b, x, y, name=_instruction: getattr(b, name)(spread(b, x), spread(b, y), flags=["contract"]),
        )

splat = primitive(vector(real))(lambda b, value: spread(b, value))
maximum = primitive(vector(vector, vector))(lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
absolute = primitive(vector(vector))(lambda b, x: call(b, "llvm.fabs.v16f32", FLOATS, x))
rounded = primitive(vector(vector))(lambda b, x: call(b, "llvm.rint.v16f32", FLOATS, x))
as_real = primitive(real(integer))(lambda b, bits: b.bitcast(b.trunc(bits, I32), F32))

# Plain float32, int32 and int64 memory.
get = primitive(vector(integer, integer))(lambda b, address, index: read(b, FLOATS, address, index))
put = primitive(nothing(integer, integer, vector))(lambda b, address, index, x: write(b, x, address, index))
get_real = primitive(real(integer, integer))(lambda b, address, index: read(b, F32, address, index))
put_real = primitive(nothing(integer, integer, real))(lambda b, address, i, x: write(b, x, address, i))
get_int = primitive(integer(integer, integer))(lambda b, address, index: read(b, I64, address, index))
put_int = primitive(nothing(integer, integer, integer))(lambda b, address, i, x: write(b, x, address, i))


def _like(kind: ir.Type, element: ir.Type) -> ir.Type:
    return ir.VectorType(element, kind.count) if isinstance(kind, ir.VectorType) else element


def _load(b: ir.IRBuilder, kind: ir.Type, address: Value, index: Value) -> Value:
    result, bits = cgutils.alloca_once(b, kind), _like(kind, I32)
    with b.if_else(b.trunc(address, ir.IntType(1))) as (half, single):
        with half:
            upper = b.zext(read(b, _like(kind, I16), b.sub(address, I64(1)), index), bits)
            b.store(b.bitcast(b.shl(upper, bits(16)), kind), result)
        with single:
            b.store(read(b, kind, address, index), result)
    return b.load(result)


def _store(b: ir.IRBuilder, address: Value, index: Value, x: Value) -> None:
    bits = _like(x.type, I32)
    with b.if_else(b.trunc(address, ir.IntType(1))) as (half, single):
        with half:
            upper = b.lshr(b.add(b.bitcast(x, bits), bits(0x8000)), bits(16))
            write(b, b.trunc(upper, _like(x.type, I16)), b.sub(address, I64(1)), index)
        with single:
            write(b, x, address, index)


# Tensors, in float32 or bfloat16.
load = primitive(vector(integer, integer))(lambda b, address, index: _load(b, FLOATS, address, index))
load_one = primitive(real(integer, integer))(lambda b, address, index: _load(b, F32, address, index))
store = primitive(nothing(integer, integer, vector))(lambda b, *arguments: _store(b, *arguments))
store_one = primitive(nothing(integer, integer, real))(lambda b, *arguments: _store(b, *arguments))

_HALVES = ir.VectorType(ir.HalfType(), LANES)


@primitive(vector(integer, integer))
def get_half(b: ir.IRBuilder, address: Value, index: Value) -> Value:
    return b.fpext(read(b, _HALVES, address, index), FLOATS)


@primitive(nothing(integer, integer, vector))
def put_half(b: ir.IRBuilder, address: Value, index: Value, x: Value) -> None:
    write(b, b.fptrunc(x, _HALVES), address, index)


@primitive(nothing(integer))
def prefetch(b: ir.IRBuilder, address: Value) -> None:
    """Start fetching a line into the second-level cache. Any address is safe."""
    call(b, "llvm.prefetch.p0", ir.VoidType(), pointer(b, I8, address), I32(0), I32(2), I32(1))


@primitive(integer(integer))
def allocate(b: ir.IRBuilder, size: Value) -> Value:
    """Zeroed memory on a cache line's boundary, to be given back with `release`."""
    block = b.ptrtoint(call(b, "calloc", I8.as_pointer(), b.add(size, I64(128)), I64(1)), I64)
    aligned = b.and_(b.add(block, I64(72)), I64(-64))
    write(b, block, aligned, -1)
    return aligned


@primitive(nothing(integer))
def release(b: ir.IRBuilder, address: Value) -> None:
    call(b, "free", ir.VoidType(), pointer(b, I8, read(b, I64, address, -1)))


@primitive(vector(vector, vector, vector))
def if_positive(b: ir.IRBuilder, test: Value, yes: Value, no: Value) -> Value:
    return b.select(b.fcmp_ordered(">", test, FLOATS(0.0)), yes, no)


@primitive(vector(vector, integer, real))
def first(b: ir.IRBuilder, x: Value, count: Value, filler: Value) -> Value:
    """Keep the first `count` lanes and fill the rest."""
    kept = b.icmp_signed("<", INTS(list(range(LANES))), spread(b, b.trunc(count, I32)))
    return b.select(kept, x, spread(b, filler))


@primitive(integer(vector, real))
def lanes_above(b: ir.IRBuilder, x: Value, bar: Value) -> Value:
    """A bit for each lane."""
    return b.zext(b.bitcast(b.fcmp_ordered(">", x, spread(b, bar)), I16), I64)


lowest_bit = primitive(integer(integer))(lambda b, bits: b.cttz(bits, ir.IntType(1)(1)))


def fold(b: ir.IRBuilder, x: Value, combine: Callable[[Value, Value], Value], distances: tuple[int, ...]) -> Value:
    """Combine each lane with those at these distances."""
    for distance in distances:
        x = combine(x, shuffle(b, x, x, [lane ^ distance for lane in range(LANES)]))
    return x


total = primitive(real(vector))(lambda b, x: b.extract_element(fold(b, x, b.fadd, (8, 4, 2, 1)), I32(0)))
largest = primitive(real(vector))(lambda b, x: b.extract_element(fold(b, x, partial(maximum, b), (8, 4, 2, 1)), I32(0)))

_EVEN, _ODD = list(range(0, 2 * LANES, 2)), list(range(1, 2 * LANES, 2))


@primitive(vector(integer))
def totals(b: ir.IRBuilder, address: Value) -> Value:
    """The sums of 16 consecutive vectors, for a third of the cost of summing each."""
    rows = [read(b, FLOATS, address, row * LANES) for row in range(LANES)]
    while len(rows) > 1:
        pairs = zip(rows[::2], rows[1::2], strict=True)
        rows = [b.fadd(shuffle(b, x, y, _EVEN), shuffle(b, x, y, _ODD)) for x, y in pairs]
    return rows[0]


@primitive(nothing(integer, integer, integer, integer))
def transpose(b: ir.IRBuilder, source: Value, source_stride: Value, target: Value, target_stride: Value) -> None:
    """Transpose 16 by 16 values of four bytes each."""
    rows = [read(b, INTS, source, b.mul(source_stride, I64(row))) for row in range(LANES)]
    # Each 4 by 4 block first, and then the blocks, since shuffles within 128 bits are the quickest.
    evens = [lane // 4 * 4 + (0, 2, LANES, LANES + 2)[lane % 4] for lane in range(LANES)]
    for _ in range(2):
        pairs = [(n // 4 * 4 + n % 2 * 2, n % 4 // 2) for n in range(LANES)]
        rows = [shuffle(b, rows[n], rows[n + 1], [lane + odd for lane in evens]) for n, odd in pairs]
    for far in (4, 8):
        lows = [lane + (LANES - far if lane & far else 0) for lane in range(LANES)]
        rows = [shuffle(b, rows[n & ~far], rows[n | far], [lane + (n & far) for lane in lows]) for n in range(LANES)]
    for row, values in enumerate(rows):
        write(b, values, target, b.mul(target_stride, I64(row)))


@primitive(vector(vector))
def _power_of_two(b: ir.IRBuilder, exponent: Value) -> Value:
    return b.bitcast(b.shl(b.add(b.fptosi(exponent, INTS), INTS(127)), INTS(23)), FLOATS)


@helper
def exp(x: Vector) -> Vector:
    """For x up to 80. Below -50 it gives zero, which keeps slow subnormal numbers out of later products."""
    scaled = maximum(splat(-60.0), x) * 1.442695041
    whole = rounded(scaled)
    t = (scaled - whole) * 0.693147181
    series = 1.0 + t * (1.0 + t * (0.49999232 + t * (0.16667114 + t * (0.04189012 + t * 0.00831252))))
    return if_positive(-50.0 - x, splat(0.0), series * _power_of_two(whole))


@primitive(vector(integer, integer, real))
def dropout_mask(b: ir.IRBuilder, seed: Value, index: Value, rate: Value) -> Value:
    """Zero with probability `rate`, else 1 / (1 - rate). A hash of the index, so the backward pass redraws it."""
    counter = b.add(spread(b, b.trunc(b.add(index, seed), I32)), INTS(list(range(LANES))))
    x = b.xor(b.mul(counter, INTS(0x2C1B3C6D)), spread(b, b.trunc(b.lshr(seed, I64(32)), I32)))
    for multiplier in (0x7FEB352D, 0x297A2D39):
        x = b.mul(b.xor(x, b.lshr(x, INTS(15))), INTS(multiplier))
    draw = b.sitofp(b.lshr(x, INTS(8)), FLOATS)
    kept = b.fcmp_ordered(">=", draw, spread(b, b.fmul(rate, F32(2.0**24))))
    return b.select(kept, spread(b, b.fdiv(F32(1.0), b.fsub(F32(1.0), rate))), FLOATS(0.0))
