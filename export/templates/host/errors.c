#include "errors.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "config.h"

static _Thread_local int first_status;
static _Thread_local char first_message[2048];

void fail(int status, const char *format, ...) {
  if (first_status) return;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(first_message, sizeof first_message, format, arguments);
  va_end(arguments);
  first_status = status;
}

void forget_failure(void) { first_status = 0; }

int failure_status(void) { return first_status; }

const char *failure_message(void) { return first_status ? first_message : ""; }

static void *checked(void *block, size_t bytes) {
  if (!block) fail(FAILED, "out of memory: cannot allocate %zu bytes", bytes);
  return block;
}

void *zeroed(size_t bytes) { return checked(calloc(1, bytes ? bytes : 1), bytes); }

void *resized(void *block, size_t bytes) { return checked(realloc(block, bytes), bytes); }
