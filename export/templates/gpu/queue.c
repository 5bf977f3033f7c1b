/* Runs tasks on streams, or as a graph.
 *
 * What a task waits for follows from the bytes that it reads and writes, so it holds however the
 * arena is shared.
 */
#include <stdlib.h>

#include "gpu.h"

void open_queue(Queue *queue, bool on_default_stream) {
  queue->pending.tasks = zeroed(BATCH_TASKS * sizeof(Task));
  for (int n = 0; n < 2; n++) queue->previous[n].batch.tasks = zeroed(BATCH_TASKS * sizeof(Task));
  for (int lane = LANES - 1; lane >= 0; lane--) {
    switch_to(gpu_of(lane));
    if (lane || !on_default_stream)
      CHECK(gpuStreamCreateWithFlags(&queue->streams[lane], gpuStreamNonBlocking));
    CHECK(gpuEventCreateWithFlags(&queue->joins[lane], gpuEventDisableTiming));
  }
}

static void drop_graph(Submitted *previous) {
  if (previous->graph) (void)gpuGraphExecDestroy(previous->graph);
  previous->graph = NULL;
}

static void free_batch(Batch *batch) {
  free(batch->tasks);
  free(batch->operands);
}

void close_queue(Queue *queue) {
  for (int n = 0; n < 2; n++) {
    drop_graph(&queue->previous[n]);
    free_batch(&queue->previous[n].batch);
  }
  for (int lane = 0; lane < LANES; lane++) {
    if (queue->streams[lane]) (void)gpuStreamDestroy(queue->streams[lane]);
    if (queue->joins[lane]) (void)gpuEventDestroy(queue->joins[lane]);
  }
  for (int gpu = 0; gpu < GPUS; gpu++)
    for (int n = 0; n < BATCH_TASKS; n++)
      if (queue->events[gpu][n]) (void)gpuEventDestroy(queue->events[gpu][n]);
  free_batch(&queue->pending);
}

Operand *add_task(Queue *queue, Task task) {
  Batch *batch = &queue->pending;
  if (batch->task_count == BATCH_TASKS) submit(queue);
  const int64_t end = batch->operand_count + operands_of(task.kernel);
  if (end > batch->operand_capacity) {
    Operand *operands = resized(batch->operands, 2 * (size_t)end * sizeof *operands);
    if (operands) batch->operands = operands, batch->operand_capacity = 2 * end;
  }
  if (failed()) return NULL;
  task.first_operand = batch->operand_count;
  batch->operand_count = end;
  batch->tasks[batch->task_count++] = task;
  return batch->operands + task.first_operand;
}

/* Whether one writes what the other reads or writes. */
static bool conflict(const Batch *batch, const Task *a, const Task *b) {
  const Operand *of_a = batch->operands + a->first_operand,
                *of_b = batch->operands + b->first_operand;
  for (int i = 0; i < a->kernel->inputs + a->kernel->outputs; i++) {
    const int first = i < a->kernel->inputs ? b->kernel->inputs : 0;
    for (int j = first; j < b->kernel->inputs + b->kernel->outputs; j++)
      if (max(of_a[i].value, of_b[j].value) <
          min(of_a[i].value + of_a[i].bytes, of_b[j].value + of_b[j].bytes))
        return true;
  }
  return false;
}

static void find_waits(Queue *queue, const Batch *batch, bool *is_awaited) {
  int16_t awaited[LANES][LANES];
  memset(awaited, -1, sizeof awaited);
  for (int n = 0; n < batch->task_count; n++) {
    const Task *task = &batch->tasks[n];
    memset(queue->after[n], -1, sizeof queue->after[n]);
    is_awaited[n] = false;
    for (int earlier = n - 1; LANES > 1 && earlier >= 0; earlier--) {
      const Task *other = &batch->tasks[earlier];
      int16_t *latest = &awaited[task->lane][other->lane];
      if (other->lane == task->lane || earlier <= *latest || !conflict(batch, task, other))
        continue;
      *latest = queue->after[n][other->lane] = (int16_t)earlier;
      is_awaited[earlier] = true;
    }
  }
}

static struct gpuKernelNodeParams kernel_parameters(const Batch *batch, const Task *task,
                                                    void **pointers) {
  const Kernel *kernel = task->kernel;
  for (int n = 0; n < operands_of(kernel); n++)
    pointers[n] = &batch->operands[task->first_operand + n].value;
  return (struct gpuKernelNodeParams){
      .func = (void *)kernel->function(),
      .gridDim = {(unsigned)task->grid[0], (unsigned)task->grid[1], (unsigned)task->grid[2]},
      .blockDim = {kernel->block[0], kernel->block[1], kernel->block[2]},
      .sharedMemBytes = (unsigned)task->shared_bytes,
      .kernelParams = pointers,
  };
}

static void start_task(const Batch *batch, const Task *task, gpuStream_t stream) {
  if (task->kernel != &copy_info) {
    void *pointers[MAX_OPERANDS];
    const struct gpuKernelNodeParams launch = kernel_parameters(batch, task, pointers);
    const gpuError_t status = gpuLaunchKernel(launch.func, launch.gridDim, launch.blockDim,
                                              pointers, launch.sharedMemBytes, stream);
    if (status != gpuSuccess)
      fail(FAILED, "%s: cannot launch its kernel, which was compiled for " GPU_NAME ": %s",
           task->origin, gpuGetErrorString(gpuGetLastError()));
    return;
  }
  const Operand *sides = batch->operands + task->first_operand;
  void *from = (void *)sides[0].value, *to = (void *)sides[1].value;
  const int gpu = gpu_of(task->lane);
  if (task->source_gpu == gpu)
    CHECK(gpuMemcpyAsync(to, from, (size_t)sides[0].bytes, gpuMemcpyDeviceToDevice, stream));
  else
    CHECK(gpuMemcpyPeerAsync(to, gpu, from, (int)task->source_gpu, (size_t)sides[0].bytes, stream));
}

static void order_lanes(Queue *queue, int first, int second) {
  switch_to(gpu_of(first));
  CHECK(gpuEventRecord(queue->joins[first], queue->streams[first]));
  switch_to(gpu_of(second));
  CHECK(gpuStreamWaitEvent(queue->streams[second], queue->joins[first], 0));
}

static void run_on_streams(Queue *queue, const Batch *batch) {
  bool is_awaited[BATCH_TASKS];
  find_waits(queue, batch, is_awaited);
  for (int lane = 1; lane < LANES; lane++) order_lanes(queue, 0, lane);
  for (int n = 0; n < batch->task_count && !failed(); n++) {
    const Task *task = &batch->tasks[n];
    const gpuStream_t stream = queue->streams[task->lane];
    gpuEvent_t *done = &queue->events[gpu_of(task->lane)][n];
    if (GPUS > 1) switch_to(gpu_of(task->lane));
    for (int lane = 0; lane < LANES; lane++)
      if (queue->after[n][lane] >= 0)
        CHECK(gpuStreamWaitEvent(stream, queue->events[gpu_of(lane)][queue->after[n][lane]], 0));
    if (!failed()) start_task(batch, task, stream);
    if (is_awaited[n] && !*done) CHECK(gpuEventCreateWithFlags(done, gpuEventDisableTiming));
    if (is_awaited[n]) CHECK(gpuEventRecord(*done, stream));
  }
  for (int lane = 1; lane < LANES; lane++) order_lanes(queue, lane, 0);
}

static void build_graph(Queue *queue, const Batch *batch, gpuGraphExec_t *built) {
  bool is_awaited[BATCH_TASKS];
  gpuGraphNode_t nodes[BATCH_TASKS], last[LANES] = {NULL};
  gpuGraph_t graph;
  find_waits(queue, batch, is_awaited);
  if (!CHECK(gpuGraphCreate(&graph, 0))) return;
  for (int n = 0; n < batch->task_count && !failed(); n++) {
    const Task *task = &batch->tasks[n];
    const Operand *sides = batch->operands + task->first_operand;
    gpuGraphNode_t earlier[LANES];
    size_t count = 0;
    if (last[task->lane]) earlier[count++] = last[task->lane];
    for (int lane = 0; lane < LANES; lane++)
      if (queue->after[n][lane] >= 0) earlier[count++] = nodes[queue->after[n][lane]];
    if (task->kernel == &copy_info) {
      CHECK(gpuGraphAddMemcpyNode1D(&nodes[n], graph, earlier, count, (void *)sides[1].value,
                                    (void *)sides[0].value, (size_t)sides[0].bytes,
                                    gpuMemcpyDeviceToDevice));
    } else {
      void *pointers[MAX_OPERANDS];
      const struct gpuKernelNodeParams parameters = kernel_parameters(batch, task, pointers);
      CHECK(gpuGraphAddKernelNode(&nodes[n], graph, earlier, count, &parameters));
    }
    last[task->lane] = nodes[n];
  }
  CHECK(gpuGraphInstantiateWithFlags(built, graph, 0));
  (void)gpuGraphDestroy(graph);
}

static bool are_equal(const Batch *a, const Batch *b) {
  return a->task_count == b->task_count &&
         memcmp(a->tasks, b->tasks, (size_t)a->task_count * sizeof(Task)) == 0 &&
         memcmp(a->operands, b->operands, (size_t)a->operand_count * sizeof(Operand)) == 0;
}

/* A graph pays only if it is used again, so it is built when a batch repeats the one before. */
void submit(Queue *queue) {
  const Batch batch = queue->pending;
  Submitted *previous = &queue->previous[queue->has_committed];
  if (batch.task_count && !failed()) {
    if (SINKS && GPUS == 1 && are_equal(&batch, &previous->batch)) {
      if (!previous->graph) build_graph(queue, &batch, &previous->graph);
      CHECK(gpuGraphLaunch(previous->graph, queue->streams[0]));
    } else {
      drop_graph(previous);
      run_on_streams(queue, &batch);
      queue->pending = previous->batch;
      previous->batch = batch;
    }
  }
  queue->pending.task_count = queue->pending.operand_count = 0;
}

void synchronize(Queue *queue) {
  submit(queue);
  if (CHECK(gpuStreamSynchronize(queue->streams[0]))) return;
  /* What was launched must end before its memory is freed or reused. */
  for (int lane = 0; lane < LANES; lane++) (void)gpuStreamSynchronize(queue->streams[lane]);
}
