// Each step wraps an index around a ring. The fix masks it.
__global__ void ring(unsigned* at, unsigned size) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned own = at[i];
  for (int step = 0; step < 24; ++step)
    own = FIXED ? (own * 5 + step) & (size - 1) : (own * 5 + step) % size;  // flaw
  at[i] = own;
}
