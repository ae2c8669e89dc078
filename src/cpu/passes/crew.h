/* Sharing tasks among threads. The parallel-for gets one call for each worker, whose number picks
 * its scratch memory; workers draw tasks from counters, since boxes differ widely in cost. */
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
    int workers;
    char *scratch;
    size_t scratch_bytes; /* of one worker */
} crew;

typedef void (*task_function)(worker *w, const void *details, size_t task);

/* The first item of a part. */
RK_INLINE int64_t part_start(int64_t items, int64_t parts, int64_t part) {
    return items / parts * part + items % parts * part / parts;
}

/* Tasks are taken in order, or else each worker starts on a stretch of its own, where one task
 * finds in its slab what the last has left. It then helps with the others' stretches. */
typedef enum { IN_ORDER, IN_STRETCHES } task_order;

typedef struct {
    const crew *team;
    task_function run;
    const void *details;
    size_t count, stretches;
} task_queue;

/* A stretch's next task. It takes the first cache line of a worker's scratch memory. */
RK_INLINE atomic_size_t *counter_of(const crew *team, size_t stretch) {
    return (atomic_size_t *)(team->scratch + stretch * team->scratch_bytes);
}

RK_INLINE size_t stretch_start(const task_queue *queue, size_t stretch) {
    return (size_t)part_start((int64_t)queue->count, (int64_t)queue->stretches, (int64_t)stretch);
}

static void work_on_queue(void *argument, size_t number) {
    const task_queue *queue = argument;
    const crew *team = queue->team;
    worker w;
    w.plan = NULL;
    for (size_t i = 0; i < queue->stretches; i++) {
        const size_t stretch = (number + i) % queue->stretches;
        const size_t end = stretch_start(queue, stretch + 1);
        atomic_size_t *next = counter_of(team, stretch);
        for (size_t task; atomic_load(next) < end && (task = atomic_fetch_add(next, 1)) < end;) {
            if (w.plan == NULL) {
                start_worker(team->plan, team->boxes, (char *)counter_of(team, number) + CACHE_LINE,
                             &w);
            }
            queue->run(&w, queue->details, task);
        }
    }
    if (w.plan != NULL && team->plan->streams) {
        finish_background(&w.next);
        vfence();
    }
}

static void run_tasks(const crew *team, task_function run, const void *details, int64_t count,
                      task_order order) {
    const size_t workers = (size_t)(count < team->workers ? count : team->workers);
    task_queue queue = {team, run, details, (size_t)count,
                        order == IN_STRETCHES && workers > 1 ? workers : 1};
    for (size_t i = 0; i < queue.stretches; i++) {
        atomic_init(counter_of(team, i), stretch_start(&queue, i));
    }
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

#endif
