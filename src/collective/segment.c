// Each rank holds a record lock on its own byte of the file. The kernel drops it when the process
// ends, and a forked child does not inherit it, so a missing lock means that the rank has gone.
#include "collective/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/cpus.h"
#include "base/linux/futex.h"
#include "base/linux/memory_file.h"
#include "base/linux/pages.h"

enum { PAGE = 4096, REASON_BYTES = 512, LISTED_RANKS = 8 };
enum { NS_PER_MS = 1000000, CHECK_EVERY_MS = 50, SPIN_NS = 100000 };
enum { SOUND, GIVING_UP, GIVEN_UP };

typedef struct member {
  _Alignas(GLIA_CACHE_LINE) atomic_uint barriers;  // that it has arrived at
} member_t;

// The start of the file. The slots follow, from a page's edge.
typedef struct header {
  uint64_t token;
  atomic_int health;
  char reason[REASON_BYTES];
  _Alignas(GLIA_CACHE_LINE) atomic_uint arrivals;  // of all ranks at all barriers; it wraps
  atomic_int sleepers;
  member_t members[];
} header_t;

struct glia_segment {
  int rank, size, file;
  const int *names;
  pid_t process;
  unsigned barriers;
  int64_t slot_bytes, bytes, spin_ns;
  header_t *header;
};

static int64_t header_bytes(int size) {
  return glia_round_up((int64_t)(sizeof(header_t) + sizeof(member_t) * (size_t)size), PAGE);
}

static struct flock lock_of(int rank) {
  return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = rank, .l_len = 1};
}

static bool create_file(glia_segment_t *segment, glia_segment_address_t *address) {
  segment->file = glia_memory_file_create("glia-collectives");
  *address = (glia_segment_address_t){.process = segment->process, .file = segment->file};
  return segment->file >= 0 && fchmod(segment->file, S_IRUSR | S_IWUSR) == 0 &&
         ftruncate(segment->file, segment->bytes) == 0 &&
         getentropy(&address->token, sizeof address->token) == 0 &&
         pwrite(segment->file, &address->token, sizeof address->token, 0) == sizeof address->token;
}

static bool open_file(glia_segment_t *segment, const glia_segment_address_t *address) {
  char path[GLIA_MEMORY_FILE_PATH_BYTES];
  glia_memory_file_path(path, address->process, address->file);
  segment->file = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
  if (segment->file < 0) return false;
  struct stat info;
  uint64_t token = 0;
  errno = ESTALE;  // unless a call fails: the path leads to another file
  return fstat(segment->file, &info) == 0 && info.st_size == segment->bytes &&
         pread(segment->file, &token, sizeof token, 0) == sizeof token && token == address->token;
}

static bool join(glia_segment_t *segment) {
  struct flock lock = lock_of(segment->rank);
  if (fcntl(segment->file, F_SETLK, &lock) != 0) return false;
  size_t bytes = (size_t)segment->bytes;
  void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, segment->file, 0);
  if (memory == MAP_FAILED) return false;
  segment->header = memory;
  glia_pages_hide_from_children(memory, segment->bytes);
  return true;
}

glia_status_t glia_segment_open(int rank, int size, const int *names, int64_t slot_bytes,
                                glia_segment_address_t *address, glia_segment_t **out_segment) {
  glia_segment_t *segment = glia_alloc(sizeof *segment);
  if (!segment) return GLIA_OUT_OF_MEMORY;
  *segment = (glia_segment_t){.rank = rank,
                              .size = size,
                              .names = names,
                              .process = getpid(),
                              .slot_bytes = slot_bytes,
                              .bytes = header_bytes(size) + 2 * slot_bytes * size,
                              // To spin on a CPU that another rank needs would only delay that one.
                              .spin_ns = glia_cpus_suffice(size) ? SPIN_NS : 0};
  if ((rank == 0 ? create_file(segment, address) : open_file(segment, address)) && join(segment)) {
    *out_segment = segment;
    return GLIA_OK;
  }
  glia_set_message("%s", strerror(errno));
  glia_segment_close(segment);
  return GLIA_SYSTEM;
}

void glia_segment_close(glia_segment_t *segment) {
  if (!segment) return;
  if (segment->header && segment->process == getpid()) {
    munmap(segment->header, (size_t)segment->bytes);
  }
  if (segment->file >= 0) close(segment->file);
  glia_free(segment);
}

static char *slot(const glia_segment_t *segment, int rank, unsigned barrier) {
  int64_t index = 2 * (int64_t)rank + barrier % 2;
  return (char *)segment->header + header_bytes(segment->size) + index * segment->slot_bytes;
}

char *glia_segment_outbox(const glia_segment_t *segment) {
  return slot(segment, segment->rank, segment->barriers + 1);
}

const char *glia_segment_inbox(const glia_segment_t *segment, int rank) {
  return slot(segment, rank, segment->barriers);
}

// ---- The barrier ----

static void wake_all(header_t *header) {
  if (atomic_load(&header->sleepers) > 0) glia_futex_wake_all_shared(&header->arrivals);
}

// No rank can arrive at a barrier before all have arrived at the one before, so a sum is enough.
static bool completes(const glia_segment_t *segment, unsigned arrivals) {
  return (int)(arrivals - segment->barriers * (unsigned)segment->size) >= 0;
}

void glia_segment_arrive(glia_segment_t *segment) {
  header_t *header = segment->header;
  segment->barriers++;
  unsigned arrivals = atomic_fetch_add(&header->arrivals, 1) + 1;
  atomic_store_explicit(&header->members[segment->rank].barriers, segment->barriers,
                        memory_order_release);
  if (completes(segment, arrivals)) wake_all(header);
}

bool glia_segment_is_complete(glia_segment_t *segment, int64_t within_ms) {
  header_t *header = segment->header;
  int64_t start = -1;
  for (;;) {
    unsigned arrivals = atomic_load(&header->arrivals);
    if (completes(segment, arrivals)) return true;
    int64_t now = glia_clock_ns();
    if (start < 0) start = now;
    int64_t left = start + within_ms * NS_PER_MS - now;
    if (left <= 0 || atomic_load(&header->health) == GIVEN_UP) return false;
    if (now - start < segment->spin_ns) {
      glia_cpus_relax();
      continue;
    }
    atomic_fetch_add(&header->sleepers, 1);
    glia_futex_wait_shared(&header->arrivals, arrivals, left);
    atomic_fetch_sub(&header->sleepers, 1);
  }
}

static bool is_awaited(const glia_segment_t *segment, int rank) {
  return (int)(atomic_load(&segment->header->members[rank].barriers) - segment->barriers) < 0;
}

static bool has_gone(const glia_segment_t *segment, int rank) {
  struct flock lock = lock_of(rank);
  return fcntl(segment->file, F_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
}

static glia_status_t time_out(const glia_segment_t *segment, int64_t timeout_ms) {
  glia_set_message("timed out after %" PRId64 " ms, waiting for", timeout_ms);
  for (int r = 0, listed = 0; r < segment->size && listed <= LISTED_RANKS; r++) {
    if (!is_awaited(segment, r)) continue;
    if (listed++ == LISTED_RANKS) return glia_fail(GLIA_SYSTEM, "%s and others", glia_message());
    glia_set_message("%s%s rank %d", glia_message(), listed > 1 ? "," : "", segment->names[r]);
  }
  return GLIA_SYSTEM;
}

glia_status_t glia_segment_await(glia_segment_t *segment, int64_t timeout_ms) {
  const header_t *header = segment->header;
  int64_t start = glia_clock_ns(), left = timeout_ms;
  for (;;) {
    if (glia_segment_is_complete(segment, glia_min(left, CHECK_EVERY_MS))) return GLIA_OK;
    if (atomic_load(&header->health) == GIVEN_UP) {
      return glia_fail(GLIA_SYSTEM, "%.*s", REASON_BYTES, header->reason);
    }
    for (int r = 0; r < segment->size; r++) {
      // Asked twice, since a rank may arrive and end between the two questions.
      if (is_awaited(segment, r) && has_gone(segment, r) && is_awaited(segment, r)) {
        return glia_fail(GLIA_SYSTEM, "rank %d has ended or left the group", segment->names[r]);
      }
    }
    left = timeout_ms - (glia_clock_ns() - start) / NS_PER_MS;
    if (left <= 0) return time_out(segment, timeout_ms);
  }
}

void glia_segment_give_up(glia_segment_t *segment, const char *reason) {
  header_t *header = segment->header;
  int expected = SOUND;
  if (!atomic_compare_exchange_strong(&header->health, &expected, GIVING_UP)) return;
  (void)snprintf(header->reason, REASON_BYTES, "rank %d gave up: %s", segment->names[segment->rank],
                 reason);
  atomic_store(&header->health, GIVEN_UP);
  wake_all(header);
}
