#include "runtime/queue.h"

#include "base/clock.h"
#include "base/linux/thread.h"
#include "runtime/config.h"
#include "runtime/counters.h"
#include "runtime/devices.h"
#include "runtime/dry.h"
#include "runtime/lazy.h"
#include "runtime/profile.h"
#include "runtime/publisher.h"
#include "runtime/run.h"
#include "runtime/watch.h"

// The queue is due at this many instructions, or when the freed tensors that it keeps alive come to
// an eighth of the script's live ones. The lower bound spares small programs many short runs.
enum { MAX_INSTRUCTIONS = 16384 };
enum { LIVE_PER_FREED_BYTE = 8, MIN_FREED_BYTES = 16 << 20, MAX_FREED_BYTES = 256 << 20 };
enum { NANOSECONDS_BEFORE_PAUSE = 50000000 };

static glia_recording_t waiting;  // takes new calls
static glia_recording_t running;  // belongs to `run`
static glia_run_t run;

// About `waiting`.
static struct {
  int64_t freed_bytes;
  bool keeps_too_much, lazy, communicates;
} facts;

static bool runs_lazy_graph;
static bool overflowed;  // a lazy graph was cut for its size, and there has been no sync since

// The recording's own hold does not make a buffer an output. Whether one that is only read lives on
// changes nothing, and so must not make another graph.
static int flags_of(int64_t b) {
  int32_t handle = waiting.list.handles.items[b];
  if (handle == GLIA_NO_HANDLE) return 0;
  const glia_buffer_t *buffer = glia_buffers_get(handle);
  bool is_input = glia_buffer_has_contents(buffer);
  bool is_output = buffer->holds > 1 || (is_input && !waiting.written.items[b]);
  return (is_input ? GLIA_BUFFER_INPUT : 0) | (is_output ? GLIA_BUFFER_OUTPUT : 0);
}

static glia_status_t end_waiting(bool lazy, glia_cause_t cause) {
  for (int64_t b = 0; b < waiting.buffers.count; b++) waiting.buffers.items[b].flags = flags_of(b);
  GLIA_TRY(glia_recording_end(&waiting));
  return lazy ? glia_lazy_admit(&waiting, cause) : GLIA_OK;
}

static glia_status_t start_run(glia_cause_t cause) {
  glia_publisher_request();
  int64_t word_count = waiting.words.count;
  glia_status_t status = end_waiting(facts.lazy, cause);
  if (status == GLIA_OK && glia_config.dry && (status = glia_dry_reduce(&waiting)) == GLIA_OK) {
    word_count = waiting.words.count;
    status = end_waiting(false, cause);
  }
  const glia_executable_t *executable = NULL;
  if (status == GLIA_OK) status = glia_executables_get(&waiting, &executable);
  waiting.words.count = word_count;
  if (status == GLIA_OK) status = glia_run_begin(&run, executable, &waiting);
  if (status != GLIA_OK && status != GLIA_PAUSED) glia_publisher_refuse();
  GLIA_TRY(status);
  glia_recording_t empty = running;
  running = waiting;
  waiting = empty;
  waiting.next_nonce = running.next_nonce;
  run.recording = &running;
  if (glia_watching) glia_watch_run_begins(&running, facts.lazy);
  runs_lazy_graph = facts.lazy;
  overflowed |= facts.lazy && cause == GLIA_CAUSE_SIZE;
  memset(&facts, 0, sizeof facts);
  return GLIA_OK;
}

static glia_status_t continue_run(int64_t deadline) {
  if (!run.executable) return GLIA_OK;
  int64_t start = runs_lazy_graph ? glia_clock_ns() : 0;
  glia_publisher_resume(&run);
  bool done = glia_run_advance(&run, deadline);
  glia_publisher_pause();
  if (runs_lazy_graph) glia_counters.lazy_run_ns += glia_clock_ns() - start;
  if (!done) return glia_fail(GLIA_PAUSED, "queued work has paused");
  glia_publisher_end(&run);
  const glia_executable_t *executable = run.executable;
  glia_run_end(&run);
  if (glia_watching) glia_watch_run_ended(&running, executable);
  glia_recording_clear(&running);
  return GLIA_OK;
}

static glia_status_t flush(int64_t deadline, glia_cause_t cause) {
  GLIA_TRY(continue_run(deadline));
  if (waiting.instruction_count == 0) return GLIA_OK;
  GLIA_TRY(start_run(cause));
  if (runs_lazy_graph) return glia_fail(GLIA_PAUSED, "there is news of a graph");
  return continue_run(deadline);
}

static int64_t next_pause(void) {
  return glia_clock_ns() + NANOSECONDS_BEFORE_PAUSE;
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
      if (at < 0 || !waiting.written.items[at]) continue;
      if (glia_buffer_has_contents(glia_buffers_get(handle))) return true;
    }
  }
  return false;
}

static bool is_due(const glia_addition_t *addition) {
  if (facts.lazy) {
    return waiting.instruction_count >= GLIA_LAZY_MAX_INSTRUCTIONS ||
           facts.freed_bytes > GLIA_LAZY_MAX_FREED_BYTES;
  }
  return waiting.instruction_count >= MAX_INSTRUCTIONS || facts.keeps_too_much ||
         starts_next_step(addition) || (glia_watching && glia_watch_wants_run(&waiting, addition));
}

glia_status_t glia_queue_make_room(const glia_addition_t *addition) {
  if (run.executable) GLIA_TRY(continue_run(next_pause()));
  return is_due(addition) ? flush(next_pause(), GLIA_CAUSE_SIZE) : GLIA_OK;
}

// There is room for it.
static void note_request(glia_request_t request) {
  int64_t count = waiting.requests.count;
  if (request.first == waiting.instruction_count) return;
  if (count > 0 && waiting.requests.items[count - 1].inbox == request.inbox) return;
  waiting.requests.items[waiting.requests.count++] = request;
}

glia_status_t glia_queue_add(const glia_addition_t *addition) {
  glia_request_t request = {waiting.instruction_count, glia_inbox_current()};
  if (!GLIA_RESERVE(waiting.requests, 1)) return GLIA_OUT_OF_MEMORY;
  if (glia_watching) glia_watch_adding(&waiting, addition);
  GLIA_TRY(glia_recording_add(&waiting, addition));
  note_request(request);
  if (glia_profile_is_tracing()) glia_profile_note_addition(&waiting, addition);
  glia_counters.instructions_queued += addition->graph->instructions.count;
  facts.lazy |= addition->lazy && !overflowed;
  for (int64_t c = 0; c < addition->host_call_count; c++) {
    facts.communicates |= addition->host_calls[c]->communicates;
  }
  if (!glia_config.blocking || facts.lazy) return GLIA_OK;
  glia_status_t status = flush(INT64_MAX, GLIA_CAUSE_SYNC);
  if (status != GLIA_OK) glia_recording_clear(&waiting);  // it held only this call, which fails
  return status == GLIA_OK ? glia_inbox_report(false) : status;
}

static glia_status_t drain(void) {
  if (!glia_queue_is_empty()) GLIA_TRY(flush(next_pause(), GLIA_CAUSE_SYNC));
  overflowed = false;
  glia_inboxes_sweep();
  return GLIA_OK;
}

glia_status_t glia_queue_finish(void) {
  GLIA_TRY(drain());
  // A thread of a pool may neither read nor end, so the main thread answers for the others.
  return glia_inbox_report(glia_thread_is_main());
}

bool glia_queue_is_in_the_way(int32_t handle, bool writes) {
  int32_t at = glia_handle_list_find(&waiting.list, handle);
  return at >= 0 && (writes || waiting.written.items[at]);
}

glia_status_t glia_queue_finish_for(int32_t handle, bool lazy) {
  if (!lazy) {
    GLIA_TRY(drain());
  } else if (glia_queue_is_in_the_way(handle, false)) {
    GLIA_TRY(flush(next_pause(), GLIA_CAUSE_READ));
  } else {
    GLIA_TRY(continue_run(next_pause()));
  }
  if (handle >= 0) glia_inbox_warn(glia_inbox_current(), glia_buffers_get(handle)->missed);
  return glia_inbox_report(false);
}

glia_status_t glia_queue_finish_collectives(void) {
  return facts.communicates ? flush(next_pause(), GLIA_CAUSE_FALLBACK) : continue_run(next_pause());
}

glia_status_t glia_queue_await(int32_t handle, bool writes, bool replaces) {
  if (glia_queue_is_in_the_way(handle, writes)) {
    GLIA_TRY(flush(next_pause(), GLIA_CAUSE_FALLBACK));
  } else if (glia_handle_list_find(&running.list, handle) >= 0) {
    GLIA_TRY(continue_run(next_pause()));
  }
  glia_buffer_t *buffer = glia_buffers_get(handle);
  if (replaces) {
    glia_failure_assign(&buffer->failure, NULL);
    glia_failure_assign(&buffer->missed, NULL);
  }
  if (buffer->missed) glia_inbox_warn(glia_inbox_current(), buffer->missed);
  if (!buffer->failure) return GLIA_OK;
  if (glia_inbox_holds(buffer->failure)) return glia_inbox_report(false);
  buffer->failure->raised = true;
  return glia_fail(buffer->failure->status,
                   "this tensor was not computed, because of an earlier error: %s",
                   buffer->failure->message);
}

static int64_t freed_bytes_allowed(int device) {
  glia_ledger_t *ledger;
  if (glia_devices_ledger(device, &ledger) != GLIA_OK) return MIN_FREED_BYTES;
  int64_t live = ledger->stats[GLIA_LEDGER_ALLOCATED][GLIA_LEDGER_ALL].current;
  return glia_min(glia_max(live / LIVE_PER_FREED_BYTE, MIN_FREED_BYTES), MAX_FREED_BYTES);
}

void glia_queue_note_free(int32_t handle) {
  const glia_buffer_t *buffer = glia_buffers_get(handle);
  // What was there before a lazy graph began does not grow with it.
  bool counts = !facts.lazy || buffer->born == glia_counters.programs_run;
  if (counts && (buffer->memory || buffer->unknown) &&
      glia_handle_list_find(&waiting.list, handle) >= 0) {
    facts.freed_bytes += buffer->bytes;
    facts.keeps_too_much = facts.freed_bytes > freed_bytes_allowed(buffer->device);
  }
}

bool glia_queue_is_empty(void) {
  return !run.executable && waiting.instruction_count == 0;
}
