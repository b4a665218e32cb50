// Copies, of which uploads from pageable memory may be skipped or staged.
#pragma once
#include <tuple>

#include "order.h"

namespace copies {

const Q MOST_KEPT_BYTES = 256 << 20, MOST_KEPT = 256, MOST_STAGED_BYTES = 64 << 20;
const Q UNSTAGED_BYTES = 64 << 10;  // the driver takes so much with the call
const int MOST_MISSES = 10;

// An earlier upload, on both sides. A kernel may have changed its target, but cannot change these.
struct Kept {
  std::vector<char> bytes;
  Q on_device, target, work_count;
  int misses, calls_to_pass;
};
struct Slot { Q address, size, event; };

typedef std::tuple<Q, Q, Q> Key;  // the site, the source and the size
inline std::map<Key, Kept>& kept = *new std::map<Key, Kept>;
inline std::map<Key, Q>& digests = *new std::map<Key, Q>;  // while observing
inline Q kept_bytes;
inline Slot slots[2];
inline unsigned turn;

inline void forget() {
  if (!kept.empty()) order::pay();
  for (auto& each : kept) CUDA(cudaFree, each.second.on_device);
  kept.clear(), kept_bytes = 0;
}

// A failure of our own must not reach the program, nor hide one of its own.
#define TRY_ALLOCATION(name, address, size) \
  (!CUDA(cudaPeekAtLastError) && (!CUDA(name, (Q)&address, size) || (CUDA(cudaGetLastError), false)))

// Null if there is no room, or if the data keeps changing: it is then compared ever more seldom.
inline Kept* kept_for(const Call& call) {
  Q size = call[2], address;
  Key key = {call.record.site, call[1], size};
  if (auto found = kept.find(key); found != kept.end())
    return found->second.calls_to_pass-- > 0 ? nullptr : &found->second;
  if (kept.size() == MOST_KEPT || kept_bytes + size > MOST_KEPT_BYTES) return nullptr;
  if (!TRY_ALLOCATION(cudaMalloc, address, size)) return nullptr;
  kept_bytes += size;
  return &(kept[key] = {{}, address});
}

inline bool is_same(const Kept& earlier, const Call& call) {
  if (earlier.bytes.empty()) return false;
  OwnWork pass(call[2]);
  return !memcmp(earlier.bytes.data(), (void*)call[1], call[2]);
}

inline Q settle(Kept& earlier, const Call& call, int status) {
  earlier.calls_to_pass = (1 << earlier.misses) / 4;
  earlier.target = call[0], earlier.work_count = order::work_count;
  if (status) earlier.bytes.clear();
  return status ? status : order::defer(call.stream());
}

// Within the GPU, unless nothing has run there since.
inline Q restore(Kept& earlier, const Call& call) {
  int status = 0;
  if (earlier.target != call[0] || earlier.work_count != order::work_count) {
    order::before_work(call.stream());
    status = CUDA(cudaMemcpyAsync, call[0], earlier.on_device, call[2], WITHIN_DEVICE, call.stream());
  }
  earlier.misses = 0, call.record.flags |= SKIP;
  return settle(earlier, call, status);
}

inline Q keep(Kept& earlier, const Call& call) {
  order::before_work(call.stream());
  int status = call.forward();
  if (!status) {
    OwnWork{call[2]}, earlier.bytes.assign((char*)call[1], (char*)call[1] + call[2]);
    status = CUDA(cudaMemcpyAsync, earlier.on_device, call[0], call[2], WITHIN_DEVICE, call.stream());
  }
  earlier.misses += earlier.misses < MOST_MISSES;
  return settle(earlier, call, status);
}

// Returns whether it took the call, and then sets `status`.
inline bool stage(const Call& call, Q& status) {
  const int UNTIMED = 2;
  Q from = call[1], size = call[2], stream = call.stream();
  Slot& slot = slots[turn % 2];
  if (size > MOST_STAGED_BYTES) return false;
  if (size > UNSTAGED_BYTES) {
    if (slot.event ? CUDA(cudaEventSynchronize, slot.event)
                   : CUDA(cudaEventCreateWithFlags, (Q)&slot.event, UNTIMED)) return false;
    if (slot.size < size) {
      if (slot.size) CUDA(cudaFreeHost, slot.address);
      slot.size = TRY_ALLOCATION(cudaMallocHost, slot.address, size) ? size : 0;
      if (!slot.size) return false;
    }
    OwnWork{size}, from = (Q)memcpy((void*)slot.address, (void*)from, size);
  }
  order::before_work(stream);
  status = CUDA(cudaMemcpyAsync, call[0], from, size, TO_DEVICE, stream);
  if (size > UNSTAGED_BYTES) CUDA(cudaEventRecord, slot.event, stream), turn++;
  if (!status) status = order::defer(stream), call.record.flags |= STAGE;
  return true;
}

inline void note_upload(const Call& call) {
  OwnWork pause(0);
  Q digest = journal::digest((const char*)call[1], call[2]);
  auto [earlier, is_new] = digests.insert({{call.record.site, call[1], call[2]}, digest});
  if (!is_new && earlier->second == digest) call.record.flags |= DUPLICATE;
  earlier->second = digest;
}

inline Q copy(const Call& call) {
  using namespace memory;
  Q to = call[0], from = call[1], size = call.record.bytes = call[2], stream = call.stream();
  if (!to || !from || !size) return order::pay(), call.forward();
  watch::touch((void*)from, size);
  if (call.is_blocking() || watch::covers((void*)to, size)) watch::end(false);
  Space target = space_of(to), source = space_of(from);
  bool is_upload = target == IN_DEVICE && source <= IN_PINNED;
  bool is_plain = (int)call[3] == TO_DEVICE || (int)call[3] == BY_POINTERS;
  bool is_movable = is_upload && source == IN_PAGEABLE && is_plain && order::can_defer(stream);
  call.record.flags |= (PAGEABLE | MOVABLE) * is_movable;
  if (is_upload && order::is_observing) note_upload(call);
  Kept* earlier = is_movable && call.actions & SKIP ? kept_for(call) : nullptr;
  if (earlier && is_same(*earlier, call)) return restore(*earlier, call);
  if (source != IN_DEVICE && target != IN_PAGEABLE && can_be_exposed()) {
    if (source == IN_MANAGED) is_exposed = true;
    else look_for_pointers((const char*)from, size);
  }
  Q status = 0;
  if (earlier) return keep(*earlier, call);
  if (is_movable && call.actions & STAGE && stage(call, status)) return status;
  bool awaits_result = call.is_blocking() && target <= IN_PINNED && source == IN_DEVICE &&
                       (int)call[3] != WITHIN_DEVICE;
  if (awaits_result) order::last_waits.clear();
  order::before_work(stream);
  if ((int)(status = call.forward())) return status;
  if (target != IN_DEVICE) order::add_transfer(stream, to, size, target);
  // The driver has taken pageable bytes by now, and pinned ones if the call blocks.
  if (source == IN_MANAGED || (source == IN_PINNED && !call.is_blocking()))
    order::add_transfer(stream, from, size, source);
  if (awaits_result) order::cover(call.record, stream);
  return 0;
}

}  // namespace copies
