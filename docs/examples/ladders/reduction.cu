// The sum of an array, from STEP 0 to 3. Usage: reduction [VALUES]
#include <cstdlib>
#include <vector>

constexpr int THREADS = 256, EACH = STEP < 2 ? 1 : 16;

__device__ void add_block(float value, float* total) {
  __shared__ float part[THREADS];
  part[threadIdx.x] = value;
  __syncthreads();
  for (int gap = THREADS / 2; gap; gap /= 2) {
    if (threadIdx.x < gap) part[threadIdx.x] += part[threadIdx.x + gap];
    __syncthreads();
  }
  if (threadIdx.x == 0) atomicAdd(total, part[0]);
}

__global__ void sum(const float* values, float* total, int n) {
  int first = blockIdx.x * THREADS + threadIdx.x, stride = gridDim.x * THREADS;
  float own = 0;
#if STEP == 0  // an atomic for each value
  atomicAdd(total, values[first]);
  return;
#elif STEP == 1  // a tree in each block
  own = values[first];
#elif STEP == 2  // many values for each thread
#pragma unroll 1
  for (int i = first; i < n; i += stride) own += values[i];
#else  // as vectors
#pragma unroll 1
  for (int i = first; i < n / 4; i += stride) {
    float4 four = reinterpret_cast<const float4*>(values)[i];
    own += four.x + four.y + four.z + four.w;
  }
#endif
  add_block(own, total);
}

int main(int count, char** words) {
  int n = count > 1 ? atoi(words[1]) : 1 << 22;
  std::vector<float> values(n);
  float *input, *total, found, expected = 0;
  for (float& each : values) expected += each = rand() % 3;
  cudaMalloc(&input, 4 * n), cudaMalloc(&total, 4), cudaMemset(total, 0, 4);
  cudaMemcpy(input, values.data(), 4 * n, cudaMemcpyHostToDevice);
  sum<<<n / THREADS / EACH, THREADS>>>(input, total, n);
  cudaMemcpy(&found, total, 4, cudaMemcpyDeviceToHost);
  return found != expected;
}
