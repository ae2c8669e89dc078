/* Cuts a forward pass into blocks. */
#include <stdlib.h>
#include <string.h>

#include "gpu/planner.h"

enum {
    WARP = 32,
    MOST_ROWS = 512,   /* in a block's tables */
    TAP_BYTES = 14336, /* the same; half as many beside blends */
    BLENDS = 1280,
    STAGE_WORDS = 3200, /* 64 channels of 7x7 bins, or 32 of half of 14x14 */
};

static const char *body_for(const rk_job *job, bool is_blended) {
    if (job->pass == ROIKIT_TANGENT) {
        return "forward_tangent";
    }
    if (job->rules.reduce != RK_AVG) {
        return job->rules.sampling == RK_RANGE ? "forward_window" : "forward_maximum";
    }
    if (job->rules.rotated) {
        return "forward_rotated";
    }
    return is_blended ? "forward_blends" : "forward_taps";
}

static bool has_taps(const rk_job *job) {
    return job->rules.reduce == RK_AVG && !job->rules.rotated;
}

/* Blending rows first suits planes whose bins have several taps, and that a tile spans. */
static bool can_blend(const rk_job *job) {
    enum { MOST_BINS = 32 };
    for (int level = 0; level < job->levels; level++) {
        if (job->maps[level].block > 1 || rk_has_channels_last(&job->maps[level])) {
            return false;
        }
    }
    return has_taps(job) && job->rules.dims == 2 && !job->rules.position_sensitive &&
           !job->is_float64 && !job->maps->is_image &&
           knob("BLEND",
                job->patches.size[RK_X] <= MOST_BINS && job->patches.size[RK_Y] <= MOST_BINS);
}

/* Reading planes in place costs about three times as much for each bin. With enough bins, that
 * pays for copying every pixel once. */
static bool repacks(const rk_job *job) {
    if (job->pass != ROIKIT_FORWARD || job->rules.position_sensitive ||
        !rk_can_repack(job->maps, job->levels)) {
        return false;
    }
    double bins = (double)job->patches.count * (double)rk_view_pixels(&job->patches);
    double pixels = 0;
    for (int level = 0; level < job->levels; level++) {
        pixels += (double)job->maps[level].count * (double)rk_view_pixels(&job->maps[level]);
    }
    return knob("REPACK", bins * (can_blend(job) ? 1 : 6) >= pixels &&
                              bins * job->patches.channels >= 1 << 19);
}

int64_t rk_forward_bytes(const rk_job *job) {
    return repacks(job) ? rk_repacked_bytes(job->maps, job->levels) : 0;
}

/* Room for the taps of any bin that lies on the map, as far as a tile of useful size allows. */
static int taps_wanted(const rk_job *job, int room) {
    enum { USEFUL_ROWS = 30 };
    int taps = 2;
    for (int axis = 0; job->rules.sampling != RK_POINT && axis < job->rules.dims; axis++) {
        int ratio = job->rules.sampling == RK_GRID ? job->rules.ratio[axis] : 0;
        int longest = 0;
        for (int level = 0; level < job->levels; level++) {
            longest = rk_max(longest, job->maps[level].size[axis]);
        }
        taps = rk_max(
            taps, rk_min(longest, ratio > 0 ? 2 * ratio : longest / job->patches.size[axis] + 4));
    }
    const int *bins = job->patches.size;
    return rk_min(taps, room / rk_min(bins[RK_X] + bins[RK_Y] + bins[RK_Z], USEFUL_ROWS));
}

/* A tile of at most `bins` bins and `rows` rows of tables, filled along x first and cut evenly. */
static void cut_tiles(rk_forward_plan *plan, const int *size, int bins, int rows) {
    bool is_whole = true;
    for (int axis = 0; axis < RK_AXES; axis++) {
        int most = is_whole ? rk_max(rk_min(bins, rows - (RK_Z - axis)), 1) : 1;
        plan->tiles[axis] = (int)rk_divide_up(size[axis], most);
        plan->tile[axis] = (int)rk_divide_up(size[axis], plan->tiles[axis]);
        is_whole = plan->tile[axis] == size[axis];
        bins /= plan->tile[axis];
        rows -= plan->tile[axis];
    }
}

/* Whether neighbouring bins are neighbours in memory, with channels further apart. */
static bool suits_stage(const rk_view *view) {
    int64_t stride = 1;
    for (int axis = 0; axis < RK_AXES; axis++) {
        if (view->size[axis] > 1 && view->stride[axis] != stride) {
            return false;
        }
        stride *= view->size[axis];
    }
    return view->block == 1 && view->stored_channels == view->channels && stride > 1 &&
           view->block_stride >= stride && view->block_stride <= INT32_MAX / 4 / STAGE_WORDS;
}

static bool all_outputs(const rk_job *job, bool (*test)(const rk_view *view)) {
    return test(&job->patches) && (!job->has_indices || test(&job->indices));
}

/* Threads run along the channels where those are neighbours in memory, and else along the bins. */
static int lane_bits_for(const rk_job *job, const rk_view *map, int width, bool is_staged) {
    if (!rk_has_channels_last(map) || job->rules.position_sensitive) {
        return 0;
    }
    int64_t lanes = map->block > 1 ? map->block / RK_QUAD : rk_divide_up(map->channels, width);
    int most = is_staged ? (rk_view_pixels(&job->patches) < 64 ? 64 : 32) / width : WARP / 4;
    return knob("LANE_BITS", rk_bits_for(rk_least(lanes, most)));
}

static bool launch_forward(rk_planner *planner, const rk_view *map, bool is_blended) {
    const rk_job *job = planner->job;
    rk_launch *launch = &planner->next;
    rk_forward_plan *plan = &launch->call.plan.forward;
    const rk_kernel *kernel = &rk_kernels[launch->kernel];
    int width = knob("WIDTH", kernel->width);
    bool is_staged = kernel->is_packed && all_outputs(job, suits_stage);
    plan->channels = rk_max(job->patches.stored_channels, job->indices.stored_channels);
    plan->packed = rk_is_packed(planner->queue, &job->patches) &&
                   (!job->has_indices || rk_is_packed(planner->queue, &job->indices));
    plan->lane_bits = lane_bits_for(job, map, width, is_staged);
    int tap_room = TAP_BYTES / (2 * rk_real_size(job)) / (is_blended ? 2 : 1);
    plan->taps = has_taps(job) ? taps_wanted(job, tap_room) : 0;
    plan->chunks_first = knob("CHUNKS_FIRST", 0);

    /* An item is one thread's bin and channels. A block has enough to pay for its tables, unless
     * that would leave processors idle. */
    int step = width << plan->lane_bits;
    int64_t steps = rk_divide_up(plan->channels, step);
    double all_items = (double)job->patches.count * (double)rk_view_pixels(&job->patches) *
                       (double)(steps << plan->lane_bits);
    int items =
        rk_clamp((int)fmin(all_items / (8.0 * planner->queue->processors), 1024), 256, 1024);
    items = knob("ITEMS", items);
    items = is_staged ? knob("STAGE_WORDS", STAGE_WORDS) / width : items;
    cut_tiles(plan, job->patches.size, items >> plan->lane_bits,
              rk_min(tap_room / rk_max(plan->taps, 1), MOST_ROWS));
    int bins = plan->tile[RK_X] * plan->tile[RK_Y] * plan->tile[RK_Z];
    int most_steps = rk_max((items >> plan->lane_bits) / (is_staged ? bins | 1 : bins), 1);
    plan->chunk = (int)rk_divide_up(steps, rk_divide_up(steps, most_steps)) * step;
    plan->chunks = (int)rk_divide_up(plan->channels, plan->chunk);

    int64_t rows = plan->tile[RK_X] + plan->tile[RK_Y] + plan->tile[RK_Z];
    int64_t shared =
        RK_FORWARD_HEAD + rows * ((int)sizeof(rk_span) + plan->taps * 2 * rk_real_size(job));
    if (is_staged) {
        plan->stage = (int)shared;
        shared += (int64_t)sizeof(uint32_t) * (bins | 1) * plan->chunk * (job->has_indices ? 2 : 1);
    }
    if (is_blended) {
        plan->stage = (int)rk_round_up(shared, RK_QUAD * sizeof(float));
        plan->blends = knob("BLENDS", BLENDS);
        shared = plan->stage + plan->blends * RK_QUAD * (int)sizeof(float);
    }
    items = is_blended ? RK_MAX_THREADS : bins * plan->chunk / width;
    int threads = rk_min(launch->threads, knob("THREADS", RK_MAX_THREADS));
    rk_limit_threads(planner,
                     (int)rk_round_up(rk_divide_up(items, rk_divide_up(items, threads)), WARP));
    int64_t blocks = (int64_t)job->patches.count * plan->chunks;
    return rk_enqueue(planner, blocks * plan->tiles[RK_X] * plan->tiles[RK_Y] * plan->tiles[RK_Z],
                      shared);
}

bool rk_plan_forward(rk_planner *planner) {
    const rk_job *job = planner->job;
    const rk_call *call = &planner->next.call;
    if (job->patches.count == 0 || job->patches.channels == 0) {
        return true;
    }
    rk_view maps[RK_MAX_LEVELS];
    memcpy(maps, job->maps, job->levels * sizeof *maps);
    rk_view *group = maps + call->first_level;
    if (repacks(job)) {
        if (!rk_repack_views(planner, group, call->level_count, RK_WORKSPACE_HEAD)) {
            return false;
        }
        rk_fill_slots(planner, 0, maps);
    }
    bool is_packed = job->pass == ROIKIT_FORWARD && !job->rules.position_sensitive;
    for (int i = 0; i < call->level_count; i++) {
        is_packed &= rk_is_packed(planner->queue, &group[i]);
    }
    if (job->pass == ROIKIT_TANGENT) {
        rk_fill_slots(planner, call->level_count, job->map_grads);
    }
    if (group->is_image) {
        planner->next.flavour = RK_FOR_IMAGES;
    }
    bool is_blended = !repacks(job) && can_blend(job);
    return rk_choose(planner, body_for(job, is_blended), call->slot[0].layout.dtype, is_packed) &&
           launch_forward(planner, group, is_blended);
}
