#include "runtime/compiled_graph.h"

#include <stdlib.h>

#include "compiler/disk_cache.h"
#include "graph/table.h"
#include "graph/verify.h"
#include "runtime/buffers.h"
#include "runtime/config.h"
#include "runtime/queue.h"

// ---- Building ----

// Inputs and constants are outputs as well: they outlive the graph.
static glia_status_t flag_buffers(glia_recording_t *recording,
                                  const glia_graph_signature_t *signature) {
  enum { KEPT = GLIA_BUFFER_INPUT | GLIA_BUFFER_OUTPUT };
  for (int i = 0; i < signature->input_count + signature->output_count; i++) {
    bool is_input = i < signature->input_count;
    int32_t handle =
        is_input ? signature->inputs[i].buffer : signature->outputs[i - signature->input_count];
    int32_t b = glia_recording_enlist(recording, handle < 0 ? GLIA_NO_HANDLE : handle, 0);
    if (b < 0) return GLIA_OUT_OF_MEMORY;
    if (recording->buffers.items[b].flags) {
      return glia_fail(GLIA_INVALID, "a captured graph's inputs and outputs share a buffer");
    }
    recording->buffers.items[b].flags = is_input ? KEPT : GLIA_BUFFER_OUTPUT;
  }
  for (int64_t b = 0; b < recording->buffers.count; b++) {
    int32_t handle = recording->list.handles.items[b];
    if (!recording->buffers.items[b].flags && handle >= 0 && glia_buffers_get(handle)->charged) {
      recording->buffers.items[b].flags = KEPT;
    }
  }
  return GLIA_OK;
}

// All that the program depends on.
static bool make_key(glia_words_t *key, const glia_recording_t *recording) {
  int64_t length = recording->words.count + 2 * recording->scalars.count + 1;
  if (!GLIA_RESERVE(*key, length) || !key->items) return false;
  for (int64_t i = 0; i < recording->words.count; i++) {
    key->items[key->count++] = recording->words.items[i];
  }
  for (int64_t s = 0; s < recording->scalars.count; s++) {
    key->items[key->count++] = recording->scalars.items[s].value.integer;
    key->items[key->count++] = recording->scalars.items[s].role;
  }
  key->items[key->count++] = glia_config.disabled_passes;
  return true;
}

// A file's views are known to fit its own buffers; those must also be the capture's. And it can
// call the host only as the capture did, since the passes leave host calls in their order.
static bool stands_for(const glia_graph_t *loaded, const glia_graph_t *source) {
  if (loaded->buffers.count < source->buffers.count) return false;
  for (int64_t b = 0; b < loaded->buffers.count; b++) {
    glia_buffer_info_t found = loaded->buffers.items[b], wanted = {.bytes = found.bytes};
    if (b < source->buffers.count) wanted = source->buffers.items[b];
    if (found.bytes != wanted.bytes || found.flags != wanted.flags) return false;
  }
  const glia_instruction_t *original = source->instructions.items;
  const glia_instruction_t *end = original + source->instructions.count;
  for (int64_t i = 0; i < loaded->instructions.count; i++) {
    const glia_instruction_t *call = &loaded->instructions.items[i];
    if (call->opcode == GLIA_OP_NKI) return false;
    if (call->opcode != GLIA_OP_HOST_CALL) continue;
    while (original < end && original->opcode != GLIA_OP_HOST_CALL) original++;
    if (original == end || call->attributes[0].integer != original->attributes[0].integer ||
        call->output_count != original->output_count || call->view_count != original->view_count) {
      return false;
    }
    for (int k = 0; k < call->view_count; k++) {
      glia_view_t view = call->views[k];
      if (view.buffer >= 0 && original->views[k].buffer >= 0)
        view.buffer = original->views[k].buffer;
      if (!glia_view_equal(&view, &original->views[k])) return false;
    }
    original++;
  }
  return true;
}

static glia_status_t load_or_compile(glia_compiled_graph_t *graph, glia_graph_t *source,
                                     const glia_words_t *key) {
  glia_disk_cache_t cache;
  GLIA_TRY(glia_disk_cache_configure(&cache));
  graph->cache_is_on = cache.enabled;
  graph->from_cache = glia_disk_cache_load(&cache, key, &graph->program) &&
                      stands_for(&graph->program.graph, source);
  if (graph->from_cache) return GLIA_OK;
  glia_program_release(&graph->program);
  GLIA_TRY(glia_compile(source, glia_config.disabled_passes, &graph->program));
  if (glia_config.verify) GLIA_TRY(glia_graph_verify(&graph->program.graph));
  glia_disk_cache_store(&cache, key, &graph->program);
  return GLIA_OK;
}

static glia_status_t connect(glia_compiled_graph_t *graph, const glia_capture_t *capture,
                             const glia_graph_signature_t *signature) {
  const glia_recording_t *recording = &capture->recording;
  glia_graph_t *code = &graph->program.graph;
  glia_graph_port_t *inputs =
      GLIA_ARENA_NEW(&code->arena, glia_graph_port_t, signature->input_count);
  int32_t *outputs = GLIA_ARENA_NEW(&code->arena, int32_t, signature->output_count);
  int32_t *constants = GLIA_ARENA_NEW(&code->arena, int32_t, code->buffers.count);
  graph->host_calls = glia_arena_copy(&code->arena, capture->host_calls.items,
                                      (size_t)capture->host_calls.count * sizeof(int64_t));
  if (!inputs || !outputs || !constants || !graph->host_calls) return GLIA_OUT_OF_MEMORY;
  for (int64_t b = 0; b < code->buffers.count; b++) {
    bool kept = code->buffers.items[b].flags & GLIA_BUFFER_INPUT;
    constants[b] = kept ? recording->list.handles.items[b] : GLIA_NO_HANDLE;
  }
  for (int i = 0; i < signature->input_count; i++) {
    int32_t b = glia_handle_list_find(&recording->list, signature->inputs[i].buffer);
    inputs[i] = (glia_graph_port_t){signature->inputs[i], b >= 0 && recording->written.items[b]};
    inputs[i].view.buffer = b;
    if (b >= 0) constants[b] = GLIA_NO_HANDLE;
  }
  for (int i = 0; i < signature->output_count; i++) {
    outputs[i] = glia_handle_list_find(&recording->list, signature->outputs[i]);
    if (outputs[i] < 0) return glia_fail(GLIA_INVALID, "a captured graph's output has no buffer");
  }
  for (int64_t b = 0; b < code->buffers.count; b++) {
    if (constants[b] != GLIA_NO_HANDLE) glia_buffers_get(constants[b])->holds++;
  }
  graph->inputs = inputs;
  graph->input_count = signature->input_count;
  graph->outputs = outputs;
  graph->output_count = signature->output_count;
  graph->constants = constants;
  graph->random_advance = capture->random.offset;
  return GLIA_OK;
}

glia_status_t glia_compiled_graph_build(glia_compiled_graph_t *graph, glia_capture_t *capture,
                                        const glia_graph_signature_t *signature) {
  GLIA_TRY(flag_buffers(&capture->recording, signature));
  GLIA_TRY(glia_recording_end(&capture->recording));
  glia_graph_t source = {0};
  glia_words_t key = {0};
  glia_status_t status = make_key(&key, &capture->recording) ? GLIA_OK : GLIA_OUT_OF_MEMORY;
  if (status == GLIA_OK) status = glia_recording_decode(&capture->recording, &source);
  if (status == GLIA_OK) status = load_or_compile(graph, &source, &key);
  glia_graph_release(&source);
  glia_free(key.items);
  return status == GLIA_OK ? connect(graph, capture, signature) : status;
}

void glia_compiled_graph_destroy(glia_compiled_graph_t *graph) {
  for (int64_t b = 0; graph->constants && b < graph->program.graph.buffers.count; b++) {
    if (graph->constants[b] != GLIA_NO_HANDLE) glia_buffers_drop(graph->constants[b]);
  }
  glia_program_release(&graph->program);
}

// ---- Running ----

static GLIA_ARRAY(int32_t) handles;  // per buffer of the graph being added
static GLIA_ARRAY(int64_t) shifts;

// The bytes that an input reaches.
typedef struct span {
  int32_t buffer;
  bool written;
  int64_t begin, end;
} span_t;

static GLIA_ARRAY(span_t) spans;  // per input

static int by_address(const void *a, const void *b) {
  const span_t *x = a, *y = b;
  if (x->buffer != y->buffer) return x->buffer < y->buffer ? -1 : 1;
  return (x->begin > y->begin) - (x->begin < y->begin);
}

// The passes took the inputs for distinct, which matters only where one is written.
static bool written_input_overlaps(const glia_compiled_graph_t *graph, const glia_view_t *inputs) {
  size_t count = 0;
  bool any_written = false;
  for (int i = 0; i < graph->input_count; i++) {
    const glia_view_t *view = &inputs[i];
    if (view->buffer < 0 || glia_view_count(view) == 0) continue;
    spans.items[count++] =
        (span_t){view->buffer, graph->inputs[i].written,
                 view->offset * glia_dtype_size(view->dtype), glia_view_end(view)};
    any_written |= graph->inputs[i].written;
  }
  if (!any_written) return false;
  qsort(spans.items, count, sizeof(span_t), by_address);
  int64_t reach = 0, written_reach = 0;  // of the earlier spans of the same buffer
  for (const span_t *span = spans.items; span < spans.items + count; span++) {
    if (span > spans.items && span[-1].buffer != span->buffer) reach = written_reach = 0;
    if (span->begin < (span->written ? reach : written_reach)) return true;
    reach = glia_max(reach, span->end);
    if (span->written) written_reach = span->end;
  }
  return false;
}

static bool bind_inputs(const glia_compiled_graph_t *graph, const glia_view_t *inputs) {
  for (int i = 0; i < graph->input_count; i++) {
    glia_view_t expected = graph->inputs[i].view;
    int32_t b = expected.buffer;
    int64_t shift = (inputs[i].offset - expected.offset) * glia_dtype_size(expected.dtype);
    expected.buffer = inputs[i].buffer;
    expected.offset = inputs[i].offset;
    if (!glia_view_equal(&expected, &inputs[i])) return false;
    if (b < 0) continue;
    handles.items[b] = inputs[i].buffer < 0 ? GLIA_NO_HANDLE : inputs[i].buffer;
    shifts.items[b] = shift;
  }
  return !written_input_overlaps(graph, inputs);
}

// Whether every view of an input, where it now lies, is aligned and within the real buffer.
static bool views_fit(const glia_graph_t *code) {
  for (int64_t i = 0; i < code->instructions.count; i++) {
    const glia_instruction_t *instruction = &code->instructions.items[i];
    for (int k = 0; k < instruction->view_count; k++) {
      const glia_view_t *view = &instruction->views[k];
      int32_t handle = view->buffer < 0 ? GLIA_NO_HANDLE : handles.items[view->buffer];
      if (handle == GLIA_NO_HANDLE) continue;
      int64_t shift = shifts.items[view->buffer], size = glia_dtype_size(view->dtype);
      int64_t end = glia_view_end(view);
      if (shift % size != 0 || view->offset * size + shift < 0 ||
          (end > 0 && end + shift > glia_buffers_get(handle)->bytes)) {
        return false;
      }
    }
  }
  return true;
}

glia_status_t glia_compiled_graph_run(const glia_compiled_graph_t *graph, int device,
                                      const glia_view_t *inputs, glia_random_state_t *random,
                                      int32_t *out_buffers) {
  const glia_graph_t *code = &graph->program.graph;
  if (!GLIA_RESERVE(handles, code->buffers.count) || !GLIA_RESERVE(shifts, code->buffers.count) ||
      !GLIA_RESERVE(spans, graph->input_count)) {
    return GLIA_OUT_OF_MEMORY;
  }
  for (int64_t b = 0; b < code->buffers.count; b++) {
    handles.items[b] = graph->constants[b];
    shifts.items[b] = 0;
  }
  if (!bind_inputs(graph, inputs) || !views_fit(code)) return GLIA_UNSUPPORTED;
  glia_addition_t addition = {code, handles.items, shifts.items, graph->host_calls, random};
  glia_status_t status = glia_queue_make_room(&addition);
  int made = 0;
  while (status == GLIA_OK && made < graph->output_count) {
    int32_t b = graph->outputs[made];
    status = glia_buffers_create(device, code->buffers.items[b].bytes, true, &handles.items[b]);
    if (status == GLIA_OK) out_buffers[made++] = handles.items[b];
  }
  if (status == GLIA_OK) status = glia_queue_add(&addition);
  while (status != GLIA_OK && made > 0) glia_buffers_disown(out_buffers[--made]);
  if (status == GLIA_OK && random) random->offset += graph->random_advance;
  return status;
}
