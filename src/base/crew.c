#include "base/crew.h"

struct glia_crew {
  glia_crew_lead_fn *lead;
  void *lead_context;
  glia_worker_t *leader;
  glia_team_fn *task;  // what the followers run after the next barrier; NULL tells them to leave
  void *task_context;
};

static void work(void *context, glia_worker_t *worker) {
  glia_crew_t *crew = context;
  if (worker->index == 0) {
    crew->leader = worker;
    crew->lead(crew->lead_context, crew);
    crew->task = NULL;
    glia_worker_barrier(worker);
    return;
  }
  for (glia_worker_barrier(worker); crew->task; glia_worker_barrier(worker)) {
    crew->task(crew->task_context, worker);
    glia_worker_barrier(worker);
  }
}

void glia_crew_run(int threads, glia_crew_lead_fn *lead, void *context) {
  glia_team_run(threads, work, &(glia_crew_t){.lead = lead, .lead_context = context});
}

int glia_crew_size(const glia_crew_t *crew) {
  return crew->leader->count;
}

void glia_crew_share(glia_crew_t *crew, glia_team_fn *task, void *context) {
  crew->task = task;
  crew->task_context = context;
  glia_worker_barrier(crew->leader);
  task(context, crew->leader);
  glia_worker_barrier(crew->leader);
}
