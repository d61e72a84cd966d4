// Each check returns the rule that is broken, or NULL.
#include "graph/verify.h"

#include <inttypes.h>

#include "base/mask_tiles.h"
#include "graph/table.h"

#define REQUIRE(condition, rule)   \
  do {                             \
    if (!(condition)) return rule; \
  } while (0)

#define CHECK(call)              \
  do {                           \
    const char *broken = (call); \
    if (broken) return broken;   \
  } while (0)

// The number of positions, or -1 if a size is negative or there are too many.
static int64_t checked_count(const glia_view_t *view) {
  int64_t count = 1;
  bool empty = false;
  for (int d = 0; d < view->ndim; d++) {
    empty |= view->shape[d] == 0;
    if (view->shape[d] < 0 || __builtin_mul_overflow(count, glia_max(view->shape[d], 1), &count)) {
      return -1;
    }
  }
  if (empty) return 0;
  return count <= GLIA_MAX_EXTENT ? count : -1;
}

bool glia_view_fits(const glia_view_t *view, int64_t bytes) {
  int64_t count = checked_count(view), last = view->offset;
  if (count < 0 || last < 0 || last > GLIA_MAX_EXTENT) return false;
  for (int d = 0; d < view->ndim && count > 0; d++) {
    int64_t reach;
    if (view->stride[d] < 0 || view->stride[d] > GLIA_MAX_EXTENT ||
        __builtin_mul_overflow(view->shape[d] - 1, view->stride[d], &reach) ||
        reach > GLIA_MAX_EXTENT) {
      return false;
    }
    last += reach;
  }
  return count == 0 || (last + 1) * glia_dtype_size(view->dtype) <= bytes;
}

static const char *check_view(const glia_graph_t *graph, const glia_instruction_t *instruction,
                              int k) {
  const glia_view_t *view = &instruction->views[k];
  REQUIRE(view->ndim <= GLIA_MAX_DIMS && view->dtype < GLIA_DTYPE_COUNT, "a view is malformed");
  if (view->buffer == GLIA_ABSENT) return NULL;
  REQUIRE(checked_count(view) >= (instruction->opcode != GLIA_OP_HOST_CALL),
          "a view has no elements, or too many");
  if (view->buffer == GLIA_POSITIONS) {
    REQUIRE(
        instruction->node_count > 0 && k >= instruction->output_count && view->dtype == GLIA_I64,
        "positions are an int64 input of a body");
    return NULL;
  }
  REQUIRE(view->buffer >= 0 && view->buffer < graph->buffers.count, "no such buffer");
  REQUIRE(glia_view_fits(view, graph->buffers.items[view->buffer].bytes),
          "a view reaches outside its buffer");
  return NULL;
}

// What the letters of a signature (table.h) have been found to stand for. 0 is "not yet".
typedef struct letters {
  int64_t size[26];
  int dtype;  // plus one
} letters_t;

static bool type_matches(letters_t *letters, char type, glia_dtype_t dtype) {
  if (type == 's') return dtype == GLIA_F32;
  if (type == 'i') return dtype == GLIA_I64;
  if (type != 'a' && glia_dtype_lane(dtype) != GLIA_F32) return false;
  if (type == 'f') return true;
  if (!letters->dtype) letters->dtype = (int)dtype + 1;
  return letters->dtype == (int)dtype + 1;
}

static const char *check_operand(letters_t *letters, const char *text, const glia_view_t *view) {
  bool optional = *text == '?';
  if (view->buffer == GLIA_ABSENT) return optional ? NULL : "an operand is missing";
  text += optional;
  REQUIRE(view->buffer >= 0, "an operand is not in memory");
  REQUIRE(type_matches(letters, *text, view->dtype), "an operand has the wrong type");
  text += 2;
  int ndim = (int)strcspn(text, "! ");
  REQUIRE(view->ndim == ndim, "an operand has the wrong number of dimensions");
  for (int d = 0; d < ndim; d++) {
    int64_t digit = text[d] - '0', *size = text[d] >= 'A' ? &letters->size[text[d] - 'A'] : &digit;
    if (!*size) *size = view->shape[d];
    REQUIRE(*size == view->shape[d], "the operands' shapes disagree");
  }
  REQUIRE(text[ndim] != '!' || view->shape[ndim - 1] == 1 || view->stride[ndim - 1] == 1,
          "an operand's last dimension is not contiguous");
  return NULL;
}

// An instruction with a body may have further outputs and inputs after those of its signature.
static const char *check_signature(const glia_instruction_t *instruction) {
  const glia_opcode_info_t *info = &glia_opcodes[instruction->opcode];
  letters_t letters = {0};
  int listed = 0;
  REQUIRE(instruction->output_count >= info->output_count, "too few outputs");
  for (const char *text = info->operands; *text; listed++) {
    int k =
        listed + (listed < info->output_count ? 0 : instruction->output_count - info->output_count);
    REQUIRE(k < instruction->view_count, "too few operands");
    CHECK(check_operand(&letters, text, &instruction->views[k]));
    text += strcspn(text, " ");
    text += *text == ' ';
  }
  REQUIRE(instruction->node_count > 0 || listed == instruction->view_count, "too many operands");
  return NULL;
}

static const char *check_apply(const glia_node_t *nodes, const glia_node_t *node) {
  const glia_function_info_t *info = &glia_functions[node->function];
  glia_dtype_t lane = glia_dtype_lane(nodes[node->arg[0]].dtype);
  REQUIRE(info->lanes >> lane & 1, "a function does not run on this type");
  for (int a = 1; a < info->arity; a++) {
    bool condition = info->signature == GLIA_SIGNATURE_SELECT && a == 2;
    REQUIRE(glia_dtype_lane(nodes[node->arg[a]].dtype) == (condition ? GLIA_BOOL : lane),
            "a function's arguments differ in type");
  }
  REQUIRE(node->dtype == glia_function_result(node->function, lane), "a result has the wrong type");
  return NULL;
}

static const char *check_write(const glia_instruction_t *instruction, const glia_node_t *node) {
  glia_dtype_t lane = glia_dtype_lane(node->dtype);
  REQUIRE(node->ref < instruction->output_count, "a body writes an input");
  REQUIRE(glia_dtype_lane(instruction->nodes[node->arg[0]].dtype) == lane,
          "a stored value has the wrong type");
  if (node->kind == GLIA_NODE_STORE) {
    REQUIRE(!glia_view_may_overlap_itself(&instruction->views[node->ref]),
            "an output overlaps itself");
    return NULL;
  }
  glia_function_t function = node->function;
  REQUIRE(instruction->opcode == GLIA_OP_MAP && node == glia_find_reduction(instruction),
          "only a map may reduce, and only once");
  REQUIRE((function == GLIA_FN_ADD || function == GLIA_FN_MUL || function == GLIA_FN_MAX ||
           function == GLIA_FN_MIN) &&
              glia_functions[function].lanes >> lane & 1,
          "no such reduction");
  return NULL;
}

static const char *check_node(const glia_graph_t *graph, const glia_instruction_t *instruction,
                              int n) {
  const glia_node_t *node = &instruction->nodes[n];
  REQUIRE(node->kind < GLIA_NODE_KIND_COUNT && node->dtype < GLIA_DTYPE_COUNT &&
              node->function < GLIA_FN_COUNT && node->ref >= 0,
          "a node is malformed");
  for (int a = 0; a < glia_node_arity(node); a++) {
    REQUIRE(node->arg[a] < n && !glia_node_writes(&instruction->nodes[node->arg[a]]),
            "an argument is not an earlier value");
  }
  if (node->kind == GLIA_NODE_CAST) return NULL;
  if (node->kind == GLIA_NODE_APPLY) return check_apply(instruction->nodes, node);
  if (node->kind == GLIA_NODE_SCALAR) {
    REQUIRE(node->ref < graph->scalars.count, "no such scalar");
    REQUIRE(node->dtype < GLIA_LANE_COUNT, "a scalar is not of a lane type");
    return NULL;
  }
  REQUIRE(node->ref < instruction->view_count, "no such view");
  const glia_view_t *view = &instruction->views[node->ref];
  REQUIRE(view->buffer != GLIA_ABSENT && view->dtype == node->dtype &&
              glia_view_same_shape(view, &instruction->views[0]),
          "a body's view has the wrong type or shape");
  if (node->kind != GLIA_NODE_LOAD) return check_write(instruction, node);
  REQUIRE(node->ref >= instruction->output_count ||
              (instruction->opcode == GLIA_OP_MATMUL && node->ref == 0),
          "a body loads an output");
  return NULL;
}

// The outputs from `first_written` on must each be written once.
static const char *check_body(const glia_graph_t *graph, const glia_instruction_t *instruction,
                              int first_written) {
  REQUIRE(instruction->output_count > 0 && instruction->view_count <= GLIA_MAX_MAP_VIEWS &&
              instruction->node_count <= GLIA_MAX_NODES,
          "a body is too large, or writes nothing");
  int writes[GLIA_MAX_MAP_VIEWS] = {0};
  for (int n = 0; n < instruction->node_count; n++) {
    CHECK(check_node(graph, instruction, n));
    if (glia_node_writes(&instruction->nodes[n])) writes[instruction->nodes[n].ref]++;
  }
  for (int k = 0; k < instruction->output_count; k++) {
    REQUIRE(writes[k] <= 1 && writes[k] >= (k >= first_written), "an output is not written once");
  }
  return NULL;
}

static const char *check_map(const glia_graph_t *graph, const glia_instruction_t *map) {
  CHECK(check_body(graph, map, 0));
  for (int k = 0; k < map->view_count; k++) {
    REQUIRE(map->views[k].buffer != GLIA_ABSENT && glia_view_same_shape(&map->views[k], map->views),
            "the views' shapes differ");
  }
  return NULL;
}

static const char *check_adamw(const glia_graph_t *graph, const glia_instruction_t *update) {
  REQUIRE(update->output_count == GLIA_ADAMW_OUTPUTS, "wrong number of outputs");
  CHECK(check_body(graph, update, GLIA_ADAMW_OUTPUTS));
  bool uniform[GLIA_MAX_NODES];
  glia_find_uniform_nodes(update, uniform);
  for (int n = 0; n < update->node_count; n++) REQUIRE(uniform[n], "a coefficient varies");
  for (int a = 0; a < GLIA_ADAMW_COEFFICIENTS; a++) {
    int64_t n = update->attributes[a].integer;
    REQUIRE(n == -1 || (n >= 0 && n < update->node_count &&
                        glia_dtype_lane(update->nodes[n].dtype) == GLIA_F32),
            "a coefficient is not a float node");
  }
  return NULL;
}

static const char *check_attention(const glia_instruction_t *attention) {
  const glia_view_t *in = glia_inputs(attention);
  double dropout = attention->attributes[1].real;
  REQUIRE(in[0].shape[1] % in[1].shape[1] == 0, "the key heads do not divide the query heads");
  REQUIRE(dropout >= 0 && dropout < 1, "dropout is outside [0, 1)");
  REQUIRE(dropout == 0 || (in[4].buffer >= 0 && in[5].buffer >= 0), "dropout has no seed");
  const glia_view_t *table = &in[6], *tiles = &in[7];
  REQUIRE(table->buffer < 0 ? tiles->buffer < 0 : in[3].buffer < 0,
          "tiles need a table, and exclude a mask");
  for (int side = 0; side < 2 && table->buffer >= 0; side++) {
    int64_t length = in[side].shape[2];
    REQUIRE(table->shape[2 + side] == glia_ceil_div(length, GLIA_MASK_TILE) &&
                (tiles->buffer < 0 || tiles->shape[1 + side] >= glia_min(length, GLIA_MASK_TILE)),
            "the tiles do not cover the scores");
  }
  return NULL;
}

static const char *check_grouped_matmul(const glia_instruction_t *product) {
  int64_t shared = product->attributes[0].integer;
  const glia_view_t *c = product->views;
  REQUIRE(shared >= GLIA_GROUPED_ROWS && shared <= GLIA_GROUPED_DEPTH, "no such dimension");
  REQUIRE(shared == GLIA_GROUPED_DEPTH || c->shape[0] == 1 || c->stride[0] == 0,
          "the groups do not share their result");
  return NULL;
}

static const char *check_head(const glia_instruction_t *head) {
  const glia_view_t *v = head->views, *grad_w = &v[GLIA_HEAD_GRAD_W], *sums = &v[GLIA_HEAD_SUMS];
  int64_t rows = v[GLIA_HEAD_TARGET].shape[0], chunk_rows = v[GLIA_HEAD_LOGITS].shape[0];
  REQUIRE(chunk_rows <= rows, "a chunk has more rows than there are");
  bool runs_forward = v[GLIA_HEAD_PICKED].buffer >= 0;
  REQUIRE(runs_forward == (v[GLIA_HEAD_SCORES].buffer < 0),
          "it needs scores or a result, not both");
  REQUIRE((v[GLIA_HEAD_X].buffer >= 0 || (!runs_forward && grad_w->buffer < 0)) &&
              (v[GLIA_HEAD_W].buffer >= 0 || (!runs_forward && v[GLIA_HEAD_GRAD_X].buffer < 0)),
          "a factor is missing");
  for (int k = GLIA_HEAD_GRAD_X; k <= GLIA_HEAD_GRAD_BIAS; k++) {
    REQUIRE(v[k].buffer < 0 || v[GLIA_HEAD_GRAD_PICKED].buffer >= 0, "a gradient has no source");
  }
  if (grad_w->buffer < 0) return NULL;
  int last = !glia_head_is_transposed(grad_w);
  REQUIRE(grad_w->shape[last] == 1 ||
              (grad_w->stride[last] == 1 && (sums->buffer < 0 || sums->stride[last] == 1)),
          "the weights' gradient is not contiguous");
  REQUIRE(grad_w->dtype == GLIA_F32 || sums->buffer >= 0 || chunk_rows == rows,
          "the weights' gradient would be rounded more than once");
  return NULL;
}

// The kernel reads zeros outside its operands, so their sizes need not suit one another. The limits
// keep its arithmetic from overflowing.
static const char *check_convolution(const glia_instruction_t *convolution) {
  glia_convolution_views_t v = glia_convolution_views(convolution);
  for (int k = 0; k < 3; k++) {
    const glia_view_t *view = &convolution->views[k];
    REQUIRE(glia_view_is_contiguous(view), "an operand is not contiguous");
    REQUIRE(glia_max(glia_max(view->shape[1], view->shape[2]), view->shape[3]) <=
                GLIA_MAX_CONVOLUTION_SIZE,
            "an operand is too large");
  }
  for (int a = 0; a < convolution->attribute_count; a++) {
    int64_t number = convolution->attributes[a].integer, least = a % 3 != 1;
    REQUIRE(number >= least && number <= GLIA_MAX_CONVOLUTION_STEP,
            "a stride, padding or dilation is out of range");
  }
  int64_t groups = v.x->shape[3] / v.w->shape[3];
  REQUIRE(v.x->shape[3] % v.w->shape[3] == 0 && v.y->shape[3] % groups == 0,
          "the channels do not divide into groups");
  return NULL;
}

static const char *check_indexing(const glia_instruction_t *instruction) {
  int indices = instruction->view_count - 2;
  REQUIRE(instruction->output_count == 1 && indices >= 1 && indices <= 4, "wrong operand count");
  bool gathers = instruction->opcode == GLIA_OP_GATHER;
  const glia_view_t *dense = &instruction->views[!gathers];
  glia_view_t table = instruction->views[gathers];
  REQUIRE(dense->buffer >= 0 && table.buffer >= 0 && table.dtype == dense->dtype &&
              table.ndim == dense->ndim + indices,
          "the table does not suit the dense operand");
  int64_t kind = gathers ? GLIA_SCATTER_REPLACE : instruction->attributes[0].integer;
  REQUIRE((uint64_t)kind < GLIA_SCATTER_KIND_COUNT &&
              (kind != GLIA_SCATTER_ADD_SUMS || dense->dtype == GLIA_F32),
          "no such scatter");
  table.ndim = dense->ndim;
  REQUIRE(glia_view_same_shape(&table, dense), "the operands' shapes disagree");
  for (int k = 2; k < instruction->view_count; k++) {
    const glia_view_t *index = &instruction->views[k];
    REQUIRE(index->buffer >= 0 && index->dtype == GLIA_I64 && glia_view_same_shape(index, dense),
            "an index has the wrong type or shape");
  }
  return NULL;
}

static const char *check_check(const glia_instruction_t *check) {
  const glia_view_t *views = check->views;
  REQUIRE(check->output_count == 1 && check->view_count == 2 && views[0].buffer >= 0 &&
              views[1].buffer >= 0 && views[0].dtype == GLIA_I64 && views[1].dtype == GLIA_I64 &&
              glia_view_same_shape(&views[0], &views[1]),
          "a check takes two int64 views of one shape");
  REQUIRE((uint64_t)check->attributes[0].integer < GLIA_CHECK_KIND_COUNT &&
              check->attributes[1].integer >= 0,
          "no such check");
  return NULL;
}

static const char *check_instruction(const glia_graph_t *graph,
                                     const glia_instruction_t *instruction) {
  glia_opcode_t opcode = instruction->opcode;
  REQUIRE(instruction->output_count >= 0 && instruction->output_count <= instruction->view_count,
          "more outputs than operands");
  int64_t text_bytes =
      (instruction->attribute_count - (int64_t)strlen(glia_opcodes[opcode].attributes)) *
      (int64_t)sizeof(glia_number_t);
  REQUIRE(
      text_bytes >= 0 && text_bytes <= (glia_opcodes[opcode].has_text ? GLIA_MAX_TEXT_BYTES : 0),
      "wrong number of attributes");
  REQUIRE(instruction->node_count == 0 || opcode == GLIA_OP_MAP || opcode == GLIA_OP_MATMUL ||
              opcode == GLIA_OP_ADAMW,
          "it cannot have a body");
  for (int k = 0; k < instruction->view_count; k++) CHECK(check_view(graph, instruction, k));
  if (glia_opcodes[opcode].operands) CHECK(check_signature(instruction));
  switch (opcode) {
    case GLIA_OP_MAP: return check_map(graph, instruction);
    case GLIA_OP_MATMUL:
      REQUIRE(instruction->node_count == 0 || !glia_is_host_product(instruction),
              "the host runs no epilogue");
      return instruction->node_count ? check_body(graph, instruction, 1) : NULL;
    case GLIA_OP_ADAMW: return check_adamw(graph, instruction);
    case GLIA_OP_ATTENTION:
    case GLIA_OP_ATTENTION_BACKWARD: return check_attention(instruction);
    case GLIA_OP_GROUPED_MATMUL: return check_grouped_matmul(instruction);
    case GLIA_OP_HEAD: return check_head(instruction);
    case GLIA_OP_CONVOLUTION:
    case GLIA_OP_CONVOLUTION_INPUT:
    case GLIA_OP_CONVOLUTION_WEIGHT: return check_convolution(instruction);
    case GLIA_OP_GATHER:
    case GLIA_OP_SCATTER: return check_indexing(instruction);
    case GLIA_OP_CHECK: return check_check(instruction);
    case GLIA_OP_SOFTMAX:
    case GLIA_OP_SOFTMAX_BACKWARD:
      REQUIRE((uint64_t)instruction->attributes[0].integer < GLIA_SOFTMAX_KIND_COUNT,
              "no such softmax");
      return NULL;
    case GLIA_OP_CUMSUM:
      REQUIRE(instruction->views[0].dtype != GLIA_BOOL, "it does not sum bool");
      return NULL;
    case GLIA_OP_SORT:
      REQUIRE(instruction->views[0].shape[1] <= glia_inputs(instruction)->shape[1],
              "it keeps more than a row has");
      return NULL;
    default: return NULL;
  }
}

glia_status_t glia_graph_verify(const glia_graph_t *graph) {
  for (int64_t b = 0; b < graph->buffers.count; b++) {
    if ((uint64_t)graph->buffers.items[b].bytes > GLIA_MAX_EXTENT) {
      return glia_fail(GLIA_INVALID, "buffer %" PRId64 " has an impossible size", b);
    }
  }
  for (int64_t i = 0; i < graph->instructions.count; i++) {
    const glia_instruction_t *instruction = &graph->instructions.items[i];
    if ((unsigned)instruction->opcode >= GLIA_OP_COUNT) {
      return glia_fail(GLIA_INVALID, "instruction %" PRId64 " has an unknown opcode", i);
    }
    const char *broken = check_instruction(graph, instruction);
    if (broken) {
      return glia_fail(GLIA_INVALID, "instruction %" PRId64 " (%s) is invalid: %s", i,
                       glia_opcodes[instruction->opcode].name, broken);
    }
  }
  return GLIA_OK;
}
