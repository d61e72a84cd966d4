// The runtime's settings, read from the environment at first use. The caller holds the lock.
#ifndef GLIA_RUNTIME_CONFIG_H
#define GLIA_RUNTIME_CONFIG_H

#include "base/status.h"
#include "base/util.h"
#include "compiler/stochastic.h"

typedef struct glia_config {
  int threads;                // GLIA_THREADS, or what cpus.h finds
  unsigned disabled_passes;   // GLIA_DISABLE_PASSES
  bool blocking;              // NEURON_LAUNCH_BLOCKING: run each call at once
  bool verify;                // GLIA_VERIFY: verify every graph and program
  bool explain;               // GLIA_EXPLAIN: print every program that the queue compiles
  bool profile;               // GLIA_PROFILE: print the time per kernel at exit
  bool stochastic_rounding;   // NEURON_RT_STOCHASTIC_ROUNDING_EN
  int64_t rounding_seed;      // NEURON_RT_STOCHASTIC_ROUNDING_SEED
  bool delegate_bf16_matmul;  // GLIA_DELEGATE_BF16_MATMUL, or whether the CPU has matrix units
  glia_precision_t lazy_precision;  // XLA_USE_BF16 and XLA_DOWNCAST_BF16
  bool lazy_stochastic_rounding;    // which those two switch on
  bool trial;  // NEURON_EXTRACT_GRAPHS_ONLY: save new graphs for compiling later
  bool dry;    // that, or GLIA_SHAPES_ONLY: compute next to nothing (dry.h)
} glia_config_t;

// Valid once glia_config_load has succeeded.
extern glia_config_t glia_config;

// Reads the settings unless it has done so, and applies GLIA_ISA. A dry run enters the overlay
// (base/linux/overlay/overlay.h), or else this fails.
glia_status_t glia_config_load(void);

// Reads them again, and never enters the overlay, which a process cannot leave.
glia_status_t glia_config_reload_for_test(void);

// Enters the overlay now if the environment asks for a dry run. The settings may still change.
glia_status_t glia_config_protect_files(void);

// Makes the next glia_config_load read them again.
void glia_config_forget(void);

#endif
