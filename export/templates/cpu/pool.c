#include "pool.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "device.h"
#include "topology.h"

int64_t lamina_pool_bytes(int64_t threads);
void lamina_pool_init(void *pool, int64_t threads);
void lamina_pool_work(void *pool, int64_t thread);
void lamina_pool_stop(void *pool);
int64_t lamina_run_job(void *pool, Job *job);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int users, threads;
static atomic_int running; /* The caller, and the workers that have been started. */
static Topology topology;
static pthread_t *workers;
static void *pool;

static void *work(void *argument) {
  const intptr_t thread = (intptr_t)argument;
  /* A node's threads are neighbours, so they get adjoining tasks and steal from each other. */
  const cpu_set_t *cpus = &topology.nodes[thread / topology.threads_per_node];
  sched_setaffinity(0, sizeof *cpus, cpus);
  lamina_pool_work(pool, thread);
  return NULL;
}

static void start_workers(void) {
  sigset_t every_signal, previous;
  sigfillset(&every_signal); /* Signals are for the program's own threads. */
  pthread_sigmask(SIG_SETMASK, &every_signal, &previous);
  pthread_mutex_lock(&lock);
  for (intptr_t thread = running; thread < threads && !failed(); thread++) {
    const int problem = pthread_create(&workers[thread], NULL, work, (void *)thread);
    if (problem)
      fail(FAILED, "cannot start %d threads (%s): lower THREADS_PER_NODE in runtime/config.h",
           threads, strerror(problem));
    else
      pthread_setname_np(workers[running++], "model-worker");
  }
  pthread_mutex_unlock(&lock);
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

/* Also in the child of a fork, which has no workers. */
static void reset(void) {
  if (pool) lamina_pool_init(pool, threads);
  running = 1;
}

static void reset_after_fork(void) {
  pthread_mutex_init(&lock, NULL);
  reset();
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, reset_after_fork);
}

static void dissolve(void) {
  if (pool) lamina_pool_stop(pool);
  for (; running > 1; running--) pthread_join(workers[running - 1], NULL);
  free_buffer(pool);
  free(workers);
  pool = workers = NULL;
}

bool join_pool(void) {
  pthread_mutex_lock(&lock);
  if (!users) {
    find_topology(&topology, "");
    threads = NUMA_NODES * topology.threads_per_node;
    workers = zeroed((size_t)threads * sizeof *workers);
    pool = allocate_buffer(lamina_pool_bytes(threads));
    reset();
    if (failed()) dissolve();
  }
  users += !failed();
  pthread_mutex_unlock(&lock);
  return !failed();
}

void leave_pool(void) {
  pthread_mutex_lock(&lock);
  if (!--users) dissolve();
  pthread_mutex_unlock(&lock);
}

int pool_threads(void) { return threads; }

void run_job(Job *job, bool needs_workers) {
  if (needs_workers && running < threads) start_workers();
  if (!failed()) lamina_run_job(pool, job);
}
