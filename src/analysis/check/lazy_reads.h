// Tells the reads that cut a lazy graph in two from those that only end the program's last one.
#ifndef GLIA_ANALYSIS_CHECK_LAZY_READS_H
#define GLIA_ANALYSIS_CHECK_LAZY_READS_H

#include "trace/records.h"

// A graph ends because the user reads a value, or else because the operator `name` needs one.
void glia_lazy_reads_note(glia_site_t site, const char *name);

// A graph ends at a sync.
void glia_lazy_reads_note_sync(void);

#endif
