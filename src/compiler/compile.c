// The pipeline: the passes in their order, then the memory plan.
#include <stdio.h>

#include "compiler/pass.h"

// Bit i of a set of passes is row i. GLIA_DISABLE_PASSES knows them by name.
static const struct {
  const char *name;
  void (*run)(glia_pass_t *pass);
} pipeline[] = {
    {"dead", glia_pass_drop_dead},
    {"simplify", glia_pass_simplify},
    {"share", glia_pass_share},
    {"loss", glia_pass_match_loss},
    {"scatter", glia_pass_match_scatter},
    {"widen", glia_pass_widen},
    {"casts", glia_pass_fold_casts},
    {"head", glia_pass_match_head},
    {"fuse", glia_pass_fuse},
    {"split", glia_pass_split},
    {"fuse", glia_pass_fuse},  // the pieces
    {"recompute", glia_pass_recompute},
    {"dead", glia_pass_drop_dead},  // what is now recomputed need not be stored
    {"gelu", glia_pass_match_gelu},
    {"adamw", glia_pass_match_adamw},
    {"epilogue", glia_pass_fuse_epilogues},
    {"overwrite", glia_pass_overwrite},
    {"plan", NULL},  // always runs; switched off, it reuses no memory
};

enum { PASS_COUNT = GLIA_COUNT(pipeline), PLAN = PASS_COUNT - 1 };
_Static_assert(PASS_COUNT <= 32, "a set of passes is one unsigned");

static glia_status_t refuse(const char *text) {
  char valid[256] = "all";
  for (int i = 0; i < PASS_COUNT; i++) {
    if (strstr(valid, pipeline[i].name)) continue;
    (void)snprintf(valid + strlen(valid), sizeof valid - strlen(valid), ", %s", pipeline[i].name);
  }
  return glia_fail(GLIA_INVALID,
                   "GLIA_DISABLE_PASSES is '%s'; it takes these, separated by commas: %s", text,
                   valid);
}

static bool is_word(const char *text, size_t length, const char *word) {
  return strlen(word) == length && strncmp(text, word, length) == 0;
}

glia_status_t glia_passes_parse(const char *text, unsigned *out_disabled) {
  *out_disabled = 0;
  for (const char *rest = text; *(rest += strspn(rest, ", "));) {
    size_t length = strcspn(rest, ", ");
    unsigned found = 0;
    for (int i = 0; i < PASS_COUNT; i++) {
      if (is_word(rest, length, "all") || is_word(rest, length, pipeline[i].name)) found |= 1U << i;
    }
    if (!found) return refuse(text);
    *out_disabled |= found;
    rest += length;
  }
  return GLIA_OK;
}

// In a backward graph alone, `head` would settle for logits that the queue can do without.
// After `overwrite`, the queue's passes would find temporaries with several writers.
unsigned glia_passes_left_to_queue(void) {
  unsigned passes = 0;
  for (int i = 0; i < PASS_COUNT; i++) {
    if (pipeline[i].run == glia_pass_match_head || pipeline[i].run == glia_pass_overwrite) {
      passes |= 1U << i;
    }
  }
  return passes;
}

// Closes the gaps that the last pass left, and takes stock for the next.
static bool begin_pass(glia_pass_t *pass) {
  glia_graph_t *graph = pass->graph;
  glia_arena_reset(&pass->arena);
  pass->usage = glia_pass_alloc(pass, graph->buffers.count, sizeof *pass->usage);
  if (!pass->usage || graph->out_of_memory) return false;
  for (int64_t b = 0; b < graph->buffers.count; b++) {
    pass->usage[b] = (glia_usage_t){0, 0, -1, -1, -1, -1};
  }
  int32_t kept = 0;
  for (int64_t i = 0; i < graph->instructions.count; i++) {
    glia_instruction_t instruction = graph->instructions.items[i];
    if (instruction.opcode == GLIA_REMOVED) continue;
    pass->can_fail |= glia_opcodes[instruction.opcode].has_effect;
    glia_pass_count(pass, &instruction, 1);
    for (int k = 0; k < instruction.view_count; k++) {
      if (instruction.views[k].buffer < 0) continue;
      glia_usage_t *usage = &pass->usage[instruction.views[k].buffer];
      if (usage->first_use < 0) usage->first_use = kept;
      usage->last_use = kept;
    }
    graph->instructions.items[kept++] = instruction;
  }
  graph->instructions.count = kept;
  return glia_footprint_begin(pass);
}

// The passes leave their drafts in the source's arena; the program keeps only the result.
static void copy_graph(glia_graph_t *copy, const glia_graph_t *graph) {
  for (int64_t i = 0; i < graph->instructions.count; i++) {
    glia_graph_append(copy, &graph->instructions.items[i]);
  }
  for (int64_t b = 0; b < graph->buffers.count; b++) {
    glia_graph_add_buffer(copy, graph->buffers.items[b].bytes, graph->buffers.items[b].flags);
  }
  for (int64_t s = 0; s < graph->scalars.count; s++) {
    glia_graph_add_scalar(copy, graph->scalars.items[s]);
  }
}

// Makes each origin an index into the source's origins, which it returns. The passes hand origins
// on, so afterwards they tell which of them each instruction came from.
static int *number_origins(glia_graph_t *source) {
  int *origins = GLIA_ARENA_NEW(&source->arena, int, source->instructions.count);
  source->out_of_memory |= !origins;
  for (int i = 0; origins && i < source->instructions.count; i++) {
    origins[i] = source->instructions.items[i].origin;
    source->instructions.items[i].origin = i;
  }
  return origins;
}

static void restore_origins(glia_program_t *program, const int *origins) {
  glia_graph_t *graph = &program->graph;
  program->source_of = GLIA_ARENA_NEW(&graph->arena, int32_t, graph->instructions.count);
  graph->out_of_memory |= !program->source_of;
  for (int64_t i = 0; origins && program->source_of && i < graph->instructions.count; i++) {
    program->source_of[i] = graph->instructions.items[i].origin;
    graph->instructions.items[i].origin = origins[program->source_of[i]];
  }
}

glia_status_t glia_compile(glia_graph_t *source, unsigned disabled, glia_program_t *program) {
  *program = (glia_program_t){.source_instructions = source->instructions.count};
  glia_pass_t pass = {.graph = source, .program = program};
  pass.origins = number_origins(source);
  for (int i = 0; i < PLAN; i++) {
    if (!(disabled >> i & 1) && begin_pass(&pass)) pipeline[i].run(&pass);
  }
  if (begin_pass(&pass)) {
    copy_graph(&program->graph, source);
    restore_origins(program, pass.origins);
    glia_pass_plan(&pass, !(disabled >> PLAN & 1));
  }
  bool complete = !source->out_of_memory && !program->graph.out_of_memory;
  glia_arena_release(&pass.arena);
  glia_graph_release(source);
  return complete ? GLIA_OK : GLIA_OUT_OF_MEMORY;
}
