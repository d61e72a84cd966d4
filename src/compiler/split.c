// A temporary that is put together from slices, only to be read position for position, is a wall
// that fusion cannot cross: the rotary embedding's cat(-x2, x1), and in its gradient the zeros that
// a slice is copied into. So the reader is cut in two where a slice ends, and each part gets a
// buffer to itself. The next round of fusion then joins it with its writer.
#include "compiler/group.h"
#include "compiler/pass.h"
#include "compiler/space.h"

// The MAPs that have written one buffer, while there are at most two and nothing else has used it.
enum { RULED_OUT = 3 };
typedef struct writers {
  int32_t count, positions[2];
} writers_t;

// Part of a contiguous buffer: the elements whose number modulo `period` is in [begin, end).
typedef struct part {
  int64_t period, begin, end;
} part_t;

// The view as a part of a buffer with `total` elements, if it is a first or last one.
static bool find_part(glia_view_t view, int64_t total, part_t *part) {
  glia_instruction_t alone = {.view_count = 1, .views = &view};
  glia_space_follow(&alone, 0);
  if (view.ndim != 2 || view.stride[1] != 1 || view.shape[0] * view.stride[0] != total)
    return false;
  *part = (part_t){view.stride[0], view.offset, view.offset + view.shape[1]};
  return (part->begin == 0) != (part->end == part->period) && part->end <= part->period;
}

static bool is_fill(const glia_graph_t *graph, const glia_instruction_t *map) {
  return map->view_count == 1 && glia_writes_whole_buffer(graph, map, 0);
}

// Makes a MAP whose view `whole` is a whole buffer run over only a part of it.
static bool narrow(glia_instruction_t *map, int whole, part_t part) {
  glia_space_follow(map, whole);
  const glia_view_t *view = &map->views[whole];
  if (view->offset != 0 || view->ndim == 0 || !glia_view_is_contiguous(view)) return false;
  // Split off a last dimension of one period, if the shape allows it.
  int64_t shape[GLIA_MAX_DIMS + 1];
  int ndim = view->ndim;
  memcpy(shape, view->shape, (size_t)ndim * sizeof *shape);
  if (shape[ndim - 1] % part.period != 0 || ndim == GLIA_MAX_DIMS) return false;
  shape[ndim - 1] /= part.period;
  shape[ndim++] = part.period;
  if (!glia_space_reshape(map, ndim, shape)) return false;
  for (int k = 0; k < map->view_count; k++) {
    glia_view_t *each = &map->views[k];
    each->offset =
        (int64_t)((uint64_t)each->offset + (uint64_t)part.begin * (uint64_t)each->stride[ndim - 1]);
    each->shape[ndim - 1] = part.end - part.begin;
  }
  return true;
}

// Gives view `k`, which is a part, the whole of a new buffer, with its elements in the same order.
static void move_to(glia_instruction_t *map, int k, int32_t buffer) {
  glia_space_follow(map, k);
  glia_view_t *view = &map->views[k];
  *view = glia_view_contiguous(buffer, view->dtype, view->ndim, view->shape);
  glia_space_settle(map);
}

// Finds the parts of a buffer from its writers: one for each, or a fill and then one. The second
// writer's part comes second.
static bool find_parts(const glia_pass_t *pass, const writers_t *writers, const glia_view_t *read,
                       part_t parts[2]) {
  const glia_instruction_t *first = glia_pass_instruction(pass, writers->positions[0]);
  const glia_instruction_t *second = glia_pass_instruction(pass, writers->positions[1]);
  int64_t total = glia_view_count(read);
  if (total * glia_dtype_size(read->dtype) != pass->graph->buffers.items[read->buffer].bytes ||
      first->views[0].dtype != read->dtype || second->views[0].dtype != read->dtype ||
      !find_part(second->views[0], total, &parts[1])) {
    return false;
  }
  int64_t period = parts[1].period;
  parts[0] =
      parts[1].begin ? (part_t){period, 0, parts[1].begin} : (part_t){period, parts[1].end, period};
  part_t written;
  return is_fill(pass->graph, first) || (find_part(first->views[0], total, &written) &&
                                         memcmp(&written, &parts[0], sizeof written) == 0);
}

// Gives a buffer of its own to the part that a cut reader has as its view `k`.
static void separate(glia_pass_t *pass, int64_t writer, glia_instruction_t *reader, int k) {
  glia_graph_t *graph = pass->graph;
  glia_instruction_t *slot = glia_pass_instruction(pass, writer);
  const glia_view_t *read = &reader->views[k];
  int64_t count = glia_view_count(read);
  int32_t buffer = glia_graph_add_buffer(graph, count * glia_dtype_size(read->dtype), 0);
  if (is_fill(graph, slot)) {
    slot->views[0] = glia_view_contiguous(buffer, read->dtype, 1, &count);
  } else {
    move_to(slot, 0, buffer);
  }
  // The reader's dimensions are in the buffer's order already.
  reader->views[k] = glia_view_contiguous(buffer, read->dtype, read->ndim, read->shape);
}

// Whether the MAP at `position` is the only one to see what two writers put in its input `k`.
static bool is_assembled(const glia_pass_t *pass, const writers_t *all, int64_t position, int k) {
  const glia_instruction_t *reader = glia_pass_instruction(pass, position);
  const glia_view_t *view = &reader->views[k];
  if (view->buffer < 0 || pass->graph->buffers.items[view->buffer].flags ||
      all[view->buffer].count != 2) {
    return false;
  }
  bool ends_here = pass->usage[view->buffer].last_use == position;
  for (int j = 0; j < reader->view_count; j++) {
    if (j == k || reader->views[j].buffer != view->buffer) continue;
    if (j >= reader->output_count || !glia_view_equal(&reader->views[j], view)) return false;
    ends_here = true;
  }
  return ends_here;
}

static void note_uses(writers_t *all, const glia_instruction_t *instruction, int32_t position,
                      bool was_cut) {
  bool is_plain = instruction->opcode == GLIA_OP_MAP && instruction->output_count == 1 &&
                  !was_cut && !glia_find_reduction(instruction);
  for (int k = 0; k < instruction->view_count; k++) {
    if (instruction->views[k].buffer < 0) continue;
    writers_t *writers = &all[instruction->views[k].buffer];
    if (is_plain && k == 0 && writers->count < 2) {
      writers->positions[writers->count++] = position;
    } else {
      writers->count = RULED_OUT;
    }
  }
}

// An update of a tensor stays in one piece: a failure must skip all of it or none.
static bool updates_an_output(const glia_pass_t *pass, const glia_instruction_t *map,
                              int32_t position) {
  for (int k = 0; k < map->output_count; k++) {
    int32_t buffer = map->views[k].buffer;
    if (glia_pass_is_output(pass, buffer) &&
        (pass->graph->buffers.items[buffer].flags & GLIA_BUFFER_INPUT ||
         pass->usage[buffer].first_use < position)) {
      return true;
    }
  }
  return false;
}

// Cuts the reader at `position` along its input `k`. The second half goes to `extra`.
static bool cut_reader(glia_pass_t *pass, const writers_t *all, int64_t position, int k,
                       glia_instruction_t *extra) {
  glia_instruction_t *reader = glia_pass_instruction(pass, position);
  part_t parts[2];
  glia_draft_t halves[2];
  if (!is_assembled(pass, all, position, k) ||
      !find_parts(pass, &all[reader->views[k].buffer], &reader->views[k], parts)) {
    return false;
  }
  for (int p = 0; p < 2; p++) {
    glia_draft_copy(&halves[p], reader);
    if (!narrow(&halves[p].instruction, k, parts[p])) return false;
  }
  // Other inputs that are assembled in the same way come apart too.
  glia_view_t model = reader->views[k];
  for (int j = reader->output_count; j < reader->view_count; j++) {
    part_t own[2];
    model.buffer = reader->views[j].buffer;
    if (!is_assembled(pass, all, position, j) || !glia_view_equal(&model, &reader->views[j]) ||
        !find_parts(pass, &all[model.buffer], &model, own)) {
      continue;
    }
    int swapped = memcmp(&own[0], &parts[0], sizeof *own) != 0;
    if (memcmp(&own[swapped], &parts[0], sizeof *own) != 0) continue;
    for (int p = 0; p < 2; p++) {
      separate(pass, all[model.buffer].positions[p], &halves[p ^ swapped].instruction, j);
    }
  }
  for (int p = 0; p < 2; p++) glia_space_settle(&halves[p].instruction);
  glia_graph_set(pass->graph, reader, &halves[0].instruction);
  glia_graph_set(pass->graph, extra, &halves[1].instruction);
  return !pass->graph->out_of_memory;
}

// Puts each extra instruction after the one with its index.
static void insert(glia_graph_t *graph, const glia_instruction_t *extras, int64_t added) {
  if (!GLIA_RESERVE(graph->instructions, added)) {
    graph->out_of_memory = true;
    return;
  }
  glia_instruction_t *items = graph->instructions.items;
  int64_t i = graph->instructions.count - 1;
  graph->instructions.count += added;
  for (; added > 0; i--) {
    if (extras[i].views) items[i + added--] = extras[i];
    items[i + added] = items[i];
  }
}

void glia_pass_split(glia_pass_t *pass) {
  glia_graph_t *graph = pass->graph;
  writers_t *all = glia_pass_alloc(pass, graph->buffers.count, sizeof *all);
  glia_instruction_t *extras = glia_pass_alloc(pass, graph->instructions.count, sizeof *extras);
  if (!all || !extras) return;
  int64_t added = 0;
  for (int32_t i = 0; i < graph->instructions.count && !graph->out_of_memory; i++) {
    glia_instruction_t original = *glia_pass_instruction(pass, i);
    bool can_cut = original.opcode == GLIA_OP_MAP && !glia_find_reduction(&original) &&
                   !updates_an_output(pass, &original, i);
    bool was_cut = false;
    for (int k = original.output_count; k < original.view_count && can_cut && !was_cut; k++) {
      was_cut = cut_reader(pass, all, i, k, &extras[i]);
    }
    added += was_cut;
    note_uses(all, &original, i, was_cut);
  }
  insert(graph, extras, added);
}
