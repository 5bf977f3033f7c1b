/* A loaded model and its calls, on any device. api.c gives these their public names. */
#pragma once

#include <pthread.h>

#include "device.h"

struct Call {
  Workspace *workspace;
  Tensor tensors[INPUTS + OUTPUTS + 1];
  bool allocates_outputs, ranks_have_stopped;
  Call *next_idle;
};

typedef struct {
  Device *device;
  pthread_mutex_t idle_lock, state_lock;
  Call *idle; /* Finished calls, which keep their memory for later ones. */
} Model;

Model *open_instance(const char *weights_dir);
void close_instance(Model *model);
/* With no `outputs`, it allocates them and describes them in `results`. */
void call_instance(Model *model, const int64_t *dims, const void *const *inputs,
                   void *const *outputs, Tensor *results);
void describe_arguments(const int64_t *dims, Tensor *tensors);

/* A call has the model's variables to itself. It is null after a failure. */
Call *take_call(Model *model);
void return_call(Model *model, Call *call);

void initialise_variables(Call *call, WeightFile *weights);
/* In the model's order of axes. `data` may be on the host or on the device. */
void transfer_variable(Model *model, const char *name, void *data, bool is_write);

/* Gives every rank the variables of the first. */
void share_variables(Call *call);
/* Fails if any rank has failed, which would otherwise leave the others waiting for ever. */
void agree_with_ranks(Call *call);
