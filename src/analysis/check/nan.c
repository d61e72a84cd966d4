#include "analysis/check/nan.h"

#include <math.h>
#include <stdio.h>

#include "analysis/check/calls.h"
#include "analysis/check/replay.h"
#include "analysis/check/values.h"

// What may be copied for one run. A lazy graph cannot be cut.
#define COPY_BYTES ((int64_t)32 << 20)
#define LAZY_COPY_BYTES ((int64_t)2 << 30)

// After a second's worth, replays may take this share of the work that programs do.
#define FREE_NANOSECONDS 1e9
#define REPLAY_SHARE 0.05

// The inputs that the waiting recording reads and then writes.
static struct {
  GLIA_ARRAY(int32_t) handles;
  int64_t bytes;
} overwritten;

static GLIA_ARRAY(char *) copies;  // per buffer of the running recording
static bool has_seen_nan;
static double program_nanoseconds, replay_nanoseconds;

// ---- Keeping inputs ----

// The bytes of inputs that the addition is the first to write, after they were read. If it `notes`
// them, they are added to `overwritten`.
static int64_t find_overwritten(const glia_recording_t *waiting, const glia_addition_t *addition,
                                bool notes) {
  int64_t bytes = 0;
  for (int64_t i = 0; i < addition->graph->instructions.count; i++) {
    const glia_instruction_t *instruction = &addition->graph->instructions.items[i];
    for (const glia_view_t *view = instruction->views; view < glia_inputs(instruction); view++) {
      int32_t handle = view->buffer < 0 ? GLIA_NO_HANDLE : addition->handles[view->buffer];
      int32_t at = glia_handle_list_find(&waiting->list, handle);
      if (at < 0 || waiting->written.items[at]) continue;
      const glia_buffer_t *buffer = glia_recording_buffer(waiting, at);
      if (buffer->memory && (!notes || GLIA_PUSH(overwritten.handles, handle)))
        bytes += buffer->bytes;
    }
  }
  return bytes;
}

bool glia_nan_needs_cut(const glia_context_t *context, const glia_addition_t *addition) {
  return overwritten.bytes + find_overwritten(&context->queue.waiting, addition, false) >
         COPY_BYTES;
}

void glia_nan_note_addition(const glia_context_t *context, const glia_addition_t *addition) {
  const glia_recording_t *waiting = &context->queue.waiting;
  if (waiting->instruction_count == 0) overwritten.handles.count = overwritten.bytes = 0;
  overwritten.bytes += find_overwritten(waiting, addition, true);
}

static void copy_input(const glia_recording_t *running, int64_t b, int64_t *room) {
  if (b < 0 || copies.items[b] || !running->written.items[b]) return;
  glia_buffer_info_t info = running->buffers.items[b];
  if (!(info.flags & GLIA_BUFFER_INPUT) || info.bytes == 0 || info.bytes > *room) return;
  const char *memory = glia_recording_buffer(running, b)->memory;
  copies.items[b] = memory ? glia_host_take(&running->memory->host, info.bytes) : NULL;
  if (!copies.items[b]) return;
  memcpy(copies.items[b], memory, (size_t)info.bytes);
  *room -= info.bytes;
}

void glia_nan_copy_inputs(glia_context_t *context) {
  const glia_recording_t *running = &context->queue.running;
  int64_t overwritten_count = overwritten.handles.count;
  overwritten.handles.count = overwritten.bytes = 0;
  if (context->config.dry || !GLIA_RESERVE(copies, running->buffers.count)) return;
  while (copies.count < running->buffers.count) copies.items[copies.count++] = NULL;
  int64_t room = context->queue.runs_lazy_graph ? LAZY_COPY_BYTES : COPY_BYTES;
  for (int64_t i = 0; i < overwritten_count; i++) {
    copy_input(running, glia_handle_list_find(&running->list, overwritten.handles.items[i]), &room);
  }
  room = glia_min(room, COPY_BYTES);
  for (int64_t b = 0; b < running->buffers.count; b++) copy_input(running, b, &room);
}

// ---- Findings ----

static void report(glia_caller_t maker, bool has_infinity, const glia_caller_t *overflow) {
  char cause[200] = "finite inputs";
  if (has_infinity && overflow && overflow->site.file) {
    const char *file = overflow->site.file, *slash = strrchr(file, '/');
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

// NULL if the instruction was queued before the check began.
static const glia_caller_t *caller_of(const glia_recording_t *running, int64_t instruction) {
  const glia_attribution_t *attribution = glia_recording_attribution(running, instruction);
  return attribution ? &attribution->caller : NULL;
}

static void report_origin(glia_context_t *context) {
  const glia_recording_t *running = &context->queue.running;
  glia_nan_origin_t origin;
  if (glia_replay_find_nan(&context->executor, running, copies.items, &origin) != GLIA_OK) return;
  const glia_caller_t *maker = caller_of(running, origin.nan);
  const glia_caller_t *writer = caller_of(running, origin.writer);
  if (maker) {
    const glia_caller_t *overflow = caller_of(running, origin.infinity);
    report(*maker, origin.has_infinity && overflow != maker, overflow);
  } else if (origin.nan == GLIA_FROM_LOST && writer && !has_seen_nan &&
             glia_journal()->world_size <= 1) {
    glia_journal_find("nan", writer->site, "", "An update in place made the first NaN of the run.");
  }
}

static bool has_nan_output(const glia_recording_t *running, const glia_graph_t *program,
                           int threads) {
  for (int64_t i = 0; i < program->instructions.count; i++) {
    const glia_instruction_t *instruction = &program->instructions.items[i];
    // A NaN in Adam's moments is in the parameter too.
    int count = instruction->opcode == GLIA_OP_ADAMW ? 1 : instruction->output_count;
    for (const glia_view_t *view = instruction->views; view < instruction->views + count; view++) {
      if (view->buffer < 0 || !(program->buffers.items[view->buffer].flags & GLIA_BUFFER_OUTPUT)) {
        continue;
      }
      const glia_buffer_t *buffer = glia_recording_buffer(running, view->buffer);
      if (buffer->failure) return false;
      if (buffer->memory && glia_values_anomaly(view, buffer->memory, threads) == GLIA_HAS_NAN) {
        return true;
      }
    }
  }
  return false;
}

void glia_nan_inspect_run(glia_context_t *context) {
  const glia_recording_t *running = &context->queue.running;
  const glia_executable_t *executable = context->queue.run.executable;
  if (copies.count == 0) return;
  const glia_graph_t *program = &executable->program.graph;
  double work = 0;
  for (int64_t i = 0; i < program->instructions.count; i++) {
    work += executable->tasks[i].nanoseconds + 1000;
  }
  program_nanoseconds += work;
  if (has_nan_output(running, program, context->config.threads)) {
    if (replay_nanoseconds <= FREE_NANOSECONDS + REPLAY_SHARE * program_nanoseconds) {
      replay_nanoseconds += work;
      report_origin(context);
    }
    has_seen_nan = true;
  }
  for (int64_t b = 0; b < copies.count; b++) {
    if (copies.items[b])
      glia_host_give(&context->memory.host, copies.items[b], running->buffers.items[b].bytes);
  }
  copies.count = 0;
}

static glia_anomaly_t anomaly_of(const glia_context_t *context, const glia_traced_tensor_t *tensor,
                                 glia_anomaly_t if_unknown) {
  const char *memory =
      glia_is_on_device(tensor) ? glia_queue_peek(&context->queue, tensor->view.buffer) : NULL;
  return memory ? glia_values_anomaly(&tensor->view, memory, context->config.threads) : if_unknown;
}

void glia_nan_inspect_call(const glia_context_t *context, const glia_traced_call_t *call) {
  bool made = false;
  for (int i = call->input_count; i < call->tensor_count && !context->config.dry; i++) {
    made |= anomaly_of(context, &call->tensors[i], GLIA_ALL_FINITE) == GLIA_HAS_NAN;
  }
  if (!made) return;
  glia_anomaly_t worst = call->input_count == 0 ? GLIA_HAS_NAN : GLIA_ALL_FINITE;
  for (int i = 0; i < call->input_count; i++) {
    const glia_traced_tensor_t *tensor = &call->tensors[i];
    bool may_have_had = has_seen_nan || glia_call_has(call, GLIA_TRAIT_WRITES_PART);
    glia_anomaly_t found = may_have_had ? GLIA_HAS_NAN : GLIA_ALL_FINITE;
    if (!tensor->is_written) found = anomaly_of(context, tensor, GLIA_HAS_NAN);
    if (found > worst) worst = found;
  }
  for (int i = 0; i < call->argument_count; i++) {
    const glia_value_t *argument = &call->arguments[i];
    if (argument->kind == GLIA_VALUE_REAL && isnan(argument->real)) worst = GLIA_HAS_NAN;
  }
  if (worst != GLIA_HAS_NAN) {
    report((glia_caller_t){.site = call->site, .name = call->op->name}, worst == GLIA_HAS_INFINITY,
           NULL);
  }
  has_seen_nan = true;
}
