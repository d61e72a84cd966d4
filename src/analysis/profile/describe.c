#include "analysis/profile/describe.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/linux/thread.h"
#include "executor/run.h"

// Products are told apart by shape and layout, and fused groups by their last operator and size.
static void make_label(glia_profile_event_t *event, const glia_instruction_t *instruction) {
  const char *name = glia_opcodes[instruction->opcode].name;
  char *label = event->label;
  if (instruction->opcode == GLIA_OP_MATMUL) {
    const glia_view_t *a = glia_inputs(instruction), *b = a + 1;
    (void)snprintf(label, GLIA_LABEL_BYTES,
                   "%s %" PRId64 "x%" PRId64 "x%" PRId64 "x%" PRId64 " %c%c%s", name, a->shape[0],
                   a->shape[1], b->shape[2], a->shape[2], a->stride[2] == 1 ? 'n' : 't',
                   b->stride[2] == 1 ? 'n' : 't', instruction->node_count ? " +epilogue" : "");
  } else if (instruction->opcode >= GLIA_OP_CONVOLUTION &&
             instruction->opcode <= GLIA_OP_CONVOLUTION_WEIGHT) {
    glia_convolution_views_t v = glia_convolution_views(instruction);
    (void)snprintf(label, GLIA_LABEL_BYTES,
                   "%s %" PRId64 "x%" PRId64 "x%" PRId64 "x%" PRId64 " to %" PRId64 "x%" PRId64,
                   name, v.w->shape[0], v.w->shape[3], v.w->shape[1], v.w->shape[2], v.y->shape[1],
                   v.y->shape[2]);
  } else if (instruction->opcode == GLIA_OP_MAP && event->origin) {
    (void)snprintf(label, GLIA_LABEL_BYTES, "%s %s, %d nodes", name, event->origin,
                   instruction->node_count);
  } else {
    (void)snprintf(label, GLIA_LABEL_BYTES, "%s", name);
  }
}

// Labels go to terminals and into JSON.
static void make_named_label(glia_profile_event_t *event, const char *kind, const char *name) {
  (void)snprintf(event->label, GLIA_LABEL_BYTES, "%s%s%s", kind, *name ? " " : "", name);
  for (char *c = event->label; *c; c++) {
    if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\') *c = '?';
  }
}

static glia_profile_event_t describe_task(const glia_run_t *run) {
  glia_profile_event_t event = {.start = run->task_start, .end = glia_clock_ns()};
  const glia_instruction_t *instruction = run->executable->tasks[run->next].instruction;
  const glia_runner_t *runner = &glia_runners[instruction->opcode];
  event.origin = run->executor->origin_name(instruction->origin);
  event.flops = runner->flops ? runner->flops(instruction) : 0;
  make_label(&event, instruction);
  int64_t call = instruction->opcode == GLIA_OP_HOST_CALL ? instruction->attributes[0].integer : -1;
  if (call >= 0 && call < run->recording->host_calls.count) {
    make_named_label(&event, "host", run->recording->host_calls.items[call]->name);
  }
  return event;
}

static glia_profile_event_t describe_span(const glia_traced_span_t *span) {
  static const char *const kinds[] = {
      [GLIA_SPAN_HOST_KERNEL] = "host", [GLIA_SPAN_COPY] = "copy", [GLIA_SPAN_NKI] = "nki"};
  glia_profile_event_t event = {.start = span->start,
                                .end = span->end,
                                .correlation = glia_caller.correlation,
                                .device = span->device,
                                .thread = glia_thread_id()};
  make_named_label(&event, kinds[span->kind], span->name);
  return event;
}

bool glia_profile_describe(glia_event_t kind, const void *subject,
                           glia_profile_event_t *out_event) {
  if (kind == GLIA_EVENT_SPAN_ENDS && ((const glia_traced_span_t *)subject)->is_in_program)
    return false;
  *out_event = kind == GLIA_EVENT_SPAN_ENDS ? describe_span(subject) : describe_task(subject);
  return true;
}
