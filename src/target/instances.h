// The Trainium instances that Glia can stand in for.
#ifndef GLIA_TARGET_INSTANCES_H
#define GLIA_TARGET_INSTANCES_H

#include "target/chips.h"

enum { GLIA_MAX_LINKS = 4 };

typedef enum glia_topology {
  GLIA_TOPOLOGY_SWITCHED,  // every chip reaches every other
  GLIA_TOPOLOGY_TORUS,     // 4 x 4
} glia_topology_t;

typedef struct glia_instance {
  const char *name;
  const glia_chip_t *chip;
  int chip_count;
  glia_topology_t topology;
  int cpus, numa_nodes;  // 0 CPUs stands for the host's
  glia_evidence_t evidence;
} glia_instance_t;

extern const glia_instance_t glia_instances[];
extern const int glia_instance_count;

// The one that scripts for TorchNeuron, or else for PyTorch/XLA, usually run on.
const glia_instance_t *glia_default_instance(bool for_xla);

// Its logical cores, when each is made of `lnc` physical ones.
int glia_instance_cores(const glia_instance_t *instance, int lnc);

// What tensors may take of one stack.
int64_t glia_instance_usable_bytes(const glia_instance_t *instance);

// Writes the chips that `chip` is connected to, in the order of neuron-ls, and returns how many.
int glia_instance_links(const glia_instance_t *instance, int chip, int out_links[GLIA_MAX_LINKS]);

#endif
