"""SIMD vectors of sixteen numbers, for kernels whose loops LLVM will not vectorise by itself.

These are LLVM's own vectors, which it splits to fit any processor: one AVX-512 register, two of AVX2,
four of NEON. `+ - * / < <= > >= == & |` work lane by lane, and a plain number on the right stands for
itself in every lane. Everything here works in compiled code only, and checks no bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
EVERY_LANE = 2**LANES - 1
_primitive: Callable[[Any], Callable[..., Any]] = intrinsic  # callers leave out the first parameter


class Lanes(types.Type):
    """numba's type for a vector."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))


def _widen(context: Any, builder: Any, value: Any, kind: Any, dtype: Any) -> Any:
    """Return `value` as lanes of `dtype`: a number is repeated, and lanes are converted."""
    vector = context.get_value_type(Lanes(dtype))
    if not isinstance(kind, Lanes):
        number = context.cast(builder, value, kind, dtype)
        first = builder.insert_element(vector(None), number, cgutils.int32_t(0))
        return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))
    if kind.dtype == dtype:
        return value
    if kind.dtype == types.boolean:
        return builder.zext(value, vector)
    if isinstance(kind.dtype, types.Integer):
        return builder.sitofp(value, vector)
    return (builder.fpext if dtype == types.float64 else builder.fptrunc)(value, vector)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


def _lanes_address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    vector = context.get_value_type(Lanes(kind.dtype))
    return builder.bitcast(_address(context, builder, kind, array, index), vector.as_pointer())


@_primitive
def load(_: Any, array: Any, index: Any) -> Any:
    """Load the sixteen numbers from flat position `index` of a contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_lanes_address(context, builder, array, *values), align=1)

    return Lanes(array.dtype)(array, types.intp), emit


@_primitive
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Store lanes from flat position `index` on, converting them to the array's type."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lanes = _widen(context, builder, values[2], value, array.dtype)
        builder.store(lanes, _lanes_address(context, builder, array, *values[:2]), align=1)

    return types.void(array, types.intp, value), emit


@_primitive
def gather(_: Any, array: Any, places: Any) -> Any:
    """Load each lane's number from its own place in a (place, lane) array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = context.get_value_type(signature.return_type)(None)
        starts = builder.mul(values[1], values[1].type([LANES] * LANES))
        for lane in map(cgutils.int32_t, range(LANES)):
            column = _address(context, builder, array, values[0], lane)
            start = builder.zext(builder.extract_element(starts, lane), cgutils.intp_t)
            lanes = builder.insert_element(lanes, builder.load(builder.gep(column, [start])), lane)
        return lanes

    return Lanes(array.dtype)(array, places), emit


@_primitive
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching flat position `index`, which may lie past the end."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, *map(cgutils.int32_t, (0, 2, 1))])  # to read, into L2, as data

    return types.void(array, types.intp), emit


@_primitive
def lanes_of(_: Any, value: Any, dtype: Any) -> Any:
    """Repeat a number in every lane, or convert lanes. `dtype` is like `np.float64` or `array.dtype`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _widen(context, builder, values[0], value, dtype.dtype)

    return Lanes(dtype.dtype)(value, dtype), emit


@_primitive
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Choose lane by lane, as `np.where` does."""
    kind = chosen if isinstance(chosen, Lanes) else otherwise

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values[1:], (chosen, otherwise), strict=True)
        return builder.select(values[0], *(_widen(context, builder, *pair, kind.dtype) for pair in pairs))

    return kind(mask, chosen, otherwise), emit


@_primitive
def bits(_: Any, mask: Any) -> Any:
    """Pack a mask into an integer, lane 0 lowest: 0 when no lane is set, `EVERY_LANE` when all are."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(LANES)), cgutils.intp_t)

    return types.intp(mask), emit


@_primitive
def lowest_bit(_: Any, word: Any) -> Any:
    """Return the place of the lowest bit that is set; `word` must not be 0."""
    return word(word), lambda context, builder, signature, values: builder.cttz(values[0], cgutils.true_bit)


@_primitive
def bit_count(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, values: builder.ctpop(values[0])


def unrolled_network(pairs: list[list[int]]) -> Callable[..., Any]:
    """Build a primitive that applies a fixed sorting network to a (place, lane) array, in registers."""
    half = LANES // 2

    @_primitive
    def apply(_: Any, tile: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
            vector = ir.VectorType(context.get_value_type(tile.dtype), half).as_pointer()
            with cgutils.for_range(builder, cgutils.intp_t(2)) as loop:
                base = _address(
                    context, builder, tile, values[0], builder.mul(loop.index, cgutils.intp_t(half))
                )
                addresses = {
                    place: builder.bitcast(builder.gep(base, [cgutils.intp_t(place)]), vector)
                    for place in sorted({place for pair in pairs for place in pair})
                }
                held = {place: builder.load(address, align=1) for place, address in addresses.items()}
                for lower, upper in pairs:
                    one, other = held[lower], held[upper]
                    held[lower] = _choice("<")(builder, True, one, other)
                    held[upper] = _choice(">")(builder, True, other, one)
                for place, address in addresses.items():
                    builder.store(held[place], address, align=1)

        return types.void(tile), emit

    return apply


def _define(operation: Any, emit: Callable[..., Any], gives_mask: bool = False) -> None:
    """Teach numba `operation(lanes, other)`. `emit` takes the builder, `is_float` and the two operands."""

    @type_callable(operation)
    def infer(_: Any) -> Any:
        def result(left: Any, right: Any) -> Any:
            if isinstance(left, Lanes):
                return Lanes(types.boolean) if gives_mask else left
            return None

        return result

    @lower_builtin(operation, Lanes, types.Any)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        dtype = signature.args[0].dtype
        right = _widen(context, builder, values[1], signature.args[1], dtype)
        return emit(builder, isinstance(dtype, types.Float), values[0], right)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, is_float, a, b: getattr(builder, f"f{name}" if is_float else name)(a, b)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, is_float, a, b: (builder.fcmp_ordered if is_float else builder.icmp_signed)(
        sign, a, b
    )


def _choice(sign: str) -> Callable[..., Any]:
    return lambda builder, is_float, a, b: builder.select(_comparison(sign)(builder, is_float, a, b), a, b)


def smaller(left: Any, right: Any) -> Any:
    """Return the lesser in each lane, or `right` where either is NaN."""
    raise NotImplementedError("only compiled code has lanes")


def larger(left: Any, right: Any) -> Any:
    """Return the greater in each lane, or `right` where either is NaN."""
    raise NotImplementedError("only compiled code has lanes")


_define(smaller, _choice("<"))
_define(larger, _choice(">"))
_define(operator.truediv, _arithmetic("div"))
for _name in ("add", "sub", "mul", "and_", "or_"):
    _define(getattr(operator, _name), _arithmetic(_name))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define(getattr(operator, _name), _comparison(_sign), gives_mask=True)
