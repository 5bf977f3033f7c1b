/* Prints the threads of each node, and then each node's CPUs, on the machine under argv[1]. */
#include <sched.h>
#include <stdio.h>

#define sched_getaffinity(process, size, cpus) for (int n = 0; n < 8; n++) CPU_SET(n, cpus)
#include "runtime/topology.c"

int main(int count, char **words) {
  Topology topology;
  find_topology(&topology, words[count - 1]);
  printf("%d", topology.threads_per_node);
  for (int node = 0; node < NUMA_NODES; node++) {
    printf(" ");
    for (int cpu = 0; cpu < 8; cpu++)
      if (CPU_ISSET(cpu, &topology.nodes[node])) printf("%d", cpu);
  }
  return 0;
}
