#include "analysis/check/variety.h"

#include "analysis/check/keys.h"
#include "base/alloc.h"
#include "base/hash.h"
#include "target/operators.h"

// Past this many keys the oldest are not forgotten; new ones are just not kept.
enum { MAX_KEYS = 1 << 18 };
enum { MAX_SIZES = 16, KEPT_CALLS = 4, LONG_RUN = 7 };

// The first sizes of a call's tensors, strung together.
typedef struct sizes {
  int count, argument_sizes;
  int32_t size[MAX_SIZES];
  uint8_t dimension[MAX_SIZES];
} sizes_t;

// What a place needs to judge its next call.
typedef struct history {
  int64_t occasion, changed_occasion, first_step, run;
  int calls;  // on this occasion
  sizes_t latest, by_call[KEPT_CALLS];
} history_t;

static glia_keys_t compiled, called;
static history_t *histories;
static int64_t now, occasion = 1, step_of_occasion;
static bool has_computed;

static bool is_first_time(glia_keys_t *keys, uint64_t key) {
  if (glia_keys_find(keys, key)) return false;
  if (keys->count < MAX_KEYS) glia_keys_add(keys, key, 1);
  return true;
}

static void end_occasion(void) {
  occasion += has_computed;
  has_computed = false;
}

// The one size in which two calls differ, however many tensors have it: its position, or MAX_SIZES
// if they differ in none, or -1.
static int differing_size(const sizes_t *before, const sizes_t *after) {
  if (before->count != after->count) return -1;
  int found = MAX_SIZES;
  for (int i = 0; i < after->count; i++) {
    if (before->size[i] == after->size[i]) continue;
    if (found == MAX_SIZES) found = i;
    if (before->size[i] != before->size[found] || after->size[i] != after->size[found]) return -1;
  }
  return found;
}

// Of several sizes that differ, the last of the first such tensor: a length rather than a batch.
static void note_size(glia_variety_t *variety, const sizes_t *before, const sizes_t *after) {
  if (before->count != after->count) return;
  int at = -1;
  for (int i = 0; i < after->count && !(at >= 0 && after->dimension[i] == 0); i++) {
    if (before->size[i] != after->size[i]) at = i;
  }
  if (at < 0) return;
  int dimension = after->dimension[at] + 1;
  if (dimension < variety->dimension) return;
  if (dimension > variety->dimension) {
    variety->is_short_batch =
        !variety->dimension && dimension == 1 && after->size[at] < before->size[at];
    variety->dimension = dimension;
    variety->least = variety->most = before->size[at];
  }
  variety->least = glia_min(variety->least, after->size[at]);
  variety->most = glia_max(variety->most, after->size[at]);
  variety->is_from_data &= at >= after->argument_sizes;
}

// Returns whether the call was a change.
static bool note(glia_place_t *place, uint64_t key, const sizes_t *sizes, bool compiles) {
  glia_journal_t *journal = glia_journal();
  glia_variety_t *variety = &place->variety;
  int64_t index = place - journal->places;
  compiles = compiles && is_first_time(&compiled, key);
  journal->compilations += compiles;
  glia_journal_step()->compilations += compiles;
  if (!histories) histories = glia_alloc(GLIA_JOURNAL_PLACES * sizeof *histories);
  if (!histories || index == 0) return false;

  if (step_of_occasion != journal->step_count) occasion++;
  step_of_occasion = journal->step_count;
  now++;
  history_t *history = &histories[index];
  bool is_first = variety->occasions == 0;
  if (is_first) *history = (history_t){.first_step = journal->step_count};
  if (history->occasion != occasion) {
    // A run of shapes that the program comes back to was a loop over layers.
    if (variety->occasions == 1) {
      *variety = (glia_variety_t){
          .occasions = 1, .is_graph = variety->is_graph, .is_from_data = variety->is_from_data};
    }
    history->occasion = occasion;
    history->calls = 0;
    variety->occasions++;
  }
  sizes_t *kept = history->calls < KEPT_CALLS ? &history->by_call[history->calls++] : NULL;
  const sizes_t *before = kept && kept->count ? kept : &history->latest;

  bool is_new = is_first_time(&called, glia_hash_mix(key, (uint64_t)index)) && !is_first;
  // A loop that neither reads nor uploads is all one occasion, and shows as a run of new shapes.
  bool may_run = is_new && variety->occasions == 1 && !place->site.backward && compiles;
  history->run = may_run && differing_size(&history->latest, sizes) >= 0 ? history->run + 1 : 0;
  variety->run = glia_max(variety->run, history->run);
  bool goes_round = journal->step_count > history->first_step ||
                    (variety->occasions > 1 && differing_size(before, sizes) >= 0);
  bool is_change = is_new && (goes_round || history->run > 0);
  if (is_change) {
    if (goes_round && history->changed_occasion != occasion) variety->changes++;
    history->changed_occasion = occasion;
    variety->recompilations += compiles;
    variety->last_change = now;
    if (!variety->first_change) variety->first_change = now;
    note_size(variety, before, sizes);
  }
  history->latest = *sizes;
  if (kept) *kept = *sizes;
  return is_change;
}

void glia_variety_note_call(const glia_seen_call_t *call, bool compiles) {
  uint64_t key = glia_hash_text(call->constants, call->name);
  sizes_t sizes = {0};
  bool reads_device = false, writes_device = false, has_mask = false;
  for (int i = 0; i < call->tensor_count; i++) {
    const glia_seen_tensor_t *tensor = &call->tensors[i];
    bool is_result = i >= call->argument_count;
    *(is_result || tensor->written ? &writes_device : &reads_device) |= glia_seen_on_device(tensor);
    has_mask |= !is_result && i > 0 && tensor->view.dtype == GLIA_BOOL;
    key = glia_hash_mix(key, (uint64_t)tensor->view.dtype << 8 | tensor->view.ndim);
    for (int d = 0; d < tensor->view.ndim; d++) {
      key = glia_hash_mix(key, (uint64_t)tensor->view.shape[d]);
      if (sizes.count == MAX_SIZES) continue;
      sizes.dimension[sizes.count] = (uint8_t)d;
      sizes.size[sizes.count++] = (int32_t)glia_min(tensor->view.shape[d], INT32_MAX);
      sizes.argument_sizes += !is_result;
    }
  }
  bool is_transfer = glia_has_trait(call->traits, GLIA_TRAIT_COPY) && reads_device != writes_device;
  bool is_users_input = call->argument_count == 0 && !call->site.library_file;
  if (is_transfer || is_users_input) end_occasion();
  glia_place_t *place = glia_journal_place(call->site, call->name);
  if (place->variety.occasions == 0) {
    place->variety.is_from_data =
        has_mask || glia_has_trait(call->traits, GLIA_TRAIT_SIZE_FROM_DATA);
  }
  note(place, key, &sizes, compiles && !is_transfer);
  place->variety.is_input = (is_transfer && writes_device) || is_users_input;
  // Only a batch that arrives during training can be short.
  place->variety.is_short_batch &= is_transfer && writes_device && glia_journal()->step_count > 0;
  has_computed |= !is_transfer && !is_users_input;
}

void glia_variety_note_graph(glia_site_t site, const char *name, uint64_t identity,
                             const char *detail) {
  glia_place_t *place = glia_journal_place(site, name);
  place->variety.is_graph = true;
  if (histories && histories[place - glia_journal()->places].occasion == occasion) occasion++;
  // Identities may be small numbers, like those of places, and mixing two of them would collide.
  uint64_t key = glia_hash_mix(0, identity);
  // The first change may only be the program warming up, so the second says more.
  if (note(place, key, &(sizes_t){0}, true) && place->variety.changes <= 2) {
    place->variety.detail = glia_journal_text(detail);
  }
  has_computed = true;
}

int64_t glia_variety_kinds(const glia_variety_t *variety) {
  return glia_max(variety->changes, variety->run) + 1;
}

bool glia_variety_is_endless(const glia_variety_t *variety) {
  int64_t kinds = variety->changes + 1;
  return kinds > GLIA_MAX_BUCKETS || (kinds >= 3 && 3 * kinds > 2 * variety->occasions) ||
         variety->run >= LONG_RUN;
}

bool glia_variety_has_short_batch(const glia_variety_t *variety) {
  return variety->is_short_batch && variety->changes == 1;
}

int glia_variety_buckets(const glia_variety_t *variety, int64_t out_sizes[GLIA_MAX_BUCKETS]) {
  int64_t least = glia_max(variety->least, 1), most = glia_max(variety->most, least);
  int64_t kinds = glia_variety_kinds(variety);
  int64_t allowed = glia_max(1, glia_min(GLIA_MAX_BUCKETS, kinds / 2)), unit = 8;
  while (glia_ceil_div(most, unit) - glia_ceil_div(least, unit) >= allowed) unit *= 2;
  int count = 0;
  for (int64_t size = glia_round_up(least, unit); size - unit < most; size += unit) {
    out_sizes[count++] = size;
  }
  return count;
}
