// Whether the team pays for small programs.
//
// Sharing such a program saves tens of microseconds. But if another process has one of the CPUs,
// the leader waits a whole time slice for that worker. So the account adds up what the team has
// saved and cost. When it is overdrawn the leader works alone, for so long that the loss comes to a
// small share of the time, and then tries again. No value depends on any of this (executor/task.h).
#ifndef GLIA_EXECUTOR_TEAM_ACCOUNT_H
#define GLIA_EXECUTOR_TEAM_ACCOUNT_H

#include "base/util.h"

enum {
  GLIA_TEAM_MOST_CREDIT = 10000000,  // outlasts a stray delay, and is soon spent on a busy machine
  GLIA_TEAM_REST_PER_LOSS = 64,
  GLIA_TEAM_LONGEST_REST = 2000000000,  // a process that was stopped has lost nothing to the team
};

// In nanoseconds. Zero is a new account.
typedef struct glia_team_account {
  int64_t credit;
  int64_t rests_until;  // of glia_clock_ns
} glia_team_account_t;

static inline bool glia_team_account_is_open(const glia_team_account_t *account, int64_t now) {
  return now >= account->rests_until;
}

// `saved` is negative if the leader would have been faster alone.
static inline void glia_team_account_add(glia_team_account_t *account, int64_t saved, int64_t now) {
  account->credit = glia_min(account->credit + saved, GLIA_TEAM_MOST_CREDIT);
  if (account->credit >= 0) return;
  account->rests_until =
      now + glia_min(-account->credit * GLIA_TEAM_REST_PER_LOSS, GLIA_TEAM_LONGEST_REST);
  account->credit = 0;
}

#endif
