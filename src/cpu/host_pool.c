/* The library's own threads. They start on first use and serve one call at a time: a call that
 * finds them taken, or cannot start them, does its tasks itself. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

#include "cpu/host.h"

/* Waking a sleeper costs as much as a small call, so a worker stays up this long for the next. */
enum { SPIN_NANOSECONDS = 200000 };

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t has_tasks, all_done;
    atomic_bool is_taken;
    int workers;
    roikit_task task;
    void *argument;
    atomic_int unclaimed, unfinished, sleepers;
    atomic_bool caller_sleeps;
} thread_pool;

#define EMPTY_POOL                                                                                 \
    {                                                                                              \
        .lock = PTHREAD_MUTEX_INITIALIZER, .has_tasks = PTHREAD_COND_INITIALIZER,                  \
        .all_done = PTHREAD_COND_INITIALIZER                                                       \
    }

static thread_pool pool = EMPTY_POOL;
static bool survives_fork;

/* A child of fork has none of the workers, and its locks may be held by threads that are gone. */
static void abandon_pool(void) { pool = (thread_pool)EMPTY_POOL; }
static void watch_forks(void) { survives_fork = pthread_atfork(NULL, NULL, abandon_pool) == 0; }

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Waits a little for a counter to be zero, or not to be. Yields to whoever shares the core. */
static bool spin_until(const atomic_int *counter, bool zero) {
    int64_t deadline = 0;
    for (unsigned turn = 1; (atomic_load(counter) == 0) != zero; turn++) {
        if (turn % 2048 != 0) {
            continue;
        }
        int64_t now = nanoseconds();
        deadline = deadline == 0 ? now + SPIN_NANOSECONDS : deadline;
        if (now > deadline) {
            return false;
        }
        sched_yield();
    }
    return true;
}

static void signal_under_lock(pthread_cond_t *condition, int times) {
    pthread_mutex_lock(&pool.lock);
    for (int i = 0; i < times; i++) {
        pthread_cond_signal(condition);
    }
    pthread_mutex_unlock(&pool.lock);
}

/* The call cannot end while a claimed task is unfinished, so its fields are read after claiming. */
static void do_tasks(void) {
    int left = atomic_load(&pool.unclaimed);
    while (left > 0) {
        if (!atomic_compare_exchange_weak(&pool.unclaimed, &left, left - 1)) {
            continue;
        }
        pool.task(pool.argument, (size_t)left);
        if (atomic_fetch_sub(&pool.unfinished, 1) == 1 && atomic_load(&pool.caller_sleeps)) {
            signal_under_lock(&pool.all_done, 1);
        }
        left = atomic_load(&pool.unclaimed);
    }
}

static void *work(void *unused) {
    for (;;) {
        if (!spin_until(&pool.unclaimed, false)) {
            pthread_mutex_lock(&pool.lock);
            atomic_fetch_add(&pool.sleepers, 1);
            /* Woken for nothing, it spins again: that call was short, and another may follow. */
            if (atomic_load(&pool.unclaimed) == 0) {
                pthread_cond_wait(&pool.has_tasks, &pool.lock);
            }
            atomic_fetch_sub(&pool.sleepers, 1);
            pthread_mutex_unlock(&pool.lock);
        }
        do_tasks();
    }
    return unused;
}

/* Workers block all signals, which are the application's business. */
static void start_workers(int wanted) {
    sigset_t all;
    sigset_t callers;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    pthread_t thread;
    while (pool.workers < wanted && pthread_create(&thread, NULL, work, NULL) == 0) {
        pthread_detach(thread);
        pool.workers++;
    }
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
}

static void wait_for_workers(void) {
    if (spin_until(&pool.unfinished, true)) {
        return;
    }
    pthread_mutex_lock(&pool.lock);
    atomic_store(&pool.caller_sleeps, true);
    while (atomic_load(&pool.unfinished) > 0) {
        pthread_cond_wait(&pool.all_done, &pool.lock);
    }
    atomic_store(&pool.caller_sleeps, false);
    pthread_mutex_unlock(&pool.lock);
}

void rk_own_parallel_for(void *state, roikit_task task, void *argument, size_t count) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)state;
    pthread_once(&once, watch_forks);
    if (count < 2 || !survives_fork || atomic_exchange(&pool.is_taken, true)) {
        for (size_t i = 0; i < count; i++) {
            task(argument, i);
        }
        return;
    }
    int shared = (int)count - 1;
    if (pool.workers < shared) {
        start_workers(shared);
    }
    pool.task = task;
    pool.argument = argument;
    atomic_store(&pool.unfinished, shared);
    atomic_store(&pool.unclaimed, shared);
    if (atomic_load(&pool.sleepers) > 0) {
        signal_under_lock(&pool.has_tasks, shared);
    }
    task(argument, 0);
    do_tasks();
    wait_for_workers();
    atomic_store(&pool.is_taken, false);
}
