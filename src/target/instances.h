// The Trainium instances that Glia can stand in for, and the cores of one that a process sees.
#ifndef GLIA_TARGET_INSTANCES_H
#define GLIA_TARGET_INSTANCES_H

#include "base/status.h"
#include "base/util.h"

enum { GLIA_MAX_CORES = 128, GLIA_MAX_LINKS = 4 };

typedef enum glia_topology {
  GLIA_TOPOLOGY_SWITCHED,  // every chip reaches every other
  GLIA_TOPOLOGY_TORUS,     // 4 x 4
} glia_topology_t;

typedef struct glia_instance {
  const char *name, *platform;
  int chips;
  glia_topology_t topology;
  int physical_cores, stacks;  // of one chip; each HBM stack serves an equal run of its cores
  int64_t stack_bytes;         // 0 if memory is not limited
  int max_lnc;                 // the most physical cores in a logical one, and the default
  int cpus, numa_nodes;        // 0 CPUs stands for the host's
} glia_instance_t;

extern const glia_instance_t glia_instances[];
extern const int glia_instance_count;

// Its logical cores, when each is made of `lnc` physical ones.
int glia_instance_cores(const glia_instance_t *instance, int lnc);

// What tensors may take of one stack.
int64_t glia_instance_usable_bytes(const glia_instance_t *instance);

// Writes the chips that `chip` is connected to, in the order of neuron-ls, and returns how many.
int glia_instance_links(const glia_instance_t *instance, int chip, int out_links[GLIA_MAX_LINKS]);

typedef struct glia_target {
  const glia_instance_t *instance;
  int lnc;
  int device_count;
  int cores[GLIA_MAX_CORES];  // the logical core behind each device
} glia_target_t;

// Makes the instance on which PyTorch/XLA's scripts usually run the default for GLIA_TARGET.
void glia_target_default_to_xla(void);

// Reads GLIA_TARGET, NEURON_LOGICAL_NC_CONFIG, NEURON_RT_VISIBLE_CORES and NEURON_RT_NUM_CORES.
glia_status_t glia_target_from_settings(glia_target_t *out_target);

// Narrows a target to the one core of a rank, as a process group does on Trainium: entry
// `local_rank` of the visible cores, or the only one if NEURON_RT_VISIBLE_CORES names only one.
// There is then a device for each local rank, and all stand for that core.
glia_status_t glia_target_assign_rank(glia_target_t *target, int local_rank, int local_size);

// The HBM stack that a device's tensors lie in. Two devices may have the same.
int glia_target_stack(const glia_target_t *target, int device);

#endif
