// Running the queue for each integer operator would undo its fusion, and cut a lazy graph. So a
// *probe* holds on to the tensor until the queue has run anyway.
#include <inttypes.h>

#include "check/values.h"
#include "graph/table.h"
#include "runtime/buffers.h"
#include "runtime/queue.h"
#include "runtime/watch.h"
#include "target/operators.h"

enum { MAX_PROBES = 4096 };

typedef struct probe {
  glia_view_t view;
  glia_caller_t caller;
  glia_integer_limit_t limit;
  bool is_in_graph;
} probe_t;

static GLIA_ARRAY(probe_t) probes;
static int64_t inexact_count;  // of the findings about 24 bits

// The tensor of the all_reduce that was the latest call, which is there once it has been waited
// for.
static struct {
  bool is_held;
  probe_t probe;
  int64_t inexact_count;  // before its input was looked at
} sum;

static void look(const probe_t *probe, const char *memory) {
  const char *name = glia_short_name(probe->caller.name);
  int64_t value, exact = 1 << 24;
  if (probe->limit == GLIA_24_BITS) {
    if (!glia_values_find_outside(&probe->view, memory, -exact, exact, &value)) return;
    inexact_count++;
    glia_journal_find("integers-as-floats", probe->caller.site, "",
                      "%s meets the integer %" PRId64
                      ", and Trainium computes it in float32, which is exact only up to 2^24.",
                      name, value);
  } else if (glia_values_find_outside(&probe->view, memory, INT32_MIN, INT32_MAX, &value)) {
    glia_journal_find("low-32-bits", probe->caller.site, "",
                      "%s meets the integer %" PRId64 ", and %s keeps only its low 32 bits.", name,
                      value, probe->is_in_graph ? "a compiled graph" : "Trainium's kernel");
  }
}

static void look_when_computed(const probe_t *probe) {
  int32_t handle = probe->view.buffer;
  const char *memory = glia_watch_settled(handle);
  if (memory) {
    look(probe, memory);
  } else if (glia_queue_is_in_the_way(handle, false) && probes.count < MAX_PROBES &&
             GLIA_PUSH(probes, *probe)) {
    glia_buffers_get(handle)->holds++;
  }
}

// A tensor that the call fills, wholly or in part, may come from torch.empty and hold anything.
static bool may_be_unset(const glia_seen_call_t *call, int i) {
  const glia_seen_tensor_t *tensor = &call->tensors[i];
  if (glia_has_trait(call->traits, GLIA_TRAIT_WRITES_PART) && tensor->argument == 0) return true;
  if (!tensor->written) return false;
  // In a graph the target of an update was looked at when it was made.
  return tensor->argument > 0 || glia_has_trait(call->traits, GLIA_TRAIT_OVERWRITES) ||
         call->flags & (GLIA_SEEN_LAZY | GLIA_SEEN_COMPILED);
}

void glia_watch_integers(const glia_seen_call_t *call, int begin, int end,
                         glia_integer_limit_t limit) {
  for (int i = begin; i < end && limit != GLIA_ANY_INTEGER; i++) {
    const glia_seen_tensor_t *tensor = &call->tensors[i];
    const glia_view_t *view = &tensor->view;
    bool is_wide = view->dtype == GLIA_I64 || (view->dtype == GLIA_I32 && limit == GLIA_24_BITS);
    if (!glia_seen_on_device(tensor) || !is_wide || may_be_unset(call, i)) continue;
    probe_t probe = {*view,
                     {call->site, call->name},
                     limit,
                     call->flags & (GLIA_SEEN_LAZY | GLIA_SEEN_COMPILED)};
    look_when_computed(&probe);
  }
}

void glia_watch_sum_begins(const glia_seen_call_t *call) {
  const glia_view_t *view = &call->tensors->view;
  if (view->buffer < 0 || (view->dtype != GLIA_I64 && view->dtype != GLIA_I32)) return;
  sum.is_held = true;
  sum.probe = (probe_t){*view, {call->site, call->name}, GLIA_24_BITS, false};
  sum.inexact_count = inexact_count;
  glia_buffers_get(view->buffer)->holds++;
}

void glia_watch_sum_ends(bool has_arrived) {
  if (!sum.is_held) return;
  sum.is_held = false;
  // On the lazy device it has only joined the graph.
  if (has_arrived && sum.inexact_count == inexact_count) look_when_computed(&sum.probe);
  glia_buffers_drop(sum.probe.view.buffer);
}

static void remove_probe(int64_t at) {
  glia_buffers_drop(probes.items[at].view.buffer);
  probes.count--;
  memmove(probes.items + at, probes.items + at + 1, (size_t)(probes.count - at) * sizeof(probe_t));
}

bool glia_watch_integers_are_overwritten(const glia_addition_t *addition, bool forget) {
  const glia_graph_t *graph = addition->graph;
  for (int64_t i = 0; i < graph->instructions.count && probes.count > 0; i++) {
    const glia_instruction_t *instruction = &graph->instructions.items[i];
    for (const glia_view_t *view = instruction->views; view < glia_inputs(instruction); view++) {
      if (view->buffer < 0 || glia_dtype_is_float(view->dtype)) continue;
      for (int64_t p = probes.count - 1; p >= 0; p--) {
        if (probes.items[p].view.buffer != addition->handles[view->buffer]) continue;
        if (!forget) return true;
        remove_probe(p);
      }
    }
  }
  return false;
}

void glia_watch_integers_computed(void) {
  int64_t kept = 0;
  for (int64_t p = 0; p < probes.count; p++) {
    probe_t probe = probes.items[p];
    if (glia_queue_is_in_the_way(probe.view.buffer, false)) {
      probes.items[kept++] = probe;
      continue;
    }
    const char *memory = glia_watch_settled(probe.view.buffer);
    if (memory) look(&probe, memory);
    glia_buffers_drop(probe.view.buffer);
  }
  probes.count = kept;
}
