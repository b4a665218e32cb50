// The product of two square matrices, from STEP 0 to 3. Usage: sgemm [SIZE]
#include <cstdlib>
#include <vector>

#ifndef EACH  // a thread has EACH x EACH outputs
#define EACH (STEP < 3 ? 1 : 4)
#endif
constexpr int SIDE = 16, TILE = SIDE * EACH;

__global__ void product(float* c, const float* a, const float* b, int n) {
  int x = threadIdx.x, y = threadIdx.y, left = blockIdx.x * TILE, top = blockIdx.y * TILE;
#if STEP < 2  // neighbouring threads take neighbouring rows, and then columns
  int i = top + (STEP ? y : x), j = left + (STEP ? x : y);
  float total = 0;
  for (int k = 0; k < n; k++) total += a[i * n + k] * b[k * n + j];
  c[i * n + j] = total;
#else  // tiles in shared memory, and then in registers
  __shared__ float rows[TILE][SIDE], columns[SIDE][TILE];
  float totals[EACH][EACH] = {};
  for (int first = 0; first < n; first += SIDE) {
    for (int e = 0; e < EACH; e++) {
      rows[y + e * SIDE][x] = a[(top + y + e * SIDE) * n + first + x];
      columns[y][x + e * SIDE] = b[(first + y) * n + left + x + e * SIDE];
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < SIDE; k++)
      for (int i = 0; i < EACH; i++)
        for (int j = 0; j < EACH; j++)
          totals[i][j] += rows[y + i * SIDE][k] * columns[k][x + j * SIDE];
    __syncthreads();
  }
  for (int i = 0; i < EACH; i++)
    for (int j = 0; j < EACH; j++) c[(top + y + i * SIDE) * n + left + x + j * SIDE] = totals[i][j];
#endif
}

int main(int count, char** words) {
  int n = count > 1 ? atoi(words[1]) : 768;
  std::vector<float> a(n * n), b(n * n), c(n * n);
  for (int i = 0; i < n * n; i++) a[i] = rand() % 4, b[i] = rand() % 4;
  float *left, *right, *result;
  cudaMalloc(&left, 4 * n * n), cudaMalloc(&right, 4 * n * n), cudaMalloc(&result, 4 * n * n);
  cudaMemcpy(left, a.data(), 4 * n * n, cudaMemcpyHostToDevice);
  cudaMemcpy(right, b.data(), 4 * n * n, cudaMemcpyHostToDevice);
  product<<<dim3(n / TILE, n / TILE), dim3(SIDE, SIDE)>>>(result, left, right, n);
  cudaMemcpy(c.data(), result, 4 * n * n, cudaMemcpyDeviceToHost);
  for (int i = 0; i < n; i++)
    for (int k = 0; k < n; k++) c[i * n + i] -= a[i * n + k] * b[k * n + i];
  for (int i = 0; i < n; i++)
    if (c[i * n + i]) return 1;
}
