#include "compiler/source.h"

#include "base/hash.h"
#include "graph/verify.h"

uint64_t glia_source_identity(const glia_source_t *source) {
  uint64_t hash = glia_hash_words(source->words, source->word_count);
  for (int64_t s = 0; source->fixed_scalars && s < source->scalar_count; s++) {
    hash = glia_hash_mix(hash, (uint64_t)source->scalars[s].value.integer);
    hash = glia_hash_mix(hash, source->scalars[s].role);
  }
  return glia_hash_mix(hash, source->disabled_passes);
}

glia_status_t glia_source_decode(const glia_source_t *source, glia_graph_t *graph) {
  GLIA_TRY(glia_decode_graph(source->words, source->word_count, graph));
  if (graph->scalars.count != source->scalar_count) {
    return glia_fail(GLIA_INVALID, "its scalars do not suit its graph");
  }
  for (int64_t s = 0; s < graph->scalars.count; s++) graph->scalars.items[s] = source->scalars[s];
  return GLIA_OK;
}

glia_status_t glia_source_compile(const glia_source_t *source, glia_program_t *program) {
  *program = (glia_program_t){0};
  glia_graph_t graph = {0};
  glia_status_t status = glia_source_decode(source, &graph);
  if (status == GLIA_OK && source->is_untrusted) status = glia_graph_verify(&graph);
  if (status == GLIA_OK) status = glia_compile(&graph, source->disabled_passes, program);
  glia_graph_release(&graph);
  if (status != GLIA_OK) glia_program_release(program);
  return status;
}
