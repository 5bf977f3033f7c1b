/* The model's plan: its launches, in order. A buffer is {region, offset, bytes}. */
#include "runtime/program.h"

@kernels@

@tables@

void find_shapes(const int64_t *dims, Tensor *tensors) {
@shapes@
}

void set_up_program(Call *call) {
@setup@
}

void run_program(Call *call, const int64_t *dims) {
@steps@
}
