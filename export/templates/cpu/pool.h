/* The threads that run kernels. pool.ll is what they do, and declares these records. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "config.h"

typedef struct {
  KernelFunction *kernel;
  int64_t tasks, operand_count;
  const int64_t *operands; /* A region and an offset for each. */
  const int64_t *extents;
} PoolLaunch;

typedef struct {
  const PoolLaunch *first_launch;
  int64_t tasks, flops;
} PoolStep;

typedef struct {
  const PoolStep *first_step, *end_step;
  char **bases;
  char *scratch;
  int64_t scratch_stride, status;
  const PoolLaunch *failed_launch;
  int64_t details[3];
  const PoolStep *end_of_pauses, *next_step; /* Null, since only Python's calls pause. */
  int64_t slice[2], clock[2], sharing[4];
} Job;

/* The library's models share one pool, which lasts as long as any has joined it. */
bool join_pool(void);
void leave_pool(void);
int pool_threads(void);
void run_job(Job *job, bool needs_workers);
