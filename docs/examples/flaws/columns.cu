// A thread waits for each load before it makes the next. The fix unrolls the loop.
__global__ void columns(const float* matrix, float* sums, int rows, int width) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float total = 0;
#pragma unroll(FIXED ? 4 : 1)
  for (int row = 0; row < rows; ++row)
    total += matrix[row * width + i];  // flaw
  sums[i] = total;
}
