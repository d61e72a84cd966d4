// A leader and its followers, inside one parallel region.
//
// The calling thread leads: it makes every decision and does small work alone, while the others
// wait. For large work it hands the whole team a task. That costs two barriers, which is far less
// than opening a region for each task.
#ifndef GLIA_BASE_CREW_H
#define GLIA_BASE_CREW_H

#include "base/team.h"

typedef struct glia_crew glia_crew_t;

typedef void glia_crew_lead_fn(void *context, glia_crew_t *crew);

// Where the leader's time went, in nanoseconds.
typedef struct glia_crew_times {
  int64_t worked;  // on its own shares of the team's tasks
  int64_t waited;  // for the others to start, to finish a task, or to leave
} glia_crew_times_t;

// Calls `lead` on this thread, with a crew of up to `threads` workers that lasts until it returns.
glia_crew_times_t glia_crew_run(int threads, glia_crew_lead_fn *lead, void *context);

// The workers, the leader among them.
int glia_crew_size(const glia_crew_t *crew);

// For the leader: calls `task` on every worker, and returns when all have finished, with their
// writes visible. Each task's glia_worker_claim starts from 0.
void glia_crew_share(glia_crew_t *crew, glia_team_fn *task, void *context);

#endif
