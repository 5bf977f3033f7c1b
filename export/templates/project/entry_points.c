/* NNFusion's entry points, on one model. */
#include "runtime/model.h"

#define CALLER_ALLOCATES @caller_allocates@

static Model *model;
static void *own_outputs[OUTPUTS + 1];
/* The weights that a call trains. Each is read from its pointer, if any, and written back. */
static const char *const trained_names[] = {@trained_names@};

static int reported(void) {
  if (failed()) fprintf(stderr, NAME_OF_LIBRARY ": error: %s\n", failure_message());
  return failure_status();
}

static void unload(void) {
  close_instance(model);
  model = NULL;
  for (int n = 0; n < OUTPUTS; n++) {
    free_buffer(own_outputs[n]);
    own_outputs[n] = NULL;
  }
}

static void transfer_trained(void *const *weights, bool is_write) {
  for (int n = 0; trained_names[n]; n++)
    if (weights[n]) transfer_variable(model, trained_names[n], weights[n], is_write);
}

int @device@_init(void) {
  Tensor tensors[INPUTS + OUTPUTS + 1];
  forget_failure();
  unload();
  describe_arguments(NULL, tensors);
  model = open_instance(NULL);
  for (int n = 0; n < OUTPUTS && !CALLER_ALLOCATES && !failed(); n++)
    own_outputs[n] = allocate_buffer(tensors[INPUTS + n].bytes);
  if (failed()) unload();
  return reported();
}

int kernel_entry(@parameters@) {
  const void *const inputs[] = {@inputs@};
  void *const trained[] = {@trained@};
  void *const outputs[] = {@outputs@};
  forget_failure();
  if (!model) fail(FAILED, "@device@_init has not succeeded");
  transfer_trained(trained, true);
  call_instance(model, NULL, inputs, outputs, NULL);
  transfer_trained(trained, false);@results@
  return reported();
}

void @device@_free(void) { unload(); }

int64_t get_workspace_size(void) { return @workspace_bytes@; }

int get_device_type(void) { return @device_type@; }
