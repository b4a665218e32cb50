// Kernels with little left to gain, chosen by KERNEL. Their results are not checked.
#include <cub/cub.cuh>
#include <cuda_fp16.h>

constexpr int N = 1 << 23;

__device__ int thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ float warp_sum(float own) {
  for (int gap = 16; gap; gap /= 2) own += __shfl_xor_sync(~0u, own, gap);
  return own;
}

__global__ void triad(float4* __restrict__ a, const float4* __restrict__ b) {
  float4 x = b[thread()], y = b[thread() + N / 4];
  a[thread()] = {x.x + 3 * y.x, x.y + 3 * y.y, x.z + 3 * y.z, x.w + 3 * y.w};
}

__global__ void dot(float* total, const float4* __restrict__ a) {
  float own = 0;
#pragma unroll 4
  for (int i = thread(); i < N / 4; i += gridDim.x * blockDim.x) {
    float4 x = a[i], y = a[i + N / 4];
    own += x.x * y.x + x.y * y.y + x.z * y.z + x.w * y.w;
  }
  own = cub::BlockReduce<float, 256>().Sum(own);
  if (threadIdx.x == 0) atomicAdd(total, own);
}

__global__ void transpose(float* __restrict__ out, const float* __restrict__ in) {
  __shared__ float tile[32][33];
  int x = threadIdx.x, y = threadIdx.y, left = blockIdx.x * 32, top = blockIdx.y * 32;
  for (int k = 0; k < 32; k += 8) tile[y + k][x] = in[(top + y + k) * 2048 + left + x];
  __syncthreads();
  for (int k = 0; k < 32; k += 8) out[(left + y + k) * 2048 + top + x] = tile[x][y + k];
}

// C = A' B, with 8 x 8 outputs for each thread.
__global__ void __launch_bounds__(256, 2) sgemm(float4* c, const float4* a, const float4* b) {
  __shared__ float4 left[8][32], right[8][32];
  int x = threadIdx.x % 16, y = threadIdx.x / 16, row = threadIdx.x / 32, at = threadIdx.x % 32;
  float totals[8][8] = {};
  a += (row * gridDim.y + blockIdx.y) * 32 + at, b += (row * gridDim.x + blockIdx.x) * 32 + at;
  float4 next_a = *a, next_b = *b;
  for (int first = 0; first < 256; first += 8) {
    left[row][at] = next_a, right[row][at] = next_b;
    __syncthreads();
    next_a = *(a += gridDim.y * 256), next_b = *(b += gridDim.x * 256);
#pragma unroll
    for (int k = 0; k < 8; k++) {
      float4 p[] = {left[k][y], left[k][y + 16]}, q[] = {right[k][x], right[k][x + 16]};
      for (int i = 0; i < 8; i++)
        for (int j = 0; j < 8; j++) totals[i][j] += ((float*)p)[i] * ((float*)q)[j];
    }
    __syncthreads();
  }
  c += ((blockIdx.y * 128 + y * 4) * gridDim.x + blockIdx.x) * 32 + x;
  for (int i = 0; i < 8; i++)
    for (int j = 0; j < 2; j++)
      c[(i % 4 + i / 4 * 64) * gridDim.x * 32 + j * 16] = ((float4*)totals[i])[j];
}

__global__ void softmax(float4* __restrict__ out, const float4* __restrict__ in) {
  int first = thread() / 32 * 128 + threadIdx.x % 32;
  float4 own[4];
  float *values = (float*)own, total = 0;
  for (int k = 0; k < 4; k++) own[k] = in[first + 32 * k];
  for (int k = 0; k < 16; k++) total += values[k] = __expf(values[k]);
  total = __frcp_rn(warp_sum(total));
  for (int k = 0; k < 16; k++) values[k] *= total;
  for (int k = 0; k < 4; k++) out[first + 32 * k] = own[k];
}

__global__ void bodies(float4* pulls, const float4* places) {
  __shared__ float4 tile[256];
  float4 own[] = {places[2 * thread()], places[2 * thread() + 1]}, pull[2] = {};
  for (int first = 0; first < 512; first += 256) {
    tile[threadIdx.x] = places[first + threadIdx.x];
    __syncthreads();
#pragma unroll 8
    for (int j = 0; j < 256; j++)
      for (int i = 0; i < 2; i++) {
        float x = tile[j].x - own[i].x, y = tile[j].y - own[i].y, z = tile[j].z - own[i].z;
        float near = rsqrtf(x * x + y * y + z * z + 0.01f), force = tile[j].w * near * near * near;
        pull[i].x += force * x, pull[i].y += force * y, pull[i].z += force * z;
      }
    __syncthreads();
  }
  pulls[2 * thread()] = pull[0], pulls[2 * thread() + 1] = pull[1];
}

__global__ void stencil(float* __restrict__ out, const float* __restrict__ in) {
  int at = (blockIdx.y * 16 + 1) * 4096 + thread();
  float above = in[at - 4096], own = in[at];
#pragma unroll
  for (int row = 0; row < 16; row++, at += 4096) {
    float below = in[at + 4096];
    out[at] = 0.2f * (above + own + below + in[at - 1] + in[at + 1]);
    above = own, own = below;
  }
}

__global__ void scan(int4* __restrict__ out, const int4* __restrict__ in) {
  int4 own = in[thread()];
  cub::BlockScan<int, 256, cub::BLOCK_SCAN_WARP_SCANS>().ExclusiveSum((int(&)[4])own, (int(&)[4])own);
  out[thread()] = own;
}

__global__ void series(double* values) {
  double x = values[thread()], totals[4] = {x, x + 1, x + 2, x + 3};
  for (int term = 0; term < 64; term++)
    for (double& each : totals) each = each * x + 0.5;
  values[thread()] = totals[0] + totals[1] + totals[2] + totals[3];
}

__global__ void gemv(float* out, const uint4* __restrict__ weights, const uint4* __restrict__ in) {
  float total = 0;
#pragma unroll
  for (int k = threadIdx.x % 32, turn = 0; turn < 8; turn++, k += 32) {
    uint4 w = weights[thread() / 32 * 256 + k], x = in[k];
    half2 part = {};
    for (int i = 0; i < 4; i++) part = __hfma2(((half2*)&w)[i], ((half2*)&x)[i], part);
    total += __half2float(part.x + part.y);
  }
  total = warp_sum(total);
  if (threadIdx.x % 32 == 0) out[thread() / 32] = total;
}

int main() {
  cudaDeviceProp card;
  cudaGetDeviceProperties(&card, 0);
  int sms = card.multiProcessorCount;
  float *out, *in;
  cudaMalloc(&out, 8 * N), cudaMalloc(&in, 12 * N);
  auto *out4 = (float4*)out, *in4 = (float4*)in;
  if (KERNEL == 0) triad<<<N / 1024, 256>>>(out4, in4);
  if (KERNEL == 1) dot<<<4 * sms, 256>>>(out, in4);
  if (KERNEL == 2) transpose<<<dim3(64, 64), dim3(32, 8)>>>(out, in);
  if (KERNEL == 3) sgemm<<<dim3(sms / 2, 4), 256>>>(out4, in4, in4 + N / 4);
  if (KERNEL == 4) softmax<<<N / 4096, 256>>>(out4, in4);
  if (KERNEL == 5) bodies<<<2 * sms, 256>>>(out4, in4);
  if (KERNEL == 6) stencil<<<dim3(16, 128), 256>>>(out, in + 32);
  if (KERNEL == 7) scan<<<N / 1024, 256>>>((int4*)out, (int4*)in);
  if (KERNEL == 8) series<<<16 * sms, 256>>>((double*)in);
  if (KERNEL == 9) gemv<<<1024, 256>>>(out, (uint4*)in, (uint4*)(in + 2 * N));
}
