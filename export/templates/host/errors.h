/* Each thread keeps its first failure, and from then on its launches do nothing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

void fail(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));
void forget_failure(void);
int failure_status(void);
const char *failure_message(void);

static inline bool failed(void) { return failure_status() != 0; }

/* As calloc and realloc, but they also record a failure. */
void *zeroed(size_t bytes);
void *resized(void *block, size_t bytes);
