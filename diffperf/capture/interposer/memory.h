// The program's allocations, and whether a kernel could reach one that the host sees too.
#pragma once
#include <map>
#include <vector>

#include "watch.h"

namespace memory {

struct Block { Q size; Role role; Q flags; };
inline std::map<Q, Block>& on_device = *new std::map<Q, Block>;
inline std::map<Q, Block>& on_host = *new std::map<Q, Block>;  // pinned, registered or managed
// Once a kernel may have such a pointer, every wait may be for its results.
inline bool is_exposed;

inline const std::pair<const Q, Block>* find(const std::map<Q, Block>& blocks, Q address) {
  auto after = blocks.upper_bound(address);
  if (after == blocks.begin()) return nullptr;
  --after;
  return address <= after->first + after->second.size ? &*after : nullptr;  // an end counts too
}

enum Attribute { PAGEABLE_MEMORY_ACCESS = 88, CONCURRENT_MANAGED_ACCESS };

inline bool has_attribute(Attribute attribute, bool if_unknown) {
  int device = 0, answer = 0;
  CUDA(cudaGetDevice, (Q)&device);
  return CUDA(cudaDeviceGetAttribute, (Q)&answer, attribute, (Q)device) ? if_unknown : answer;
}

// With HMM or ATS, kernels can use any of the host's memory.
inline bool is_all_reachable() {
  static bool answer = has_attribute(PAGEABLE_MEMORY_ACCESS, true);
  return answer;
}

inline bool can_be_exposed() { return !is_exposed && (!on_host.empty() || is_all_reachable()); }

// Of bytes that go to the GPU. A number that looks like such a pointer counts as one.
inline void look_for_pointers(const char* data, Q size) {
  const Q LEAST_ADDRESS = 1 << 16, MOST_ADDRESS = Q(1) << 48;
  int probes_left = 64;
  bool probes = is_all_reachable();
  OwnWork pass(size);
  for (Q at = 0, word; at + 8 <= size && !is_exposed; at += 8) {
    memcpy(&word, data + at, 8);
    if (word < LEAST_ADDRESS || word >= MOST_ADDRESS) continue;
    is_exposed = find(on_host, word);
    if (probes && !is_exposed && !find(on_device, word))
      is_exposed = !probes_left-- || !msync((void*)(word - word % getpagesize()), 1, MS_ASYNC);
  }
}

inline void look_at_arguments(Q kernel, char** arguments) {
  static auto& known = *new std::map<Q, std::vector<Q>>;
  if (!can_be_exposed()) return;
  if (!known.count(kernel)) {
    // The list ends in an error, and clearing that would lose one that the program has yet to ask for.
    if (CUDA(cudaPeekAtLastError)) return void(is_exposed = true);
    std::vector<Q>& sizes = known[kernel];
    Q offset, size;
    while (!CUDA(cudaFuncGetParamInfo, kernel, sizes.size(), (Q)&offset, (Q)&size)) sizes.push_back(size);
    if (CUDA(cudaGetLastError) != INVALID_VALUE) return void(is_exposed = true);
  }
  std::vector<char> all;
  for (Q size : known[kernel]) {
    if (!arguments) return;
    all.insert(all.end(), *arguments, *arguments + size);
    all.resize((all.size() + 7) / 8 * 8), arguments++;
  }
  look_for_pointers(all.data(), all.size());
}

enum Space { IN_PAGEABLE, IN_PINNED, IN_DEVICE, IN_MANAGED };  // as `cudaMemoryType`

inline Space space_of(Q address) {
  auto block = find(on_device, address);
  if (block && address < block->first + block->second.size) return IN_DEVICE;
  struct { Space type; char rest[256]; } attributes = {IN_MANAGED};  // the most cautious
  CUDA(cudaPointerGetAttributes, (Q)&attributes, address);
  return attributes.type;
}

}  // namespace memory
