#include "analysis/check/shape_history.h"

#include "analysis/check/calls.h"
#include "base/hash.h"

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
typedef struct recent {
  int64_t iteration, changed_iteration, first_step, run;
  int calls;  // on this iteration
  sizes_t latest, by_call[KEPT_CALLS];
} recent_t;

static glia_keys_t compiled, called;
static recent_t *recents;
static int64_t now, iteration = 1, step_of_iteration;
static bool has_computed;

static bool is_first_time(glia_keys_t *keys, uint64_t key) {
  if (glia_keys_find(keys, key)) return false;
  if (keys->count < MAX_KEYS) glia_keys_add(keys, key, 1);
  return true;
}

static void end_iteration(void) {
  iteration += has_computed;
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
static void note_size(glia_shape_history_t *shapes, const sizes_t *before, const sizes_t *after) {
  if (before->count != after->count) return;
  int at = -1;
  for (int i = 0; i < after->count && !(at >= 0 && after->dimension[i] == 0); i++) {
    if (before->size[i] != after->size[i]) at = i;
  }
  if (at < 0) return;
  int dimension = after->dimension[at] + 1;
  if (dimension < shapes->dimension) return;
  if (dimension > shapes->dimension) {
    shapes->is_short_batch =
        !shapes->dimension && dimension == 1 && after->size[at] < before->size[at];
    shapes->dimension = dimension;
    shapes->least = shapes->most = before->size[at];
  }
  shapes->least = glia_min(shapes->least, after->size[at]);
  shapes->most = glia_max(shapes->most, after->size[at]);
  shapes->is_from_data &= at >= after->argument_sizes;
}

// Returns whether Trainium would compile it now.
static bool count_compilation(uint64_t key) {
  bool compiles = is_first_time(&compiled, key);
  glia_journal()->compilations += compiles;
  glia_journal_step()->compilations += compiles;
  return compiles;
}

// Returns whether the call was a change.
static bool note(glia_place_t *place, uint64_t key, const sizes_t *sizes, bool compiles) {
  glia_journal_t *journal = glia_journal();
  glia_shape_history_t *shapes = &place->shapes;
  int64_t index = place - journal->places;
  compiles = compiles && count_compilation(key);
  if (!recents) recents = glia_alloc(GLIA_JOURNAL_PLACES * sizeof *recents);
  if (!recents || index == 0) return false;

  if (step_of_iteration != journal->step_count) iteration++;
  step_of_iteration = journal->step_count;
  now++;
  recent_t *recent = &recents[index];
  bool is_first = shapes->iterations == 0;
  if (is_first) *recent = (recent_t){.first_step = journal->step_count};
  if (recent->iteration != iteration) {
    // A run of shapes that the program comes back to was a loop over layers.
    if (shapes->iterations == 1) {
      *shapes = (glia_shape_history_t){
          .iterations = 1, .is_graph = shapes->is_graph, .is_from_data = shapes->is_from_data};
    }
    recent->iteration = iteration;
    recent->calls = 0;
    shapes->iterations++;
  }
  sizes_t *kept = recent->calls < KEPT_CALLS ? &recent->by_call[recent->calls++] : NULL;
  const sizes_t *before = kept && kept->count ? kept : &recent->latest;

  bool is_new = is_first_time(&called, glia_hash_mix(key, (uint64_t)index)) && !is_first;
  // A loop that neither reads nor uploads is all one iteration, and shows as a run of new shapes.
  bool may_run = is_new && shapes->iterations == 1 && !place->site.backward && compiles;
  recent->run = may_run && differing_size(&recent->latest, sizes) >= 0 ? recent->run + 1 : 0;
  shapes->run = glia_max(shapes->run, recent->run);
  bool repeats = journal->step_count > recent->first_step ||
                 (shapes->iterations > 1 && differing_size(before, sizes) >= 0);
  bool is_change = is_new && (repeats || recent->run > 0);
  if (is_change) {
    if (repeats && recent->changed_iteration != iteration) shapes->changes++;
    recent->changed_iteration = iteration;
    shapes->recompilations += compiles;
    shapes->last_change = now;
    if (!shapes->first_change) shapes->first_change = now;
    note_size(shapes, before, sizes);
  }
  recent->latest = *sizes;
  if (kept) *kept = *sizes;
  return is_change;
}

void glia_history_note_call(const glia_traced_call_t *call, bool compiles) {
  uint64_t key = glia_call_signature(call);
  sizes_t sizes = {0};
  bool reads_device = false, writes_device = false, has_mask = false;
  for (int i = 0; i < call->tensor_count; i++) {
    const glia_traced_tensor_t *tensor = &call->tensors[i];
    bool is_result = i >= call->input_count;
    *(is_result || tensor->is_written ? &writes_device : &reads_device) |=
        glia_is_on_device(tensor);
    has_mask |= !is_result && i > 0 && tensor->view.dtype == GLIA_BOOL;
    for (int d = 0; d < tensor->view.ndim; d++) {
      if (sizes.count == MAX_SIZES) continue;
      sizes.dimension[sizes.count] = (uint8_t)d;
      sizes.size[sizes.count++] = (int32_t)glia_min(tensor->view.shape[d], INT32_MAX);
      sizes.argument_sizes += !is_result;
    }
  }
  bool is_transfer = glia_call_has(call, GLIA_TRAIT_COPY) && reads_device != writes_device;
  bool is_users_input = call->input_count == 0 && !call->site.library_file;
  if (is_transfer || is_users_input) end_iteration();
  glia_place_t *place = glia_journal_place(call->site, call->op->name);
  if (place->shapes.iterations == 0) {
    place->shapes.is_from_data = has_mask || glia_call_has(call, GLIA_TRAIT_SIZE_FROM_DATA);
  }
  note(place, key, &sizes, compiles && !is_transfer);
  place->shapes.is_input = (is_transfer && writes_device) || is_users_input;
  // Only a batch that arrives during training can be short.
  place->shapes.is_short_batch &= is_transfer && writes_device && glia_journal()->step_count > 0;
  has_computed |= !is_transfer && !is_users_input;
}

// Identities may be small numbers, like those of places, and mixing two of them would collide.
static uint64_t key_of_graph(uint64_t identity) {
  return glia_hash_mix(0, identity);
}

void glia_history_count_graph(uint64_t identity) {
  (void)count_compilation(key_of_graph(identity));
}

void glia_history_note_graph(glia_site_t site, const char *name, uint64_t identity,
                             const char *detail) {
  glia_place_t *place = glia_journal_place(site, name);
  place->shapes.is_graph = true;
  if (recents && recents[place - glia_journal()->places].iteration == iteration) iteration++;
  // The first change may only be the program warming up, so the second says more.
  if (note(place, key_of_graph(identity), &(sizes_t){0}, true) && place->shapes.changes <= 2) {
    place->shapes.detail = glia_journal_text(detail);
  }
  has_computed = true;
}

int64_t glia_history_count(const glia_shape_history_t *shapes) {
  return glia_max(shapes->changes, shapes->run) + 1;
}

bool glia_history_is_endless(const glia_shape_history_t *shapes) {
  int64_t kinds = shapes->changes + 1;
  return kinds > GLIA_MAX_BUCKETS || (kinds >= 3 && 3 * kinds > 2 * shapes->iterations) ||
         shapes->run >= LONG_RUN;
}

bool glia_history_has_short_batch(const glia_shape_history_t *shapes) {
  return shapes->is_short_batch && shapes->changes == 1;
}

int glia_history_buckets(const glia_shape_history_t *shapes, int64_t out_sizes[GLIA_MAX_BUCKETS]) {
  int64_t least = glia_max(shapes->least, 1), most = glia_max(shapes->most, least);
  int64_t kinds = glia_history_count(shapes);
  int64_t allowed = glia_max(1, glia_min(GLIA_MAX_BUCKETS, kinds / 2)), unit = 8;
  while (glia_ceil_div(most, unit) - glia_ceil_div(least, unit) >= allowed) unit *= 2;
  int count = 0;
  for (int64_t size = glia_round_up(least, unit); size - unit < most; size += unit) {
    out_sizes[count++] = size;
  }
  return count;
}
