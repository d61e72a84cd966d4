#include "runtime/config.h"

#include "base/cpus.h"
#include "base/isa.h"
#include "base/settings.h"
#include "compiler/program.h"

glia_config_t glia_config;
static bool loaded;

glia_status_t glia_config_load(void) {
  if (loaded) return GLIA_OK;
  glia_config_t config = {0};
  const char *isa = glia_setting("GLIA_ISA"), *passes = glia_setting("GLIA_DISABLE_PASSES");
  GLIA_TRY(glia_cpus_thread_count(&config.threads));
  if (isa) GLIA_TRY(glia_isa_select(isa));
  if (passes) GLIA_TRY(glia_passes_parse(passes, &config.disabled_passes));
  GLIA_TRY(glia_setting_flag("NEURON_LAUNCH_BLOCKING", &config.blocking));
  GLIA_TRY(glia_setting_flag("GLIA_VERIFY", &config.verify));
  GLIA_TRY(glia_setting_flag("GLIA_EXPLAIN", &config.explain));
  GLIA_TRY(glia_setting_flag("GLIA_PROFILE", &config.profile));
  GLIA_TRY(glia_setting_flag("NEURON_RT_STOCHASTIC_ROUNDING_EN", &config.stochastic_rounding));
  GLIA_TRY(glia_setting_integer("NEURON_RT_STOCHASTIC_ROUNDING_SEED", 0, INT64_MAX,
                                &config.rounding_seed));
  // PyTorch's kernels round to nearest.
  config.delegate_bf16_matmul = glia_isa_has_bf16_matrix_unit() && !config.stochastic_rounding;
  GLIA_TRY(glia_setting_flag("GLIA_DELEGATE_BF16_MATMUL", &config.delegate_bf16_matmul));
  glia_config = config;
  loaded = true;
  return GLIA_OK;
}

void glia_config_forget(void) {
  loaded = false;
}
