#include "compiler/footprint.h"

#include "compiler/pass.h"

// A fused instruction holds all its members' operands at once, so the limit needs some slack.
enum { SLACK_DIVISOR = 16, SLACK_BYTES = 256 << 10 };

static void join_halves(struct glia_stretch *tree, int64_t node) {
  const struct glia_stretch *left = &tree[2 * node], *right = left + 1;
  tree[node] = (struct glia_stretch){left->growth + right->growth,
                                     glia_max(left->peak, left->growth + right->peak)};
}

// Returns the leaf.
static int64_t grow_leaf(glia_footprint_t *footprint, int64_t position, int64_t bytes) {
  struct glia_stretch *leaf = &footprint->tree[footprint->leaves + position];
  leaf->peak = leaf->growth += bytes;
  return footprint->leaves + position;
}

static void count_lifetime(glia_footprint_t *footprint, glia_lifetime_t lifetime, int sign) {
  int64_t start = grow_leaf(footprint, lifetime.first, sign * lifetime.bytes);
  int64_t end = grow_leaf(footprint, lifetime.last + 1, -sign * lifetime.bytes);
  while (start > 1) {
    join_halves(footprint->tree, start /= 2);
    join_halves(footprint->tree, end /= 2);
  }
}

bool glia_footprint_begin(glia_pass_t *pass) {
  const glia_graph_t *graph = pass->graph;
  glia_footprint_t *footprint = &pass->footprint;
  footprint->leaves = 2;
  while (footprint->leaves <= graph->instructions.count) footprint->leaves *= 2;
  footprint->tree = glia_pass_alloc(pass, 2 * footprint->leaves, sizeof *footprint->tree);
  footprint->lifetimes = glia_pass_alloc(pass, graph->buffers.count, sizeof(glia_lifetime_t));
  if (!footprint->tree || !footprint->lifetimes) return false;
  for (int64_t b = 0; b < graph->buffers.count; b++) {
    const glia_usage_t *usage = &pass->usage[b];
    if (graph->buffers.items[b].flags || usage->first_use < 0) continue;
    int64_t bytes = graph->buffers.items[b].bytes;
    footprint->lifetimes[b] = (glia_lifetime_t){usage->first_use, usage->last_use, bytes};
    grow_leaf(footprint, usage->first_use, bytes);
    grow_leaf(footprint, usage->last_use + 1, -bytes);
  }
  for (int64_t node = footprint->leaves - 1; node > 0; node--) join_halves(footprint->tree, node);
  int64_t peak = footprint->tree[1].peak;
  // Only `widen` goes past the limit, and that must not stop the passes after it.
  footprint->limit = footprint->limit ? glia_max(footprint->limit, peak)
                                      : peak + peak / SLACK_DIVISOR + SLACK_BYTES;
  return true;
}

static void set_lifetime(glia_footprint_t *footprint, int32_t buffer, glia_lifetime_t lifetime) {
  count_lifetime(footprint, footprint->lifetimes[buffer], -1);
  count_lifetime(footprint, lifetime, 1);
  footprint->lifetimes[buffer] = lifetime;
}

static void try_lifetime(glia_footprint_t *footprint, int32_t buffer, glia_lifetime_t lifetime) {
  glia_lifetime_t old = footprint->lifetimes[buffer];
  if (old.bytes == 0 || memcmp(&old, &lifetime, sizeof old) == 0) return;
  footprint->replaced[footprint->replaced_count++] = (struct glia_replaced){buffer, old};
  set_lifetime(footprint, buffer, lifetime);
}

static glia_lifetime_t reaching(glia_lifetime_t lifetime, int64_t position) {
  return (glia_lifetime_t){(int32_t)glia_min(lifetime.first, position),
                           (int32_t)glia_max(lifetime.last, position), lifetime.bytes};
}

void glia_footprint_keep(glia_pass_t *pass, int32_t buffer, int64_t position) {
  if (buffer < 0) return;
  try_lifetime(&pass->footprint, buffer, reaching(pass->footprint.lifetimes[buffer], position));
}

void glia_footprint_resize(glia_pass_t *pass, int32_t buffer, int64_t bytes) {
  if (buffer < 0) return;
  glia_lifetime_t lifetime = pass->footprint.lifetimes[buffer];
  lifetime.bytes = bytes;
  try_lifetime(&pass->footprint, buffer, lifetime);
}

void glia_footprint_keep_inputs(glia_pass_t *pass, const glia_instruction_t *instruction,
                                int64_t position) {
  for (int k = instruction->output_count; k < instruction->view_count; k++) {
    glia_footprint_keep(pass, instruction->views[k].buffer, position);
  }
}

bool glia_footprint_fits(glia_pass_t *pass) {
  glia_footprint_t *footprint = &pass->footprint;
  bool fits = footprint->tree[1].peak <= footprint->limit;
  for (int i = footprint->replaced_count - 1; i >= 0 && !fits; i--) {
    set_lifetime(footprint, footprint->replaced[i].buffer, footprint->replaced[i].lifetime);
  }
  footprint->replaced_count = 0;
  return fits;
}

static int count_uses(const glia_instruction_t *instruction, int32_t buffer) {
  int uses = 0;
  for (int k = 0; k < instruction->view_count; k++) uses += instruction->views[k].buffer == buffer;
  return uses;
}

bool glia_footprint_fits_merged(glia_pass_t *pass, int64_t earlier, int64_t later,
                                const glia_instruction_t *merged, int64_t position) {
  const glia_instruction_t *all[] = {glia_pass_instruction(pass, earlier),
                                     glia_pass_instruction(pass, later), merged};
  for (int i = 0; i < GLIA_COUNT(all); i++) {
    for (int k = 0; k < all[i]->view_count; k++) {
      int32_t b = all[i]->views[k].buffer;
      if (b < 0 || pass->footprint.lifetimes[b].bytes == 0) continue;
      const glia_usage_t *usage = &pass->usage[b];
      int replaced_uses = count_uses(all[1], b) + (earlier < later ? count_uses(all[0], b) : 0);
      bool is_operand = count_uses(merged, b) > 0;
      glia_lifetime_t lifetime = pass->footprint.lifetimes[b];
      if (replaced_uses == usage->reads + usage->writes) {
        lifetime.first = lifetime.last = (int32_t)position;
        if (!is_operand) lifetime.bytes = 0;
      } else {
        if (lifetime.last == later) lifetime.last = usage->latest_use;
        if (is_operand && lifetime.first == earlier) lifetime.first = (int32_t)position;
        if (is_operand) lifetime = reaching(lifetime, position);
      }
      lifetime.last = (int32_t)glia_max(lifetime.first, lifetime.last);
      try_lifetime(&pass->footprint, b, lifetime);
    }
  }
  return glia_footprint_fits(pass);
}
