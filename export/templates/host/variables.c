/* The tensors that last from call to call. */
#include <stdlib.h>

#include "model.h"

void initialise_variables(Call *call, WeightFile *weights) {
  for (const Variable *variable = variables; variable->name && !failed(); variable++) {
    if (!variable->has_initial) continue;
    void *data = zeroed((size_t)variable->span.bytes);
    read_weights(weights, variable->initial_offset, variable->span.bytes, data);
    if (!failed()) write_span(call->workspace, variable->span, data);
    free(data);
  }
}

/* Moves the elements between the stored order and the model's. */
static void reorder(const Variable *variable, char *stored, char *plain, bool to_stored) {
  const int size = types[variable->type].bytes;
  int64_t strides[MAX_RANK] = {0}, stride = size;
  for (int axis = variable->rank - 1; axis >= 0; axis--) {
    strides[axis] = stride;
    stride *= variable->shape[axis];
  }
  for (int64_t n = 0; n < variable->span.bytes / size; n++) {
    int64_t rest = n, offset = 0;
    for (int position = variable->rank - 1; position >= 0; position--) {
      const int axis = variable->axes[position];
      offset += rest % variable->shape[axis] * strides[axis];
      rest /= variable->shape[axis];
    }
    char *here = stored + n * size, *there = plain + offset;
    memcpy(to_stored ? here : there, to_stored ? there : here, (size_t)size);
  }
}

void transfer_variable(Model *model, const char *name, void *data, bool is_write) {
  const Variable *variable = variables;
  while (name && variable->name && strcmp(variable->name, name) != 0) variable++;
  if (!name || !data)
    fail(BAD_INPUT, "a variable's name and data cannot be null");
  else if (!variable->name)
    fail(BAD_INPUT, "the model has no variable '%s'", name);
  Call *call = take_call(model);
  if (!call) return;
  const int64_t bytes = variable->span.bytes;
  char *stored = zeroed(2 * (size_t)bytes);
  if (stored && is_write) {
    copy_memory(stored + bytes, data, bytes);
    reorder(variable, stored, stored + bytes, true);
    if (!failed()) write_span(call->workspace, variable->span, stored);
  } else if (stored) {
    read_span(call->workspace, variable->span, stored);
    reorder(variable, stored, stored + bytes, false);
    if (!failed()) copy_memory(data, stored + bytes, bytes);
  }
  free(stored);
  end_call(call->workspace);
  return_call(model, call);
}
