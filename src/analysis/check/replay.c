#include "analysis/check/replay.h"

#include <math.h>

#include "analysis/check/values.h"
#include "executor/run.h"

// The worst that some values hold, and which instruction made that.
typedef struct taint {
  glia_anomaly_t anomaly;
  int64_t maker;
} taint_t;

typedef struct slot {
  taint_t taint;
  taint_t cause;  // of its maker's inputs
  int64_t last_use, writer;
  bool written, owned, lost;
} slot_t;

typedef struct replay {
  glia_executor_t *executor;
  const glia_recording_t *recording;
  char *const *before;
  glia_executable_t executable;
  char **memory;
  slot_t *slots;
  glia_job_t job;
} replay_t;

static glia_status_t bind(replay_t *r, int32_t b) {
  if (r->memory[b]) return GLIA_OK;
  glia_buffer_info_t info = r->recording->buffers.items[b];
  const char *now = info.flags ? glia_recording_buffer(r->recording, b)->memory : NULL;
  bool is_input = info.flags & GLIA_BUFFER_INPUT && now;
  if (is_input && (r->before[b] || !r->recording->written.items[b])) {
    r->memory[b] = r->before[b] ? r->before[b] : (char *)now;
    return GLIA_OK;
  }
  r->memory[b] = glia_host_take(&r->executor->memory->host, glia_max(info.bytes, 1));
  if (!r->memory[b]) return GLIA_OUT_OF_MEMORY;
  r->slots[b].owned = true;
  r->slots[b].lost = is_input;
  // What another rank sent cannot be had again, but may still be there.
  if (now) {
    memcpy(r->memory[b], now, (size_t)info.bytes);
  } else {
    memset(r->memory[b], 0, (size_t)info.bytes);
  }
  return GLIA_OK;
}

static void unbind(replay_t *r, int64_t b) {
  if (r->slots[b].owned) {
    glia_host_give(&r->executor->memory->host, r->memory[b],
                   glia_max(r->recording->buffers.items[b].bytes, 1));
  }
  r->slots[b].owned = false;
}

static void work(void *context, glia_worker_t *worker) {
  const glia_job_t *job = context;
  glia_job_run(job, worker);
}

static const glia_host_call_t *host_call_of(const replay_t *r, const glia_instruction_t *call) {
  if (call->opcode != GLIA_OP_HOST_CALL) return NULL;
  return r->recording->host_calls.items[call->attributes[0].integer];
}

static glia_status_t run_task(replay_t *r, const glia_task_t *task) {
  const glia_instruction_t *instruction = task->instruction;
  const glia_host_call_t *host = host_call_of(r, instruction);
  r->job.task = task;
  if (host && host->communicates) return GLIA_OK;
  if (!glia_uses_runner(instruction)) {
    glia_nki_machine_t *paused = NULL;
    return glia_run_fallible(r->executor, r->recording, &r->job, INT64_MAX, &paused);
  }
  if (task->parallel) {
    glia_team_run(r->executable.threads, work, &r->job);
  } else {
    work(&r->job, &GLIA_SOLO_WORKER);
  }
  return GLIA_OK;
}

static glia_anomaly_t anomaly_of(const replay_t *r, const glia_view_t *view) {
  return glia_values_anomaly(view, r->memory[view->buffer], r->executor->threads);
}

// The input with the worst values.
static slot_t worst_input(const replay_t *r, const glia_instruction_t *instruction) {
  slot_t worst = {0};
  for (int k = instruction->output_count; k < instruction->view_count; k++) {
    const glia_view_t *view = &instruction->views[k];
    if (view->buffer < 0) continue;
    slot_t slot = r->slots[view->buffer];
    if (slot.written && slot.taint.anomaly == GLIA_ALL_FINITE) continue;
    glia_anomaly_t found = anomaly_of(r, view);
    if (found > slot.taint.anomaly)
      slot.taint.maker = slot.lost ? GLIA_FROM_LOST : GLIA_FROM_OUTSIDE;
    slot.taint.anomaly = found;
    if (found > worst.taint.anomaly) worst = slot;
  }
  bool has_nan = host_call_of(r, instruction) && host_call_of(r, instruction)->communicates;
  for (int n = 0; n < instruction->node_count; n++) {
    const glia_node_t *node = &instruction->nodes[n];
    has_nan |= node->kind == GLIA_NODE_SCALAR && glia_dtype_is_float(node->dtype) &&
               isnan(r->job.scalars[node->ref].value.real);
  }
  if (has_nan && worst.taint.anomaly != GLIA_HAS_NAN) {
    worst.taint = (taint_t){GLIA_HAS_NAN, GLIA_FROM_OUTSIDE};
  }
  return worst;
}

static glia_status_t follow(replay_t *r, int64_t i) {
  const glia_graph_t *graph = &r->executable.program.graph;
  const glia_instruction_t *instruction = &graph->instructions.items[i];
  for (int k = 0; k < instruction->view_count; k++) {
    if (instruction->views[k].buffer >= 0) GLIA_TRY(bind(r, instruction->views[k].buffer));
  }
  slot_t input = worst_input(r, instruction);
  GLIA_TRY(run_task(r, &r->executable.tasks[i]));
  for (int k = 0; k < instruction->output_count; k++) {
    const glia_view_t *view = &instruction->views[k];
    if (view->buffer < 0) continue;
    slot_t *slot = &r->slots[view->buffer];
    glia_anomaly_t found = anomaly_of(r, view);
    // A scatter's view is its whole table, which it does not list among its inputs.
    bool inherits = found <= input.taint.anomaly || instruction->opcode == GLIA_OP_SCATTER;
    bool replaces = glia_writes_whole_buffer(graph, instruction, k);
    if (found > slot->taint.anomaly || replaces) {
      int64_t source = found <= input.taint.anomaly ? input.taint.maker : GLIA_FROM_OUTSIDE;
      slot->taint = (taint_t){found, inherits ? source : i};
      slot->cause = inherits ? input.cause : input.taint;
    }
    if (found == GLIA_HAS_NAN) slot->writer = i;
    slot->written |= replaces;
  }
  for (int k = 0; k < instruction->view_count; k++) {
    int32_t b = instruction->views[k].buffer;
    if (b >= 0 && r->slots[b].last_use == i) unbind(r, b);
  }
  return GLIA_OK;
}

static void conclude(const replay_t *r, glia_nan_origin_t *origin) {
  for (int64_t b = 0; b < r->recording->buffers.count; b++) {
    const slot_t *slot = &r->slots[b];
    int64_t maker = slot->taint.maker;
    if (!(r->recording->buffers.items[b].flags & GLIA_BUFFER_OUTPUT) ||
        slot->taint.anomaly != GLIA_HAS_NAN || maker == GLIA_FROM_OUTSIDE) {
      continue;
    }
    if (origin->nan < 0 || (maker >= 0 && maker < origin->nan)) {
      *origin = (glia_nan_origin_t){maker, slot->cause.maker,
                                    slot->cause.anomaly == GLIA_HAS_INFINITY, slot->writer};
    }
  }
}

static glia_status_t replay(replay_t *r) {
  glia_graph_t *graph = &r->executable.program.graph;
  GLIA_TRY(glia_executable_prepare(&r->executable, r->executor->threads));
  const glia_executable_t *executable = &r->executable;
  int64_t bytes = glia_executable_team_bytes(executable) + 1;
  r->memory = GLIA_ARENA_NEW(&graph->arena, char *, graph->buffers.count);
  r->slots = GLIA_ARENA_NEW(&graph->arena, slot_t, graph->buffers.count);
  char *block = r->memory && r->slots ? glia_host_take(&r->executor->memory->host, bytes) : NULL;
  if (!block) return GLIA_OUT_OF_MEMORY;
  r->job = (glia_job_t){.memory = r->memory,
                        .scalars = r->recording->scalars.items,
                        .workspace = block,
                        .scratch = block + executable->workspace_bytes,
                        .scratch_bytes = executable->scratch_bytes};
  for (int64_t i = 0; i < graph->instructions.count; i++) {
    const glia_instruction_t *instruction = &graph->instructions.items[i];
    for (int k = 0; k < instruction->view_count; k++) {
      if (instruction->views[k].buffer >= 0) r->slots[instruction->views[k].buffer].last_use = i;
    }
  }
  glia_status_t status = GLIA_OK;
  for (int64_t i = 0; i < graph->instructions.count && status == GLIA_OK; i++)
    status = follow(r, i);
  for (int64_t b = 0; b < graph->buffers.count; b++) unbind(r, b);
  glia_host_give(&r->executor->memory->host, block, bytes);
  return status;
}

glia_status_t glia_replay_find_nan(glia_executor_t *executor, const glia_recording_t *recording,
                                   char *const *before, glia_nan_origin_t *out_origin) {
  replay_t r = {.executor = executor, .recording = recording, .before = before};
  *out_origin = (glia_nan_origin_t){.nan = GLIA_FROM_OUTSIDE};
  glia_status_t status = glia_recording_decode(recording, &r.executable.program.graph);
  if (status == GLIA_OK) status = replay(&r);
  if (status == GLIA_OK) conclude(&r, out_origin);
  glia_program_release(&r.executable.program);
  return status;
}
