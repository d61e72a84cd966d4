#include "runtime/profile.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/linux/thread.h"
#include "runtime/profile_table.h"

_Atomic int glia_profile_outputs;

static _Thread_local uint64_t this_cause;

static struct {
  GLIA_ARRAY(glia_profile_event_t) events;
  int64_t max_events, dropped;
  int number;  // tells its notes from those that an earlier trace left in the queue
} trace;

void glia_profile_switch(int output, bool on) {
  glia_profile_outputs = on ? glia_profile_outputs | output : glia_profile_outputs & ~output;
}

// ---- Causes ----

void glia_profile_note_cause(uint64_t cause) {
  this_cause = cause;
}

void glia_profile_note_addition(glia_recording_t *recording, const glia_addition_t *addition) {
  const glia_graph_t *graph = addition->graph;
  glia_call_note_t note = {.first = recording->instruction_count - graph->instructions.count,
                           .end = recording->instruction_count,
                           .cause = this_cause,
                           .trace = trace.number};
  int64_t b = 0;
  while (b < graph->buffers.count && addition->handles[b] == GLIA_NO_HANDLE) b++;
  if (b < graph->buffers.count) note.device = glia_buffers_get(addition->handles[b])->device;
  if (!GLIA_PUSH(recording->notes, note)) trace.dropped++;
}

// NULL for an instruction that was queued before this trace began.
static const glia_call_note_t *find_note(const glia_recording_t *recording, int64_t instruction) {
  const glia_call_note_t *notes = recording->notes.items;
  int64_t low = 0, high = recording->notes.count;
  while (low < high) {
    int64_t middle = (low + high) / 2;
    if (instruction >= notes[middle].end) {
      low = middle + 1;
    } else if (instruction < notes[middle].first) {
      high = middle;
    } else {
      return notes[middle].trace == trace.number ? &notes[middle] : NULL;
    }
  }
  return NULL;
}

// ---- Events ----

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

static void add_event(const glia_profile_event_t *event, bool traced) {
  if (glia_profile_outputs & GLIA_PROFILE_TABLE) glia_profile_table_add(event);
  if (!traced || !glia_profile_is_tracing()) return;
  if (trace.events.count >= trace.max_events || !GLIA_PUSH(trace.events, *event)) trace.dropped++;
}

void glia_profile_add_step(const glia_run_t *run, int64_t start) {
  glia_profile_event_t event = {.start = start, .end = glia_clock_ns()};
  const glia_instruction_t *instruction = run->executable->steps[run->next].instruction;
  const glia_runner_t *runner = &glia_runners[instruction->opcode];
  event.origin = glia_origin_name(instruction->origin);
  event.flops = runner->flops ? runner->flops(instruction) : 0;
  make_label(&event, instruction);
  int64_t call = instruction->opcode == GLIA_OP_HOST_CALL ? instruction->attributes[0].integer : -1;
  if (call >= 0 && call < run->recording->host_calls.count) {
    make_named_label(&event, "host", run->recording->host_calls.items[call]->name);
  }
  const int32_t *stems = run->executable->program.stems;
  const glia_call_note_t *note = stems ? find_note(run->recording, stems[run->next]) : NULL;
  if (note) {
    event.cause = note->cause;
    event.device = note->device;
  }
  add_event(&event, note != NULL);
}

void glia_profile_add_span(const char *kind, const char *name, int device, int64_t start,
                           int64_t end) {
  glia_profile_event_t event = {.start = start,
                                .end = end,
                                .cause = this_cause,
                                .device = device,
                                .thread = glia_thread_id()};
  make_named_label(&event, kind, name);
  add_event(&event, true);
}

// ---- The trace ----

void glia_profile_start_trace(int64_t max_events) {
  trace.events.count = trace.dropped = 0;
  trace.max_events = max_events;
  trace.number++;
  glia_profile_switch(GLIA_PROFILE_TRACE, true);
}

glia_trace_t glia_profile_stop_trace(void) {
  glia_profile_switch(GLIA_PROFILE_TRACE, false);
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  int64_t shift = (int64_t)now.tv_sec * 1000000000 + now.tv_nsec - glia_clock_ns();
  glia_trace_t finished = {trace.events.items, trace.events.count, trace.dropped};
  for (int64_t i = 0; i < finished.count; i++) {
    finished.events[i].start += shift;
    finished.events[i].end += shift;
  }
  memset(&trace.events, 0, sizeof trace.events);
  return finished;
}
