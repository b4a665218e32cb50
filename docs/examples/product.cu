// Multiplies two square matrices through tiles in shared memory. Usage: product [SIZE]
#include <cstdio>
#include <cstdlib>
#include <vector>

#ifndef TILE
#define TILE 16
#endif

__global__ void product(float* c, const float* a, const float* b, int n) {
  __shared__ float rows[TILE][TILE], columns[TILE][TILE];
  int i = blockIdx.y * TILE + threadIdx.y, j = blockIdx.x * TILE + threadIdx.x;
  float total = 0;
  for (int first = 0; first < n; first += TILE) {
    rows[threadIdx.y][threadIdx.x] = a[i * n + first + threadIdx.x];
    columns[threadIdx.y][threadIdx.x] = b[(first + threadIdx.y) * n + j];
    __syncthreads();
    for (int k = 0; k < TILE; k++) total += rows[threadIdx.y][k] * columns[k][threadIdx.x];
    __syncthreads();
  }
  c[i * n + j] = total;
}

int main(int count, char** words) {
  int n = (count > 1 ? atoi(words[1]) : 512) / TILE * TILE;
  std::vector<float> a(n * n), b(n * n), c(n * n);
  for (int i = 0; i < n * n; i++) a[i] = rand() % 4, b[i] = rand() % 4;

  size_t bytes = a.size() * sizeof(float);
  float *left, *right, *result, ms;
  cudaMalloc(&left, bytes);
  cudaMalloc(&right, bytes);
  cudaMalloc(&result, bytes);
  cudaMemcpy(left, a.data(), bytes, cudaMemcpyHostToDevice);
  cudaMemcpy(right, b.data(), bytes, cudaMemcpyHostToDevice);

  cudaEvent_t before, after;
  cudaEventCreate(&before);
  cudaEventCreate(&after);
  cudaEventRecord(before);
  product<<<dim3(n / TILE, n / TILE), dim3(TILE, TILE)>>>(result, left, right, n);
  cudaEventRecord(after);
  cudaMemcpy(c.data(), result, bytes, cudaMemcpyDeviceToHost);
  cudaEventElapsedTime(&ms, before, after);

  bool correct = true;
  for (int i = 0; i < n; i++) {
    float total = 0;
    for (int k = 0; k < n; k++) total += a[i * n + k] * b[k * n + i];
    correct &= c[i * n + i] == total;
  }
  printf("%d x %d: %.1f us, %.0f GFLOP/s, %s\n", n, n, 1e3 * ms, 2e-6 * n * n * n / ms,
         correct ? "correct" : "wrong");
  return !correct;
}
