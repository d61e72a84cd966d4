#include "base/linux/overlay/supervisor/scripts.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/linux/overlay/supervisor/reading.h"

#define BLANKS " \t"

enum { LINE_BYTES = 256 };  // as in the kernel

// What the thread gets in place of its arguments: their addresses, and the text of the new ones.
typedef struct arguments {
  uint64_t words[(PATH_MAX - LINE_BYTES) / sizeof(uint64_t)];
  char line[LINE_BYTES];
} arguments_t;

// Splits "#! PROGRAM OPTION" in place. The option may be empty. False if the file is no script.
static bool read_first_line(const char *path, char line[LINE_BYTES], char **out_program,
                            char **out_option) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  bool is_script = read(file, line, LINE_BYTES - 1) > 2 && memcmp(line, "#!", 2) == 0;
  close(file);
  if (!is_script) return false;
  char *end = line + strcspn(line, "\n");
  while (strchr(BLANKS, end[-1])) end--;
  *end = '\0';
  *out_program = line + 2 + strspn(line + 2, BLANKS);
  char *gap = *out_program + strcspn(*out_program, BLANKS);
  *out_option = gap + strspn(gap, BLANKS);
  *gap = '\0';
  return **out_program != '\0';
}

// Appends the script's path, and all of the call's arguments but the first.
static int add_own_words(const glia_stopped_call_t *call, arguments_t *out, int count) {
  uint64_t address = call->request.arguments[2], word = 0;
  if (address) GLIA_TRY_ERRNO(glia_thread_read(call->thread, address, &word, sizeof word));
  out->words[count++] = call->request.arguments[1];
  while (word) {
    if (count == GLIA_COUNT(out->words)) return E2BIG;
    address += sizeof word;
    GLIA_TRY_ERRNO(glia_thread_read(call->thread, address, &word, sizeof word));
    out->words[count++] = word;
  }
  return 0;
}

int glia_scripts_execute(glia_stopped_call_t *call) {
  glia_lookup_t script, interpreter;
  arguments_t given = {0};
  char *program, *option;
  if (glia_call_look_up(call, call->row->first, GLIA_FOLLOW_ALWAYS, false, &script) != 0 ||
      !S_ISREG(script.entry.info.st_mode) || access(script.entry.host, X_OK) != 0 ||
      !read_first_line(script.entry.host, given.line, &program, &option)) {
    return glia_reading_inspect(call);
  }
  int error = glia_tree_look_up(call->thread, AT_FDCWD, program, GLIA_FOLLOW_ALWAYS, &interpreter);
  if (!interpreter.differs) return glia_reading_inspect(call);
  if (error || !interpreter.entry.info.st_mode) return error ? error : ENOENT;

  uint64_t line = call->scratch + PATH_MAX + offsetof(arguments_t, line);
  int count = 0;
  given.words[count++] = line + (uint64_t)(program - given.line);
  if (option[0]) given.words[count++] = line + (uint64_t)(option - given.line);
  GLIA_TRY_ERRNO(add_own_words(call, &given, count));
  glia_call_replace(call, 1, interpreter.entry.host, strlen(interpreter.entry.host) + 1);
  return glia_call_replace(call, 2, &given, sizeof given);
}
