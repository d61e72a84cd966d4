#include "runtime/watch.h"

#include "analysis/check/groups.h"
#include "analysis/check/variety.h"
#include "target/operators.h"

bool glia_watching;
_Thread_local glia_caller_t glia_caller = {.name = ""};

static const char score_matrices[] = "attention scores";

glia_runs_t glia_watch_call_begins(const glia_seen_call_t *call) {
  glia_caller = (glia_caller_t){call->site, call->name};
  glia_runs_t runs = glia_calls_judge(call);
  if (runs == GLIA_RUNS_NOTHING) return runs;
  glia_watch_sums_used(call);
  glia_groups_judge_device(call);
  if (runs == GLIA_RUNS_ON_DEVICE) {
    glia_watch_integers(call, 0, call->argument_count, glia_calls_integer_limit(call));
  }
  return runs;
}

// Autograd keeps attention's second result for the backward pass, so that stands for the scores.
static void count_scores(const glia_seen_call_t *call) {
  glia_scores_t scores = glia_calls_scores(call);
  if (scores.saved_bytes && call->tensor_count > call->argument_count + 1) {
    glia_watch_memory_stays(call->tensors[call->argument_count + 1].view.buffer, scores.saved_bytes,
                            score_matrices);
  }
  if (scores.passing_bytes) {
    glia_watch_memory_passes(call->device, scores.passing_bytes, score_matrices);
  }
}

void glia_watch_call_ends(const glia_seen_call_t *call, glia_runs_t runs) {
  glia_caller = (glia_caller_t){call->site, ""};
  if (strcmp(call->name, "_c10d_functional::wait_tensor") == 0) glia_watch_sums_used(call);
  if (runs == GLIA_RUNS_NOTHING && !glia_has_trait(call->traits, GLIA_TRAIT_FREE)) return;
  glia_calls_judge_results(call);
  if (runs == GLIA_RUNS_NOTHING) {
    glia_watch_integers_unset(call);
    return;
  }
  bool is_eager = !(call->flags & (GLIA_SEEN_LAZY | GLIA_SEEN_COMPILED));
  glia_variety_note_call(call, is_eager && runs == GLIA_RUNS_ON_DEVICE);
  count_scores(call);
  if (runs == GLIA_RUNS_ON_DEVICE) {
    glia_watch_integers(call, call->argument_count, call->tensor_count,
                        glia_calls_integer_limit(call));
  }
  glia_watch_nan_in_call(call);
}

void glia_watch_collective(const glia_seen_call_t *call, const glia_seen_collective_t *collective) {
  glia_caller = (glia_caller_t){call->site, call->name};
  glia_journal()->used_device = true;
  glia_integer_limit_t limit = glia_groups_judge_collective(call, collective);
  glia_watch_sums_used(call);
  if (limit == GLIA_24_BITS) glia_watch_sums_begin(call);
  // A scatter's first argument is for its results, and holds nothing yet.
  int first = 0;
  if (strstr(call->name, "scatter")) {
    while (first < call->argument_count && call->tensors[first].argument == 0) first++;
  }
  glia_watch_integers(call, first, call->argument_count, limit);
}
