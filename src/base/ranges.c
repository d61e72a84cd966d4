#include "base/ranges.h"

#include <string.h>

static void remove_range(glia_ranges_t *ranges, int64_t at) {
  ranges->count--;
  memmove(&ranges->items[at], &ranges->items[at + 1],
          (size_t)(ranges->count - at) * sizeof *ranges->items);
}

int64_t glia_ranges_take(glia_ranges_t *ranges, int64_t size) {
  int64_t best = -1;
  for (int64_t i = 0; i < ranges->count; i++) {
    int64_t room = ranges->items[i].size;
    if (room >= size && (best < 0 || room < ranges->items[best].size)) best = i;
    if (room == size) break;
  }
  if (best < 0) return -1;
  glia_free_range_t *range = &ranges->items[best];
  int64_t start = range->start;
  *range = (glia_free_range_t){start + size, range->size - size};
  if (range->size == 0) remove_range(ranges, best);
  return start;
}

bool glia_ranges_give(glia_ranges_t *ranges, int64_t start, int64_t size) {
  int64_t at = 0;
  for (int64_t high = ranges->count; at < high;) {
    int64_t middle = (at + high) / 2;
    if (ranges->items[middle].start < start) {
      at = middle + 1;
    } else {
      high = middle;
    }
  }
  bool joins_next = at < ranges->count && ranges->items[at].start == start + size;
  if (at > 0 && ranges->items[at - 1].start + ranges->items[at - 1].size == start) {
    ranges->items[at - 1].size += size + (joins_next ? ranges->items[at].size : 0);
    if (joins_next) remove_range(ranges, at);
  } else if (joins_next) {
    ranges->items[at] = (glia_free_range_t){start, size + ranges->items[at].size};
  } else {
    if (!GLIA_RESERVE(*ranges, 1)) return false;
    memmove(&ranges->items[at + 1], &ranges->items[at],
            (size_t)(ranges->count++ - at) * sizeof *ranges->items);
    ranges->items[at] = (glia_free_range_t){start, size};
  }
  return true;
}
