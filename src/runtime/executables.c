#include "runtime/executables.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/hash.h"
#include "graph/verify.h"
#include "lower/lower.h"
#include "runtime/config.h"
#include "runtime/counters.h"
#include "runtime/profile.h"
#include "runtime/publisher.h"
#include "runtime/tiles.h"

// The least recently used goes first. A few stay whatever their size: one step may be several.
enum { MAX_ENTRIES = 512, MAX_BYTES = 32 << 20, ALWAYS_KEPT = 16 };

// Below this, waking the team and moving data between caches costs more than it saves.
enum { PARALLEL_NANOSECONDS = 8000 };

// A program with less work to share than this runs on the calling thread alone. It would gain
// little, and lose a whole time slice to OpenMP's spinning whenever another process wants one of
// the CPUs.
enum { TEAM_NANOSECONDS = 400000 };

typedef struct entry {
  glia_executable_t executable;
  int64_t *key;  // the recording's words, in the program's arena
  int64_t key_count, bytes;
} entry_t;

// Most recently used first.
static struct slot {
  uint64_t hash;
  entry_t *entry;
} slots[MAX_ENTRIES];
static int slot_count;

const char *glia_origin_name(int origin) {
  return origin >= 0 && origin < glia_operator_count() ? glia_operator_info(origin)->name : NULL;
}

static double guess_nanoseconds(const glia_instruction_t *instruction) {
  glia_opcode_t opcode = instruction->opcode;
  double elements = 0, largest = 0;
  for (int k = 0; k < instruction->view_count; k++) {
    const glia_view_t *view = &instruction->views[k];
    bool is_table = (opcode == GLIA_OP_SCATTER && k == 0) ||
                    ((opcode == GLIA_OP_GATHER || opcode == GLIA_OP_PICK) && k == 1);
    if (view->buffer == GLIA_ABSENT || is_table) continue;
    elements += (double)glia_view_count(view);
    if ((double)glia_view_count(view) > largest) largest = (double)glia_view_count(view);
  }
  double flops = glia_runners[opcode].flops ? glia_runners[opcode].flops(instruction) : 0;
  double per_element = opcode == GLIA_OP_MAP ? 0.04 * instruction->node_count : 0.4;
  return flops / 80 + 0.04 * elements + per_element * largest;
}

static void choose_parallel_steps(glia_executable_t *executable) {
  const glia_graph_t *graph = &executable->program.graph;
  double shareable = 0;
  for (int64_t i = 0; i < graph->instructions.count; i++) {
    glia_step_t *step = &executable->steps[i];
    step->instruction = &graph->instructions.items[i];
    step->nanoseconds = guess_nanoseconds(step->instruction);
    step->parallel =
        glia_runners[step->instruction->opcode].run && step->nanoseconds > PARALLEL_NANOSECONDS;
    if (step->parallel) shareable += step->nanoseconds;
  }
  executable->threads = shareable > TEAM_NANOSECONDS ? glia_config.threads : 1;
  for (int64_t i = 0; i < graph->instructions.count; i++)
    executable->steps[i].parallel &= executable->threads > 1;
}

glia_status_t glia_executable_prepare(glia_executable_t *executable) {
  glia_graph_t *graph = &executable->program.graph;
  executable->steps = GLIA_ARENA_NEW(&graph->arena, glia_step_t, graph->instructions.count);
  if (!executable->steps) return GLIA_OUT_OF_MEMORY;
  choose_parallel_steps(executable);
  for (int64_t i = 0; i < graph->instructions.count; i++) {
    const glia_instruction_t *instruction = &graph->instructions.items[i];
    const glia_runner_t *runner = &glia_runners[instruction->opcode];
    glia_step_t *step = &executable->steps[i];
    if (instruction->node_count > 0) {
      step->tiles = glia_tiles_build(&graph->arena, instruction);
      if (!step->tiles) return GLIA_OUT_OF_MEMORY;
      executable->scratch_bytes = glia_max(executable->scratch_bytes, step->tiles->scratch_bytes);
    }
    if (runner->workspace) {
      int64_t bytes =
          runner->workspace(&(glia_job_t){.step = step}, step->parallel ? executable->threads : 1);
      executable->workspace_bytes =
          glia_max(executable->workspace_bytes, glia_round_up(bytes, GLIA_CACHE_LINE));
    }
  }
  return GLIA_OK;
}

static void print_program(const glia_program_t *program) {
  glia_text_t text = {0};
  char *string;
  glia_program_explain(&text, program, glia_origin_name);
  if (glia_text_finish(&text, &string) != GLIA_OK) return;
  (void)fprintf(stderr, "glia: compiled a program\n%s\n", string);
  glia_free(string);
}

static glia_status_t build_entry(const glia_recording_t *recording, entry_t *entry) {
  glia_program_t *program = &entry->executable.program;
  if (glia_config.verify) GLIA_TRY(glia_graph_verify(&program->graph));
  if (glia_config.explain) print_program(program);
  GLIA_TRY(glia_executable_prepare(&entry->executable));
  entry->key_count = recording->words.count;
  entry->key = glia_arena_copy(&program->graph.arena, recording->words.items,
                               (size_t)entry->key_count * sizeof *entry->key);
  entry->bytes = glia_graph_bytes(&program->graph);
  return entry->key ? GLIA_OK : GLIA_OUT_OF_MEMORY;
}

static void free_entry(entry_t *entry) {
  glia_program_release(&entry->executable.program);
  glia_free(entry);
}

static void evict_oldest(void) {
  entry_t *entry = slots[--slot_count].entry;
  glia_counters.program_cache_bytes -= entry->bytes;
  glia_publisher_unload(&entry->executable);
  free_entry(entry);
}

glia_status_t glia_executables_add(const glia_recording_t *recording, glia_program_t *program) {
  entry_t *entry = glia_alloc(sizeof *entry);
  if (!entry) {
    glia_program_release(program);
    return GLIA_OUT_OF_MEMORY;
  }
  entry->executable.program = *program;
  *program = (glia_program_t){0};
  glia_status_t status = build_entry(recording, entry);
  if (status != GLIA_OK) {
    free_entry(entry);
    return status;
  }
  glia_counters.program_cache_bytes += entry->bytes;
  while (slot_count == MAX_ENTRIES ||
         (slot_count >= ALWAYS_KEPT && glia_counters.program_cache_bytes > MAX_BYTES)) {
    evict_oldest();
  }
  uint64_t hash = glia_hash_words(entry->key, entry->key_count);
  slots[slot_count++] = (struct slot){hash, entry};
  glia_publisher_load(&entry->executable, hash, entry->bytes);
  return GLIA_OK;
}

// Compiles the recording into the last slot.
static glia_status_t compile_entry(const glia_recording_t *recording) {
  int64_t start = glia_clock_ns();
  glia_source_t source = glia_recording_source(recording, false);
  glia_program_t program;
  GLIA_TRY(glia_source_compile(&source, &program));
  GLIA_TRY(glia_executables_add(recording, &program));
  glia_counters.programs_compiled++;
  glia_counters.program_compile_ns += glia_clock_ns() - start;
  return GLIA_OK;
}

static bool serves(const entry_t *entry, const glia_recording_t *recording) {
  return entry->key_count == recording->words.count &&
         memcmp(entry->key, recording->words.items,
                (size_t)entry->key_count * sizeof *entry->key) == 0 &&
         glia_program_accepts(&entry->executable.program, recording->scalars.items);
}

// Its slot, or the count of slots.
static int find(const glia_recording_t *recording) {
  uint64_t hash = glia_hash_words(recording->words.items, recording->words.count);
  int at = 0;
  while (at < slot_count && !(slots[at].hash == hash && serves(slots[at].entry, recording))) at++;
  return at;
}

glia_status_t glia_executables_get(const glia_recording_t *recording,
                                   const glia_executable_t **out_executable) {
  int at = find(recording);
  // A program from a file does not say which calls its kernels stem from.
  bool needs_stems = glia_profile_is_tracing() || recording->requests.count > 1;
  if (at == slot_count || (needs_stems && !slots[at].entry->executable.program.stems)) {
    GLIA_TRY(compile_entry(recording));
    at = slot_count - 1;
  }
  struct slot found = slots[at];
  memmove(&slots[1], &slots[0], (size_t)at * sizeof *slots);
  slots[0] = found;
  *out_executable = &found.entry->executable;
  return GLIA_OK;
}

const glia_executable_t *glia_executables_latest(void) {
  return slot_count ? &slots[0].entry->executable : NULL;
}

void glia_executables_clear(void) {
  while (slot_count > 0) evict_oldest();
}
