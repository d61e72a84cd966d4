#include "runtime/queue.h"

#include "base/clock.h"
#include "runtime/config.h"
#include "runtime/counters.h"
#include "runtime/run.h"

// The queue is due at this many instructions, or when it is all that keeps this much memory alive.
enum { MAX_INSTRUCTIONS = 16384, MAX_FREED_BYTES = 256 << 20 };
enum { NANOSECONDS_BEFORE_PAUSE = 50000000 };

static glia_recording_t waiting;  // takes new calls
static glia_recording_t running;  // belongs to `run`
static glia_run_t run;
static int64_t freed_bytes;
static glia_failure_t *unreported;

static glia_status_t start_run(void) {
  for (int64_t b = 0; b < waiting.buffers.count; b++) {
    int32_t handle = waiting.list.handles.items[b];
    const glia_buffer_t *buffer = handle == GLIA_NO_HANDLE ? NULL : glia_buffers_get(handle);
    // The recording's own hold does not make a buffer an output.
    waiting.buffers.items[b].flags =
        !buffer ? 0
                : (buffer->memory || buffer->failure ? GLIA_BUFFER_INPUT : 0) |
                      (buffer->holds > 1 ? GLIA_BUFFER_OUTPUT : 0);
  }
  int64_t word_count = waiting.words.count;
  const glia_executable_t *executable = NULL;
  glia_status_t status = glia_recording_end(&waiting);
  if (status == GLIA_OK) status = glia_executables_get(&waiting, &executable);
  waiting.words.count = word_count;
  if (status == GLIA_OK) status = glia_run_begin(&run, executable, &waiting);
  GLIA_TRY(status);
  glia_recording_t empty = running;
  running = waiting;
  waiting = empty;
  waiting.next_nonce = running.next_nonce;
  run.recording = &running;
  freed_bytes = 0;
  return GLIA_OK;
}

static glia_status_t continue_run(int64_t deadline) {
  if (!run.executable) return GLIA_OK;
  if (!glia_run_advance(&run, deadline)) return glia_fail(GLIA_PAUSED, "queued work has paused");
  glia_run_end(&run, &unreported);
  glia_recording_clear(&running);
  return GLIA_OK;
}

static glia_status_t flush(int64_t deadline) {
  GLIA_TRY(continue_run(deadline));
  if (waiting.instruction_count == 0) return GLIA_OK;
  GLIA_TRY(start_run());
  return continue_run(deadline);
}

static int64_t next_pause(void) {
  return glia_clock_ns() + NANOSECONDS_BEFORE_PAUSE;
}

static glia_status_t report(void) {
  if (!unreported) return GLIA_OK;
  glia_status_t status = glia_fail(unreported->status, "%s", unreported->message);
  glia_failure_assign(&unreported, NULL);
  return status;
}

// A product or a lookup that reads what the queue has updated in place is the next training step
// using the new weights. Cutting there makes every step the same program, in a loop that never
// reads a value too, and keeps the work within one step of the script.
static bool starts_next_step(const glia_addition_t *addition) {
  const glia_graph_t *graph = addition->graph;
  for (int64_t i = 0; i < graph->instructions.count; i++) {
    const glia_instruction_t *instruction = &graph->instructions.items[i];
    if (instruction->opcode != GLIA_OP_MATMUL && instruction->opcode != GLIA_OP_GATHER) continue;
    for (int k = 0; k < 2; k++) {
      int32_t b = glia_inputs(instruction)[k].buffer;
      int32_t handle = b < 0 ? GLIA_NO_HANDLE : addition->handles[b];
      int32_t at = glia_handle_list_find(&waiting.list, handle);
      if (at >= 0 && waiting.written.items[at] && glia_buffers_get(handle)->memory) return true;
    }
  }
  return false;
}

glia_status_t glia_queue_make_room(const glia_addition_t *addition) {
  if (run.executable) GLIA_TRY(continue_run(next_pause()));
  bool due = waiting.instruction_count >= MAX_INSTRUCTIONS || freed_bytes > MAX_FREED_BYTES ||
             starts_next_step(addition);
  return due ? flush(next_pause()) : GLIA_OK;
}

glia_status_t glia_queue_add(const glia_addition_t *addition) {
  GLIA_TRY(glia_recording_add(&waiting, addition));
  glia_counters.instructions_queued += addition->graph->instructions.count;
  if (!glia_config.blocking) return GLIA_OK;
  glia_status_t status = flush(INT64_MAX);
  if (status != GLIA_OK) glia_recording_clear(&waiting);  // it held only this call, which fails
  return status == GLIA_OK ? report() : status;
}

glia_status_t glia_queue_finish(void) {
  if (!glia_queue_is_empty()) GLIA_TRY(flush(next_pause()));
  return report();
}

glia_status_t glia_queue_await(int32_t handle, bool writes, bool replaces) {
  int32_t at = glia_handle_list_find(&waiting.list, handle);
  if (at >= 0 && (writes || waiting.written.items[at])) {
    GLIA_TRY(flush(next_pause()));
  } else if (glia_handle_list_find(&running.list, handle) >= 0) {
    GLIA_TRY(continue_run(next_pause()));
  }
  glia_buffer_t *buffer = glia_buffers_get(handle);
  if (!buffer->failure) return GLIA_OK;
  if (replaces) {
    glia_failure_assign(&buffer->failure, NULL);
    return GLIA_OK;
  }
  if (unreported == buffer->failure) return report();
  return glia_fail(buffer->failure->status,
                   "this tensor was not computed, because of an earlier error: %s",
                   buffer->failure->message);
}

void glia_queue_note_free(int32_t handle) {
  const glia_buffer_t *buffer = glia_buffers_get(handle);
  if (buffer->memory && glia_handle_list_find(&waiting.list, handle) >= 0) {
    freed_bytes += buffer->bytes;
  }
}

bool glia_queue_is_empty(void) {
  return !run.executable && waiting.instruction_count == 0;
}
