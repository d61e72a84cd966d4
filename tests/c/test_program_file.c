// Program files: whatever their bytes, they load safely or not at all.
#include <stdlib.h>

#include "support/programs.h"
#include "support/testing.h"

static glia_words_t sample;

static int make_sample(void **state) {
  (void)state;
  setenv("GLIA_VERIFY", "1", 1);
  if (!test_sample_program(&sample)) fail_msg("%s", glia_message());
  return 0;
}

static void a_program_is_the_same_after_loading(void **state) {
  (void)state;
  glia_program_t program;
  glia_program_label_t label;
  glia_words_t again = {0};
  assert_ok(glia_program_read(sample.items, sample.count, &program, &label));
  assert_true(program.graph.instructions.count > 10 &&
              glia_program_write(&again, &program, &label));
  assert_int_equal(again.count, sample.count);
  assert_memory_equal(again.items, sample.items, (size_t)sample.count * sizeof *sample.items);
  glia_program_release(&program);
  glia_free(again.items);
}

static void any_cut_or_changed_word_is_noticed(void **state) {
  (void)state;
  test_rng_t rng = {1};
  for (int64_t i = 0; i < sample.count; i++) {
    assert_int_equal(test_exercise_program(sample.items, i), GLIA_INVALID);
    int64_t bit = (int64_t)((uint64_t)1 << test_integer(&rng, 0, 63));
    sample.items[i] ^= bit;
    assert_int_equal(test_exercise_program(sample.items, sample.count), GLIA_INVALID);
    sample.items[i] ^= bit;
  }
}

// With the checksum put right, only the verifier stands between the file and memory.
static void a_forged_program_stays_in_bounds(void **state) {
  (void)state;
  test_rng_t rng = {2};
  size_t bytes = (size_t)sample.count * sizeof *sample.items;
  int64_t *forged = glia_alloc(bytes);
  int loaded = 0, refused = 0;
  for (int round = 0; round < 3000; round++) {
    memcpy(forged, sample.items, bytes);
    for (int64_t changes = test_integer(&rng, 1, 2); changes > 0; changes--) {
      uint64_t *word = (uint64_t *)&forged[test_integer(&rng, 4, sample.count - 1)];
      *word = round % 2 ? *word + (uint64_t)test_integer(&rng, -3, 3)
                        : *word ^ (uint64_t)1 << test_integer(&rng, 0, 63);
    }
    glia_file_seal(forged, sample.count);
    ++*(test_exercise_program(forged, sample.count) == GLIA_OK ? &loaded : &refused);
  }
  assert_true(loaded > 300 && refused > 300);
  glia_free(forged);
}

static void a_temporary_borrows_only_within_an_output(void **state) {
  (void)state;
  glia_program_t program;
  glia_program_label_t label;
  assert_ok(glia_program_read(sample.items, sample.count, &program, &label));
  const glia_buffer_info_t *buffers = program.graph.buffers.items;
  int64_t count = program.graph.buffers.count, b = 0;
  while (program.locations[b].offset == GLIA_UNPLACED) b++;
  for (int64_t lender = 0; lender <= count; lender++) {
    glia_words_t file = {0};
    program.locations[b] = (glia_location_t){0, lender};
    assert_true(glia_program_write(&file, &program, &label));
    bool fits = lender < count && buffers[lender].flags == GLIA_BUFFER_OUTPUT &&
                buffers[lender].bytes >= buffers[b].bytes;
    assert_int_equal(test_exercise_program(file.items, file.count), fits ? GLIA_OK : GLIA_INVALID);
    glia_free(file.items);
  }
  glia_program_release(&program);
}

static void guards_are_kept_and_checked(void **state) {
  (void)state;
  glia_program_t program, loaded;
  glia_program_label_t label;
  glia_words_t file = {0};
  assert_ok(glia_program_read(sample.items, sample.count, &program, &label));
  glia_scalar_t *scalars = program.graph.scalars.items;
  assert_true(GLIA_PUSH(program.guards, (glia_guard_t){1, -1, scalars[1].value.integer}));
  assert_true(glia_program_write(&file, &program, &label));
  assert_ok(glia_program_read(file.items, file.count, &loaded, &label));
  assert_true(glia_program_accepts(&loaded, scalars));
  scalars[1].value.integer++;
  assert_false(glia_program_accepts(&loaded, scalars));
  file.items[file.count - 2] = program.graph.scalars.count;
  glia_file_seal(file.items, file.count);
  assert_int_equal(test_exercise_program(file.items, file.count), GLIA_INVALID);
  glia_program_release(&program);
  glia_program_release(&loaded);
  glia_free(file.items);
}

static void a_saved_graph_compiles_or_is_refused(void **state) {
  (void)state;
  test_rng_t rng = {3};
  glia_words_t source = {0};
  assert_true(test_sample_source(&source));
  assert_ok(test_exercise_source(source.items, source.count));
  assert_int_equal(test_exercise_source(sample.items, sample.count), GLIA_INVALID);
  int compiled = 0;
  for (int64_t i = GLIA_FILE_BUILD; i < source.count; i++) {
    assert_int_equal(test_exercise_source(source.items, i), GLIA_INVALID);
    int64_t word = source.items[i];
    source.items[i] ^= (int64_t)((uint64_t)1 << test_integer(&rng, 0, 63));
    glia_file_seal(source.items, source.count);
    compiled += test_exercise_source(source.items, source.count) == GLIA_OK;
    source.items[i] = word;
    glia_file_seal(source.items, source.count);
  }
  assert_true(compiled > 10 && compiled < source.count - 100);
  glia_free(source.items);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_program_is_the_same_after_loading),
      cmocka_unit_test(any_cut_or_changed_word_is_noticed),
      cmocka_unit_test(a_forged_program_stays_in_bounds),
      cmocka_unit_test(a_temporary_borrows_only_within_an_output),
      cmocka_unit_test(guards_are_kept_and_checked),
      cmocka_unit_test(a_saved_graph_compiles_or_is_refused),
  };
  return cmocka_run_group_tests(tests, make_sample, NULL);
}
