// An observer that the core knows nothing of. It prints each matrix product, graph, kernel,
// collective and step that it hears of, one to a line.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "api/trace.h"

static const char *const modes[] = {"eager", "compiled", "lazy"};

static void print_call(const glia_traced_call_t *call) {
  const char *name = call->op->name;
  if (call->collective) {
    printf("collective %s %d %" PRId64 " %d\n", name, call->collective->group_size,
           glia_view_count(&call->tensors->view), call->site.line);
  }
  if (strcmp(name, "aten::mm") != 0 && strcmp(name, "aten::addmm") != 0 &&
      strcmp(name, "aten::bmm") != 0) {
    return;
  }
  const glia_view_t *a = &call->tensors[call->input_count - 2].view;
  const glia_view_t *c = &call->tensors[call->input_count].view;
  printf("product %s %" PRId64 " %s %d %" PRId64 " %" PRId64 "\n", modes[call->mode], call->step,
         call->site.backward ? "backward" : "forward", call->site.line, glia_view_count(c),
         a->shape[a->ndim - 1]);
}

static void print_graph(const glia_traced_graph_t *graph) {
  static const char *const kinds[] = {"forward", "backward", "lazy"};
  const glia_traced_launch_t *launch = graph->launch;
  if (graph->kind != GLIA_GRAPH_NKI) {
    printf("graph %s %s %" PRId64 "\n", kinds[graph->kind], modes[graph->mode], graph->step);
    return;
  }
  printf("kernel %s %s %d", launch->kernel ? graph->name : "?", modes[graph->mode],
         graph->site.line);
  for (int i = 0; i < launch->operand_count; i++) {
    const glia_traced_operand_t *operand = &launch->operands[i];
    printf(" %s%s%s", i == launch->argument_count ? "-> " : "", operand->dtype,
           operand->is_written ? "!" : "");
    for (int d = 0; d < operand->ndim; d++) printf("[%" PRId64 "]", operand->shape[d]);
  }
  printf("\n");
}

static void notify(glia_observer_t *observer, glia_event_t event, const void *subject) {
  (void)observer;
  if (event == GLIA_EVENT_CALL_ENDS) print_call(subject);
  if (event == GLIA_EVENT_GRAPH) print_graph(subject);
  if (event == GLIA_EVENT_STEP_ENDS) printf("step %" PRId64 "\n", *(const int64_t *)subject);
  (void)fflush(stdout);
}

// NOLINTNEXTLINE(misc-use-internal-linkage): Python calls it
GLIA_API void listen_to_products(void);

void listen_to_products(void) {
  static glia_observer_t observer = {
      .notify = notify,
      .events = GLIA_EVENT_BIT(CALL_ENDS) | GLIA_EVENT_BIT(GRAPH) | GLIA_EVENT_BIT(STEP_ENDS)};
  glia_observer_add(&observer);
}
