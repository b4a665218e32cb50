// Reads a plan: which action is allowed at which call of which executable.
#pragma once
#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include <map>
#include <string>
#include <vector>

#include "journal.h"

namespace plan {

const int FORMAT_VERSION = 1;
const size_t MOST_LINE_BYTES = 4096;
inline std::map<std::pair<int, Q>, uint32_t>& actions = *new std::map<std::pair<int, Q>, uint32_t>;

inline Q own_executable() {
  static char piece[1 << 16];
  FILE* file = fopen("/proc/self/exe", "rbe");
  if (!file) refuse("cannot read the executable: %s.", strerror(errno));
  Q state = 0;
  while (size_t size = fread(piece, 1, sizeof piece, file)) state = journal::digest(piece, size, state);
  fclose(file);
  return state;
}

inline uint32_t allowed(const Entry& entry) {
  switch (entry.role) {
    case DEVICE_WAIT: case STREAM_WAIT: return DEFER | DROP;
    case FREE: return POOL | DEFER;
    case UNPIN: return POOL;
    case COPY: return SKIP | STAGE;
    default: return 0;
  }
}

inline std::vector<std::string> words_of(char* line) {
  std::vector<std::string> words;
  line += 3 * !strncmp(line, "\xef\xbb\xbf", 3);
  line[strcspn(line, "#")] = 0;
  for (char *word, *rest = line; (word = strtok_r(nullptr, " \t\r\n,;:", &rest));) words.push_back(word);
  return words;
}

inline bool is(const std::string& word, const char* name) { return !strcasecmp(word.c_str(), name); }

inline bool read_number(const std::string& word, Q& number) {
  char* end;
  number = strtoull(word.c_str(), &end, 16);
  return !*end;
}

// Returns what is wrong with the line, if anything.
inline const char* add_action(const std::vector<std::string>& words) {
  const char* names[] = {"defer", "pool", "skip", "stage", "drop"};  // in the order of their flags
  uint32_t action = 0, entry = 0;
  for (int n = 0; n < 5; n++) action |= is(words[0], names[n]) << n;
  Q site;
  if (!action) return "an action is defer, pool, skip, stage or drop";
  if (words.size() != 3 || !read_number(words[2], site))
    return "write an action, a call and its site, as in: defer cudaDeviceSynchronize 0x1a2b";
  while ((int)entry < ENTRY_COUNT && !is(words[1], ENTRIES[entry].name)) entry++;
  if ((int)entry == ENTRY_COUNT || !(allowed(ENTRIES[entry]) & action))
    return "that action is not for that call. See docs/kernels/remedy.md";
  actions[{entry, site}] |= action;
  journal::add({0, 0, 0, site, 0, entry, LISTED | action});
  return nullptr;
}

inline void read_from(const char* path, Q executable) {
  FILE* file = fopen(path, "re");
  if (!file) refuse("%s: %s.", path, strerror(errno));
  char line[MOST_LINE_BYTES];
  int number = 0, heads = 0;
  while (number++, fgets(line, sizeof line, file)) {
    if (!strchr(line, '\n') && !feof(file))
      refuse("%s, line %d: it is too long, or not text. Save the plan as UTF-8.", path, number);
    std::vector<std::string> words = words_of(line);
    if (words.empty()) continue;
    const char* fault = nullptr;
    Q value = 0;
    bool is_pair = words.size() == 2 && read_number(words[1], value);
    if (heads == 0 && !(is_pair && is(words[0], "format_version")))
      fault = "a plan begins with: format_version 1";
    else if (heads == 0 && value != FORMAT_VERSION)
      fault = "this release reads format_version 1. Upgrade diffperf";
    else if (heads == 1 && !(is_pair && is(words[0], "executable")))
      fault = "the line that names the executable is missing";
    else if (heads == 1 && value != executable)
      fault = "the plan is for another executable. Run `diffperf remedy` on this one";
    else if (heads > 1)
      fault = add_action(words);
    if (fault) refuse("%s, line %d: %s.", path, number, fault);
    heads++;
  }
  if (heads < 2) refuse("%s is cut short: it does not name an executable.", path);
  fclose(file);
}

}  // namespace plan
