#define _GNU_SOURCE
#include "pool.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

enum {
  MOST_THREADS = 64,
  BYTES_PER_THREAD = 1 << 20, // less than this is read before a helper has woken
  SPIN_NANOSECONDS = 50000    // about what it costs to sleep and be woken
};

typedef struct {
  void (*work)(void *context, size_t item);
  void *context;
  size_t count;
  atomic_size_t next;
} job;

static struct {
  pthread_mutex_t mutex;
  pthread_cond_t invitation, all_left;
  job *job; // NULL while the helpers are free
  unsigned helpers;
  atomic_uint invited, working;
} pool = {.mutex = PTHREAD_MUTEX_INITIALIZER,
          .invitation = PTHREAD_COND_INITIALIZER,
          .all_left = PTHREAD_COND_INITIALIZER};

static unsigned cores(void) {
#ifdef __linux__
  cpu_set_t usable;
  if (sched_getaffinity(0, sizeof usable, &usable) == 0) return (unsigned)CPU_COUNT(&usable);
#endif
  long online = sysconf(_SC_NPROCESSORS_ONLN);
  return online > 0 ? (unsigned)online : 1;
}

unsigned wh_threads_for(uint64_t bytes, unsigned most) {
  uint64_t worth = bytes / BYTES_PER_THREAD;
  if (worth < 2) return 1;
  if (most == 0) most = cores();
  if (most > MOST_THREADS) most = MOST_THREADS;
  return worth < most ? (unsigned)worth : most;
}

static void relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

void wh_lock(pthread_mutex_t *mutex) {
  for (int attempt = 0; attempt < 500; attempt++, relax())
    if (pthread_mutex_trylock(mutex) == 0) return;
  pthread_mutex_lock(mutex);
}

static int64_t nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

// The steps of one search follow each other closely, so a helper looks out for a moment before it sleeps.
// It yields as it does so, in case it shares a core with the thread it is waiting for.
static void linger(void) {
  for (int64_t deadline = nanoseconds() + SPIN_NANOSECONDS; !pool.invited && nanoseconds() < deadline;) sched_yield();
}

static void take_items(job *job) {
  for (size_t item; (item = job->next++) < job->count;) job->work(job->context, item);
}

static void *help(void *unused) {
  for (;;) {
    wh_lock(&pool.mutex);
    while (!pool.invited) pthread_cond_wait(&pool.invitation, &pool.mutex);
    pool.invited--;
    pool.working++;
    job *job = pool.job;
    pthread_mutex_unlock(&pool.mutex);

    take_items(job);

    wh_lock(&pool.mutex);
    pool.invited = 0;
    if (--pool.working == 0) pthread_cond_signal(&pool.all_left);
    pthread_mutex_unlock(&pool.mutex);
    linger();
  }
  return unused;
}

// A forked child has none of its parent's threads.
static void forget_helpers(void) {
  pthread_mutex_init(&pool.mutex, NULL);
  pthread_cond_init(&pool.invitation, NULL);
  pthread_cond_init(&pool.all_left, NULL);
  pool.job = NULL;
  pool.helpers = 0;
  pool.invited = 0;
  pool.working = 0;
}

static void watch_for_forks(void) { pthread_atfork(NULL, NULL, forget_helpers); }

// Helpers block every signal, which leaves signals to the application's own threads.
static void start_helpers(unsigned wanted) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  for (pthread_t thread; pool.helpers < wanted && pthread_create(&thread, NULL, help, NULL) == 0; pool.helpers++)
    pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
}

// False if another job has the helpers.
static bool invite(job *job, unsigned helpers) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_for_forks);
  wh_lock(&pool.mutex);
  bool available = !pool.job;
  if (available) {
    if (pool.helpers < helpers) start_helpers(helpers);
    pool.job = job;
    pool.invited = helpers;
  }
  pthread_mutex_unlock(&pool.mutex);
  while (available && helpers--) pthread_cond_signal(&pool.invitation);
  return available;
}

static void dismiss(void) {
  for (int64_t deadline = nanoseconds() + SPIN_NANOSECONDS; pool.working && nanoseconds() < deadline;) relax();
  wh_lock(&pool.mutex);
  pool.invited = 0;
  while (pool.working) pthread_cond_wait(&pool.all_left, &pool.mutex);
  pool.job = NULL;
  pthread_mutex_unlock(&pool.mutex);
}

void wh_parallel(unsigned threads, size_t count, void (*work)(void *context, size_t item), void *context) {
  job job = {work, context, count, 0};
  if (threads > count) threads = (unsigned)count;
  bool shared = threads > 1 && invite(&job, threads - 1);
  take_items(&job);
  if (shared) dismiss();
}
