// Which machine and container this process runs in, and what the system says of its CPU.
#ifndef GLIA_BASE_LINUX_MACHINE_H
#define GLIA_BASE_LINUX_MACHINE_H

#include "base/util.h"

enum { GLIA_BOOT_ID_BYTES = 40 };

// A text that differs between machines, and between two boots of one. Empty if it is unknown.
void glia_machine_boot_id(char id[GLIA_BOOT_ID_BYTES]);

// Processes of one machine that get the same number share their process ids, or their network.
// 0 if it is unknown.
uint64_t glia_machine_pid_namespace(void);
uint64_t glia_machine_network_namespace(void);

// Whether this is an Arm CPU with bfloat16 instructions, which a program cannot ask the CPU itself.
bool glia_machine_has_arm_bf16(void);

#endif
