#include "runtime/lazy.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "cache/source_file.h"
#include "graph/difference.h"
#include "lower/lower.h"
#include "runtime/programs.h"

enum { MAX_SEEN = 1 << 16 };

static bool was_seen(const glia_lazy_t *lazy, uint64_t identity) {
  for (int64_t i = lazy->seen.count - 1; i >= 0; i--) {
    if (lazy->seen.items[i] == identity) return true;
  }
  return false;
}

static glia_source_t waiting_source(const glia_context_t *context) {
  return glia_recording_source(&context->queue.waiting, context->config.disabled_passes);
}

void glia_lazy_offer(glia_context_t *context, glia_cause_t cause) {
  glia_lazy_t *lazy = &context->lazy;
  glia_source_t source = waiting_source(context);
  uint64_t identity = glia_source_identity(&source);
  // One that was cut for its size will not come again.
  bool wants_files = cause != GLIA_CAUSE_SIZE && !was_seen(lazy, identity);
  lazy->offer = (glia_lazy_graph_t){.identity = identity,
                                    .instructions = context->queue.waiting.instruction_count,
                                    .cause = cause,
                                    .wants_files = wants_files};
  lazy->stage = GLIA_LAZY_OFFERED;
}

// Without memory there is no explanation, and no harm.
static void explain(glia_lazy_t *lazy, const glia_source_t *source) {
  enum { KEPT = GLIA_LAZY_EARLIER_GRAPHS };
  glia_graph_t graph = {0};
  int64_t best = INT64_MIN;
  bool decoded = glia_source_decode(source, &graph) == GLIA_OK;
  for (int64_t age = 1; decoded && age <= glia_min(lazy->seen_count, KEPT); age++) {
    const glia_words_t *words = &lazy->earlier[(lazy->seen_count - age) % KEPT];
    glia_graph_t other = {0};
    if (words->count > 0 && glia_decode_graph(words->items, words->count, &other) == GLIA_OK &&
        glia_graph_likeness(&graph, &other) > best) {
      best = glia_graph_likeness(&graph, &other);
      glia_text_t text = {0};
      glia_graph_print_difference(&text, &graph, &other, glia_origin_name);
      (void)snprintf(lazy->offer.difference, GLIA_LAZY_TEXT_BYTES, "%s",
                     text.out_of_memory ? "" : text.chars.items);
      glia_free(text.chars.items);
    }
    glia_graph_release(&other);
  }
  glia_words_t *kept = &lazy->earlier[lazy->seen_count % KEPT];
  kept->count = 0;
  if (decoded) (void)glia_encode_graph(kept, &graph);
  glia_graph_release(&graph);
}

static void note_stored(glia_lazy_graph_t *graph, glia_status_t status) {
  if (status == GLIA_OK) return;
  (void)snprintf(graph->cache_error, sizeof graph->cache_error, "%s", glia_message());
}

static glia_status_t load_or_compile(glia_context_t *context, const glia_source_t *source,
                                     const glia_lazy_files_t *files) {
  const glia_config_t *config = &context->config;
  glia_lazy_graph_t *graph = &context->lazy.offer;
  bool cached = files->program && (config->trial || !config->dry);
  glia_program_t program;
  if (cached && glia_source_load_program(AT_FDCWD, files->program, source, &program)) {
    // If its guards refuse today's scalars, a variant is compiled when it runs, as for any graph.
    graph->outcome = GLIA_LAZY_LOADED;
    return glia_programs_add(context, source, &program);
  }
  if (cached) note_stored(graph, glia_source_store(AT_FDCWD, files->source, source));
  graph->outcome = config->dry ? GLIA_LAZY_SKIPPED : GLIA_LAZY_COMPILED;
  if (config->dry) return GLIA_OK;
  GLIA_TRY(glia_source_compile(source, &program));
  if (cached) {
    note_stored(graph, glia_source_store_program(AT_FDCWD, files->program, source, &program));
  }
  return glia_programs_add(context, source, &program);
}

static glia_status_t accept_new(glia_context_t *context, const glia_lazy_files_t *files) {
  glia_lazy_t *lazy = &context->lazy;
  if (lazy->seen.count < MAX_SEEN && !GLIA_RESERVE(lazy->seen, 1)) return GLIA_OUT_OF_MEMORY;
  glia_source_t source = waiting_source(context);
  int64_t start = glia_clock_ns();
  GLIA_TRY(load_or_compile(context, &source, files));
  lazy->offer.compile_ns = glia_clock_ns() - start;
  if (lazy->explains || glia_trace_wants(&context->trace, GLIA_EVENT_BIT(GRAPH))) {
    explain(lazy, &source);
  }
  lazy->seen.items[lazy->seen_count++ % MAX_SEEN] = lazy->offer.identity;
  lazy->seen.count = glia_min(lazy->seen_count, MAX_SEEN);
  return GLIA_OK;
}

glia_status_t glia_lazy_accept_offer(glia_context_t *context, const glia_lazy_files_t *files,
                                     glia_site_t site) {
  glia_lazy_t *lazy = &context->lazy;
  const glia_lazy_graph_t *graph = &lazy->offer;
  glia_status_t status = was_seen(lazy, graph->identity) ? GLIA_OK : accept_new(context, files);
  if (status != GLIA_OK) {
    glia_queue_refuse(context);
    return status;
  }
  lazy->stage = GLIA_LAZY_ACCEPTED;
  glia_trace_graph(&context->trace, (glia_traced_graph_t){.kind = GLIA_GRAPH_LAZY,
                                                          .mode = GLIA_MODE_LAZY,
                                                          .name = "",
                                                          .identity = graph->identity,
                                                          .detail = graph->difference,
                                                          .cause = graph->cause,
                                                          .site = site});
  return GLIA_OK;
}

void glia_lazy_release(glia_lazy_t *lazy) {
  glia_free(lazy->seen.items);
  for (int i = 0; i < GLIA_LAZY_EARLIER_GRAPHS; i++) glia_free(lazy->earlier[i].items);
}
