// The runtime behind this library, NVIDIA's or the stand-in, and a call on its way there.
#pragma once
#include <dlfcn.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

typedef uint64_t Q;

// library.py says which each entry point has.
enum Role {
  PASSIVE, CHOOSE_DEVICE, LAUNCH, LAUNCH_CONFIGURED, COPY, TO_SYMBOL, FILL, IN_STREAM,
  OPAQUE_COPY, UNSEEN, DEVICE_WAIT, STREAM_WAIT, QUERY, END_STREAM, ROOM, ALLOCATE, PIN,
  MANAGE, REGISTER, FREE, UNPIN, UNREGISTER, EXPOSE, FOREIGN,
};
struct Entry { const char* name; Role role; int stream_word; };
extern const Entry ENTRIES[];
extern const int ENTRY_COUNT;

const int INVALID_VALUE = 1, OUT_OF_MEMORY = 2;                    // of `cudaError_t`
const int TO_DEVICE = 1, WITHIN_DEVICE = 3, BY_POINTERS = 4;       // of `cudaMemcpyKind`
const Q LEGACY = 0, EVERY_STREAM = ~Q(0);
const int REFUSED = 125;  // the exit status, as of `env`

// No entry point takes a float, or more than so many words in registers and on the stack.
struct Words { Q at[20]; };
#define WORDS(T) T(0), T(1), T(2), T(3), T(4), T(5), T(6), T(7), T(8), T(9), T(10), T(11), T(12), \
                 T(13), T(14), T(15), T(16), T(17), T(18), T(19)
#define PARAMETER(n) Q a##n
#define ARGUMENT(n) a##n
#define ITEM(n) words.at[n]

inline Q invoke(void* function, const Words& words) {
  return ((Q (*)(WORDS(PARAMETER)))function)(WORDS(ITEM));
}

[[noreturn]] inline void refuse(const char* format, ...) {
  va_list values;
  va_start(values, format);
  fputs("diffperf: ", stderr), vfprintf(stderr, format, values), fputc('\n', stderr);
  _exit(REFUSED);
}

// Null if the runtime has no such function.
inline void* behind(const char* name) {
  static void* library = dlopen("libcudart.so.13", RTLD_NOW);
  if (!library) refuse("libcudart.so.13 was not found. Add its folder to LD_LIBRARY_PATH.");
  return dlsym(library, name);
}

// A call of our own.
#define CUDA(name, ...) ({ \
  static void* function = behind(#name); \
  function ? (int)invoke(function, Words{{__VA_ARGS__}}) : 0; })

// Our own pass over the host's bytes. The stand-in's clock stands still for it, and is then moved
// on by so much, since its runs must not depend on this machine's speed.
struct OwnWork {
  static const int BYTES_PER_NS = 10;
  Q bytes;
  explicit OwnWork(Q bytes) : bytes(bytes) { CUDA(cudaStandInPause); }
  ~OwnWork() { CUDA(cudaStandInSpend, bytes / BYTES_PER_NS); }
};

template <class Function> Function* next(Function*, const char* name) {
  return (Function*)dlsym(RTLD_NEXT, name);
}
#define NEXT(name) ({ static auto function = next(name, #name); function; })
