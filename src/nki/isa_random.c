// Random numbers. Each partition has XORWOW generators (Marsaglia, "Xorshift RNGs", 2003): one in
// the GpSimd engine and four, which take turns, in the Vector engine. AWS does not publish how its
// streams are seeded or interleaved, so the numbers are not the hardware's.
#include <inttypes.h>

#include "kernels/philox.h"
#include "nki/decode.h"
#include "nki/rows.h"

enum { WORDS = 6, VECTOR_GENERATORS = 4, VECTOR_WORDS = WORDS * VECTOR_GENERATORS };
enum { PARTITION_WORDS = VECTOR_WORDS + WORDS };

static uint32_t draw(uint32_t state[WORDS]) {
  uint32_t t = state[0] ^ state[0] >> 2;
  memmove(state, state + 1, 4 * sizeof *state);
  state[4] ^= state[4] << 4 ^ t ^ t << 1;
  return state[4] + (state[5] += 362437);
}

static void seed(uint32_t *states, uint64_t key, uint64_t stream, int words) {
  for (int64_t p = 0; p < GLIA_PARTITIONS; p++) {
    for (int64_t at = p * PARTITION_WORDS; at < p * PARTITION_WORDS + words; at++) {
      states[at] = glia_philox((uint64_t)at, stream, key).word[0];
    }
  }
}

static glia_status_t create_generators(glia_nki_job_t *job) {
  if (job->core->random) return GLIA_OK;
  job->core->random =
      glia_nki_pool_take(&job->machine->pool, GLIA_PARTITIONS * PARTITION_WORDS * sizeof(uint32_t));
  if (!job->core->random) return GLIA_OUT_OF_MEMORY;
  seed(job->core->random, job->machine->options.seed, 1 + (uint64_t)job->core_index,
       PARTITION_WORDS);
  return GLIA_OK;
}

static int state_words(const glia_nki_instruction_t *instruction) {
  return instruction->engine == GLIA_NKI_GPSIMD ? WORDS : VECTOR_WORDS;
}

// That of a row of operand 0, in the instruction's engine.
static uint32_t *state_of(const glia_nki_job_t *job, int64_t row) {
  int64_t first =
      glia_nki_first_partition(job->machine->kernel, glia_nki_view(job->instruction, 0));
  return job->core->random + ((first + row) & (GLIA_PARTITIONS - 1)) * PARTITION_WORDS +
         (job->instruction->engine == GLIA_NKI_GPSIMD ? VECTOR_WORDS : 0);
}

// Calls `use` with each row's random words, in a lane that it may overwrite, and a spare lane.
typedef void row_fn(const glia_nki_job_t *job, const glia_nki_rows_t *row, int64_t *bits,
                    float *spare);

static glia_status_t draw_rows(glia_nki_job_t *job, row_fn *use) {
  GLIA_TRY(create_generators(job));
  int64_t width = job->tiles[0].width;
  int64_t *bits = glia_nki_scratch(job, 12 * width);
  if (!bits) return GLIA_OUT_OF_MEMORY;
  int64_t last_generator = state_words(job->instruction) / WORDS - 1;
  for (glia_nki_rows_t row = {.count = 1}; row.first < job->tiles[0].rows; row.first++) {
    uint32_t *state = state_of(job, row.first);
    for (int64_t i = 0; i < width; i++) bits[i] = draw(state + (i & last_generator) * WORDS);
    use(job, &row, bits, (float *)(void *)(bits + width));
  }
  return GLIA_OK;
}

static float uniform(int64_t bits) {
  return (float)(bits >> 8) * 0x1p-24F;
}

static void use_bits(const glia_nki_job_t *job, const glia_nki_rows_t *row, int64_t *bits,
                     float *spare) {
  (void)spare;
  glia_nki_store_bits(job, row, 0, bits);
}

static void use_between(const glia_nki_job_t *job, const glia_nki_rows_t *row, int64_t *bits,
                        float *spare) {
  float low = glia_nki_row_value(job, 1, row->first), high = glia_nki_row_value(job, 2, row->first);
  for (int64_t i = 0; i < job->tiles[0].width; i++)
    spare[i] = low + (high - low) * uniform(bits[i]);
  glia_nki_store(job, row, 0, spare);
}

static void use_to_drop(const glia_nki_job_t *job, const glia_nki_rows_t *row, int64_t *bits,
                        float *spare) {
  float probability = glia_nki_row_value(job, 2, row->first);
  int64_t width = job->tiles[0].width;
  for (int64_t i = 0; i < width; i++) spare[i] = uniform(bits[i]);
  glia_nki_load_bits(job, row, 1, bits);
  for (int64_t i = 0; i < width; i++) bits[i] = spare[i] < probability ? 0 : bits[i];
  glia_nki_store_bits(job, row, 0, bits);
}

static glia_status_t run_rng(glia_nki_job_t *job) {
  return draw_rows(job, use_bits);
}

static glia_status_t run_rand2(glia_nki_job_t *job) {
  return draw_rows(job, use_between);
}

static glia_status_t run_dropout(glia_nki_job_t *job) {
  return draw_rows(job, use_to_drop);
}

static glia_status_t check_rng(const glia_nki_kernel_t *kernel,
                               glia_nki_instruction_t *instruction) {
  GLIA_TRY(glia_nki_check_gpsimd(instruction));
  if (instruction->engine != GLIA_NKI_GPSIMD) return GLIA_OK;
  return glia_nki_needs_generation(kernel, 3, "rng on the GpSimd engine");
}

static glia_status_t check_rand2(const glia_nki_kernel_t *kernel,
                                 glia_nki_instruction_t *instruction) {
  return instruction->composed ? GLIA_OK : glia_nki_needs_generation(kernel, 4, "this instruction");
}

// ---- State ----

static glia_status_t check_seed(const glia_nki_kernel_t *kernel,
                                glia_nki_instruction_t *instruction) {
  (void)kernel;
  return glia_nki_needs_shape(instruction, 0, 1, 1);
}

static glia_status_t run_seed(glia_nki_job_t *job) {
  GLIA_TRY(create_generators(job));
  int64_t key;
  glia_nki_get_bits(&job->tiles[0], 0, 1, &key);
  seed(job->core->random, (uint64_t)key, 0, VECTOR_WORDS);
  return GLIA_OK;
}

static glia_status_t check_state(const glia_nki_kernel_t *kernel,
                                 glia_nki_instruction_t *instruction) {
  if (instruction->engine == GLIA_NKI_ANY_ENGINE) instruction->engine = GLIA_NKI_GPSIMD;
  if (instruction->engine == GLIA_NKI_VECTOR) {
    GLIA_TRY(glia_nki_needs_generation(kernel, 4, "the Vector engine's state"));
  }
  GLIA_TRY(glia_nki_check_gpsimd(instruction));
  return glia_nki_needs_shape(instruction, 0, glia_nki_view(instruction, 0)->rows,
                              state_words(instruction));
}

static glia_status_t run_state(glia_nki_job_t *job) {
  GLIA_TRY(create_generators(job));
  const glia_nki_tile_t *tile = &job->tiles[0];
  for (int64_t r = 0; r < tile->rows; r++) {
    if (glia_nki_writes(job->instruction, 0)) {
      glia_nki_put_bytes(tile, r * tile->width, tile->width, state_of(job, r));
    } else {
      glia_nki_get_bytes(tile, r * tile->width, tile->width, state_of(job, r));
    }
  }
  return GLIA_OK;
}

const glia_nki_opcode_t glia_nki_random[] = {
    {.name = "dropout",
     .engine = GLIA_NKI_VECTOR,
     .flags = GLIA_NKI_IN_PLACE,
     .roles = {{"dst", GLIA_NKI_DST, GLIA_NKI_NUMBERS},
               {"data", GLIA_NKI_LIKE_DST | GLIA_NKI_SAME_DTYPE, GLIA_NKI_NUMBERS},
               {"prob", GLIA_NKI_PER_ROW, GLIA_NKI_NUMBERS}},
     .run = run_dropout},
    {.name = "rng",
     .engine = GLIA_NKI_VECTOR,
     .other_engines = GLIA_NKI_ENGINE(GPSIMD),
     .roles = {{"dst", GLIA_NKI_DST, GLIA_NKI_INTEGERS & ~GLIA_NKI_TYPE(BOOL)}},
     .check = check_rng,
     .run = run_rng},
    {.name = "rand2",
     .engine = GLIA_NKI_VECTOR,
     .roles = {{"dst", GLIA_NKI_DST, GLIA_NKI_FLOATS},
               {"min", GLIA_NKI_PER_ROW, GLIA_NKI_NUMBERS},
               {"max", GLIA_NKI_PER_ROW, GLIA_NKI_NUMBERS}},
     .check = check_rand2,
     .run = run_rand2},
    {.name = "set_rng_seed",
     .engine = GLIA_NKI_VECTOR,
     .roles = {{"src_seeds", GLIA_NKI_ON_CHIP, GLIA_NKI_INT32 | GLIA_NKI_TYPE(F32)}},
     .check = check_seed,
     .run = run_seed},
    {.name = "rand_set_state",
     .generation = 3,
     .engine = GLIA_NKI_GPSIMD,
     .other_engines = GLIA_NKI_ENGINE(VECTOR),
     .roles = {{"src_seeds", GLIA_NKI_ON_CHIP, GLIA_NKI_TYPE(U32)}},
     .check = check_state,
     .run = run_state},
    {.name = "rand_get_state",
     .generation = 3,
     .engine = GLIA_NKI_GPSIMD,
     .other_engines = GLIA_NKI_ENGINE(VECTOR),
     .roles = {{"dst", GLIA_NKI_DST, GLIA_NKI_TYPE(U32)}},
     .check = check_state,
     .run = run_state},
    {0},
};
