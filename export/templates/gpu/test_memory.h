/* How main_test.c reaches the memory that the model's inputs and outputs lie in. */
#pragma once

#include <@api_header@>
#include <stdlib.h>

static void *upload(const void *data, size_t bytes) {
  void *copy;
  if (gpuMalloc(&copy, bytes + 1) != gpuSuccess) return NULL;
  return gpuMemcpy(copy, data, bytes, gpuMemcpyHostToDevice) == gpuSuccess ? copy : NULL;
}

static void download(void *to, const void *data, size_t bytes) {
  if (gpuMemcpy(to, data, bytes, gpuMemcpyDeviceToHost) != gpuSuccess) abort();
}

static void discard(void *data) { (void)gpuFree(data); }
