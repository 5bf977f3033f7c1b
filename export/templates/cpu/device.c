/* The CPU: launches gather in a table, which the pool runs as one job. */
#include "device.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#include "pool.h"

#define HUGE_PAGE (INT64_C(2) << 20)
#define LINE_PAIR 128 /* CPUs fetch cache lines in pairs, so threads keep this far apart. */
#define INDEX_OUT_OF_RANGE 1
#define BROKEN_CHECK 3
#define TABLE_LAUNCHES 1024
#define TABLE_WORDS (16 * TABLE_LAUNCHES + 2 * MAX_OPERANDS)

KernelFunction lamina_pool_copy;
void check_cpu_features(void);

const Kernel copy_info = {"copy", lamina_pool_copy, .inputs = 1, .outputs = 1, .extents = 2};

typedef struct {
  char *address;
  int64_t bytes;
} Block;

struct Device {
  char *weights, *state;
  bool has_joined_pool;
};

struct Workspace {
  char *bases[REGIONS];
  Block arenas[REGIONS], scratch;
  int64_t scratch_stride;
  bool needs_workers;
  int step_count, launch_count, word_count;
  PoolStep steps[TABLE_LAUNCHES];
  PoolLaunch launches[TABLE_LAUNCHES];
  const char *origins[TABLE_LAUNCHES];
  int64_t words[TABLE_WORDS];
};

/* On huge pages where it can fill them. */
void *allocate_buffer(int64_t bytes) {
  const int64_t unit = bytes >= HUGE_PAGE / 2 ? HUGE_PAGE : LINE_PAIR;
  const size_t rounded = (size_t)((max(bytes, 1) + unit - 1) / unit * unit);
  void *data = aligned_alloc((size_t)unit, rounded);
  if (!data)
    fail(FAILED, "out of memory: cannot allocate %" PRId64 " bytes", bytes);
  else if (unit == HUGE_PAGE)
    madvise(data, rounded, MADV_HUGEPAGE);
  return data;
}

void free_buffer(void *data) { free(data); }

void copy_memory(void *to, const void *from, int64_t bytes) { memcpy(to, from, (size_t)bytes); }

static char *grown(Block *block, int64_t bytes) {
  if (bytes > block->bytes) {
    free_buffer(block->address);
    block->address = allocate_buffer(with_headroom(bytes));
    block->bytes = block->address ? with_headroom(bytes) : 0;
  }
  return block->address;
}

Device *open_device(WeightFile *weights) {
  check_cpu_features();
  Device *device = failed() ? NULL : zeroed(sizeof *device);
  if (!device) return NULL;
  device->has_joined_pool = join_pool();
  device->weights = allocate_buffer(WEIGHT_BYTES);
  device->state = allocate_buffer(STATE_BYTES);
  read_weights(weights, 0, WEIGHT_BYTES, device->weights);
  if (!failed()) memset(device->state, 0, STATE_BYTES);
  return device;
}

void close_device(Device *device) {
  if (device->has_joined_pool) leave_pool();
  free_buffer(device->weights);
  free_buffer(device->state);
  free(device);
}

void *weight_address(Device *device, int64_t offset) { return device->weights + offset; }

Workspace *new_workspace(Device *device, bool is_for_setup) {
  (void)is_for_setup;
  Workspace *workspace = zeroed(sizeof *workspace);
  if (!workspace) return NULL;
  workspace->bases[WEIGHTS] = device->weights;
  workspace->bases[STATE] = device->state;
  return workspace;
}

void free_workspace(Workspace *workspace) {
  for (int region = 0; region < REGIONS; region++) free_buffer(workspace->arenas[region].address);
  free_buffer(workspace->scratch.address);
  free(workspace);
}

void begin_call(Workspace *workspace) {
  workspace->step_count = workspace->launch_count = workspace->word_count = 0;
  workspace->scratch_stride = LINE_PAIR;
  workspace->needs_workers = false;
}

void bind_region(Workspace *workspace, int region, void *address, int64_t bytes) {
  (void)bytes;
  workspace->bases[region] = address;
}

void reserve_region(Workspace *workspace, int region, int64_t bytes) {
  workspace->bases[region] = grown(&workspace->arenas[region], bytes);
}

static void report(const Workspace *workspace, const Job *job) {
  const char *origin = workspace->origins[job->failed_launch - workspace->launches];
  if (job->status == INDEX_OUT_OF_RANGE)
    fail(BAD_INPUT, "%s: index %" PRId64 " is out of range for an axis of %" PRId64, origin,
         job->details[0], job->details[1]);
  else if (job->status == BROKEN_CHECK)
    fail(BAD_INPUT, (const char *)(intptr_t)job->details[2], (long long)job->details[0],
         (long long)job->details[1]);
  else
    fail(FAILED, "%s: the kernel failed with status %" PRId64, origin, job->status);
}

static void run_table(Workspace *workspace) {
  if (workspace->step_count && !failed()) {
    Job job = {
        .first_step = workspace->steps,
        .end_step = workspace->steps + workspace->step_count,
        .bases = workspace->bases,
        .scratch = grown(&workspace->scratch, workspace->scratch_stride * pool_threads()),
        .scratch_stride = workspace->scratch_stride,
    };
    run_job(&job, workspace->needs_workers);
    if (job.status) report(workspace, &job);
  }
  begin_call(workspace);
}

void end_call(Workspace *workspace) { run_table(workspace); }

/* A job stops at its first failure anyway. */
void commit_workspace(Workspace *workspace) { (void)workspace; }

void enqueue(Workspace *workspace, const Launch *launch) {
  const Kernel *kernel = launch->kernel;
  const int buffers = kernel->inputs + kernel->outputs, words = 2 * buffers + kernel->extents;
  if (workspace->launch_count == TABLE_LAUNCHES || workspace->word_count + words > TABLE_WORDS ||
      (!SINKS && !launch->beside_last))
    run_table(workspace);

  int64_t *operands = workspace->words + workspace->word_count, *extents = operands + 2 * buffers;
  workspace->word_count += words;
  for (int n = 0; n < buffers; n++) {
    operands[2 * n] = launch->buffers[n].region;
    operands[2 * n + 1] = launch->buffers[n].offset;
  }
  for (int n = 0; n < kernel->extents; n++) extents[n] = launch->extents[n];

  PoolLaunch *entry = &workspace->launches[workspace->launch_count];
  *entry = (PoolLaunch){kernel->function, launch->tasks, buffers, operands, extents};
  workspace->origins[workspace->launch_count++] = launch->origin;
  if (!launch->beside_last || !workspace->step_count)
    workspace->steps[workspace->step_count++] = (PoolStep){entry, 0, 0};
  PoolStep *step = &workspace->steps[workspace->step_count - 1];
  step->tasks += launch->tasks;
  workspace->needs_workers |= step->tasks > 1 || launch->forks;
  const int64_t scratch = (launch->scratch_bytes + LINE_PAIR - 1) / LINE_PAIR * LINE_PAIR;
  workspace->scratch_stride = max(workspace->scratch_stride, scratch);
}

double time_launch(Workspace *workspace, const Launch *launch) {
  struct timespec start, end;
  enqueue(workspace, launch);
  clock_gettime(CLOCK_MONOTONIC, &start);
  run_table(workspace);
  clock_gettime(CLOCK_MONOTONIC, &end);
  return (double)(end.tv_sec - start.tv_sec) * 1e3 + (double)(end.tv_nsec - start.tv_nsec) / 1e6;
}

void read_span(Workspace *workspace, Span span, void *to) {
  run_table(workspace);
  if (span.bytes) copy_memory(to, workspace->bases[span.region] + span.offset, span.bytes);
}

void write_span(Workspace *workspace, Span span, const void *from) {
  run_table(workspace);
  if (span.bytes) copy_memory(workspace->bases[span.region] + span.offset, from, span.bytes);
}
