/* Each rank trains on inputs of its own. Then the last one fails, and the others must hear of it. */
#include <mpi.h>
#include <stdio.h>

#include "rt.h"

int main(void) {
  int rank;
  float weight[3] = {0}, loss;
  rt_model *model = rt_create(NULL);
  if (!model) return puts(rt_error());
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const float x[3] = {1 + 2.0f * rank, 0, 4.0f * rank};
  const void *inputs[] = {x};
  void *outputs[] = {&loss};
  if (rt_run(model, NULL, inputs, outputs) || rt_get_variable(model, "w", weight))
    return puts(rt_error());
  inputs[0] = rank ? NULL : x;
  rt_run(model, NULL, inputs, outputs);
  printf("rank %d: %g %g %g; %s\n", rank, weight[0], weight[1], weight[2], rt_error());
  rt_destroy(model);
  return 0;
}
