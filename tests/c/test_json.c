// The JSON writer's commas, escapes and numbers.
#include <math.h>

#include "base/json.h"
#include "support/testing.h"

static void expect_text(glia_text_t *json, const char *expected) {
  char *string;
  assert_int_equal(glia_text_finish(json, &string), GLIA_OK);
  assert_string_equal(string, expected);
  glia_free(string);
}

static void commas_come_only_between_values(void **state) {
  (void)state;
  glia_text_t json = {0};
  glia_json_begin(&json, NULL, '{');
  glia_json_begin(&json, "empty", '[');
  glia_json_end(&json, "]");
  glia_json_begin(&json, "list", '[');
  glia_json_integer(&json, NULL, INT64_MIN);
  glia_json_string(&json, NULL, "[");
  glia_json_boolean(&json, NULL, true);
  glia_json_begin(&json, NULL, '{');
  glia_json_null(&json, "none");
  glia_json_end(&json, "}]}");
  expect_text(&json, "{\"empty\":[],\"list\":[-9223372036854775808,\"[\",true,{\"none\":null}]}");
}

static void names_and_strings_are_escaped(void **state) {
  (void)state;
  glia_text_t json = {0};
  glia_json_string(&json, "a\"", "\\\n\xc3\xa9");
  expect_text(&json, "\"a\\u0022\":\"\\u005c\\u000a\xc3\xa9\"");
}

static void numbers_that_json_lacks_are_null(void **state) {
  (void)state;
  glia_text_t json = {0};
  glia_json_real(&json, NULL, -1.5, 2);
  glia_json_real(&json, NULL, NAN, 2);
  glia_json_real(&json, NULL, INFINITY, 0);
  expect_text(&json, "-1.50,null,null");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(commas_come_only_between_values),
      cmocka_unit_test(names_and_strings_are_escaped),
      cmocka_unit_test(numbers_that_json_lacks_are_null),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
