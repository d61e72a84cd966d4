// The counters that a process publishes, and what the tools make of them.
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analysis/monitor/directory.h"
#include "analysis/monitor/report.h"
#include "api/monitor.h"
#include "api/process.h"
#include "api/trace.h"
#include "lower/lower.h"
#include "support/calls.h"
#include "support/testing.h"

enum { WIDTH = 64, SECOND = 1000000000 };

static char root[] = "/tmp/glia-test-XXXXXX", folder[PATH_MAX];

// How many links the folder has, and the path of the last.
static int links(char path[2 * PATH_MAX]) {
  DIR *entries = opendir(folder);
  if (!entries) return 0;
  int count = 0;
  for (const struct dirent *entry; (entry = readdir(entries));) {
    if (entry->d_name[0] == '.') continue;
    if (path) (void)snprintf(path, 2 * PATH_MAX, "%s/%s", folder, entry->d_name);
    count++;
  }
  closedir(entries);
  return count;
}

static glia_sample_t *take(void) {
  glia_sample_t *sample = NULL;
  assert_ok(glia_sample_take(&sample));
  return sample;
}

// The number after the first `"name":` of the report between two samples.
static double reported(const glia_sample_t *before, const glia_sample_t *after, const char *name) {
  char *json, key[64];
  assert_ok(glia_monitor_report(before, after, &json));
  int length = snprintf(key, sizeof key, "\"%s\":", name);
  const char *at = strstr(json, key);
  double value = at ? strtod(at + length, NULL) : NAN;
  glia_free(json);
  return value;
}

// ---- Rates, from pages that are made up ----

static glia_sampled_process_t processes[2];
static glia_sample_t samples[2];

// Two samples of one process, at 10 s and 12 s.
static void make_samples(void) {
  for (int i = 0; i < 2; i++) {
    int64_t time_ns = (int64_t)(10 + 2 * i) * SECOND;
    processes[i] =
        (glia_sampled_process_t){.pid = 7, .time_ns = time_ns, .page.cores[1].in_use = 1};
    glia_page_identify(&processes[i].page.identity,
                       &(glia_target_t){.instance = glia_instances, .lnc = 1});
    processes[i].page.identity.started_ns = SECOND;
    samples[i] = (glia_sample_t){.time_ns = time_ns, .processes = {&processes[i], 1, 1}};
  }
}

static double between(const char *name) {
  return reported(&samples[0], &samples[1], name);
}

static void a_core_is_busy_during_one_long_kernel(void **state) {
  (void)state;
  make_samples();
  glia_page_core_t *then = &processes[0].page.cores[1], *now = &processes[1].page.cores[1];
  then->busy = now->busy = glia_page_busy(SECOND, true, 5LL * SECOND);
  assert_true(between("neuroncore_utilization") == 100);
  now->busy = glia_page_busy(6LL * SECOND + SECOND / 2, false, 0);  // it ended at 10.5 s
  assert_true(between("neuroncore_utilization") == 25);
  now->busy = then->busy;
  processes[0].usage.stopped = processes[1].usage.stopped = true;
  assert_true(between("neuroncore_utilization") == 0);
}

static void rates_survive_wrapping_and_a_reused_process_id(void **state) {
  (void)state;
  make_samples();
  processes[0].page.cores[1].flops = UINT64_MAX - 99;
  processes[1].page.cores[1].flops = 500;
  assert_true(between("flops") == 300);
  processes[1].page.identity.started_ns = 11LL * SECOND;
  assert_true(between("flops") == 250);
}

static void percentiles_are_of_the_period_and_within_their_bound(void **state) {
  (void)state;
  for (int64_t time = 512; time < 2000LL * SECOND; time += time / 37) {
    double middle = glia_page_bucket_seconds(glia_page_bucket(time));
    assert_true(fabs(middle * SECOND / (double)time - 1) < 0.016);
  }
  assert_int_equal(glia_page_bucket(-1), 0);
  assert_int_equal(glia_page_bucket(INT64_MAX), GLIA_BUCKETS - 1);
  make_samples();
  for (int i = 0; i < 2; i++) processes[i].page.total_latency[glia_page_bucket(SECOND)] = 1000;
  assert_true(isnan(between("p50")));
  for (int64_t ms = 1; ms <= 200; ms++)
    processes[1].page.total_latency[glia_page_bucket(ms * 1000000)]++;
  const char *names[] = {"p0", "p1", "p25", "p50", "p75", "p99", "p100"};
  const double seconds[] = {0.001, 0.002, 0.05, 0.1, 0.15, 0.198, 0.2};
  for (int i = 0; i < GLIA_COUNT(names); i++)
    assert_true(fabs(between(names[i]) / seconds[i] - 1) < 0.016);
}

static void a_damaged_or_newer_page_is_refused(void **state) {
  (void)state;
  make_samples();
  glia_page_t *page = &processes[0].page, *copy = &processes[1].page;
  assert_ok(glia_page_read(page, sizeof *page, copy));
  assert_int_equal(glia_page_read(page, sizeof *page - 8, copy), GLIA_INVALID);
  page->programs[3].core = GLIA_MAX_CORES;
  assert_int_equal(glia_page_read(page, sizeof *page, copy), GLIA_INVALID);
  page->identity.version++;
  assert_int_equal(glia_page_read(page, 16, copy), GLIA_UNSUPPORTED);
  assert_non_null(strstr(glia_message(), "version 2"));
}

static void a_process_name_cannot_shift_its_times(void **state) {
  (void)state;
  glia_process_usage_t usage;
  assert_true(glia_process_usage_parse(
      &usage, "7 (a) R 1\n) T 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23"));
  assert_true(usage.stopped && usage.user_ticks == 14 && usage.system_ticks == 15 &&
              usage.start_ticks == 22);
  assert_false(glia_process_usage_parse(&usage, "7 (a) R 4"));
}

// ---- Processes. These come before this one first uses a device ----

static glia_status_t multiply(int device, float *out_value) {
  int32_t buffer;
  void *memory;
  GLIA_TRY(glia_buffer_create(device, sizeof(float[WIDTH][WIDTH]), &buffer));
  GLIA_TRY(glia_buffer_map(buffer, GLIA_ACCESS_REPLACE, &memory));
  for (int i = 0; i < WIDTH * WIDTH; i++) ((float *)memory)[i] = 1;
  glia_view_t x = glia_view_contiguous(buffer, GLIA_F32, 2, (int64_t[]){WIDTH, WIDTH});
  glia_call_t call = {.op = glia_operator_find("mm"),
                      .argument_count = 2,
                      .arguments = (glia_value_t[]){TENSOR(&x), TENSOR(&x)},
                      .default_float = GLIA_F32};
  GLIA_TRY(glia_queue_call(device, &call));
  glia_view_t product = *call.results[0].tensor;
  glia_status_t status = out_value ? test_read(&product, out_value) : GLIA_OK;
  test_free_tensor(&x);
  if (out_value) test_free_tensor(&product);
  return status;
}

// A child that multiplies, and then exits if `signal` is 0. It is stopped or dead on return.
static pid_t run_child(void (*prepare)(void), int signal) {
  (void)fflush(NULL);
  pid_t child = fork();
  if (child == 0) {
    float value = 0;
    if (prepare) prepare();
    if (multiply(0, &value) != GLIA_OK || value != WIDTH) _exit(1);
    if (signal) (void)raise(signal);
    exit(0);
  }
  int status;
  assert_int_equal(waitpid(child, &status, WUNTRACED), child);
  assert_true(signal ? !WIFEXITED(status) : status == 0);
  return child;
}

static void nothing_is_left_after_an_exit_or_a_kill(void **state) {
  (void)state;
  run_child(NULL, SIGKILL);
  assert_int_equal(links(NULL), 1);
  run_child(NULL, 0);
  assert_int_equal(links(NULL), 0);

  pid_t child = run_child(NULL, SIGSTOP);
  glia_sample_t *living = take();
  kill(child, SIGKILL);
  waitid(P_PID, (id_t)child, &(siginfo_t){0}, WEXITED | WNOWAIT);  // it stays a zombie
  glia_sample_t *dead = take();
  waitpid(child, NULL, 0);
  assert_true(living->processes.count == 1 && living->processes.items->pid == child);
  assert_true(living->processes.items->usage.stopped);
  assert_true(dead->processes.count == 0 && links(NULL) == 0);
  glia_sample_destroy(living);
  glia_sample_destroy(dead);
}

static void lack_a_folder(void) {
  setenv("GLIA_MONITOR_DIR", "/dev/null", 1);
}

static void allow_no_files(void) {
  close(STDERR_FILENO);  // which may be a file
  setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, 0});
}

static void switch_off(void) {
  setenv("GLIA_MONITOR", "0", 1);
}

static void a_job_that_cannot_publish_still_runs(void **state) {
  (void)state;
  run_child(lack_a_folder, 0);
  run_child(allow_no_files, 0);
  run_child(switch_off, SIGKILL);
  assert_int_equal(chmod(folder, 0777), 0);
  run_child(NULL, SIGKILL);
  assert_int_equal(links(NULL), 0);
  glia_sample_t *sample;
  assert_int_equal(glia_sample_take(&sample), GLIA_SYSTEM);
  assert_non_null(strstr(glia_message(), "another user can write"));
  assert_int_equal(chmod(folder, 0700), 0);
}

// ---- This process ----

static void each_core_gets_its_own_share_of_one_program(void **state) {
  (void)state;
  glia_sample_t *before = take();
  assert_ok(multiply(0, NULL));
  assert_ok(multiply(1, NULL));
  assert_ok(multiply(1, NULL));
  assert_ok(glia_queue_synchronize());
  glia_sample_t *after = take();
  const glia_page_t *page = &after->processes.items->page;
  assert_string_equal(page->identity.tag, "a \"tag\"");
  assert_string_equal(page->identity.instance, "trn2.48xlarge");
  for (int core = 0; core < GLIA_MAX_CORES; core++) {
    int64_t products = core == 2 ? 1 : core == 5 ? 2 : 0;
    assert_int_equal(page->cores[core].in_use, products > 0);
    assert_int_equal(page->cores[core].flops, products * 2 * WIDTH * WIDTH * WIDTH);
    assert_int_equal(page->cores[core].tensor_bytes, products * sizeof(float[WIDTH][WIDTH]));
    assert_true(products ? page->cores[core].busy > 0 : page->cores[core].busy == 0);
    assert_int_equal(page->cores[core].busy & 1, 0);
  }
  assert_true(reported(before, after, "completed") == 1 && reported(before, after, "runs") == 1);
  assert_true(reported(before, after, "p50") > 0 && reported(after, after, "completed") == 0);
  assert_int_equal(page->host_bytes, glia_process.trace.counters.host_bytes_used);
  glia_sample_destroy(before);
  glia_sample_destroy(after);

  assert_ok(glia_runtime_restart());
  assert_int_equal(glia_own_page->programs[0].id, 0);
}

static void work(int device, bool begins) {
  glia_traced_span_t span = {.kind = GLIA_SPAN_HOST_KERNEL, .name = "", .device = device};
  (begins ? glia_report_span_begins : glia_report_span_ends)(&span);
}

static void overlapping_work_keeps_a_core_busy_until_the_last_ends(void **state) {
  (void)state;
  work(1, true);
  work(1, true);
  work(1, false);
  assert_int_equal(glia_own_page->cores[5].busy & 1, 1);
  work(1, false);
  assert_int_equal(glia_own_page->cores[5].busy & 1, 0);
}

static void neither_truncation_nor_a_forked_child_harms_the_page(void **state) {
  (void)state;
  char path[2 * PATH_MAX];
  assert_int_equal(links(path), 1);
  assert_int_equal(truncate(path, 0), -1);
  (void)fflush(NULL);
  pid_t child = fork();
  if (child == 0) {
    work(0, true);
    glia_devices_refund(&glia_process.memory.devices, 0, sizeof(float[WIDTH][WIDTH]));
    glia_trace_notify(&glia_process.trace, GLIA_EVENT_BUFFER_FREED, &(glia_buffer_change_t){0});
    exit(0);
  }
  int status;
  waitpid(child, &status, 0);
  assert_true(status == 0 && links(NULL) == 1);
  assert_int_equal(glia_own_page->cores[2].tensor_bytes, sizeof(float[WIDTH][WIDTH]));
}

static void each_failed_allocation_of_a_report_is_an_error(void **state) {
  (void)state;
  glia_status_t status = GLIA_OUT_OF_MEMORY;
  for (int64_t successes = 0; status != GLIA_OK; successes++) {
    assert_int_equal(status, GLIA_OUT_OF_MEMORY);
    glia_sample_t *sample = NULL;
    char *json = NULL;
    glia_alloc_fail_after(successes);
    status = glia_monitor_sample(&sample);
    if (status == GLIA_OK) status = glia_monitor_report(sample, sample, &json);
    glia_alloc_fail_after(-1);
    glia_free(json);
    glia_monitor_sample_free(sample);
  }
}

int main(void) {
  if (!mkdtemp(root)) return 1;
  (void)snprintf(folder, sizeof folder, "%s/glia-monitor-%u", root, (unsigned)geteuid());
  setenv("GLIA_MONITOR_DIR", root, 1);
  setenv("GLIA_TARGET", "trn2.48xlarge", 1);
  setenv("NEURON_RT_VISIBLE_CORES", "2,5,6", 1);
  setenv("NEURON_PROCESS_TAG", "a \"tag\"", 1);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_core_is_busy_during_one_long_kernel),
      cmocka_unit_test(rates_survive_wrapping_and_a_reused_process_id),
      cmocka_unit_test(percentiles_are_of_the_period_and_within_their_bound),
      cmocka_unit_test(a_damaged_or_newer_page_is_refused),
      cmocka_unit_test(a_process_name_cannot_shift_its_times),
      cmocka_unit_test(nothing_is_left_after_an_exit_or_a_kill),
      cmocka_unit_test(a_job_that_cannot_publish_still_runs),
      cmocka_unit_test(each_core_gets_its_own_share_of_one_program),
      cmocka_unit_test(overlapping_work_keeps_a_core_busy_until_the_last_ends),
      cmocka_unit_test(neither_truncation_nor_a_forked_child_harms_the_page),
      cmocka_unit_test(each_failed_allocation_of_a_report_is_an_error),
  };
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  char path[2 * PATH_MAX];
  if (links(path)) unlink(path);
  rmdir(folder);
  rmdir(root);
  return failures;
}
