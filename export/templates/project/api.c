/* The functions of @name@.h. */
#include "runtime/model.h"

const char *@name@_error(void) { return failure_message(); }

@name@_model *@name@_create(const char *weights_dir) {
  forget_failure();
  return (@name@_model *)open_instance(weights_dir);
}

void @name@_destroy(@name@_model *model) { close_instance((Model *)model); }

int @name@_describe(const int64_t *dims, Tensor *inputs, Tensor *outputs) {
  Tensor tensors[INPUTS + OUTPUTS + 1];
  forget_failure();
  describe_arguments(dims, tensors);
  for (int n = 0; n < INPUTS && inputs; n++) inputs[n] = tensors[n];
  for (int n = 0; n < OUTPUTS && outputs; n++) outputs[n] = tensors[INPUTS + n];
  return failure_status();
}

int @name@_run(@name@_model *model, const int64_t *dims, const void *const *inputs,
    void *const *outputs) {
  forget_failure();
  call_instance((Model *)model, dims, inputs, outputs, NULL);
  return failure_status();
}

int @name@_run_allocating(@name@_model *model, const int64_t *dims, const void *const *inputs,
    Tensor *outputs) {
  forget_failure();
  call_instance((Model *)model, dims, inputs, NULL, outputs);
  return failure_status();
}

void @name@_release(void *data) { free_buffer(data); }

int @name@_get_variable(@name@_model *model, const char *name, void *data) {
  forget_failure();
  transfer_variable((Model *)model, name, data, false);
  return failure_status();
}

int @name@_set_variable(@name@_model *model, const char *name, const void *data) {
  forget_failure();
  transfer_variable((Model *)model, name, (void *)data, true);
  return failure_status();
}
