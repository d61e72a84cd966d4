// The gradient of an embedding is a few rows scattered into zeros. Where that is only added to
// another gradient, as with a tied output layer or in gradient accumulation, the table of zeros
// never exists: the terms of each row are summed, and that sum is added to the other gradient. The
// roundings are the same, so small terms are not lost in a large total.
#include "compiler/pass.h"

// Sorting a row costs about as much as filling and adding this many elements of the table, and
// sorting a few less than two more instructions.
enum { ELEMENTS_PER_ROW = 64, FEW_ROWS = 16 };

// An upper bound on the rows that the kernel sorts (kernels/index.h).
static int64_t count_rows(const glia_instruction_t *scatter) {
  const glia_view_t *dense = &scatter->views[1];
  int last = dense->ndim - 1;
  bool by_rows = last >= 0 && dense->stride[last] == 1 && scatter->views[0].stride[last] == 1;
  for (int k = 2; k < scatter->view_count && by_rows; k++) {
    by_rows = scatter->views[k].stride[last] == 0;
  }
  return glia_view_count(dense) / (by_rows ? dense->shape[last] : 1);
}

static bool is_whole(const glia_graph_t *graph, const glia_view_t *view) {
  return view->buffer >= 0 && view->offset == 0 && view->dtype == GLIA_F32 &&
         glia_view_is_contiguous(view) &&
         glia_view_end(view) == graph->buffers.items[view->buffer].bytes;
}

// Whether the MAP is `views[0] = views[1] + views[2]`, over whole buffers.
static bool is_sum(const glia_graph_t *graph, const glia_instruction_t *map) {
  if (map->opcode != GLIA_OP_MAP || map->output_count != 1 || map->view_count != 3 ||
      map->node_count != 4 || map->nodes[3].kind != GLIA_NODE_STORE) {
    return false;
  }
  const glia_node_t *add = &map->nodes[2];
  return map->nodes[0].kind == GLIA_NODE_LOAD && map->nodes[1].kind == GLIA_NODE_LOAD &&
         add->arg[0] != add->arg[1] && add->kind == GLIA_NODE_APPLY &&
         add->function == GLIA_FN_ADD && is_whole(graph, &map->views[0]) &&
         is_whole(graph, &map->views[1]) && is_whole(graph, &map->views[2]);
}

// The slot of the scalar 0 with which the instruction fills a whole buffer, or -1.
static int32_t zero_fill(const glia_graph_t *graph, const glia_instruction_t *map) {
  bool fills = map->opcode == GLIA_OP_MAP && map->view_count == 1 && map->node_count == 2 &&
               map->nodes[0].kind == GLIA_NODE_SCALAR && is_whole(graph, map->views);
  return fills && graph->scalars.items[map->nodes[0].ref].value.integer == 0 ? map->nodes[0].ref
                                                                             : -1;
}

// Where the sum is a new buffer, the other term's writer must be able to write that instead.
static glia_instruction_t *find_redirectable(const glia_pass_t *pass, int32_t term, int32_t sum) {
  const glia_usage_t *usage = &pass->usage[term];
  if (!glia_pass_is_value(pass, term) || usage->reads != 1 || usage->latest_write < 0 ||
      pass->usage[sum].latest_use >= 0 ||
      pass->graph->buffers.items[sum].flags & GLIA_BUFFER_INPUT) {
    return NULL;
  }
  glia_instruction_t *writer = glia_pass_instruction(pass, usage->latest_write);
  return writer->output_count == 1 ? writer : NULL;
}

static void match(glia_pass_t *pass, int64_t position, int side) {
  const glia_instruction_t *map = glia_pass_instruction(pass, position);
  int32_t sum = map->views[0].buffer, table = map->views[side].buffer;
  int32_t term = map->views[3 - side].buffer;
  int64_t from = glia_pass_writer(pass, &map->views[side], GLIA_OP_SCATTER);
  const glia_usage_t *usage = &pass->usage[table];
  if (from < 0 || pass->graph->buffers.items[table].flags || usage->writes != 2 ||
      usage->reads != 1) {
    return;
  }
  glia_instruction_t scatter = *glia_pass_instruction(pass, from);
  int32_t zero = zero_fill(pass->graph, glia_pass_instruction(pass, usage->first_use));
  glia_instruction_t *redirected = sum == term ? NULL : find_redirectable(pass, term, sum);
  if (zero < 0 || scatter.attributes[0].integer == GLIA_SCATTER_REPLACE ||
      scatter.views[0].dtype != GLIA_F32 || !glia_pass_inputs_unchanged(pass, &scatter, from) ||
      (sum != term && !redirected)) {
    return;
  }
  for (int k = 1; k < scatter.view_count; k++) {
    if (scatter.views[k].buffer == sum) return;
  }
  int64_t elements = pass->graph->buffers.items[table].bytes / (int64_t)sizeof(float);
  if (count_rows(&scatter) > FEW_ROWS + elements / ELEMENTS_PER_ROW) return;
  glia_footprint_keep_inputs(pass, &scatter, position);
  glia_footprint_resize(pass, table, 0);
  if (redirected) {
    glia_footprint_keep(pass, sum, pass->usage[term].latest_write);
    glia_footprint_resize(pass, term, 0);
  }
  if (!glia_footprint_fits(pass)) return;
  glia_pass_guard(pass, zero, -1);
  glia_pass_remove(pass, usage->first_use);
  glia_pass_remove(pass, from);
  if (redirected) {
    redirected->views[0].buffer = sum;
    // One operator now: its half-done sum is no result. It still belongs to its own call.
    pass->origins[redirected->origin] = pass->origins[scatter.origin];
    pass->usage[term].writes--;
    pass->usage[sum].writes++;
  }
  scatter.views[0].buffer = sum;
  scatter.attributes[0].integer = GLIA_SCATTER_ADD_SUMS;
  glia_pass_replace(pass, position, &scatter);
}

void glia_pass_match_scatter(glia_pass_t *pass) {
  for (int64_t i = 0; i < pass->graph->instructions.count; i++) {
    for (int side = 1; side <= 2; side++) {
      if (is_sum(pass->graph, glia_pass_instruction(pass, i))) match(pass, i, side);
    }
    glia_pass_visit(pass, i);
  }
}
