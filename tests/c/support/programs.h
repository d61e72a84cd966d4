// A real program file, and what the library may do with any other: for tests and the fuzzer.
#ifndef GLIA_TESTS_PROGRAMS_H
#define GLIA_TESTS_PROGRAMS_H

#include "cache/source_file.h"

// The file of a small training step with most kinds of instruction. False if that fails.
bool test_sample_program(glia_words_t *words);

// Loads a file, prints it, and if it is small runs it through the queue as a compiled graph would.
// Returns the status of loading.
glia_status_t test_exercise_program(const int64_t *words, int64_t count);

// The file of the sample program's graph as a saved source.
bool test_sample_source(glia_words_t *words);

// Compiles a source's file, and exercises the program. Returns the status of compiling.
glia_status_t test_exercise_source(const int64_t *words, int64_t count);

#endif
