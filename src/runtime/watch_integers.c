// Running the queue for each integer operator would undo its fusion, and cut a lazy graph. So a
// *probe* holds on to the tensor until the queue has run anyway.
#include <inttypes.h>

#include "check/values.h"
#include "graph/table.h"
#include "runtime/buffers.h"
#include "runtime/queue.h"
#include "runtime/watch.h"

enum { MAX_PROBES = 4096 };

typedef struct probe {
  glia_view_t view;
  glia_caller_t caller;
  glia_integer_limit_t limit;
  bool is_in_graph;
} probe_t;

static GLIA_ARRAY(probe_t) probes;

static void look(const probe_t *probe, const char *memory) {
  const char *name = glia_short_name(probe->caller.name);
  int64_t value, exact = 1 << 24;
  if (probe->limit == GLIA_24_BITS) {
    if (!glia_values_find_outside(&probe->view, memory, -exact, exact, &value)) return;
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

void glia_watch_integers(const glia_seen_call_t *call, int begin, int end,
                         glia_integer_limit_t limit) {
  for (int i = begin; i < end && limit != GLIA_ANY_INTEGER; i++) {
    const glia_seen_tensor_t *tensor = &call->tensors[i];
    const glia_view_t *view = &tensor->view;
    bool is_wide = view->dtype == GLIA_I64 || (view->dtype == GLIA_I32 && limit == GLIA_24_BITS);
    // What the call is about to write may hold anything.
    if (!glia_seen_on_device(tensor) || !is_wide || tensor->written) continue;
    probe_t probe = {*view,
                     {call->site, call->name},
                     limit,
                     call->flags & (GLIA_SEEN_LAZY | GLIA_SEEN_COMPILED)};
    const char *memory = glia_watch_settled(view->buffer);
    if (memory) {
      look(&probe, memory);
    } else if (glia_queue_is_in_the_way(view->buffer, false) && probes.count < MAX_PROBES &&
               GLIA_PUSH(probes, probe)) {
      glia_buffers_get(view->buffer)->holds++;
    }
  }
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
