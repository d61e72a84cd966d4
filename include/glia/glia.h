// Glia's public C API. Everything in this header keeps working in later releases.
//
// Any thread may call any function. A call that fails makes nothing that needs freeing, and sets
// the handles that it would have given to zero. No function here returns GLIA_PAUSED.
#ifndef GLIA_GLIA_H
#define GLIA_GLIA_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GLIA_API __attribute__((visibility("default")))

// What a call came to. After any value but GLIA_OK, glia_last_error() names the cause.
typedef enum glia_status {
  GLIA_OK = 0,
  GLIA_INVALID = 1,        // a bad argument or setting
  GLIA_OUT_OF_MEMORY = 2,  // of the emulated core, or of the host
  GLIA_BAD_INDEX = 3,      // queued work met an index that is out of range
  GLIA_BAD_VALUE = 4,      // queued work met another value that its operator refuses
  GLIA_UNSUPPORTED = 5,    // Glia has no implementation for these arguments
  GLIA_PAUSED = 6,         // long work stopped so that signals can be handled: call again
  GLIA_SYSTEM = 7,         // the operating system or the host program refused
} glia_status_t;

// The library's version, such as "0.1.0".
GLIA_API const char *glia_version(void);

// The message of this thread's latest failure. Valid until the thread's next call into Glia.
GLIA_API const char *glia_last_error(void);

// ---- Tensors ----

// A handle. Zero is no tensor, and one that has been freed is refused like any wrong argument.
typedef struct glia_tensor {
  uint64_t id;
} glia_tensor_t;

typedef enum glia_type {
  GLIA_TYPE_FLOAT32 = 1,
  GLIA_TYPE_FLOAT64 = 2,
  GLIA_TYPE_BFLOAT16 = 3,
  GLIA_TYPE_FLOAT16 = 4,
  GLIA_TYPE_INT64 = 5,
  GLIA_TYPE_INT32 = 6,
  GLIA_TYPE_INT16 = 7,
  GLIA_TYPE_INT8 = 8,
  GLIA_TYPE_UINT8 = 9,
  GLIA_TYPE_BOOL = 10,  // one byte
} glia_type_t;

enum { GLIA_MAX_RANK = 8 };

// Where a tensor's elements lie in its storage. The strides and the offset count elements.
typedef struct glia_tensor_info {
  glia_type_t type;
  int rank;
  int64_t shape[GLIA_MAX_RANK], strides[GLIA_MAX_RANK], offset;
} glia_tensor_info_t;

// A row-major tensor of zeros. The caller frees it, like every tensor that a function gives.
GLIA_API glia_status_t glia_tensor_create(glia_type_t type, int rank, const int64_t *shape,
                                          glia_tensor_t *out_tensor);

GLIA_API glia_status_t glia_tensor_describe(glia_tensor_t tensor, glia_tensor_info_t *out_info);

// Another tensor on the storage of `base`, of the same type: a transpose, slice, reshape or
// broadcast. The storage lasts until its last tensor is freed.
GLIA_API glia_status_t glia_tensor_view(glia_tensor_t base, const glia_tensor_info_t *info,
                                        glia_tensor_t *out_tensor);

// Each copies all the elements, in row-major order, and `bytes` must be their size. Reading first
// runs all queued work, and reports an error in the calling thread's work or in this tensor's.
GLIA_API glia_status_t glia_tensor_write(glia_tensor_t tensor, const void *data, size_t bytes);
GLIA_API glia_status_t glia_tensor_read(glia_tensor_t tensor, void *out_data, size_t bytes);

// Safe while queued work still needs the tensor. Zero is accepted, and does nothing.
GLIA_API glia_status_t glia_tensor_free(glia_tensor_t tensor);

// ---- Operators ----

typedef enum glia_arg_kind {
  GLIA_ARG_NONE = 0,
  GLIA_ARG_TENSOR = 1,
  GLIA_ARG_INT = 2,  // also a bool, as 0 or 1
  GLIA_ARG_REAL = 3,
  GLIA_ARG_TYPE = 4,
  GLIA_ARG_STRING = 5,
  GLIA_ARG_INTS = 6,     // also bools
  GLIA_ARG_TENSORS = 7,  // a zero handle is None, where the operator takes that
} glia_arg_kind_t;

// One argument of an operator: `{GLIA_ARG_REAL, .real = 0.5}`. It is read only during the call.
typedef struct glia_arg {
  glia_arg_kind_t kind;
  union {
    glia_tensor_t tensor;
    int64_t integer;
    double real;
    glia_type_t type;
    const char *string;
    const int64_t *integers;
    const glia_tensor_t *tensors;
  };
  size_t count;  // of a list
} glia_arg_t;

// Queues an operator by its ATen name and overload, such as "mm" or "add.Tensor". The arguments are
// in the order of its schema, and those at the end that have defaults may be left out. It gives one
// tensor for each return of the schema (zero for one that is not computed), or none if it works in
// place; `result_count` must be that number.
GLIA_API glia_status_t glia_operator_call(const char *name, const glia_arg_t *args,
                                          size_t arg_count, glia_tensor_t *out_results,
                                          size_t result_count);

// The names that glia_operator_call takes, from index 0 until NULL.
GLIA_API const char *glia_operator_name(size_t index);

// Restarts the process's random numbers. The first seed is 0.
GLIA_API glia_status_t glia_seed(uint64_t seed);

// Runs all queued work, and reports the first error in the calling thread's work since its last
// report. An error that no other thread has been given is reported too, if its own thread has ended
// or the caller is the main thread.
GLIA_API glia_status_t glia_synchronize(void);

// ---- Compiled graphs ----

// A handle, with the same rules as a tensor's.
typedef struct glia_compiled {
  uint64_t id;
} glia_compiled_t;

// Builds a graph by calling operators on `inputs`, and fills `out_outputs` with new tensors. The
// inputs and the tensors that it makes have no values, serve this thread only, and are freed when
// it returns. Any other tensor that it uses becomes part of the graph, by reference.
typedef glia_status_t glia_build_fn(void *context, const glia_tensor_t *inputs,
                                    glia_tensor_t *out_outputs);

// Calls `build` once, on stand-ins with the types, shapes and strides of `examples`, and compiles
// the operators that it calls. If `build` fails, that is the result.
GLIA_API glia_status_t glia_compiled_create(glia_build_fn *build, void *context,
                                            const glia_tensor_t *examples, size_t input_count,
                                            size_t output_count, glia_compiled_t *out_compiled);

// Queues the graph on inputs that are laid out like the examples, and gives its outputs.
GLIA_API glia_status_t glia_compiled_run(glia_compiled_t compiled, const glia_tensor_t *inputs,
                                         size_t input_count, glia_tensor_t *out_outputs,
                                         size_t output_count);

// Safe while the graph is still queued. Zero is accepted, and does nothing.
GLIA_API glia_status_t glia_compiled_free(glia_compiled_t compiled);

#ifdef __cplusplus
}
#endif

#endif
