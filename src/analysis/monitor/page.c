#include "analysis/monitor/page.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/settings.h"

// Beyond any real size or time, and small enough that all of a page's add up without overflow.
#define MAX_BYTES ((int64_t)1 << 52)
#define MAX_NANOSECONDS ((int64_t)1 << 60)

double glia_page_bucket_seconds(int bucket) {
  int steps = 1 << GLIA_LOG2_BUCKETS_PER_OCTAVE, octave = bucket / steps;
  return ldexp(1 + (bucket % steps + 0.5) / steps, octave + GLIA_LOG2_FIRST_BUCKET) / 1e9;
}

void glia_page_identify(glia_page_identity_t *identity, const glia_target_t *target) {
  *identity = (glia_page_identity_t){
      .version = GLIA_PAGE_VERSION, .started_ns = glia_clock_ns(), .library = GLIA_VERSION};
  memcpy(identity->magic, GLIA_PAGE_MAGIC, sizeof identity->magic);
  identity->lnc = target ? target->lnc : 1;
  identity->cores_per_chip = target ? target->instance->chip->physical_cores / target->lnc : 1;
  if (target) {
    (void)snprintf(identity->instance, sizeof identity->instance, "%s", target->instance->name);
  }
  const char *tag = glia_setting("NEURON_PROCESS_TAG");
  if (tag) {
    (void)snprintf(identity->tag, sizeof identity->tag, "%s", tag);
  } else {
    (void)snprintf(identity->tag, sizeof identity->tag, "%d", (int)getpid());
  }
}

static void copy_words(void *to, const volatile int64_t *from, size_t bytes) {
  for (size_t i = 0; i < bytes / sizeof *from; i++) {
    int64_t word = from[i];
    memcpy((char *)to + i * sizeof word, &word, sizeof word);
  }
}

static bool within(int64_t value, int64_t low, int64_t high) {
  return value >= low && value <= high;
}

#define ENDS(text) (memchr(text, '\0', sizeof(text)) != NULL)

static bool is_sound(const glia_page_t *page) {
  const glia_page_identity_t *identity = &page->identity;
  bool sound = within(identity->started_ns, 0, MAX_NANOSECONDS) &&
               within(identity->lnc, 1, GLIA_MAX_CORES) &&
               within(identity->cores_per_chip, 1, GLIA_MAX_CORES) && ENDS(identity->instance) &&
               ENDS(identity->library) && ENDS(identity->tag) &&
               within(page->host_bytes, 0, MAX_BYTES);
  for (int c = 0; c < GLIA_MAX_CORES; c++) {
    const glia_page_core_t *core = &page->cores[c];
    sound &= within(core->in_use, 0, 1) && within(core->tensor_bytes, 0, MAX_BYTES) &&
             within(core->busy, -2 * MAX_NANOSECONDS, 2 * MAX_NANOSECONDS);
  }
  for (int p = 0; p < GLIA_PAGE_PROGRAMS; p++) {
    const glia_page_program_t *program = &page->programs[p];
    sound &= program->id >= 0 && within(program->core, 0, GLIA_MAX_CORES - 1) &&
             program->instructions >= 0 && within(program->code_bytes, 0, MAX_BYTES) &&
             within(program->scratch_bytes, 0, MAX_BYTES);
  }
  return sound;
}

glia_status_t glia_page_read(const volatile void *source, int64_t bytes, glia_page_t *out_page) {
  memset(out_page, 0, sizeof *out_page);
  copy_words(out_page, source, (size_t)glia_min(bytes, sizeof *out_page));
  const glia_page_identity_t *identity = &out_page->identity;
  bool ours = memcmp(identity->magic, GLIA_PAGE_MAGIC, sizeof identity->magic) == 0;
  if (ours && identity->version > GLIA_PAGE_VERSION) {
    return glia_fail(GLIA_UNSUPPORTED,
                     "its counters have version %" PRId64
                     ", and this Glia reads version %d: use the tools of the job's own Glia",
                     identity->version, GLIA_PAGE_VERSION);
  }
  if (!ours || identity->version != GLIA_PAGE_VERSION || bytes != sizeof *out_page ||
      !is_sound(out_page)) {
    return glia_fail(GLIA_INVALID, "its counters are damaged");
  }
  // A row that changed hands during the copy may mix two programs.
  glia_page_fence();
  const volatile glia_page_t *live = source;
  for (int p = 0; p < GLIA_PAGE_PROGRAMS; p++) {
    if (live->programs[p].id != out_page->programs[p].id) out_page->programs[p].id = 0;
  }
  return GLIA_OK;
}
