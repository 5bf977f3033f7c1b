/* How main_test.c reaches the memory that the model's inputs and outputs lie in. */
#pragma once

#include <stdlib.h>
#include <string.h>

static void *upload(const void *data, size_t bytes) {
  void *copy = malloc(bytes + 1);
  return copy ? memcpy(copy, data, bytes) : NULL;
}

static void download(void *to, const void *data, size_t bytes) { memcpy(to, data, bytes); }

static void discard(void *data) { free(data); }
