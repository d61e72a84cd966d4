// Where a user's processes publish their pages, and where the tools find them.
//
// A page is a memory file (base/linux/memory_file.h), sealed so that nobody can shorten it under
// its process or write to it. The user's private folder holds only a symbolic link to it, named
// `<pid>@<pid namespace>`. The link of a process that was killed is removed by whoever next
// publishes or looks.
#ifndef GLIA_ANALYSIS_MONITOR_DIRECTORY_H
#define GLIA_ANALYSIS_MONITOR_DIRECTORY_H

#include "analysis/monitor/page.h"

// Publishes a page that is zero but for its identity, until the process exits or forks. A process
// has one page: a later call gives the same one, with the new identity.
glia_status_t glia_directory_publish(const glia_page_identity_t *identity);

// This process's page. NULL before it is published, and in a forked child.
extern volatile glia_page_t *glia_own_page;

// `page` is NULL, with the cause in the message, if the process's page cannot be read.
typedef glia_status_t glia_directory_visit_fn(void *context, int pid, const glia_page_t *page);

// Visits each living process that publishes, until a visit fails. No folder means no process.
glia_status_t glia_directory_scan(glia_directory_visit_fn *visit, void *context);

#endif
