// Whether the program has loaded a library with GPU code. Its work may not pass through here.
#pragma once
#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>

#include <vector>

#include "runtime.h"

namespace libraries {

inline bool has_gpu_code(const char* path) {
  const Q MOST_NAME_BYTES = 1 << 20;
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;  // such as the kernel's own
  ElfW(Ehdr) head = {};
  ElfW(Shdr) names = {};
  pread(file, &head, sizeof head, 0);
  pread(file, &names, sizeof names, head.e_shoff + head.e_shstrndx * sizeof names);
  std::vector<char> text(names.sh_size < MOST_NAME_BYTES ? names.sh_size : 0);
  pread(file, text.data(), text.size(), names.sh_offset);
  close(file);
  return memmem(text.data(), text.size(), ".nv_fatbin", 10);
}

inline int examine(dl_phdr_info* object, size_t, void* is_found) {
  static Q seen_loads;
  const char* name = object->dlpi_name;
  if (!*name) {  // the executable comes first
    bool is_unchanged = object->dlpi_adds == seen_loads;
    return seen_loads = object->dlpi_adds, is_unchanged;
  }
  bool is_cuda_itself = strstr(name, "/libcuda.") || strstr(name, "/libcudart.") || strstr(name, "/libnvidia-");
  return *(bool*)is_found = !is_cuda_itself && has_gpu_code(name);
}

// Since the last call.
inline bool are_foreign() {
  bool is_found = false;
  dl_iterate_phdr(examine, &is_found);
  return is_found;
}

}  // namespace libraries
