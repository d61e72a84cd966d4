// The small text files in which Linux describes a process and its machine.
#ifndef GLIA_BASE_LINUX_PROC_H
#define GLIA_BASE_LINUX_PROC_H

#include "base/util.h"

enum { GLIA_PROC_BYTES = 8192 };

// As much of the file as fits. `text` is empty if it cannot be read.
void glia_proc_read(const char *folder, const char *name, char text[GLIA_PROC_BYTES]);

// The number after `key` at the start of a line of the file, or -1. An empty key takes the first.
int64_t glia_proc_number(const char *folder, const char *name, const char *key);

#endif
