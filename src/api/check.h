// The private API of `glia check`. The command itself calls the first part; the processes that it
// starts call the rest, from Python and from the shim's observer.
#ifndef GLIA_API_CHECK_H
#define GLIA_API_CHECK_H

#include "analysis/check/seen.h"
#include "glia/glia.h"

#ifdef __cplusplus
extern "C" {
#endif

// ---- Reports, as JSON for glia_text_free ----

GLIA_API glia_status_t glia_check_rules(char **out_json);

// Of the journals in a folder. GLIA_TARGET is the target unless they name one.
GLIA_API glia_status_t glia_check_report(const char *folder, char **out_json);

// ---- Watching a process ----

// From now on this process keeps a journal in `folder`, and a core's memory is not enforced.
GLIA_API glia_status_t glia_check_start(const char *folder);

// As glia_owners_add.
GLIA_API glia_status_t glia_check_add_root(const char *start, glia_owner_t kind);

// Whose a file is, and the number by which a site names it.
GLIA_API glia_owner_t glia_check_file(const char *name, int32_t *out_file);

// A finding that only Python can see. `fact` names a row of target/rules.c.
GLIA_API glia_status_t glia_check_find(const char *fact, const glia_site_t *site, const char *text);

GLIA_API void glia_check_step_ended(void);
GLIA_API void glia_check_ended_well(void);

// ---- Operators ----

GLIA_API uint32_t glia_check_traits(const char *name);

// Whether Trainium runs the operator on its host: always, never, or if its first tensor is int64.
typedef enum glia_host_use { GLIA_HOST_NEVER, GLIA_HOST_ALWAYS, GLIA_HOST_INT64 } glia_host_use_t;
GLIA_API glia_host_use_t glia_operator_host_use(const char *name);

// Returns what glia_check_call_ends takes. Unless that is 0, the calls within this one are not
// Trainium's, and are not to be passed on. The call's name must last for ever.
GLIA_API int glia_check_call_begins(const glia_seen_call_t *call);
GLIA_API void glia_check_call_ends(const glia_seen_call_t *call, int state);

// ---- Graphs and kernels ----

// Until this is called with no flags, this thread's calls have these, and what there is of the
// site.
GLIA_API void glia_check_set_node(const glia_site_t *site, int flags);
GLIA_API int glia_check_get_node(glia_site_t *out_site);

// As glia_variety_note_graph.
GLIA_API void glia_check_graph(const glia_site_t *site, const char *name, uint64_t identity,
                               const char *detail);

// The same for a graph of the lazy device, which ends for a glia_cause_t.
GLIA_API void glia_check_lazy_graph(const glia_site_t *site, uint64_t identity, int cause,
                                    const char *detail);

// ---- Process groups ----

// `local_size` is 0 if it is not known.
GLIA_API void glia_check_world(const glia_site_t *site, int rank, int size, int local_rank,
                               int local_size, bool lazy);
GLIA_API void glia_check_group(const glia_site_t *site, int size);
GLIA_API void glia_check_collective(const glia_seen_call_t *call,
                                    const glia_seen_collective_t *collective);
GLIA_API void glia_check_waited(void);

// Takes no lock, and does nothing in a process that is not watched.
GLIA_API void glia_check_collective_failed(const char *message);

#ifdef __cplusplus
}
#endif

#endif
