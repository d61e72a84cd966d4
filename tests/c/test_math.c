// The float functions of the primitives against libm in float64, within their stated bounds.
#include <float.h>
#include <math.h>

#include "kernels/primitives.h"
#include "support/arrays.h"

enum { SAMPLES = 20011 };

static const float edges[] = {
    0,           0x1p-149F,   0x1p-130F,   FLT_MIN, 1e-30F,  0x1p-25F,      1e-5F,   0.25F,
    0.49999997F, 0.5F,        0.99999994F, 1,       1.5F,    (float)M_PI_2, 2,       2.5F,
    3,           (float)M_PI, 4,           10,      13,      17.5F,         87.2F,   88.72F,
    88.73F,      100,         103.9F,      104.5F,  0x1p20F, 8388607.5F,    8388609, 16777216,
    1e18F,       FLT_MAX,     INFINITY,    NAN};
enum { SIGNED_EDGES = 2 * GLIA_COUNT(edges) };

static float edge(int64_t i) {
  return i % 2 ? -edges[i % SIGNED_EDGES / 2] : edges[i % SIGNED_EDGES / 2];
}

// Any bits, or a number on one of the scales where functions do something.
static float sample(test_rng_t *rng) {
  static const double scales[] = {1, 4, 16, 110, 1e6};
  int64_t kind = test_integer(rng, 0, GLIA_COUNT(scales) + 1);
  if (kind < GLIA_COUNT(scales)) return (float)test_real(rng, -scales[kind], scales[kind]);
  return glia_f32_from_bits((uint32_t)test_bits(rng));
}

typedef struct arguments {
  test_array_t a, b, out;
} arguments_t;

// Starts with every pair of edges.
static arguments_t make_arguments(glia_dtype_t lane) {
  test_rng_t rng = {1};
  arguments_t made = {test_array(lane, SAMPLES), test_array(lane, SAMPLES),
                      test_array(lane, SAMPLES)};
  for (int64_t i = 0; i < SAMPLES; i++) {
    bool at_edge = i < SIGNED_EDGES * SIGNED_EDGES;
    test_set(made.a, i, at_edge ? edge(i) : sample(&rng));
    test_set(made.b, i, at_edge ? edge(i / SIGNED_EDGES) : sample(&rng));
  }
  return made;
}

static void free_arguments(arguments_t arguments) {
  test_array_free(arguments.a);
  test_array_free(arguments.b);
  test_array_free(arguments.out);
}

static void apply(glia_function_t function, arguments_t arguments) {
  glia_primitives()->function[function][arguments.a.dtype](arguments.out.data, arguments.a.data,
                                                           arguments.b.data, NULL, SAMPLES);
}

static double rounded(glia_dtype_t lane, double value) {
  return lane == GLIA_F32 ? (float)value : value;
}

static double python_remainder(glia_dtype_t lane, double a, double b) {
  double rest = fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rounded(lane, rest + b) : rest;
}

static double reference(glia_function_t function, glia_dtype_t lane, double a, double b) {
  switch (function) {
    case GLIA_FN_NEG: return -a;
    case GLIA_FN_ABS: return fabs(a);
    case GLIA_FN_FLOOR: return floor(a);
    case GLIA_FN_CEIL: return ceil(a);
    case GLIA_FN_TRUNC: return trunc(a);
    case GLIA_FN_ROUND: return nearbyint(a);
    case GLIA_FN_SQRT: return sqrt(a);
    case GLIA_FN_RSQRT: return 1 / sqrt(a);
    case GLIA_FN_EXP: return exp(a);
    case GLIA_FN_EXPM1: return expm1(a);
    case GLIA_FN_LOG: return log(a);
    case GLIA_FN_LOG1P: return log1p(a);
    case GLIA_FN_SIN: return sin(a);
    case GLIA_FN_COS: return cos(a);
    case GLIA_FN_TANH: return tanh(a);
    case GLIA_FN_ERF: return erf(a);
    case GLIA_FN_SIGMOID: return 1 / (1 + exp(-a));
    case GLIA_FN_ADD: return a + b;
    case GLIA_FN_SUB: return a - b;
    case GLIA_FN_MUL: return a * b;
    case GLIA_FN_DIV: return a / b;
    case GLIA_FN_FMOD: return fmod(a, b);
    case GLIA_FN_REMAINDER: return python_remainder(lane, a, b);
    case GLIA_FN_POW: return pow(a, b);
    case GLIA_FN_MAX: return isnan(b) || b > a ? b : a;
    default: return isnan(b) || b < a ? b : a;
  }
}

// In units of the last place of the lane type. Zeros must have the right sign.
static double error_of(glia_dtype_t lane, double actual, double exact) {
  double nearest = rounded(lane, exact);
  if (isnan(exact) || isnan(actual)) return isnan(exact) && isnan(actual) ? 0 : INFINITY;
  if (!signbit(actual) != !signbit(exact)) return INFINITY;
  if (actual == nearest) return 0;
  if (exact == 0 || isinf(nearest)) return INFINITY;
  double unit = lane == GLIA_F32 ? fmax(ldexp(FLT_EPSILON, ilogb(exact)), 0x1p-149)
                                 : ldexp(DBL_EPSILON, ilogb(exact));
  return fabs(actual - exact) / unit;
}

static void functions_keep_their_error_bounds(void **state) {
  (void)state;
  static const struct {
    glia_function_t function;
    double ulps;
  } bounds[] = {
      {GLIA_FN_NEG, 0},     {GLIA_FN_ABS, 0},     {GLIA_FN_FLOOR, 0},     {GLIA_FN_CEIL, 0},
      {GLIA_FN_TRUNC, 0},   {GLIA_FN_ROUND, 0},   {GLIA_FN_SQRT, 0},      {GLIA_FN_RSQRT, 1.5},
      {GLIA_FN_EXP, 1.5},   {GLIA_FN_EXPM1, 2.5}, {GLIA_FN_LOG, 1.5},     {GLIA_FN_LOG1P, 1.5},
      {GLIA_FN_SIN, 1},     {GLIA_FN_COS, 1},     {GLIA_FN_TANH, 3},      {GLIA_FN_ERF, 2},
      {GLIA_FN_SIGMOID, 3}, {GLIA_FN_ADD, 0},     {GLIA_FN_SUB, 0},       {GLIA_FN_MUL, 0},
      {GLIA_FN_DIV, 0},     {GLIA_FN_FMOD, 0},    {GLIA_FN_REMAINDER, 0}, {GLIA_FN_POW, 1},
      {GLIA_FN_MAX, 0},     {GLIA_FN_MIN, 0}};
  for (glia_dtype_t lane = GLIA_F32; lane <= GLIA_F64; lane++) {
    arguments_t arguments = make_arguments(lane);
    for (int k = 0; k < GLIA_COUNT(bounds); k++) {
      glia_function_t function = bounds[k].function;
      apply(function, arguments);
      for (int64_t i = 0; i < SAMPLES; i++) {
        double a = test_get(arguments.a, i), b = test_get(arguments.b, i);
        double actual = test_get(arguments.out, i), exact = reference(function, lane, a, b);
        if (error_of(lane, actual, exact) <= bounds[k].ulps) continue;
        fail_msg("%s %s(%a, %a) is %a, not %a", glia_dtype_name(lane),
                 glia_functions[function].name, a, b, actual, exact);
      }
    }
    free_arguments(arguments);
  }
}

// PyTorch's formulas, with the gradient 1.
static double activation(glia_function_t function, double x) {
  double sigmoid = 1 / (1 + exp(-x)), cdf = 0.5 * (1 + erf(x / sqrt(2)));
  double beta = sqrt(2 / M_PI), t = tanh(beta * (x + 0.044715 * x * x * x));
  switch (function) {
    case GLIA_FN_SILU: return x * sigmoid;
    case GLIA_FN_GELU: return x * cdf;
    case GLIA_FN_GELU_TANH: return 0.5 * x * (1 + t);
    case GLIA_FN_SILU_GRAD: return sigmoid * (1 + x * (1 - sigmoid));
    case GLIA_FN_GELU_GRAD: return cdf + x * exp(-x * x / 2) / sqrt(2 * M_PI);
    default: return 0.5 * (1 + t) + 0.5 * x * (1 - t * t) * beta * (1 + 3 * 0.044715 * x * x);
  }
}

static void activations_keep_their_error_bound(void **state) {
  (void)state;
  for (glia_dtype_t lane = GLIA_F32; lane <= GLIA_F64; lane++) {
    arguments_t arguments = make_arguments(lane);
    for (glia_function_t function = GLIA_FN_SILU; function <= GLIA_FN_GELU_TANH_GRAD; function++) {
      bool gradient = glia_functions[function].arity == 2;
      for (int64_t i = 0; gradient && i < SAMPLES; i++) test_set(arguments.a, i, -2);
      apply(function, arguments);
      for (int64_t i = 0; i < SAMPLES; i++) {
        double x = test_get(gradient ? arguments.b : arguments.a, i);
        double exact = activation(function, x);
        // Where x * x overflows float32, PyTorch's slope is 0 * infinity too.
        if (function == GLIA_FN_GELU_TANH_GRAD && isinf(rounded(lane, x * x))) exact = NAN;
        double bound = (lane == GLIA_F32 ? 5e-7 : 1e-13) * fmax(1, fabs(exact));
        assert_close(test_get(arguments.out, i) / (gradient ? -2 : 1), exact, bound);
      }
    }
    free_arguments(arguments);
  }
}

static float call(glia_function_t function, float a, float b, float c) {
  float result;
  glia_primitives()->function[function][GLIA_F32](&result, &a, &b, &c, 1);
  return result;
}

static void representable_powers_are_exact(void **state) {
  (void)state;
  for (int base = -40; base <= 40; base++) {
    float power = 1;
    for (int exponent = 0; exponent < 30 && fabsf(power) < 0x1p24F; exponent++) {
      assert_close(call(GLIA_FN_POW, (float)base, (float)exponent, 0), power, 0);
      power *= (float)base;
    }
    assert_close(call(GLIA_FN_POW, (float)(base * base), 0.5F, 0), fabs((double)base), 0);
  }
}

static void floor_division_follows_python(void **state) {
  (void)state;
  static const float cases[][3] = {{7, 2, 3},        {-7, 2, -4},        {7, -2, -4},
                                   {-7, -2, 3},      {1, 0.1F, 9},       {6, -3, -2},
                                   {1, 0, INFINITY}, {0, 0, NAN},        {INFINITY, 2, NAN},
                                   {1, INFINITY, 0}, {-1, INFINITY, -1}, {0, -3, -0.0F}};
  for (int k = 0; k < GLIA_COUNT(cases); k++) {
    double a = cases[k][0], b = cases[k][1], wide;
    glia_primitives()->function[GLIA_FN_FLOOR_DIV][GLIA_F64](&wide, &a, &b, NULL, 1);
    assert_true(error_of(GLIA_F64, wide, cases[k][2]) == 0);
    float narrow = call(GLIA_FN_FLOOR_DIV, cases[k][0], cases[k][1], 0);
    assert_true(error_of(GLIA_F32, narrow, cases[k][2]) == 0);
  }
}

static void lerp_and_fma_interpolate(void **state) {
  (void)state;
  assert_close(call(GLIA_FN_LERP, 1e8F, 0.1F, 1), 0.1F, 0);
  assert_close(call(GLIA_FN_LERP, 0.1F, 1e8F, 0), 0.1F, 0);
  for (int quarters = -6; quarters <= 6; quarters++) {
    double start = 3, end = 11, weight = quarters / 4.0, wide;
    assert_close(call(GLIA_FN_LERP, 3, 11, (float)weight), 3 + 2 * quarters, 0);
    assert_close(call(GLIA_FN_FMA, 3, 11, (float)weight), 33 + weight, 0);
    glia_primitives()->function[GLIA_FN_LERP][GLIA_F64](&wide, &start, &end, &weight, 1);
    assert_close(wide, 3 + 2 * quarters, 0);
    glia_primitives()->function[GLIA_FN_FMA][GLIA_F64](&wide, &start, &end, &weight, 1);
    assert_close(wide, 33 + weight, 0);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(functions_keep_their_error_bounds),
      cmocka_unit_test(activations_keep_their_error_bound),
      cmocka_unit_test(representable_powers_are_exact),
      cmocka_unit_test(floor_division_follows_python),
      cmocka_unit_test(lerp_and_fma_interpolate),
  };
  return test_on_every_isa(tests, GLIA_COUNT(tests));
}
