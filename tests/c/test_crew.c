// A leader that hands tasks to its followers.
#include <pthread.h>

#include "base/crew.h"
#include "support/testing.h"

enum { ROUNDS = 200, PIECES = 37 };

typedef struct trial {
  pthread_t caller;
  int round, mistakes, size;
  int visits[PIECES];
} trial_t;

static void visit_pieces(void *context, glia_worker_t *worker) {
  trial_t *trial = context;
  for (int64_t i = glia_worker_claim(worker); i < PIECES; i = glia_worker_claim(worker)) {
    trial->visits[i] += trial->round;
  }
}

static void lead(void *context, glia_crew_t *crew) {
  trial_t *trial = context;
  trial->size = glia_crew_size(crew);
  trial->mistakes += !pthread_equal(pthread_self(), trial->caller);
  for (trial->round = 1; trial->round <= ROUNDS; trial->round++) {
    glia_crew_share(crew, visit_pieces, trial);
    for (int i = 0; i < PIECES; i++) {
      trial->mistakes += trial->visits[i] != trial->round;
      trial->visits[i] = 0;
    }
  }
}

static void caller_leads_and_sees_each_task_done_once(void **state) {
  (void)state;
  for (int threads = 1; threads <= 3; threads++) {
    trial_t trial = {.caller = pthread_self()};
    glia_crew_run(threads, lead, &trial);
    assert_int_equal(trial.size, threads);
    assert_int_equal(trial.round, ROUNDS + 1);
    assert_int_equal(trial.mistakes, 0);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(caller_leads_and_sees_each_task_done_once)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
