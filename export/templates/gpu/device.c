/* What a model keeps on its GPUs between calls: its weights and its state. */
#include <inttypes.h>
#include <stdlib.h>

#include "gpu.h"

#define UPLOAD_BYTES (INT64_C(16) << 20)

const Kernel copy_info = {"copy", NULL, .inputs = 1, .outputs = 1};

bool succeeded(gpuError_t status, const char *what) {
  if (status == gpuSuccess) return true;
  (void)gpuGetLastError(); /* Or the program's next check would find it. */
  fail(FAILED, "%.*s failed: %s", (int)strcspn(what, "("), what, gpuGetErrorString(status));
  return false;
}

int switch_to(int gpu) {
  int current = gpu;
  if (succeeded(gpuGetDevice(&current), "gpuGetDevice") && current != gpu)
    succeeded(gpuSetDevice(gpu), "gpuSetDevice");
  return current;
}

void *allocate_on_gpu(int64_t bytes) {
  void *data = NULL;
  if (failed() || gpuMalloc(&data, (size_t)max(bytes, 1)) == gpuSuccess) return data;
  fail(FAILED, "cannot allocate %" PRId64 " bytes on the GPU: %s", bytes,
       gpuGetErrorString(gpuGetLastError()));
  return NULL;
}

void *allocate_buffer(int64_t bytes) {
  const int previous = switch_to(0);
  void *data = allocate_on_gpu(bytes);
  switch_to(previous);
  return data;
}

void free_buffer(void *data) {
  if (data) (void)gpuFree(data);
}

void copy_memory(void *to, const void *from, int64_t bytes) {
  CHECK(gpuMemcpy(to, from, (size_t)bytes, gpuMemcpyDefault));
  CHECK(gpuStreamSynchronize(NULL));
}

static void require_gpus(void) {
  int count = 0;
  const gpuError_t status = gpuGetDeviceCount(&count);
  if (status != gpuSuccess)
    fail(FAILED, "no GPU can be used: %s", gpuGetErrorString(status));
  else if (count < GPUS)
    fail(FAILED, "the model was compiled for %d GPUs, and there are %d", GPUS, count);
}

/* Without it, copies between two GPUs pass through the host. */
static void enable_peers(int gpu) {
  for (int peer = 0; peer < GPUS; peer++) {
    int is_reachable = 0;
    if (peer != gpu) CHECK(gpuDeviceCanAccessPeer(&is_reachable, gpu, peer));
    if (is_reachable && gpuDeviceEnablePeerAccess(peer, 0) != gpuSuccess) (void)gpuGetLastError();
  }
}

/* Without asking, a block gets 48 KiB for its static and dynamic memory together. */
static void allow_shared_memory(void) {
  for (const Kernel *const *kernel = kernels; *kernel; kernel++)
    if ((*kernel)->shared_bytes)
      CHECK(gpuFuncSetAttribute((*kernel)->function(), gpuFuncAttributeMaxDynamicSharedMemorySize,
                                (*kernel)->shared_bytes));
}

static char *upload_range(WeightFile *weights, WeightRange range, gpuStream_t stream) {
  const int64_t bytes = range.end - range.start;
  char *address = allocate_on_gpu(bytes), *staging = zeroed((size_t)min(bytes, UPLOAD_BYTES));
  for (int64_t done = 0; done < bytes && !failed(); done += UPLOAD_BYTES) {
    const int64_t more = min(bytes - done, UPLOAD_BYTES);
    read_weights(weights, range.start + done, more, staging);
    CHECK(gpuMemcpyAsync(address + done, staging, (size_t)more, gpuMemcpyHostToDevice, stream));
    CHECK(gpuStreamSynchronize(stream));
  }
  free(staging);
  return address;
}

static void move_in(Device *device, int gpu, WeightFile *weights) {
  const int previous = switch_to(gpu);
  gpuStream_t stream = NULL;
  if (!SETS_UP_ON_DEFAULT_STREAM) CHECK(gpuStreamCreateWithFlags(&stream, gpuStreamNonBlocking));
  enable_peers(gpu);
  allow_shared_memory();
  for (int n = 0; n < WEIGHT_RANGES; n++)
    if (weight_ranges[n].gpu == gpu)
      device->weights[n] = upload_range(weights, weight_ranges[n], stream);
  device->state[gpu] = allocate_on_gpu(STATE_BYTES);
  if (STATE_BYTES) CHECK(gpuMemsetAsync(device->state[gpu], 0, STATE_BYTES, stream));
  CHECK(gpuStreamSynchronize(stream));
  if (stream) (void)gpuStreamDestroy(stream);
  switch_to(previous);
}

Device *open_device(WeightFile *weights) {
  require_gpus();
  Device *device = failed() ? NULL : zeroed(sizeof *device);
  for (int gpu = 0; gpu < GPUS && !failed(); gpu++) move_in(device, gpu, weights);
  return device;
}

void close_device(Device *device) {
  for (int n = 0; n < WEIGHT_RANGES; n++) free_buffer(device->weights[n]);
  for (int gpu = 0; gpu < GPUS; gpu++) free_buffer(device->state[gpu]);
  free(device);
}

/* A GPU holds only the ranges of the weights that it reads. */
char *weight_on_gpu(const Device *device, int gpu, int64_t offset) {
  for (int n = 0; n < WEIGHT_RANGES; n++) {
    const WeightRange range = weight_ranges[n];
    if (range.gpu == gpu && range.start <= offset && offset < range.end)
      return device->weights[n] + (offset - range.start);
  }
  return NULL;
}

void *weight_address(Device *device, int64_t offset) { return weight_on_gpu(device, 0, offset); }
