"""Write a CUDA program of random kernels, as a part of the scaler's training data.

python scripts/scaler_kernels.py kernels.cu --seed 0
diffperf run kernels.cu exact=true report=false out=out/kernels
"""

import argparse
import math
import random
from pathlib import Path
from typing import NamedTuple

from diffperf.support.files import write_text

HEAD = """#include <cuda_fp16.h>
#include <mma.h>
using namespace nvcuda::wmma;
constexpr unsigned WORDS = 1 << 23;
struct Launch { unsigned trips, tile, span, width, uneven; };
__device__ unsigned mix(unsigned x) { x *= 0x9e3779b1; return x ^ x >> 15; }
"""
KERNEL = """
__global__ void kernel{number}(float* out, const float* __restrict__ in, Launch p) {{
  extern __shared__ float s[];
  const unsigned lane = threadIdx.x, size = blockDim.x, block = blockIdx.x;
  const unsigned t = block * size + lane, all = gridDim.x * size;
  const unsigned row = block / p.width, column = block % p.width;
  unsigned u = t, i = 0, trips = p.trips + {extra};
  float a[4] = {{1.f * t, 2, 3, 4}};
  {before}
  #pragma unroll {unroll}
  for (i = 0; i < trips; i++) {{
    {body}
  }}
  {after}
  float sum = a[0] + a[1] + a[2] + a[3] + u;
  if ({writes} || sum == 0.125f) out[t] = sum;
}}
"""
MAIN = """
int main() {{
  float *in, *out, *other;
  for (float** each : {{&in, &out, &other}}) cudaMalloc(each, 4 * WORDS);
  cudaMemset(in, 0, 4 * WORDS);
  {launches}
  return cudaDeviceSynchronize();
}}
"""
# The word that a thread uses in its access number `k`, and the sectors that a warp then touches.
PATTERNS = [
    *[("k * all + t", 4)] * 4,
    ("block * p.tile + (k * size + lane & p.tile - 1)", 4),
    ("(k * size + t) & p.span - 1", 4),
    ("row * p.tile + (k * size + lane & p.tile - 1)", 4),
    ("(column + 64) * p.tile + (k * size + lane & p.tile - 1)", 4),
    ("k * size + lane & p.tile - 1", 4),
    ("t + (k % 3) * p.width * size + k / 3", 5),
    ("row * p.tile + (k & p.tile - 1)", 1),
    ("t * 4 + k % 4 + k / 4 * 4 * all", 16),
    ("t * 32 + k", 32),
    ("mix(t + k * all) & p.span - 1", 32),
    ("(mix(t / 32 + k * all) * 32 + lane % 32) & p.span - 1", 4),
    # Of matrices: a word, a row for each thread or warp, a strip of columns, and narrow tiles.
    ("k", 1),
    ("t", 4),
    ("t * p.tile / 4 + k", 32),
    ("(row * size + lane) / 32 * p.tile / 4 + k", 1),
    ("(k * p.width + column) * 32 + lane % 32 + p.span", 4),
    ("((row * size + lane) / 16 + k % 3) * p.width * 16 + column * 16 + lane % 16 + k / 3", 6),
]
# A step of a chain, and its instructions.
ARITHMETIC = [
    *[("x = x * 1.01f + 0.5f;", 1)] * 3,
    ("x = __sinf(x);", 2),
    ("x = rsqrtf(x + 2);", 4),
    ("x = __uint_as_float(mix(__float_as_uint(x)));", 3),
    ("x = __uint_as_float((__float_as_uint(x) ^ u) + 77);", 2),
    ("x = x * 1.0001 + 0.3;", 8),
    ("x += __shfl_xor_sync(~0u, x, 1);", 2),
    ("if (mix(t + i + j) & 64) x = __expf(x) + 1;", 7),
]
PRODUCTS = """{{ fragment<matrix_a, 16, 16, 16, half, row_major> l; fill_fragment(l, a[0]);
      fragment<matrix_b, 16, 16, 16, half, col_major> r; fill_fragment(r, a[1]);
      fragment<accumulator, 16, 16, 16, float> c; fill_fragment(c, a[2]);
      for (int j = 0; j < {count}; j++) mma_sync(c, l, r, c);
      a[2] = c.x[0] + c.x[7]; }}"""
SECTOR_COST, SMS, WARPS = 2, 46, 48


class Phase(NamedTuple):
    code: str
    cost: float  # for a warp, in instructions


def repeated(count: int, statement: str, cost: float) -> Phase:
    step = f"{{ unsigned k = i * {count} + j; {statement} }}"
    return Phase(f'_Pragma("unroll") for (int j = 0; j < {count}; j++) {step}', count * cost)


def loads(draw: random.Random) -> Phase:
    word, sectors = draw.choice(PATTERNS)
    statement = f"a[j % 4] += in[({word}) % WORDS];"
    if draw.random() < 0.2:  # each waits for the one before
        statement = f"u = __float_as_uint(in[(({word}) + (k ? u : 0)) % WORDS]);"
    return repeated(draw.choice((1, 1, 2, 3, 4, 8)), statement, 4 + SECTOR_COST * sectors)


def stores(draw: random.Random) -> Phase:
    word, sectors = draw.choice(PATTERNS) if draw.random() < 0.7 else ("t", 4)
    place = f"out[({word}) % WORDS]"
    statement = f"atomicAdd(&{place}, a[0]);" if draw.random() < 0.2 else f"{place} = a[j % 4];"
    statement += ' asm volatile("" ::: "memory");'  # as where the pointers may alias
    return repeated(draw.choice((1, 1, 2)), statement, 4 + 2 * SECTOR_COST * sectors)


def arithmetic(draw: random.Random) -> Phase:
    if draw.random() < 0.08:
        return Phase(PRODUCTS.format(count=(count := draw.choice((2, 4, 8)))), 10 + 12 * count)
    step, cost = draw.choice(ARITHMETIC)
    chains = draw.choice((1, 2, 4))
    return repeated(draw.choice((2, 4, 8, 16, 32)), f"float& x = a[j % {chains}]; {step}", cost)


def exchange(draw: random.Random) -> Phase:
    stride, lanes = draw.choice((1, 1, 1, 2, 8)), draw.choice(("size", "size", "size >> i % 6"))
    reads = repeated(
        draw.choice((1, 2, 4, 16)), f"a[j % 2] += s[lane * {stride} % 1024 + j];", 2 + stride
    )
    code = f"s[lane] = a[0]; __syncthreads(); if (lane < ({lanes})) {reads.code}"
    return Phase(code + " __syncthreads();" * draw.randrange(2), 4 + reads.cost)


def kernel(number: int, draw: random.Random, is_plain: bool) -> tuple[str, list[str]]:
    """Its source, and two launches."""

    def phases(counts: tuple[int, ...], *kinds: object) -> list[Phase]:
        return [kind(draw) for kind in draw.choices(kinds, k=draw.choice(counts))]

    before = phases((0, 1, 1), loads, loads, loads, exchange)
    body = phases((1, 2, 2, 3, 4), loads, loads, arithmetic, arithmetic, exchange)
    body += phases((0, 0, 1), stores)
    after = phases((0, 0, 1), arithmetic, stores, exchange)
    if is_plain:
        before, body, after = [], phases((1,), loads, arithmetic, arithmetic, exchange), []
    is_together = any("sync" in each.code for each in body)
    unit = draw.choice(("block", "block" if is_together else "t / 32"))
    source = KERNEL.format(
        number=number,
        extra=f"mix({unit}) % (p.uneven + 1)",
        unroll=draw.choice((1, 1, 2, 4)),
        writes=int(draw.random() < 0.8 and not is_plain),
        **{
            name: "\n    ".join(each.code for each in own)
            for name, own in (("before", before), ("body", body), ("after", after))
        },
    )
    fixed, trip = (sum(each.cost for each in own) for own in (before + after, body))
    return source, [launch(number, fixed + 40, trip + 3, draw, is_plain) for _ in range(2)]


def launch(
    number: int, fixed_cost: float, trip_cost: float, draw: random.Random, is_plain: bool
) -> str:
    def spread(low: float, high: float) -> float:
        return low * (high / low) ** draw.random()

    warps, shared_kib = draw.choice((1, 2, 4, 4, 8, 8, 8, 16, 32)), draw.choice((5, 5, 5, 16, 40))
    if is_plain:
        warps, shared_kib = draw.choice((1, 1, 2, 4, 8)), draw.choice((5, 16, 48))
    resident = min(WARPS // warps, 100 // (shared_kib + 1))
    budget = spread(2e4, 6e5) / (1 + 4 * is_plain)
    most = budget / warps / (fixed_cost + trip_cost)
    blocks = math.ceil(min(SMS * resident * spread(0.08, 5) / draw.choice((1, 1, 1, 8)), most))
    trips = min((budget / blocks / warps - fixed_cost) / trip_cost, spread(2, 100))
    uneven = max(int(trips), 0) * (draw.random() < 0.2)
    numbers = max(int(trips) - uneven // 2, 1), 2 ** draw.randint(8, 14), 2 ** draw.randint(11, 21)
    settings = ", ".join(map(str, (*numbers, draw.choice((4, 8, 12, 16, 20, 32)), uneven)))
    call = f"kernel{number}<<<{blocks}, {32 * warps}, {1024 * shared_kib}>>>"
    warming = f"cudaMemset(in, 0, {2 ** draw.randint(18, 22)}); " * (draw.random() < 0.5)
    return f"cudaMemset(other, 0, 4 * WORDS); {warming}{call}(out, in, {{{settings}}});"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--kernels", type=int, default=80)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--plain", action="store_true", help="one phase each, as in a microbenchmark"
    )
    options = parser.parse_args()
    draw = random.Random(options.seed)
    kernels = [kernel(number, draw, options.plain) for number in range(options.kernels)]
    launches = "\n  ".join(each for _, own in kernels for each in own)
    sources = "".join(source for source, _ in kernels)
    write_text(options.out, HEAD + sources + MAIN.format(launches=launches))


if __name__ == "__main__":
    main()
