#include "base/linux/overlay/supervisor/call.h"

#include <fcntl.h>
#include <string.h>

int glia_call_look_up(const glia_stopped_call_t *call, glia_path_arguments_t where,
                      glia_follow_t follow, bool may_be_empty, glia_lookup_t *out) {
  const uint64_t *arguments = call->request.arguments;
  glia_path_t path;
  path[0] = '\0';
  out->differs = false;
  if (arguments[where.path]) {
    GLIA_TRY_ERRNO(glia_thread_read_path(call->thread, arguments[where.path], path));
  }
  if (!path[0] && !may_be_empty) return arguments[where.path] ? ENOENT : EFAULT;
  int folder = where.folder ? (int)arguments[where.folder] : AT_FDCWD;
  return glia_tree_look_up(call->thread, folder, path, follow, out);
}

int glia_call_answer(glia_stopped_call_t *call, int64_t result) {
  call->is_skipped = call->has_result = true;
  call->result = result;
  return 0;
}

int glia_call_replace(glia_stopped_call_t *call, int argument, const void *data, size_t bytes) {
  glia_replacement_t *replacement = &call->replacements[call->replacement_count++];
  replacement->argument = argument;
  replacement->bytes = bytes;
  memcpy(replacement->data, data, bytes);
  return 0;
}

int glia_call_redirect(glia_stopped_call_t *call, int argument, const glia_lookup_t *lookup,
                       const char *target) {
  if (!lookup->differs && strcmp(target, lookup->entry.path) == 0) return 0;
  glia_path_t path;
  GLIA_TRY_ERRNO(glia_path_print(path, "%s%s", target, lookup->ending));
  return glia_call_replace(call, argument, path, strlen(path) + 1);
}
