// A blur of rows that wrap around, from STEP 0 to 3. Usage: blur [SIZE]
#include <cstdlib>
#include <vector>

constexpr int RADIUS = 4, THREADS = 256, EACH = STEP < 3 ? 1 : 4;

__global__ void blur(float* __restrict__ out, const float* __restrict__ in, int n) {
  int row = blockIdx.y;
#pragma unroll
  for (int e = 0; e < EACH; e++) {  // step 3 gives a thread four pixels
    int column = (blockIdx.x * EACH + e) * THREADS + threadIdx.x;
    float total = 0;
#pragma unroll
    for (int k = -RADIUS; k <= RADIUS; k++) {
      int at = STEP < 2 ? (column + k + n) % n : (column + k) & (n - 1);  // step 2 masks
      if (STEP < 1) total += in[row * n + at] * 0.1;
      else total += in[row * n + at] * 0.1f;  // step 1 stays in FP32
    }
    out[row * n + column] = total;
  }
}

int main(int count, char** words) {
  int n = count > 1 ? atoi(words[1]) : 1024;
  std::vector<float> image(n * n, 1);
  float *in, *out;
  cudaMalloc(&in, 4 * n * n), cudaMalloc(&out, 4 * n * n);
  cudaMemcpy(in, image.data(), 4 * n * n, cudaMemcpyHostToDevice);
  blur<<<dim3(n / THREADS / EACH, n), THREADS>>>(out, in, n);
  cudaMemcpy(image.data(), out, 4 * n * n, cudaMemcpyDeviceToHost);
  for (float each : image)
    if (each < 0.89f || each > 0.91f) return 1;
}
