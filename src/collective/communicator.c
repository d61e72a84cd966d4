// A collective is a round of declarations, and then rounds of data, as many as its longest span
// needs. Every rank knows that length from the declarations, so all take the same number.
#include "collective/communicator.h"

#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "collective/agreement.h"
#include "collective/combine.h"
#include "collective/transport.h"

// Up to this size, it is quicker that each rank combines everything than to take a second round.
enum { SMALL_REDUCTION_BYTES = 8 << 10 };

struct glia_communicator {
  glia_transport_t transport;
  pid_t process;
  char failure[GLIA_MESSAGE_BYTES];  // empty while the group is sound
  // The call under way. The arrays have an item for each rank.
  const glia_collective_t *call;
  glia_declaration_t *declaration;
  const void **pieces;
  double *factors;
  glia_span_t *shares, *own_share;
};

glia_status_t glia_communicator_create(int rank, int size, const int *names, glia_network_t network,
                                       int64_t timeout_ms, glia_communicator_t **out_group) {
  if (size < 1 || size > GLIA_MAX_GROUP_SIZE || rank < 0 || rank >= size) {
    return glia_fail(GLIA_INVALID, "there can be no rank %d of %d: a group has 1 to %d ranks", rank,
                     size, GLIA_MAX_GROUP_SIZE);
  }
  glia_communicator_t *group = glia_alloc(sizeof *group);
  if (!group) return GLIA_OUT_OF_MEMORY;
  size_t count = (size_t)size;
  group->process = getpid();
  group->declaration = glia_alloc((size_t)glia_declaration_bytes(size));
  group->pieces = (const void **)glia_alloc(count * sizeof *group->pieces);
  group->factors = glia_alloc(count * sizeof *group->factors);
  group->shares = glia_alloc(count * sizeof *group->shares);
  group->own_share = glia_alloc(count * sizeof *group->own_share);
  glia_status_t status = GLIA_OUT_OF_MEMORY;
  if (group->declaration && group->pieces && group->factors && group->shares && group->own_share) {
    status = glia_transport_open(&group->transport, rank, size, names, network, timeout_ms);
  }
  if (status != GLIA_OK) glia_communicator_destroy(group);
  *out_group = status == GLIA_OK ? group : NULL;
  return status;
}

void glia_communicator_destroy(glia_communicator_t *group) {
  if (!group) return;
  glia_transport_close(&group->transport);
  glia_free(group->own_share);
  glia_free(group->shares);
  glia_free(group->factors);
  glia_free((void *)group->pieces);
  glia_free(group->declaration);
  glia_free(group);
}

glia_host_place_t glia_communicator_place(const glia_communicator_t *group) {
  return group->transport.place;
}

// ---- Moving data ----

// The part of `span` that starts at element `first` and has at most `most`.
static glia_span_t part(glia_span_t span, int64_t first, int64_t most, int64_t element_bytes) {
  if (first >= span.count) return (glia_span_t){0};
  return (glia_span_t){(char *)span.data + first * element_bytes,
                       glia_min(most, span.count - first)};
}

typedef struct transfer {
  const glia_span_t *send, *receive;
  int64_t longest;
  bool one_span, reduces;
} transfer_t;

static glia_status_t run_transfer(glia_communicator_t *group, transfer_t transfer,
                                  int64_t timeout_ms) {
  glia_transport_t *transport = &group->transport;
  const glia_call_terms_t *terms = &group->call->terms;
  int64_t bytes = terms->element_bytes,
          most = glia_transport_capacity(transport, transfer.one_span) / bytes;
  for (int64_t first = 0; first < transfer.longest; first += most) {
    for (int r = 0; r < transport->size; r++) {
      transport->out[r] = part(transfer.send[r], first, most, bytes);
      transport->out[r].count *= bytes;
      transport->in[r].count = part(transfer.receive[r], first, most, bytes).count * bytes;
    }
    glia_transport_post(transport, transfer.one_span);
    GLIA_TRY(glia_transport_collect(transport, timeout_ms));

    if (transfer.reduces) {
      glia_span_t target = part(transfer.receive[transport->rank], first, most, bytes);
      for (int r = 0; r < transport->size; r++) group->pieces[r] = transport->in[r].data;
      glia_combine(terms, target.data, group->pieces, group->factors, transport->size,
                   target.count);
      continue;
    }
    // This rank's own piece goes first: it is still in the input, which an output may overlap.
    for (int i = 0; i < transport->size; i++) {
      int r = (transport->rank + i) % transport->size;
      void *target = part(transfer.receive[r], first, most, bytes).data;
      if (target && target != transport->in[r].data) {
        memmove(target, transport->in[r].data, (size_t)transport->in[r].count);
      }
    }
  }
  return GLIA_OK;
}

// Block by block, while it is in cache, each rank combines one share and hands it to the others.
static glia_status_t all_reduce_in_shares(glia_communicator_t *group, int64_t timeout_ms) {
  const glia_transport_t *transport = &group->transport;
  glia_span_t whole = group->call->receive[transport->rank];
  int64_t bytes = group->call->terms.element_bytes;
  int64_t block = glia_transport_capacity(transport, false) / bytes * transport->size;
  for (int64_t first = 0; first < whole.count; first += block) {
    glia_span_t span = part(whole, first, block, bytes);
    int64_t share = glia_ceil_div(span.count, transport->size);
    for (int r = 0; r < transport->size; r++) {
      group->shares[r] = part(span, r * share, share, bytes);
      group->own_share[r] = part(span, transport->rank * share, share, bytes);
    }
    transfer_t scatter = {group->shares, group->own_share, share, .reduces = true};
    transfer_t gather = {group->own_share, group->shares, share, .one_span = true};
    GLIA_TRY(run_transfer(group, scatter, timeout_ms));
    GLIA_TRY(run_transfer(group, gather, timeout_ms));
  }
  return GLIA_OK;
}

static glia_status_t move_data(glia_communicator_t *group, int64_t longest, int64_t timeout_ms) {
  const glia_collective_t *call = group->call;
  const glia_collective_info_t *info = &glia_collectives[call->terms.kind];
  if (longest == 0) return GLIA_OK;
  if (call->terms.kind == GLIA_COLLECTIVE_ALL_REDUCE && group->transport.size > 2 &&
      longest * call->terms.element_bytes > SMALL_REDUCTION_BYTES) {
    return all_reduce_in_shares(group, timeout_ms);
  }
  transfer_t all = {call->send, call->receive, longest, info->sends_one_span, info->reduces};
  return run_transfer(group, all, timeout_ms);
}

// ---- A call ----

glia_status_t glia_communicator_begin(glia_communicator_t *group, const glia_collective_t *call) {
  const glia_collective_info_t *info = &glia_collectives[call->terms.kind];
  if (group->process != getpid()) {
    return glia_fail(GLIA_INVALID, "%s: a forked child cannot use its parent's process group",
                     info->name);
  }
  if (group->failure[0]) {
    return glia_fail(GLIA_SYSTEM, "%s: the process group cannot be used, because an earlier %s",
                     info->name, group->failure);
  }
  if (info->reduces) GLIA_TRY(glia_combine_check(&call->terms));
  glia_transport_t *transport = &group->transport;
  group->call = call;
  glia_declare(group->declaration, call, transport->size);
  for (int r = 0; r < transport->size; r++) {
    transport->out[r] = transport->in[r] =
        (glia_span_t){group->declaration, glia_declaration_bytes(transport->size)};
  }
  glia_transport_post(transport, true);
  return GLIA_OK;
}

bool glia_communicator_is_ready(glia_communicator_t *group, int64_t within_ms) {
  const glia_transport_t *transport = &group->transport;
  return transport->size == 1 ||
         (transport->segment && glia_segment_is_complete(transport->segment, within_ms));
}

static glia_status_t run_call(glia_communicator_t *group, int64_t timeout_ms) {
  glia_transport_t *transport = &group->transport;
  GLIA_TRY(glia_transport_collect(transport, timeout_ms));
  for (int r = 0; r < transport->size; r++) {
    group->pieces[r] = transport->in[r].data;
    group->factors[r] = ((const glia_declaration_t *)transport->in[r].data)->terms.factor;
  }
  int64_t longest = 0;
  GLIA_TRY(glia_agree((const glia_declaration_t *const *)group->pieces, transport->names,
                      transport->size, &longest));
  return move_data(group, longest, timeout_ms);
}

glia_status_t glia_communicator_finish(glia_communicator_t *group, int64_t timeout_ms) {
  glia_status_t status = run_call(group, timeout_ms);
  if (status == GLIA_OK || status == GLIA_INVALID) return status;
  const glia_transport_t *transport = &group->transport;
  (void)snprintf(group->failure, sizeof group->failure, "%s failed on rank %d: %.800s",
                 glia_collectives[group->call->terms.kind].name, transport->names[transport->rank],
                 glia_message());
  if (transport->segment) glia_segment_give_up(transport->segment, group->failure);
  return glia_fail(status, "%s", group->failure);
}

void glia_communicator_abort(glia_communicator_t *group) {
  if (group->transport.segment && group->process == getpid()) {
    glia_segment_give_up(group->transport.segment, "its process group was aborted");
  }
}
