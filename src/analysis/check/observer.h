// The observer behind `glia check`. It passes each event to the rules that care, which write their
// findings into the journal (journal.h). All of analysis/check/ runs under the context's lock.
#ifndef GLIA_ANALYSIS_CHECK_OBSERVER_H
#define GLIA_ANALYSIS_CHECK_OBSERVER_H

#include "runtime/context.h"

// From now on the context's work goes into a journal in `folder`, and a core's memory is no longer
// enforced, so that the true peak is found. A process has one journal, and so checks one context.
glia_status_t glia_checker_attach(glia_context_t *context, const char *folder);

#endif
