#include "api/monitor.h"

#include <stdio.h>

#include "analysis/monitor/directory.h"
#include "analysis/monitor/report.h"
#include "api/devices.h"
#include "api/process.h"
#include "base/json.h"
#include "target/chips.h"

void glia_monitor_join(void) {
  glia_page_identity_t identity;
  glia_page_identify(&identity, NULL);
  glia_lock();
  if (!glia_own_page) (void)glia_directory_publish(&identity);
  glia_unlock();
}

glia_status_t glia_monitor_sample(glia_sample_t **out_sample) {
  return glia_sample_take(out_sample);
}

void glia_monitor_sample_free(glia_sample_t *sample) {
  glia_sample_destroy(sample);
}

glia_status_t glia_monitor_report(const glia_sample_t *before, const glia_sample_t *after,
                                  char **out_json) {
  glia_text_t text = {0};
  glia_report_print(&text, before, after);
  return glia_text_finish(&text, out_json);
}

static void print_instance(glia_text_t *text, const glia_instance_info_t *instance) {
  glia_json_begin(text, "instance_info", '{');
  glia_json_string(text, "instance_name", "emulated by Glia");
  glia_json_string(text, "instance_id", "i-00000000000000000");
  glia_json_string(text, "instance_type", instance->instance_type);
  // Only a cloud service could tell these.
  glia_json_string(text, "instance_availability_zone", "");
  glia_json_string(text, "instance_availability_zone_id", "");
  glia_json_string(text, "instance_region", "");
  glia_json_string(text, "ami_id", "");
  glia_json_string(text, "subnet_id", "");
  glia_json_string(text, "error", "");
  glia_json_end(text, "}");
}

static void print_chips(glia_text_t *text, const glia_instance_info_t *instance,
                        const glia_chip_t *chip) {
  int64_t lnc = glia_max(instance->logical_nc_config, 1);
  char core_version[16];  // such as "v3d", where "d" stands for a logical core made of two
  (void)snprintf(core_version, sizeof core_version, "v%d%s", chip->generation, lnc == 2 ? "d" : "");
  glia_json_begin(text, "neuron_hardware_info", '{');
  glia_json_string(text, "neuron_device_type", chip->device_type);
  glia_json_string(text, "neuron_device_version", chip->device_version);
  glia_json_string(text, "neuroncore_version", core_version);
  glia_json_integer(text, "neuron_device_count", instance->chips);
  glia_json_integer(text, "neuron_device_memory_size", instance->chip_memory);
  glia_json_integer(text, "neuroncore_per_device_count", instance->cores_per_chip);
  glia_json_integer(text, "logical_neuroncore_config", lnc);
  glia_json_string(text, "error", "");
  glia_json_end(text, "}");
}

glia_status_t glia_monitor_hardware(char **out_json) {
  glia_instance_info_t instance;
  glia_device_properties_t first;
  GLIA_TRY(glia_instance_info(&instance));
  GLIA_TRY(glia_device_properties(0, &first));
  glia_text_t text = {0};
  glia_json_begin(&text, NULL, '{');
  print_instance(&text, &instance);
  print_chips(&text, &instance, glia_chip_named(first.platform));
  glia_json_end(&text, "}");
  return glia_text_finish(&text, out_json);
}
