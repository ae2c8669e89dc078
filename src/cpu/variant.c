/* The CPU passes and kernels as one unit, compiled for each instruction set and for float64.
 * RK_SIMD names the instruction set's header, and RK_VARIANT what is exported. */
#include "cpu/variant.h"

#include "cpu/passes/backward.h"
#include "cpu/passes/box_backward.h"
#include "cpu/passes/box_check.h"
#include "cpu/passes/forward.h"
#include "cpu/passes/planner.h"

static void carve_boxes(const rk_job *job, arena *from, box_list *list) {
    uint64_t count = (uint64_t)job->patches.count;
    *list = (box_list){0};
    list->image = take(from, count, sizeof *list->image);
    list->level = take(from, count, sizeof *list->level);
    list->key = take(from, count, sizeof *list->key);
    list->reach = take(from, job->pass == ROIKIT_BACKWARD ? count : 0, sizeof *list->reach);
    list->order = take(from, count, sizeof *list->order);
    list->spare = take(from, count, sizeof *list->spare);
}

static uint64_t worker_bytes(const plan *p) {
    arena counter = {NULL, CACHE_LINE}; /* see counter_of */
    worker unused;
    carve_worker(p, &counter, &unused);
    return counter.used;
}

static uint64_t planned_bytes(const rk_job *job, int threads, uint64_t scratch_bytes) {
    arena counter = {NULL, CACHE_LINE};
    box_list unused;
    carve_boxes(job, &counter, &unused);
    return counter.used + (uint64_t)threads * scratch_bytes;
}

static uint64_t workspace_size(const rk_job *job, int threads) {
    plan p;
    make_plan(job, threads, &p);
    return planned_bytes(job, threads, worker_bytes(&p));
}

/* In units of about a nanosecond and a half. */
static double estimated_work(const plan *p, const box_list *boxes) {
    const rk_job *job = p->job;
    const double vectors = pieces(job->patches.channels, RK_LANES);
    double pixels = (double)job->patches.count * (double)rk_view_pixels(&job->patches);
    for (int level = 0; level < job->levels; level++) {
        pixels += boxes->pixels[level];
        if (job->pass == ROIKIT_BACKWARD) {
            pixels +=
                (double)job->map_grads->count * (double)rk_view_pixels(&job->map_grads[level]);
        }
    }
    double tile = p->boxes_in_batch > 1 ? 10 : 200;
    if (!p->has_tables || p->is_always_light || p->boxes_in_batch > 1) {
        tile += p->taps_in_tile * (p->direct == WINDOWS ? 3 : 0.5 + vectors / 6);
    }
    return pixels * vectors + tile * job->patches.count * (double)p->bin_sets;
}

/* A thread is worth waking for several microseconds of work, or more if it may be asleep. */
static int useful_workers(const plan *p, const box_list *boxes, const rk_threads *threads) {
    double shares = estimated_work(p, boxes) / (threads->are_borrowed ? 10000 : 7000);
    return shares < threads->count ? rk_max((int)shares, 1) : threads->count;
}

static bool run(const rk_job *job, const rk_threads *threads, rk_workspace *source,
                roikit_status *status) {
    plan p;
    make_plan(job, threads->count, &p);
    uint64_t scratch_bytes = worker_bytes(&p);
    void *workspace =
        rk_take_workspace(source, planned_bytes(job, threads->count, scratch_bytes), status);
    if (workspace == NULL) {
        return false;
    }
    arena from = {(char *)workspace + -(uintptr_t)workspace % CACHE_LINE, 0};
    box_list boxes;
    carve_boxes(job, &from, &boxes);
    boxes.plan = &p;
    if (!read_boxes(job, &boxes, status)) {
        return false;
    }
    crew team = {&p,
                 &boxes,
                 threads,
                 useful_workers(&p, &boxes, threads),
                 from.memory + from.used,
                 (size_t)scratch_bytes};
    if (job->pass == ROIKIT_BOX_BACKWARD) {
        run_box_backward(&team);
    } else if (job->patches.channels > 0) {
        (job->pass == ROIKIT_BACKWARD ? run_backward : run_forward)(&team);
    }
    return true;
}

static bool check_boxes(const rk_job *job, roikit_status *status) {
    return read_boxes(job, NULL, status);
}

#define JOIN(a, b) a##b
#define VARIANT_SYMBOL(name) JOIN(rk_variant_, name)

const rk_variant VARIANT_SYMBOL(RK_VARIANT) = {workspace_size, check_boxes, run};
