/* Constant/weights.bin: a header, and then the tensors as the kernels read them. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <stdio.h>

typedef struct {
  FILE *file;
  char path[PATH_MAX];
} WeightFile;

/* With no folder, it takes the Constant/ beside the library, or else the one in the working one. */
void open_weight_file(WeightFile *weights, const char *folder);
void read_weights(WeightFile *weights, int64_t offset, int64_t bytes, void *to);
void close_weight_file(WeightFile *weights);
