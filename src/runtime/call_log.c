#include "runtime/call_log.h"

#include "trace/calls.h"

// A copy's tensors are its maker's to change.
static glia_view_t *view_of(glia_traced_call_t *copy, int tensor) {
  return (glia_view_t *)&copy->tensors[tensor].view;
}

void glia_call_log_buffer(glia_call_log_t *log, glia_recording_t *recording, glia_event_t event,
                          int32_t handle) {
  int32_t b = glia_recording_enlist(recording, handle, 0);
  log->out_of_memory |= b < 0 || !GLIA_PUSH(log->events, (glia_logged_event_t){event, b, NULL});
}

static bool log_call(glia_call_log_t *log, glia_recording_t *recording, glia_event_t event,
                     const glia_traced_call_t *call) {
  glia_traced_call_t *copy = glia_call_copy(&log->arena, call);
  if (!copy) return false;
  for (int i = 0; i < copy->tensor_count; i++) {
    glia_view_t *view = view_of(copy, i);
    if (view->buffer < 0) continue;
    view->buffer = glia_recording_enlist(recording, view->buffer, 0);
    if (view->buffer < 0) return false;
  }
  glia_attribution_t attribution = {.first = recording->instruction_count,
                                    .caller = {.site = call->site, .name = call->op->name}};
  return GLIA_PUSH(log->events, (glia_logged_event_t){event, 0, copy}) &&
         (event != GLIA_EVENT_CALL_BEGINS || GLIA_PUSH(log->attributions, attribution));
}

void glia_call_log_call(glia_call_log_t *log, glia_recording_t *recording, glia_event_t event,
                        const glia_traced_call_t *call) {
  log->out_of_memory |= !log_call(log, recording, event, call);
}

static void replay_call(const glia_logged_event_t *logged, glia_trace_t *trace,
                        const glia_addition_t *run, glia_site_t caller) {
  glia_arena_reset(&trace->scratch);
  glia_traced_call_t *call = glia_call_copy(&trace->scratch, logged->call);
  if (!call) return;
  call->site = glia_site_of_node(call->site, caller);
  for (int i = 0; i < call->tensor_count; i++) {
    glia_view_t *view = view_of(call, i);
    int32_t b = view->buffer;
    if (b < 0) continue;
    view->buffer = run->handles[b] == GLIA_NO_HANDLE ? GLIA_ABSENT : run->handles[b];
    if (view->dtype < GLIA_DTYPE_COUNT)
      view->offset += run->shifts[b] / glia_dtype_size(view->dtype);
  }
  glia_trace_call(trace, logged->event, call);
}

void glia_call_log_replay(const glia_call_log_t *log, glia_memory_t *memory,
                          const glia_addition_t *run) {
  glia_site_t caller = glia_caller.site;
  for (int64_t e = 0; e < log->events.count; e++) {
    const glia_logged_event_t *logged = &log->events.items[e];
    if (logged->call) {
      replay_call(logged, memory->trace, run, caller);
      continue;
    }
    int flags = run->graph->buffers.items[logged->buffer].flags;
    int32_t handle = run->handles[logged->buffer];
    // An input's placeholder was made in the capture too, but the input is the caller's.
    if (flags & GLIA_BUFFER_INPUT || handle == GLIA_NO_HANDLE) continue;
    if (logged->event == GLIA_EVENT_BUFFER_MADE) {
      glia_buffers_announce(memory, handle);
    } else if (!flags) {
      glia_buffers_withdraw(memory, handle);
    }
  }
}

void glia_call_log_release(glia_call_log_t *log) {
  glia_free(log->events.items);
  glia_free(log->attributions.items);
  glia_arena_release(&log->arena);
}
