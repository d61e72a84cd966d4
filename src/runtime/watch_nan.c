// Programs run fused, as they always do, and only their outputs are searched. A NaN there is traced
// by a replay (replay.h), which needs the inputs as they were. Small ones are copied before the
// run; and the queue is cut before it would overwrite large ones that it has read, which is where a
// training step's optimizer begins.
#include <math.h>
#include <stdio.h>

#include "analysis/check/values.h"
#include "runtime/buffers.h"
#include "runtime/config.h"
#include "runtime/host_memory.h"
#include "runtime/queue.h"
#include "runtime/replay.h"
#include "runtime/watch.h"
#include "target/operators.h"

// What may be copied for one run. A lazy graph cannot be cut.
#define COPY_BYTES ((int64_t)32 << 20)
#define LAZY_COPY_BYTES ((int64_t)2 << 30)

// After a second's worth, replays may take this share of the work that programs do.
#define FREE_NANOSECONDS 1e9
#define REPLAY_SHARE 0.05

typedef struct entry {
  int64_t first;  // instruction
  glia_caller_t caller;
} entry_t;

// About one recording.
typedef struct log {
  GLIA_ARRAY(entry_t) entries;
  GLIA_ARRAY(int32_t) overwritten;  // the inputs that it reads and then writes, by handle
  int64_t overwritten_bytes;
} log_t;

static log_t waiting_log, running_log;
static GLIA_ARRAY(char *) copies;  // per buffer of the running recording
static bool is_running, has_seen_nan;
static double program_nanoseconds, replay_nanoseconds;

const char *glia_watch_settled(int32_t handle) {
  const glia_buffer_t *buffer = glia_buffers_get(handle);
  bool is_there = !is_running && !buffer->failure && !buffer->unknown &&
                  !glia_queue_is_in_the_way(handle, false);
  return is_there ? buffer->memory : NULL;
}

// ---- Keeping inputs ----

// The bytes of inputs that the addition is the first to write, after they were read.
static int64_t find_overwritten(const glia_recording_t *waiting, const glia_addition_t *addition,
                                log_t *log) {
  int64_t bytes = 0;
  for (int64_t i = 0; i < addition->graph->instructions.count; i++) {
    const glia_instruction_t *instruction = &addition->graph->instructions.items[i];
    for (const glia_view_t *view = instruction->views; view < glia_inputs(instruction); view++) {
      int32_t handle = view->buffer < 0 ? GLIA_NO_HANDLE : addition->handles[view->buffer];
      int32_t at = glia_handle_list_find(&waiting->list, handle);
      if (at < 0 || waiting->written.items[at] || !glia_buffers_get(handle)->memory) continue;
      if (!log || GLIA_PUSH(log->overwritten, handle)) bytes += glia_buffers_get(handle)->bytes;
    }
  }
  return bytes;
}

bool glia_watch_wants_run(const glia_recording_t *waiting, const glia_addition_t *addition) {
  return glia_watch_integers_are_overwritten(addition, false) ||
         waiting_log.overwritten_bytes + find_overwritten(waiting, addition, NULL) > COPY_BYTES;
}

void glia_watch_adding(const glia_recording_t *waiting, const glia_addition_t *addition) {
  log_t *log = &waiting_log;
  if (waiting->instruction_count == 0) {
    log->entries.count = log->overwritten.count = log->overwritten_bytes = 0;
  }
  glia_watch_integers_are_overwritten(addition, true);
  log->overwritten_bytes += find_overwritten(waiting, addition, log);
  (void)GLIA_PUSH(log->entries, (entry_t){waiting->instruction_count, glia_caller});
}

static void copy_input(const glia_recording_t *running, int64_t b, int64_t *room) {
  if (b < 0 || copies.items[b] || !running->written.items[b]) return;
  glia_buffer_info_t info = running->buffers.items[b];
  if (!(info.flags & GLIA_BUFFER_INPUT) || info.bytes == 0 || info.bytes > *room) return;
  const char *memory = glia_buffers_get(running->list.handles.items[b])->memory;
  copies.items[b] = memory ? glia_host_take(info.bytes) : NULL;
  if (!copies.items[b]) return;
  memcpy(copies.items[b], memory, (size_t)info.bytes);
  *room -= info.bytes;
}

void glia_watch_run_begins(const glia_recording_t *running, bool lazy) {
  log_t empty = running_log;
  running_log = waiting_log;
  waiting_log = empty;
  waiting_log.overwritten_bytes = 0;
  is_running = true;
  if (glia_config.dry || !GLIA_RESERVE(copies, running->buffers.count)) return;
  while (copies.count < running->buffers.count) copies.items[copies.count++] = NULL;
  int64_t room = lazy ? LAZY_COPY_BYTES : COPY_BYTES;
  for (int64_t i = 0; i < running_log.overwritten.count; i++) {
    copy_input(running, glia_handle_list_find(&running->list, running_log.overwritten.items[i]),
               &room);
  }
  room = glia_min(room, COPY_BYTES);
  for (int64_t b = 0; b < running->buffers.count; b++) copy_input(running, b, &room);
}

// ---- Findings ----

static void report(glia_caller_t maker, bool has_infinity, const glia_caller_t *overflow) {
  char cause[200] = "finite inputs";
  if (has_infinity && overflow && overflow->site.file) {
    const char *file = glia_journal()->texts + overflow->site.file, *slash = strrchr(file, '/');
    (void)snprintf(cause, sizeof cause, "an infinity, which %.60s made at %.80s:%d",
                   glia_short_name(overflow->name), slash ? slash + 1 : file, overflow->site.line);
  } else if (has_infinity) {
    (void)snprintf(cause, sizeof cause, "an infinity");
  }
  bool is_gradient = maker.site.backward;
  glia_journal_find(is_gradient && has_infinity ? "gradient-overflow" : "nan", maker.site, "",
                    "%s made a NaN from %s%s.",
                    *maker.name ? glia_short_name(maker.name) : "A kernel", cause,
                    is_gradient ? ", in the backward pass of this line" : "");
}

static const entry_t *entry_of(int64_t instruction) {
  const entry_t *entry = running_log.entries.items + running_log.entries.count - 1;
  while (entry > running_log.entries.items && entry->first > instruction) entry--;
  return entry;
}

static void trace_nan(glia_recording_t *running) {
  glia_nan_origin_t origin;
  if (glia_replay_find_nan(running, copies.items, &origin) != GLIA_OK) return;
  if (origin.nan >= 0) {
    const entry_t *maker = entry_of(origin.nan);
    const entry_t *overflow = origin.infinity >= 0 ? entry_of(origin.infinity) : NULL;
    report(maker->caller, origin.has_infinity && overflow != maker,
           overflow ? &overflow->caller : NULL);
  } else if (origin.nan == GLIA_FROM_LOST && !has_seen_nan && glia_journal()->world_size <= 1) {
    glia_journal_find("nan", entry_of(origin.writer)->caller.site, "",
                      "An update in place made the first NaN of the run.");
  }
}

static bool has_nan_output(const glia_recording_t *running, const glia_graph_t *program) {
  for (int64_t i = 0; i < program->instructions.count; i++) {
    const glia_instruction_t *instruction = &program->instructions.items[i];
    // A NaN in Adam's moments is in the parameter too.
    int count = instruction->opcode == GLIA_OP_ADAMW ? 1 : instruction->output_count;
    for (const glia_view_t *view = instruction->views; view < instruction->views + count; view++) {
      if (view->buffer < 0 || !(program->buffers.items[view->buffer].flags & GLIA_BUFFER_OUTPUT)) {
        continue;
      }
      const glia_buffer_t *buffer = glia_buffers_get(running->list.handles.items[view->buffer]);
      if (buffer->failure) return false;
      if (buffer->memory &&
          glia_values_oddity(view, buffer->memory, glia_config.threads) == GLIA_HAS_NAN) {
        return true;
      }
    }
  }
  return false;
}

void glia_watch_run_ended(glia_recording_t *running, const glia_executable_t *executable) {
  is_running = false;
  glia_watch_integers_computed();
  if (copies.count == 0) return;
  const glia_graph_t *program = &executable->program.graph;
  double work = 0;
  for (int64_t i = 0; i < program->instructions.count; i++) {
    work += executable->steps[i].nanoseconds + 1000;
  }
  program_nanoseconds += work;
  if (running_log.entries.count > 0 && has_nan_output(running, program)) {
    if (replay_nanoseconds <= FREE_NANOSECONDS + REPLAY_SHARE * program_nanoseconds) {
      replay_nanoseconds += work;
      trace_nan(running);
    }
    has_seen_nan = true;
  }
  for (int64_t b = 0; b < copies.count; b++) {
    if (copies.items[b]) glia_host_give(copies.items[b], running->buffers.items[b].bytes);
  }
  copies.count = 0;
}

static glia_oddity_t oddity_of(const glia_seen_tensor_t *tensor, glia_oddity_t if_unknown) {
  const char *memory = glia_seen_on_device(tensor) ? glia_watch_settled(tensor->view.buffer) : NULL;
  return memory ? glia_values_oddity(&tensor->view, memory, glia_config.threads) : if_unknown;
}

void glia_watch_nan_in_call(const glia_seen_call_t *call) {
  bool made = false;
  for (int i = call->argument_count; i < call->tensor_count && !glia_config.dry; i++) {
    made |= oddity_of(&call->tensors[i], GLIA_ALL_FINITE) == GLIA_HAS_NAN;
  }
  if (!made) return;
  glia_oddity_t worst = call->argument_count == 0 ? GLIA_HAS_NAN : GLIA_ALL_FINITE;
  for (int i = 0; i < call->argument_count; i++) {
    const glia_seen_tensor_t *tensor = &call->tensors[i];
    bool may_have_had = has_seen_nan || glia_has_trait(call->traits, GLIA_TRAIT_WRITES_PART);
    glia_oddity_t found = may_have_had ? GLIA_HAS_NAN : GLIA_ALL_FINITE;
    if (!tensor->written) found = oddity_of(tensor, GLIA_HAS_NAN);
    if (found > worst) worst = found;
  }
  for (int i = 0; i < GLIA_SEEN_NUMBERS; i++) {
    if (isnan(call->numbers[i])) worst = GLIA_HAS_NAN;
  }
  if (worst != GLIA_HAS_NAN) {
    report((glia_caller_t){call->site, call->name}, worst == GLIA_HAS_INFINITY, NULL);
  }
  has_seen_nan = true;
}
