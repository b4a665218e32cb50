// Loops with waste, and with waits and uploads that must stay. Usage: remedies CASE [VARIANT]
#include <unistd.h>

#include <cassert>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

constexpr int N = 1 << 16, STEPS = 20, BYTES = 4 * N;
int *total, *table, variant;
std::vector<int> host(N, 1);

__global__ void add(int* to, const int* from) { to[threadIdx.x] += from[threadIdx.x]; }
__global__ void linger(int* word) { for (int i = 0; i < 400;) i = atomicAdd(word, 1) % 400 + 1; }
__global__ void check(bool holds) { assert(holds); }
__global__ void scale(int* values) { values[threadIdx.x] *= 3; }
__global__ void through(int** to, const int* from) { **to = *from; }
__global__ void count_down(int* left, int* goes_on) { *goes_on = --*left > 0; }

void print_total() {
  cudaMemcpy(host.data(), total, 4, cudaMemcpyDeviceToHost);
  printf("total %d\n", host[0]);
}

void work() {
  add<<<1, 32>>>(total, table);
  linger<<<1, 1>>>(total + 64);
}

// The host reads a flag after each wait: from a copy, or with variant 1 from mapped memory.
void flag() {
  int *goes_on, left = STEPS, turns = 0;
  cudaMallocHost(&goes_on, 4);
  cudaMemcpy(total, &left, 4, cudaMemcpyHostToDevice);
  do {
    *goes_on = 0;
    count_down<<<1, 1>>>(total, variant ? goes_on : table);
    if (!variant) cudaMemcpyAsync(goes_on, table, 4, cudaMemcpyDeviceToHost);
    cudaDeviceSynchronize();
  } while (turns++, *goes_on);
  printf("%d turns\n", turns);
}

// With variant 1 the data changes once, with 2 a kernel overwrites it, and with 3 it always changes.
void upload() {
  for (int step = 0; step < STEPS; step++) {
    if (variant == 3 || (variant == 1 && step == 7)) host[0] += 100;
    cudaMemcpy(table, host.data(), BYTES, cudaMemcpyHostToDevice);
    if (variant == 2) scale<<<1, 32>>>(table);
    work();
  }
  print_total();
}

// With no variant nothing is pending at the wait. Each other one needs it in its own way.
void paths() {
  int *seen, **pointer, sum = 0;
  cudaStream_t other;
  cudaMallocHost(&seen, 4), cudaMalloc(&pointer, 8), *seen = 0;
  cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
  if (variant == 3) cudaMemcpy(pointer, &seen, 8, cudaMemcpyHostToDevice);
  for (int step = 0; step < STEPS; step++) {
    work();
    if (variant == 1) cudaMemcpyAsync(seen, total, 4, cudaMemcpyDeviceToHost);
    if (variant == 2) add<<<1, 1>>>(seen, total);
    if (variant == 3) through<<<1, 1>>>(pointer, total);
    cudaDeviceSynchronize();
    if (variant == 4) sum += cudaStreamQuery(0);
    if (variant == 5) scale<<<1, 32, 0, other>>>(total), cudaStreamSynchronize(other);
    sum += *seen;
  }
  printf("sum %d\n", sum);
  print_total();
}

// The result goes straight to a system call, which with variant 1 no library sees.
void written() {
  char* text;
  cudaMallocHost(&text, 8192);
  for (int step = 0; step < 3; step++) {
    work();
    cudaDeviceSynchronize();
    cudaMemset(table, 'a' + step, 8192);
    cudaMemcpyAsync(text, table, 8192, cudaMemcpyDeviceToHost);
    cudaStreamSynchronize(0);
    variant ? syscall(1, 1, text + 4096, 4) : write(1, text + 4096, 4);
  }
}

// A second thread reads what the first has waited for, in a stream that nothing else orders.
void threads() {
  for (int step = 0; step < STEPS; step++) {
    int* scratch;
    cudaMalloc(&scratch, BYTES);
    work();
    cudaDeviceSynchronize();
    if (step > STEPS / 2)
      std::thread([&] { printf("%d\n", cudaStreamQuery(0)), cudaFree(scratch), print_total(); }).join();
    else
      cudaFree(scratch);
  }
}

// The first download is never read, and the second only after other work.
void late() {
  char *unread, *read;
  cudaMallocHost(&unread, BYTES), cudaMallocHost(&read, BYTES);
  for (int step = 0; step < STEPS; step++) {
    work();
    cudaMemcpy(unread, table, BYTES, cudaMemcpyDeviceToHost);
    usleep(200);
    cudaMemcpyAsync(read, total, BYTES, cudaMemcpyDeviceToHost);
    cudaStreamSynchronize(0);
    usleep(200);
    printf("%d\n", read[0]);
  }
}

void timed() {
  auto start = std::chrono::steady_clock::now();
  for (int step = 0; step < STEPS; step++) work(), cudaDeviceSynchronize();
  std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - start;
  srand(time(nullptr));
  printf("%.1f us, pending %d, drew %d\n", taken.count(), cudaStreamQuery(0), rand());
  print_total();
}

// With variant 1, the rest of the GPU's memory is then asked for.
void crowded() {
  size_t room, all;
  void* block;
  cudaMemGetInfo(&room, &all);
  for (int step = 0; step < STEPS; step++) cudaMalloc(&block, 64 << 20), work(), cudaFree(block);
  if (variant) printf("%d\n", cudaMallocAsync(&block, room - (1 << 20), 0));
}

// With variant 1 the last kernel fails, and the program only says so.
void failing() {
  int status = 0;
  for (int step = 0; step < STEPS; step++)
    work(), check<<<1, 1>>>(!variant || step < STEPS - 1), status |= cudaDeviceSynchronize();
  clock();
  printf("%d\n", status);
}

// The host spins on a result, with no call.
void spin() {
  int* done;
  cudaMallocHost(&done, 4), *done = 0;
  add<<<1, 1>>>(done, table);
  while (!*(volatile int*)done) {}
  puts("done");
}

int main(int count, char** words) {
  std::string name = words[1];
  variant = count > 2 ? atoi(words[2]) : 0;
  cudaMalloc(&total, BYTES), cudaMalloc(&table, BYTES), cudaMemset(total, 0, BYTES);
  cudaMemcpy(table, host.data(), BYTES, cudaMemcpyHostToDevice);
#define CASE(function) if (name == #function) function()
  CASE(flag); CASE(upload); CASE(paths); CASE(written);
  CASE(threads); CASE(late); CASE(timed); CASE(spin); CASE(crowded); CASE(failing);
  return name == "fails";
}
