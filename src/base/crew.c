#include "base/crew.h"

#include "base/clock.h"

struct glia_crew {
  glia_crew_lead_fn *lead;
  void *lead_context;
  glia_worker_t *leader;
  glia_team_fn *task;  // what the followers run after the next barrier; NULL tells them to leave
  void *task_context;
  // Only the leader's, and so off the line that the followers read.
  _Alignas(GLIA_CACHE_LINE) glia_crew_times_t times;
  int64_t lap_start;
};

// The time since the last call.
static int64_t lap(glia_crew_t *crew) {
  int64_t start = crew->lap_start;
  crew->lap_start = glia_clock_ns();
  return crew->lap_start - start;
}

static void work(void *context, glia_worker_t *worker) {
  glia_crew_t *crew = context;
  if (worker->index == 0) {
    crew->leader = worker;
    crew->times.waited += lap(crew);
    crew->lead(crew->lead_context, crew);
    lap(crew);
    crew->task = NULL;
    glia_worker_barrier(worker);
    return;
  }
  for (glia_worker_barrier(worker); crew->task; glia_worker_barrier(worker)) {
    crew->task(crew->task_context, worker);
    glia_worker_barrier(worker);
  }
}

glia_crew_times_t glia_crew_run(int threads, glia_crew_lead_fn *lead, void *context) {
  glia_crew_t crew = {.lead = lead, .lead_context = context, .lap_start = glia_clock_ns()};
  glia_team_run(threads, work, &crew);
  crew.times.waited += lap(&crew);
  return crew.times;
}

int glia_crew_size(const glia_crew_t *crew) {
  return crew->leader->count;
}

void glia_crew_share(glia_crew_t *crew, glia_team_fn *task, void *context) {
  crew->task = task;
  crew->task_context = context;
  lap(crew);
  glia_worker_barrier(crew->leader);
  crew->times.waited += lap(crew);
  task(context, crew->leader);
  crew->times.worked += lap(crew);
  glia_worker_barrier(crew->leader);
  crew->times.waited += lap(crew);
}
