#include "analysis/monitor/report.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/json.h"

static void begin_numbered(glia_text_t *text, int64_t number) {
  char name[24];
  (void)snprintf(name, sizeof name, "%" PRId64, number);
  glia_json_begin(text, name, '{');
}

// Opens one of neuron-monitor's metric groups.
static void begin_group(glia_text_t *text, const char *name, double period, const char *error) {
  glia_json_begin(text, name, '{');
  glia_json_real(text, "period", period, 9);
  glia_json_string(text, "error", error);
}

// ---- Differences ----

// Counters wrap, and never fall.
static double growth(uint64_t before, uint64_t after) {
  return (double)glia_max(0, (int64_t)(after - before));
}

static double percent(double part, double whole) {
  return whole > 0 ? fmin(100, fmax(0, 100 * part / whole)) : 0;
}

// One process over one period. For one that is new, `before` is zero.
typedef struct span {
  const glia_sampled_process_t *before, *after;
  double seconds, cpu_seconds;  // the second is for Linux's counts, which begin before the page's
} span_t;

static span_t span_of(const glia_sampled_process_t *process, const glia_sample_t *before) {
  for (int64_t i = 0; i < before->processes.count; i++) {
    const glia_sampled_process_t *earlier = &before->processes.items[i];
    if (earlier->pid == process->pid && !earlier->error[0] &&
        earlier->page.identity.started_ns == process->page.identity.started_ns) {
      double seconds = (double)(process->time_ns - earlier->time_ns) / 1e9;
      return (span_t){earlier, process, seconds, seconds};
    }
  }
  static glia_sampled_process_t zero;  // not const, which would put it in the library's file
  int64_t since = glia_min(before->time_ns, process->page.identity.started_ns);
  double seconds = (double)(process->time_ns - since) / 1e9;
  return (span_t){&zero, process, seconds, fmax(seconds, process->usage.age_seconds)};
}

// ---- A process's groups ----

static void print_cores(glia_text_t *text, const span_t *span) {
  begin_group(text, "neuroncore_counters", span->seconds, "");
  glia_json_begin(text, "neuroncores_in_use", '{');
  // A process that was stopped in the middle of its work does none, whatever its page says.
  bool stopped = span->before->usage.stopped && span->after->usage.stopped &&
                 span->before->usage.user_ticks == span->after->usage.user_ticks;
  for (int c = 0; c < GLIA_MAX_CORES; c++) {
    const glia_page_core_t *then = &span->before->page.cores[c], *now = &span->after->page.cores[c];
    if (!now->in_use) continue;
    int64_t busy_ns = glia_page_busy_ns(now->busy, span->after->time_ns) -
                      glia_page_busy_ns(then->busy, span->before->time_ns);
    double busy = stopped ? 0 : (double)busy_ns / 1e9, flops = growth(then->flops, now->flops);
    begin_numbered(text, c);
    glia_json_real(text, "neuroncore_utilization", percent(busy, span->seconds), 2);
    glia_json_real(text, "flops", span->seconds > 0 ? flops / span->seconds : 0, 0);
    glia_json_end(text, "}");
  }
  glia_json_end(text, "}}");
}

static void print_latency(glia_text_t *text, const char *name, const uint64_t *before,
                          const uint64_t *after) {
  static const struct {
    const char *name;
    int percent;
  } ranks[] = {{"p0", 0},   {"p1", 1},   {"p25", 25},  {"p50", 50},
               {"p75", 75}, {"p99", 99}, {"p100", 100}};
  double count = 0, seen = 0;
  for (int b = 0; b < GLIA_BUCKETS; b++) count += growth(before[b], after[b]);
  if (count == 0) {
    glia_json_null(text, name);
    return;
  }
  glia_json_begin(text, name, '{');
  for (int b = 0, r = 0; b < GLIA_BUCKETS; b++) {
    seen += growth(before[b], after[b]);
    for (; r < GLIA_COUNT(ranks) && seen > 0 && 100 * seen >= ranks[r].percent * count; r++) {
      glia_json_real(text, ranks[r].name, glia_page_bucket_seconds(b), 9);
    }
  }
  glia_json_end(text, "}");
}

// The zeros are for what cannot happen here. Numerical errors can, and nothing looks for them, so
// they are left out.
static void print_executions(glia_text_t *text, const span_t *span) {
  const glia_page_t *before = &span->before->page, *after = &span->after->page;
  double counts[GLIA_OUTCOMES];
  for (int o = 0; o < GLIA_OUTCOMES; o++)
    counts[o] = growth(before->outcomes[o], after->outcomes[o]);
  begin_group(text, "execution_stats", span->seconds, "");
  glia_json_begin(text, "error_summary", '{');
  glia_json_real(text, "generic", counts[GLIA_OUTCOME_FAILED], 0);
  glia_json_real(text, "runtime",
                 counts[GLIA_OUTCOME_OUT_OF_MEMORY] + counts[GLIA_OUTCOME_NOT_STARTED], 0);
  glia_json_integer(text, "transient", 0);
  glia_json_integer(text, "model", 0);
  glia_json_integer(text, "hardware", 0);
  glia_json_end(text, "}");
  glia_json_begin(text, "execution_summary", '{');
  glia_json_real(text, "completed", counts[GLIA_OUTCOME_COMPLETED], 0);
  glia_json_real(text, "completed_with_err",
                 counts[GLIA_OUTCOME_FAILED] + counts[GLIA_OUTCOME_OUT_OF_MEMORY], 0);
  glia_json_real(text, "failed_to_queue", counts[GLIA_OUTCOME_NOT_STARTED], 0);
  glia_json_integer(text, "timed_out", 0);
  glia_json_integer(text, "incorrect_input", 0);
  glia_json_end(text, "}");
  glia_json_begin(text, "latency_stats", '{');
  print_latency(text, "total_latency", before->total_latency, after->total_latency);
  print_latency(text, "device_latency", before->device_latency, after->device_latency);
  glia_json_end(text, "}}");
}

static void print_host_breakdown(glia_text_t *text, int64_t total, int64_t tensors) {
  glia_json_begin(text, "host", '{');
  glia_json_integer(text, "application_memory", total - tensors);
  glia_json_integer(text, "tensors", tensors);
  glia_json_integer(text, "constants", 0);
  glia_json_integer(text, "dma_buffers", 0);
  glia_json_end(text, "}");
}

// The members of a breakdown of device memory. Weights count among the tensors.
static void print_device_kinds(glia_text_t *text, int64_t tensors, int64_t code, int64_t scratch) {
  glia_json_integer(text, "tensors", tensors);
  glia_json_integer(text, "model_code", code);
  glia_json_integer(text, "model_shared_scratchpad", scratch);
  glia_json_integer(text, "constants", 0);
  glia_json_integer(text, "runtime_memory", 0);
}

static void print_program(glia_text_t *text, const glia_page_t *page,
                          const glia_page_program_t *program) {
  glia_json_begin(text, NULL, '{');
  char name[64], uuid[40];
  (void)snprintf(name, sizeof name, "program of %" PRId64 " instruction%s", program->instructions,
                 program->instructions == 1 ? "" : "s");
  (void)snprintf(uuid, sizeof uuid, "%016" PRIx64 "%016" PRIx64, program->hash,
                 glia_hash_mix((uint64_t)page->identity.started_ns, (uint64_t)program->id));
  glia_json_string(text, "name", name);
  glia_json_string(text, "uuid", uuid);
  glia_json_integer(text, "model_id", program->id);
  glia_json_boolean(text, "is_running", page->running == program->id);
  glia_json_real(text, "runs", growth(0, program->runs), 0);
  glia_json_begin(text, "subgraphs", '{');
  glia_json_begin(text, "sg_00", '{');
  glia_json_integer(text, "neuroncore_index", program->core);
  glia_json_integer(text, "neuron_device_index", program->core / page->identity.cores_per_chip);
  glia_json_begin(text, "memory_used_bytes", '{');
  glia_json_integer(text, "host", 0);
  glia_json_integer(text, "neuron_device", program->code_bytes);
  glia_json_begin(text, "usage_breakdown", '{');
  print_host_breakdown(text, 0, 0);
  glia_json_begin(text, "neuron_device", '{');
  print_device_kinds(text, 0, program->code_bytes, program->scratch_bytes);
  glia_json_end(text, "}}}}}}");
}

static void print_memory(glia_text_t *text, const span_t *span) {
  const glia_page_t *page = &span->after->page;
  // Programs run one at a time, so a core's scratchpad is the most that one of them needs.
  int64_t code[GLIA_MAX_CORES] = {0}, scratch[GLIA_MAX_CORES] = {0};
  begin_group(text, "memory_used", span->seconds, "");
  glia_json_begin(text, "loaded_models", '[');
  for (const glia_page_program_t *p = page->programs; p < page->programs + GLIA_PAGE_PROGRAMS;
       p++) {
    if (!p->id) continue;
    code[p->core] += p->code_bytes;
    scratch[p->core] = glia_max(scratch[p->core], p->scratch_bytes);
    print_program(text, page, p);
  }
  glia_json_end(text, "]");
  int64_t resident = span->after->usage.resident_bytes, device = 0;
  glia_json_begin(text, "neuron_runtime_used_bytes", '{');
  glia_json_begin(text, "usage_breakdown", '{');
  print_host_breakdown(text, resident, glia_min(page->host_bytes, resident));
  glia_json_begin(text, "neuroncore_memory_usage", '{');
  for (int c = 0; c < GLIA_MAX_CORES; c++) {
    if (!page->cores[c].in_use) continue;
    device += page->cores[c].tensor_bytes + code[c] + scratch[c];
    begin_numbered(text, c);
    print_device_kinds(text, page->cores[c].tensor_bytes, code[c], scratch[c]);
    glia_json_end(text, "}");
  }
  glia_json_end(text, "}}");
  glia_json_integer(text, "host", resident);
  glia_json_integer(text, "neuron_device", device);
  glia_json_end(text, "}}");
}

// As a share of all the machine's CPUs.
static void print_process_cpu(glia_text_t *text, const span_t *span) {
  const glia_process_usage_t *before = &span->before->usage, *after = &span->after->usage;
  double ticks = span->cpu_seconds * (double)(sysconf(_SC_CLK_TCK) * sysconf(_SC_NPROCESSORS_ONLN));
  begin_group(text, "neuron_runtime_vcpu_usage", span->cpu_seconds, "");
  glia_json_begin(text, "vcpu_usage", '{');
  glia_json_real(text, "user", percent(growth(before->user_ticks, after->user_ticks), ticks), 2);
  glia_json_real(text, "system", percent(growth(before->system_ticks, after->system_ticks), ticks),
                 2);
  glia_json_end(text, "}}");
}

static void print_origin(glia_text_t *text, const glia_page_t *page) {
  glia_json_begin(text, "glia", '{');
  glia_json_string(text, "version", page->identity.library);
  glia_json_string(text, "instance_type", page->identity.instance);
  glia_json_integer(text, "logical_neuroncore_config", page->identity.lnc);
  glia_json_begin(text, "neuron_devices", '[');
  for (int64_t c = 0, latest = -1; c < GLIA_MAX_CORES; c++) {
    int64_t chip = c / page->identity.cores_per_chip;
    if (!page->cores[c].in_use || chip == latest) continue;
    glia_json_integer(text, NULL, chip);
    latest = chip;
  }
  glia_json_end(text, "]}");
}

static void print_job(glia_text_t *text, const glia_sampled_process_t *process,
                      const glia_sample_t *before) {
  glia_json_string(text, "address", "");
  glia_json_string(text, "error", process->error);
  if (process->error[0]) {
    char tag[16];
    (void)snprintf(tag, sizeof tag, "%d", process->pid);
    glia_json_string(text, "neuron_runtime_tag", tag);
    glia_json_begin(text, "report", '{');
    glia_json_end(text, "}");
    return;
  }
  glia_json_string(text, "neuron_runtime_tag", process->page.identity.tag);
  print_origin(text, &process->page);
  span_t span = span_of(process, before);
  glia_json_begin(text, "report", '{');
  print_cores(text, &span);
  print_executions(text, &span);
  print_memory(text, &span);
  print_process_cpu(text, &span);
  glia_json_end(text, "}");
}

static void print_processes(glia_text_t *text, const glia_sample_t *before,
                            const glia_sample_t *after, bool tools) {
  glia_json_begin(text, tools ? "tools" : "neuron_runtime_data", '[');
  for (int64_t i = 0; i < after->processes.count; i++) {
    const glia_sampled_process_t *process = &after->processes.items[i];
    if (tools != (!process->error[0] && !process->page.identity.instance[0])) continue;
    glia_json_begin(text, NULL, '{');
    glia_json_integer(text, "pid", process->pid);
    glia_json_string(text, "command", process->usage.command);
    if (!tools) print_job(text, process, before);
    glia_json_end(text, "}");
  }
  glia_json_end(text, "]");
}

// ---- The machine's groups ----

// Prints the members of a CPU's object and ends it. One that was offline is measured from boot.
static void print_cpu(glia_text_t *text, const glia_host_usage_t *before,
                      const glia_cpu_times_t *now) {
  static const char *const states[] = {"user",    "nice", "system",  "idle",
                                       "io_wait", "irq",  "soft_irq"};
  glia_cpu_times_t then = {0};
  for (int64_t i = 0; i < before->cpus.count; i++) {
    if (before->cpus.items[i].cpu == now->cpu) then = before->cpus.items[i];
  }
  double total = 0;
  for (int s = 0; s < GLIA_CPU_STATES; s++) total += growth(then.ticks[s], now->ticks[s]);
  for (int s = 0; s < GLIA_COUNT(states); s++) {
    glia_json_real(text, states[s], percent(growth(then.ticks[s], now->ticks[s]), total), 2);
  }
  glia_json_end(text, "}");
}

static void print_host_cpus(glia_text_t *text, const glia_host_usage_t *before,
                            const glia_host_usage_t *after, double seconds) {
  bool known = after->cpus.count > 0;
  begin_group(text, "vcpu_usage", seconds, known ? "" : "the CPUs' times cannot be read");
  if (known) {
    glia_json_begin(text, "average_usage", '{');
    print_cpu(text, before, &after->cpus.items[0]);
    glia_json_begin(text, "usage_data", '{');
    for (int64_t i = 1; i < after->cpus.count; i++) {
      begin_numbered(text, after->cpus.items[i].cpu);
      print_cpu(text, before, &after->cpus.items[i]);
    }
    glia_json_end(text, "}");
    glia_json_real(text, "context_switch_count",
                   growth(before->context_switches, after->context_switches), 0);
  }
  glia_json_end(text, "}");
}

static void print_host_memory(glia_text_t *text, const glia_host_usage_t *host, double seconds) {
  bool known = host->memory_total > 0;
  begin_group(text, "memory_info", seconds, known ? "" : "the use of memory cannot be read");
  if (known) {
    glia_json_integer(text, "memory_total_bytes", host->memory_total);
    glia_json_integer(text, "memory_used_bytes", host->memory_used);
    glia_json_integer(text, "swap_total_bytes", host->swap_total);
    glia_json_integer(text, "swap_used_bytes", host->swap_used);
  }
  glia_json_end(text, "}");
}

void glia_report_print(glia_text_t *text, const glia_sample_t *before, const glia_sample_t *after) {
  double seconds = (double)(after->time_ns - before->time_ns) / 1e9;
  glia_json_begin(text, NULL, '{');
  print_processes(text, before, after, false);
  print_processes(text, before, after, true);
  glia_json_begin(text, "system_data", '{');
  print_host_cpus(text, &before->host, &after->host, seconds);
  print_host_memory(text, &after->host, seconds);
  begin_group(text, "neuron_hw_counters", seconds, "emulated hardware has no ECC events to count");
  glia_json_begin(text, "neuron_devices", '[');
  glia_json_end(text, "]}}}");
}
