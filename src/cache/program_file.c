#include "cache/program_file.h"

#include "graph/verify.h"

enum { KEY = GLIA_FILE_HEADER_WORDS, GRAPH, SOURCE, TEMPORARY_BYTES, HEADER_WORDS };
enum { LOCATION_WORDS = sizeof(glia_location_t) / sizeof(int64_t) };

static const glia_file_kind_t kind = {"GLIAPROG", "programs", 3, HEADER_WORDS};

bool glia_program_write(glia_words_t *words, const glia_program_t *program,
                        const glia_program_label_t *label) {
  const glia_graph_t *graph = &program->graph;
  int64_t graph_start = HEADER_WORDS + label->key_count;
  if (!GLIA_RESERVE(*words, graph_start)) return false;
  for (int64_t i = 0; i < label->key_count; i++) words->items[HEADER_WORDS + i] = label->key[i];
  words->count = graph_start;
  if (!glia_encode_graph(words, graph)) return false;
  int64_t graph_words = words->count - graph_start;
  if (!glia_encode_scalars(words, graph->scalars.items, graph->scalars.count) ||
      !GLIA_RESERVE(*words, LOCATION_WORDS * graph->buffers.count + 2 * program->guards.count)) {
    return false;
  }
  int64_t *out = words->items;
  out[KEY] = label->key_count;
  out[GRAPH] = graph_words;
  out[SOURCE] = program->source_instructions;
  out[TEMPORARY_BYTES] = program->temporary_bytes;
  for (int64_t b = 0; b < graph->buffers.count; b++) {
    out[words->count++] = program->locations[b].offset;
    out[words->count++] = program->locations[b].lender;
  }
  for (int64_t g = 0; g < program->guards.count; g++) {
    const glia_guard_t *guard = &program->guards.items[g];
    out[words->count++] = (int64_t)((uint32_t)guard->scalar | (uint64_t)guard->other << 32);
    out[words->count++] = guard->bits;
  }
  glia_file_label(&kind, words, label->build);
  return true;
}

static glia_status_t check_header(const int64_t *words, int64_t count) {
  GLIA_TRY(glia_file_check(&kind, words, count));
  int64_t body = count - HEADER_WORDS;
  if (words[KEY] < 0 || words[KEY] > body || words[GRAPH] < 0 || words[GRAPH] > body - words[KEY]) {
    return glia_fail(GLIA_INVALID, "its parts do not fit in it");
  }
  return GLIA_OK;
}

static bool location_holds(const glia_program_t *program, int64_t b) {
  const glia_buffer_info_t *buffers = program->graph.buffers.items;
  glia_location_t at = program->locations[b];
  if (at.offset == GLIA_UNPLACED) return at.lender == GLIA_NO_LENDER;
  int64_t room = program->temporary_bytes;
  if (at.lender != GLIA_NO_LENDER) {
    if (at.lender < 0 || at.lender >= program->graph.buffers.count ||
        buffers[at.lender].flags != GLIA_BUFFER_OUTPUT) {
      return false;
    }
    room = buffers[at.lender].bytes;
  }
  return !buffers[b].flags && at.offset >= 0 && at.offset % GLIA_CACHE_LINE == 0 &&
         at.offset <= room - buffers[b].bytes;
}

static bool plan_holds(const glia_program_t *program) {
  const glia_graph_t *graph = &program->graph;
  if ((uint64_t)program->temporary_bytes > GLIA_MAX_EXTENT) return false;
  for (int64_t b = 0; b < graph->buffers.count; b++) {
    if (!location_holds(program, b)) return false;
  }
  for (int64_t i = 0; i < graph->instructions.count; i++) {
    const glia_instruction_t *instruction = &graph->instructions.items[i];
    for (int k = 0; k < instruction->view_count; k++) {
      int32_t b = instruction->views[k].buffer;
      if (b >= 0 && !graph->buffers.items[b].flags && program->locations[b].offset == GLIA_UNPLACED)
        return false;
    }
  }
  return true;
}

static glia_status_t read_guards(const int64_t *words, int64_t count, glia_program_t *program) {
  int64_t scalars = program->graph.scalars.count;
  for (int64_t i = 0; i < count; i += 2) {
    glia_guard_t guard = {(int32_t)words[i], (int32_t)(words[i] >> 32), words[i + 1]};
    if (guard.scalar < 0 || guard.scalar >= scalars || guard.other >= scalars) {
      return glia_fail(GLIA_INVALID, "a guard is malformed");
    }
    if (!GLIA_PUSH(program->guards, guard)) return GLIA_OUT_OF_MEMORY;
  }
  return GLIA_OK;
}

glia_status_t glia_program_read(const int64_t *words, int64_t count, glia_program_t *program,
                                glia_program_label_t *label) {
  *program = (glia_program_t){0};
  GLIA_TRY(check_header(words, count));
  *label =
      (glia_program_label_t){(uint64_t)words[GLIA_FILE_BUILD], words + HEADER_WORDS, words[KEY]};
  program->source_instructions = words[SOURCE];
  program->temporary_bytes = words[TEMPORARY_BYTES];
  glia_graph_t *graph = &program->graph;
  const int64_t *rest = label->key + words[KEY];
  GLIA_TRY(glia_decode_graph(rest, words[GRAPH], graph));
  rest += words[GRAPH];
  int64_t scalar_words = GLIA_SCALAR_WORDS * graph->scalars.count;
  int64_t location_words = LOCATION_WORDS * graph->buffers.count;
  int64_t guard_words = words + count - rest - scalar_words - location_words;
  if (guard_words < 0 || guard_words % 2 != 0) {
    return glia_fail(GLIA_INVALID, "its scalars and plan do not suit its graph");
  }
  GLIA_TRY(glia_decode_scalars(rest, graph->scalars.count, graph->scalars.items));
  rest += scalar_words;
  program->locations = glia_arena_copy(&graph->arena, rest, (size_t)location_words * sizeof *rest);
  if (!program->locations) return GLIA_OUT_OF_MEMORY;
  GLIA_TRY(read_guards(rest + location_words, guard_words, program));
  GLIA_TRY(glia_graph_verify(graph));
  return plan_holds(program) ? GLIA_OK : glia_fail(GLIA_INVALID, "its memory plan is impossible");
}
