#include "analysis/check/groups.h"

#include <stdio.h>

#include "base/clock.h"
#include "target/limits.h"

// In PyTorch's order.
static const struct {
  const char *name;
  bool supported;
} reduce_ops[] = {{"SUM", true},  {"AVG", true},   {"PRODUCT", false},
                  {"MIN", true},  {"MAX", true},   {"BAND", false},
                  {"BOR", false}, {"BXOR", false}, {"PREMUL_SUM", true}};

static glia_world_t world;
static bool has_own_core;

// The isend or irecv that has not been waited for.
static struct {
  bool is_open, sends;
  int peer;
} transfer;

static bool is_power_of_two(int n) {
  return (n & (n - 1)) == 0;
}

void glia_groups_judge_world(glia_site_t site, const glia_world_t *given) {
  glia_journal_t *journal = glia_journal();
  bool is_late = journal->usable_bytes > 0 && !world.size && !given->is_lazy;
  if (is_late) {
    glia_journal_find("late-init", site, "",
                      "The device was used before init_process_group, which then raises.");
  }
  world = *given;
  has_own_core = !is_late && !world.is_lazy && world.local_size > 1;
  if (!journal->joined_at) journal->joined_at = glia_clock_ns();
  journal->rank = world.rank;
  journal->world_size = world.size;
  glia_target_t target;
  if (glia_target_from_settings(&target) != GLIA_OK) return;
  const glia_instance_t *instance = target.instance;
  int cores = glia_instance_cores(instance, target.lnc), size = world.size;
  // Only the large instances have the network that joins several.
  int ranks = instance->chip_count == 1 ? size : world.local_size;
  if (ranks > cores) {
    glia_journal_find("too-many-ranks", site, "", "%d ranks need a core each, and %s has %d.",
                      ranks, instance->name, cores);
    return;
  }
  if (glia_trn1_world_is_disputed(size)) {
    glia_journal_find("trn1-disputed-world", site, "",
                      "Some releases refuse a world of %d ranks on Trn1.", size);
  } else if (!glia_trn1_world_always_works(size)) {
    glia_journal_find("trn1-world", site, "", "Trn1 refuses a world of %d ranks.", size);
  }
  if (!is_power_of_two(size) && size % cores != 0) {
    glia_journal_find("unusual-world", site, "",
                      "A world of %d ranks may be refused: AWS lists no sizes for %s.", size,
                      instance->name);
  }
}

void glia_groups_judge_group(glia_site_t site, int size) {
  if (size > 0 && world.size % size != 0) {
    glia_journal_find("group-size", site, "", "A group of %d ranks does not divide a world of %d.",
                      size, world.size);
  }
}

void glia_groups_judge_device(const glia_traced_call_t *call) {
  if (has_own_core && call->input_count <= 1 && call->device != world.local_rank &&
      (call->input_count == 0 || !glia_is_on_device(call->tensors))) {
    glia_journal_find("other-core", call->site, "",
                      "Local rank %d uses neuron:%d, but a rank has only its own core.",
                      world.local_rank, call->device);
  }
}

void glia_groups_note_wait(void) {
  transfer.is_open = false;
}

static void judge_transfer(const glia_traced_call_t *call, const char *function, bool sends) {
  if (call->input_count > 0 && !glia_view_is_contiguous(&call->tensors->view)) {
    glia_journal_find("transfer", call->site, "layout",
                      "A transfer between ranks needs a contiguous tensor.");
  }
  if (!glia_words_include("isend irecv", function)) return;
  int peer = (int)glia_call_number(call, sends ? "dst" : "src");
  if (transfer.is_open && transfer.peer == peer && transfer.sends != sends) {
    glia_journal_find("transfer", call->site, "order",
                      "An isend and an irecv with one peer hang unless they are batched.");
  }
  transfer.is_open = true;
  transfer.sends = sends;
  transfer.peer = peer;
}

static void judge_tensors(const glia_traced_call_t *call, const char *name, bool must_be_equal) {
  for (int i = 0; i < call->input_count; i++) {
    const glia_traced_tensor_t *tensor = &call->tensors[i];
    int64_t count = glia_view_count(&tensor->view);
    if (!glia_is_on_device(tensor)) {
      glia_journal_find("host-tensor", call->site, "", "%s of a CPU tensor raises.", name);
    } else if (must_be_equal && count != glia_view_count(&call->tensors->view)) {
      glia_journal_find("collective-shape", call->site, "", "%s of unequal tensors raises.", name);
    } else if (count == 0 && !strstr(call->op->name, "alltoall")) {
      glia_journal_find("collective-shape", call->site, "", "%s of an empty tensor raises.", name);
    } else {
      continue;
    }
    return;
  }
}

static bool is_uneven(const glia_value_t *sizes) {
  for (int64_t i = 1; sizes && sizes->kind == GLIA_VALUE_LIST && i < sizes->count; i++) {
    if (sizes->items[i].integer != sizes->items[0].integer) return true;
  }
  return false;
}

static void judge_all_to_all(const glia_traced_call_t *call, int size) {
  bool uneven = is_uneven(glia_call_argument(call, "input_split_sizes")) ||
                is_uneven(glia_call_argument(call, "output_split_sizes"));
  if (glia_all_to_all_works(size, uneven)) return;
  if (uneven) {
    glia_journal_find("all-to-all-size", call->site, "",
                      "An uneven all_to_all among %d ranks is padded, and is right only if every "
                      "rank's largest piece has the same size.",
                      size);
  } else {
    glia_journal_find("all-to-all-size", call->site, "", "all_to_all among %d ranks raises.", size);
  }
}

glia_integer_limit_t glia_groups_judge_collective(const glia_traced_call_t *call) {
  const glia_traced_collective_t *collective = call->collective;
  glia_journal_t *journal = glia_journal();
  const char *op = glia_short_name(call->op->name);
  const char *name = *collective->function ? collective->function : op;
  int size = collective->group_size, reduce_op = collective->reduce_op;
  bool is_transfer = glia_words_include("send recv*", op);
  journal->collective_site = glia_journal_site(call->site);
  journal->collective_at = glia_clock_ns();
  journal->collectives += size == world.size && !is_transfer;
  // For objects PyTorch chooses the tensors' device itself.
  if (strstr(name, "object")) return GLIA_ANY_INTEGER;
  if (strcmp(op, "barrier") == 0) {
    if (size < world.size && !world.is_lazy) {
      glia_journal_find("subgroup-barrier", call->site, "",
                        "A barrier among %d of %d ranks raises.", size, world.size);
    }
    return GLIA_ANY_INTEGER;
  }
  if (strcmp(op, "recv_any_source_") == 0) {
    glia_journal_find("transfer", call->site, "source", "A receive from any rank raises.");
  }
  if (world.is_lazy) return reduce_op >= 0 ? GLIA_24_BITS : GLIA_ANY_INTEGER;

  judge_tensors(call, name, glia_words_include("allgather_ reduce_scatter_", op));
  if (is_transfer) judge_transfer(call, name, *op == 's');
  if (glia_words_include("alltoall*", op)) judge_all_to_all(call, size);
  if (reduce_op >= 0 && reduce_op < GLIA_COUNT(reduce_ops) && !reduce_ops[reduce_op].supported) {
    glia_journal_find("reduce-op", call->site, "", "%s with ReduceOp.%s raises.", name,
                      reduce_ops[reduce_op].name);
  }
  if (reduce_op >= 0) return GLIA_24_BITS;
  // On the other ranks the tensor may hold anything.
  bool is_source = size == world.size && (int)glia_call_number(call, "root_rank") == world.rank;
  return strcmp(op, "broadcast_") == 0 && is_source ? GLIA_32_BITS : GLIA_ANY_INTEGER;
}
