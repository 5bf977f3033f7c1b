/* What runtime/ needs to know of this model. */
#pragma once

#include "../@name@.h"

/* These may be edited. */
@settings@

/* These follow from the model. */
@facts@
#define NAME_OF_LIBRARY "@name@"
#define INPUTS @NAME@_INPUTS
#define OUTPUTS @NAME@_OUTPUTS
#define DIMS @NAME@_DIMS
#define MAX_RANK @NAME@_MAX_RANK
#define BAD_INPUT @NAME@_BAD_INPUT
#define FAILED @NAME@_FAILED

typedef @name@_tensor Tensor;
typedef @kernel_function@;
