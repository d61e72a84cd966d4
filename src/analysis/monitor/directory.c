#include "analysis/monitor/directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/folders.h"
#include "base/linux/machine.h"
#include "base/linux/memory_file.h"
#include "base/linux/pages.h"
#include "base/settings.h"

#define FILE_NAME "glia-counters"

enum { NAME_BYTES = GLIA_MEMORY_FILE_PATH_BYTES, MAX_FILE_BYTES = 1 << 26 };

volatile glia_page_t *glia_own_page;
static char own_link[PATH_MAX + NAME_BYTES];

// ---- The folder ----

typedef struct folder {
  char path[PATH_MAX];
  int file;
  DIR *entries;  // closing this closes the file
} folder_t;

// The default is not below XDG_RUNTIME_DIR or TMPDIR, which differ between a job and a login.
static void name_folder(char path[PATH_MAX]) {
  const char *root = glia_setting("GLIA_MONITOR_DIR");
  (void)snprintf(path, PATH_MAX, "%s/glia-monitor-%u", root ? root : "/tmp", (unsigned)geteuid());
}

static glia_status_t folder_failure(const char *path, const char *cause) {
  return glia_fail(GLIA_SYSTEM,
                   "%.500s cannot be used (%s); GLIA_MONITOR_DIR chooses another place", path,
                   cause);
}

static glia_status_t open_folder(folder_t *folder) {
  const char *path = folder->path;
  int file = folder->file = glia_folder_open_private(AT_FDCWD, path);
  if (file < 0) {
    return folder_failure(path, errno == EPERM ? "another user can write to it" : strerror(errno));
  }
  folder->entries = fdopendir(file);
  if (folder->entries) return GLIA_OK;
  glia_status_t status = folder_failure(path, strerror(errno));
  close(file);
  return status;
}

// ---- Its links ----

// Containers may share the folder, and each has its own process ids.
static void name_link(char name[NAME_BYTES], long pid) {
  (void)snprintf(name, NAME_BYTES, "%ld@%" PRIu64, pid, glia_machine_pid_namespace());
}

// The process that a link is named for, or 0 if it is not this namespace's or not a link to a page.
static int follow(const folder_t *folder, const char *name, char target[NAME_BYTES]) {
  char expected[NAME_BYTES];
  long pid = strtol(name, NULL, 10);
  name_link(expected, pid);
  if (pid <= 0 || pid > INT_MAX || strcmp(name, expected) != 0) return 0;
  ssize_t length = readlinkat(folder->file, name, target, NAME_BYTES - 1);
  target[glia_max(length, 0)] = '\0';
  return glia_memory_file_path_is_of(target, pid) ? (int)pid : 0;
}

// The next living process, or 0. Removes the links on its way whose process has ended or become
// another program, or whose id is now another user's.
static int next_process(const folder_t *folder, char target[NAME_BYTES]) {
  for (const struct dirent *entry; (entry = readdir(folder->entries));) {
    int pid = follow(folder, entry->d_name, target);
    if (pid && glia_memory_file_is_at(target, FILE_NAME)) return pid;
    if (pid) unlinkat(folder->file, entry->d_name, 0);
  }
  return 0;
}

// ---- Publishing ----

// The link stays the parent's. The mapping is not inherited.
static void forget_in_child(void) {
  glia_own_page = NULL;
}

// The mapping stays, since other threads may still be at work.
__attribute__((destructor)) static void withdraw(void) {
  if (glia_own_page) unlink(own_link);
}

// NULL with errno set after a failure. The caller closes `*out_file` unless it is negative.
static glia_page_t *create_page(int *out_file) {
  int file = *out_file = glia_memory_file_create_fixed(FILE_NAME, sizeof(glia_page_t));
  if (file < 0) return NULL;
  glia_page_t *page = mmap(NULL, sizeof *page, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (page == MAP_FAILED) return NULL;
  glia_pages_hide_from_children(page, sizeof *page);
  glia_memory_file_forbid_new_writers(file);
  return page;
}

static glia_status_t publish_in(const folder_t *folder, const glia_page_identity_t *identity) {
  const char *path = folder->path;
  char name[NAME_BYTES], target[NAME_BYTES];
  while (next_process(folder, target)) continue;
  int file;
  glia_page_t *page = create_page(&file);
  name_link(name, getpid());
  glia_memory_file_path(target, getpid(), file);
  if (page) page->identity = *identity;
  if (page && symlinkat(target, folder->file, name) == 0) {
    char whole[PATH_MAX];  // the process may change its working directory
    (void)snprintf(own_link, sizeof own_link, "%s/%s", realpath(path, whole) ? whole : path, name);
    glia_own_page = page;
    return GLIA_OK;
  }
  glia_status_t status = page ? folder_failure(path, strerror(errno))
                              : glia_fail(GLIA_SYSTEM, "no memory file: %s", strerror(errno));
  if (page) munmap(page, sizeof *page);
  if (file >= 0) close(file);
  return status;
}

glia_status_t glia_directory_publish(const glia_page_identity_t *identity) {
  if (glia_own_page) {
    glia_own_page->identity = *identity;
    return GLIA_OK;
  }
  if (pthread_atfork(NULL, NULL, forget_in_child) != 0) {
    return glia_fail(GLIA_OUT_OF_MEMORY, "the host is out of memory");
  }
  folder_t folder;
  name_folder(folder.path);
  if (mkdir(folder.path, 0700) != 0 && errno != EEXIST) {
    return folder_failure(folder.path, strerror(errno));
  }
  GLIA_TRY(open_folder(&folder));
  glia_status_t status = publish_in(&folder, identity);
  closedir(folder.entries);
  return status;
}

// ---- Reading ----

static glia_status_t read_file(int file, glia_page_t *out_page) {
  struct stat info;
  if (!glia_memory_file_cannot_shrink(file) || fstat(file, &info) != 0 || info.st_size == 0 ||
      info.st_size > MAX_FILE_BYTES) {
    return glia_fail(GLIA_INVALID, "its counters are damaged");
  }
  // Private, since before Linux 6.7 a sealed file cannot be mapped shared. It is never written to,
  // so it shows the process's stores all the same.
  void *memory = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, file, 0);
  if (memory == MAP_FAILED) {
    return glia_fail(GLIA_SYSTEM, "its counters cannot be mapped: %s", strerror(errno));
  }
  glia_status_t status = glia_page_read(memory, info.st_size, out_page);
  munmap(memory, (size_t)info.st_size);
  return status;
}

glia_status_t glia_directory_scan(glia_directory_visit_fn *visit, void *context) {
  folder_t folder;
  name_folder(folder.path);
  if (access(folder.path, F_OK) != 0 && errno == ENOENT) return GLIA_OK;
  GLIA_TRY(open_folder(&folder));
  glia_page_t *page = glia_alloc(sizeof *page);
  glia_status_t status = page ? GLIA_OK : GLIA_OUT_OF_MEMORY;
  while (status == GLIA_OK) {
    char target[NAME_BYTES];
    int pid = next_process(&folder, target);
    if (!pid) break;
    int file = open(target, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (file < 0) continue;  // it has just ended
    bool readable = read_file(file, page) == GLIA_OK;
    close(file);
    status = visit(context, pid, readable ? page : NULL);
  }
  glia_free(page);
  closedir(folder.entries);
  return status;
}
