/* What the parts of the GPU's runtime share. */
#pragma once

#include <@api_header@>

#include "device.h"

/* A lane is a stream of a GPU. The first is the main one, on which a call starts and ends. */
enum { LANES = GPUS * STREAMS };
static inline int gpu_of(int64_t lane) { return (int)(lane / STREAMS); }

/* Nothing is called after a failure, but for what releases resources. */
#define CHECK(call) (failed() ? false : succeeded(call, #call))
bool succeeded(gpuError_t status, const char *what);

/* A kernel's parameter, with the bytes that it points to if it is a buffer. */
typedef struct {
  int64_t value, bytes;
} Operand;

/* A kernel or a copy. It has no padding, so that memcmp can compare two. */
typedef struct {
  const Kernel *kernel;
  const char *origin;
  int64_t lane, grid[3], shared_bytes;
  int64_t source_gpu; /* Of a copy. */
  int64_t first_operand;
} Task;

/* Starts when the main lane is ready. The main lane goes on when all of it is done. */
typedef struct {
  Task *tasks;
  Operand *operands;
  int64_t task_count, operand_count, operand_capacity;
} Batch;

typedef struct {
  Batch batch;
  gpuGraphExec_t graph; /* Once the batch has been repeated. */
} Submitted;

enum { BATCH_TASKS = 2048 };

typedef struct {
  gpuStream_t streams[LANES];
  gpuEvent_t joins[LANES];
  gpuEvent_t events[GPUS][BATCH_TASKS];
  Batch pending;
  Submitted previous[2]; /* Before a call's commit, and after it. */
  bool has_committed;
  /* For each task and other lane, the task there that it waits for, or -1. */
  int16_t after[BATCH_TASKS][LANES];
} Queue;

void open_queue(Queue *queue, bool on_default_stream);
void close_queue(Queue *queue);
/* Returns the task's operands, for the caller to fill in, or null after a failure. */
Operand *add_task(Queue *queue, Task task);
void submit(Queue *queue);
/* Submits, and waits. After a failure it drops what is pending, and waits for the rest. */
void synchronize(Queue *queue);

static inline int operands_of(const Kernel *kernel) {
  return kernel->inputs + kernel->outputs + (kernel == &copy_info ? 0 : 1 + kernel->extents);
}

/* A range whose newest content only some GPUs hold. */
typedef struct {
  Span span;
  uint64_t holders;
} Piece;
_Static_assert(GPUS <= 64, "a piece has one bit for each GPU");

typedef struct {
  Piece *pieces;
  int64_t count, capacity;
} CoherenceMap;

void record_write(CoherenceMap *coherence, Span span, int gpu);
/* A piece of `span` that `gpu` lacks, or null. */
Piece *find_missing(CoherenceMap *coherence, Span span, int gpu);

typedef struct {
  char *address;
  int64_t bytes;
} Block;

struct Device {
  char *weights[WEIGHT_RANGES + 1];
  char *state[GPUS];
};

/* On the current GPU. */
void *allocate_on_gpu(int64_t bytes);
char *weight_on_gpu(const Device *device, int gpu, int64_t offset);
/* Makes a GPU current, and returns the one that was. */
int switch_to(int gpu);
