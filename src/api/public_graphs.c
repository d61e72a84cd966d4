// The public API's compiled graphs: a capture of the caller's build function (api/graphs.h).
#include "api/handles.h"
#include "api/public.h"
#include "base/arena.h"
#include "runtime/compiled_graph.h"

typedef struct compiled {
  glia_compiled_graph_t *graph;
  size_t input_count, output_count;
  // The inputs and then the outputs. All but `layouts` is room for one call.
  glia_view_t *layouts, *views;
  glia_tensor_t *tensors;
  int32_t *output_buffers;
  glia_arena_t arena;
} compiled_t;

static glia_handles_t table;

static void destroy(compiled_t *compiled) {
  glia_compiled_graph_release(compiled->graph);
  glia_arena_release(&compiled->arena);
  glia_free(compiled);
}

static glia_status_t find_port(const char *role, size_t index, glia_tensor_t tensor,
                               glia_view_t *out_view) {
  glia_status_t status = glia_tensors_find(tensor, out_view);
  return status == GLIA_OK ? status : glia_fail(status, "%s %zu: %s", role, index, glia_message());
}

// ---- Building ----

// Each starts its own buffer, so that the graph does not depend on where the examples lie.
static glia_status_t make_stand_ins(compiled_t *compiled, const glia_tensor_t *examples) {
  size_t count = compiled->input_count + compiled->output_count;
  compiled->layouts = GLIA_ARENA_NEW(&compiled->arena, glia_view_t, count);
  compiled->views = GLIA_ARENA_NEW(&compiled->arena, glia_view_t, count);
  compiled->tensors = GLIA_ARENA_NEW(&compiled->arena, glia_tensor_t, count);
  compiled->output_buffers = GLIA_ARENA_NEW(&compiled->arena, int32_t, compiled->output_count);
  if (!compiled->layouts || !compiled->views || !compiled->tensors || !compiled->output_buffers) {
    return GLIA_OUT_OF_MEMORY;
  }
  GLIA_TRY(glia_tensors_reserve(compiled->tensors, compiled->input_count));
  for (size_t i = 0; i < compiled->input_count; i++) {
    glia_view_t *layout = &compiled->layouts[i];
    GLIA_TRY(find_port("example", i, examples[i], layout));
    layout->offset = 0;
    GLIA_TRY(glia_buffer_create(0, glia_view_end(layout), &layout->buffer));
    glia_tensors_fill(compiled->tensors[i], layout);
  }
  return GLIA_OK;
}

static glia_status_t find_outputs(compiled_t *compiled) {
  for (size_t i = 0; i < compiled->input_count; i++) {
    GLIA_TRY(find_port("input", i, compiled->tensors[i], &compiled->views[i]));
  }
  for (size_t i = 0; i < compiled->output_count; i++) {
    size_t at = compiled->input_count + i;
    GLIA_TRY(find_port("output", i, compiled->tensors[at], &compiled->layouts[at]));
    GLIA_REQUIRE(glia_tensors_is_placeholder(compiled->tensors[at]),
                 "output %zu was made outside the graph: return a clone of it", i);
    compiled->output_buffers[i] = compiled->layouts[at].buffer;
  }
  return GLIA_OK;
}

// Ends the capture, whatever `status` is.
static glia_status_t finish(compiled_t *compiled, glia_status_t status, uint64_t *out_id) {
  if (status == GLIA_OK) status = find_outputs(compiled);
  glia_compile_report_t report;
  if (status == GLIA_OK) {
    status =
        glia_capture_end(compiled->layouts, (int)compiled->input_count, compiled->output_buffers,
                         (int)compiled->output_count, &compiled->graph, &report);
  }
  glia_tensors_discard_built();
  glia_capture_abandon();
  if (status == GLIA_OK && !(*out_id = glia_handles_add(&table, compiled))) {
    status = GLIA_OUT_OF_MEMORY;
  }
  return status;
}

static glia_status_t compile(compiled_t *compiled, glia_build_fn *build, void *context,
                             const glia_tensor_t *examples, uint64_t *out_id) {
  GLIA_TRY(glia_capture_begin());
  glia_lock();
  glia_status_t status = glia_leave(make_stand_ins(compiled, examples));
  if (status == GLIA_OK) {
    glia_set_message("the function that builds the graph failed");  // unless it names a cause
    status = build(context, compiled->tensors, compiled->tensors + compiled->input_count);
  }
  glia_lock();
  return glia_leave(finish(compiled, status, out_id));
}

glia_status_t glia_compiled_create(glia_build_fn *build, void *context,
                                   const glia_tensor_t *examples, size_t input_count,
                                   size_t output_count, glia_compiled_t *out_compiled) {
  GLIA_REQUIRE(out_compiled, "out_compiled is NULL");
  out_compiled->id = 0;
  GLIA_REQUIRE(build, "build is NULL");
  GLIA_REQUIRE(examples || input_count == 0, "examples is NULL");
  GLIA_REQUIRE(input_count <= GLIA_MAX_LIST && output_count <= GLIA_MAX_LIST,
               "a graph has at most %d inputs, and as many outputs", GLIA_MAX_LIST);
  compiled_t *compiled = glia_alloc(sizeof *compiled);
  if (!compiled) return GLIA_OUT_OF_MEMORY;
  *compiled = (compiled_t){.input_count = input_count, .output_count = output_count};
  glia_status_t status = compile(compiled, build, context, examples, &out_compiled->id);
  if (status != GLIA_OK) destroy(compiled);
  return status;
}

// ---- Running ----

static glia_status_t find(glia_compiled_t handle, compiled_t **out_compiled) {
  *out_compiled = glia_handles_find(&table, handle.id);
  GLIA_REQUIRE(*out_compiled, "the graph has been freed, or its handle is not a graph's");
  return GLIA_OK;
}

// The passes took the inputs and the graph's own tensors for distinct.
static bool holds(const glia_compiled_graph_t *graph, int32_t buffer) {
  for (int64_t b = 0; b < graph->program.graph.buffers.count; b++) {
    if (graph->constants[b] == buffer) return true;
  }
  return false;
}

static glia_status_t bind_input(compiled_t *compiled, size_t i, glia_tensor_t input) {
  glia_view_t *view = &compiled->views[i], expected = compiled->layouts[i];
  GLIA_TRY(find_port("input", i, input, view));
  GLIA_REQUIRE(!holds(compiled->graph, view->buffer),
               "input %zu shares its storage with a tensor that is part of the graph", i);
  expected.buffer = view->buffer;
  expected.offset = view->offset;
  if (glia_view_equal(view, &expected)) return GLIA_OK;
  char found[256], wanted[256];
  glia_describe_view(found, sizeof found, view);
  glia_describe_view(wanted, sizeof wanted, &expected);
  GLIA_REQUIRE(strcmp(found, wanted) == 0, "input %zu is %s, and the graph was compiled for %s", i,
               found, wanted);
  return glia_fail(GLIA_INVALID, "input %zu has other strides than the graph was compiled for", i);
}

static glia_status_t run(glia_compiled_t handle, const glia_tensor_t *inputs, size_t input_count,
                         glia_tensor_t *out_outputs, size_t output_count) {
  compiled_t *compiled;
  GLIA_TRY(find(handle, &compiled));
  GLIA_REQUIRE(input_count == compiled->input_count && output_count == compiled->output_count,
               "the graph has %zu inputs and %zu outputs, not %zu and %zu", compiled->input_count,
               compiled->output_count, input_count, output_count);
  for (size_t i = 0; i < input_count; i++) GLIA_TRY(bind_input(compiled, i, inputs[i]));
  GLIA_TRY(glia_tensors_reserve(compiled->tensors, output_count));
  glia_status_t status = glia_graph_enqueue(compiled->graph, 0, compiled->views,
                                            &glia_public_random, compiled->output_buffers);
  if (status != GLIA_OK) glia_tensors_discard(compiled->tensors, output_count);
  GLIA_REQUIRE(status != GLIA_UNSUPPORTED, "an input that the graph writes overlaps another");
  GLIA_TRY(status);
  for (size_t i = 0; i < output_count; i++) {
    glia_view_t view = compiled->layouts[input_count + i];
    view.buffer = compiled->output_buffers[i];
    out_outputs[i] = compiled->tensors[i];
    glia_tensors_fill(out_outputs[i], &view);
  }
  return GLIA_OK;
}

static glia_status_t check_and_run(glia_compiled_t handle, const glia_tensor_t *inputs,
                                   size_t input_count, glia_tensor_t *out_outputs,
                                   size_t output_count) {
  GLIA_REQUIRE(inputs || input_count == 0, "inputs is NULL");
  GLIA_RETURN_LOCKED(run(handle, inputs, input_count, out_outputs, output_count));
}

glia_status_t glia_compiled_run(glia_compiled_t compiled, const glia_tensor_t *inputs,
                                size_t input_count, glia_tensor_t *out_outputs,
                                size_t output_count) {
  GLIA_REQUIRE(out_outputs || output_count == 0, "out_outputs is NULL");
  GLIA_REQUIRE(output_count <= GLIA_MAX_LIST, "no graph has %zu outputs", output_count);
  glia_status_t status = check_and_run(compiled, inputs, input_count, out_outputs, output_count);
  for (size_t i = 0; i < output_count && status != GLIA_OK; i++) out_outputs[i].id = 0;
  return status;
}

static glia_status_t free_compiled(glia_compiled_t handle) {
  compiled_t *compiled;
  GLIA_TRY(find(handle, &compiled));
  glia_handles_remove(&table, handle.id);
  destroy(compiled);
  return GLIA_OK;
}

glia_status_t glia_compiled_free(glia_compiled_t compiled) {
  if (!compiled.id) return GLIA_OK;
  GLIA_RETURN_LOCKED(free_compiled(compiled));
}
