#include "support/programs.h"

#include "api/process.h"
#include "lower/lower.h"
#include "runtime/compiled_graph.h"
#include "support/calls.h"

#include <stdlib.h>

enum { X, W, IDS, INPUTS, TENSORS = 20 };

static glia_status_t record_step(glia_view_t *t) {
  glia_value_t none = {.kind = GLIA_VALUE_NONE}, width = INT(8);
  glia_value_t widths = {.kind = GLIA_VALUE_LIST, .count = 1, .items = &width};
  glia_view_t *next = t + INPUTS;
  GLIA_TRY(CALL("embedding", &next[0], TENSOR(&t[W]), TENSOR(&t[IDS]), INT(-1), BOOL(0), BOOL(0)));
  GLIA_TRY(CALL("mm", &next[1], TENSOR(&next[0]), TENSOR(&t[X])));
  GLIA_TRY(CALL("tanh", &next[2], TENSOR(&next[1])));
  GLIA_TRY(CALL("_fused_rms_norm", &next[3], TENSOR(&next[2]), widths, none, REAL(1e-5)));
  glia_view_t heads = next[3];
  glia_view_reshape(&heads, 4, (int64_t[]){1, 2, 8, 4});
  GLIA_TRY(CALL("_scaled_dot_product_fused_attention_overrideable", &next[4], TENSOR(&heads),
                TENSOR(&heads), TENSOR(&heads), none, REAL(0.1), BOOL(1), BOOL(0), none));
  glia_view_reshape(&next[4], 2, (int64_t[]){8, 8});
  GLIA_TRY(CALL("_log_softmax", &next[5], TENSOR(&next[4]), INT(1), BOOL(0)));
  GLIA_TRY(CALL("nll_loss_forward", &next[6], TENSOR(&next[5]), TENSOR(&t[IDS]), none, INT(1),
                INT(-100)));
  GLIA_TRY(CALL("cumsum", &next[7], TENSOR(&next[2]), INT(0), none));
  GLIA_TRY(CALL("argmax", &next[8], TENSOR(&next[7]), INT(1), BOOL(0)));
  GLIA_TRY(CALL("embedding_dense_backward", &next[9], TENSOR(&next[7]), TENSOR(&next[8]), INT(8),
                INT(-1), BOOL(0)));
  return CALL("addcmul_", NULL, TENSOR(&t[W]), TENSOR(&next[9]), TENSOR(&next[6]), REAL(0.1));
}

bool test_sample_program(glia_words_t *words) {
  setenv("TORCH_NEURONX_NEFF_DISABLE_CACHE", "1", 1);
  glia_view_t t[TENSORS];
  for (int i = 0; i < TENSORS; i++) t[i] = GLIA_NO_VIEW;
  bool made = true;
  for (int i = 0; i < INPUTS; i++) made &= test_matrix(&t[i], 8, 8, 0) == GLIA_OK;
  t[IDS] = glia_view_contiguous(t[IDS].buffer, GLIA_I64, 1, (int64_t[]){8});
  glia_compiled_graph_t *graph = NULL;
  glia_compile_report_t report;
  made = made && glia_capture_begin() == GLIA_OK && record_step(t) == GLIA_OK &&
         glia_capture_end(t, INPUTS, NULL, 0, &graph, &report) == GLIA_OK &&
         glia_program_write(words, &graph->program, &(glia_program_label_t){0});
  glia_capture_abandon();
  glia_compiled_graph_release(graph);
  for (int i = 0; i < TENSORS; i++) test_free_tensor(&t[i]);
  return made;
}

static bool is_small(const glia_graph_t *graph) {
  enum { MOST = 4096 };
  bool small = graph->buffers.count < 100;
  for (int64_t b = 0; b < graph->buffers.count; b++) small &= graph->buffers.items[b].bytes <= MOST;
  for (int64_t i = 0; i < graph->instructions.count; i++) {
    const glia_instruction_t *instruction = &graph->instructions.items[i];
    for (int k = 0; k < instruction->view_count; k++) {
      const glia_view_t *view = &instruction->views[k];
      small &= view->buffer == GLIA_ABSENT || glia_view_count(view) <= MOST;
    }
  }
  return small;
}

// Every buffer comes from the C heap, so that a sanitizer sees an access that leaves it.
static void run(const glia_graph_t *graph) {
  int32_t handles[100];
  int made = 0;
  if (glia_enter() != GLIA_OK) return;
  for (; made < graph->buffers.count; made++) {
    int64_t bytes = graph->buffers.items[made].bytes;
    if (glia_buffers_create(&glia_process.memory, 0, bytes, true, &handles[made]) != GLIA_OK) break;
    glia_buffer_t *buffer = glia_buffers_get(&glia_process.memory, handles[made]);
    buffer->memory = buffer->release_context = glia_alloc((size_t)bytes);
    buffer->release = glia_free;
  }
  if (made == graph->buffers.count &&
      glia_queue_add(&glia_process, &(glia_addition_t){.graph = graph, .handles = handles}) ==
          GLIA_OK) {
    while (glia_queue_finish(&glia_process) == GLIA_PAUSED) continue;
  }
  if (!glia_queue_is_empty(&glia_process.queue))
    abort();  // the compiler made something invalid of a valid graph
  while (made > 0) glia_buffers_disown(&glia_process.memory, handles[--made]);
  glia_memory_cache_clear(&glia_process.programs);
  glia_unlock();
}

glia_status_t test_exercise_program(const int64_t *words, int64_t count) {
  glia_program_t program;
  glia_program_label_t label;
  glia_status_t status = glia_program_read(words, count, &program, &label);
  if (status == GLIA_OK) {
    glia_text_t text = {0};
    glia_program_explain(&text, &program, glia_origin_name);
    glia_free(text.chars.items);
    if (is_small(&program.graph)) run(&program.graph);
  }
  glia_program_release(&program);
  return status;
}

bool test_sample_source(glia_words_t *words) {
  glia_words_t file = {0}, graph = {0};
  glia_program_t program = {0};
  glia_program_label_t label;
  bool made = test_sample_program(&file) &&
              glia_program_read(file.items, file.count, &program, &label) == GLIA_OK &&
              glia_encode_graph(&graph, &program.graph);
  glia_source_t source = {.words = graph.items,
                          .word_count = graph.count,
                          .scalars = program.graph.scalars.items,
                          .scalar_count = program.graph.scalars.count};
  made = made && glia_source_write(&source, words) == GLIA_OK;
  glia_program_release(&program);
  glia_free(file.items);
  glia_free(graph.items);
  return made;
}

glia_status_t test_exercise_source(const int64_t *words, int64_t count) {
  glia_words_t file = {0};
  glia_status_t status = glia_source_compile_file(words, count, &file);
  if (status == GLIA_OK) (void)test_exercise_program(file.items, file.count);
  glia_free(file.items);
  return status;
}
