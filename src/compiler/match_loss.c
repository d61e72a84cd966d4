// Cross-entropy arrives as a log-softmax and a pick, and its gradient as a spread and a log-softmax
// backward. Between them they write three matrices the size of the logits, where one will do.
#include "compiler/pass.h"

static bool is_log_softmax(const glia_instruction_t *instruction, glia_opcode_t opcode) {
  return instruction->opcode == opcode &&
         instruction->attributes[0].integer == GLIA_SOFTMAX_KIND_LOG;
}

// SOFTMAX_BACKWARD(SPREAD(value, target), y) becomes CROSS_ENTROPY_BACKWARD(y, target, value).
static void match_gradient(glia_pass_t *pass, int64_t position) {
  const glia_instruction_t *backward = glia_pass_instruction(pass, position);
  int64_t from = glia_pass_writer(pass, &backward->views[1], GLIA_OP_SPREAD);
  if (from < 0) return;
  const glia_instruction_t *spread = glia_pass_instruction(pass, from);
  if (!glia_view_equal(&spread->views[0], &backward->views[1]) ||
      !glia_pass_inputs_unchanged(pass, spread, from - 1) ||
      glia_view_may_overlap(&backward->views[0], &spread->views[1]) ||
      glia_view_may_overlap(&backward->views[0], &spread->views[2])) {
    return;
  }
  int32_t one_hot = spread->views[0].buffer;
  bool is_last_reader = glia_pass_is_value(pass, one_hot) && pass->usage[one_hot].reads == 1;
  glia_footprint_keep_inputs(pass, spread, position);
  if (is_last_reader) glia_footprint_resize(pass, one_hot, 0);
  if (!glia_footprint_fits(pass)) return;
  glia_view_t views[] = {backward->views[0], backward->views[2], spread->views[2], spread->views[1],
                         GLIA_NO_VIEW};
  glia_pass_replace(pass, position,
                    &(glia_instruction_t){.opcode = GLIA_OP_CROSS_ENTROPY_BACKWARD,
                                          .output_count = 1,
                                          .view_count = GLIA_COUNT(views),
                                          .origin = backward->origin,
                                          .views = views});
  if (is_last_reader) glia_pass_remove(pass, from);
}

// What is known about the readers of one log-softmax's result.
typedef struct readers {
  int32_t count;     // of those that could use the logits in its place
  int32_t pick;      // the position of the first, which must be a PICK
  int32_t backward;  // the position of the second, if there is one
} readers_t;

static void note_reader(glia_pass_t *pass, int64_t position, readers_t *all) {
  const glia_instruction_t *reader = glia_pass_instruction(pass, position);
  const glia_view_t *y = &reader->views[1];
  int64_t from = glia_pass_writer(pass, y, GLIA_OP_SOFTMAX);
  if (from < 0) return;
  const glia_instruction_t *softmax = glia_pass_instruction(pass, from);
  if (!is_log_softmax(softmax, GLIA_OP_SOFTMAX) || !glia_view_equal(&softmax->views[0], y) ||
      !glia_pass_inputs_unchanged(pass, softmax, from - 1) ||
      glia_view_may_overlap(&reader->views[0], &softmax->views[1])) {
    return;
  }
  readers_t *readers = &all[y->buffer];
  if (reader->opcode == GLIA_OP_PICK) {
    if (readers->count == 0) *readers = (readers_t){1, (int32_t)position, -1};
  } else if (readers->count == 1 && reader->views[4].buffer == GLIA_ABSENT) {
    *readers = (readers_t){2, readers->pick, (int32_t)position};
  }
}

// The readers take the logits and each row's normalizer, and the log-softmax goes.
static void use_logits(glia_pass_t *pass, int64_t position, const readers_t *readers) {
  const glia_view_t *x = &glia_pass_instruction(pass, position)->views[1];
  int64_t shape[] = {x->shape[0], 2};
  int32_t buffer = glia_graph_add_buffer(pass->graph, shape[0] * 2 * (int64_t)sizeof(float), 0);
  glia_view_t normalizer = glia_view_contiguous(buffer, GLIA_F32, 2, shape);

  // The new buffer has no usage to count, so these bypass glia_pass_replace.
  glia_instruction_t *pick = glia_pass_instruction(pass, readers->pick);
  glia_view_t views[] = {pick->views[0], normalizer, *x, pick->views[2]};
  glia_graph_set(pass->graph, pick,
                 &(glia_instruction_t){.opcode = GLIA_OP_CROSS_ENTROPY,
                                       .output_count = 2,
                                       .view_count = GLIA_COUNT(views),
                                       .origin = pick->origin,
                                       .views = views});
  if (readers->backward >= 0) {
    glia_instruction_t *backward = glia_pass_instruction(pass, readers->backward);
    backward->views[1] = *x;
    backward->views[4] = normalizer;
  }
  glia_pass_remove(pass, position);
}

void glia_pass_match_loss(glia_pass_t *pass) {
  const glia_graph_t *graph = pass->graph;
  readers_t *readers = glia_pass_alloc(pass, graph->buffers.count, sizeof *readers);
  if (!readers) return;
  for (int64_t i = 0; i < graph->instructions.count; i++) {
    const glia_instruction_t *instruction = glia_pass_instruction(pass, i);
    if (is_log_softmax(instruction, GLIA_OP_SOFTMAX_BACKWARD)) match_gradient(pass, i);
    if (instruction->opcode == GLIA_OP_PICK ||
        instruction->opcode == GLIA_OP_CROSS_ENTROPY_BACKWARD) {
      note_reader(pass, i, readers);
    }
    glia_pass_visit(pass, i);
  }
  // In order, so that a log-softmax of another one's result still counts as its reader.
  for (int64_t i = 0; i < graph->instructions.count; i++) {
    const glia_instruction_t *instruction = glia_pass_instruction(pass, i);
    if (!is_log_softmax(instruction, GLIA_OP_SOFTMAX)) continue;
    int32_t y = instruction->views[0].buffer;
    if (!glia_pass_is_value(pass, y) || readers[y].count == 0 ||
        readers[y].count != pass->usage[y].reads) {
      continue;
    }
    // The logits may be a slice of something much larger.
    glia_footprint_keep_inputs(pass, instruction, glia_max(readers[y].pick, readers[y].backward));
    glia_footprint_resize(pass, y, 0);
    if (glia_footprint_fits(pass)) use_logits(pass, i, &readers[y]);
  }
}
