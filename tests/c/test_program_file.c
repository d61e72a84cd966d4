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

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_program_is_the_same_after_loading),
      cmocka_unit_test(any_cut_or_changed_word_is_noticed),
      cmocka_unit_test(a_forged_program_stays_in_bounds),
  };
  return cmocka_run_group_tests(tests, make_sample, NULL);
}
