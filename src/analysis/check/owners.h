// Whose each source file is, so that a finding names the user's line. The caller holds the lock.
#ifndef GLIA_ANALYSIS_CHECK_OWNERS_H
#define GLIA_ANALYSIS_CHECK_OWNERS_H

#include "analysis/check/seen.h"
#include "base/status.h"

// Says whose the files are whose names start so.
glia_status_t glia_owners_add(const char *start, glia_owner_t kind);

// The longest match counts. With none, the file is the user's.
glia_owner_t glia_owners_find(const char *file);

#endif
