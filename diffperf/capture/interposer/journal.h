// A record of each call, in a mapped file that outlasts a crash. journal.py reads it.
#pragma once
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include <atomic>

#include "runtime.h"

enum Flag : uint32_t {
  // Actions that a plan lists, or that were taken.
  DEFER = 1, POOL = 2, SKIP = 4, STAGE = 8, DROP = 16, LISTED = 32,
  // What was observed.
  MOVABLE = 64, FOLLOWED = 128, GUARDS = 256, USED = 512, DUPLICATE = 1024, REUSED = 2048,
  PAGEABLE = 4096,
};

struct Record {
  int64_t start_ns, end_ns, used_ns;
  Q site, bytes;
  uint32_t entry, flags;
};

namespace journal {

const Q MOST_RECORDS = 2000000;
struct File {
  std::atomic<Q> count;
  Q executable;
  Q given_up;  // one more than the entry at which all fixes ended; else 0
  Record records[MOST_RECORDS];
};
inline File* file;

inline int64_t now_ns() {
  timespec time;
  NEXT(clock_gettime)(CLOCK_MONOTONIC, &time);
  return time.tv_sec * int64_t(1000000000) + time.tv_nsec;
}

inline void open_at(const char* path) {
  int descriptor = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  if (descriptor < 0 || ftruncate(descriptor, sizeof(File))) refuse("cannot write %s.", path);
  file = (File*)mmap(nullptr, sizeof(File), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (file == MAP_FAILED) refuse("cannot map %s.", path);
  close(descriptor);
}

inline Record* add(const Record& record) {
  static __thread Record unkept;
  Q row = file ? file->count++ : MOST_RECORDS;
  return &((row < MOST_RECORDS ? file->records[row] : unkept) = record);
}

// It tells contents apart, but is no defence against someone who means to collide.
inline Q digest(const char* data, Q size, Q state = 0) {
  for (Q at = 0; at < size; at += 8) {
    Q word = 0;
    size - at >= 8 ? memcpy(&word, data + at, 8) : memcpy(&word, data + at, size - at);
    state = (state ^ word) * 0x9e3779b97f4a7c15 + 1;
    state ^= state >> 29;
  }
  return state;
}

}  // namespace journal

struct Call {
  const Entry& entry;
  void* function;
  const Words& words;
  Record& record;
  uint32_t actions;  // that the plan has for its site

  Q operator[](int word) const { return words.at[word]; }
  Q forward() const { return invoke(function, words); }
  bool is_blocking() const { return entry.stream_word < 0; }
  Q stream() const { return is_blocking() ? LEGACY : plain_stream(words.at[entry.stream_word]); }
  static Q plain_stream(Q handle) { return handle == 1 ? LEGACY : handle; }
};
