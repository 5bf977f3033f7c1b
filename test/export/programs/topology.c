/* Prints the threads of each node, and then each node's CPUs, on the machine under argv[1]. */
#include <sched.h>
#include <stdio.h>

#define sched_getaffinity(process, size, cpus) \
  for (int n = 0; n < (getenv("IS_BOUND") ? 1 : 8); n++) CPU_SET(n, cpus)
#include "runtime/topology.c"

/* With IS_BOUND, OpenMP has made a place of each CPU, and bound this thread to the first. */
int omp_get_num_places(void) { return getenv("IS_BOUND") ? 8 : 0; }
int omp_get_place_num_procs(int place) { return place < 8; }
void omp_get_place_proc_ids(int place, int *cpus) { *cpus = place; }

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
