#include "analysis/check/calls.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "base/settings.h"
#include "base/text.h"
#include "target/limits.h"

#define HAS(trait) glia_call_has(call, GLIA_TRAIT_##trait)
#define FIND(fact, format, ...)                                     \
  glia_journal_find(fact, call->site, call->op->name, "%s " format, \
                    glia_short_name(call->op->name), ##__VA_ARGS__)

const char *glia_short_name(const char *name) {
  const char *colons = strstr(name, "::");
  return colons ? colons + 2 : name;
}

// Finding an operator's traits takes long, so it is done once.
static uint32_t traits_of(const glia_traced_operator_t *op) {
  static glia_keys_t known;  // each number is the traits plus 1
  uint64_t key = glia_hash_mix(0, (uintptr_t)op);
  int32_t number = glia_keys_find(&known, key);
  if (number) return (uint32_t)number - 1;
  char name[256];
  (void)snprintf(name, sizeof name, "%s.%s", op->name, op->overload);
  uint32_t traits = glia_operator_traits(name);
  (void)glia_keys_add(&known, key, (int32_t)traits + 1);
  return traits;
}

_Static_assert(GLIA_TRAIT_COUNT < 31, "a set of traits, plus 1, is a positive int32_t");

bool glia_call_has(const glia_traced_call_t *call, glia_trait_t trait) {
  return glia_has_trait(traits_of(call->op), trait);
}

static bool any_has_type(const glia_traced_call_t *call, int begin, int end, int dtype) {
  for (const glia_traced_tensor_t *t = call->tensors + begin; t < call->tensors + end; t++) {
    // torch.compile passes Python's floats as float64 tensors with no dimensions.
    if (dtype == GLIA_F64 && t->view.ndim == 0 && call->mode == GLIA_MODE_COMPILED) continue;
    if (glia_is_on_device(t) && t->view.dtype == dtype) return true;
  }
  return false;
}

static bool takes(const glia_traced_call_t *call, int dtype) {
  return any_has_type(call, 0, call->input_count, dtype);
}

static bool gives(const glia_traced_call_t *call, int dtype) {
  return any_has_type(call, call->input_count, call->tensor_count, dtype);
}

// ---- Attention ----

typedef struct attention {
  int64_t heads, queries, keys, depth;  // heads of the whole batch
  int64_t element_bytes;
  bool masked;
  double dropout;
} attention_t;

static bool read_attention(const glia_traced_call_t *call, attention_t *out) {
  int first = HAS(ATTENTION_BACKWARD) ? 1 : 0;
  const glia_view_t *q = glia_call_tensor(call, first), *k = glia_call_tensor(call, first + 1);
  if (!q || !k || q->ndim < 2 || k->ndim < 2 || q->dtype >= GLIA_DTYPE_COUNT) return false;
  *out = (attention_t){.heads = 1,
                       .queries = q->shape[q->ndim - 2],
                       .keys = k->shape[k->ndim - 2],
                       .depth = q->shape[q->ndim - 1],
                       .element_bytes = glia_dtype_size(q->dtype),
                       .masked = glia_call_tensor(call, first + 3),
                       .dropout = glia_call_number(call, "dropout_p")};
  for (int d = 0; d < q->ndim - 2; d++) out->heads *= q->shape[d];
  return true;
}

static bool has_flash_options(const attention_t *a) {
  return a->dropout == 0 && !a->masked && a->depth <= GLIA_FLASH_MAX_DEPTH &&
         a->heads <= GLIA_FLASH_MAX_HEADS;
}

static bool is_flash(const attention_t *a) {
  return has_flash_options(a) && a->queries % GLIA_FLASH_LENGTH_MULTIPLE == 0;
}

static int64_t score_count(const attention_t *a) {
  double count = (double)a->heads * (double)a->queries * (double)a->keys;
  return count < 0x1p50 ? (int64_t)count : (int64_t)1 << 50;
}

static void judge_attention(const glia_traced_call_t *call) {
  attention_t a;
  if (takes(call, GLIA_F64) && call->mode != GLIA_MODE_LAZY) {
    glia_journal_find("float64-attention", call->site, "", "Attention in float64 raises.");
    return;
  }
  if (!read_attention(call, &a) || is_flash(&a)) return;
  glia_text_t causes = {0};
  if (a.dropout != 0) glia_text_print(&causes, ", dropout %g", a.dropout);
  if (a.masked) glia_text_print(&causes, ", a mask tensor");
  if (a.queries % GLIA_FLASH_LENGTH_MULTIPLE)
    glia_text_print(&causes, ", a length of %" PRId64, a.queries);
  if (a.depth > GLIA_FLASH_MAX_DEPTH) glia_text_print(&causes, ", heads %" PRId64 " wide", a.depth);
  if (a.heads > GLIA_FLASH_MAX_HEADS)
    glia_text_print(&causes, ", %" PRId64 " heads in the batch", a.heads);
  char *text, size[32];
  if (glia_text_finish(&causes, &text) != GLIA_OK) return;
  glia_format_bytes(size, score_count(&a) * a.element_bytes);
  glia_journal_find(has_flash_options(&a) ? "no-flash" : "no-flash-options", call->site, "",
                    "Attention with %s misses the flash kernel, and builds a score matrix of %s.",
                    text + 2, size);
  glia_free(text);
}

// Softmax keeps its result. Dropout keeps a mask of bytes, and the product keeps what is left.
glia_scores_t glia_calls_scores(const glia_traced_call_t *call) {
  attention_t a;
  if (!(HAS(FUSED_ATTENTION) || HAS(ATTENTION_BACKWARD)) || !read_attention(call, &a) ||
      (is_flash(&a) && call->mode != GLIA_MODE_LAZY)) {
    return (glia_scores_t){0};
  }
  int64_t count = score_count(&a), matrix = count * a.element_bytes;
  if (HAS(ATTENTION_BACKWARD)) return (glia_scores_t){.passing_bytes = 2 * matrix};
  return (glia_scores_t){a.dropout == 0 ? matrix : 2 * matrix + count, matrix};
}

// ---- What is refused ----

// Returns whether the call would raise.
static bool judge_eager_support(const glia_traced_call_t *call) {
  if (HAS(GRU)) {
    glia_journal_find("gru", call->site, "", "A GRU raises NotImplementedError on Trainium.");
  } else if (HAS(NO_KERNEL)) {
    FIND("no-kernel", "raises in eager code on Trainium.");
  } else if (HAS(NO_GENERATOR) && call->flags & GLIA_CALL_OWN_GENERATOR) {
    FIND("own-generator", "raises on Trainium when it is given a generator of its own.");
  } else if (HAS(BCE) && call->flags & GLIA_CALL_AUTOCAST) {
    FIND("bce-autocast", "raises under autocast.");
  } else {
    return false;
  }
  return true;
}

static bool breaks_graph(const glia_traced_call_t *call) {
  const glia_view_t *x = glia_call_tensor(call, 0);
  if (HAS(SORT) && x && x->ndim > 0) {
    int64_t d = (int64_t)glia_call_number(call, "dim");
    return d >= -x->ndim && d < x->ndim &&
           x->shape[(d + x->ndim) % x->ndim] > GLIA_LONGEST_COMPILED_SORT;
  }
  return HAS(GROUPED_MM) ||
         (HAS(TOPK) && glia_call_number(call, "k") >= GLIA_LONGEST_COMPILED_SORT);
}

static void judge_compiled_support(const glia_traced_call_t *call) {
  if (breaks_graph(call)) {
    FIND(call->flags & GLIA_CALL_FULL_GRAPH ? "full-graph-break" : "graph-break",
         "%sforces a graph break on Trainium.", HAS(GROUPED_MM) ? "" : "of this size ");
  }
  bool selects = strcmp(call->op->name, "aten::index") == 0 &&
                 any_has_type(call, 1, call->input_count, GLIA_BOOL);
  if (HAS(SIZE_FROM_DATA) || selects) {
    FIND("size-from-data-in-graph", "gives a shape that depends on data, which a graph refuses.");
  }
}

static void judge_compiler_support(const glia_traced_call_t *call) {
  if (HAS(TOPK) && (takes(call, GLIA_I64) || takes(call, GLIA_I32))) {
    FIND("compiler-refuses", "of integers is refused by the compiler (NCC_EVRF013).");
  }
  if (HAS(DILATED_POOL) && glia_call_number(call, "dilation") > 1) {
    FIND("compiler-refuses", "with dilation is refused by the compiler (NCC_EVRF017).");
  }
}

// ---- Where it runs ----

static bool runs_on_host(const glia_traced_call_t *call) {
  if (HAS(KL_DIV)) return glia_call_number(call, "log_target") == 0;
  if (HAS(HOST_INT64)) return takes(call, GLIA_I64) || call->input_count == 0;
  return HAS(HOST);
}

glia_runs_t glia_calls_judge(const glia_traced_call_t *call) {
  if (HAS(PLAIN_ATTENTION) || HAS(FUSED_ATTENTION)) judge_attention(call);
  if (HAS(UNSCALE)) glia_journal()->scales_gradients = true;
  if (HAS(NOT_DENSE)) {
    FIND("not-dense", "makes a sparse, nested or quantized tensor, which Trainium cannot hold.");
    return GLIA_RUNS_ON_HOST;
  }
  if (call->mode == GLIA_MODE_COMPILED) judge_compiled_support(call);
  if (call->mode == GLIA_MODE_EAGER) {
    if (judge_eager_support(call)) return GLIA_RUNS_ON_HOST;
    if (runs_on_host(call)) {
      FIND("host-operator", "%sruns on Trainium's host CPU, with a copy each way.",
           HAS(HOST_INT64) ? "of int64 " : "");
      return GLIA_RUNS_ON_HOST;
    }
    // A stable argsort has a kernel, unlike the sort that it is made of here.
    if (HAS(ARGSORT) && glia_call_number(call, "stable") != 0) return GLIA_RUNS_ON_DEVICE;
  }
  if (call->op->is_composite || HAS(FREE)) return GLIA_RUNS_NOTHING;
  judge_compiler_support(call);
  return GLIA_RUNS_ON_DEVICE;
}

// ---- Types ----

// Names where float64 comes from and the first line that computes with it, not all that follow.
static void judge_float64(const glia_traced_call_t *call) {
  static glia_site_t origin;
  static bool awaits_use;
  if (call->site.backward) return;
  if (!takes(call, GLIA_F64)) {
    if (!gives(call, GLIA_F64)) return;
    origin = call->site;
    awaits_use = true;
    glia_journal_find("float64", call->site, "",
                      "This makes a float64 tensor, which Trainium computes as float32.");
  } else if (awaits_use && !HAS(COPY) && !HAS(FREE) && !glia_same_line(origin, call->site)) {
    awaits_use = false;
    glia_journal_find("float64", call->site, "", "Trainium computes this float64 %s in float32.",
                      glia_short_name(call->op->name));
  }
}

void glia_calls_judge_results(const glia_traced_call_t *call) {
  judge_float64(call);
  if (gives(call, GLIA_E4M3FN) && !takes(call, GLIA_E4M3FN)) {
    glia_journal_find("float8-e4m3fn", call->site, "",
                      "The compiler refuses float8_e4m3fn before Trn3 (NCC_EVRF051).");
  }
  if (gives(call, GLIA_FNUZ) && !takes(call, GLIA_FNUZ)) {
    glia_journal_find("float8-fnuz", call->site, "",
                      "The compiler refuses the fnuz types of float8 (NCC_EVRF005).");
  }
}

glia_integer_limit_t glia_calls_integer_limit(const glia_traced_call_t *call) {
  if (HAS(RANDOM_STATE)) return GLIA_ANY_INTEGER;
  const glia_view_t *first = glia_call_tensor(call, 0);
  if (HAS(FLOAT_SUMS) && first && (first->dtype == GLIA_I64 || first->dtype == GLIA_I32)) {
    return GLIA_24_BITS;
  }
  if (!takes(call, GLIA_I64) && !gives(call, GLIA_I64)) return GLIA_ANY_INTEGER;
  if (call->mode != GLIA_MODE_EAGER) return HAS(COPY) ? GLIA_ANY_INTEGER : GLIA_32_BITS;
  const char *mode = glia_setting("TORCH_NEURONX_INT64_MODE");
  if (mode && glia_words_include("native_strict cpu_fallback", mode)) return GLIA_ANY_INTEGER;
  if (mode && glia_words_include("packed cpu_bounce", mode) && !HAS(COPY)) return GLIA_32_BITS;
  return HAS(FULL_INT64) ? GLIA_ANY_INTEGER : GLIA_32_BITS;
}
