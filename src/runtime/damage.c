#include "runtime/damage.h"

void glia_damage_track(glia_run_t *run) {
  if (run->damaged) return;
  run->damaged = true;
  const glia_graph_t *graph = &run->executable->program.graph;
  for (int64_t b = 0; b < graph->buffers.count; b++) {
    run->damage.items[b] = GLIA_INTACT;
    run->definers.items[b] = INT32_MAX;
  }
  for (int32_t i = (int32_t)graph->instructions.count - 1; i >= 0; i--) {
    const glia_instruction_t *instruction = &graph->instructions.items[i];
    for (int k = 0; k < instruction->output_count; k++) {
      if (glia_writes_whole_buffer(graph, instruction, k)) {
        run->definers.items[instruction->views[k].buffer] = i;
      }
    }
  }
}

void glia_damage_fail(glia_run_t *run, glia_status_t status) {
  glia_damage_track(run);
  if (!run->failure) run->failure = glia_failure_create(status);
}

static const glia_instruction_t *next_instruction(const glia_run_t *run) {
  return run->executable->steps[run->next].instruction;
}

static void skip_output(glia_run_t *run, int k) {
  const glia_graph_t *graph = &run->executable->program.graph;
  const glia_instruction_t *instruction = next_instruction(run);
  int32_t b = instruction->views[k].buffer;
  if (b < 0 || run->damage.items[b] == GLIA_UNCOMPUTED) return;
  // What an operator wrote on the way to its own result, such as zeros to scatter into, is no
  // result. Origins alone cannot tell, since the passes merge instructions of several operators.
  int32_t definer = run->definers.items[b];
  bool updated =
      b < run->recording->written.count && run->recording->written.items[b] == GLIA_UPDATED;
  bool had_contents = graph->buffers.items[b].flags & GLIA_BUFFER_INPUT ||
                      (updated && definer < run->next &&
                       graph->instructions.items[definer].origin != instruction->origin);
  run->damage.items[b] = had_contents ? GLIA_STALE : GLIA_UNCOMPUTED;
}

void glia_damage_skip(glia_run_t *run) {
  for (int k = 0; k < next_instruction(run)->output_count; k++) skip_output(run, k);
}

// A buffer that an earlier run left uncomputed passes its failure on to the run that needs it.
static bool is_damaged(glia_run_t *run, const glia_view_t *view) {
  if (view->buffer < 0 || run->damage.items[view->buffer] == GLIA_INTACT) return false;
  if (!run->failure) {
    const glia_buffer_t *buffer =
        glia_buffers_get(run->recording->list.handles.items[view->buffer]);
    glia_failure_assign(&run->failure, buffer->failure);
  }
  return true;
}

// The outputs of a body whose values come from damaged inputs.
static uint32_t find_damaged_outputs(glia_run_t *run, const glia_instruction_t *instruction) {
  bool damaged[GLIA_MAX_NODES] = {false};
  uint32_t outputs = 0;
  for (int n = 0; n < instruction->node_count; n++) {
    const glia_node_t *node = &instruction->nodes[n];
    damaged[n] = node->kind == GLIA_NODE_LOAD && node->ref >= instruction->output_count &&
                 is_damaged(run, &instruction->views[node->ref]);
    for (int a = 0; a < glia_node_arity(node); a++) damaged[n] |= damaged[node->arg[a]];
    if (damaged[n] && glia_node_writes(node)) outputs |= 1U << node->ref;
  }
  return outputs;
}

// The inputs without which nothing of the instruction can run.
static int count_vital_inputs(const glia_instruction_t *instruction) {
  if (instruction->opcode == GLIA_OP_MAP) return 0;
  return instruction->opcode == GLIA_OP_MATMUL ? GLIA_MATMUL_INPUTS : glia_input_count(instruction);
}

bool glia_damage_admit(glia_run_t *run, uint32_t *out_skipped) {
  const glia_instruction_t *instruction = next_instruction(run);
  bool runs = true;
  for (int k = 0; k < instruction->view_count; k++) {
    const glia_view_t *view = &instruction->views[k];
    int input = k - instruction->output_count;
    if (view->buffer >= 0 && !run->memory.items[view->buffer]) runs = false;
    if (input >= 0 && input < count_vital_inputs(instruction) && is_damaged(run, view))
      runs = false;
  }
  if (!runs) {
    glia_damage_skip(run);
    return false;
  }
  *out_skipped = find_damaged_outputs(run, instruction);
  for (int k = 0; k < instruction->output_count; k++) {
    if (k < GLIA_MAX_MAP_VIEWS && *out_skipped >> k & 1) {
      skip_output(run, k);
    } else if (glia_writes_whole_buffer(&run->executable->program.graph, instruction, k)) {
      run->damage.items[instruction->views[k].buffer] = GLIA_INTACT;
    }
  }
  return true;
}
