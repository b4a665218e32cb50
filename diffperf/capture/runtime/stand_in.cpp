// Takes the place of libcudart. Each call goes to the parent process (channel.py), and until it is
// answered this side carries out the parent's orders. library.py adds the entry points.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include <atomic>

#include "preloading.h"

namespace {

typedef uint64_t Q;  // the letters are those of Python's `struct`
typedef uint32_t I;
typedef int32_t i;
template <int size> struct Bytes { char bytes[size]; };

const int NOT_INITIALISED = 3, NOT_PERMITTED = 800;
const int64_t SECOND_NS = 1000000000;
// So much of the host's time after a call is not counted. It is mostly that of waking up, with
// caches that the parent has emptied.
const int64_t GRACE_NS = 100000;

struct Request { int64_t now_ns; Q thread, caller; char name[56], arguments[112]; };
struct Order { Q kind, a, b, c, d, e, f; };
enum Kind { RETURN, READ, READ_TEXT, GATHER, WRITE, KEEP, MOVE, PRINT, CALL, MAP, PATCH, FIND, STOP };

int channel = -1;
pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
__thread bool in_call;
__thread void* true_caller;  // where a library in front of this one was called from

// The modelled clock stands still during a call, and then goes on from the time that the parent
// gives. It has no lock, so that any thread or signal handler can read it.
std::atomic<int64_t> lead_ns, floor_ns;
const int64_t STOPPED = INT64_MIN / 2;
int64_t origins_ns[CLOCK_BOOTTIME + 1];
double pace = 1;  // of the clocks that the program reads
// At another pace each reading also moves them on, so that even a time of 0 differs.
const int64_t TICK_NS = 1300000;
std::atomic<int64_t> ticks_ns;

int real_clock(clockid_t clock, timespec* time) {
  static int (*real)(clockid_t, timespec*);
  if (!real) real = (decltype(real))dlsym(RTLD_NEXT, "clock_gettime");
  return real(clock, time);
}

int64_t real_ns(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time = {};
  real_clock(clock, &time);
  return time.tv_sec * SECOND_NS + time.tv_nsec;
}

int64_t reach(int64_t time_ns) {
  int64_t reached = floor_ns;
  while (reached < time_ns && !floor_ns.compare_exchange_weak(reached, time_ns)) {}
  return reached < time_ns ? time_ns : reached;
}

// Of a thread: how long it has not run, and how often it has chosen not to.
struct Absence { int64_t total_ns, rests; };
__thread Absence after_call;
__thread int64_t own_lead_ns;  // is `lead_ns` if the last call was this thread's

Absence absence(int64_t real) {
  rusage usage = {};
  getrusage(RUSAGE_THREAD, &usage);
  return {real - real_ns(CLOCK_THREAD_CPUTIME_ID), usage.ru_nvcsw};
}

// The time for which other processes took the thread's core is not the program's.
int64_t modelled_ns() {
  int64_t real = real_ns(), lead = lead_ns;
  if (lead == own_lead_ns) {
    Absence now = absence(real);
    if (now.rests == after_call.rests) real -= now.total_ns - after_call.total_ns;
  }
  return reach(real + lead);
}

int64_t stop_clock() {
  int64_t now_ns = modelled_ns();
  lead_ns = STOPPED;
  return now_ns;
}

void start_clock(int64_t now_ns) {
  int64_t real = real_ns();
  after_call = absence(real);
  lead_ns = own_lead_ns = reach(now_ns) - real - GRACE_NS;
}

void check(ssize_t moved) {
  if (moved < 0 && errno == EFAULT) raise(SIGSEGV);  // the program passed a bad pointer
  if (moved == 0 || (moved < 0 && errno != EINTR)) _exit(1);
}

void put(const void* data, size_t size) {
  for (ssize_t sent; size; data = (const char*)data + sent, size -= sent) {
    check(sent = send(channel, data, size, MSG_NOSIGNAL));
    if (sent < 0) sent = 0;
  }
}

void get(void* data, size_t size) {
  for (ssize_t got; size; data = (char*)data + got, size -= got) {
    check(got = recv(channel, data, size, 0));
    if (got < 0) got = 0;
  }
}

void put_word(Q word) { put(&word, sizeof word); }

char* payload(size_t size) {
  char* data = (char*)calloc(size + 1, 1);
  get(data, size);
  return data;
}

void gather(char** pointers, size_t count, size_t total) {
  I* sizes = (I*)payload(count * sizeof(I));
  char* values = (char*)malloc(total + 1);
  for (size_t n = 0, at = 0; n < count; at += sizes[n++]) memcpy(values + at, pointers[n], sizes[n]);
  put(values, total);
  free(values), free(sizes);
}

void* own_function(const char* name) {
  static Dl_info self;
  static void* library = (dladdr(&channel, &self), dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD));
  return dlsym(library, name);
}

void obey(const Order& order) {
  char *a = (char*)order.a, *b = (char*)order.b, *text = nullptr;
  switch (order.kind) {
    case READ: put(a, order.b); break;
    case READ_TEXT: put_word(strlen(a)), put(a, strlen(a)); break;
    case GATHER: gather((char**)a, order.b, order.c); break;
    case WRITE: get(a, order.b); break;
    case KEEP: put_word((Q)payload(order.a)); break;
    case MOVE:
      for (Q row = 0; row < order.d; row++) memmove(a + row * order.e, b + row * order.f, order.c);
      put_word(0);
      break;
    case PRINT: fwrite(text = payload(order.b), 1, order.b, order.a == 1 ? stdout : stderr); break;
    case CALL:
      start_clock(order.e);
      ((void (*)(Q, Q, Q))a)(order.b, order.c, order.d);
      put_word(stop_clock());
      break;
    case MAP: {
      void* at = mmap(a, order.b, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, order.c, 0);
      madvise(at, order.b, MADV_DONTDUMP);
      close(order.c);
      put_word(at == a);
      break;
    }
    case PATCH: put_word(patch(a, own_function(text = payload(order.b)))); break;
    case FIND: put_word((Q)own_function(text = payload(order.a))); break;
    case STOP: fflush(stdout), fflush(stderr), _exit(1);
  }
  free(text);
}

Q call(const char* name, void* caller, const void* arguments, size_t size) {
  if (channel < 0) return NOT_INITIALISED;  // in a forked child
  if (in_call) return NOT_PERMITTED;        // in a stream's callback
  int saved_errno = errno;
  in_call = true;
  pthread_mutex_lock(&turn);
  Request request = {stop_clock(), (Q)pthread_self(), (Q)(true_caller ? true_caller : caller)};
  strncpy(request.name, name, sizeof request.name - 1);
  if (size) memcpy(request.arguments, arguments, size);
  put(&request, sizeof request);
  Order order;
  while (get(&order, sizeof order), order.kind != RETURN) obey(order);
  start_clock(order.b);
  pthread_mutex_unlock(&turn);
  in_call = false;
  errno = saved_errno;
  return order.a;
}

void leave_channel() {
  close(channel);
  channel = -1;
  start_clock(modelled_ns());
  own_lead_ns = 0;  // a child's time on a core starts anew
}

__attribute__((constructor)) void greet() {
  const char* number = getenv("DIFFPERF_CHANNEL");
  if (!number) return;
  for (clockid_t clock = 0; clock <= CLOCK_BOOTTIME; clock++) origins_ns[clock] = real_ns(clock);
  lead_ns = STOPPED;
  fcntl(channel = atoi(number), F_SETFD, FD_CLOEXEC);
  pthread_atfork(nullptr, nullptr, leave_channel);
  if (const char* clock = getenv("DIFFPERF_CLOCK")) {
    sscanf(clock, "%ld %lf", &origins_ns[CLOCK_REALTIME], &pace);
    origins_ns[CLOCK_REALTIME_COARSE] = origins_ns[CLOCK_REALTIME];
  }
  unsetenv("DIFFPERF_CHANNEL"), unsetenv("DIFFPERF_CLOCK");
  forget_preloads();
  Q base = ((link_map*)dlopen(nullptr, RTLD_NOW))->l_addr;
  call("", nullptr, &base, sizeof base);
}

struct Configuration { Bytes<12> grid, block; Q shared_bytes, stream; };
const unsigned MOST_NESTED = 64;  // launches within the arguments of launches
__thread Configuration configurations[MOST_NESTED];
__thread unsigned depth;

}  // namespace

extern "C" {

int __cudaPushCallConfiguration(Bytes<12> grid, Bytes<12> block, Q shared_bytes, Q stream) {
  configurations[depth++ % MOST_NESTED] = {grid, block, shared_bytes, stream};
  return 0;
}

int __cudaPopCallConfiguration(Bytes<12>* grid, Bytes<12>* block, Q* shared_bytes, Q* stream) {
  const Configuration& last = configurations[--depth % MOST_NESTED];
  *grid = last.grid, *block = last.block, *shared_bytes = last.shared_bytes, *stream = last.stream;
  return 0;
}

// For the interposer, which also has cudaStandInSpend to start the clock again.
int cudaStandInCaller(void* caller) { return true_caller = caller, 0; }
int cudaStandInPause() { return channel >= 0 && !in_call && stop_clock(), 0; }

// A card's driver spins while it waits, so the CPU's clocks run then too.
int clock_gettime(clockid_t clock, timespec* time) noexcept {
  if (clock < 0 || clock > CLOCK_BOOTTIME || clock == CLOCK_THREAD_CPUTIME_ID || !origins_ns[0])
    return real_clock(clock, time);
  if (pace != 1) ticks_ns += TICK_NS;
  int64_t now_ns = origins_ns[clock] + int64_t(pace * modelled_ns()) + ticks_ns;
  *time = {now_ns / SECOND_NS, now_ns % SECOND_NS};
  return 0;
}

int gettimeofday(timeval* time, void* zone) noexcept {
  timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  if (time) *time = {now.tv_sec, now.tv_nsec / 1000};
  if (zone) memset(zone, 0, sizeof(struct timezone));
  return 0;
}

// With no ticks, since programs seed their random numbers with it.
time_t time(time_t* copy) noexcept {
  int64_t now_ns = origins_ns[0] ? origins_ns[0] + int64_t(pace * modelled_ns()) : real_ns(CLOCK_REALTIME);
  return copy ? *copy = now_ns / SECOND_NS : now_ns / SECOND_NS;
}

int timespec_get(timespec* time, int base) noexcept {
  return base == TIME_UTC && !clock_gettime(CLOCK_REALTIME, time) ? base : 0;
}

clock_t clock() noexcept {
  timespec now;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
  return now.tv_sec * CLOCKS_PER_SEC + now.tv_nsec / (SECOND_NS / CLOCKS_PER_SEC);
}

}  // extern "C"
