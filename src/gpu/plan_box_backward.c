/* Shares out the bins of each box for its gradient. */
#include "gpu/planner.h"

static int lane_bits_for(const rk_job *job) {
    int64_t quads = rk_divide_up(job->patches.channels, RK_QUAD);
    return rk_bits_for(rk_least(quads, rk_has_channels_last(job->maps) ? 16 : 4));
}

/* With few boxes, several blocks take each. */
static int parts_for(const rk_job *job) {
    enum { ENOUGH_BLOCKS = 1024 };
    int64_t items = rk_view_pixels(&job->patches) << lane_bits_for(job);
    return rk_least(rk_divide_up(items, RK_MAX_THREADS),
                    rk_max(ENOUGH_BLOCKS / rk_max(job->patches.count, 1), 1));
}

int64_t rk_box_backward_bytes(const rk_job *job) {
    return (int64_t)job->patches.count * parts_for(job) * RK_MAX_COORDINATES * rk_real_size(job);
}

bool rk_plan_box_backward(rk_planner *planner) {
    const rk_job *job = planner->job;
    rk_launch *launch = &planner->next;
    rk_call *call = &launch->call;
    call->plan.box = (rk_box_plan){RK_WORKSPACE_HEAD, parts_for(job), lane_bits_for(job)};
    call->extra.box_grads = rk_rows_of(&job->box_grads);
    launch->handles.buffer[RK_EXTRA] = job->box_grads.data;
    if (!rk_choose(planner, "box_slopes", job->patches.dtype, false) ||
        !rk_enqueue(planner, (int64_t)call->boxes * call->plan.box.parts,
                    (int64_t)launch->threads * RK_MAX_COORDINATES * rk_real_size(job))) {
        return false;
    }
    return call->first_level + call->level_count < job->levels ||
           (rk_choose_auxiliary(planner, "box_totals") &&
            rk_enqueue(planner, rk_divide_up(call->boxes, launch->threads), sizeof(uint32_t)));
}
