#include "runtime/queue.h"

#include "base/clock.h"
#include "runtime/dry.h"
#include "runtime/programs.h"

// The queue is due at this many instructions, or when the freed tensors that it keeps alive come to
// an eighth of the script's live ones. The lower bound spares small programs many short runs.
enum { MAX_INSTRUCTIONS = 16384 };
enum { LIVE_PER_FREED_BYTE = 8, MIN_FREED_BYTES = 16 << 20, MAX_FREED_BYTES = 256 << 20 };
enum { NANOSECONDS_BEFORE_PAUSE = 50000000 };

void glia_queue_init(glia_context_t *context) {
  glia_queue_t *queue = &context->queue;
  queue->waiting.memory = queue->running.memory = &context->memory;
  queue->run.executor = &context->executor;
}

void glia_queue_release(glia_queue_t *queue) {
  glia_run_release(&queue->run);
  glia_recording_release(&queue->running);
  glia_recording_release(&queue->waiting);
}

bool glia_queue_is_in_the_way(const glia_queue_t *queue, int32_t handle, bool writes) {
  int32_t at = glia_handle_list_find(&queue->waiting.list, handle);
  return at >= 0 && (writes || queue->waiting.written.items[at]);
}

bool glia_queue_is_empty(const glia_queue_t *queue) {
  return !queue->run.executable && queue->waiting.instruction_count == 0;
}

const char *glia_queue_peek(const glia_queue_t *queue, int32_t handle) {
  const glia_run_t *run = &queue->run;
  const glia_buffer_t *buffer = glia_buffers_get(queue->waiting.memory, handle);
  bool is_running =
      run->executable && run->next < run->executable->program.graph.instructions.count;
  bool is_there = !is_running && !buffer->failure && !buffer->unknown &&
                  !glia_queue_is_in_the_way(queue, handle, false);
  return is_there ? buffer->memory : NULL;
}

// ---- Runs ----

// The recording's own hold does not make a buffer an output. Whether one that is only read lives on
// changes nothing, and so must not make another graph.
static int flags_of(const glia_recording_t *waiting, int64_t b) {
  const glia_buffer_t *buffer = glia_recording_buffer(waiting, b);
  if (!buffer) return 0;
  bool is_input = glia_buffer_has_contents(buffer);
  bool is_output = buffer->holds > 1 || (is_input && !waiting->written.items[b]);
  return (is_input ? GLIA_BUFFER_INPUT : 0) | (is_output ? GLIA_BUFFER_OUTPUT : 0);
}

static glia_status_t end_recording(glia_recording_t *waiting) {
  for (int64_t b = 0; b < waiting->buffers.count; b++) {
    waiting->buffers.items[b].flags = flags_of(waiting, b);
  }
  return glia_recording_end(waiting);
}

void glia_queue_refuse(glia_context_t *context) {
  glia_recording_reopen(&context->queue.waiting);
  context->lazy.stage = GLIA_LAZY_GATHERING;
  glia_trace_notify(&context->trace, GLIA_EVENT_RUN_REFUSED, NULL);
}

static glia_status_t prepare_run(glia_context_t *context) {
  glia_queue_t *queue = &context->queue;
  if (context->config.dry) {
    GLIA_TRY(glia_dry_reduce(&queue->waiting));
    GLIA_TRY(end_recording(&queue->waiting));
  }
  const glia_executable_t *executable;
  GLIA_TRY(glia_programs_get(context, &queue->waiting, &executable));
  return glia_run_begin(&queue->run, executable, &queue->waiting);
}

// Of the waiting recording, which has been ended.
static glia_status_t start_run(glia_context_t *context) {
  glia_status_t status = prepare_run(context);
  if (status != GLIA_OK) {
    glia_queue_refuse(context);
    return status;
  }
  glia_queue_t *queue = &context->queue;
  glia_recording_t empty = queue->running;
  queue->running = queue->waiting;
  queue->waiting = empty;
  queue->waiting.next_nonce = queue->running.next_nonce;
  queue->run.recording = &queue->running;
  queue->runs_lazy_graph = queue->facts.lazy;
  memset(&queue->facts, 0, sizeof queue->facts);
  context->lazy.stage = GLIA_LAZY_GATHERING;
  glia_trace_notify(&context->trace, GLIA_EVENT_RUN_BEGINS, &queue->run);
  return GLIA_OK;
}

// Goes on with the run that was requested, if there is one.
static glia_status_t continue_run(glia_context_t *context, int64_t deadline) {
  glia_queue_t *queue = &context->queue;
  if (context->lazy.stage == GLIA_LAZY_OFFERED) return GLIA_PAUSED;
  if (context->lazy.stage == GLIA_LAZY_ACCEPTED) GLIA_TRY(start_run(context));
  if (!queue->run.executable) return GLIA_OK;
  int64_t start = queue->runs_lazy_graph ? glia_clock_ns() : 0;
  glia_status_t status = glia_run_advance(&queue->run, deadline);
  if (queue->runs_lazy_graph) context->trace.counters.lazy_run_ns += glia_clock_ns() - start;
  GLIA_TRY(status);
  glia_run_end(&queue->run);
  glia_recording_clear(&queue->running);
  return GLIA_OK;
}

glia_status_t glia_queue_request_run(glia_context_t *context) {
  glia_trace_notify(&context->trace, GLIA_EVENT_RUN_REQUESTED, NULL);
  glia_status_t status = end_recording(&context->queue.waiting);
  if (status != GLIA_OK) glia_queue_refuse(context);
  return status;
}

static glia_status_t flush(glia_context_t *context, int64_t deadline) {
  GLIA_TRY(continue_run(context, deadline));
  if (context->queue.waiting.instruction_count == 0) return GLIA_OK;
  GLIA_TRY(glia_queue_request_run(context));
  GLIA_TRY(start_run(context));
  return continue_run(context, deadline);
}

static int64_t next_pause(void) {
  return glia_clock_ns() + NANOSECONDS_BEFORE_PAUSE;
}

glia_status_t glia_queue_continue(glia_context_t *context) {
  bool is_idle = !context->queue.run.executable && context->lazy.stage == GLIA_LAZY_GATHERING;
  return is_idle ? GLIA_OK : continue_run(context, next_pause());
}

// ---- Adding ----

// A product or a lookup that reads what the queue has updated in place is a training loop coming
// round to its new weights. Cutting there gives every round the same program, in a loop that never
// reads a value too, and keeps the work from running far behind the script.
static bool reads_updated_weights(const glia_recording_t *waiting,
                                  const glia_addition_t *addition) {
  const glia_graph_t *graph = addition->graph;
  for (int64_t i = 0; i < graph->instructions.count; i++) {
    const glia_instruction_t *instruction = &graph->instructions.items[i];
    if (instruction->opcode != GLIA_OP_MATMUL && instruction->opcode != GLIA_OP_GATHER) continue;
    for (int k = 0; k < 2; k++) {
      int32_t b = glia_inputs(instruction)[k].buffer;
      int32_t at = b < 0 ? -1 : glia_handle_list_find(&waiting->list, addition->handles[b]);
      if (at < 0 || !waiting->written.items[at]) continue;
      if (glia_buffer_has_contents(glia_recording_buffer(waiting, at))) return true;
    }
  }
  return false;
}

static bool is_due(const glia_queue_t *queue, const glia_addition_t *addition) {
  if (queue->facts.lazy) {
    return queue->waiting.instruction_count >= GLIA_LAZY_MAX_INSTRUCTIONS ||
           queue->facts.freed_bytes > GLIA_LAZY_MAX_FREED_BYTES;
  }
  return queue->waiting.instruction_count >= MAX_INSTRUCTIONS || queue->facts.keeps_too_much ||
         queue->facts.cut_requested || reads_updated_weights(&queue->waiting, addition);
}

glia_status_t glia_queue_make_room(glia_context_t *context, const glia_addition_t *addition) {
  glia_queue_t *queue = &context->queue;
  GLIA_TRY(glia_queue_continue(context));
  queue->facts.cut_requested = false;
  glia_trace_notify(&context->trace, GLIA_EVENT_ADDITION_PROPOSED, addition);
  bool due = is_due(queue, addition);
  if ((due && queue->facts.lazy) || glia_lazy_is_too_large(&context->lazy)) {
    GLIA_TRY(glia_lazy_offer_overflow(context));
    due = true;
  }
  return due ? flush(context, next_pause()) : GLIA_OK;
}

// There is room for it.
static void note_request(glia_recording_t *waiting, glia_request_t request) {
  int64_t count = waiting->requests.count;
  if (request.first == waiting->instruction_count) return;
  if (count > 0 && waiting->requests.items[count - 1].inbox == request.inbox) return;
  waiting->requests.items[waiting->requests.count++] = request;
}

static int device_of(const glia_context_t *context, const glia_addition_t *addition) {
  for (int64_t b = 0; b < addition->graph->buffers.count; b++) {
    int32_t handle = addition->handles[b];
    if (handle != GLIA_NO_HANDLE) return glia_buffers_get(&context->memory, handle)->device;
  }
  return 0;
}

// Of an addition that was recorded from instruction `first` on. There is room for them.
static void note_attributions(glia_context_t *context, const glia_addition_t *addition,
                              int64_t first) {
  glia_recording_t *waiting = &context->queue.waiting;
  glia_attribution_t attribution = {first, glia_caller, device_of(context, addition),
                                    context->trace.counters.instructions_queued};
  waiting->attributions.items[waiting->attributions.count++] = attribution;
  for (int64_t i = 0; i < addition->attribution_count; i++) {
    const glia_attribution_t *inner = &addition->attributions[i];
    attribution.first = first + inner->first;
    attribution.caller.site = glia_site_of_node(inner->caller.site, glia_caller.site);
    attribution.caller.name = inner->caller.name;
    waiting->attributions.items[waiting->attributions.count++] = attribution;
  }
}

glia_status_t glia_queue_add(glia_context_t *context, const glia_addition_t *addition) {
  glia_queue_t *queue = &context->queue;
  glia_recording_t *waiting = &queue->waiting;
  glia_inboxes_t *inboxes = &context->executor.inboxes;
  glia_request_t request = {waiting->instruction_count, glia_inboxes_own(inboxes)};
  bool attributes = context->trace.needs_attributions;
  if (!GLIA_RESERVE(waiting->requests, 1) ||
      (attributes && !GLIA_RESERVE(waiting->attributions, 1 + addition->attribution_count))) {
    return GLIA_OUT_OF_MEMORY;
  }
  glia_trace_notify(&context->trace, GLIA_EVENT_ADDITION_ACCEPTED, addition);
  GLIA_TRY(glia_recording_add(waiting, addition));
  note_request(waiting, request);
  if (attributes) note_attributions(context, addition, request.first);
  context->trace.counters.instructions_queued += addition->graph->instructions.count;
  queue->facts.lazy |= addition->lazy && !context->lazy.overflowed;
  for (int64_t c = 0; c < addition->host_call_count; c++) {
    queue->facts.communicates |= addition->host_calls[c]->communicates;
  }
  if (!context->config.blocking || queue->facts.lazy) return GLIA_OK;
  glia_status_t status = flush(context, INT64_MAX);
  if (status != GLIA_OK) glia_recording_clear(waiting);  // it held only this call, which fails
  return status == GLIA_OK ? glia_inboxes_report(inboxes, false) : status;
}

static int64_t freed_bytes_allowed(glia_context_t *context, int device) {
  glia_ledger_t *ledger;
  if (glia_devices_ledger(&context->memory.devices, device, &ledger) != GLIA_OK) {
    return MIN_FREED_BYTES;
  }
  int64_t live = ledger->stats[GLIA_LEDGER_ALLOCATED][GLIA_LEDGER_ALL].current;
  return glia_min(glia_max(live / LIVE_PER_FREED_BYTE, MIN_FREED_BYTES), MAX_FREED_BYTES);
}

void glia_queue_note_free(glia_context_t *context, int32_t handle) {
  glia_queue_t *queue = &context->queue;
  const glia_buffer_t *buffer = glia_buffers_get(&context->memory, handle);
  // What was there before a lazy graph began does not grow with it.
  bool counts = !queue->facts.lazy || buffer->born == context->trace.counters.programs_run;
  if (counts && (buffer->memory || buffer->unknown) &&
      glia_handle_list_find(&queue->waiting.list, handle) >= 0) {
    queue->facts.freed_bytes += buffer->bytes;
    queue->facts.keeps_too_much =
        queue->facts.freed_bytes > freed_bytes_allowed(context, buffer->device);
  }
}

// ---- Waiting for values ----

static glia_status_t drain(glia_context_t *context) {
  GLIA_TRY(glia_queue_continue(context));
  if (!glia_queue_is_empty(&context->queue)) GLIA_TRY(flush(context, next_pause()));
  glia_inboxes_sweep(&context->executor.inboxes);
  return GLIA_OK;
}

glia_status_t glia_queue_finish(glia_context_t *context) {
  GLIA_TRY(drain(context));
  return glia_inboxes_report_at_finish(&context->executor.inboxes);
}

glia_status_t glia_queue_finish_for(glia_context_t *context, int32_t handle, bool lazy) {
  if (!lazy) {
    GLIA_TRY(drain(context));
  } else if (glia_queue_is_in_the_way(&context->queue, handle, false)) {
    GLIA_TRY(flush(context, next_pause()));
  } else {
    GLIA_TRY(continue_run(context, next_pause()));
  }
  glia_inboxes_t *inboxes = &context->executor.inboxes;
  if (handle >= 0) {
    glia_inbox_warn(glia_inboxes_own(inboxes), glia_buffers_get(&context->memory, handle)->missed);
  }
  return glia_inboxes_report(inboxes, false);
}

glia_status_t glia_queue_finish_collectives(glia_context_t *context) {
  return context->queue.facts.communicates ? flush(context, next_pause())
                                           : continue_run(context, next_pause());
}

glia_status_t glia_queue_await(glia_context_t *context, int32_t handle, bool writes,
                               bool replaces) {
  if (glia_queue_is_in_the_way(&context->queue, handle, writes)) {
    GLIA_TRY(flush(context, next_pause()));
  } else if (glia_handle_list_find(&context->queue.running.list, handle) >= 0) {
    GLIA_TRY(continue_run(context, next_pause()));
  }
  glia_buffer_t *buffer = glia_buffers_get(&context->memory, handle);
  if (replaces) {
    glia_failure_assign(&buffer->failure, NULL);
    glia_failure_assign(&buffer->missed, NULL);
  }
  glia_inboxes_t *inboxes = &context->executor.inboxes;
  if (buffer->missed) glia_inbox_warn(glia_inboxes_own(inboxes), buffer->missed);
  if (!buffer->failure) return GLIA_OK;
  if (glia_inboxes_own(inboxes)->failure == buffer->failure) {
    return glia_inboxes_report(inboxes, false);
  }
  buffer->failure->raised = true;
  return glia_fail(buffer->failure->status,
                   "this tensor was not computed, because of an earlier error: %s",
                   buffer->failure->message);
}
