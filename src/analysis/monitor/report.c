#include "analysis/monitor/report.h"

#include <inttypes.h>
#include <math.h>
#include <unistd.h>

#include "base/hash.h"

// ---- JSON ----

// Starts a member, or with no name an element, after a comma unless it is the first.
static void key(glia_text_t *text, const char *name) {
  char last = text->chars.count ? text->chars.items[text->chars.count - 1] : '[';
  if (last != '{' && last != '[') glia_text_print(text, ",");
  if (name) glia_text_print(text, "\"%s\":", name);
}

static void begin(glia_text_t *text, const char *name, char bracket) {
  key(text, name);
  glia_text_print(text, "%c", bracket);
}

static void begin_numbered(glia_text_t *text, int64_t number) {
  key(text, NULL);
  glia_text_print(text, "\"%" PRId64 "\":{", number);
}

static void end(glia_text_t *text, const char *brackets) {
  glia_text_print(text, "%s", brackets);
}

static void integer(glia_text_t *text, const char *name, int64_t value) {
  key(text, name);
  glia_text_print(text, "%" PRId64, value);
}

static void real(glia_text_t *text, const char *name, double value, int decimals) {
  key(text, name);
  glia_text_print(text, "%.*f", decimals, value);
}

static void string(glia_text_t *text, const char *name, const char *value) {
  begin(text, name, '"');
  glia_text_print_escaped(text, value);
  end(text, "\"");
}

static void begin_group(glia_text_t *text, const char *name, double period, const char *error) {
  begin(text, name, '{');
  real(text, "period", period, 9);
  string(text, "error", error);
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
  begin(text, "neuroncores_in_use", '{');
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
    real(text, "neuroncore_utilization", percent(busy, span->seconds), 2);
    real(text, "flops", span->seconds > 0 ? flops / span->seconds : 0, 0);
    end(text, "}");
  }
  end(text, "}}");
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
  key(text, name);
  glia_text_print(text, count > 0 ? "{" : "null");
  if (count == 0) return;
  for (int b = 0, r = 0; b < GLIA_BUCKETS; b++) {
    seen += growth(before[b], after[b]);
    for (; r < GLIA_COUNT(ranks) && seen > 0 && 100 * seen >= ranks[r].percent * count; r++) {
      real(text, ranks[r].name, glia_page_bucket_seconds(b), 9);
    }
  }
  end(text, "}");
}

// The zeros are for what cannot happen here. Numerical errors can, and nothing looks for them, so
// they are left out.
static void print_executions(glia_text_t *text, const span_t *span) {
  const glia_page_t *before = &span->before->page, *after = &span->after->page;
  double counts[GLIA_OUTCOMES];
  for (int o = 0; o < GLIA_OUTCOMES; o++)
    counts[o] = growth(before->outcomes[o], after->outcomes[o]);
  begin_group(text, "execution_stats", span->seconds, "");
  begin(text, "error_summary", '{');
  real(text, "generic", counts[GLIA_OUTCOME_FAILED], 0);
  real(text, "runtime", counts[GLIA_OUTCOME_OUT_OF_MEMORY] + counts[GLIA_OUTCOME_NOT_STARTED], 0);
  end(text, ",\"transient\":0,\"model\":0,\"hardware\":0}");
  begin(text, "execution_summary", '{');
  real(text, "completed", counts[GLIA_OUTCOME_COMPLETED], 0);
  real(text, "completed_with_err", counts[GLIA_OUTCOME_FAILED] + counts[GLIA_OUTCOME_OUT_OF_MEMORY],
       0);
  real(text, "failed_to_queue", counts[GLIA_OUTCOME_NOT_STARTED], 0);
  end(text, ",\"timed_out\":0,\"incorrect_input\":0}");
  begin(text, "latency_stats", '{');
  print_latency(text, "total_latency", before->total_latency, after->total_latency);
  print_latency(text, "device_latency", before->device_latency, after->device_latency);
  end(text, "}}");
}

static void print_host_breakdown(glia_text_t *text, int64_t total, int64_t tensors) {
  begin(text, "host", '{');
  integer(text, "application_memory", total - tensors);
  integer(text, "tensors", tensors);
  end(text, ",\"constants\":0,\"dma_buffers\":0}");
}

// The members of a breakdown of device memory. Weights count among the tensors.
static void print_device_kinds(glia_text_t *text, int64_t tensors, int64_t code, int64_t scratch) {
  integer(text, "tensors", tensors);
  integer(text, "model_code", code);
  integer(text, "model_shared_scratchpad", scratch);
  end(text, ",\"constants\":0,\"runtime_memory\":0");
}

static void print_program(glia_text_t *text, const glia_page_t *page,
                          const glia_page_program_t *program) {
  begin(text, NULL, '{');
  glia_text_print(text, "\"name\":\"program of %" PRId64 " instruction%s\"", program->instructions,
                  program->instructions == 1 ? "" : "s");
  glia_text_print(text, ",\"uuid\":\"%016" PRIx64 "%016" PRIx64 "\"", program->hash,
                  glia_hash_mix((uint64_t)page->identity.started_ns, (uint64_t)program->id));
  integer(text, "model_id", program->id);
  glia_text_print(text, ",\"is_running\":%s", page->running == program->id ? "true" : "false");
  real(text, "runs", growth(0, program->runs), 0);
  begin(text, "subgraphs", '{');
  begin(text, "sg_00", '{');
  integer(text, "neuroncore_index", program->core);
  integer(text, "neuron_device_index", program->core / page->identity.cores_per_chip);
  begin(text, "memory_used_bytes", '{');
  integer(text, "host", 0);
  integer(text, "neuron_device", program->code_bytes);
  begin(text, "usage_breakdown", '{');
  print_host_breakdown(text, 0, 0);
  begin(text, "neuron_device", '{');
  print_device_kinds(text, 0, program->code_bytes, program->scratch_bytes);
  end(text, "}}}}}}");
}

static void print_memory(glia_text_t *text, const span_t *span) {
  const glia_page_t *page = &span->after->page;
  // Programs run one at a time, so a core's scratchpad is the most that one of them needs.
  int64_t code[GLIA_MAX_CORES] = {0}, scratch[GLIA_MAX_CORES] = {0};
  begin_group(text, "memory_used", span->seconds, "");
  begin(text, "loaded_models", '[');
  for (const glia_page_program_t *p = page->programs; p < page->programs + GLIA_PAGE_PROGRAMS;
       p++) {
    if (!p->id) continue;
    code[p->core] += p->code_bytes;
    scratch[p->core] = glia_max(scratch[p->core], p->scratch_bytes);
    print_program(text, page, p);
  }
  end(text, "]");
  int64_t resident = span->after->usage.resident_bytes, device = 0;
  begin(text, "neuron_runtime_used_bytes", '{');
  begin(text, "usage_breakdown", '{');
  print_host_breakdown(text, resident, glia_min(page->host_bytes, resident));
  begin(text, "neuroncore_memory_usage", '{');
  for (int c = 0; c < GLIA_MAX_CORES; c++) {
    if (!page->cores[c].in_use) continue;
    device += page->cores[c].tensor_bytes + code[c] + scratch[c];
    begin_numbered(text, c);
    print_device_kinds(text, page->cores[c].tensor_bytes, code[c], scratch[c]);
    end(text, "}");
  }
  end(text, "}}");
  integer(text, "host", resident);
  integer(text, "neuron_device", device);
  end(text, "}}");
}

// As a share of all the machine's CPUs.
static void print_process_cpu(glia_text_t *text, const span_t *span) {
  const glia_process_usage_t *before = &span->before->usage, *after = &span->after->usage;
  double ticks = span->cpu_seconds * (double)(sysconf(_SC_CLK_TCK) * sysconf(_SC_NPROCESSORS_ONLN));
  begin_group(text, "neuron_runtime_vcpu_usage", span->cpu_seconds, "");
  begin(text, "vcpu_usage", '{');
  real(text, "user", percent(growth(before->user_ticks, after->user_ticks), ticks), 2);
  real(text, "system", percent(growth(before->system_ticks, after->system_ticks), ticks), 2);
  end(text, "}}");
}

static void print_origin(glia_text_t *text, const glia_page_t *page) {
  begin(text, "glia", '{');
  string(text, "version", page->identity.library);
  string(text, "instance_type", page->identity.instance);
  integer(text, "logical_neuroncore_config", page->identity.lnc);
  begin(text, "neuron_devices", '[');
  for (int64_t c = 0, latest = -1; c < GLIA_MAX_CORES; c++) {
    int64_t chip = c / page->identity.cores_per_chip;
    if (!page->cores[c].in_use || chip == latest) continue;
    integer(text, NULL, chip);
    latest = chip;
  }
  end(text, "]}");
}

static void print_job(glia_text_t *text, const glia_sampled_process_t *process,
                      const glia_sample_t *before) {
  string(text, "address", "");
  string(text, "error", process->error);
  if (process->error[0]) {
    glia_text_print(text, ",\"neuron_runtime_tag\":\"%d\",\"report\":{}", process->pid);
    return;
  }
  string(text, "neuron_runtime_tag", process->page.identity.tag);
  print_origin(text, &process->page);
  span_t span = span_of(process, before);
  begin(text, "report", '{');
  print_cores(text, &span);
  print_executions(text, &span);
  print_memory(text, &span);
  print_process_cpu(text, &span);
  end(text, "}");
}

static void print_processes(glia_text_t *text, const glia_sample_t *before,
                            const glia_sample_t *after, bool tools) {
  begin(text, tools ? "tools" : "neuron_runtime_data", '[');
  for (int64_t i = 0; i < after->processes.count; i++) {
    const glia_sampled_process_t *process = &after->processes.items[i];
    if (tools != (!process->error[0] && !process->page.identity.instance[0])) continue;
    begin(text, NULL, '{');
    integer(text, "pid", process->pid);
    string(text, "command", process->usage.command);
    if (!tools) print_job(text, process, before);
    end(text, "}");
  }
  end(text, "]");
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
    real(text, states[s], percent(growth(then.ticks[s], now->ticks[s]), total), 2);
  }
  end(text, "}");
}

static void print_host_cpus(glia_text_t *text, const glia_host_usage_t *before,
                            const glia_host_usage_t *after, double seconds) {
  bool known = after->cpus.count > 0;
  begin_group(text, "vcpu_usage", seconds, known ? "" : "/proc/stat cannot be read");
  if (known) {
    begin(text, "average_usage", '{');
    print_cpu(text, before, &after->cpus.items[0]);
    begin(text, "usage_data", '{');
    for (int64_t i = 1; i < after->cpus.count; i++) {
      begin_numbered(text, after->cpus.items[i].cpu);
      print_cpu(text, before, &after->cpus.items[i]);
    }
    end(text, "}");
    real(text, "context_switch_count", growth(before->context_switches, after->context_switches),
         0);
  }
  end(text, "}");
}

static void print_host_memory(glia_text_t *text, const glia_host_usage_t *host, double seconds) {
  bool known = host->memory_total > 0;
  begin_group(text, "memory_info", seconds, known ? "" : "/proc/meminfo cannot be read");
  if (known) {
    integer(text, "memory_total_bytes", host->memory_total);
    integer(text, "memory_used_bytes", host->memory_used);
    integer(text, "swap_total_bytes", host->swap_total);
    integer(text, "swap_used_bytes", host->swap_used);
  }
  end(text, "}");
}

void glia_report_print(glia_text_t *text, const glia_sample_t *before, const glia_sample_t *after) {
  double seconds = (double)(after->time_ns - before->time_ns) / 1e9;
  begin(text, NULL, '{');
  print_processes(text, before, after, false);
  print_processes(text, before, after, true);
  begin(text, "system_data", '{');
  print_host_cpus(text, &before->host, &after->host, seconds);
  print_host_memory(text, &after->host, seconds);
  begin_group(text, "neuron_hw_counters", seconds, "emulated hardware has no ECC events to count");
  end(text, ",\"neuron_devices\":[]}}}");
}
