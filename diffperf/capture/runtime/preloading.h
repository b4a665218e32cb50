// What a preloaded library does to the program that it finds itself in.
#pragma once
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// Overwrites the start of a function with `movabs rax, target; jmp rax`.
static bool patch(char* function, void* target) {
  char jump[12] = {'\x48', '\xb8', 0, 0, 0, 0, 0, 0, 0, 0, '\xff', '\xe0'};
  memcpy(jump + 2, &target, 8);
  char* page = function - (uintptr_t)function % getpagesize();
  size_t span = function + sizeof jump - page;
  if (mprotect(page, span, PROT_READ | PROT_WRITE)) return false;
  memcpy(function, jump, sizeof jump);
  return !mprotect(page, span, PROT_READ | PROT_EXEC);
}

// Programs that this one starts get the user's own list, without ours.
static void forget_preloads() {
  const char* list = getenv("LD_PRELOAD");
  while (list && (strstr(list, "/proc/self/fd/") == list || strstr(list, "diffperf-remedy.so") == list))
    list = strchr(list, ':'), list += !!list;
  list && *list ? setenv("LD_PRELOAD", list, 1) : unsetenv("LD_PRELOAD");
}
