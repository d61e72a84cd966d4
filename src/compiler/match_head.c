// Makes one HEAD of a product whose result only a cross-entropy reads, that loss, its gradient, and
// the products and the sum that read the gradient.
//
//   logits <- x @ w + bias
//   picked <- CROSS_ENTROPY(logits, target)
//   ...                                         the loss from picked; grad_picked
//   grad <- CROSS_ENTROPY_BACKWARD(logits, target, grad_picked)
//   grad_x <- grad @ w^T,  grad_w <- x^T @ grad,  grad_bias <- the sum of grad's rows
//
// The HEAD takes the place of the loss's gradient, since it needs grad_picked, and the maps that
// make the loss from `picked` move behind it.
//
// That cannot be done if grad_picked depends on those maps, if something else needs the logits, or
// if the forward pass was in an earlier program. The HEAD then replaces only the last two lines.
#include "compiler/identity.h"
#include "compiler/pass.h"

enum { MOST_MOVED = 32, MOST_IDENTITIES = 3 };

// A chunk has half the rows, within these limits. Each packs all of w again, which takes as long as
// multiplying about 8 more rows. A narrow chunk has more rows, so as to be worth its barriers.
enum { LEAST_CHUNK_ROWS = 256, MOST_CHUNK_ROWS = 512 };
enum { LEAST_CHUNK_LOGITS = 1 << 18, MOST_NARROW_ROWS = 4096 };

typedef struct match {
  glia_pass_t *pass;
  glia_view_t views[GLIA_HEAD_VIEWS];
  // [R, W]. The buffer of `logits` becomes the scratch; without a forward pass it is grad's first.
  glia_view_t logits, grad;
  // Positions. A part that is missing has the position of the nearest that is there.
  int64_t product, forward, backward, last;
  int64_t readers[GLIA_HEAD_GRADIENTS];  // that compute the gradients; 0 for none
  int64_t identities[MOST_IDENTITIES], moved[MOST_MOVED];
  int identity_count, moved_count;
} match_t;

// ---- Views and instructions ----

static bool reads(const glia_instruction_t *instruction, int32_t buffer) {
  for (int k = instruction->output_count; k < instruction->view_count; k++) {
    if (buffer >= 0 && instruction->views[k].buffer == buffer) return true;
  }
  return false;
}

static bool writes(const glia_instruction_t *instruction, int32_t buffer) {
  for (int k = 0; k < instruction->output_count; k++) {
    if (buffer >= 0 && instruction->views[k].buffer == buffer) return true;
  }
  return false;
}

// The position of the first instruction after `position` that reads the buffer, or -1.
static int64_t next_reader(const glia_pass_t *pass, int32_t buffer, int64_t position) {
  int64_t end = glia_min(position + GLIA_SEARCH_DISTANCE, pass->graph->instructions.count);
  while (++position < end) {
    if (reads(glia_pass_instruction(pass, position), buffer)) return position;
  }
  return -1;
}

// The view at index 0 of its first dimension.
static glia_view_t first_of(glia_view_t view) {
  if (view.buffer < 0) return view;
  view.ndim--;
  for (int d = 0; d < view.ndim; d++) {
    view.shape[d] = view.shape[d + 1];
    view.stride[d] = view.stride[d + 1];
  }
  view.shape[view.ndim] = view.stride[view.ndim] = 0;
  return view;
}

static glia_view_t transposed(glia_view_t matrix) {
  glia_view_permute(&matrix, (int[]){1, 0});
  return matrix;
}

static bool equal(glia_view_t a, glia_view_t b) {
  return glia_view_equal(&a, &b);
}

static bool is_single_product(const glia_instruction_t *instruction) {
  return instruction->opcode == GLIA_OP_MATMUL && instruction->views[0].shape[0] == 1 &&
         !glia_is_host_product(instruction);
}

// ---- Finding the parts ----

// A compiled graph may convert the logits for its caller in an epilogue.
static bool epilogue_is_dead(const glia_pass_t *pass, const glia_instruction_t *product) {
  for (int n = 0; n < product->node_count; n++) {
    const glia_node_t *node = &product->nodes[n];
    if (node->kind != GLIA_NODE_STORE) continue;
    int32_t buffer = product->views[node->ref].buffer;
    if (!glia_pass_is_value(pass, buffer) || pass->usage[buffer].reads > 0) return false;
  }
  return true;
}

static bool find_product(match_t *m) {
  const glia_pass_t *pass = m->pass;
  if (!glia_pass_is_value(pass, m->logits.buffer)) return false;
  m->product = glia_pass_find_writer(pass, m->logits.buffer, m->forward);
  if (m->product < 0) return false;
  const glia_instruction_t *product = glia_pass_instruction(pass, m->product);
  if (!is_single_product(product) || !equal(first_of(product->views[0]), m->logits) ||
      !epilogue_is_dead(pass, product)) {
    return false;
  }
  glia_view_t x = first_of(glia_inputs(product)[GLIA_MATMUL_A]);
  glia_view_t w = first_of(glia_inputs(product)[GLIA_MATMUL_B]);
  glia_view_t bias = first_of(glia_inputs(product)[GLIA_MATMUL_BIAS]);
  m->views[GLIA_HEAD_X] = x;
  m->views[GLIA_HEAD_W] = w;
  m->views[GLIA_HEAD_BIAS] = first_of(bias);
  return bias.buffer < 0 || bias.stride[0] == 0;
}

static bool equal_but_for_buffer(glia_view_t a, glia_view_t b) {
  a.buffer = b.buffer;
  return equal(a, b);
}

// Each direction checks the labels into a target of its own, unless `share` has joined the two.
static bool is_same_target(const match_t *m, glia_view_t again) {
  const glia_pass_t *pass = m->pass;
  glia_view_t target = m->views[GLIA_HEAD_TARGET];
  if (equal(target, again)) return true;
  int64_t first = glia_pass_find_writer(pass, target.buffer, m->forward);
  int64_t second = glia_pass_find_writer(pass, again.buffer, m->backward);
  if (first < 0 || second < first || !equal_but_for_buffer(target, again) ||
      !glia_pass_is_value(pass, target.buffer) || !glia_pass_is_value(pass, again.buffer)) {
    return false;
  }
  const glia_instruction_t *a = glia_pass_instruction(pass, first);
  const glia_instruction_t *b = glia_pass_instruction(pass, second);
  if (a->opcode != GLIA_OP_CHECK || b->opcode != GLIA_OP_CHECK ||
      !equal_but_for_buffer(a->views[0], b->views[0]) || !equal(a->views[1], b->views[1])) {
    return false;
  }
  for (int i = 0; i < GLIA_CHECK_TEXT; i++) {
    if (a->attributes[i].integer != b->attributes[i].integer) return false;
  }
  for (int64_t i = first; i < second; i++) {
    if (writes(glia_pass_instruction(pass, i), a->views[1].buffer)) return false;
  }
  return true;
}

static bool find_backward(match_t *m) {
  glia_pass_t *pass = m->pass;
  const glia_view_t *normalizer = &glia_pass_instruction(pass, m->forward)->views[1];
  if (!glia_pass_is_value(pass, normalizer->buffer)) return false;
  int32_t backwards = pass->usage[normalizer->buffer].reads;
  if (backwards > 1 || pass->usage[m->logits.buffer].reads != 1 + backwards) return false;
  if (backwards == 0) return true;
  m->backward = next_reader(pass, normalizer->buffer, m->forward);
  if (m->backward < 0) return false;
  const glia_instruction_t *backward = glia_pass_instruction(pass, m->backward);
  if (backward->opcode != GLIA_OP_CROSS_ENTROPY_BACKWARD || !equal(backward->views[1], m->logits) ||
      !is_same_target(m, backward->views[2])) {
    return false;
  }
  m->grad = backward->views[0];
  m->views[GLIA_HEAD_GRAD_PICKED] = backward->views[3];
  return true;
}

static bool set_gradient(match_t *m, int operand, glia_view_t view, int64_t position) {
  if (m->views[operand].buffer >= 0) return false;
  m->views[operand] = view;
  m->readers[operand - GLIA_HEAD_GRAD_X] = position;
  return true;
}

// A factor must be that of the forward pass, if there is one.
static bool set_factor(match_t *m, int operand, glia_view_t view) {
  if (m->views[operand].buffer < 0) m->views[operand] = view;
  return equal(m->views[operand], view);
}

static bool match_product(match_t *m, int64_t position) {
  const glia_instruction_t *product = glia_pass_instruction(m->pass, position);
  const glia_view_t *inputs = glia_inputs(product);
  glia_view_t c = first_of(product->views[0]);
  glia_view_t a = first_of(inputs[GLIA_MATMUL_A]), b = first_of(inputs[GLIA_MATMUL_B]);
  if (inputs[GLIA_MATMUL_BIAS].buffer >= 0) return false;
  if (equal(a, m->grad)) {
    return set_factor(m, GLIA_HEAD_W, transposed(b)) &&
           set_gradient(m, GLIA_HEAD_GRAD_X, c, position);
  }
  if (equal(a, transposed(m->grad))) {
    return set_factor(m, GLIA_HEAD_X, b) &&
           set_gradient(m, GLIA_HEAD_GRAD_W, transposed(c), position);
  }
  return equal(b, m->grad) && set_factor(m, GLIA_HEAD_X, transposed(a)) &&
         set_gradient(m, GLIA_HEAD_GRAD_W, c, position);
}

static bool match_sum(match_t *m, int64_t position) {
  const glia_instruction_t *map = glia_pass_instruction(m->pass, position);
  const glia_node_t *sum = glia_find_reduction(map);
  if (map->opcode != GLIA_OP_MAP || !sum || map->node_count != 2 || map->view_count != 2) {
    return false;
  }
  const glia_view_t *total = &map->views[0];
  return sum->function == GLIA_FN_ADD && equal(map->views[1], m->grad) && total->stride[0] == 0 &&
         total->stride[1] != 0 && set_gradient(m, GLIA_HEAD_GRAD_BIAS, first_of(*total), position);
}

// Follows the gradient through maps that only hand it on. Returns where it is last written.
static int64_t skip_identities(match_t *m) {
  glia_pass_t *pass = m->pass;
  int64_t writer = m->backward;
  while (m->identity_count < MOST_IDENTITIES && glia_pass_is_value(pass, m->grad.buffer) &&
         pass->usage[m->grad.buffer].reads == 1 && glia_view_is_contiguous(&m->grad)) {
    int64_t position = next_reader(pass, m->grad.buffer, writer);
    if (position < 0 || !glia_pass_is_identity(pass, position, m->grad.buffer)) break;
    const glia_view_t *copy = glia_pass_instruction(pass, position)->views;
    // The HEAD rounds the gradient only to the logits' type.
    if (m->grad.offset != 0 || glia_view_count(copy) != glia_view_count(&m->grad) ||
        (m->grad.dtype != GLIA_F32 && m->grad.dtype != copy->dtype)) {
      break;
    }
    m->grad.buffer = copy->buffer;
    m->grad.dtype = copy->dtype;
    writer = m->identities[m->identity_count++] = position;
  }
  return writer;
}

static bool find_readers(match_t *m) {
  const glia_pass_t *pass = m->pass;
  m->last = m->backward;
  if (m->grad.buffer < 0) return true;
  m->last = skip_identities(m);
  if (m->views[GLIA_HEAD_SCORES].buffer >= 0) m->logits.dtype = m->grad.dtype;
  if (!glia_pass_is_value(pass, m->grad.buffer) || m->grad.dtype != m->logits.dtype) return false;
  for (int32_t left = pass->usage[m->grad.buffer].reads; left > 0; left--) {
    m->last = next_reader(pass, m->grad.buffer, m->last);
    if (m->last < 0) return false;
    bool is_product = is_single_product(glia_pass_instruction(pass, m->last));
    if (!(is_product ? match_product(m, m->last) : match_sum(m, m->last))) return false;
  }
  return true;
}

// The K of x[R, K] and w[K, W], or 0 if there is neither.
static int64_t depth_of(const match_t *m) {
  const glia_view_t *x = &m->views[GLIA_HEAD_X], *w = &m->views[GLIA_HEAD_W];
  return x->buffer >= 0 ? x->shape[1] : w->shape[0];
}

static bool suits_kernel(const match_t *m) {
  const int of_one_type[] = {GLIA_HEAD_X, GLIA_HEAD_W, GLIA_HEAD_GRAD_X, GLIA_HEAD_GRAD_W};
  for (int i = 0; i < GLIA_COUNT(of_one_type); i++) {
    const glia_view_t *view = &m->views[of_one_type[i]];
    if (view->buffer >= 0 && view->dtype != m->logits.dtype) return false;
  }
  const glia_view_t *x = &m->views[GLIA_HEAD_X], *w = &m->views[GLIA_HEAD_W];
  int64_t depth = depth_of(m);
  // With fewer classes than x has columns, gathering x would cost more than the logits do.
  return depth > 0 && depth <= m->logits.shape[1] && (x->buffer < 0 || x->stride[1] == 1) &&
         (w->buffer < 0 || w->shape[0] == depth);
}

// ---- Whether they can run at one place ----

// Nothing may change an input while the parts read it, or use a gradient before its own part does.
static bool operands_stay(const match_t *m) {
  for (int64_t i = m->product; i <= m->last; i++) {
    const glia_instruction_t *instruction = glia_pass_instruction(m->pass, i);
    for (int k = GLIA_HEAD_X; k <= GLIA_HEAD_BIAS; k++) {
      if (writes(instruction, m->views[k].buffer)) return false;
    }
    if (i > m->forward && writes(instruction, m->views[GLIA_HEAD_TARGET].buffer)) return false;
    for (int g = 0; g < GLIA_HEAD_GRADIENTS && i >= m->backward; g++) {
      int32_t buffer = m->views[GLIA_HEAD_GRAD_X + g].buffer;
      if (i < m->readers[g] && (reads(instruction, buffer) || writes(instruction, buffer))) {
        return false;
      }
    }
  }
  return true;
}

// Whether `later` must stay behind `earlier`.
static bool depends(const glia_instruction_t *later, const glia_instruction_t *earlier) {
  for (int k = 0; k < earlier->view_count; k++) {
    int32_t buffer = earlier->views[k].buffer;
    if (writes(later, buffer) || (k < earlier->output_count && reads(later, buffer))) return true;
  }
  return false;
}

static bool depends_on_moved(const match_t *m, const glia_instruction_t *instruction) {
  for (int i = 0; i < m->moved_count; i++) {
    if (depends(instruction, glia_pass_instruction(m->pass, m->moved[i]))) return true;
  }
  return false;
}

// Lists what must move behind the HEAD, since it needs `picked`.
static bool find_moved(match_t *m, const glia_instruction_t *head) {
  int32_t picked = m->views[GLIA_HEAD_PICKED].buffer;
  if (picked < 0) return true;
  if (!glia_pass_is_value(m->pass, picked)) return false;
  for (int64_t i = m->forward + 1; i < m->backward; i++) {
    const glia_instruction_t *instruction = glia_pass_instruction(m->pass, i);
    if (!reads(instruction, picked) && !depends_on_moved(m, instruction)) continue;
    if (instruction->opcode != GLIA_OP_MAP || m->moved_count == MOST_MOVED) return false;
    m->moved[m->moved_count++] = i;
  }
  glia_instruction_t rest = *head;  // all but `picked`, which the moved maps do wait for
  rest.views++;
  rest.view_count--;
  rest.output_count--;
  return m->views[GLIA_HEAD_GRAD_PICKED].buffer != picked && !depends_on_moved(m, &rest);
}

// ---- Memory ----

// Puts a scratch matrix into the logits' buffer, after the first `*bytes`.
static glia_view_t take_scratch(const match_t *m, glia_dtype_t dtype, int64_t rows, int64_t columns,
                                int64_t *bytes) {
  glia_view_t view = glia_view_contiguous(m->logits.buffer, dtype, 2, (int64_t[]){rows, columns});
  view.offset = *bytes / glia_dtype_size(dtype);
  *bytes = glia_round_up(glia_view_end(&view), GLIA_CACHE_LINE);
  return view;
}

// Returns the bytes that the scratch matrices take.
static int64_t lay_out_scratch(match_t *m) {
  int64_t rows = m->logits.shape[0], width = m->logits.shape[1], bytes = 0;
  int64_t depth = depth_of(m);
  int64_t chunk = glia_min(glia_max(glia_ceil_div(rows, 2), LEAST_CHUNK_ROWS), MOST_CHUNK_ROWS);
  chunk = glia_min(glia_max(chunk, glia_min(LEAST_CHUNK_LOGITS / width, MOST_NARROW_ROWS)), rows);
  const glia_view_t *grad_w = &m->views[GLIA_HEAD_GRAD_W];
  if (grad_w->buffer >= 0 && grad_w->dtype != GLIA_F32) {
    // Several chunks must sum it in float32, which takes as much as 2 * depth rows of logits.
    if (chunk + 2 * depth >= rows) {
      chunk = rows;
    } else if (glia_head_is_transposed(grad_w)) {
      m->views[GLIA_HEAD_SUMS] = transposed(take_scratch(m, GLIA_F32, width, depth, &bytes));
    } else {
      m->views[GLIA_HEAD_SUMS] = take_scratch(m, GLIA_F32, depth, width, &bytes);
    }
  }
  m->views[GLIA_HEAD_LOGITS] = take_scratch(m, m->logits.dtype, chunk, width, &bytes);
  m->views[GLIA_HEAD_GATHERED] = take_scratch(m, m->logits.dtype, chunk, depth, &bytes);
  return bytes;
}

// The operands of the moved maps are counted with the scratch, which lives as long as they may.
static bool fits(const match_t *m, int64_t bytes) {
  glia_pass_t *pass = m->pass;
  for (int i = 0; i < m->moved_count; i++) {
    const glia_instruction_t *map = glia_pass_instruction(pass, m->moved[i]);
    for (int k = 0; k < map->view_count; k++) {
      if (map->views[k].buffer >= 0) bytes += pass->footprint.lifetimes[map->views[k].buffer].bytes;
    }
  }
  for (int k = 0; k < GLIA_HEAD_VIEWS; k++) {
    glia_footprint_keep(pass, m->views[k].buffer, m->backward);
  }
  for (int i = -1; i < m->identity_count && m->grad.buffer >= 0; i++) {
    int64_t writer = i < 0 ? m->backward : m->identities[i];
    int32_t buffer = glia_pass_instruction(pass, writer)->views[0].buffer;
    if (buffer != m->logits.buffer) glia_footprint_resize(pass, buffer, 0);
  }
  glia_footprint_resize(pass, m->logits.buffer, bytes);
  return glia_footprint_fits(pass);
}

// ---- Rewriting ----

// Moves the instruction at `from` to `to`, and those between them up by one.
static void move_down(glia_pass_t *pass, int64_t from, int64_t to) {
  glia_instruction_t *first = glia_pass_instruction(pass, from), moved = *first;
  memmove(first, first + 1, (size_t)(to - from) * sizeof *first);
  *glia_pass_instruction(pass, to) = moved;
}

static void rewrite(const match_t *m, const glia_instruction_t *head) {
  glia_pass_t *pass = m->pass;
  for (int g = 0; g < GLIA_HEAD_GRADIENTS; g++) {
    if (!m->readers[g]) continue;
    const glia_instruction_t *reader = glia_pass_instruction(pass, m->readers[g]);
    if (reader->opcode == GLIA_OP_MATMUL && reader->node_count > 0) {
      glia_pass_detach_epilogue(pass, m->readers[g]);
    } else {
      glia_pass_remove(pass, m->readers[g]);
    }
  }
  for (int i = 0; i < m->identity_count; i++) glia_pass_remove(pass, m->identities[i]);
  glia_pass_remove(pass, m->product);
  glia_pass_remove(pass, m->forward);
  glia_pass_replace(pass, m->backward, head);
  for (int i = 0; i < m->moved_count; i++) move_down(pass, m->moved[i] - i, m->backward);
}

// Of the instruction at `position`.
static match_t begin_match(glia_pass_t *pass, int64_t position) {
  match_t m = {pass, .grad = GLIA_NO_VIEW, .product = position, .forward = position,
               .backward = position};
  for (int k = 0; k < GLIA_HEAD_VIEWS; k++) m.views[k] = GLIA_NO_VIEW;
  return m;
}

// It trades accuracy only if all its products may.
static int64_t method_of(const match_t *m) {
  for (int g = -1; g < GLIA_HEAD_GRADIENTS; g++) {
    if (g >= 0 && !m->readers[g]) continue;
    const glia_instruction_t *part =
        glia_pass_instruction(m->pass, g < 0 ? m->product : m->readers[g]);
    if (part->opcode == GLIA_OP_MATMUL && part->attributes[0].integer == GLIA_PRODUCT_ACCURATE)
      return GLIA_PRODUCT_ACCURATE;
  }
  return GLIA_PRODUCT_MAY_TRADE_ACCURACY;
}

static void finish_match(match_t *m) {
  if (!find_readers(m) || !suits_kernel(m) || !operands_stay(m)) return;
  glia_instruction_t head = {.opcode = GLIA_OP_HEAD,
                             .output_count = GLIA_HEAD_X,
                             .view_count = GLIA_HEAD_VIEWS,
                             .origin = glia_pass_instruction(m->pass, m->forward)->origin,
                             .views = m->views,
                             .attribute_count = 1,
                             .attributes = &(glia_number_t){method_of(m)}};
  int64_t bytes = lay_out_scratch(m);
  if (!find_moved(m, &head) || !fits(m, bytes)) return;
  m->pass->graph->buffers.items[m->logits.buffer].bytes = bytes;
  rewrite(m, &head);
}

static void match_from_loss(glia_pass_t *pass, int64_t position) {
  const glia_view_t *views = glia_pass_instruction(pass, position)->views;
  match_t m = begin_match(pass, position);
  m.views[GLIA_HEAD_PICKED] = views[0];
  m.logits = views[2];
  m.views[GLIA_HEAD_TARGET] = views[3];
  if (find_product(&m) && find_backward(&m)) finish_match(&m);
}

static void match_from_gradient(glia_pass_t *pass, int64_t position) {
  const glia_view_t *views = glia_pass_instruction(pass, position)->views;
  match_t m = begin_match(pass, position);
  m.logits = m.grad = views[0];
  m.views[GLIA_HEAD_SCORES] = views[1];
  m.views[GLIA_HEAD_TARGET] = views[2];
  m.views[GLIA_HEAD_GRAD_PICKED] = views[3];
  m.views[GLIA_HEAD_NORMALIZER] = views[4];
  finish_match(&m);
}

void glia_pass_match_head(glia_pass_t *pass) {
  for (int64_t i = 0; i < pass->graph->instructions.count && !pass->graph->out_of_memory; i++) {
    glia_opcode_t opcode = glia_pass_instruction(pass, i)->opcode;
    if (opcode == GLIA_OP_CROSS_ENTROPY) match_from_loss(pass, i);
    if (opcode == GLIA_OP_CROSS_ENTROPY_BACKWARD) match_from_gradient(pass, i);
  }
}
