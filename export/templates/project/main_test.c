/* Runs the model on inputs of ones, prints the start of each output, and times it.
 *
 *     ./main_test [--steps=N] [--weights=FOLDER] [DIMENSION=SIZE ...]
 */
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "@name@.h"
#include "runtime/test_memory.h"
#include "runtime/elements.h"

enum { INPUTS = @NAME@_INPUTS, OUTPUTS = @NAME@_OUTPUTS, WARM_UP_STEPS = @warm_up@, SHOWN = 10 };
typedef @name@_tensor Tensor;

static const char *const dim_names[] = {@dim_names@};
static const bool has_default[] = {@has_default@};
static int64_t dims[@NAME@_DIMS + 1], steps = @steps@;
static const char *weights_dir;

static void require(bool holds, const char *message) {
  if (holds) return;
  fprintf(stderr, "error: %s\n", message);
  exit(1);
}

static void check(int status) { require(status == @NAME@_OK, @name@_error()); }

static bool parse_number(const char *word, const char *name, int64_t least, int64_t *value) {
  const size_t length = strlen(name);
  if (strncmp(word, name, length) != 0 || word[length] != '=' || !word[length + 1]) return false;
  char *end;
  *value = strtoll(word + length + 1, &end, 10);
  return !*end && *value >= least;
}

static void parse_arguments(char **words) {
  for (int n = 0; dim_names[n]; n++) dims[n] = 1;
  for (; *words; words++) {
    bool is_known = strncmp(*words, "--weights=", strlen("--weights=")) == 0;
    if (is_known) weights_dir = strchr(*words, '=') + 1;
    is_known |= parse_number(*words, "--steps", 1, &steps);
    for (int n = 0; dim_names[n]; n++) is_known |= parse_number(*words, dim_names[n], 0, &dims[n]);
    if (is_known) continue;
    fprintf(stderr, "error: cannot use '%s'\n", *words);
    fprintf(stderr, "usage: main_test [--steps=N] [--weights=FOLDER]");
    for (int n = 0; dim_names[n]; n++) fprintf(stderr, " [%s=N]", dim_names[n]);
    fprintf(stderr, "\n");
    exit(2);
  }
}

static void *ones(const Tensor *tensor) {
  const Type type = type_named(tensor->dtype);
  char *host = malloc((size_t)tensor->bytes + 1);
  require(host, "out of memory");
  for (int64_t at = 0; at < tensor->bytes; at += types[type].bytes)
    memcpy(host + at, &types[type].one, (size_t)types[type].bytes);
  void *data = upload(host, (size_t)tensor->bytes);
  require(data, "cannot allocate an input");
  free(host);
  return data;
}

static void print_start(const Tensor *tensor) {
  const Type type = type_named(tensor->dtype);
  const int64_t count = tensor->bytes / types[type].bytes, shown = count < SHOWN ? count : SHOWN;
  void *start = calloc(SHOWN, sizeof(double));
  require(start, "out of memory");
  download(start, tensor->data, (size_t)(shown * types[type].bytes));
  printf("%s: %s[", tensor->name, tensor->dtype);
  for (int axis = 0; axis < tensor->rank; axis++)
    printf("%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
  printf("]\n ");
  for (int64_t n = 0; n < shown; n++) printf(" %.9g", element_at(start, type, n));
  printf(shown < count ? " ...\n" : "\n");
  free(start);
}

static double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

int main(int count, char **words) {
  parse_arguments(words + (count > 0));
  @name@_model *model = @name@_create(weights_dir);
  require(model, @name@_error());

  Tensor described[INPUTS + 1], results[OUTPUTS + 1];
  const void *inputs[INPUTS + 1] = {NULL};
  void *outputs[OUTPUTS + 1] = {NULL};
  check(@name@_describe(dims, described, results));
  for (int n = 0; n < INPUTS; n++) inputs[n] = has_default[n] ? NULL : ones(&described[n]);
  bool sizes_vary = false;
  for (int n = 0; n < OUTPUTS; n++) sizes_vary |= results[n].bytes < 0;

  double least = INFINITY, most = 0, total = 0;
  for (int64_t step = -WARM_UP_STEPS; step < steps; step++) {
    const bool is_first = step == -WARM_UP_STEPS, allocates = is_first || sizes_vary;
    for (int n = 0; n < OUTPUTS && allocates; n++) @name@_release(outputs[n]);
    const double start = milliseconds();
    check(allocates ? @name@_run_allocating(model, dims, inputs, results)
                    : @name@_run(model, dims, inputs, outputs));
    const double time = milliseconds() - start;
    if (step >= 0) least = fmin(least, time), most = fmax(most, time), total += time;
    for (int n = 0; n < OUTPUTS; n++) outputs[n] = results[n].data;
    for (int n = 0; n < OUTPUTS && is_first; n++) print_start(&results[n]);
  }

  for (int n = 0; n < INPUTS; n++) discard((void *)inputs[n]);
  for (int n = 0; n < OUTPUTS; n++) @name@_release(outputs[n]);
  @name@_destroy(model);
  printf("Summary: [min, max, mean] = [%f, %f, %f] ms\n", least, most, total / (double)steps);
  return 0;
}
