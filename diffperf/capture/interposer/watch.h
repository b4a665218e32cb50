// Finds whether, and when, the host touches what its last wait was for. Only an observing run does.
#pragma once
#include <signal.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "journal.h"

struct Range {
  Q begin, end;
  bool meets(Q first, Q size) const { return first < end && begin < first + size; }
};

namespace watch {

const int MOST_RANGES = 64;
// A smaller piece of the heap shares its pages with what the C library hands to system calls.
const Q LEAST_PAGEABLE_BYTES = 128 << 10, STACK_REACH = 256 << 20;

inline bool is_allowed;
inline Range ranges[MOST_RANGES];
inline int count;
inline Q work_count;  // as the watch began
inline std::atomic<Record*> waiter;  // null while nothing is watched
inline struct sigaction programs_own;

inline void end(bool is_used) {
  Record* record = waiter.exchange(nullptr);
  if (!record) return;
  for (int n = 0; n < count; n++)
    mprotect((void*)ranges[n].begin, ranges[n].end - ranges[n].begin, PROT_READ | PROT_WRITE);
  if (is_used) record->flags |= USED, record->used_ns = journal::now_ns();
}

inline bool covers(const void* data, Q size) {
  for (int n = 0; n < count; n++)
    if (ranges[n].meets((Q)data, size)) return true;
  return false;
}

inline void touch(const void* data, Q size) {
  if (waiter && covers(data, size)) end(true);
}

inline void on_fault(int, siginfo_t* fault, void*) {
  static __thread void* last;  // another thread may have ended the watch, but only once
  bool is_ours = covers(fault->si_addr, 1) && (waiter || last != fault->si_addr);
  last = fault->si_addr;
  if (is_ours) end(true);
  else sigaction(SIGSEGV, &programs_own, nullptr);  // the access is made again
}

// What cannot be watched counts as used, at once.
inline void add(Record& record, Range range, bool is_pinned) {
  Q page = getpagesize(), here = (Q)&page;
  bool is_safe = is_pinned || (range.end - range.begin >= LEAST_PAGEABLE_BYTES &&
                               !range.meets(here - STACK_REACH, STACK_REACH + (8 << 20)));
  if (waiter != &record) end(false), count = 0;
  record.flags |= GUARDS;
  if (record.flags & USED) return;
  range = {range.begin / page * page, (range.end + page - 1) / page * page};
  if (!is_allowed || !is_safe || count == MOST_RANGES) return end(false), void(record.flags |= USED);
  struct sigaction ours = {}, present;
  ours.sa_sigaction = on_fault, ours.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &ours, &present);
  if (present.sa_sigaction != on_fault) programs_own = present;
  ranges[count++] = range, waiter = &record;
  if (mprotect((void*)range.begin, range.end - range.begin, PROT_NONE)) end(true);
}

}  // namespace watch

// A system call on a watched page would fail, and raise no signal.
#define TOUCHING(type, name, parameters, arguments, data, size) \
  extern "C" type name parameters { return watch::touch(data, size), NEXT(name) arguments; }
TOUCHING(ssize_t, write, (int to, const void* data, size_t size), (to, data, size), data, size)
TOUCHING(ssize_t, read, (int from, void* data, size_t size), (from, data, size), data, size)
TOUCHING(ssize_t, pwrite, (int to, const void* data, size_t size, off_t at), (to, data, size, at), data, size)
TOUCHING(ssize_t, pread, (int from, void* data, size_t size, off_t at), (from, data, size, at), data, size)
TOUCHING(ssize_t, send, (int to, const void* data, size_t size, int how), (to, data, size, how), data, size)
TOUCHING(ssize_t, recv, (int from, void* data, size_t size, int how), (from, data, size, how), data, size)
TOUCHING(size_t, fwrite, (const void* data, size_t size, size_t n, FILE* to), (data, size, n, to), data, size * n)
TOUCHING(size_t, fread, (void* data, size_t size, size_t n, FILE* from), (data, size, n, from), data, size * n)

extern "C" ssize_t writev(int to, const iovec* pieces, int count) {
  for (int n = 0; n < count; n++) watch::touch(pieces[n].iov_base, pieces[n].iov_len);
  return NEXT(writev)(to, pieces, count);
}
