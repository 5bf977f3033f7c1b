#include "model.h"

#include <inttypes.h>
#include <stdlib.h>

static Call *new_call(Model *model, bool is_for_setup) {
  Call *call = zeroed(sizeof *call);
  if (call) call->workspace = new_workspace(model->device, is_for_setup);
  return call;
}

static void free_call(Call *call) {
  if (call && call->workspace) free_workspace(call->workspace);
  free(call);
}

static void set_up(Model *model, WeightFile *weights) {
  Call *call = new_call(model, true);
  if (!failed()) {
    begin_call(call->workspace);
    initialise_variables(call, weights);
#if COMMUNICATES
    share_variables(call);
#endif
    set_up_program(call);
    end_call(call->workspace);
  }
  free_call(call);
}

Model *open_instance(const char *weights_dir) {
  Model *model = zeroed(sizeof *model);
  if (!model) return NULL;
  pthread_mutex_init(&model->idle_lock, NULL);
  pthread_mutex_init(&model->state_lock, NULL);
  WeightFile weights;
  open_weight_file(&weights, weights_dir);
  if (!failed()) model->device = open_device(&weights);
  if (!failed()) set_up(model, &weights);
  close_weight_file(&weights);
  if (!failed()) return model;
  close_instance(model);
  return NULL;
}

void close_instance(Model *model) {
  if (!model) return;
  for (Call *call; (call = model->idle);) {
    model->idle = call->next_idle;
    free_call(call);
  }
  if (model->device) close_device(model->device);
  pthread_mutex_destroy(&model->idle_lock);
  pthread_mutex_destroy(&model->state_lock);
  free(model);
}

static Call *take_idle_call(Model *model) {
  pthread_mutex_lock(&model->idle_lock);
  Call *call = model->idle;
  if (call) model->idle = call->next_idle;
  pthread_mutex_unlock(&model->idle_lock);
  return call;
}

Call *take_call(Model *model) {
  if (!model) fail(BAD_INPUT, "the model is null");
  if (failed()) return NULL;
  if (VARIABLES) pthread_mutex_lock(&model->state_lock);
  Call *call = take_idle_call(model);
  if (!call) call = new_call(model, false);
  if (!failed()) {
    begin_call(call->workspace);
    return call;
  }
  free_call(call);
  if (VARIABLES) pthread_mutex_unlock(&model->state_lock);
  return NULL;
}

void return_call(Model *model, Call *call) {
  pthread_mutex_lock(&model->idle_lock);
  call->next_idle = model->idle;
  model->idle = call;
  pthread_mutex_unlock(&model->idle_lock);
  if (VARIABLES) pthread_mutex_unlock(&model->state_lock);
}

void set_shape(Tensor *tensors, int number, const int64_t *shape) {
  const Argument *argument = &arguments[number];
  Tensor *tensor = &tensors[number];
  tensor->name = argument->name;
  tensor->dtype = types[argument->type].name;
  tensor->rank = argument->rank;
  tensor->bytes = types[argument->type].bytes;
  bool is_known = true;
  for (int axis = 0; axis < argument->rank; axis++) {
    is_known &= shape[axis] != FROM_DATA;
    tensor->shape[axis] = shape[axis] == FROM_DATA ? -1 : shape[axis];
    tensor->bytes *= tensor->shape[axis];
    if (shape[axis] < 0 && shape[axis] != FROM_DATA)
      fail(BAD_INPUT, "the inputs are too small: axis %d of '%s' would have %" PRId64 " elements",
           axis, argument->name, shape[axis]);
  }
  if (!is_known) tensor->bytes = -1;
}

void require_addressable(double bytes) {
  if (bytes > 0x1p60) fail(BAD_INPUT, "the dimensions are too large for any memory");
}

void describe_arguments(const int64_t *dims, Tensor *tensors) {
  memset(tensors, 0, (INPUTS + OUTPUTS) * sizeof *tensors);
  for (int n = 0; n < DIMS; n++) {
    if (!dims)
      fail(BAD_INPUT, "dims is null, and the dimension '%s' is open", dim_names[n]);
    else if (dims[n] < 0)
      fail(BAD_INPUT, "the dimension '%s' cannot be negative, got %" PRId64, dim_names[n], dims[n]);
  }
  if (!failed()) find_shapes(dims, tensors);
}

static void bind_argument(Call *call, int number, const void *data) {
  Tensor *tensor = &call->tensors[number];
  const char *kind = number < INPUTS ? "input" : "output";
  const int alignment = types[arguments[number].type].bytes;
  if (!data && tensor->bytes)
    fail(BAD_INPUT, "%s '%s' is null", kind, tensor->name);
  else if ((uintptr_t)data % alignment)
    fail(BAD_INPUT, "%s '%s' must be aligned to %d bytes", kind, tensor->name, alignment);
  tensor->data = (void *)data;
  if (!failed()) bind_region(call->workspace, FIRST_ARGUMENT + number, tensor->data, tensor->bytes);
}

void place_output(Call *call, int output, const int64_t *shape) {
  Tensor *tensor = &call->tensors[INPUTS + output];
  if (!failed()) set_shape(call->tensors, INPUTS + output, shape);
  if (!failed() && call->allocates_outputs) tensor->data = allocate_buffer(tensor->bytes);
  if (!failed()) bind_argument(call, INPUTS + output, tensor->data);
}

static void bind_inputs(Model *model, Call *call, const void *const *inputs) {
  for (int n = 0; n < INPUTS && !failed(); n++) {
    const void *data = inputs ? inputs[n] : NULL;
    if (!data && arguments[n].has_default)
      data = weight_address(model->device, arguments[n].default_offset);
    bind_argument(call, n, data);
  }
}

void call_instance(Model *model, const int64_t *dims, const void *const *inputs,
                   void *const *outputs, Tensor *results) {
  Call *call = take_call(model);
  if (!call) return;
  Tensor *made = call->tensors + INPUTS;
  call->allocates_outputs = results != NULL;
  call->ranks_have_stopped = false;
  describe_arguments(dims, call->tensors);
  bind_inputs(model, call, inputs);
  for (int n = 0; n < OUTPUTS && outputs; n++) {
    made[n].data = outputs[n];
    if (made[n].bytes < 0)
      fail(BAD_INPUT,
           "the data decide the size of output '%s', so call " NAME_OF_LIBRARY "_run_allocating",
           made[n].name);
  }
  if (!failed()) run_program(call, dims);
  end_call(call->workspace);
#if COMMUNICATES
  agree_with_ranks(call);
#endif
  for (int n = 0; n < OUTPUTS && results; n++) {
    results[n] = made[n];
    if (!failed()) continue;
    free_buffer(results[n].data);
    results[n].data = NULL;
  }
  return_call(model, call);
}
