// The executor. The calling thread leads: it makes every decision, and runs the small tasks alone.
// At the first large task it opens one parallel region, which lasts until a host call or the end.
#include "executor/run.h"

#include "base/clock.h"
#include "base/crew.h"
#include "executor/damage.h"

enum { SMALL_TEMPORARY = 1 << 20 };
enum { NANOSECONDS_BETWEEN_CLOCKS = 200000 };

// ---- Memory ----

static glia_host_memory_t *host_of(const glia_run_t *run) {
  return &run->executor->memory->host;
}

static glia_buffer_t *buffer_of(const glia_run_t *run, int64_t b) {
  const glia_graph_t *graph = &run->executable->program.graph;
  return graph->buffers.items[b].flags ? glia_recording_buffer(run->recording, b) : NULL;
}

// Whether a temporary cannot have its planned place, since the host had no memory for that.
static bool is_displaced(const glia_run_t *run, int64_t b) {
  int64_t lender = run->executable->program.locations[b].lender;
  return lender == GLIA_NO_LENDER ? !run->block || run->scattered : !run->memory.items[lender];
}

// `shortage` is why the temporaries are scattered, if they are.
static void bind_buffer(glia_run_t *run, int64_t b, glia_failure_t *shortage) {
  const glia_program_t *program = &run->executable->program;
  glia_buffer_t *buffer = buffer_of(run, b);
  glia_location_t at = program->locations[b];
  bool borrows = at.lender != GLIA_NO_LENDER;
  char **memory = &run->memory.items[b];
  *memory = NULL;
  if (buffer) {
    if (glia_buffers_bind(run->executor->memory, buffer) != GLIA_OK) {
      glia_failure_t *failure = glia_failure_create(&run->executor->inboxes, GLIA_OUT_OF_MEMORY);
      glia_damage_mark(run, b, GLIA_UNCOMPUTED, failure);
      glia_failure_assign(&failure, NULL);
    } else if (buffer->failure) {
      glia_damage_mark(run, b, GLIA_UNCOMPUTED, buffer->failure);
    } else if (buffer->missed && !buffer->missed->raised_in_owner) {
      glia_damage_mark(run, b, GLIA_INTACT, buffer->missed);
    }
    *memory = buffer->memory;
  } else if (at.offset == GLIA_UNPLACED) {
    return;
  } else if (!is_displaced(run, b)) {
    *memory = at.offset + (borrows ? run->memory.items[at.lender]
                                   : run->block + glia_executable_team_bytes(run->executable));
  } else if (borrows || program->graph.buffers.items[b].bytes <= SMALL_TEMPORARY) {
    *memory = glia_host_take(host_of(run), program->graph.buffers.items[b].bytes);
  }
  if (*memory || buffer) return;
  glia_damage_mark(run, b, GLIA_UNCOMPUTED, borrows ? run->causes.items[at.lender] : shortage);
}

glia_status_t glia_run_begin(glia_run_t *run, const glia_executable_t *executable,
                             const glia_recording_t *recording) {
  int64_t count = executable->program.graph.buffers.count;
  if (!GLIA_RESERVE(run->memory, count) || !GLIA_RESERVE(run->damage, count) ||
      !GLIA_RESERVE(run->definers, count) || !GLIA_RESERVE(run->causes, count)) {
    return GLIA_OUT_OF_MEMORY;
  }
  glia_host_settle(host_of(run));
  run->executable = executable;
  run->recording = recording;
  run->next = 0;
  run->damaged = false;
  run->block_bytes = glia_executable_team_bytes(executable) + executable->program.temporary_bytes;
  run->block = run->block_bytes ? glia_host_take(host_of(run), run->block_bytes) : NULL;
  run->scattered = run->block_bytes && !run->block;
  glia_failure_t *shortage = NULL;
  if (run->scattered) {
    // The work that is too large fails like a bad index. Were it kept, it would block the queue.
    shortage = glia_failure_create(&run->executor->inboxes, GLIA_OUT_OF_MEMORY);
    glia_damage_track(run);
    run->block_bytes = glia_executable_team_bytes(executable);
    run->block = glia_host_take(host_of(run), run->block_bytes);
    if (!run->block) {
      glia_failure_assign(&shortage, NULL);
      run->executable = NULL;
      return GLIA_OUT_OF_MEMORY;
    }
  }
  const glia_location_t *locations = executable->program.locations;
  for (int64_t b = 0; b < count; b++) {
    if (locations[b].lender == GLIA_NO_LENDER) bind_buffer(run, b, shortage);
  }
  for (int64_t b = 0; b < count; b++) {
    if (locations[b].lender != GLIA_NO_LENDER) bind_buffer(run, b, shortage);
  }
  glia_failure_assign(&shortage, NULL);
  return GLIA_OK;
}

static void mark_buffer(const glia_run_t *run, int64_t b, glia_buffer_t *buffer) {
  glia_damage_t damage = run->damage.items[b];
  glia_failure_t *cause = run->causes.items[b];
  glia_failure_assign(&buffer->failure, damage == GLIA_UNCOMPUTED ? cause : NULL);
  if (run->recording->written.items[b]) {
    glia_failure_assign(&buffer->missed, damage == GLIA_STALE ? cause : NULL);
  }
}

void glia_run_end(glia_run_t *run) {
  const glia_graph_t *graph = &run->executable->program.graph;
  for (int64_t b = 0; b < graph->buffers.count && run->damaged; b++) {
    glia_buffer_t *buffer = buffer_of(run, b);
    if (buffer) {
      mark_buffer(run, b, buffer);
    } else if (is_displaced(run, b)) {
      glia_host_give(host_of(run), run->memory.items[b], graph->buffers.items[b].bytes);
    }
    glia_failure_assign(&run->causes.items[b], NULL);
  }
  glia_host_give(host_of(run), run->block, run->block_bytes);
  glia_host_settle(host_of(run));
  glia_trace_t *trace = run->executor->trace;
  trace->counters.programs_run++;
  trace->counters.instructions_run += graph->instructions.count;
  glia_trace_notify(trace, GLIA_EVENT_RUN_ENDS, run);
  glia_failure_assign(&run->failure, NULL);
  run->executable = NULL;
}

void glia_run_release(glia_run_t *run) {
  if (run->paused_kernel) glia_nki_machine_destroy(run->paused_kernel);
  if (run->executable) glia_run_end(run);
  glia_free((void *)run->memory.items);
  glia_free(run->damage.items);
  glia_free(run->definers.items);
  glia_free((void *)run->causes.items);
}

// ---- Tasks ----

// One call of glia_run_advance.
typedef struct advance {
  glia_run_t *run;
  int64_t deadline;
  bool out_of_time;
  bool alone;  // the leader does the parallel tasks too
  glia_job_t job;
} advance_t;

static glia_status_t run_host_call(const glia_host_call_t *host, const glia_job_t *job) {
  if (!host) return glia_fail(GLIA_INVALID, "a graph names a host call that it does not have");
  const glia_instruction_t *call = job->task->instruction;
  void **memory = (void **)glia_alloc((size_t)call->view_count * sizeof *memory);
  if (!memory) return GLIA_OUT_OF_MEMORY;
  for (int k = 0; k < call->view_count; k++) {
    if (call->views[k].buffer >= 0) memory[k] = job->memory[call->views[k].buffer];
  }
  char message[GLIA_MESSAGE_BYTES] = "";
  glia_status_t status =
      host->run(host, call->views, memory, call->output_count, message, sizeof message);
  glia_free((void *)memory);
  return status == GLIA_OK || status == GLIA_PAUSED ? status : glia_fail(status, "%s", message);
}

glia_status_t glia_run_fallible(glia_executor_t *executor, const glia_recording_t *recording,
                                const glia_job_t *job, int64_t deadline,
                                glia_nki_machine_t **paused_kernel) {
  const glia_instruction_t *instruction = job->task->instruction;
  if (instruction->opcode == GLIA_OP_HOST_CALL) {
    int64_t number = instruction->attributes[0].integer;
    bool exists = number >= 0 && number < recording->host_calls.count;
    return run_host_call(exists ? recording->host_calls.items[number] : NULL, job);
  }
  if (glia_is_host_product(instruction)) return run_host_call(executor->host_product, job);
  if (instruction->opcode == GLIA_OP_NKI) {
    return glia_nki_launches_run(&executor->launches, job, executor->threads, deadline,
                                 paused_kernel);
  }
  const char *name = executor->origin_name(instruction->origin);
  return glia_run_check(job, name ? name : "an operator");
}

static void run_share(void *context, glia_worker_t *worker) {
  glia_job_run(context, worker);
}

static bool is_done_by_stand_in(const glia_run_t *run, const glia_job_t *job, glia_crew_t *crew) {
  const glia_recording_t *recording = run->recording;
  if (recording->marks.count == 0) return false;
  int32_t source = run->executable->program.source_of[run->next];
  int mark = source < recording->marks.count ? recording->marks.items[source] : 0;
  return mark && run->executor->stand_in(run->executor->stand_in_context, mark, job, crew);
}

// `crew` is NULL outside the parallel region. False if the task has paused, and must run again.
static bool run_task(advance_t *advance, const glia_task_t *task, glia_crew_t *crew) {
  glia_run_t *run = advance->run;
  glia_job_t job = advance->job;
  job.task = task;
  if (run->damaged && !glia_damage_admit(run, &job.skipped)) return true;
  glia_trace_notify(run->executor->trace, GLIA_EVENT_TASK_BEGINS, run);
  bool uses_runner = glia_uses_runner(task->instruction);
  if (uses_runner && is_done_by_stand_in(run, &job, task->parallel ? crew : NULL)) return true;
  if (task->parallel && crew) {
    glia_crew_share(crew, run_share, &job);
  } else if (uses_runner) {
    glia_job_run(&job, &GLIA_SOLO_WORKER);
  } else {
    glia_status_t status = glia_run_fallible(run->executor, run->recording, &job, advance->deadline,
                                             &run->paused_kernel);
    if (status == GLIA_PAUSED) return false;
    if (status != GLIA_OK) glia_damage_fail(run, status);
  }
  return true;
}

// Runs tasks until one needs the parallel region opened or closed.
static void lead(void *context, glia_crew_t *crew) {
  advance_t *advance = context;
  glia_run_t *run = advance->run;
  const glia_trace_t *trace = run->executor->trace;
  double unclocked = 0;
  while (run->next < run->executable->program.graph.instructions.count && !advance->out_of_time) {
    const glia_task_t *task = &run->executable->tasks[run->next];
    bool leaves_team = glia_is_opaque(task->instruction) || glia_is_host_product(task->instruction);
    if (crew ? leaves_team : task->parallel && !advance->alone) return;
    bool is_timed = glia_trace_wants(trace, GLIA_EVENT_BIT(TASK_ENDS));
    if (is_timed) run->task_start = glia_clock_ns();
    bool ended = run_task(advance, task, crew);
    if (is_timed) glia_trace_notify(trace, GLIA_EVENT_TASK_ENDS, run);
    if (ended) run->next++;
    unclocked += task->nanoseconds + 100;
    if (unclocked > NANOSECONDS_BETWEEN_CLOCKS || leaves_team) {
      advance->out_of_time = glia_clock_ns() > advance->deadline;
      unclocked = 0;
    }
  }
}

// From a parallel task on. A small program has the team only while that pays.
static void lead_team(advance_t *advance) {
  const glia_executable_t *executable = advance->run->executable;
  glia_team_account_t *account = &advance->run->executor->team_account;
  advance->alone = executable->pieces && !glia_team_account_is_open(account, glia_clock_ns());
  if (advance->alone) {
    lead(advance, NULL);
    return;
  }
  glia_crew_times_t times = glia_crew_run(executable->threads, lead, advance);
  if (!executable->pieces) return;
  // Each other piece is as long as the leader's, unless the leader lost its CPU meanwhile.
  int64_t others = times.worked * (executable->pieces - 1);
  int64_t spared = glia_min(others, (int64_t)executable->shared_nanoseconds);
  glia_team_account_add(account, spared - times.waited, glia_clock_ns());
}

glia_status_t glia_run_advance(glia_run_t *run, int64_t deadline) {
  const glia_executable_t *executable = run->executable;
  int64_t count = executable->program.graph.instructions.count;
  advance_t advance = {
      .run = run,
      .deadline = deadline,
      .job = {.memory = run->memory.items,
              .scalars = run->recording->scalars.items,
              .workspace = run->block,
              .scratch = run->block ? run->block + executable->workspace_bytes : NULL,
              .scratch_bytes = executable->scratch_bytes}};
  glia_trace_notify(run->executor->trace, GLIA_EVENT_RUN_RESUMES, run);
  while (run->next < count && !advance.out_of_time) {
    if (executable->tasks[run->next].parallel) {
      lead_team(&advance);
    } else {
      lead(&advance, NULL);
    }
  }
  glia_trace_notify(run->executor->trace, GLIA_EVENT_RUN_PAUSES, run);
  return run->next == count ? GLIA_OK : GLIA_PAUSED;
}
