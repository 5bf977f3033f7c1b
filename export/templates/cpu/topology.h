/* Which cores this process may use, and how they are grouped. */
#pragma once

#include <sched.h>

#include "config.h"

typedef struct {
  cpu_set_t nodes[NUMA_NODES];
  int threads_per_node;
} Topology;

/* `root` is the folder that holds sys/ and proc/. */
void find_topology(Topology *topology, const char *root);
