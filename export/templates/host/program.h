/* What program.c defines, and the words that it is written in. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "config.h"
#include "elements.h"
#include "errors.h"

/* The blocks of memory that buffers lie in. Further arenas follow the outputs. */
enum { WEIGHTS, STATE, ARENA, FIRST_ARGUMENT };
#define INPUT(n) (FIRST_ARGUMENT + (n))
#define OUTPUT(n) (FIRST_ARGUMENT + INPUTS + (n))

typedef struct {
  int64_t region, offset, bytes;
} Span;

typedef struct {
  const char *name;
  KernelFunction *function;
  int inputs, outputs, extents;
  const Type *output_types;
  int block[3], shared_bytes; /* On a GPU. A launch may need fewer bytes. */
  bool reads_outputs;
} Kernel;

typedef struct {
  const Kernel *kernel;
  const char *origin;  /* The nodes of the model that it computes. */
  const Span *buffers; /* The inputs, and then the outputs. */
  const int64_t *extents;
  /* On the CPU: */
  int64_t tasks, scratch_bytes;
  bool beside_last; /* Whether it may run at once with the launch before it. */
  bool forks;       /* Whether its one task runs parallel loops. */
  /* On a GPU: */
  int64_t grid[3], shared_bytes;
  int gpu, stream;
  int check; /* From 1, where it reports an index that is out of range. */
} Launch;

/* What a loop kernel on a GPU may report. */
typedef struct {
  int64_t code;
  const char *format;
} Message;

/* An input or an output. */
typedef struct {
  const char *name;
  Type type;
  int rank;
  bool has_default;
  int64_t default_offset; /* In the weights. */
} Argument;

/* A tensor that lasts from call to call, such as a weight in training. */
typedef struct {
  const char *name;
  Type type;
  int rank;
  int64_t shape[MAX_RANK];
  int axes[MAX_RANK]; /* The model's axis that each stored axis is. */
  Span span;
  bool has_initial; /* If not, it starts as zeros. */
  int64_t initial_offset; /* In the weight file. */
} Variable;

/* The weights that a GPU reads. */
typedef struct {
  int gpu;
  int64_t start, end;
} WeightRange;

typedef struct Call Call;

/* Each table has one more entry than its count in config.h, since C has no empty arrays. */
extern const char *const dim_names[DIMS + 1];
extern const Argument arguments[INPUTS + OUTPUTS + 1];
extern const Variable variables[VARIABLES + 1];
extern const Kernel *const kernels[KERNELS + 1];
extern const WeightRange weight_ranges[WEIGHT_RANGES + 1];
extern const Message messages[MESSAGES + 1];

/* Checks `dims`, and gives the shapes of the inputs and then the outputs. */
void find_shapes(const int64_t *dims, Tensor *tensors);
void set_up_program(Call *call);
void run_program(Call *call, const int64_t *dims);

#define BUFFERS(...) .buffers = (const Span[]){__VA_ARGS__}
#define EXTENTS(...) .extents = (const int64_t[]){__VA_ARGS__}
#define SHAPE(...) (const int64_t[MAX_RANK]){__VA_ARGS__}
#define SPAN(...) (Span){__VA_ARGS__}
#define DIMENSION(name, value) __attribute__((unused)) const int64_t name = value
#define FROM_DATA INT64_MIN /* An extent that only a run can tell. */
/* The block lets the compiler use one stack slot for every launch. */
#define LAUNCH(which, ...) \
  do launch(call, &(const Launch){.kernel = &which##_info, .origin = __VA_ARGS__}); while (0)

/* Copies its first buffer to its second, repeating it if it is the shorter. */
extern const Kernel copy_info;

void set_shape(Tensor *tensors, int argument, const int64_t *shape);
/* `bytes` bounds every size that follows from the dimensions, so that none can overflow. */
void require_addressable(double bytes);
void reserve_arena(Call *call, int region, int64_t bytes);
void place_output(Call *call, int output, const int64_t *shape);
void launch(Call *call, const Launch *launch);
void average_over_ranks(Call *call, Span span, Type type);
/* The launches after it write the variables, and so run only if none before it has failed. */
void commit(Call *call);
/* These wait for the launches so far. */
bool read_flag(Call *call, Span span);
int64_t read_extent(Call *call, Span span, const char *origin);

static inline int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }

/* A divisor is zero only for an empty tensor, where any value will do. */
static inline int64_t floordiv(int64_t x, int64_t divisor) {
  divisor = max(divisor, 1);
  return x / divisor - (x % divisor < 0);
}

static inline int64_t mod(int64_t x, int64_t divisor) {
  return x - floordiv(x, divisor) * max(divisor, 1);
}
