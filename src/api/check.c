#include "api/check.h"

#include <stdatomic.h>
#include <stdio.h>

#include "analysis/check/groups.h"
#include "analysis/check/lazy_reads.h"
#include "analysis/check/owners.h"
#include "analysis/check/report.h"
#include "analysis/check/variety.h"
#include "api/enter.h"
#include "base/clock.h"
#include "runtime/lazy_graph.h"
#include "runtime/watch.h"
#include "target/operators.h"

static _Thread_local glia_site_t node_site;
static _Thread_local int node_flags;

glia_status_t glia_check_rules(char **out_json) {
  glia_text_t json = {0};
  glia_report_rules(&json);
  return glia_text_finish(&json, out_json);
}

glia_status_t glia_check_report(const char *folder, char **out_json) {
  glia_target_t target;
  GLIA_TRY(glia_target_from_settings(&target));
  glia_text_t json = {0};
  glia_status_t status = glia_report_folder(folder, target.instance, &json);
  if (status == GLIA_OK) return glia_text_finish(&json, out_json);
  glia_free(json.chars.items);
  return status;
}

glia_status_t glia_check_start(const char *folder) {
  glia_lock();
  glia_status_t status = glia_journal_start(folder);
  glia_watching = status == GLIA_OK;
  return glia_leave(status);
}

glia_status_t glia_check_add_root(const char *start, glia_owner_t kind) {
  glia_lock();
  return glia_leave(glia_owners_add(start, kind));
}

glia_owner_t glia_check_file(const char *name, int32_t *out_file) {
  glia_lock();
  glia_owner_t kind = glia_owners_find(name);
  *out_file = kind == GLIA_OWNER_FRAMEWORK ? 0 : glia_journal_text(name);
  glia_unlock();
  return kind;
}

glia_status_t glia_check_find(const char *fact, const glia_site_t *site, const char *text) {
  if (glia_fact_find(fact) < 0) return glia_fail(GLIA_INVALID, "there is no fact '%s'", fact);
  glia_lock();
  glia_journal_find(fact, *site, "", "%s", text);
  return glia_leave(GLIA_OK);
}

void glia_check_step_ended(void) {
  glia_lock();
  glia_journal_end_step();
  glia_unlock();
}

void glia_check_ended_well(void) {
  glia_lock();
  glia_journal()->ended_at = glia_clock_ns();
  glia_journal()->ended_well = true;
  glia_unlock();
}

uint32_t glia_check_traits(const char *name) {
  return glia_operator_traits(name);
}

glia_host_use_t glia_operator_host_use(const char *name) {
  uint32_t traits = glia_operator_traits(name);
  if (glia_has_trait(traits, GLIA_TRAIT_HOST)) return GLIA_HOST_ALWAYS;
  return glia_has_trait(traits, GLIA_TRAIT_HOST_INT64) ? GLIA_HOST_INT64 : GLIA_HOST_NEVER;
}

int glia_check_call_begins(const glia_seen_call_t *call) {
  if (glia_lock_unless_forked()) {
    glia_runs_t runs = glia_watch_call_begins(call);
    glia_unlock();
    return runs;
  }
  if (call->flags & GLIA_SEEN_COMPOSITE) return GLIA_RUNS_NOTHING;
  glia_lock();
  glia_journal_find("fork", call->site, "",
                    "This process was forked after its parent had used the device, so using the "
                    "device here raises.");
  glia_unlock();
  return GLIA_RUNS_ON_HOST;
}

void glia_check_call_ends(const glia_seen_call_t *call, int state) {
  if (!glia_lock_unless_forked()) return;
  glia_watch_call_ends(call, (glia_runs_t)state);
  glia_unlock();
}

void glia_check_set_node(const glia_site_t *site, int flags) {
  node_flags = flags;
  if (flags) node_site = *site;
}

int glia_check_get_node(glia_site_t *out_site) {
  *out_site = node_site;
  return node_flags;
}

void glia_check_graph(const glia_site_t *site, const char *name, uint64_t identity,
                      const char *detail) {
  glia_lock();
  glia_journal()->used_device = true;
  glia_caller = (glia_caller_t){*site, ""};
  glia_variety_note_graph(*site, name, identity, detail);
  glia_unlock();
}

void glia_check_lazy_graph(const glia_site_t *site, uint64_t identity, int cause,
                           const char *detail) {
  glia_lock();
  glia_variety_note_graph(*site, "The XLA graph that ends here", identity, detail);
  if (cause == GLIA_CAUSE_SYNC) glia_lazy_reads_note_sync();
  if (cause == GLIA_CAUSE_READ) glia_lazy_reads_note(*site, NULL);
  if (cause == GLIA_CAUSE_FALLBACK) glia_lazy_reads_note(*site, glia_caller.name);
  glia_unlock();
}

void glia_check_world(const glia_site_t *site, int rank, int size, int local_rank, int local_size,
                      bool lazy) {
  glia_lock();
  glia_groups_judge_world(*site, &(glia_world_t){rank, size, local_rank, local_size, lazy});
  glia_unlock();
}

void glia_check_group(const glia_site_t *site, int size) {
  glia_lock();
  glia_groups_judge_group(*site, size);
  glia_unlock();
}

void glia_check_collective(const glia_seen_call_t *call, const glia_seen_collective_t *collective) {
  if (!glia_lock_unless_forked()) return;
  glia_watch_collective(call, collective);
  glia_unlock();
}

void glia_check_waited(void) {
  if (!glia_lock_unless_forked()) return;
  glia_groups_note_wait();
  glia_watch_sums_awaited();
  glia_unlock();
}

// The thread that fails may be one that the lock's holder is waiting for. The journal is there,
// since the group was noted in it.
void glia_check_collective_failed(const char *message) {
  static atomic_flag noted = ATOMIC_FLAG_INIT;
  const char *cause = glia_watching ? strstr(message, "ranks disagree") : NULL;
  if (!cause || atomic_flag_test_and_set(&noted)) return;
  (void)snprintf(glia_journal()->disagreement, GLIA_FINDING_BYTES, "%s", cause);
}
