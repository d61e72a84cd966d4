// No index is read back from the page: each comes from this file's own state.
#include "analysis/monitor/publisher.h"

#include "analysis/monitor/directory.h"
#include "base/clock.h"
#include "base/settings.h"

typedef struct core {
  int workers;                // threads that are at work on it
  int64_t busy_ns, since_ns;  // before they began, and when that was
} core_t;

static struct {
  glia_context_t *context;
  bool has_started;
  int core_of[GLIA_MAX_CORES];           // by device; a rank's devices all stand for one core
  int64_t tensor_bytes[GLIA_MAX_CORES];  // by device
  core_t cores[GLIA_MAX_CORES];
  int only_core;  // the one in use; NO_CORE or SEVERAL_CORES otherwise
  int64_t programs_loaded;
  const glia_executable_t *rows[GLIA_PAGE_PROGRAMS];
} state;

enum { NO_CORE = -1, SEVERAL_CORES = -2 };

static struct {
  int core, row;
  int64_t requested_ns, resumed_ns, paused_ns, device_ns;
  uint64_t flops;  // of the instruction that is running
} execution;

static void start(void) {
  const glia_target_t *target = &state.context->memory.devices.target;
  state.has_started = true;
  state.only_core = NO_CORE;
  for (int i = 0; i < target->device_count; i++) state.core_of[i] = target->cores[i];
  glia_page_identity_t identity;
  glia_page_identify(&identity, target);
  bool wanted = true;
  glia_status_t status = glia_setting_flag("GLIA_MONITOR", &wanted);
  if (status == GLIA_OK && wanted) status = glia_directory_publish(&identity);
  if (status == GLIA_OK) return;
  glia_warn("neuron-top will not show this process: %s. GLIA_MONITOR=0 silences this.",
            glia_message());
}

// ---- Memory ----

// The first call for a device marks its core as in use.
static void publish_tensors(int device) {
  const glia_ledger_t *ledger = &state.context->memory.devices.items[device].ledger;
  int64_t bytes = ledger->stats[GLIA_LEDGER_ALLOCATED][GLIA_LEDGER_ALL].current;
  int core = state.core_of[device];
  if (state.only_core != core) {
    state.only_core = state.only_core == NO_CORE ? core : SEVERAL_CORES;
    glia_own_page->cores[core].in_use = 1;
  }
  glia_own_page->cores[core].tensor_bytes += bytes - state.tensor_bytes[device];
  state.tensor_bytes[device] = bytes;
}

// ---- Programs ----

// With NULL, a free row. -1 if there is none.
static int row_of(const glia_executable_t *executable) {
  for (int at = 0; at < GLIA_PAGE_PROGRAMS; at++) {
    if (state.rows[at] == executable) return at;
  }
  return -1;
}

static void load(const glia_executable_t *executable) {
  int at = row_of(NULL);
  if (at < 0) return;
  state.rows[at] = executable;
  volatile glia_page_program_t *row = &glia_own_page->programs[at];
  row->hash = executable->hash;
  row->core = state.only_core >= 0 ? state.only_core : execution.core;
  row->instructions = executable->program.graph.instructions.count;
  row->code_bytes = glia_graph_bytes(&executable->program.graph);
  row->scratch_bytes = executable->program.temporary_bytes + glia_executable_team_bytes(executable);
  row->runs = 0;
  glia_page_fence();
  row->id = ++state.programs_loaded;
}

static void unload(const glia_executable_t *executable) {
  int at = row_of(executable);
  if (at < 0) return;
  state.rows[at] = NULL;
  glia_own_page->programs[at].id = 0;
  glia_page_fence();
}

// ---- Busy time ----

static void count_worker(int index, bool begins, int64_t now) {
  core_t *core = &state.cores[index];
  if (core->workers > 0) core->busy_ns += now - core->since_ns;
  core->since_ns = now;
  // Work may end that began before there was a page.
  core->workers = begins ? core->workers + 1 : (int)glia_max(0, core->workers - 1);
  glia_own_page->cores[index].busy = glia_page_busy(core->busy_ns, core->workers > 0, now);
}

// Several threads' spans may overlap.
static void count_span(const glia_traced_span_t *span, bool begins) {
  if (span->kind != GLIA_SPAN_HOST_KERNEL || span->device < 0 || span->device >= GLIA_MAX_CORES) {
    return;
  }
  count_worker(state.core_of[span->device], begins, glia_clock_ns());
}

// ---- Executions ----

// All devices share the queue, so one program may serve several. -1 if the instruction touches only
// temporaries that no tensor stood for.
static int core_of_instruction(const glia_run_t *run, const glia_instruction_t *instruction) {
  for (int k = 0; k < instruction->view_count; k++) {
    int32_t b = instruction->views[k].buffer;
    if (b < 0 || b >= run->recording->buffers.count) continue;
    const glia_buffer_t *buffer = glia_recording_buffer(run->recording, b);
    if (buffer) return state.core_of[buffer->device];
  }
  return -1;
}

// That of the next instruction which has one.
static int core_ahead(const glia_run_t *run) {
  if (state.only_core >= 0) return state.only_core;
  const glia_graph_t *graph = &run->executable->program.graph;
  for (int64_t i = run->next; i < graph->instructions.count; i++) {
    int core = core_of_instruction(run, &graph->instructions.items[i]);
    if (core >= 0) return core;
  }
  return execution.core;
}

static void credit_flops(void) {
  if (execution.flops) glia_own_page->cores[execution.core].flops += execution.flops;
  execution.flops = 0;
}

static void request_run(void) {
  execution.requested_ns = glia_clock_ns();
  execution.device_ns = 0;
}

static void resume_run(const glia_run_t *run) {
  execution.core = core_ahead(run);
  execution.row = row_of(run->executable);
  if (execution.row >= 0) {
    volatile glia_page_program_t *row = &glia_own_page->programs[execution.row];
    if (run->next == 0) row->core = execution.core;
    glia_own_page->running = row->id;
  }
  execution.resumed_ns = glia_clock_ns();
  count_worker(execution.core, true, execution.resumed_ns);
}

static void begin_task(const glia_run_t *run) {
  const glia_instruction_t *instruction = run->executable->tasks[run->next].instruction;
  credit_flops();
  const glia_runner_t *runner = &glia_runners[instruction->opcode];
  if (runner->flops) execution.flops = (uint64_t)runner->flops(instruction);
  int core = state.only_core >= 0 ? -1 : core_of_instruction(run, instruction);
  if (core < 0 || core == execution.core) return;
  int64_t now = glia_clock_ns();
  count_worker(execution.core, false, now);
  count_worker(core, true, now);
  execution.core = core;
}

static void pause_run(void) {
  credit_flops();
  execution.paused_ns = glia_clock_ns();
  execution.device_ns += execution.paused_ns - execution.resumed_ns;
  count_worker(execution.core, false, execution.paused_ns);
  glia_own_page->running = 0;
}

static glia_outcome_t outcome_of(const glia_run_t *run) {
  if (!run->failure) return GLIA_OUTCOME_COMPLETED;
  return run->failure->status == GLIA_OUT_OF_MEMORY ? GLIA_OUTCOME_OUT_OF_MEMORY
                                                    : GLIA_OUTCOME_FAILED;
}

static void end_run(const glia_run_t *run) {
  if (execution.row >= 0) glia_own_page->programs[execution.row].runs++;
  glia_own_page->outcomes[outcome_of(run)]++;
  glia_own_page->total_latency[glia_page_bucket(execution.paused_ns - execution.requested_ns)]++;
  glia_own_page->device_latency[glia_page_bucket(execution.device_ns)]++;
}

// ---- The observer ----

static void notify(glia_observer_t *observer, glia_event_t event, const void *subject) {
  (void)observer;
  if (event == GLIA_EVENT_BUFFER_MADE && !state.has_started) start();
  if (!glia_own_page) return;
  switch (event) {
    case GLIA_EVENT_BUFFER_MADE:
    case GLIA_EVENT_BUFFER_FREED:
      publish_tensors(((const glia_buffer_change_t *)subject)->device);
      break;
    case GLIA_EVENT_HOST_MEMORY: glia_own_page->host_bytes = *(const int64_t *)subject; break;
    case GLIA_EVENT_PROGRAM_LOADED: load(subject); break;
    case GLIA_EVENT_PROGRAM_UNLOADED: unload(subject); break;
    case GLIA_EVENT_SPAN_BEGINS: count_span(subject, true); break;
    case GLIA_EVENT_SPAN_ENDS: count_span(subject, false); break;
    case GLIA_EVENT_RUN_REQUESTED: request_run(); break;
    case GLIA_EVENT_RUN_REFUSED: glia_own_page->outcomes[GLIA_OUTCOME_NOT_STARTED]++; break;
    case GLIA_EVENT_RUN_RESUMES: resume_run(subject); break;
    case GLIA_EVENT_TASK_BEGINS: begin_task(subject); break;
    case GLIA_EVENT_RUN_PAUSES: pause_run(); break;
    case GLIA_EVENT_RUN_ENDS: end_run(subject); break;
    default: break;
  }
}

void glia_publisher_attach(glia_context_t *context) {
  static glia_observer_t observer = {
      .notify = notify,
      .events =
          GLIA_EVENT_BIT(BUFFER_MADE) | GLIA_EVENT_BIT(BUFFER_FREED) | GLIA_EVENT_BIT(HOST_MEMORY) |
          GLIA_EVENT_BIT(PROGRAM_LOADED) | GLIA_EVENT_BIT(PROGRAM_UNLOADED) |
          GLIA_EVENT_BIT(SPAN_BEGINS) | GLIA_EVENT_BIT(SPAN_ENDS) | GLIA_EVENT_BIT(RUN_REQUESTED) |
          GLIA_EVENT_BIT(RUN_REFUSED) | GLIA_EVENT_BIT(RUN_RESUMES) | GLIA_EVENT_BIT(TASK_BEGINS) |
          GLIA_EVENT_BIT(RUN_PAUSES) | GLIA_EVENT_BIT(RUN_ENDS)};
  state.context = context;
  glia_trace_add_observer(&context->trace, &observer);
}
