// Usage: sizes NAME BLOCKS TURNS LAUNCHES. Prints the sum of the results.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <vector>

constexpr int THREADS = 128;

__global__ void count(int* totals, const int* steps, int turns, int slope) {
  int i = blockIdx.x * THREADS + threadIdx.x, total = 0;
  if (slope) turns = turns * (blockIdx.x + 1) / gridDim.x;
#pragma unroll 1
  for (int turn = 0; turn < turns; turn++) total += steps[(i + turn * THREADS) % 4096];
  totals[i] += total;
}

// Reads its block's row twice, as a softmax does.
__global__ void twice(int* totals, const int* rows, int turns) {
  const int* row = rows + blockIdx.x * turns * THREADS + threadIdx.x;
  int most = 0, total = 0;
#pragma unroll 1
  for (int turn = 0; turn < turns; turn++) most = max(most, row[turn * THREADS]);
#pragma unroll 1
  for (int turn = 0; turn < turns; turn++) total += row[turn * THREADS] == most;
  totals[blockIdx.x * THREADS + threadIdx.x] = total;
}

// Each block sums a column, and stores one word.
__global__ void sum(int* totals, const int* rows, int turns) {
  int total = 0;
  for (int turn = 0; turn < turns; turn++)
    total += rows[(turn * THREADS + threadIdx.x) * gridDim.x + blockIdx.x];
  if (__syncthreads_or(total) || threadIdx.x == 0) totals[blockIdx.x] = total;
}

// All threads start, and ever fewer go on: whole warps end, or else each warp's last lanes.
__global__ void fade(int* totals, int* rows, int turns, int is_by_warp) {
  int i = blockIdx.x * THREADS + threadIdx.x, place = is_by_warp ? threadIdx.x / 32 * 8 : i % 32;
  float total = i;
#pragma unroll 1
  for (int turn = 0; turn < turns; turn++) {
    if (place * turns < 32 * (turns - turn)) {
      if (!is_by_warp) rows[i * 32] = turn;
      for (int step = 0; step < 16 * is_by_warp; step++) total = __sinf(total);
    }
    __syncthreads();
  }
  totals[i] = total > 2;
}

int main(int, char** words) {
  int blocks = atoi(words[2]), turns = atoi(words[3]), launches = atoi(words[4]), *totals, *steps;
  std::vector<int> host(blocks * THREADS), ones(4096, 1);
  cudaMalloc(&totals, 4 * host.size());
  cudaMalloc(&steps, 4 * ones.size());
  cudaMemset(totals, 0, 4 * host.size());
  cudaMemcpy(steps, ones.data(), 4 * ones.size(), cudaMemcpyHostToDevice);
  if (!strcmp(words[1], "mapped")) {
    int* pinned;
    cudaMallocHost(&pinned, 4 * host.size() * turns);
    cudaMalloc(&steps, 4 * host.size() * turns);
    for (int* rows : {steps, steps, pinned}) twice<<<blocks, THREADS>>>(totals, rows, turns);
  } else if (!launches) {
    cudaMalloc(&steps, 4 * host.size() * turns);
    if (strncmp(words[1], "fewer", 5))
      (strcmp(words[1], "sum") ? twice : sum)<<<blocks, THREADS>>>(totals, steps, turns);
    else
      fade<<<blocks, THREADS>>>(totals, steps, turns, !strcmp(words[1], "fewer_warps"));
  }
  for (int launch = 1; launch <= launches; launch++) {
    int own_turns = strcmp(words[1], "growing") ? turns : turns * launch;
    count<<<blocks, THREADS>>>(totals, steps, own_turns, !strcmp(words[1], "triangle"));
  }
  cudaMemcpy(host.data(), totals, 4 * host.size(), cudaMemcpyDeviceToHost);
  printf("%lld\n", std::accumulate(host.begin(), host.end(), 0ll));
}
