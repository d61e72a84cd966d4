#include "executor/executable.h"

#include "executor/tiles.h"

// Below this, waking the team and moving data between caches costs more than it saves.
enum { PARALLEL_NANOSECONDS = 8000 };

// A program with less work to share than this would lose more than it gains whenever another
// process wants one of the CPUs. So it shares only what one thread can also do with the same
// results, and only while that pays (team_account.h).
enum { TEAM_NANOSECONDS = 400000 };

// The least that a piece of such a program's longest task should take.
enum { PIECE_NANOSECONDS = 16000 };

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
  double sorted = opcode == GLIA_OP_SORT ? (double)glia_view_count(instruction->views) : 0;
  return flops / 80 + 0.04 * elements + per_element * largest + 20 * sorted;
}

// Returns the number of pieces, which is 0 if no task stays parallel.
static int cut_into_pieces(glia_task_t *tasks, int64_t count, int threads) {
  double longest = 0;
  for (glia_task_t *task = tasks; task < tasks + count; task++) {
    task->parallel &= glia_can_run_in_pieces(task->instruction);
    if (task->parallel && task->nanoseconds > longest) longest = task->nanoseconds;
  }
  int pieces = 0;
  for (int more = 2; more <= threads && longest / more >= PIECE_NANOSECONDS; more *= 2)
    pieces = more;
  for (glia_task_t *task = tasks; task < tasks + count; task++) {
    task->parallel &= pieces > 0;
    task->pieces = task->parallel ? pieces : 0;
  }
  return pieces;
}

static double shared_nanoseconds(const glia_task_t *tasks, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; i++) sum += tasks[i].parallel ? tasks[i].nanoseconds : 0;
  return sum;
}

static void choose_parallel_tasks(glia_executable_t *executable, int threads) {
  const glia_graph_t *graph = &executable->program.graph;
  glia_task_t *tasks = executable->tasks;
  int64_t count = graph->instructions.count;
  for (int64_t i = 0; i < count; i++) {
    glia_task_t *task = &tasks[i];
    task->instruction = &graph->instructions.items[i];
    task->nanoseconds = guess_nanoseconds(task->instruction);
    task->parallel = threads > 1 && glia_uses_runner(task->instruction) &&
                     task->nanoseconds > PARALLEL_NANOSECONDS;
  }
  bool is_small = shared_nanoseconds(tasks, count) <= TEAM_NANOSECONDS;
  executable->pieces = is_small ? cut_into_pieces(tasks, count, threads) : 0;
  executable->shared_nanoseconds = shared_nanoseconds(tasks, count);
  // Even a few pieces get the whole team, since OpenMP ends the threads that a region leaves out.
  executable->threads = executable->shared_nanoseconds > 0 ? threads : 1;
}

glia_status_t glia_executable_prepare(glia_executable_t *executable, int threads) {
  glia_graph_t *graph = &executable->program.graph;
  executable->tasks = GLIA_ARENA_NEW(&graph->arena, glia_task_t, graph->instructions.count);
  if (!executable->tasks) return GLIA_OUT_OF_MEMORY;
  choose_parallel_tasks(executable, threads);
  for (int64_t i = 0; i < graph->instructions.count; i++) {
    const glia_instruction_t *instruction = &graph->instructions.items[i];
    const glia_runner_t *runner = &glia_runners[instruction->opcode];
    glia_task_t *task = &executable->tasks[i];
    if (instruction->node_count > 0) {
      task->tiles = glia_tiles_build(&graph->arena, instruction);
      if (!task->tiles) return GLIA_OUT_OF_MEMORY;
      executable->scratch_bytes = glia_max(executable->scratch_bytes, task->tiles->scratch_bytes);
    }
    if (runner->workspace) {
      int64_t bytes =
          runner->workspace(&(glia_job_t){.task = task}, task->parallel ? executable->threads : 1);
      executable->workspace_bytes =
          glia_max(executable->workspace_bytes, glia_round_up(bytes, GLIA_CACHE_LINE));
    }
  }
  if (executable->pieces) {
    // The same for every task, so that each part of the workspace stays in one core's cache.
    for (int64_t i = 0; i < graph->instructions.count; i++)
      executable->tasks[i].piece_bytes = executable->workspace_bytes;
    executable->workspace_bytes *= executable->pieces;
  }
  return GLIA_OK;
}
