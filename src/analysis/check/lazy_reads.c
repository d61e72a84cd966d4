#include "analysis/check/lazy_reads.h"

#include "analysis/check/calls.h"

// The latest read. It is a finding once another graph shows that there was more to do.
static glia_site_t pending;
static bool is_pending;

static void report(glia_site_t site) {
  glia_journal_find("lazy-read", site, "",
                    "This reads a value that is not computed yet, which cuts the XLA graph and "
                    "makes the host wait for it.");
}

void glia_lazy_reads_note_sync(void) {
  if (is_pending) report(pending);
  is_pending = false;
}

void glia_lazy_reads_note(glia_site_t site, const char *name) {
  if (name && *name && !glia_words_include("c10d::* aten::copy_ aten::_to_copy", name)) {
    report(site);
    glia_journal_find("lazy-fallback", site, name,
                      "%s cannot stay in an XLA graph, so it runs on the host CPU.",
                      glia_short_name(name));
  }
  glia_lazy_reads_note_sync();
  pending = site;
  is_pending = !name;
}
