/* A model that Lamina compiled for @target@.
 *
@signature@
 *
 * Tensors are dense and row-major, and lie in @memory@.
 * An output must overlap no other tensor. Any function may be called from any thread.
 */
#ifndef @NAME@_H_INCLUDED
#define @NAME@_H_INCLUDED

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define @NAME@_INPUTS @inputs@
#define @NAME@_OUTPUTS @outputs@
#define @NAME@_MAX_RANK @max_rank@

/* The places of the open dimensions in `dims`, and their number. With none, `dims` may be null. */
@dims@

/* What a function returns. After a failure the model is still usable. */
enum { @NAME@_OK, @NAME@_BAD_INPUT, @NAME@_FAILED };

typedef struct @name@_model @name@_model;

typedef struct {
  const char *name;
  const char *dtype; /* As NumPy spells it: "float32", "int64", "bool". */
  int rank;
  int64_t shape[@NAME@_MAX_RANK]; /* -1 where the data decide. */
  int64_t bytes; /* -1 likewise. */
  void *data;
} @name@_tensor;

/* Why this thread's last call failed. It is empty after a success. */
const char *@name@_error(void);

/* Loads weights.bin, or returns null. A null folder means Constant/ beside the library. */
@name@_model *@name@_create(const char *weights_dir);

/* No call on the model may be running. */
void @name@_destroy(@name@_model *model);

/* Fills in all but the `data` of each input and output. Either array may be null. */
int @name@_describe(const int64_t *dims, @name@_tensor *inputs, @name@_tensor *outputs);

/* Returns when the outputs are complete. An input that has a default may be null. */
int @name@_run(@name@_model *model, const int64_t *dims, const void *const *inputs,
    void *const *outputs);

/* The same, but it allocates the outputs, as it must where the data decide their shapes. */
int @name@_run_allocating(@name@_model *model, const int64_t *dims, const void *const *inputs,
    @name@_tensor *outputs);

/* Frees the `data` of such an output. A call that fails leaves nothing to free. */
void @name@_release(void *data);

/* Copy a tensor that lasts from call to call, such as a weight in training, from or to the host. */
int @name@_get_variable(@name@_model *model, const char *name, void *data);
int @name@_set_variable(@name@_model *model, const char *name, const void *data);
@entry_points@
#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
