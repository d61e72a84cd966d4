// The rounds that collectives are made of. In a round every rank posts a piece for each other rank,
// and then collects the pieces that were posted for it.
//
// Ranks that are all on one host do that in shared memory. Any other group uses the host program's
// network. The arithmetic is above this, so its results do not depend on the transport.
#ifndef GLIA_COLLECTIVE_TRANSPORT_H
#define GLIA_COLLECTIVE_TRANSPORT_H

#include "collective/segment.h"

typedef struct glia_transport {
  int rank, size;
  int *names;  // what messages call the ranks
  glia_network_t network;
  glia_host_place_t place;
  glia_segment_t *segment;  // NULL on the network
  int64_t slot_bytes;
  // The round under way. In `out` and `in`, counts are bytes. `landing` serves the network.
  bool one_piece;
  glia_span_t *out, *in;
  char *landing;
} glia_transport_t;

// All ranks call this together. After a failure the transport still has to be closed.
glia_status_t glia_transport_open(glia_transport_t *transport, int rank, int size, const int *names,
                                  glia_network_t network, int64_t timeout_ms);
void glia_transport_close(glia_transport_t *transport);

// The most bytes in a piece, which is more if a rank has one piece for all. Always enough for a
// declaration, and a whole number of elements.
int64_t glia_transport_capacity(const glia_transport_t *transport, bool one_piece);

// Posts `out`, which must not change until the round is collected. Never waits.
void glia_transport_post(glia_transport_t *transport, bool one_piece);

// Points each `in[r]`, whose count says what to expect, at rank r's piece. This rank's own is not
// copied. They last until the next post.
glia_status_t glia_transport_collect(glia_transport_t *transport, int64_t timeout_ms);

#endif
