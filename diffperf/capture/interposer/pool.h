// Blocks that the program has freed, kept for its next allocation of the same size.
#pragma once
#include <tuple>

#include "order.h"

namespace pool {

const Q MOST_BYTES = 1 << 30, MOST_BLOCKS = 256;
typedef std::tuple<Role, Q, Q> Key;  // with the size and the flags
inline std::multimap<Key, Q>& blocks = *new std::multimap<Key, Q>;
inline std::multimap<Key, Record*>& frees = *new std::multimap<Key, Record*>;  // while observing
inline Q held_bytes;

inline void empty() {
  if (!blocks.empty()) order::pay();
  for (auto& [key, address] : blocks)
    std::get<0>(key) == PIN ? CUDA(cudaFreeHost, address) : CUDA(cudaFree, address);
  blocks.clear(), held_bytes = 0;
}

inline auto& table_for(Role role) { return role == ALLOCATE ? memory::on_device : memory::on_host; }

inline Q allocate(const Call& call) {
  Role role = call.entry.role;
  Q *out = (Q*)call[0], size = call.record.bytes = call[1], status = 0;
  Q flags = strcmp(call.entry.name, "cudaHostAlloc") ? 0 : (uint32_t)call[2];
  Key key = {role, size, flags};
  if (auto freed = frees.find(key); freed != frees.end())
    freed->second->flags |= REUSED, call.record.flags |= REUSED, frees.erase(freed);
  if (auto kept = blocks.find(key); out && kept != blocks.end()) {
    *out = kept->second, held_bytes -= size, call.record.flags |= POOL;
    blocks.erase(kept);
  } else {
    status = call.forward();
  }
  if (!(int)status && size) table_for(role)[*out] = {size, role, flags};
  return status;
}

inline Q release(const Call& call) {
  if (!call[0]) return call.forward();
  order::work_count++;  // a later block at this address holds nothing of an upload
  Role role = call.entry.role == FREE ? ALLOCATE : PIN;
  auto& table = table_for(role);
  auto found = table.find(call[0]);
  if (found == table.end() || found->second.role != role) {  // of another kind, or freed twice
    for (auto& each : blocks)
      if (each.second == call[0]) return empty(), call.forward();
    watch::end(false), order::pay();
    memory::on_host.erase(call[0]);
    return call.forward();
  }
  Q size = call.record.bytes = found->second.size, status;
  Key key = {role, size, found->second.flags};
  if (call.actions & POOL && held_bytes + size <= MOST_BYTES && blocks.size() < MOST_BLOCKS) {
    if ((int)(status = order::wait(call, EVERY_STREAM))) return status;
    blocks.insert({key, call[0]}), held_bytes += size, call.record.flags |= POOL;
    table.erase(found);
    return 0;
  }
  order::note_wait(call.record, EVERY_STREAM);
  if (order::is_owed) order::pay();
  table.erase(found);
  if (order::is_observing) {
    frees.insert({key, &call.record});
    order::transfers.clear(), order::busy.clear();  // as the pool's own wait would
  }
  return call.forward();
}

}  // namespace pool
