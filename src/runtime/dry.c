#include "runtime/dry.h"

#include "graph/table.h"

enum { SMALL_BYTES = 8 << 20, SMALL_FLOAT_BYTES = 1 << 10 };

bool glia_dry_keeps(bool is_float, int64_t bytes) {
  return !is_float || bytes <= SMALL_FLOAT_BYTES;
}

static bool has_only_integers(const glia_instruction_t *instruction, int view_count) {
  for (int k = 0; k < view_count; k++) {
    const glia_view_t *view = &instruction->views[k];
    if (view->buffer >= 0 && glia_dtype_is_float(view->dtype)) return false;
  }
  return true;
}

static bool can_compute(const glia_recording_t *recording, const glia_graph_t *graph,
                        const glia_instruction_t *instruction, const bool *unknown) {
  if (instruction->opcode == GLIA_OP_NKI) return false;  // its views are bytes of any type
  for (int k = 0; k < instruction->view_count; k++) {
    int32_t b = instruction->views[k].buffer;
    if (b < 0) continue;
    const glia_buffer_t *buffer = glia_recording_buffer(recording, b);
    bool replaced =
        k < instruction->output_count && glia_writes_whole_buffer(graph, instruction, k);
    bool small = graph->buffers.items[b].bytes <= SMALL_BYTES || (buffer && buffer->memory);
    if (!small || (unknown[b] && !replaced)) return false;
  }
  return has_only_integers(instruction, instruction->output_count);
}

// Whether a collective runs must not depend on what one rank knows.
static bool others_wait_for(const glia_recording_t *recording,
                            const glia_instruction_t *instruction) {
  return instruction->opcode == GLIA_OP_HOST_CALL &&
         recording->host_calls.items[instruction->attributes[0].integer]->communicates &&
         has_only_integers(instruction, instruction->view_count);
}

// Gives `part` the requests, renumbered to match. It has room for them.
static void drop_instructions(const glia_recording_t *recording, glia_graph_t *graph, bool *unknown,
                              glia_recording_t *part) {
  int64_t kept = 0;
  for (int64_t i = 0; i < graph->instructions.count; i++) {
    int64_t r = part->requests.count;
    if (r < recording->requests.count && recording->requests.items[r].first == i) {
      part->requests.items[part->requests.count++] =
          (glia_request_t){kept, recording->requests.items[r].inbox};
    }
    glia_instruction_t instruction = graph->instructions.items[i];
    bool computed = can_compute(recording, graph, &instruction, unknown);
    for (int k = 0; k < instruction.output_count; k++) {
      if (instruction.views[k].buffer >= 0) unknown[instruction.views[k].buffer] = !computed;
    }
    if (computed || others_wait_for(recording, &instruction)) {
      graph->instructions.items[kept++] = instruction;
    }
  }
  graph->instructions.count = kept;
}

static glia_status_t reduce(const glia_recording_t *whole, glia_graph_t *graph,
                            glia_recording_t *part) {
  GLIA_TRY(glia_recording_decode(whole, graph));
  bool *unknown = GLIA_ARENA_NEW(&graph->arena, bool, graph->buffers.count);
  if (!unknown || !GLIA_RESERVE(part->requests, whole->requests.count)) return GLIA_OUT_OF_MEMORY;
  for (int64_t b = 0; b < graph->buffers.count; b++) {
    const glia_buffer_t *buffer = glia_recording_buffer(whole, b);
    unknown[b] = buffer && buffer->unknown;
  }
  drop_instructions(whole, graph, unknown, part);
  GLIA_TRY(
      glia_recording_add(part, &(glia_addition_t){.graph = graph,
                                                  .handles = whole->list.handles.items,
                                                  .host_calls = whole->host_calls.items,
                                                  .host_call_count = whole->host_calls.count}));
  // A real run would leave contents in every buffer, and the next graph's identity says so.
  for (int64_t b = 0; b < graph->buffers.count; b++) {
    glia_buffer_t *buffer = glia_recording_buffer(whole, b);
    if (!buffer) continue;
    bool bound =
        buffer->memory || glia_handle_list_find(&part->list, whole->list.handles.items[b]) >= 0;
    buffer->unknown = unknown[b] || !bound;
  }
  return GLIA_OK;
}

glia_status_t glia_dry_reduce(glia_recording_t *recording) {
  glia_graph_t graph = {0};
  glia_recording_t part = {.memory = recording->memory};
  glia_status_t status = reduce(recording, &graph, &part);
  glia_graph_release(&graph);
  glia_recording_release(status == GLIA_OK ? recording : &part);
  if (status == GLIA_OK) *recording = part;
  return status;
}
