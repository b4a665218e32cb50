// Hopper's asynchronous units, written in PTX.
#define DEVICE __device__ __forceinline__

DEVICE unsigned shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

DEVICE unsigned in_block(unsigned address, unsigned rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

DEVICE unsigned own_rank() {
  unsigned rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

DEVICE void meet_cluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

struct Barrier {
  unsigned long long word;

  DEVICE void start(int count) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared(this)), "r"(count));
  }
  DEVICE void arrive() {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared(this)) : "memory");
  }
  DEVICE void arrive_at(unsigned rank) {
    asm volatile("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];"
                 ::"r"(in_block(shared(this), rank)) : "memory");
  }
  DEVICE void expect(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                 ::"r"(shared(this)), "r"(bytes) : "memory");
  }
  DEVICE bool is_over(int parity) {
    int over;
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2;"
                 "selp.b32 %0, 1, 0, p; }" : "=r"(over) : "r"(shared(this)), "r"(parity) : "memory");
    return over;
  }
  DEVICE void wait(int parity) { while (!is_over(parity)); }
};

constexpr int TILE = 1024, TILE_BYTES = 4 * TILE;

DEVICE void fetch(float* to, const float* from, Barrier& full) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
               ::"r"(shared(to)), "l"(from), "r"(TILE_BYTES), "r"(shared(&full)) : "memory");
}

DEVICE float digest(const float* tile, float total) {
#pragma unroll
  for (int i = 0; i < TILE; i += 128) total = __sinf(total) + tile[i + threadIdx.x];
  return total;
}

// Four warps consume tiles, and a fifth fetches them.
template <int STAGES> __global__ void pipeline(float* out, const float* in, int tiles) {
  __shared__ alignas(128) float stages[STAGES][TILE];
  __shared__ Barrier full[STAGES], empty[STAGES];
  if (threadIdx.x == 0)
    for (int s = 0; s < STAGES; s++) full[s].start(1), empty[s].start(128);
  __syncthreads();
  if (threadIdx.x == 128) {
#pragma unroll 1
    for (int t = 0; t < tiles; t++) {
      empty[t % STAGES].wait(t / STAGES & 1 ^ 1);
      full[t % STAGES].expect(TILE_BYTES);
      fetch(stages[t % STAGES], in + (blockIdx.x * tiles + t) * TILE, full[t % STAGES]);
    }
  } else if (threadIdx.x < 128) {
    float total = 0;
#pragma unroll 1
    for (int t = 0; t < tiles; t++) {
      full[t % STAGES].wait(t / STAGES & 1);
      total = digest(stages[t % STAGES], total);
      empty[t % STAGES].arrive();
    }
    out[blockIdx.x * 128 + threadIdx.x] = total;
  }
}

// The same in rounds, each of which ends with many stores that take little time.
__global__ void persistent(volatile float* out, const float* in, int rounds, int tiles) {
  __shared__ alignas(128) float stage[TILE];
  __shared__ Barrier full, empty;
  if (threadIdx.x == 0) full.start(1), empty.start(128);
  __syncthreads();
  if (threadIdx.x > 128) return;
#pragma unroll 1
  for (int round = 0; round < rounds; round++) {
    float total = 0;
#pragma unroll 1
    for (int t = round * tiles; t < (round + 1) * tiles; t++) {
      if (threadIdx.x == 128) {
        empty.wait(t & 1 ^ 1);
        full.expect(TILE_BYTES);
        fetch(stage, in + (blockIdx.x * rounds * tiles + t) * TILE, full);
      } else {
        full.wait(t & 1);
        total += stage[threadIdx.x];
        empty.arrive();
      }
    }
#pragma unroll
    for (int i = 0; i < 64; i++)
      if (threadIdx.x % 32 == 0 && threadIdx.x < 128) out[blockIdx.x * 128 + threadIdx.x] = total + i;
  }
}

// The blocks of a cluster, which lie along y, take turns to fetch a tile for both.
__global__ void __cluster_dims__(1, 2, 1) multicast(float* out, const float* in, int tiles) {
  __shared__ alignas(128) float stage[TILE];
  __shared__ Barrier full, empty;
  if (threadIdx.x == 0) full.start(1), empty.start(2);
  meet_cluster();
  float total = blockIdx.y;
  for (int t = 0; t < tiles; t++) {
    if (threadIdx.x == 0) {
      empty.wait(t & 1 ^ 1);
      full.expect(TILE_BYTES);
      if (t % 2 == own_rank())
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                     ".multicast::cluster [%0], [%1], %2, [%3], %4;"
                     ::"r"(shared(stage)), "l"(in + (blockIdx.x * tiles + t) * TILE), "r"(TILE_BYTES),
                     "r"(shared(&full)), "h"((short)3) : "memory");
    }
    __syncwarp();
    full.wait(t & 1);
    total = digest(stage, total);
    __syncthreads();
    if (threadIdx.x < 2) empty.arrive_at(threadIdx.x);
  }
  out[(blockIdx.x * 2 + blockIdx.y) * 128 + threadIdx.x] = total;
  meet_cluster();
}

// Each block hands its words to the next of its cluster, in four ways, and adds up what it got.
__global__ void __cluster_dims__(4, 1, 1) ring(int* out, int* sums) {
  __shared__ alignas(128) int own[32], copied[32], stored[32], counts[32];
  __shared__ Barrier full;
  unsigned lane = threadIdx.x, next = (own_rank() + 1) % 4, bar = in_block(shared(&full), next);
  own[lane] = blockIdx.x * 32 + lane, counts[lane] = 0;
  if (lane == 0) full.start(1), full.expect(256);
  meet_cluster();
  int read = ((int*)__cluster_map_shared_rank(own, (own_rank() + 3) % 4))[lane];
  atomicAdd((int*)__cluster_map_shared_rank(counts, next) + lane, own[lane]);
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.s32 [%0], %1, [%2];"
               ::"r"(in_block(shared(stored + lane), next)), "r"(own[lane]), "r"(bar) : "memory");
  if (lane == 0)
    asm volatile("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes"
                 " [%0], [%1], 128, [%2];"
                 ::"r"(in_block(shared(copied), next)), "r"(shared(own)), "r"(bar) : "memory");
  full.wait(0);
  meet_cluster();
  own[lane] = read + copied[lane] + stored[lane] + counts[lane];
  __syncthreads();
  if (lane == 0)
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%2], 128;"
                 "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.s32 [%1], [%2], 128;"
                 "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                 ::"l"(out + blockIdx.x * 32), "l"(sums), "r"(shared(own)) : "memory");
}

// Plain asynchronous copies arrive at an mbarrier, for which a first try is allowed to fail.
__global__ void copies(float* out, const float* in) {
  __shared__ float stage[64];
  __shared__ Barrier full;
  if (threadIdx.x == 0) full.start(64);
  __syncthreads();
  bool was_early = full.is_over(0);
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;"
               "cp.async.mbarrier.arrive.noinc.shared.b64 [%2];"
               ::"r"(shared(stage + threadIdx.x)), "l"(in + threadIdx.x), "r"(shared(&full)) : "memory");
  full.wait(0);
  out[threadIdx.x] = was_early ? -1 : stage[63 - threadIdx.x];
}

__global__ void short_of_bytes(const float* in) {
  __shared__ alignas(128) float stage[TILE];
  __shared__ Barrier full;
  if (threadIdx.x == 0) full.start(1), full.expect(2 * TILE_BYTES), fetch(stage, in, full);
  __syncthreads();
  if (threadIdx.x >= 32) full.wait(0);
}

__global__ void __cluster_dims__(2, 1, 1) too_late() {
  __shared__ Barrier bar;
  if (threadIdx.x == 0) bar.start(1);
  if (blockIdx.x == 1) bar.arrive_at(0), *(int*)__cluster_map_shared_rank(&bar, 0) = 1;
}
