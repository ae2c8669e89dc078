/* What the planners of the passes share. The choice of kernel, the workspace and the order of
 * additions follow from shapes and strides alone; addresses only choose how wide a load is. */
#ifndef RK_GPU_PLANNER_H
#define RK_GPU_PLANNER_H

#include "gpu/queue.h"

/* The next launch, for one group of levels. */
typedef struct {
    const rk_job *job;
    rk_queue *queue;
    roikit_status *status;
    rk_launch next;
} rk_planner;

static inline int64_t rk_divide_up(int64_t total, int64_t piece) {
    return (total + piece - 1) / piece;
}

static inline int64_t rk_round_up(int64_t total, int64_t piece) {
    return rk_divide_up(total, piece) * piece;
}

static inline int rk_least(int64_t a, int b) { return a < b ? (int)a : b; }

/* The least b for which 2^b is at least `count`. */
static inline int rk_bits_for(int64_t count) {
    return count <= 1 ? 0 : 64 - __builtin_clzll((unsigned long long)count - 1);
}

static inline int rk_real_size(const rk_job *job) { return job->is_float64 ? 8 : 4; }

/* ---- Views: views.c ---- */

rk_layout rk_layout_of(const rk_view *view);
rk_rows rk_rows_of(const rk_list *list);
rk_column rk_column_of(const rk_list *list);
bool rk_has_channels_last(const rk_view *view);

/* Whether the strides put channels in aligned fours; and whether the address does too. */
bool rk_is_packable(const rk_view *view);
bool rk_is_packed(const rk_queue *queue, const rk_view *view);

/* Whether copying to channels last can pay, and the workspace that takes. */
bool rk_can_repack(const rk_view *views, int count);
int64_t rk_repacked_bytes(const rk_view *views, int count);

/* ---- Launches: planner.c ---- */

/* A value in the job's rk_real. */
rk_real_bits rk_real_bits_of(const rk_job *job, double value);

/* Puts the group's levels of `views` in the slots from `first` on. */
void rk_fill_slots(rk_planner *planner, int first, const rk_view *views);

/* Chooses and loads the kernel, and sets the most threads. */
bool rk_choose(rk_planner *planner, const char *body, roikit_dtype dtype, bool is_packed);

/* The same for a kernel that reads no maps. */
bool rk_choose_auxiliary(rk_planner *planner, const char *body);

/* Uses fewer threads than the most, where the device does not mind. */
void rk_limit_threads(rk_planner *planner, int threads);
bool rk_enqueue(rk_planner *planner, int64_t blocks, int64_t shared_bytes);

/* Copies `count` views to the workspace at `offset`, and points them at the copies. */
bool rk_repack_views(const rk_planner *planner, rk_view *views, int count, int64_t offset);

/* ---- The passes. Sizes are of the workspace after its head. ---- */

int64_t rk_forward_bytes(const rk_job *job);
bool rk_plan_forward(rk_planner *planner);

int64_t rk_backward_bytes(const rk_job *job);
bool rk_plan_backward(rk_planner *planner);

int64_t rk_box_backward_bytes(const rk_job *job);
bool rk_plan_box_backward(rk_planner *planner);

#endif
