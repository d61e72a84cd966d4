#include "runtime/config.h"

#include "base/cpus.h"
#include "base/isa.h"
#include "base/linux/overlay/overlay.h"
#include "base/settings.h"
#include "compiler/program.h"
#include "runtime/profile.h"

glia_config_t glia_config;
static bool loaded;

static glia_status_t load_lazy_rounding(glia_config_t *config) {
  bool use = false, downcast = false;
  GLIA_TRY(glia_setting_flag("XLA_USE_BF16", &use));
  GLIA_TRY(glia_setting_flag("XLA_DOWNCAST_BF16", &downcast));
  if (downcast) config->lazy_precision = GLIA_PRECISION_DOWNCAST;
  if (use) config->lazy_precision = GLIA_PRECISION_BF16;
  config->lazy_stochastic_rounding = use || downcast;
  return glia_setting_flag("NEURON_RT_STOCHASTIC_ROUNDING_EN", &config->lazy_stochastic_rounding);
}

static glia_status_t load_dry(glia_config_t *config) {
  GLIA_TRY(glia_setting_flag("NEURON_EXTRACT_GRAPHS_ONLY", &config->trial));
  GLIA_TRY(glia_setting_flag("GLIA_SHAPES_ONLY", &config->dry));
  config->dry |= config->trial;
  return GLIA_OK;
}

static glia_status_t load(bool protects_files) {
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
  GLIA_TRY(load_lazy_rounding(&config));
  GLIA_TRY(load_dry(&config));
  // PyTorch's kernels round to nearest.
  config.delegate_bf16_matmul = glia_isa_has_bf16_matrix_unit() && !config.stochastic_rounding;
  GLIA_TRY(glia_setting_flag("GLIA_DELEGATE_BF16_MATMUL", &config.delegate_bf16_matmul));
  if (config.dry && protects_files) GLIA_TRY(glia_overlay_enter());
  if (config.trial) {
    glia_warn(
        "this is a trial run (NEURON_EXTRACT_GRAPHS_ONLY), which computes nothing: its losses are "
        "placeholders, and the files that it writes are put aside");
  }
  glia_profile_switch(GLIA_PROFILE_TABLE, config.profile);
  glia_config = config;
  loaded = true;
  return GLIA_OK;
}

glia_status_t glia_config_load(void) {
  return loaded ? GLIA_OK : load(true);
}

glia_status_t glia_config_reload_for_test(void) {
  loaded = false;
  return load(false);
}

glia_status_t glia_config_protect_files(void) {
  glia_config_t config = {0};
  GLIA_TRY(load_dry(&config));
  return config.dry ? glia_overlay_enter() : GLIA_OK;
}

void glia_config_forget(void) {
  loaded = false;
}
