"""Short float32 vectors for numba kernels, and the decorators that every kernel uses.

Numba vectorises only long, simple loops. Our hot loops work on the six bands of one region, or
search for a maximum, so they use explicit SIMD vectors. A lane is one element of a vector. LLVM
maps a vector to whatever registers the processor has.

Arithmetic operators work on vectors, with a scalar on either side. Nothing here checks bounds.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_jitable, register_model

from landcover._numba.compiling import cache_for, prepare_numba

prepare_numba()


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function with numba on first use. It releases the GIL, and is cached on disk."""
    compiled: Any = njit(nogil=True, error_model="numpy")(function)
    compiled._cache = cache_for(function)
    return compiled


# Compiled only as part of the kernels that call it.
inlined: Callable[[Callable[..., Any]], Any] = njit(  # type: ignore[call-overload]
    forceinline=True,
    error_model="numpy",
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
    _nrt=False,
)

Vector = Any  # exists only inside compiled code

# A processor that waits for one sum can work on another. With AVX-512 it has the registers for
# twice as many, so a wide vector is two of 16. The results are the same either way.
_features = getattr(config, "CPU_FEATURES", None)  # which a user may have set for numba
WIDE = 32 if "+avx512f" in (get_host_cpu_features() if _features is None else _features) else 16

_CACHE_LINE = 64  # bytes, which is also the size of a vector of 16


@register_jitable
def aligned(shape: tuple) -> np.ndarray:
    """Return an empty float32 array that starts on a cache line, in Python or in a kernel.

    A vector that straddles two lines takes twice as long to load or store.
    """
    size = 1
    for side in shape:
        size *= side
    room = np.empty(size + _CACHE_LINE // 4, np.float32)
    skipped = -np.int64(room.ctypes.data) % _CACHE_LINE // 4
    return room[skipped : skipped + size].reshape(shape)


_FLOAT = ir.FloatType()
_INT = ir.IntType(32)
# The Chebyshev fit of 2**x on [-0.5, 0.5], highest power first. It is good to 4 parts in a million.
_EXP2_POLYNOMIAL = (0.00966636852, 0.0559219758, 0.240223490, 0.693121045, 1.0)


class _Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"float32x{width}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_FLOAT, vector.width))


def _widen(context: Any, builder: Any, value: Any, kind: Any, width: int) -> Any:
    """Emit code that copies a scalar into every lane. A vector is returned as it is."""
    if isinstance(kind, _Vector):
        return value
    empty = ir.Constant(ir.VectorType(_FLOAT, width), None)
    first = builder.insert_element(
        empty, context.cast(builder, value, kind, types.float32), _INT(0)
    )
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT, width), None))


def _address(context: Any, builder: Any, kinds: Any, values: Any, width: int) -> Any:
    """Emit a pointer to a vector. `values` starts with an array and a flat index into it."""
    array_type, index_type = kinds[:2]
    array, index = values[:2]
    data = context.make_array(array_type)(context, builder, array).data
    element = builder.gep(data, [context.cast(builder, index, index_type, types.intp)])
    return builder.bitcast(element, ir.VectorType(_FLOAT, width).as_pointer())


def _call(builder: Any, name: str, returns: Any, *values: Any, flags: tuple[str, ...] = ()) -> Any:
    """Emit a call of the LLVM intrinsic `name`, whose last argument is a vector."""
    signature = ir.FunctionType(returns, [value.type for value in values])
    function = cgutils.get_or_insert_function(
        builder.module, signature, f"llvm.{name}.v{values[-1].type.count}f32"
    )
    return builder.call(function, values, fastmath=flags)


def _is_packed(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


def _loader(width: int) -> Any:
    @intrinsic
    def load(typing: Any, array: Any, index: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.load(_address(context, builder, signature.args, values, width), align=4)

        return (_Vector(width)(array, index), generate) if _is_packed(array) else None

    return load


def _filler(width: int) -> Any:
    @intrinsic
    def fill(typing: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return _widen(context, builder, values[0], value, width)

        return _Vector(width)(value), generate

    return fill


# load8(array, i) reads the 8 values from flat index i of a C-ordered float32 array.
load8 = _loader(8)
load16 = _loader(16)
# fill8(x) is 8 copies of x.
fill8 = _filler(8)
fill16 = _filler(16)
fill_wide = _filler(WIDE)


def _store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature.args, values, vector.width)
        builder.store(values[2], address, align=4)

    return (types.none(array, index, vector), generate) if _is_packed(array) else None


# store(array, i, vector) writes a vector from flat index i on.
store: Any = intrinsic(_store)


def _shuffle(builder: Any, a: Any, b: Any, lanes: range) -> Any:
    """Emit a vector of some `lanes` of `a` and `b`, which are counted on from one to the other."""
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INT, len(lanes)), list(lanes)))


def _load_wide(typing: Any, array: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        low, high = (
            builder.load(_address(context, builder, (array, kind), (values[0], at), 16), align=4)
            for kind, at in zip(signature.args[1:], values[1:], strict=True)
        )
        return _shuffle(builder, low, high, range(WIDE))

    return (_Vector(WIDE)(array, first, second), generate) if _is_packed(array) else None


def _store_wide(typing: Any, array: Any, first: Any, second: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for half, kind in enumerate((first, second)[: WIDE // 16]):
            part = _shuffle(builder, values[3], values[3], range(16 * half, 16 * half + 16))
            address = _address(context, builder, (array, kind), (values[0], values[1 + half]), 16)
            builder.store(part, address, align=4)

    return (types.none(array, first, second, vector), generate) if _is_packed(array) else None


# load_wide(array, i, j) reads 16 values from flat index i, and if WIDE is 32, 16 more from j.
# store_wide(array, i, j, vector) writes them back.
load_wide: Any = intrinsic(_load_wide)
store_wide: Any = intrinsic(_store_wide)


def _prefetch(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature.args, values, 1)
        address = builder.bitcast(address, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])  # data, to read soon

    return (types.none(array, index), generate) if _is_packed(array) else None


# prefetch(array, i) starts to bring the value at flat index i into the cache, and does not wait.
prefetch: Any = intrinsic(_prefetch)


def _gather(typing: Any, table: Any, rows: Any, column: Any) -> Any:
    columns = types.UniTuple(_Vector(16), 8)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def load(lane: int) -> Any:
            numbers = context.make_array(rows)(context, builder, values[1]).data
            start = builder.add(builder.load(builder.gep(numbers, [_INT(lane)])), values[2])
            return builder.load(
                _address(context, builder, (table, types.int64), (values[0], start), 8), align=4
            )

        parts = [
            _shuffle(builder, load(lane), load(lane + 1), range(16)) for lane in range(0, 16, 2)
        ]
        for _ in range(3):  # parting even from odd values three times is a transposition
            parts = [
                _shuffle(builder, parts[at], parts[at + 1], range(odd, 32, 2))
                for odd in (0, 1)
                for at in range(0, 8, 2)
            ]
        return context.make_tuple(builder, columns, parts)

    if _is_packed(table) and rows.dtype == types.int64:
        return columns(table, rows, types.int64), generate
    return None


# gather(array, starts, offset) reads 8 values at each of 16 flat indices. It returns them
# transposed, as 8 vectors of 16.
gather: Any = intrinsic(_gather)


def _typed(emit: Callable[..., Any], kinds: tuple[Any, ...], returns: Any = None) -> Any:
    """Return the signature and the code generator of an operation that widens its scalars."""
    vector = next(kind for kind in kinds if isinstance(kind, _Vector))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [
            _widen(context, builder, value, kind, vector.width)
            for value, kind in zip(values, kinds, strict=True)
        ]
        return emit(builder, *vectors)

    return (returns or vector)(*kinds), generate


def _unary(emit: Callable[..., Any], returns: Any = None) -> Any:
    return intrinsic(lambda typing, a: _typed(emit, (a,), returns))


def _binary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda typing, a, b: _typed(emit, (a, b)))


def _define_operator(instruction: str, *operations: Callable[..., Any]) -> None:
    apply = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",)))

    def on_vectors(a, b):  # type: ignore[no-untyped-def]  # numba wants the two signatures equal
        if isinstance(a, _Vector) or isinstance(b, _Vector):
            return lambda a, b: apply(a, b)
        return None

    for operation in operations:
        overload(operation, jit_options={"forceinline": True})(on_vectors)


def _emit_choice(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


def _emit_match(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("==", a, b), then, otherwise)


def _emit_exp2(builder: Any, x: Any) -> Any:
    whole_numbers = ir.VectorType(_INT, x.type.count)

    def constant(value: float, kind: Any = x.type) -> Any:
        return ir.Constant(kind, [value] * kind.count)

    # The floor keeps later products clear of denormal numbers, which are slow.
    x = _emit_choice(builder, x, constant(-60.0), x, constant(-60.0))
    # Adding 1.5 × 2**23 rounds x to a whole number and leaves that number in the low bits.
    shifted = builder.fadd(x, constant(12582912.0))
    fraction = builder.fsub(x, builder.fsub(shifted, constant(12582912.0)))
    power = constant(_EXP2_POLYNOMIAL[0])
    for coefficient in _EXP2_POLYNOMIAL[1:]:
        power = _call(builder, "fmuladd", x.type, power, fraction, constant(coefficient))
    exponent = builder.shl(builder.bitcast(shifted, whole_numbers), constant(23, whole_numbers))
    return builder.bitcast(builder.add(builder.bitcast(power, whole_numbers), exponent), x.type)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv)

root = _unary(lambda builder, a: _call(builder, "sqrt", a.type, a))
magnitude = _unary(lambda builder, a: _call(builder, "fabs", a.type, a))
exp2 = _unary(_emit_exp2)  # for x below 127
greater = _binary(lambda builder, a, b: _emit_choice(builder, a, b, a, b))
lesser = _binary(lambda builder, a, b: _emit_choice(builder, b, a, a, b))
# where_above(a, b, then, otherwise) is `then if a > b else otherwise`, lane by lane.
where_above: Any = intrinsic(
    lambda typing, a, b, then, otherwise: _typed(_emit_choice, (a, b, then, otherwise))
)
where_equal: Any = intrinsic(
    lambda typing, a, b, then, otherwise: _typed(_emit_match, (a, b, then, otherwise))
)
total = _unary(
    lambda b, a: _call(b, "vector.reduce.fadd", _FLOAT, _FLOAT(-0.0), a, flags=("reassoc",)),
    types.float32,
)
largest = _unary(
    lambda b, a: _call(b, "vector.reduce.fmax", _FLOAT, a, flags=("nnan", "nsz")), types.float32
)
smallest = _unary(
    lambda b, a: _call(b, "vector.reduce.fmin", _FLOAT, a, flags=("nnan", "nsz")), types.float32
)
