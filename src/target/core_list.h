// Lists of cores as NEURON_RT_VISIBLE_CORES spells them: "2", "0-3", "4,0-1".
#ifndef GLIA_TARGET_CORE_LIST_H
#define GLIA_TARGET_CORE_LIST_H

// Writes the cores in the order given, at most `limit` of them, and returns how many. Returns 0 if
// the text is no such list, repeats a core, or names one that is not below `limit`.
int glia_core_list_parse(const char *text, int limit, int *out_cores);

#endif
