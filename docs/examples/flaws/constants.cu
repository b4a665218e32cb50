// Constants without an f make a polynomial FP64. The fix adds it.
__global__ void constants(float* values) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float x = values[i];
  values[i] = FIXED ? (0.3f * x + 0.2f) * x + 0.1f : (0.3 * x + 0.2) * x + 0.1;  // flaw
}
