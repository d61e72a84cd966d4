#include "compiler/space.h"

static bool continues(const glia_instruction_t *map, int outer, int inner) {
  for (int k = 0; k < map->view_count; k++) {
    const glia_view_t *view = &map->views[k];
    // Unsigned, since positions may have any strides.
    if ((uint64_t)view->stride[outer] !=
        (uint64_t)view->stride[inner] * (uint64_t)view->shape[inner]) {
      return false;
    }
  }
  return true;
}

// Keeps the `count` dimensions in `order`, and merges the neighbours that every view lets it.
static void arrange(glia_instruction_t *map, const int *order, int count) {
  bool joins[GLIA_MAX_DIMS] = {false};
  for (int d = 1; d < count; d++) joins[d] = continues(map, order[d - 1], order[d]);
  for (int k = 0; k < map->view_count; k++) {
    glia_view_t *view = &map->views[k], old = *view;
    int last = -1;
    for (int d = 0; d < count; d++) {
      if (d == 0 || !joins[d]) view->shape[++last] = 1;
      view->shape[last] *= old.shape[order[d]];
      view->stride[last] = old.stride[order[d]];
    }
    view->ndim = (uint8_t)(last + 1);
  }
}

// A dimension that the lead does not vary with goes outermost.
static int64_t rank(const glia_view_t *lead, int d) {
  return lead->stride[d] == 0 ? INT64_MAX : lead->stride[d];
}

void glia_space_follow(glia_instruction_t *map, int lead) {
  const glia_view_t *view = &map->views[lead];
  int order[GLIA_MAX_DIMS], count = 0;
  for (int d = 0; d < view->ndim; d++) {
    if (view->shape[d] == 1) continue;
    int at = count++;
    for (; at > 0 && rank(view, order[at - 1]) < rank(view, d); at--) order[at] = order[at - 1];
    order[at] = d;
  }
  arrange(map, order, count);
}

// The first view of memory among those with the most distinct elements.
static int largest_view(const glia_instruction_t *map) {
  int best = 0;
  int64_t most = 0;
  for (int k = 0; k < map->view_count; k++) {
    const glia_view_t *view = &map->views[k];
    int64_t count = view->buffer >= 0;
    for (int d = 0; d < view->ndim; d++) count *= view->stride[d] ? view->shape[d] : 1;
    if (count > most) {
      most = count;
      best = k;
    }
  }
  return best;
}

void glia_space_settle(glia_instruction_t *map) {
  glia_space_follow(map, largest_view(map));
  // Tiles span the last two dimensions. If a view runs across the last, let it run along the other.
  int ndim = map->views[0].ndim;
  for (int k = 0; k < map->view_count && ndim > 2; k++) {
    const glia_view_t *view = &map->views[k];
    if (view->buffer < 0 || view->stride[ndim - 1] <= 1) continue;
    for (int along = 0; along < ndim - 1; along++) {
      if (view->stride[along] != 1) continue;
      int order[GLIA_MAX_DIMS];
      for (int d = 0; d < ndim; d++) order[d] = d + (d >= along);
      order[ndim - 2] = along;
      order[ndim - 1] = ndim - 1;
      arrange(map, order, ndim);
      return;
    }
  }
}

bool glia_space_reshape(glia_instruction_t *map, int ndim, const int64_t *shape) {
  for (int k = 0; k < map->view_count; k++) {
    if (!glia_view_reshape(&map->views[k], ndim, shape)) return false;
  }
  return true;
}

// The coarsest shape that both shapes can be split into. Returns its dimensions, or -1.
static int common_shape(const glia_view_t *a, const glia_view_t *b, int64_t shape[GLIA_MAX_DIMS]) {
  int64_t reversed[GLIA_MAX_DIMS], a_left = 1, b_left = 1;
  int i = a->ndim, j = b->ndim, ndim = 0;
  for (;;) {
    if (a_left == 1 && i > 0) a_left = a->shape[--i];
    if (b_left == 1 && j > 0) b_left = b->shape[--j];
    if (a_left == 1 && b_left == 1) break;
    int64_t size = glia_min(a_left, b_left);
    if (size == 1 || glia_max(a_left, b_left) % size != 0 || ndim == GLIA_MAX_DIMS) return -1;
    reversed[ndim++] = size;
    a_left /= size;
    b_left /= size;
  }
  for (int d = 0; d < ndim; d++) shape[d] = reversed[ndim - 1 - d];
  return ndim;
}

bool glia_space_align(glia_instruction_t *a, int a_link, glia_instruction_t *b, int b_link) {
  glia_space_follow(a, a_link);
  glia_space_follow(b, b_link);
  int64_t shape[GLIA_MAX_DIMS];
  int ndim = common_shape(a->views, b->views, shape);
  return ndim >= 0 && glia_space_reshape(a, ndim, shape) && glia_space_reshape(b, ndim, shape) &&
         glia_view_equal(&a->views[a_link], &b->views[b_link]);
}
