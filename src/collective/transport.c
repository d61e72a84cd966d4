#include "collective/transport.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/linux/machine.h"
#include "base/settings.h"
#include "collective/agreement.h"

// A slot of shared memory stays in the caches between its writer and its readers. On the network a
// round is a trip there and back, so it carries more.
enum { SHARED_SLOT_BYTES = 256 << 10, NETWORK_SLOT_BYTES = 8 << 20, LEAST_PIECE_BYTES = 16 << 10 };

// What the ranks tell each other as they meet.
typedef struct greeting {
  char boot[GLIA_BOOT_ID_BYTES], host[72];
  uint64_t network_space, process_space;
  glia_segment_address_t segment;
  int64_t can_share;
} greeting_t;

static void identify_host(greeting_t *greeting) {
  glia_machine_boot_id(greeting->boot);
  (void)gethostname(greeting->host, sizeof greeting->host - 1);
  greeting->network_space = glia_machine_network_namespace();
  greeting->process_space = glia_machine_pid_namespace();
}

// Containers and network namespaces count as hosts of their own.
static bool same_host(const greeting_t *a, const greeting_t *b) {
  return memcmp(a->boot, b->boot, sizeof a->boot) == 0 &&
         memcmp(a->host, b->host, sizeof a->host) == 0 && a->network_space == b->network_space &&
         a->process_space == b->process_space;
}

static glia_status_t exchange(const glia_transport_t *transport, int64_t timeout_ms) {
  const char *failure = transport->network.exchange(transport->network.context, transport->out,
                                                    transport->in, timeout_ms);
  return failure ? glia_fail(GLIA_SYSTEM, "%s", failure) : GLIA_OK;
}

static glia_status_t swap_greetings(glia_transport_t *transport, greeting_t *all,
                                    int64_t timeout_ms) {
  for (int r = 0; r < transport->size; r++) {
    transport->out[r] = (glia_span_t){&all[transport->rank], sizeof *all};
    transport->in[r] = (glia_span_t){&all[r], sizeof *all};
  }
  return exchange(transport, timeout_ms);
}

static int64_t slot_bytes(int size, int64_t usual) {
  int64_t least = glia_round_up(glia_declaration_bytes(size), LEAST_PIECE_BYTES);
  return glia_max(usual, least * size);
}

static bool open_segment(glia_transport_t *transport, glia_segment_address_t *address) {
  int64_t bytes = slot_bytes(transport->size, SHARED_SLOT_BYTES);
  if (glia_segment_open(transport->rank, transport->size, transport->names, bytes, address,
                        &transport->segment) == GLIA_OK) {
    return true;
  }
  glia_warn("rank %d cannot share memory (%s), so its group's collectives use the network",
            transport->names[transport->rank], glia_message());
  return false;
}

static bool all_can_share(const greeting_t *all, int size) {
  for (int r = 0; r < size; r++) {
    if (!all[r].can_share) return false;
  }
  return true;
}

// The ranks meet three times: to learn who is where, to get the segment's address, and to learn
// whether all could open it.
static glia_status_t meet(glia_transport_t *transport, greeting_t *all, int64_t timeout_ms) {
  greeting_t *own = &all[transport->rank];
  bool wanted = true;
  GLIA_TRY(glia_setting_flag("GLIA_SHARED_MEMORY", &wanted));
  identify_host(own);
  own->can_share = wanted;
  GLIA_TRY(swap_greetings(transport, all, timeout_ms));
  for (int r = 0; r < transport->size; r++) {
    transport->place.local_size += same_host(own, &all[r]);
    transport->place.local_rank += same_host(own, &all[r]) && r < transport->rank;
  }
  if (transport->place.local_size < transport->size || !all_can_share(all, transport->size))
    return GLIA_OK;

  if (transport->rank == 0) own->can_share = open_segment(transport, &own->segment);
  GLIA_TRY(swap_greetings(transport, all, timeout_ms));
  if (transport->rank != 0)
    own->can_share = all[0].can_share && open_segment(transport, &all[0].segment);
  GLIA_TRY(swap_greetings(transport, all, timeout_ms));
  transport->place.shares_memory = all_can_share(all, transport->size);
  return GLIA_OK;
}

glia_status_t glia_transport_open(glia_transport_t *transport, int rank, int size, const int *names,
                                  glia_network_t network, int64_t timeout_ms) {
  *transport = (glia_transport_t){.rank = rank, .size = size, .network = network};
  transport->names = glia_alloc((size_t)size * sizeof *transport->names);
  transport->out = glia_alloc((size_t)size * sizeof *transport->out);
  transport->in = glia_alloc((size_t)size * sizeof *transport->in);
  greeting_t *all = glia_alloc((size_t)size * sizeof *all);
  glia_status_t status = GLIA_OUT_OF_MEMORY;
  if (transport->names && transport->out && transport->in && all) {
    memcpy(transport->names, names, (size_t)size * sizeof *names);
    status = meet(transport, all, timeout_ms);
  }
  glia_free(all);
  GLIA_TRY(status);

  bool shared = transport->place.shares_memory;
  transport->slot_bytes = slot_bytes(size, shared ? SHARED_SLOT_BYTES : NETWORK_SLOT_BYTES);
  if (shared) return GLIA_OK;
  glia_segment_close(transport->segment);
  transport->segment = NULL;
  transport->landing = glia_alloc_aligned((size_t)transport->slot_bytes);
  return transport->landing ? GLIA_OK : GLIA_OUT_OF_MEMORY;
}

void glia_transport_close(glia_transport_t *transport) {
  glia_segment_close(transport->segment);
  glia_free(transport->landing);
  glia_free(transport->in);
  glia_free(transport->out);
  glia_free(transport->names);
}

int64_t glia_transport_capacity(const glia_transport_t *transport, bool one_piece) {
  if (one_piece && transport->segment) return transport->slot_bytes;
  return transport->slot_bytes / transport->size / GLIA_CACHE_LINE * GLIA_CACHE_LINE;
}

void glia_transport_post(glia_transport_t *transport, bool one_piece) {
  transport->one_piece = one_piece;
  if (!transport->segment) return;
  char *outbox = glia_segment_outbox(transport->segment);
  int64_t stride = glia_transport_capacity(transport, false);
  for (int r = 0; r < transport->size; r++) {
    const glia_span_t *piece = &transport->out[r];
    if (r == transport->rank || piece->count == 0) continue;
    memcpy(outbox + (one_piece ? 0 : r * stride), piece->data, (size_t)piece->count);
    if (one_piece) break;
  }
  glia_segment_arrive(transport->segment);
}

glia_status_t glia_transport_collect(glia_transport_t *transport, int64_t timeout_ms) {
  int64_t stride = glia_transport_capacity(transport, false);
  for (int r = 0; r < transport->size; r++) {
    if (r == transport->rank) {
      transport->in[r].data = transport->out[r].data;
    } else if (transport->segment) {
      const char *inbox = glia_segment_inbox(transport->segment, r);
      transport->in[r].data = (char *)inbox + (transport->one_piece ? 0 : transport->rank * stride);
    } else {
      transport->in[r].data = transport->landing + r * stride;
    }
  }
  return transport->segment ? glia_segment_await(transport->segment, timeout_ms)
                            : exchange(transport, timeout_ms);
}
