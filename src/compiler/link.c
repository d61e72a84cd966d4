#include "compiler/link.h"

#include "compiler/space.h"

bool glia_link_find(glia_link_t *link, const glia_instruction_t *producer,
                    const glia_instruction_t *consumer, int input) {
  const glia_view_t *read = &consumer->views[input];
  for (int n = 0; n < producer->node_count; n++) {
    const glia_node_t *node = &producer->nodes[n];
    if (node->kind != GLIA_NODE_STORE) continue;
    const glia_view_t *written = &producer->views[node->ref];
    if (written->buffer != read->buffer || written->offset != read->offset ||
        written->dtype != read->dtype || glia_view_count(written) != glia_view_count(read)) {
      continue;
    }
    glia_draft_copy(&link->producer, producer);
    glia_draft_copy(&link->consumer, consumer);
    link->store = n;
    return glia_space_align(&link->producer.instruction, node->ref, &link->consumer.instruction,
                            input);
  }
  return false;
}

// A reduction's output is complete only at the end, so it agrees with nothing.
static bool is_reduced_into(const glia_instruction_t *map, int k) {
  const glia_node_t *reduction = glia_find_reduction(map);
  return reduction && reduction->ref == k;
}

bool glia_link_writes_agree(const glia_instruction_t *writer, const glia_instruction_t *other) {
  for (int k = 0; k < writer->output_count; k++) {
    for (int j = 0; j < other->view_count; j++) {
      if (glia_view_may_overlap(&writer->views[k], &other->views[j]) &&
          (!glia_view_equal(&writer->views[k], &other->views[j]) || is_reduced_into(writer, k) ||
           is_reduced_into(other, j))) {
        return false;
      }
    }
  }
  return true;
}
