"""Each kind of operation on the executor, against torch."""

import functools
import itertools
import math
import operator
import signal

import pytest

pytest.importorskip("torch")
pytest.importorskip("triton")

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice
from triton_executor import executed, passes

from kvproof import _core

LANES = 64
FLOATS = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
FP8 = [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_same(found, expected):
    torch.testing.assert_close(found, expected.to(found.dtype), rtol=0, atol=0, equal_nan=True)


@triton.jit
def put(out, row, value):
    tl.store(out + row * value.numel + tl.arange(0, value.numel), tl.ravel(value))


@triton.jit
def integer_operations(left, right, counts, out, N: tl.constexpr):
    at = tl.arange(0, N)
    a, b, count = tl.load(left + at), tl.load(right + at), tl.load(counts + at)
    results = (a + b, a - b, a * b, a & b, a | b, a ^ b, a // b, a % b, a << count, a >> count)
    results += (tl.minimum(a, b), tl.maximum(a, b), a < b, a <= b, a > b, a >= b, a == b, a != b)
    # These read registers that have overflowed.
    results += ((a * b) >> count, (a * b) // b, a * b < a, tl.where(a < b, a, b + 1))
    for row in tl.static_range(len(results)):
        put(out, row, results[row].to(tl.int64))


@pytest.mark.parametrize(
    "name", [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
)
def test_integers(name):
    dtype = getattr(torch, name)
    bits, least = 8 * dtype.itemsize, torch.iinfo(dtype).min
    a, b = (
        torch.randint(0, 256, (2, LANES * dtype.itemsize), dtype=torch.uint8).view(dtype).tolist()
    )
    b = [number if number not in (0, -1) else 3 for number in (*a[:4], *b[4:])]
    counts = [at % bits for at in range(LANES)]

    def fit(number):
        return (number - least) % 2**bits + least

    def quotient(x, y):
        return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)

    def results(x, y, count):
        yield from (x + y, x - y, x * y, x & y, x | y, x ^ y, quotient(x, y))
        yield from (x - quotient(x, y) * y, x << count, x >> count, min(x, y), max(x, y))
        yield from (x < y, x <= y, x > y, x >= y, x == y, x != y, fit(x * y) >> count)
        yield from (quotient(fit(x * y), y), fit(x * y) < x, x if x < y else y + 1)

    out = torch.zeros(22, LANES, dtype=torch.uint64)
    passes(
        integer_operations, 1, *(torch.tensor(x, dtype=dtype) for x in (a, b, counts)), out, LANES
    )
    expected = [[fit(x) % 2**64 for x in results(*lane)] for lane in zip(a, b, counts, strict=True)]
    assert out.T.tolist() == expected


@triton.jit
def lines(numbers, out, N: tl.constexpr):
    """The executor keeps a range, and what follows a short mask, as a line and not lane by lane."""
    at, mine = tl.arange(0, N), numbers + 8 * tl.program_id(0)
    head = tl.load(mine + 5 + at, mask=at < tl.load(mine + 4), other=3)
    a, b = tl.load(mine) + at * tl.load(mine + 1), tl.load(mine + 2) - tl.load(mine + 3) * at + head
    results = (a + b, a - b, a * b, a * head, a < b, a <= b, a > head, head >= b, a == b)
    results += (a.to(tl.int16), a.to(tl.int64) * 3, tl.where(a < b, a, head), tl.cumsum(a < b))
    for row in tl.static_range(len(results)):
        put(out, tl.program_id(0) * len(results) + row, results[row].to(tl.int64))


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_lines(dtype):
    programs, at, most = 300, torch.arange(16, dtype=dtype), torch.iinfo(dtype).max
    sizes = torch.tensor([0, 0, 0, 2**15, most // 20, -most // 12, most - 9], dtype=dtype)
    numbers = sizes[torch.randint(7, (programs, 8))] + torch.randint(
        -5, 6, (programs, 8), dtype=dtype
    )
    numbers[:, 4] = torch.randint(-1, 4, (programs,))
    out = torch.zeros(programs, 13, 16, dtype=torch.int64)
    passes(lines, programs, numbers, out, 16)
    head = torch.where(at < numbers[:, 4:5], numbers[:, (5 + at).clamp(max=7)], 3)
    a, b = numbers[:, :1] + at * numbers[:, 1:2], numbers[:, 2:3] - numbers[:, 3:4] * at + head
    expected = [a + b, a - b, a * b, a * head, a < b, a <= b, a > head, head >= b, a == b]
    expected += [a.short(), a.long() * 3, torch.where(a < b, a, head), (a < b).cumsum(1)]
    assert torch.equal(out, torch.stack([one.long() for one in expected], 1))


@triton.jit
def float_operations(left, right, out, N: tl.constexpr):
    a, b = tl.load(left + tl.arange(0, N)), tl.load(right + tl.arange(0, N))
    results = (a + b, a - b, a * b, -a, tl.abs(a), tl.maximum(a, b), tl.minimum(a, b))
    results += (tl.maximum(a, b, tl.PropagateNan.ALL), tl.minimum(a, b, tl.PropagateNan.ALL))
    results += (a < b, a <= b, a > b, a >= b, a == b, a != b, a * 0.375)
    for row in tl.static_range(len(results)):
        put(out, row, results[row].to(a.dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_floats(dtype):
    a, b = (torch.randn(2, LANES) * 100).to(dtype)
    a[:4] = torch.tensor([math.nan, 1, math.inf, 2])
    b[:4] = torch.tensor([1, math.nan, -math.inf, 2])
    out = torch.zeros(16, LANES, dtype=dtype)
    passes(float_operations, 1, a, b, out, LANES)
    expected = [a + b, a - b, a * b, -a, a.abs(), a.fmax(b), a.fmin(b), a.maximum(b), a.minimum(b)]
    expected += [a < b, a <= b, a > b, a >= b, a == b, a != b, a * 0.375]
    assert_same(out, torch.stack([one.to(dtype) for one in expected]))


@triton.jit
def convert(source, target, N: tl.constexpr, ROUNDING: tl.constexpr = None):
    at = tl.arange(0, N)
    tl.store(target + at, tl.load(source + at).to(target.dtype.element_ty, ROUNDING))


def converted(values, dtype, rounding=None):
    out = torch.zeros(len(values), dtype=dtype)
    passes(convert, 1, values, out, len(values), rounding)
    return out


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, *FP8])
def test_every_narrow_float_and_the_ties_between_them(dtype):
    bits = 8 * dtype.itemsize
    codes = torch.arange(2**bits).to(torch.int16 if bits == 16 else torch.uint8).view(dtype)
    assert_same(converted(codes, torch.float32), codes.float())

    values = codes.double().nan_to_num(0, 0, 0).sort().values
    ties = ((values + values.roll(1)) / 2).float()
    near = torch.cat([values.float(), ties, ties.nextafter(ties * 2), ties.nextafter(ties / 2)])
    assert_same(converted(near, dtype).float(), near.to(dtype).float())


@pytest.mark.parametrize("dtype", [torch.float16, *FP8])
def test_only_fp8_saturates(dtype):
    most = torch.finfo(dtype).max if dtype in FP8 else math.inf
    found = converted(torch.tensor([1e9, -1e9, math.inf, math.nan]), dtype).float()
    assert_same(found, torch.tensor([most, -most, most, math.nan]))


def test_other_conversions():
    values = torch.tensor([1.9999, -1.9999, 1e9, 0.0])
    assert converted(values, torch.float16, "rtz").tolist() == [2 - 2**-10, 2**-10 - 2, 65504, 0]
    values = torch.tensor([-2.7, 1e20, -1e20, math.nan])
    assert converted(values, torch.int32).tolist() == [-2, 2**31 - 1, -(2**31), 0]
    assert converted(values, torch.uint32).tolist() == [0, 2**32 - 1, 0, 0]
    assert converted(torch.tensor([300.0, 1e6]), torch.int8).tolist() == [44, -1]
    # Through a double, the first would round twice, and down.
    values = torch.tensor([2**60 + 2**36 + 1, -3])
    assert converted(values, torch.float32).tolist() == [2**60 + 2**37, -3]
    assert converted(torch.tensor([200, 0], dtype=torch.uint8), torch.float16).tolist() == [200, 0]
    assert converted(torch.tensor([0.0, 0.5]), torch.bool).tolist() == [False, True]


@triton.jit
def functions(source, out, N: tl.constexpr):
    x = tl.load(source + tl.arange(0, N))
    y, whole = x - 1.5, (x * 100).to(tl.int32)
    results = (tl.exp(y), tl.exp2(y), tl.log(x), tl.log2(x), tl.sqrt(x), tl.sqrt_rn(x), tl.rsqrt(x))
    results += (tl.sin(y), tl.cos(y), tl.erf(y), tl.floor(y), tl.ceil(y), tl.fma(x, y, x), y / x)
    results += (
        y % x,
        tl.div_rn(y, x),
        tl.clamp(y, -0.5, 0.5),
        libdevice.tanh(y),
        libdevice.log1p(x),
    )
    results += (libdevice.pow(x, y), libdevice.rint(y), libdevice.ldexp(x, whole % 5))
    results += (libdevice.fast_dividef(y, x), libdevice.fast_expf(y), libdevice.float2int_rd(y))
    results += (libdevice.isnan(tl.sqrt(y)), libdevice.clz(whole), libdevice.erf(y))
    results += (libdevice.add_ru(x, x * 1e-9) > x, tl.umulhi(whole, 2**30))
    for row in tl.static_range(len(results)):
        put(out, row, results[row])


def test_functions():
    x = torch.rand(LANES) * 3 + 0.1
    y, whole = x - 1.5, (x * 100).int()
    out = torch.zeros(30, LANES)
    passes(functions, 1, x, out, LANES)
    expected = [y.exp(), y.exp2(), x.log(), x.log2(), x.sqrt(), x.sqrt(), x.rsqrt(), y.sin()]
    expected += [y.cos(), y.erf(), y.floor(), y.ceil(), x * y + x, y / x, y.fmod(x), y / x]
    expected += [y.clamp(-0.5, 0.5), y.tanh(), x.log1p(), x**y, y.round(), x * 2 ** (whole % 5)]
    expected += [y / x, y.exp(), y.floor(), y < 0, 31 - whole.log2().floor(), y.erf(), x > 0]
    torch.testing.assert_close(out, torch.stack([one.float() for one in (*expected, whole // 4)]))


@triton.jit
def block(source, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return tl.load(source + tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :])


@triton.jit
def shapes(source, indices, out):
    x, index = block(source, 4, 8), block(indices, 4, 8)
    even, odd = tl.split(x.reshape(4, 4, 2))
    put(out, 0, x.trans())
    put(out, 1, x.reshape(2, 4, 4).permute(2, 0, 1))
    put(out, 2, tl.join(odd, even))
    put(out, 3, tl.gather(x, index, 0))
    put(out, 4, tl.gather(x, index, 1))
    put(out, 5, tl.sort(x))
    put(out, 6, tl.flip(x, 1))
    put(out, 7, tl.sort(tl.cat(even.ravel(), odd.ravel(), can_reorder=True)))
    put(out, 8, tl.histogram(x.ravel(), 32, mask=index.ravel() > 0))


def test_shapes():
    x, index = torch.randint(0, 32, (4, 8)), torch.randint(0, 4, (4, 8))
    out = torch.zeros(9, 32, dtype=torch.int32)
    passes(shapes, 1, x.int(), index.int(), out)
    expected = [x.T, x.view(2, 4, 4).permute(2, 0, 1), x.view(16, 2).flip(1), x.gather(0, index)]
    expected += [x.gather(1, index), x.sort().values, x.flip(1), x.flatten().sort().values]
    expected += [x[index > 0].bincount(minlength=32)]
    assert_same(out, torch.stack([one.flatten() for one in expected]))


@triton.jit
def compose(a, b, c, d):
    """Of two maps x -> a * x + b. It is not commutative."""
    return a * c, b * c + d


@triton.jit
def greatest_divisor(a, b):
    while b != 0:
        a, b = b, a % b
    return a


@triton.jit
def reductions(source, reduced, scanned, AXIS: tl.constexpr):
    x = block(source, 32, 64).reshape(8, 32, 8)
    put(reduced, 0, tl.sum(x, AXIS))
    put(reduced, 1, tl.argmax(x, AXIS))
    put(reduced, 2, tl.min(x, AXIS))
    put(reduced, 3, tl.sum(tl.full(x.shape, 3, tl.int32), AXIS))
    put(scanned, 0, tl.cumsum(x, AXIS))
    put(scanned, 1, tl.associative_scan((x % 2 * 2 - 1, x), AXIS, compose)[1])
    put(scanned, 2, tl.associative_scan((x % 2 * 2 - 1, x), AXIS, compose, reverse=True)[1])
    put(scanned, 3, tl.cumsum(tl.full(x.shape, 1, tl.int32), AXIS))


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_reductions_and_scans(axis):
    x = torch.randint(0, 20, (8, 32, 8), dtype=torch.int32)
    reduced, scanned = torch.zeros(4, *x.sum(axis).shape), torch.zeros(4, *x.shape)
    passes(reductions, 1, x, reduced, scanned, axis)

    def composed(values):
        steps = itertools.accumulate(values.unbind(axis), lambda b, d: b * (d % 2 * 2 - 1) + d)
        return torch.stack(list(steps), axis)

    ones = torch.ones_like(x)
    assert_same(
        reduced, torch.stack([x.sum(axis), x.argmax(axis), x.amin(axis), 3 * ones.sum(axis)])
    )
    backwards = composed(x.flip(axis)).flip(axis)
    assert_same(scanned, torch.stack([x.cumsum(axis), composed(x), backwards, ones.cumsum(axis)]))


@triton.jit
def crossed(a0, a1, b0, b1):
    return a0 - b1, a1 - b0


@triton.jit
def maps(source, out):
    a, b = tl.load(source + tl.arange(0, 1024)), tl.load(source + 1024 + tl.arange(0, 1024))
    put(out, 0, tl.map_elementwise(greatest_divisor, a, b))
    put(out, 1, tl.map_elementwise(crossed, a, b, pack=2)[0])


def test_maps():
    a, b = x = torch.randint(1, 200, (2, 1024), dtype=torch.int32)
    out = torch.zeros_like(x)
    passes(maps, 1, x, out)
    assert_same(out, torch.stack([a.gcd(b), a - b.view(-1, 2).flip(1).flatten()]))


@triton.jit
def product(left, right, sums):
    a, b = block(left, 32, 32).reshape(2, 16, 32), block(right, 64, 16).reshape(2, 32, 16)
    start = block(sums, 32, 16).reshape(2, 16, 16)
    put(sums, 0, tl.dot(a, b, start, "ieee", out_dtype=start.dtype))


@pytest.mark.parametrize("dtype", [*FLOATS, torch.float8_e4m3fn, torch.int8])
def test_dot(dtype):
    wide = {torch.int8: torch.int32, torch.float64: torch.float64}.get(dtype, torch.float32)
    a, b, sums = (torch.randint(-4, 5, (2, *shape)) for shape in ((16, 32), (32, 16), (16, 16)))
    out = sums.to(wide)
    passes(product, 1, a.to(dtype), b.to(dtype), out)
    assert_same(out, a @ b + sums)


@triton.jit
def scaled_product(left, left_scales, right, right_scales, out):
    a, a_scales = block(left, 32, 64), block(left_scales, 32, 2)
    b, b_scales = block(right, 32, 16), block(right_scales, 16, 2)
    put(out, 0, tl.dot_scaled(a, a_scales, "e4m3", b, b_scales, "e2m1"))


def test_scaled_dot():
    a, codes = torch.randint(-4, 5, (32, 64)).float(), torch.randint(0, 16, (64, 16))
    a_scales, b_scales = torch.randint(125, 130, (32, 2)), torch.randint(125, 130, (16, 2))
    packed, out = codes[0::2] + 16 * codes[1::2], torch.zeros(32, 16)
    inputs = (a.to(torch.float8_e4m3fn), a_scales.byte(), packed.byte(), b_scales.byte())
    passes(scaled_product, 1, *inputs, out)
    b = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes % 8] * (1 - codes // 8 * 2)
    a_factors, b_factors = (2.0 ** (x.repeat_interleave(32, 1) - 127) for x in (a_scales, b_scales))
    assert_same(out, (a * a_factors) @ (b * b_factors.T))


@triton.jit
def atomics(values, cells, reals, tickets):
    value = tl.load(values + tl.program_id(0) * 4 + tl.arange(0, 4))
    same = tl.zeros((4,), tl.int32)
    tl.atomic_add(cells + same, value, mask=value > 0)
    tl.atomic_max(cells + 1 + same, value)
    tl.atomic_min(cells + 2 + same, value)
    tl.atomic_or(cells + 3 + same, value & 0x55)
    tl.atomic_and(cells + 4 + same, value | 0x55)
    tl.atomic_xor(cells + 5 + same, value)
    tl.atomic_add(reals + same, value * 0.5)
    tl.atomic_min(reals + 1 + same, value * 0.5)
    tl.store(tickets + tl.atomic_add(cells + 6, 1), tl.atomic_cas(cells + 7, 5, 6))
    tl.atomic_cas(cells + 8, 0, 4)
    tl.atomic_xchg(cells + 9, 7)


def test_atomics():
    values = [3, -9, 20, 1, -2, 7, 66, -40]
    cells, reals, tickets = torch.zeros(10, dtype=torch.int32), torch.zeros(2), torch.zeros(2)
    cells[4], cells[7] = -1, 9
    passes(atomics, 2, torch.tensor(values, dtype=torch.int32), cells, reals, tickets)
    every = functools.reduce(operator.and_, (value | 0x55 for value in values))
    odd = functools.reduce(operator.xor, values)
    assert cells.tolist() == [97, 66, -40, 0x55, every, odd, 2, 9, 4, 7]
    assert (reals.tolist(), tickets.tolist()) == ([23, -20], [9, 9])


@triton.jit
def control(out, count):
    program = tl.program_id(0) + tl.num_programs(0) * tl.program_id(1)
    if program == 1:
        return
    a, b = tl.arange(0, 2), tl.full((2,), 1, tl.int32)
    for trip in range(count + program, 0, -2):
        a, b = b, a
        if trip % 3 == 0:
            a += trip
        else:
            last = b * 2
            b = last
    tl.debug_barrier()
    tl.extra.cuda.gdc_wait()
    put(out, program, a * 1000 + b)


def test_control_flow():
    out = torch.zeros(6, 2, dtype=torch.int32)
    assert passes(control, (3, 2), out, 7).programs == 6
    for program in range(6):
        a, b = torch.arange(2), torch.ones(2)
        for trip in range(7 + program, 0, -2):
            a, b = (b + trip, a) if trip % 3 == 0 else (b, a * 2)
        assert_same(out[program], (a * 1000 + b) * (program != 1))
    assert passes(control, (0, 2), out, 7).programs == 0


@triton.jit
def prints(source):
    tl.device_print("x", tl.load(source + tl.arange(0, 2)))


def test_print(capfd):
    passes(prints, 1, torch.tensor([4, -5]))
    assert capfd.readouterr().out == "pid (0, 0, 0) idx (0) x: 4\npid (0, 0, 0) idx (1) x: -5\n"


@triton.jit
def assembles(out):
    tl.store(out, 1.0)
    x = tl.inline_asm_elementwise(
        "ex2.approx.f32 $0, $1;", "=r,r", [tl.load(out)], tl.float32, True, 1
    )
    tl.store(out, x)


def test_assembly_is_refused_before_memory_changes():
    out = torch.zeros(1)
    with pytest.raises(_core.Unsupported, match=r"inline assembly, at test_triton_run\.py:\d+"):
        executed(assembles, 1, out)
    assert out.item() == 0


@triton.jit
def waits(flag):
    while tl.load(flag, volatile=True) == 0:
        pass


def test_a_signal_stops_an_endless_loop():
    passes(waits, 1, torch.ones(1))
    usual = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt):
            executed(waits, 1, torch.zeros(1))
    finally:
        signal.signal(signal.SIGVTALRM, usual)
