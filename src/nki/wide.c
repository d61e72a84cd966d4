#include "nki/wide.h"

#include <inttypes.h>
#include <math.h>

typedef union wide {
  int64_t integer;
  double real;
} wide_t;

typedef union narrow {
  int32_t integer;
  uint32_t natural;
  float real;
} narrow_t;

static wide_t widened(glia_nki_dtype_t dtype, narrow_t value) {
  if (dtype == GLIA_NKI_F32) return (wide_t){.real = value.real};
  return (wide_t){.integer = dtype == GLIA_NKI_U32 ? (int64_t)value.natural : value.integer};
}

static glia_status_t narrow(glia_nki_dtype_t dtype, const char *from, narrow_t *to, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    wide_t value;
    memcpy(&value, from + i * (int64_t)sizeof value, sizeof value);
    if (dtype == GLIA_NKI_F32) {
      to[i].real = (float)value.real;
      if (!isinf(to[i].real) || isinf(value.real)) continue;
      return glia_fail(GLIA_BAD_VALUE, "%g", value.real);
    }
    to[i].natural = (uint32_t)value.integer;
    if (widened(dtype, to[i]).integer == value.integer) continue;
    if (dtype == GLIA_NKI_U32)
      return glia_fail(GLIA_BAD_VALUE, "%" PRIu64, (uint64_t)value.integer);
    return glia_fail(GLIA_BAD_VALUE, "%" PRId64, value.integer);
  }
  return GLIA_OK;
}

glia_status_t glia_nki_bind_wide(glia_nki_machine_t *machine, int64_t tensor, void *memory) {
  const glia_nki_tensor_t *tensors = machine->kernel->tensors.items, *declared = &tensors[tensor];
  glia_nki_memory_t *bound = machine->memory.items;
  for (int64_t t = 0; t < tensor; t++) {
    if (bound[t].wide == memory && tensors[t].bytes == declared->bytes &&
        tensors[t].dtype == declared->dtype) {
      bound[tensor] = bound[t];
      return GLIA_OK;
    }
  }
  void *copy = glia_nki_pool_take(&machine->pool, declared->bytes);
  if (!copy) return GLIA_OUT_OF_MEMORY;
  if (narrow(declared->dtype, memory, copy, declared->bytes / (int64_t)sizeof(narrow_t))) {
    glia_status_t status = glia_fail(GLIA_BAD_VALUE,
                                     "NKI has no 64-bit types, and tensor argument %" PRId64
                                     " holds %s, which does not fit %s",
                                     tensor, glia_message(), glia_nki_dtype_names[declared->dtype]);
    return glia_nki_blame(machine->kernel, declared->site, status);
  }
  bound[tensor] = (glia_nki_memory_t){.data = copy, .pitch = declared->bytes, .wide = memory};
  return GLIA_OK;
}

// The tile may have another dtype than its tensor, and so cover a part of an element.
static void write_run(const glia_nki_memory_t *memory, glia_nki_dtype_t dtype,
                      const glia_nki_tile_t *tile, int64_t first, int64_t count) {
  const narrow_t *copy = (const narrow_t *)memory->data;
  for (int64_t i = first; i < first + count; i++) {
    const char *element = glia_nki_tile_run(tile, i, 1);
    int64_t at = (element - memory->data) / (int64_t)sizeof *copy;
    wide_t value = widened(dtype, copy[at]);
    memcpy(memory->wide + at * (int64_t)sizeof value, &value, sizeof value);
  }
}

// With a vector offset on any operand, a transfer goes row by row, and may skip some.
static void write_operand(const glia_nki_job_t *job, int k, const glia_nki_view_t *view) {
  const glia_nki_instruction_t *instruction = job->instruction;
  const glia_nki_memory_t *memory = &job->machine->memory.items[view->tensor];
  glia_nki_dtype_t dtype = job->machine->kernel->tensors.items[view->tensor].dtype;
  int64_t rows = 1;
  for (int j = 0; j < instruction->operand_count; j++) {
    if (job->row_offsets[j]) rows = glia_nki_view(instruction, j)->rows;
  }
  int64_t width = view->rows * view->width / rows;
  for (int64_t r = 0; r < rows; r++) {
    bool skipped = false;
    for (int j = 0; j < instruction->operand_count; j++) {
      skipped |= job->row_offsets[j] && job->row_offsets[j][r] == GLIA_NKI_SKIPPED;
    }
    if (skipped) continue;
    glia_nki_tile_t tile = job->tiles[k];
    glia_nki_tile_simplify(&tile);
    if (job->row_offsets[k]) tile.data += job->row_offsets[k][r] * glia_nki_size(tile.dtype);
    write_run(memory, dtype, &tile, job->row_offsets[k] ? 0 : r * width, width);
  }
}

void glia_nki_write_back(const glia_nki_job_t *job) {
  for (int k = 0; k < job->instruction->operand_count && !job->skipped; k++) {
    const glia_nki_view_t *view = glia_nki_view(job->instruction, k);
    if (view && job->machine->memory.items[view->tensor].wide &&
        glia_nki_writes(job->instruction, k)) {
      write_operand(job, k, view);
    }
  }
}
