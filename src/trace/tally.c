#include "trace/tally.h"

#include <string.h>

#include "base/json.h"

typedef struct glia_tally_row {
  int64_t count;
  char name[];
} row_t;

static row_t *row_of(glia_tally_t *tally, const char *name) {
  uint64_t key = glia_hash_text(0, name);
  int32_t number = glia_keys_find(&tally->numbers, key);
  if (number) return tally->rows.items[number - 1];
  size_t bytes = strlen(name) + 1;
  row_t *row = glia_arena_alloc(&tally->arena, sizeof *row + bytes);
  if (!row) return NULL;
  memcpy(row->name, name, bytes);
  if (!GLIA_PUSH(tally->rows, row)) return NULL;
  return glia_keys_add(&tally->numbers, key, (int32_t)tally->rows.count) ? row : NULL;
}

const int64_t *glia_tally_add(glia_tally_t *tally, const char *name) {
  row_t *row = row_of(tally, name);
  if (!row) return NULL;
  __atomic_store_n(&row->count, row->count + 1, __ATOMIC_RELAXED);
  return &row->count;
}

void glia_tally_clear(glia_tally_t *tally) {
  for (int64_t r = 0; r < tally->rows.count; r++) {
    __atomic_store_n(&tally->rows.items[r]->count, 0, __ATOMIC_RELAXED);
  }
}

glia_status_t glia_tally_json(const glia_tally_t *tally, char **out_json) {
  glia_text_t json = {0};
  glia_json_begin(&json, NULL, '{');
  for (int64_t r = 0; r < tally->rows.count; r++) {
    const row_t *row = tally->rows.items[r];
    if (row->count > 0) glia_json_integer(&json, row->name, row->count);
  }
  glia_json_end(&json, "}");
  return glia_text_finish(&json, out_json);
}

void glia_tally_release(glia_tally_t *tally) {
  glia_free((void *)tally->rows.items);
  glia_free(tally->numbers.slots);
  glia_arena_release(&tally->arena);
}
