/* Sharing tasks among threads. The parallel-for gets one call for each worker, whose number picks
 * its scratch memory; workers draw tasks from a counter, since boxes differ widely in cost. */
#ifndef RK_CPU_PASSES_CREW_H
#define RK_CPU_PASSES_CREW_H

#include <stdatomic.h>

#include "cpu/passes/box_order.h"
#include "cpu/passes/worker.h"
#include "cpu/variant.h"

typedef struct {
    const plan *plan;
    box_list *boxes;
    const rk_threads *threads;
    double work; /* in units of about a nanosecond and a half */
    int workers;
    char *scratch;
    size_t scratch_bytes; /* of one worker */
} crew;

typedef void (*task_function)(worker *w, const void *details, size_t task);

typedef struct {
    const crew *team;
    task_function run;
    const void *details;
    size_t count;
    _Alignas(CACHE_LINE) atomic_size_t next;
} task_queue;

static void work_on_queue(void *argument, size_t number) {
    task_queue *queue = argument;
    const crew *team = queue->team;
    size_t task = atomic_fetch_add(&queue->next, 1);
    if (task >= queue->count) {
        return;
    }
    worker w;
    start_worker(team->plan, team->boxes, team->scratch + number * team->scratch_bytes, &w);
    for (; task < queue->count; task = atomic_fetch_add(&queue->next, 1)) {
        queue->run(&w, queue->details, task);
    }
    if (team->plan->streams) {
        finish_background(&w.next);
        vfence();
    }
}

static void run_tasks(const crew *team, task_function run, const void *details, int64_t count) {
    task_queue queue = {team, run, details, (size_t)count, 0};
    size_t workers = (size_t)(count < team->workers ? count : team->workers);
    if (workers > 1) {
        team->threads->parallel_for(team->threads->state, work_on_queue, &queue, workers);
    } else {
        work_on_queue(&queue, 0);
    }
}

/* How many parts to cut `items` in, if each part is to be run in `others` ways. */
RK_INLINE int64_t parts_for(const crew *team, int64_t items, int64_t others, int tasks_per_worker) {
    int64_t tasks = team->workers > 1 ? (int64_t)team->workers * tasks_per_worker : 1;
    int64_t parts = (tasks + others - 1) / others;
    return parts < items ? parts : items;
}

/* The first item of a part. */
RK_INLINE int64_t part_start(int64_t items, int64_t parts, int64_t part) {
    return items / parts * part + items % parts * part / parts;
}

#endif
