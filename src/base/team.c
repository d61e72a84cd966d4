#include "base/team.h"

#include <stdatomic.h>

#ifdef GLIA_TEAM_PTHREADS
#include <pthread.h>
#else
#include <omp.h>
#endif

#include "base/cpus.h"
#include "base/linux/futex.h"

// About 100 microseconds: longer than workers usually drift apart, and short enough that a worker
// whose peer lost its CPU gives up its own.
enum { SPINS_BEFORE_SLEEP = 4000 };

struct glia_team {
  _Alignas(GLIA_CACHE_LINE) atomic_int arrived;
  _Alignas(GLIA_CACHE_LINE) atomic_uint generation;
  atomic_int sleepers;
  _Alignas(GLIA_CACHE_LINE) _Atomic int64_t ticket;
};

static void await_generation(glia_team_t *team, unsigned old) {
  for (int spin = 0; spin < SPINS_BEFORE_SLEEP; spin++) {
    if (atomic_load_explicit(&team->generation, memory_order_acquire) != old) return;
    glia_cpus_relax();
  }
  atomic_fetch_add(&team->sleepers, 1);
  while (atomic_load(&team->generation) == old) glia_futex_wait(&team->generation, old);
  atomic_fetch_sub(&team->sleepers, 1);
}

static void next_generation(glia_team_t *team) {
  atomic_fetch_add(&team->generation, 1);
  if (atomic_load(&team->sleepers) > 0) glia_futex_wake_all(&team->generation);
}

void glia_worker_barrier(glia_worker_t *worker) {
  glia_team_t *team = worker->team;
  if (!team) {
    worker->solo_ticket = 0;
    return;
  }
  unsigned generation = atomic_load_explicit(&team->generation, memory_order_relaxed);
  if (atomic_fetch_add(&team->arrived, 1) + 1 < worker->count) {
    await_generation(team, generation);
    return;
  }
  atomic_store_explicit(&team->arrived, 0, memory_order_relaxed);
  atomic_store_explicit(&team->ticket, 0, memory_order_relaxed);
  next_generation(team);
}

int64_t glia_worker_claim(glia_worker_t *worker) {
  if (!worker->team) return worker->solo_ticket++;
  return atomic_fetch_add_explicit(&worker->team->ticket, 1, memory_order_relaxed);
}

#ifdef GLIA_TEAM_PTHREADS

typedef struct member {
  pthread_t thread;
  glia_worker_t worker;
  glia_team_fn *fn;
  void *context;
} member_t;

static void *run_member(void *argument) {
  member_t *member = argument;
  await_generation(member->worker.team, 0);  // by then the count is known
  member->fn(member->context, &member->worker);
  return NULL;
}

static void run_parallel(glia_team_t *team, int threads, glia_team_fn *fn, void *context) {
  member_t members[GLIA_MAX_THREADS];
  int count = 0;
  for (; count < threads; count++) {
    member_t *member = &members[count];
    *member = (member_t){.worker = {.index = count, .team = team}, .fn = fn, .context = context};
    if (count > 0 && pthread_create(&member->thread, NULL, run_member, member) != 0) break;
  }
  for (int i = 0; i < count; i++) members[i].worker.count = count;
  next_generation(team);
  fn(context, &members[0].worker);
  for (int i = 1; i < count; i++) pthread_join(members[i].thread, NULL);
}

#else

static void run_parallel(glia_team_t *team, int threads, glia_team_fn *fn, void *context) {
#pragma omp parallel num_threads(threads)
  {
    glia_worker_t worker = {
        .index = omp_get_thread_num(), .count = omp_get_num_threads(), .team = team};
    fn(context, &worker);
  }
}

#endif

void glia_team_run(int threads, glia_team_fn *fn, void *context) {
  if (threads <= 1) {
    fn(context, &GLIA_SOLO_WORKER);
    return;
  }
  glia_team_t team = {0};
  run_parallel(&team, (int)glia_min(threads, GLIA_MAX_THREADS), fn, context);
}
