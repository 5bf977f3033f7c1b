#include "topology.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "program.h"

typedef struct {
  char text[4096];
} Text;

/* Empty if the file cannot be read. */
__attribute__((format(printf, 1, 2))) static Text read_file(const char *format, ...) {
  Text content = {""};
  char path[PATH_MAX];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(path, sizeof path, format, arguments);
  va_end(arguments);
  FILE *file = fopen(path, "re");
  if (!file) return content;
  content.text[fread(content.text, 1, sizeof content.text - 1, file)] = '\0';
  fclose(file);
  return content;
}

/* Parses "0-3,8". */
static cpu_set_t parse_list(Text list) {
  cpu_set_t members;
  CPU_ZERO(&members);
  for (char *at = list.text; *at >= '0' && *at <= '9'; at += *at == ',') {
    const long first = strtol(at, &at, 10), last = *at == '-' ? strtol(at + 1, &at, 10) : first;
    for (long n = first; n <= last && n < CPU_SETSIZE; n++) CPU_SET(n, &members);
  }
  return members;
}

/* Sibling hardware threads share one set of vector units, which one kernel already fills. */
static int count_cores(const cpu_set_t *cpus, const char *root) {
  cpu_set_t counted;
  CPU_ZERO(&counted);
  int cores = 0;
  for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
    if (!CPU_ISSET(cpu, cpus) || CPU_ISSET(cpu, &counted)) continue;
    const cpu_set_t siblings = parse_list(
        read_file("%s/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", root, cpu));
    CPU_OR(&counted, &counted, &siblings);
    cores++;
  }
  return cores;
}

/* The CPU limit of one control group, in cores. */
static int64_t quota_of(const char *root, const char *controllers, const char *group) {
  long long quota = 0, period = 0;
  if (*controllers) {
    quota =
        atoll(read_file("%s/sys/fs/cgroup/%s%s/cpu.cfs_quota_us", root, controllers, group).text);
    period =
        atoll(read_file("%s/sys/fs/cgroup/%s%s/cpu.cfs_period_us", root, controllers, group).text);
  } else {
    sscanf(read_file("%s/sys/fs/cgroup%s/cpu.max", root, group).text, "%lld %lld", &quota, &period);
  }
  return quota > 0 && period > 0 ? (quota + period - 1) / period : INT_MAX;
}

/* The tightest limit of this process's control groups and those above them. */
static int64_t least_quota(const char *root) {
  Text groups = read_file("%s/proc/self/cgroup", root);
  int64_t least = INT_MAX;
  for (char *rest = groups.text, *group; (group = strsep(&rest, "\n"));) {
    strsep(&group, ":");
    const char *controllers = strsep(&group, ":");
    if (!group || (*controllers && !strstr(controllers, "cpu"))) continue;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
      *end = '\0';
      least = min(least, quota_of(root, controllers, group));
    }
  }
  return least;
}

/* Whether the machine has as many nodes with CPUs of ours. */
static bool take_real_nodes(Topology *topology, const cpu_set_t *allowed, const char *root) {
  const cpu_set_t online = parse_list(read_file("%s/sys/devices/system/node/online", root));
  int found = 0;
  for (int node = 0; node < CPU_SETSIZE && found < NUMA_NODES; node++) {
    if (!CPU_ISSET(node, &online)) continue;
    cpu_set_t cpus = parse_list(read_file("%s/sys/devices/system/node/node%d/cpulist", root, node));
    CPU_AND(&cpus, &cpus, allowed);
    if (CPU_COUNT(&cpus)) topology->nodes[found++] = cpus;
  }
  return found == NUMA_NODES;
}

static void take_equal_parts(Topology *topology, const cpu_set_t *allowed) {
  const int count = CPU_COUNT(allowed);
  for (int node = 0; node < NUMA_NODES; node++) {
    const int64_t first = count * node / NUMA_NODES;
    const int64_t end = max(count * (node + 1) / NUMA_NODES, first + 1);
    CPU_ZERO(&topology->nodes[node]);
    for (int cpu = 0, position = 0; cpu < CPU_SETSIZE; cpu++) {
      if (!CPU_ISSET(cpu, allowed)) continue;
      if (first <= position && position < end) CPU_SET(cpu, &topology->nodes[node]);
      position++;
    }
  }
}

/* They are null unless the program has OpenMP. */
__attribute__((weak)) int omp_get_num_places(void);
__attribute__((weak)) int omp_get_place_num_procs(int place);
__attribute__((weak)) void omp_get_place_proc_ids(int place, int *cpus);

/* Asked to bind threads, OpenMP binds the first one as the program starts. */
static void undo_openmp_binding(cpu_set_t *allowed) {
  cpu_set_t all = *allowed;
  bool is_bound = false;
  int (*const get_count)(void) = omp_get_num_places;
  for (int place = 0; get_count && place < get_count(); place++) {
    int cpus[CPU_SETSIZE];
    const int count = omp_get_place_num_procs(place);
    if (count > CPU_SETSIZE) return;
    omp_get_place_proc_ids(place, cpus);
    cpu_set_t members;
    CPU_ZERO(&members);
    for (int n = 0; n < count; n++) CPU_SET(cpus[n], &members);
    is_bound |= CPU_EQUAL(&members, allowed);
    CPU_OR(&all, &all, &members);
  }
  if (is_bound) *allowed = all;
}

void find_topology(Topology *topology, const char *root) {
  cpu_set_t allowed, used;
  CPU_ZERO(&allowed);
  CPU_ZERO(&used);
  sched_getaffinity(0, sizeof allowed, &allowed);
  undo_openmp_binding(&allowed);
  if (NUMA_NODES == 1 || !take_real_nodes(topology, &allowed, root))
    take_equal_parts(topology, &allowed);
  for (int node = 0; node < NUMA_NODES; node++) CPU_OR(&used, &used, &topology->nodes[node]);
  const int64_t cores = min(count_cores(&used, root), least_quota(root));
  topology->threads_per_node =
      THREADS_PER_NODE ? THREADS_PER_NODE : (int)max(cores / NUMA_NODES, 1);
}
