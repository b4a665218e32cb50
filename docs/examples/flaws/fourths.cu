// One lane in four refines its value, under a predicate. The fix gives those items to whole warps.
__global__ void fourths(float* values, int rounds) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  bool refines = FIXED ? threadIdx.x < blockDim.x / 4 : threadIdx.x % 4 == 0;
  float x = values[i], y = x;
  for (int round = 0; round < rounds && (refines || !FIXED); ++round)
    asm volatile("{.reg .pred p; setp.ne.s32 p, %2, 0; @p fma.rn.f32 %0, %0, %0, %1; @p ex2.approx.ftz.f32 %1, %0;}" : "+f"(x), "+f"(y) : "r"(+refines));  // flaw
  values[i] = x + y;
}
