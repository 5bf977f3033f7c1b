/* Keeps the replicas of a model equal, through MPI. */
#include <mpi.h>
#include <stdlib.h>

#include "model.h"

#define MOST_BYTES (INT64_C(1) << 30) /* MPI counts in ints. */

static void check(int status, const char *function) {
  char message[MPI_MAX_ERROR_STRING];
  int length;
  if (status == MPI_SUCCESS) return;
  MPI_Error_string(status, message, &length);
  fail(FAILED, "%s failed: %s", function, message);
}

static void stop_mpi(void) {
  int is_stopped;
  MPI_Finalized(&is_stopped);
  if (!is_stopped) MPI_Finalize();
}

/* Unless the program has started it, and so will stop it. */
static void start_mpi(void) {
  int is_started, level;
  MPI_Initialized(&is_started);
  if (is_started) return;
  check(MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level), "MPI_Init_thread");
  if (!failed()) atexit(stop_mpi);
}

void agree_with_ranks(Call *call) {
  int any_failed = failed();
  if (call->ranks_have_stopped) return;
  check(MPI_Allreduce(MPI_IN_PLACE, &any_failed, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD),
        "MPI_Allreduce");
  if (any_failed) fail(FAILED, "another rank has failed");
  call->ranks_have_stopped = any_failed;
}

/* Lets `change` rewrite a span, piece by piece, in the host's memory. */
static void update(Call *call, Span span, Type type, void (*change)(void *, int, Type)) {
  void *data = zeroed((size_t)min(span.bytes, MOST_BYTES));
  for (int64_t done = 0; done < span.bytes && !failed(); done += MOST_BYTES) {
    const Span piece = {span.region, span.offset + done, min(span.bytes - done, MOST_BYTES)};
    read_span(call->workspace, piece, data);
    agree_with_ranks(call);
    if (!failed()) change(data, (int)(piece.bytes / types[type].bytes), type);
    if (!failed()) write_span(call->workspace, piece, data);
  }
  free(data);
}

static void broadcast(void *data, int count, Type type) {
  check(MPI_Bcast(data, count * types[type].bytes, MPI_BYTE, 0, MPI_COMM_WORLD), "MPI_Bcast");
}

static void average(void *data, int count, Type type) {
  const MPI_Datatype element = type == FLOAT32 ? MPI_FLOAT : MPI_DOUBLE;
  int ranks;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  check(MPI_Allreduce(MPI_IN_PLACE, data, count, element, MPI_SUM, MPI_COMM_WORLD),
        "MPI_Allreduce");
  for (int n = 0; n < count; n++) {
    if (type == FLOAT32)
      ((float *)data)[n] /= (float)ranks;
    else
      ((double *)data)[n] /= ranks;
  }
}

void share_variables(Call *call) {
  if (!failed()) start_mpi();
  for (const Variable *variable = variables; variable->name && !failed(); variable++) {
    if (strcmp(variable->name, RANK_VARIABLE) == 0) {
      int rank;
      MPI_Comm_rank(MPI_COMM_WORLD, &rank);
      write_span(call->workspace, variable->span, &(uint64_t){(uint64_t)rank});
    } else {
      update(call, variable->span, variable->type, broadcast);
    }
  }
}

void average_over_ranks(Call *call, Span span, Type type) { update(call, span, type, average); }
