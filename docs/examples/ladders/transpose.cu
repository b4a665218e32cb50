// The transpose of a square matrix, from STEP 0 to 3. Usage: transpose [SIZE]
#include <cstdlib>
#include <vector>

constexpr int TILE = 16, EACH = STEP < 2 ? 1 : 4;

__global__ void transpose(float* out, const float* in, int n) {
  int x = threadIdx.x, y = threadIdx.y, left = blockIdx.x * TILE * EACH, top = blockIdx.y * TILE;
#if STEP == 0
  out[(left + x) * n + top + y] = in[(top + y) * n + left + x];
#else  // through a tile, then four for each block, and then padded ones
  __shared__ float tiles[EACH][TILE][TILE + 2 * (STEP > 2)];
  for (int k = 0; k < EACH; k++) tiles[k][y][x] = in[(top + y) * n + left + k * TILE + x];
  __syncthreads();
  for (int k = 0; k < EACH; k++) out[(left + k * TILE + y) * n + top + x] = tiles[k][x][y];
#endif
}

int main(int count, char** words) {
  int n = count > 1 ? atoi(words[1]) : 2048;
  std::vector<float> a(n * n), b(n * n);
  for (int i = 0; i < n * n; i++) a[i] = i;
  float *in, *out;
  cudaMalloc(&in, 4 * n * n), cudaMalloc(&out, 4 * n * n);
  cudaMemcpy(in, a.data(), 4 * n * n, cudaMemcpyHostToDevice);
  transpose<<<dim3(n / TILE / EACH, n / TILE), dim3(TILE, TILE)>>>(out, in, n);
  cudaMemcpy(b.data(), out, 4 * n * n, cudaMemcpyDeviceToHost);
  for (int i = 0; i < n * n; i++)
    if (b[i] != a[i % n * n + i / n]) return 1;
}
