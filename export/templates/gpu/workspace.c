/* From launches to tasks. Every GPU has the same regions, and fetches a range when it reads it. */
#include <inttypes.h>
#include <stdlib.h>

#include "gpu.h"

/* One more region, for an aligned copy of a buffer that is not aligned, such as a loop's slice. */
enum { BOUNCE = REGIONS };
enum { BUFFER_ALIGNMENT = 16 };

typedef struct {
  int64_t code, index, extent;
} Status;

struct Workspace {
  Device *device;
  Queue queue;
  CoherenceMap coherence;
  char *bases[GPUS][REGIONS + 1];
  Block blocks[GPUS][REGIONS + 1];
  Status *statuses[GPUS];
  const char *checked_origins[CHECKS + 1];
  bool is_on_default_stream;
  int callers_gpu;
};

Workspace *new_workspace(Device *device, bool is_for_setup) {
  Workspace *workspace = zeroed(sizeof *workspace);
  if (!workspace) return NULL;
  const int previous = switch_to(0);
  workspace->device = device;
  workspace->is_on_default_stream = is_for_setup ? SETS_UP_ON_DEFAULT_STREAM : USES_DEFAULT_STREAM;
  open_queue(&workspace->queue, workspace->is_on_default_stream);
  for (int gpu = 0; gpu < GPUS; gpu++) {
    const gpuStream_t stream = workspace->queue.streams[gpu * STREAMS];
    switch_to(gpu);
    workspace->bases[gpu][STATE] = device->state[gpu];
    if (!CHECKS) continue;
    workspace->statuses[gpu] = allocate_on_gpu(CHECKS * sizeof(Status));
    CHECK(gpuMemsetAsync(workspace->statuses[gpu], 0, CHECKS * sizeof(Status), stream));
    CHECK(gpuStreamSynchronize(stream));
  }
  switch_to(previous);
  return workspace;
}

void free_workspace(Workspace *workspace) {
  close_queue(&workspace->queue);
  for (int gpu = 0; gpu < GPUS; gpu++) {
    for (int region = 0; region <= REGIONS; region++)
      free_buffer(workspace->blocks[gpu][region].address);
    free_buffer(workspace->statuses[gpu]);
  }
  free(workspace->coherence.pieces);
  free(workspace);
}

void begin_call(Workspace *workspace) {
  Queue *queue = &workspace->queue;
  workspace->callers_gpu = switch_to(0);
  workspace->coherence.count = 0;
  queue->has_committed = false;
  if (workspace->is_on_default_stream) return;
  /* The caller may have queued the inputs on the default stream. */
  CHECK(gpuEventRecord(queue->joins[0], NULL));
  CHECK(gpuStreamWaitEvent(queue->streams[0], queue->joins[0], 0));
}

static void reserve_on(Workspace *workspace, int gpu, int region, int64_t bytes) {
  Block *block = &workspace->blocks[gpu][region];
  if (bytes > block->bytes) {
    if (block->address) synchronize(&workspace->queue);
    free_buffer(block->address);
    switch_to(gpu);
    block->address = allocate_on_gpu(with_headroom(bytes));
    block->bytes = block->address ? with_headroom(bytes) : 0;
    switch_to(0);
  }
  workspace->bases[gpu][region] = block->address;
}

void reserve_region(Workspace *workspace, int region, int64_t bytes) {
  for (int gpu = 0; gpu < GPUS; gpu++) reserve_on(workspace, gpu, region, bytes);
}

void bind_region(Workspace *workspace, int region, void *address, int64_t bytes) {
  workspace->bases[0][region] = address;
  for (int gpu = 1; gpu < GPUS; gpu++) reserve_on(workspace, gpu, region, bytes);
  if (region < OUTPUT(0)) record_write(&workspace->coherence, (Span){region, 0, bytes}, 0);
}

static Operand locate(const Workspace *workspace, int gpu, Span span) {
  if (!span.bytes) return (Operand){0, 0};
  const char *address = span.region == WEIGHTS ? weight_on_gpu(workspace->device, gpu, span.offset)
                                               : workspace->bases[gpu][span.region] + span.offset;
  return (Operand){(int64_t)address, span.bytes};
}

static void add_copy(Workspace *workspace, int lane, int source_gpu, Operand from, Operand to) {
  const Task task = {&copy_info, "a copy", lane, .source_gpu = source_gpu};
  Operand *sides = from.bytes ? add_task(&workspace->queue, task) : NULL;
  if (sides) sides[0] = from, sides[1] = (Operand){to.value, from.bytes};
}

/* Brings the newest content of a span to a lane's GPU. */
static void fetch(Workspace *workspace, int lane, Span span) {
  const int gpu = gpu_of(lane);
  for (Piece *piece; (piece = find_missing(&workspace->coherence, span, gpu));) {
    const int holder = __builtin_ctzll(piece->holders);
    add_copy(workspace, lane, holder, locate(workspace, holder, piece->span),
             locate(workspace, gpu, piece->span));
    piece->holders |= UINT64_C(1) << gpu;
  }
}

/* A fill copies its one block, and then doubles what it has. */
static void enqueue_copy(Workspace *workspace, int lane, const Span *spans) {
  const int gpu = gpu_of(lane);
  const Operand whole = locate(workspace, gpu, spans[1]);
  add_copy(workspace, lane, gpu, locate(workspace, gpu, spans[0]), whole);
  for (int64_t done = spans[0].bytes; done < whole.bytes; done *= 2)
    add_copy(workspace, lane, gpu, (Operand){whole.value, min(done, whole.bytes - done)},
             (Operand){whole.value + done, 0});
}

static int64_t bounce_bytes(Operand buffer) {
  const int64_t units = (buffer.bytes + BUFFER_ALIGNMENT - 1) / BUFFER_ALIGNMENT;
  return buffer.value % BUFFER_ALIGNMENT ? units * BUFFER_ALIGNMENT : 0;
}

static int buffers_read(const Kernel *kernel) {
  return kernel->inputs + (kernel->reads_outputs ? kernel->outputs : 0);
}

static void enqueue_kernel(Workspace *workspace, int lane, const Launch *launch) {
  const Kernel *kernel = launch->kernel;
  const int gpu = gpu_of(lane), buffers = kernel->inputs + kernel->outputs;
  Operand placed[MAX_OPERANDS], given[MAX_OPERANDS];
  int64_t bounced = 0;
  for (int n = 0; n < buffers; n++) {
    given[n] = placed[n] = locate(workspace, gpu, launch->buffers[n]);
    bounced += bounce_bytes(placed[n]);
  }
  reserve_on(workspace, gpu, BOUNCE, bounced);
  for (int n = 0; n < buffers; n++) {
    if (!bounce_bytes(placed[n])) continue;
    bounced -= bounce_bytes(placed[n]);
    given[n] = locate(workspace, gpu, (Span){BOUNCE, bounced, placed[n].bytes});
    if (n < buffers_read(kernel)) add_copy(workspace, lane, gpu, placed[n], given[n]);
  }
  const Status *status = launch->check ? workspace->statuses[gpu] + launch->check - 1 : NULL;
  workspace->checked_origins[launch->check] = launch->origin;
  given[buffers] = (Operand){(int64_t)status, 0};
  for (int n = 0; n < kernel->extents; n++)
    given[buffers + 1 + n] = (Operand){launch->extents[n], 0};

  Task task = {kernel, launch->origin, .lane = lane, .shared_bytes = launch->shared_bytes};
  memcpy(task.grid, launch->grid, sizeof task.grid);
  Operand *operands = add_task(&workspace->queue, task);
  if (operands) memcpy(operands, given, (size_t)operands_of(kernel) * sizeof *given);
  for (int n = kernel->inputs; n < buffers; n++)
    if (bounce_bytes(placed[n])) add_copy(workspace, lane, gpu, given[n], placed[n]);
}

void enqueue(Workspace *workspace, const Launch *launch) {
  const Kernel *kernel = launch->kernel;
  const int lane = launch->gpu * STREAMS + launch->stream;
  const int64_t *grid = launch->grid;
  if (kernel != &copy_info && min(grid[0], min(grid[1], grid[2])) <= 0) return;
  if (max(grid[0], max(grid[1], grid[2])) > INT32_MAX)
    fail(BAD_INPUT, "%s: the dimensions need more blocks than a grid can have", launch->origin);
  if (launch->shared_bytes > kernel->shared_bytes)
    fail(BAD_INPUT,
         "%s: for these sizes its tiles need %" PRId64 " bytes of shared memory, and " GPU_NAME
         " allows %d: make the tiles smaller",
         launch->origin, launch->shared_bytes, kernel->shared_bytes);
  for (int n = 0; n < buffers_read(kernel); n++) fetch(workspace, lane, launch->buffers[n]);
  if (kernel == &copy_info)
    enqueue_copy(workspace, lane, launch->buffers);
  else
    enqueue_kernel(workspace, lane, launch);
  for (int n = 0; n < kernel->outputs; n++)
    record_write(&workspace->coherence, launch->buffers[kernel->inputs + n], launch->gpu);
}

/* Also after another failure, which must not leave a status for the next call to find. */
static void check_statuses(Workspace *workspace, int gpu) {
  const gpuStream_t stream = workspace->queue.streams[gpu * STREAMS];
  Status statuses[CHECKS + 1] = {{0, 0, 0}};
  const size_t bytes = CHECKS * sizeof(Status);
  switch_to(gpu);
  succeeded(
      gpuMemcpyAsync(statuses, workspace->statuses[gpu], bytes, gpuMemcpyDeviceToHost, stream),
      "gpuMemcpyAsync");
  succeeded(gpuStreamSynchronize(stream), "gpuStreamSynchronize");
  for (int n = 0; n < CHECKS; n++) {
    if (!statuses[n].code) continue;
    for (const Message *message = messages; message->code; message++)
      if (message->code == statuses[n].code) /* Only the first failure counts. */
        fail(BAD_INPUT, message->format, (long long)statuses[n].index,
             (long long)statuses[n].extent);
    fail(BAD_INPUT, "%s: index %" PRId64 " is out of range for an axis of %" PRId64,
         workspace->checked_origins[n + 1], statuses[n].index, statuses[n].extent);
    (void)gpuMemsetAsync(workspace->statuses[gpu], 0, bytes, stream);
    (void)gpuStreamSynchronize(stream);
    break;
  }
  switch_to(0);
}

static void finish(Workspace *workspace) {
  synchronize(&workspace->queue);
  for (int gpu = 0; CHECKS && gpu < GPUS; gpu++) check_statuses(workspace, gpu);
}

void commit_workspace(Workspace *workspace) {
  if (!CHECKS) return;
  finish(workspace);
  workspace->queue.has_committed = true;
}

void end_call(Workspace *workspace) {
  for (int n = 0; n < OUTPUTS; n++) fetch(workspace, 0, (Span){OUTPUT(n), 0, INT64_MAX});
  for (int gpu = 0; gpu < GPUS; gpu++)
    fetch(workspace, gpu * STREAMS, (Span){STATE, 0, STATE_BYTES});
  finish(workspace);
  switch_to(workspace->callers_gpu);
}

double time_launch(Workspace *workspace, const Launch *launch) {
  Queue *queue = &workspace->queue;
  gpuEvent_t start = NULL, end = NULL;
  float time = 0;
  CHECK(gpuEventCreate(&start));
  CHECK(gpuEventCreate(&end));
  enqueue(workspace, launch);
  CHECK(gpuEventRecord(start, queue->streams[0]));
  submit(queue);
  CHECK(gpuEventRecord(end, queue->streams[0]));
  finish(workspace);
  CHECK(gpuEventElapsedTime(&time, start, end));
  if (start) (void)gpuEventDestroy(start);
  if (end) (void)gpuEventDestroy(end);
  return time;
}

static void transfer(Workspace *workspace, void *to, const void *from, int64_t bytes,
                     enum gpuMemcpyKind kind) {
  submit(&workspace->queue);
  if (bytes) CHECK(gpuMemcpyAsync(to, from, (size_t)bytes, kind, workspace->queue.streams[0]));
  finish(workspace); /* A flag that a bad index has spoilt could keep a loop going for ever. */
}

void read_span(Workspace *workspace, Span span, void *to) {
  fetch(workspace, 0, span);
  transfer(workspace, to, (void *)locate(workspace, 0, span).value, span.bytes,
           gpuMemcpyDeviceToHost);
}

void write_span(Workspace *workspace, Span span, const void *from) {
  transfer(workspace, (void *)locate(workspace, 0, span).value, from, span.bytes,
           gpuMemcpyHostToDevice);
  record_write(&workspace->coherence, span, 0);
}
