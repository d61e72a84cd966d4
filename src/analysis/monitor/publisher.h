// The observer that keeps this process's page of counters (page.h) up to date, for neuron-top and
// the other tools. It publishes the page at the first tensor, when the target is fixed, and warns
// if it cannot. After that nothing here fails, allocates or calls the system.
#ifndef GLIA_ANALYSIS_MONITOR_PUBLISHER_H
#define GLIA_ANALYSIS_MONITOR_PUBLISHER_H

#include "runtime/context.h"

// A process has one page, so only one of its contexts can be published.
void glia_publisher_attach(glia_context_t *context);

#endif
