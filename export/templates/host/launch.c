/* The statements of program.c that reach the device, and the reports that they may print. */
#include <inttypes.h>
#include <stdlib.h>

#include "model.h"

static void print_summary(const Launch *launch, int output, const void *data, int64_t count) {
  const Type type = launch->kernel->output_types[output];
  double least = INFINITY, most = -INFINITY, sum = 0;
  int64_t finite = 0;
  for (int64_t n = 0; n < count; n++) {
    const double value = element_at(data, type, n);
    if (!isfinite(value)) continue;
    least = fmin(least, value), most = fmax(most, value), sum += value, finite++;
  }
  flockfile(stdout);
  printf("[debug] %s, %s, output %d: %" PRId64 " x %s", launch->kernel->name, launch->origin,
         output, count, types[type].name);
  if (finite) printf(", min %g, max %g, mean %g", least, most, sum / (double)finite);
  if (finite < count) printf(", NOT FINITE: %" PRId64, count - finite);
  printf("\n");
  funlockfile(stdout);
}

static void summarise_outputs(Call *call, const Launch *launch) {
  const Kernel *kernel = launch->kernel;
  for (int output = 0; output < kernel->outputs && !failed(); output++) {
    const Span span = launch->buffers[kernel->inputs + output];
    void *data = zeroed((size_t)span.bytes);
    if (data) read_span(call->workspace, span, data);
    if (!failed())
      print_summary(launch, output, data, span.bytes / types[kernel->output_types[output]].bytes);
    free(data);
  }
}

void launch(Call *call, const Launch *launch) {
  if (failed()) return;
  if (PRINTS_TIMES) {
    const double time = time_launch(call->workspace, launch);
    if (!failed()) printf("[timing] %s, %s: %.4f ms\n", launch->kernel->name, launch->origin, time);
  } else {
    enqueue(call->workspace, launch);
  }
  if (PRINTS_SUMMARIES && launch->kernel != &copy_info) summarise_outputs(call, launch);
}

void reserve_arena(Call *call, int region, int64_t bytes) {
  if (!failed()) reserve_region(call->workspace, region, bytes);
}

void commit(Call *call) {
  if (!failed()) commit_workspace(call->workspace);
}

bool read_flag(Call *call, Span span) {
  uint8_t flag = 0;
  if (!failed()) read_span(call->workspace, span, &flag);
  return !failed() && flag;
}

int64_t read_extent(Call *call, Span span, const char *origin) {
  int64_t extent = 0;
  if (!failed()) read_span(call->workspace, span, &extent);
  if (extent < 0) fail(BAD_INPUT, "%s: a size cannot be negative, got %" PRId64, origin, extent);
  return failed() ? 0 : extent;
}
