/* What the CPU or a GPU must provide. Any function may record a failure. */
#pragma once

#include "program.h"
#include "weight_file.h"

/* A model's weights and state. */
typedef struct Device Device;
/* The memory and the queue of one call at a time. */
typedef struct Workspace Workspace;

/* The state starts as zeros. What these return must be closed or freed, even after a failure. */
Device *open_device(WeightFile *weights);
void close_device(Device *device);
Workspace *new_workspace(Device *device, bool is_for_setup);
void free_workspace(Workspace *workspace);

void begin_call(Workspace *workspace);
void bind_region(Workspace *workspace, int region, void *address, int64_t bytes);
void reserve_region(Workspace *workspace, int region, int64_t bytes);
void enqueue(Workspace *workspace, const Launch *launch);
/* Keeps later launches from running if an earlier one fails. */
void commit_workspace(Workspace *workspace);
/* Runs a launch alone, and returns its milliseconds. */
double time_launch(Workspace *workspace, const Launch *launch);
/* Between a span and the host's memory, after the launches so far. */
void read_span(Workspace *workspace, Span span, void *to);
void write_span(Workspace *workspace, Span span, const void *from);
/* Waits until the outputs are complete. */
void end_call(Workspace *workspace);

void *weight_address(Device *device, int64_t offset);
void *allocate_buffer(int64_t bytes);
void free_buffer(void *data);
/* Either side may be on the host or on the device. */
void copy_memory(void *to, const void *from, int64_t bytes);

/* An eighth more, so that a size that creeps up does not reallocate at every call. */
static inline int64_t with_headroom(int64_t bytes) { return DIMS ? bytes + bytes / 8 : bytes; }
