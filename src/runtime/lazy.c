#include "runtime/lazy.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "base/clock.h"
#include "graph/difference.h"
#include "runtime/config.h"
#include "runtime/executables.h"

enum { MAX_NEWS = 16, MAX_SEEN = 1 << 16, MAX_EARLIER = 16 };

// In each of these rings, the oldest gives way.
static struct {
  glia_lazy_graph_t items[MAX_NEWS];
  int64_t taken, count;
} news;
static GLIA_ARRAY(uint64_t) seen;
static int64_t seen_count;
static glia_words_t earlier[MAX_EARLIER];

static bool explains;

static struct {
  bool valid;
  uint64_t identity;
  char source_path[PATH_MAX], program_path[PATH_MAX];  // empty without a cache
} place;

static void announce(const glia_lazy_graph_t *graph) {
  news.items[news.count++ % MAX_NEWS] = *graph;
  news.taken = glia_max(news.taken, news.count - MAX_NEWS);
}

bool glia_lazy_take_news(glia_lazy_graph_t *out_graph) {
  if (news.taken == news.count) return false;
  *out_graph = news.items[news.taken++ % MAX_NEWS];
  return true;
}

glia_status_t glia_lazy_place(uint64_t identity, const char *source_path,
                              const char *program_path) {
  place.identity = identity;
  place.valid =
      snprintf(place.source_path, PATH_MAX, "%s", source_path ? source_path : "") < PATH_MAX &&
      snprintf(place.program_path, PATH_MAX, "%s", program_path ? program_path : "") < PATH_MAX;
  return place.valid ? GLIA_OK : glia_fail(GLIA_INVALID, "the compile cache's path is too long");
}

void glia_lazy_explain_differences(void) {
  explains = true;
}

static bool was_seen(uint64_t identity) {
  for (int64_t i = seen.count - 1; i >= 0; i--) {
    if (seen.items[i] == identity) return true;
  }
  return false;
}

// There is room.
static void remember(uint64_t identity) {
  seen.items[seen_count++ % MAX_SEEN] = identity;
  seen.count = glia_min(seen_count, MAX_SEEN);
}

// Without memory there is no explanation, and no harm.
static void explain(const glia_recording_t *recording, char difference[GLIA_LAZY_TEXT_BYTES]) {
  glia_graph_t graph = {0};
  int64_t best = INT64_MIN;
  bool decoded = glia_recording_decode(recording, &graph) == GLIA_OK;
  for (int64_t age = 1; decoded && age <= glia_min(seen_count, MAX_EARLIER); age++) {
    const glia_words_t *words = &earlier[(seen_count - age) % MAX_EARLIER];
    glia_graph_t other = {0};
    if (words->count > 0 && glia_decode_graph(words->items, words->count, &other) == GLIA_OK &&
        glia_graph_likeness(&graph, &other) > best) {
      best = glia_graph_likeness(&graph, &other);
      glia_text_t text = {0};
      glia_graph_print_difference(&text, &graph, &other, glia_origin_name);
      (void)snprintf(difference, GLIA_LAZY_TEXT_BYTES, "%s",
                     text.out_of_memory ? "" : text.chars.items);
      glia_free(text.chars.items);
    }
    glia_graph_release(&other);
  }
  glia_words_t *kept = &earlier[seen_count % MAX_EARLIER];
  kept->count = 0;
  if (decoded) (void)glia_encode_graph(kept, &graph);
  glia_graph_release(&graph);
}

static void note_trouble(glia_status_t status, glia_lazy_graph_t *graph) {
  if (status == GLIA_OK) return;
  (void)snprintf(graph->trouble, sizeof graph->trouble, "%s", glia_message());
}

static glia_status_t load_or_compile(const glia_recording_t *recording, const glia_source_t *source,
                                     glia_lazy_graph_t *graph) {
  bool cached = place.program_path[0] && (glia_config.trial || !glia_config.dry);
  glia_program_t program;
  if (cached && glia_source_load_program(AT_FDCWD, place.program_path, source, &program)) {
    // If its guards refuse today's scalars, a variant is compiled when it runs, as for any graph.
    graph->state = GLIA_LAZY_LOADED;
    return glia_executables_add(recording, &program);
  }
  if (cached) note_trouble(glia_source_store(AT_FDCWD, place.source_path, source), graph);
  graph->state = glia_config.dry ? GLIA_LAZY_SKIPPED : GLIA_LAZY_COMPILED;
  if (glia_config.dry) return GLIA_OK;
  GLIA_TRY(glia_source_compile(source, &program));
  if (cached) {
    note_trouble(glia_source_store_program(AT_FDCWD, place.program_path, source, &program), graph);
  }
  return glia_executables_add(recording, &program);
}

static glia_status_t admit_new(const glia_recording_t *recording, const glia_source_t *source,
                               glia_lazy_graph_t *graph) {
  // One that was cut for its size will not come again.
  if (graph->cause == GLIA_CAUSE_SIZE) GLIA_TRY(glia_lazy_place(graph->identity, NULL, NULL));
  if (!place.valid || place.identity != graph->identity) {
    graph->state = GLIA_LAZY_UNPLACED;
    announce(graph);
    return glia_fail(GLIA_PAUSED, "a new graph waits for its place in the compile cache");
  }
  place.valid = false;
  if (seen.count < MAX_SEEN && !GLIA_RESERVE(seen, 1)) return GLIA_OUT_OF_MEMORY;
  int64_t start = glia_clock_ns();
  GLIA_TRY(load_or_compile(recording, source, graph));
  graph->compile_ns = glia_clock_ns() - start;
  if (explains) explain(recording, graph->difference);
  remember(graph->identity);
  return GLIA_OK;
}

glia_status_t glia_lazy_admit(const glia_recording_t *recording, glia_cause_t cause) {
  glia_source_t source = glia_recording_source(recording, false);
  glia_lazy_graph_t graph = {.identity = glia_source_identity(&source),
                             .instructions = recording->instruction_count,
                             .cause = cause,
                             .state = GLIA_LAZY_KNOWN};
  if (!was_seen(graph.identity)) GLIA_TRY(admit_new(recording, &source, &graph));
  announce(&graph);
  return GLIA_OK;
}
