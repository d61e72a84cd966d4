#include "analysis/profile/history.h"

#include <string.h>
#include <time.h>

static glia_stack_t *retain(glia_stack_t *stack) {
  if (stack) stack->references++;
  return stack;
}

static void release(glia_stack_t *stack) {
  if (stack && --stack->references == 0) stack->destroy(stack);
}

static glia_device_history_t *find(const glia_history_t *history, int device) {
  for (int64_t d = 0; d < history->count; d++) {
    if (history->items[d].device == device) return &history->items[d];
  }
  return NULL;
}

// The rest move down only once half are dropped, so that an entry costs constant time.
static void keep_latest(glia_device_history_t *h, int64_t count) {
  while (h->entries.count - h->dropped > count) release(h->entries.items[h->dropped++].stack);
  if (h->dropped <= h->entries.count / 2) return;
  h->entries.count -= h->dropped;
  memmove(h->entries.items, h->entries.items + h->dropped,
          (size_t)h->entries.count * sizeof *h->entries.items);
  h->dropped = 0;
}

static void forget(glia_history_t *history, glia_device_history_t *h) {
  keep_latest(h, 0);
  for (int64_t b = 0; b < h->live.count; b++) release(h->live.items[b]);
  glia_free(h->entries.items);
  glia_free((void *)h->live.items);
  *h = history->items[--history->count];
}

glia_status_t glia_history_set(glia_history_t *history, int device, glia_history_stacks_t stacks,
                               int64_t max_entries) {
  glia_device_history_t *h = find(history, device);
  if (max_entries < 0) {
    if (h) forget(history, h);
    return GLIA_OK;
  }
  if (!h) {
    if (!GLIA_PUSH(*history, (glia_device_history_t){.device = device})) return GLIA_OUT_OF_MEMORY;
    h = &history->items[history->count - 1];
  }
  h->stacks = stacks;
  h->max_entries = max_entries;
  keep_latest(h, max_entries);
  return GLIA_OK;
}

bool glia_history_wants_stack(const glia_history_t *history, const glia_history_entry_t *entry) {
  const glia_device_history_t *h = find(history, entry->block.device);
  bool is_freed = entry->action == GLIA_HISTORY_FREED;
  return h && h->stacks >= (is_freed ? GLIA_STACKS_OF_ALL : GLIA_STACKS_OF_LIVE);
}

static void set_live_stack(glia_device_history_t *h, int32_t buffer, glia_stack_t *stack) {
  while (h->live.count <= buffer) {
    if (!stack || !GLIA_PUSH(h->live, NULL)) return;
  }
  release(h->live.items[buffer]);
  h->live.items[buffer] = retain(stack);
}

static int64_t wall_microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

void glia_history_add(glia_history_t *history, glia_history_entry_t entry) {
  glia_stack_t *stack = retain(entry.stack);
  glia_device_history_t *h = find(history, entry.block.device);
  if (h) {
    set_live_stack(h, entry.buffer, entry.action == GLIA_HISTORY_FREED ? NULL : stack);
    entry.microseconds = wall_microseconds();
    if (h->stacks < GLIA_STACKS_OF_ALLOCATIONS) entry.stack = NULL;
    if (GLIA_PUSH(h->entries, entry)) retain(entry.stack);
    keep_latest(h, h->max_entries);
  }
  release(stack);
}

glia_status_t glia_history_complete(const glia_history_t *history, glia_snapshot_t *snapshot) {
  for (int64_t i = 0; i < snapshot->count; i++) {
    glia_history_entry_t *entry = &snapshot->items[i];
    const glia_device_history_t *h = find(history, entry->block.device);
    if (h && entry->buffer < h->live.count) entry->stack = retain(h->live.items[entry->buffer]);
  }
  for (int64_t d = 0; d < history->count; d++) {
    const glia_device_history_t *h = &history->items[d];
    for (int64_t i = h->dropped; i < h->entries.count; i++) {
      if (!GLIA_PUSH(*snapshot, h->entries.items[i])) return GLIA_OUT_OF_MEMORY;
      retain(h->entries.items[i].stack);
    }
  }
  return GLIA_OK;
}

void glia_history_release_snapshot(glia_snapshot_t *snapshot) {
  for (int64_t i = 0; i < snapshot->count; i++) release(snapshot->items[i].stack);
  glia_free(snapshot->items);
  *snapshot = (glia_snapshot_t){0};
}
