// The executor. The calling thread leads: it makes every decision, and runs the small steps alone.
// At the first large step it opens one parallel region, which lasts until a host call or the end.
#include "runtime/run.h"

#include "base/clock.h"
#include "graph/table.h"
#include "runtime/counters.h"
#include "runtime/damage.h"
#include "runtime/host_memory.h"
#include "runtime/nki_launches.h"
#include "runtime/profile.h"
#include "runtime/publisher.h"

enum { SMALL_TEMPORARY = 1 << 20 };
enum { NANOSECONDS_BETWEEN_CLOCKS = 200000 };

// ---- Memory ----

static glia_buffer_t *buffer_of(const glia_run_t *run, int64_t b) {
  const glia_graph_t *graph = &run->executable->program.graph;
  return graph->buffers.items[b].flags ? glia_buffers_get(run->recording->list.handles.items[b])
                                       : NULL;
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
    if (glia_buffers_bind(buffer) != GLIA_OK) {
      glia_failure_t *failure = glia_failure_create(GLIA_OUT_OF_MEMORY);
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
    *memory = glia_host_take(program->graph.buffers.items[b].bytes);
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
  glia_host_settle();
  run->executable = executable;
  run->recording = recording;
  run->next = 0;
  run->damaged = false;
  run->block_bytes = glia_executable_team_bytes(executable) + executable->program.temporary_bytes;
  run->block = run->block_bytes ? glia_host_take(run->block_bytes) : NULL;
  run->scattered = run->block_bytes && !run->block;
  glia_failure_t *shortage = NULL;
  if (run->scattered) {
    // The work that is too large fails like a bad index. Were it kept, it would block the queue.
    shortage = glia_failure_create(GLIA_OUT_OF_MEMORY);
    glia_damage_track(run);
    run->block_bytes = glia_executable_team_bytes(executable);
    run->block = glia_host_take(run->block_bytes);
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
      glia_host_give(run->memory.items[b], graph->buffers.items[b].bytes);
    }
    glia_failure_assign(&run->causes.items[b], NULL);
  }
  glia_host_give(run->block, run->block_bytes);
  glia_host_settle();
  glia_failure_assign(&run->failure, NULL);
  glia_counters.programs_run++;
  glia_counters.instructions_run += graph->instructions.count;
  run->executable = NULL;
}

// ---- Steps ----

typedef struct crew {
  glia_run_t *run;
  int64_t deadline;
  bool out_of_time;
  glia_job_t job;  // what the followers run after the next barrier; no step sends them home
} crew_t;

glia_status_t glia_run_host_call(const glia_recording_t *recording, const glia_job_t *job) {
  const glia_instruction_t *call = job->step->instruction;
  int64_t number = call->attributes[0].integer;
  if (number < 0 || number >= recording->host_calls.count) {
    return glia_fail(GLIA_INVALID, "a graph names a host call that it does not have");
  }
  const glia_host_call_t *host = recording->host_calls.items[number];
  void **memory = (void **)glia_alloc((size_t)call->view_count * sizeof *memory);
  if (!memory) return GLIA_OUT_OF_MEMORY;
  for (int k = 0; k < call->view_count; k++) {
    if (call->views[k].buffer >= 0) memory[k] = job->memory[call->views[k].buffer];
  }
  char message[GLIA_MESSAGE_BYTES] = "";
  glia_status_t status =
      host->run(host, call->views, memory, call->output_count, message, sizeof message);
  glia_free((void *)memory);
  return status == GLIA_OK ? status : glia_fail(status, "%s", message);
}

static glia_status_t run_fallible(const crew_t *crew, const glia_job_t *job) {
  const char *name = glia_origin_name(job->step->instruction->origin);
  switch (job->step->instruction->opcode) {
    case GLIA_OP_CHECK: return glia_run_check(job, name ? name : "an operator");
    case GLIA_OP_NKI: return glia_nki_launch_run(job, crew->deadline, &crew->run->paused_kernel);
    default: return glia_run_host_call(crew->run->recording, job);
  }
}

// `leader` is NULL outside the parallel region. False if the step has paused, and must run again.
static bool run_step(crew_t *crew, const glia_step_t *step, glia_worker_t *leader) {
  glia_run_t *run = crew->run;
  glia_job_t job = crew->job;
  job.step = step;
  job.skipped = 0;
  if (run->damaged && !glia_damage_admit(run, &job.skipped)) return true;
  const glia_instruction_t *instruction = step->instruction;
  const glia_runner_t *runner = &glia_runners[instruction->opcode];
  glia_publisher_step(run, instruction);
  if (step->parallel) {
    crew->job = job;
    glia_worker_barrier(leader);
    runner->run(&crew->job, leader);
    glia_worker_barrier(leader);
  } else if (runner->run) {
    runner->run(&job, &GLIA_SOLO_WORKER);
  } else {
    glia_status_t status = run_fallible(crew, &job);
    if (status == GLIA_PAUSED || run->paused_kernel) return false;
    if (status == GLIA_OK) return true;
    glia_damage_fail(run, status);
  }
  return true;
}

// Runs steps until one needs the parallel region opened or closed.
static void lead(crew_t *crew, glia_worker_t *leader) {
  glia_run_t *run = crew->run;
  double unclocked = 0;
  while (run->next < run->executable->program.graph.instructions.count && !crew->out_of_time) {
    const glia_step_t *step = &run->executable->steps[run->next];
    bool leaves_team = glia_is_opaque(step->instruction);
    if (leader ? leaves_team : step->parallel) return;
    int64_t start = glia_profile_is_on() ? glia_clock_ns() : 0;
    bool ended = run_step(crew, step, leader);
    if (start) glia_profile_add_step(run, start);
    if (ended) run->next++;
    unclocked += step->nanoseconds + 100;
    if (unclocked > NANOSECONDS_BETWEEN_CLOCKS || leaves_team) {
      crew->out_of_time = glia_clock_ns() > crew->deadline;
      unclocked = 0;
    }
  }
}

static void work(void *context, glia_worker_t *worker) {
  crew_t *crew = context;
  if (worker->index == 0) {
    lead(crew, worker);
    crew->job.step = NULL;
    glia_worker_barrier(worker);
    return;
  }
  for (glia_worker_barrier(worker); crew->job.step; glia_worker_barrier(worker)) {
    glia_runners[crew->job.step->instruction->opcode].run(&crew->job, worker);
    glia_worker_barrier(worker);
  }
}

bool glia_run_advance(glia_run_t *run, int64_t deadline) {
  const glia_executable_t *executable = run->executable;
  int64_t count = executable->program.graph.instructions.count;
  crew_t crew = {.run = run,
                 .deadline = deadline,
                 .job = {.memory = run->memory.items,
                         .scalars = run->recording->scalars.items,
                         .workspace = run->block,
                         .scratch = run->block ? run->block + executable->workspace_bytes : NULL,
                         .scratch_bytes = executable->scratch_bytes}};
  while (run->next < count && !crew.out_of_time) {
    if (executable->steps[run->next].parallel) {
      glia_team_run(executable->threads, work, &crew);
    } else {
      lead(&crew, NULL);
    }
  }
  return run->next == count;
}
