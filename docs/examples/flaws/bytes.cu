// A thread changes one byte. The fix gives it four, as a vector.
__global__ void bytes(const unsigned char* in, unsigned char* out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
#if FIXED
  uchar4 own = reinterpret_cast<const uchar4*>(in)[i];
  reinterpret_cast<uchar4*>(out)[i] = make_uchar4(own.x / 2, own.y / 2, own.z / 2, own.w / 2);
#else
  out[i] = in[i] / 2;  // flaw
#endif
}
