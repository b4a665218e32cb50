// Every entry point comes here. With $DIFFPERF_PLAN the library applies that plan, and without it
// only observes. library.py adds the entry points and their table.
#include <link.h>
#include <sys/time.h>

#include <mutex>

#include "../runtime/preloading.h"
#include "copies.h"
#include "libraries.h"
#include "plan.h"
#include "pool.h"

namespace {

bool is_ready, was_called_early;
std::mutex holdings;  // the pool and the kept uploads, which any thread may need to give back
Range executable;
Q load_base;
std::atomic<bool> has_owner, has_given_up;
__thread bool is_owner, in_call;

void make_room() { pool::empty(), copies::forget(); }

// From here on the program runs as it is: with several threads or devices, or with libraries or
// calls that are not followed, nothing says what is safe.
void give_up(const Call& call) {
  if (!has_given_up.exchange(true) && journal::file) journal::file->given_up = 1 + call.record.entry;
  watch::end(true);
  order::pay();
}

Q launch(const Call& call, Q kernel, Q arguments, Q stream) {
  memory::look_at_arguments(kernel, (char**)arguments);
  order::before_work(stream);
  return call.forward();
}

Q unseen(const Call& call) {
  watch::end(true), order::pay();
  order::before_work(call.stream());
  order::has_unseen_work |= !call.is_blocking();
  return call.forward();
}

Q dispatch(const Call& call) {
  static int device;
  switch (call.entry.role) {
    case LAUNCH: return launch(call, call[0], call[5], call.stream());
    case LAUNCH_CONFIGURED:
      if (!call[0]) break;
      return launch(call, call[1], call[2], Call::plain_stream(((Q*)call[0])[4]));
    case COPY: return copies::copy(call);
    case TO_SYMBOL:
      if (call[1] && memory::can_be_exposed() && memory::space_of(call[1]) != memory::IN_DEVICE)
        memory::look_for_pointers((const char*)call[1], call[2]);
      return unseen(call);
    case OPAQUE_COPY: memory::is_exposed |= memory::can_be_exposed(); return unseen(call);
    case UNSEEN: return unseen(call);
    case FILL:
      order::has_unseen_work |= memory::find(memory::on_host, call[0]) != nullptr;
      order::before_work(call.stream());
      break;
    case IN_STREAM: order::before_use(call.stream()); break;
    case DEVICE_WAIT: return order::wait(call, EVERY_STREAM);
    case STREAM_WAIT: return order::wait(call, call.stream());
    case MANAGE:
      // Without concurrent access, the host may touch no managed memory while any kernel runs.
      if (!memory::has_attribute(memory::CONCURRENT_MANAGED_ACCESS, false))
        order::pay(), memory::is_exposed = true;
      [[fallthrough]];
    case ALLOCATE: case PIN: return pool::allocate(call);
    case FREE: case UNPIN: return pool::release(call);
    case REGISTER: {
      memory::is_exposed |= order::work_count > 0;  // the GPU may already have the address
      Q status = call.forward();
      if (!(int)status) memory::on_host[call[0]] = {call[1], REGISTER, 0};
      return status;
    }
    case UNREGISTER: watch::end(false), order::pay(), memory::on_host.erase(call[0]); break;
    case EXPOSE: memory::is_exposed = true; break;
    case END_STREAM: order::pay(), order::has_unseen_work |= order::busy.erase(call[0]); break;
    case ROOM: make_room(); [[fallthrough]];
    case QUERY: order::pay(); break;
    case CHOOSE_DEVICE:
      if ((int)call[0] != device && (order::work_count || !memory::on_device.empty())) give_up(call), make_room();
      device = call[0];
      break;
    default: give_up(call), make_room();
  }
  return call.forward();
}

Q serve(const Call& call) {
  if (call.entry.role == EXPOSE) return dispatch(call);
  if (is_owner && !has_given_up && !was_called_early && !libraries::are_foreign())
    return std::lock_guard{holdings}, dispatch(call);
  give_up(call);
  // A query of the free memory, or a reset, must not find ours.
  if (is_owner || call.entry.role == ROOM) std::lock_guard{holdings}, make_room();
  return call.forward();
}

Q enter(int index, void* caller, const Words& words) {
  static void** functions = (void**)calloc(ENTRY_COUNT, sizeof(void*));
  const Entry& entry = ENTRIES[index];
  void*& function = functions[index];
  if (!function && !(function = behind(entry.name))) refuse("the runtime lacks %s.", entry.name);
  was_called_early |= !is_ready && entry.role != PASSIVE;  // by a library's constructor
  if (in_call || !is_ready) return invoke(function, words);
  in_call = true;
  CUDA(cudaStandInCaller, (Q)caller);
  Q site = executable.meets((Q)caller, 1) ? (Q)caller - load_base : 0, status;
  auto listed = plan::actions.find({index, site});
  int64_t start_ns = journal::file ? journal::now_ns() : 0;
  Record& record = *journal::add({start_ns, 0, 0, site, 0, (uint32_t)index, 0});
  Call call = {entry, function, words, record, listed == plan::actions.end() ? 0 : listed->second};
  bool is_active = entry.role != PASSIVE && entry.role != EXPOSE;
  if (is_active && !has_owner.exchange(true)) is_owner = true, order::owner = pthread_self();
  bool was_owed = order::is_owed;
  status = entry.role == PASSIVE ? call.forward() : serve(call);
  if (entry.role != PASSIVE && (int)status == OUT_OF_MEMORY && strstr(entry.name, "lloc")) {
    std::lock_guard{holdings}, make_room(), CUDA(cudaGetLastError);
    status = serve(call);
  }
  if (was_owed && entry.role != PASSIVE) order::note_failure(status);
  if (journal::file) record.end_ns = journal::now_ns();
  CUDA(cudaStandInCaller, 0);
  in_call = false;
  return status;
}

void before_clock() {
  if (in_call || !is_owner) return;
  in_call = true;
  if (watch::waiter && order::work_count == watch::work_count) watch::end(true);  // it ends a timing
  order::pay();
  in_call = false;
}

int note_executable(dl_phdr_info* object, size_t, void*) {
  executable = {load_base = object->dlpi_addr, 0};
  for (int n = 0; n < object->dlpi_phnum; n++) {
    Q end = load_base + object->dlpi_phdr[n].p_vaddr + object->dlpi_phdr[n].p_memsz;
    if (end > executable.end) executable.end = end;
  }
  return 1;  // it is the first
}

// A runtime that is linked into the executable is replaced, with a jump at each NAME=OFFSET.
void redirect(char* list) {
  Dl_info self;
  dladdr(&is_ready, &self);
  void* library = dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  for (char *name, *rest = list; (name = strtok_r(nullptr, "=", &rest));) {
    Q offset = strtoull(strtok_r(nullptr, ",", &rest), nullptr, 16);
    void* target = dlsym(library, name);
    if (!target) target = behind(name);
    if (target && !patch((char*)(load_base + offset), target))
      refuse("the system does not let the program be patched. Rebuild it with -cudart shared.");
  }
}

void leave_to_parent() {
  is_ready = is_owner = order::is_owed = false, order::failure = 0, journal::file = nullptr;
}

void start() {
  const char *plan_path = getenv("DIFFPERF_PLAN"), *journal_path = getenv("DIFFPERF_JOURNAL");
  if (!plan_path && !journal_path) return;
  OwnWork pause(0);
  dl_iterate_phdr(note_executable, nullptr);
  Q digest = plan::own_executable();
  if (journal_path) journal::open_at(journal_path), journal::file->executable = digest;
  if (plan_path) plan::read_from(plan_path, digest);
  order::is_observing = !plan_path, watch::is_allowed = getenv("DIFFPERF_WATCH");
  if (const char* list = getenv("DIFFPERF_REDIRECT")) redirect(strdup(list));
  for (const char* name : {"DIFFPERF_PLAN", "DIFFPERF_JOURNAL", "DIFFPERF_WATCH", "DIFFPERF_REDIRECT"})
    unsetenv(name);
  forget_preloads();
  pthread_atfork(nullptr, nullptr, leave_to_parent);
  is_ready = true;
}

// Unlike a constructor function, this comes after the tables above are made.
const bool has_started = (start(), true);

}  // namespace

extern "C" {

int clock_gettime(clockid_t clock, timespec* time) noexcept {
  return before_clock(), NEXT(clock_gettime)(clock, time);
}
int gettimeofday(timeval* time, void* zone) noexcept {
  return before_clock(), NEXT(gettimeofday)(time, zone);
}
int timespec_get(timespec* time, int base) noexcept {
  return before_clock(), NEXT(timespec_get)(time, base);
}
clock_t clock() noexcept { return before_clock(), NEXT(clock)(); }
time_t time(time_t* copy) noexcept { return before_clock(), NEXT(time)(copy); }

}  // extern "C"
