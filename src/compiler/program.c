#include "compiler/program.h"

#include <inttypes.h>

#include "graph/print.h"

bool glia_program_accepts(const glia_program_t *program, const glia_scalar_t *scalars) {
  for (int64_t g = 0; g < program->guards.count; g++) {
    const glia_guard_t *guard = &program->guards.items[g];
    int64_t wanted = guard->other < 0 ? guard->bits : scalars[guard->other].value.integer;
    if (scalars[guard->scalar].value.integer != wanted) return false;
  }
  return true;
}

static void explain_memory(glia_text_t *text, const glia_program_t *program) {
  const glia_graph_t *graph = &program->graph;
  double bytes[3] = {0};  // inputs, outputs, temporaries
  int64_t never_stored = 0;
  for (int64_t b = 0; b < graph->buffers.count; b++) {
    const glia_buffer_info_t *buffer = &graph->buffers.items[b];
    if (buffer->flags) {
      bytes[!(buffer->flags & GLIA_BUFFER_INPUT)] += (double)buffer->bytes;
    } else if (program->locations[b].offset == GLIA_UNPLACED) {
      never_stored++;
    } else {
      bytes[2] += (double)buffer->bytes;
    }
  }
  char sizes[4][32];
  for (int i = 0; i < 3; i++) {
    glia_format_bytes(sizes[i], bytes[i] < 0x1p62 ? (int64_t)bytes[i] : INT64_MAX);
  }
  glia_format_bytes(sizes[3], program->temporary_bytes);
  glia_text_print(text, "\nMemory plan\n  inputs: %s\n  outputs: %s\n", sizes[0], sizes[1]);
  glia_text_print(text, "  temporaries: %s, sharing %s; %" PRId64 " more are never stored\n",
                  sizes[2], sizes[3], never_stored);
  for (int64_t b = 0; b < graph->buffers.count; b++) {
    glia_location_t at = program->locations[b];
    if (at.offset == GLIA_UNPLACED) continue;
    glia_format_bytes(sizes[0], graph->buffers.items[b].bytes);
    glia_text_print(text, "    b%" PRId64 ": %s at %" PRId64, b, sizes[0], at.offset);
    if (at.lender != GLIA_NO_LENDER) glia_text_print(text, " of b%" PRId64, at.lender);
    glia_text_print(text, "\n");
  }
}

void glia_program_explain(glia_text_t *text, const glia_program_t *program,
                          glia_origin_name_fn *origin_name) {
  glia_text_print(text, "Instructions: %" PRId64 ", compiled from %" PRId64 "\n",
                  program->graph.instructions.count, program->source_instructions);
  glia_graph_print(text, &program->graph, origin_name);
  explain_memory(text, program);
}

void glia_program_release(glia_program_t *program) {
  glia_graph_release(&program->graph);
  glia_free(program->guards.items);
  *program = (glia_program_t){0};
}
