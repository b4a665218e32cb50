// A runtime with no GPU behind it, as far as `remedies upload` needs one. It counts its uploads.
#include <cstdio>
#include <cstdlib>
#include <cstring>

static int uploads;

extern "C" {
int cudaMalloc(void** out, size_t size) { return *out = calloc(size, 1), 0; }
int cudaMemcpyAsync(void* to, void* from, size_t size, int kind) {
  return uploads += kind == 1, memcpy(to, from, size), 0;
}
int cudaMemcpy(void* to, void* from, size_t size, int kind) { return cudaMemcpyAsync(to, from, size, kind); }
int cudaPointerGetAttributes(int* type, void*) { return *type = 0; }
int cudaDeviceGetAttribute(int* value) { return *value = 0; }
int cudaEventCreateWithFlags(void** event) { return *event = event, 0; }
#define SUCCEEDS(name) int name() { return 0; }
SUCCEEDS(cudaMemset) SUCCEEDS(cudaEventRecord) SUCCEEDS(cudaEventSynchronize) SUCCEEDS(cudaGetDevice)
SUCCEEDS(cudaGetDeviceCount) SUCCEEDS(cudaPeekAtLastError) SUCCEEDS(__cudaRegisterFatBinary) SUCCEEDS(__cudaRegisterFatBinaryEnd)
SUCCEEDS(__cudaRegisterFunction) SUCCEEDS(__cudaPushCallConfiguration) SUCCEEDS(__cudaGetKernel)
SUCCEEDS(__cudaPopCallConfiguration) SUCCEEDS(__cudaLaunchKernel)
void __cudaUnregisterFatBinary() {
  if (FILE* file = fopen(getenv("UPLOADS"), "w")) fprintf(file, "%d", uploads), fclose(file);
}
}
