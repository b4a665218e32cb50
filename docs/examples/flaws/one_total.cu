// Every thread adds to one word. The fix adds up a block's values first.
__global__ void one_total(const float* values, float* total) {
  float own = values[blockIdx.x * blockDim.x + threadIdx.x];
  if (FIXED) {
    __shared__ float parts[8];
    for (int gap = 16; gap; gap /= 2) own += __shfl_down_sync(~0u, own, gap);
    if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = own;
    __syncthreads();
    if (threadIdx.x) return;
    for (int warp = 1; warp < 8; ++warp) own += parts[warp];
  }
  atomicAdd(total, own);  // flaw
}
