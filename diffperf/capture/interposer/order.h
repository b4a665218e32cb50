// What the GPU may still be doing, and the wait that the program is owed.
//
// A wait is deferred only if the host could not tell: no copy with its memory is under way, and no
// kernel can reach any. An event takes its place. Later work in other streams waits for that, and
// so does the host before it reads a clock, asks about the GPU's progress, or exits.
#pragma once
#include <pthread.h>
#include <stdlib.h>

#include <set>

#include "memory.h"

namespace order {

const size_t MOST_TRANSFERS = 1024, MOST_WAITS = 64;
struct Transfer { Q stream; Range host; memory::Space space; };

inline bool is_observing;
inline pthread_t owner;  // the one thread whose calls are changed
inline std::atomic<bool> is_owed;
inline std::atomic<int> failure;
inline Q event, work_count;
inline std::set<Q>& busy = *new std::set<Q>;     // streams with work beyond the event
inline std::set<Q>& ordered = *new std::set<Q>;  // streams that already wait for it
inline std::vector<Transfer>& transfers = *new std::vector<Transfer>;
inline bool has_unseen_work;  // which only a wait for the whole device is known to cover
// The waits since the last work, unless something has needed them.
inline std::vector<Record*>& last_waits = *new std::vector<Record*>;

// The error of a kernel, which the program may have missed with the wait.
inline void note_failure(int status) {
  const int FIRST_KERNEL_ERROR = 700, LAST_KERNEL_ERROR = 719;
  if (FIRST_KERNEL_ERROR <= status && status <= LAST_KERNEL_ERROR) failure = status;
}

inline void pay() {
  bool is_owner = pthread_equal(owner, pthread_self());
  if (is_owner) last_waits.clear();
  if (is_owed) note_failure(CUDA(cudaEventSynchronize, event));
  if (is_owner) is_owed = false;
}

inline void pay_at_exit(int status, void*) {
  pay();
  if (status || !failure) return;
  fflush(nullptr);
  fprintf(stderr, "diffperf: a deferred wait ended in CUDA's error %d.\n", (int)failure);
  _exit(1);
}

inline void put_behind_event(Q stream) {
  if (is_owed && ordered.insert(stream).second) CUDA(cudaStreamWaitEvent, stream, event, 0);
}

inline void before_use(Q stream) {
  put_behind_event(stream);
  busy.insert(stream), work_count++;
}

inline void before_work(Q stream) {
  before_use(stream);
  for (Record* each : last_waits) each->flags |= FOLLOWED;
  last_waits.clear();
}

inline void add_transfer(Q stream, Q address, Q size, memory::Space space) {
  if (transfers.size() < MOST_TRANSFERS) transfers.push_back({stream, {address, address + size}, space});
  else has_unseen_work = true;
}

inline bool can_defer(Q stream) {
  return !memory::is_exposed && !has_unseen_work && transfers.empty() &&
         (stream != EVERY_STREAM || busy.size() <= 1);
}

inline int defer(Q stream) {
  const int UNTIMED = 2;
  if (stream == EVERY_STREAM && busy.empty()) return 0;
  if (stream == EVERY_STREAM) stream = *busy.begin();
  if (!event) {
    if (int status = CUDA(cudaEventCreateWithFlags, (Q)&event, UNTIMED)) return status;
    on_exit(pay_at_exit, nullptr);
  }
  put_behind_event(stream);
  int status = CUDA(cudaEventRecord, event, stream);
  if (!status) is_owed = true, ordered = {stream}, busy.erase(stream);
  return status;
}

// Before a call that may wait.
inline void note_wait(Record& record, Q stream) {
  watch::end(false);
  if (!can_defer(stream) || last_waits.size() == MOST_WAITS) last_waits.clear();
  if (can_defer(stream)) record.flags |= MOVABLE, last_waits.push_back(&record);
}

// After a wait that was made.
inline void cover(Record& record, Q stream) {
  bool is_all = stream == EVERY_STREAM;
  if (is_observing && has_unseen_work) record.flags |= GUARDS | USED;
  if (is_observing && memory::is_exposed) {
    record.flags |= GUARDS | USED * (memory::on_host.empty() || memory::is_all_reachable());
    for (auto& [at, block] : memory::on_host)
      if (block.role == PIN) watch::add(record, {at, at + block.size}, true);
      else record.flags |= USED;
  }
  std::vector<Transfer> left;
  for (const Transfer& each : transfers)
    if (!is_all && each.stream != stream) left.push_back(each);
    else if (is_observing && each.space == memory::IN_MANAGED) record.flags |= GUARDS | USED;
    else if (is_observing) watch::add(record, each.host, each.space == memory::IN_PINNED);
  transfers.swap(left), watch::work_count = work_count;
  if (is_all || ordered.count(stream)) is_owed = false;
  if (is_all) busy.clear(), has_unseen_work = false;
  else busy.erase(stream);
}

inline Q wait(const Call& call, Q stream) {
  note_wait(call.record, stream);
  if (call.actions & DROP) return call.record.flags |= DROP, 0;
  if (call.actions & DEFER && can_defer(stream)) return call.record.flags |= DEFER, defer(stream);
  Q status = call.entry.role == DEVICE_WAIT || call.entry.role == STREAM_WAIT
                 ? call.forward() : CUDA(cudaDeviceSynchronize);
  if (!(int)status) cover(call.record, stream);
  return status;
}

}  // namespace order
