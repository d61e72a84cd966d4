#include "compiler/program_file.h"

#include <inttypes.h>

#include "base/hash.h"
#include "graph/verify.h"

enum { MAGIC, VERSION, SIZE, HASH, BUILD, KEY, GRAPH, SOURCE, TEMPORARY_BYTES, HEADER_WORDS };
enum { FORMAT_VERSION = 1 };

static const char magic[sizeof(int64_t)] = {'G', 'L', 'I', 'A', 'P', 'R', 'O', 'G'};

static int64_t hash_of(const int64_t *words, int64_t count) {
  return (int64_t)glia_hash_words(words + HASH + 1, count - HASH - 1);
}

void glia_program_seal(int64_t *words, int64_t count) {
  if (count < HEADER_WORDS) return;
  words[SIZE] = count;
  words[HASH] = hash_of(words, count);
}

bool glia_program_write(glia_words_t *words, const glia_program_t *program,
                        const glia_program_label_t *label) {
  const glia_graph_t *graph = &program->graph;
  int64_t graph_start = HEADER_WORDS + label->key_count;
  if (!GLIA_RESERVE(*words, graph_start)) return false;
  for (int64_t i = 0; i < label->key_count; i++) words->items[HEADER_WORDS + i] = label->key[i];
  words->count = graph_start;
  if (!glia_encode_graph(words, graph) ||
      !GLIA_RESERVE(*words, 2 * graph->scalars.count + graph->buffers.count)) {
    return false;
  }
  int64_t *out = words->items;
  memcpy(&out[MAGIC], magic, sizeof magic);
  out[VERSION] = FORMAT_VERSION;
  out[BUILD] = (int64_t)label->build;
  out[KEY] = label->key_count;
  out[GRAPH] = words->count - graph_start;
  out[SOURCE] = program->source_instructions;
  out[TEMPORARY_BYTES] = program->temporary_bytes;
  for (int64_t s = 0; s < graph->scalars.count; s++) {
    out[words->count++] = graph->scalars.items[s].value.integer;
    out[words->count++] = graph->scalars.items[s].role;
  }
  for (int64_t b = 0; b < graph->buffers.count; b++) out[words->count++] = program->offsets[b];
  glia_program_seal(out, words->count);
  return true;
}

static glia_status_t check_header(const int64_t *words, int64_t count) {
  if (count <= VERSION || memcmp(&words[MAGIC], magic, sizeof magic) != 0) {
    return glia_fail(GLIA_INVALID, "it is not one of Glia's programs");
  }
  if (words[VERSION] != FORMAT_VERSION) {
    return glia_fail(GLIA_INVALID, "its format is version %" PRId64 ", and this Glia reads %d",
                     words[VERSION], FORMAT_VERSION);
  }
  if (count < HEADER_WORDS || words[SIZE] != count || words[HASH] != hash_of(words, count)) {
    return glia_fail(GLIA_INVALID, "it is damaged: its size or checksum is wrong");
  }
  int64_t body = count - HEADER_WORDS;
  if (words[KEY] < 0 || words[KEY] > body || words[GRAPH] < 0 || words[GRAPH] > body - words[KEY]) {
    return glia_fail(GLIA_INVALID, "its parts do not fit in it");
  }
  return GLIA_OK;
}

static bool plan_holds(const glia_program_t *program) {
  const glia_graph_t *graph = &program->graph;
  if ((uint64_t)program->temporary_bytes > GLIA_MAX_EXTENT) return false;
  for (int64_t b = 0; b < graph->buffers.count; b++) {
    int64_t offset = program->offsets[b];
    if (offset != GLIA_UNPLACED &&
        (graph->buffers.items[b].flags || offset < 0 || offset % GLIA_CACHE_LINE != 0 ||
         offset > program->temporary_bytes - graph->buffers.items[b].bytes)) {
      return false;
    }
  }
  for (int64_t i = 0; i < graph->instructions.count; i++) {
    const glia_instruction_t *instruction = &graph->instructions.items[i];
    for (int k = 0; k < instruction->view_count; k++) {
      int32_t b = instruction->views[k].buffer;
      if (b >= 0 && !graph->buffers.items[b].flags && program->offsets[b] == GLIA_UNPLACED)
        return false;
    }
  }
  return true;
}

glia_status_t glia_program_read(const int64_t *words, int64_t count, glia_program_t *program,
                                glia_program_label_t *label) {
  *program = (glia_program_t){0};
  GLIA_TRY(check_header(words, count));
  *label = (glia_program_label_t){(uint64_t)words[BUILD], words + HEADER_WORDS, words[KEY]};
  program->source_instructions = words[SOURCE];
  program->temporary_bytes = words[TEMPORARY_BYTES];
  glia_graph_t *graph = &program->graph;
  const int64_t *rest = label->key + words[KEY];
  GLIA_TRY(glia_decode_graph(rest, words[GRAPH], graph));
  rest += words[GRAPH];
  if (words + count - rest != 2 * graph->scalars.count + graph->buffers.count) {
    return glia_fail(GLIA_INVALID, "its scalars and plan do not suit its graph");
  }
  for (int64_t s = 0; s < graph->scalars.count; s++, rest += 2) {
    if ((uint64_t)rest[1] >= GLIA_SCALAR_ROLE_COUNT)
      return glia_fail(GLIA_INVALID, "a scalar is malformed");
    graph->scalars.items[s] = (glia_scalar_t){{.integer = rest[0]}, (glia_scalar_role_t)rest[1]};
  }
  program->offsets =
      glia_arena_copy(&graph->arena, rest, (size_t)graph->buffers.count * sizeof *rest);
  if (!program->offsets) return GLIA_OUT_OF_MEMORY;
  GLIA_TRY(glia_graph_verify(graph));
  return plan_holds(program) ? GLIA_OK : glia_fail(GLIA_INVALID, "its memory plan is impossible");
}
