// The thread count and the limits of cgroups, against trees laid out in a temporary folder.
#include <ftw.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cpus.h"
#include "base/linux/cgroup.h"
#include "support/testing.h"

static char root[64];

static int create_root(void **state) {
  (void)state;
  (void)snprintf(root, sizeof root, "/tmp/glia-cgroup-XXXXXX");
  return !mkdtemp(root) || unsetenv("GLIA_THREADS") || unsetenv("LOCAL_WORLD_SIZE");
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk) {
  (void)info, (void)type, (void)walk;
  return remove(path);
}

static int remove_root(void **state) {
  (void)state;
  return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void write_file(const char *name, const char *text) {
  char path[PATH_MAX];
  (void)snprintf(path, sizeof path, "%s/%s", root, name);
  for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    (void)mkdir(path, 0700);
    *slash = '/';
  }
  FILE *file = fopen(path, "w");
  assert_true(file && fputs(text, file) >= 0);
  assert_true(file && fclose(file) == 0);
}

static int thread_count(void) {
  int threads = 0;
  assert_ok(glia_cpus_thread_count(&threads));
  return threads;
}

static void version_2_takes_the_tightest_ancestor(void **state) {
  (void)state;
  write_file("a/b/cpu.max", "max 100000\n");
  assert_int_equal(glia_cgroup_cpus("0::/a/b\n", root), INT64_MAX);
  write_file("a/cpu.max", "250000 100000\n");
  write_file("cpu.max", "800000 100000\n");
  assert_int_equal(glia_cgroup_cpus("0::/a/b\n", root), 3);
  assert_int_equal(glia_cgroup_cpus("0::/", root), 8);
}

static void version_1_is_found_among_other_controllers(void **state) {
  (void)state;
  write_file("cpu/job/cpu.cfs_quota_us", "-1\n");
  write_file("cpu/job/cpu.cfs_period_us", "50000\n");
  const char *membership = "5:cpuset:/other\n4:cpuacct,cpu:/job\n0::/job\n";
  assert_int_equal(glia_cgroup_cpus(membership, root), INT64_MAX);
  write_file("cpu/job/cpu.cfs_quota_us", "200000\n");
  assert_int_equal(glia_cgroup_cpus(membership, root), 4);
  assert_int_equal(glia_cgroup_cpus("5:cpuset:/job\n3:cpuacct:/job\n", root), INT64_MAX);
}

static void container_sees_its_group_at_the_mount_point(void **state) {
  (void)state;
  write_file("cpu/cpu.cfs_quota_us", "50000\n");
  write_file("cpu/cpu.cfs_period_us", "100000\n");
  assert_int_equal(glia_cgroup_cpus("2:cpu,cpuacct:/docker/1f2e\n", root), 1);
}

static void nonsense_is_no_quota(void **state) {
  (void)state;
  write_file("cpu.max", "100000 0\n");
  assert_int_equal(glia_cgroup_cpus("\n:\ncpu\n0::/\n", root), INT64_MAX);
}

static void memory_left_counts_cached_files_as_free(void **state) {
  (void)state;
  write_file("a/b/memory.max", "max\n");
  write_file("memory/job/memory.limit_in_bytes", "9223372036854771712\n");
  assert_int_equal(glia_cgroup_memory_left("4:memory:/job\n0::/a/b\n", root), INT64_MAX);

  write_file("a/memory.max", "1000\n");
  write_file("a/memory.current", "900\n");
  write_file("a/memory.stat", "anon 600\ninactive_file 200\nactive_file 50\n");
  assert_int_equal(glia_cgroup_memory_left("0::/a/b\n", root), 350);
  write_file("a/memory.current", "2000\n");
  assert_int_equal(glia_cgroup_memory_left("0::/a/b\n", root), 0);

  write_file("memory/memory.limit_in_bytes", "500\n");
  write_file("memory/memory.usage_in_bytes", "400\n");
  write_file("memory/memory.stat",
             "inactive_file 1\ntotal_inactive_file 20\ntotal_active_file 3\n");
  assert_int_equal(glia_cgroup_memory_left("4:memory:/job\n", root), 123);
}

static void affinity_bounds_the_count(void **state) {
  (void)state;
  cpu_set_t before, one;
  assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
  assert_in_range(thread_count(), 1, CPU_COUNT(&before));
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
  int threads = thread_count();
  assert_int_equal(sched_setaffinity(0, sizeof before, &before), 0);
  assert_int_equal(threads, 1);
}

static void ranks_share_the_cpus_unless_told(void **state) {
  (void)state;
  int alone = thread_count();
  setenv("LOCAL_WORLD_SIZE", "2", 1);
  assert_int_equal(thread_count(), glia_max(1, alone / 2));
  setenv("LOCAL_WORLD_SIZE", "100000", 1);
  assert_int_equal(thread_count(), 1);
  setenv("GLIA_THREADS", "7", 1);
  assert_int_equal(thread_count(), 7);
  setenv("GLIA_THREADS", "0", 1);
  assert_int_equal(glia_cpus_thread_count(&alone), GLIA_INVALID);
  assert_non_null(strstr(glia_message(), "GLIA_THREADS is '0'; the valid values"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, create_root, remove_root)

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(version_2_takes_the_tightest_ancestor),
      TEST(version_1_is_found_among_other_controllers),
      TEST(container_sees_its_group_at_the_mount_point),
      TEST(nonsense_is_no_quota),
      TEST(memory_left_counts_cached_files_as_free),
      TEST(affinity_bounds_the_count),
      TEST(ranks_share_the_cpus_unless_told),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
