/* Cuts a forward pass into blocks. */
#include <string.h>

#include "gpu/planner.h"

enum {
    USUAL_THREADS = 128, /* so that few stand idle while the table is built */
    MOST_ROWS = 384,     /* in a block's table */
    TAP_BYTES = 15360,   /* the same */
    BLENDS = 1280,       /* which leave the taps half as much */
    STAGE_WORDS = 3200,  /* 64 channels of 7x7 bins, or 32 of half of 14x14 */
};

static bool has_taps(const rk_job *job) {
    return job->rules.reduce == RK_AVG && !job->rules.rotated;
}

/* Blending rows first suits planes with several taps to a bin, so not image crops. */
static bool can_blend(const rk_job *job) {
    enum { MOST_BINS = 32 };
    for (int level = 0; level < job->levels; level++) {
        if (job->maps[level].block > 1 || rk_has_channels_last(&job->maps[level])) {
            return false;
        }
    }
    return has_taps(job) && job->rules.dims == 2 && !job->rules.position_sensitive &&
           !job->is_float64 && job->patches.size[RK_X] <= MOST_BINS &&
           job->patches.size[RK_Y] <= MOST_BINS;
}

/* Reading planes in place costs more for each bin. With enough bins, that pays for copying every
 * pixel once, and for the launch that does it. Pooling a pyramid level by level holds the largest
 * level's part of the patches twice, so a copy no larger than the average part never costs more. */
static bool repacks(const rk_job *job) {
    enum { LEAST_ELEMENTS = 1 << 19 };
    if (job->pass != ROIKIT_FORWARD || job->rules.position_sensitive ||
        !rk_can_repack(job->maps, job->levels)) {
        return false;
    }
    double elements =
        (double)job->patches.count * (double)rk_view_pixels(&job->patches) * job->patches.channels;
    return elements >= LEAST_ELEMENTS &&
           (double)rk_repacked_bytes(job->maps, job->levels) * rk_max(job->levels, 2) <=
               elements * rk_dtype_size(job->patches.dtype);
}

int64_t rk_forward_bytes(const rk_job *job) {
    return repacks(job) ? rk_repacked_bytes(job->maps, job->levels) : 0;
}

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

/* Room for the taps of any bin that lies on the map, as far as a tile of useful size allows. */
static int taps_wanted(const rk_job *job, int room) {
    enum { USEFUL_ROWS = 30 };
    const int *bins = job->patches.size;
    int taps = 2;
    for (int axis = 0; job->rules.sampling != RK_POINT && axis < job->rules.dims; axis++) {
        int ratio = job->rules.sampling == RK_GRID ? job->rules.ratio[axis] : 0;
        for (int level = 0; level < job->levels; level++) {
            int size = job->maps[level].size[axis];
            taps = rk_max(taps, rk_min(size, ratio > 0 ? 2 * ratio : size / bins[axis] + 4));
        }
    }
    return rk_min(taps + 1, room / rk_min(bins[RK_X] + bins[RK_Y] + bins[RK_Z], USEFUL_ROWS)) & -2;
}

/* A tile of at most `bins` bins and `rows` rows of table, filled along x first and cut evenly. */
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
    return view->block == 1 && view->stored_channels == view->channels &&
           view->block_stride >= stride && view->block_stride <= INT32_MAX / 4 / STAGE_WORDS;
}

static bool writes_quads(const rk_planner *planner) {
    const rk_job *job = planner->job;
    return rk_is_packed(planner->queue, &job->patches) &&
           (!job->has_indices || rk_is_packed(planner->queue, &job->indices));
}

static bool can_stage(const rk_job *job) {
    return suits_stage(&job->patches) && (!job->has_indices || suits_stage(&job->indices));
}

/* Threads run along the channels where those are neighbours in memory, and else along the bins. */
static int lane_bits_for(const rk_planner *planner, const rk_view *map, int width, bool is_staged) {
    const rk_job *job = planner->job;
    if (!rk_has_channels_last(map) || job->rules.position_sensitive) {
        return 0;
    }
    int64_t lanes = map->block > 1 ? map->block / RK_QUAD : rk_divide_up(map->channels, width);
    int most = is_staged ? (rk_view_pixels(&job->patches) < 64 ? 64 : 32) / width : RK_WARP / 2;
    return rk_bits_for(rk_least(lanes, rk_min(most, planner->next.threads)));
}

/* An item is one thread's channels of one bin. A block has enough to pay for its table, unless
 * that would leave processors idle. */
static int items_in_block(const rk_planner *planner, int width) {
    enum { LEAST = 128, MOST = 1024, BLOCKS_TO_A_PROCESSOR = 12 };
    const rk_view *patches = &planner->job->patches;
    double items = (double)patches->count * (double)rk_view_pixels(patches) *
                   (double)rk_divide_up(patches->channels, width);
    return (int)fmax(fmin(items / BLOCKS_TO_A_PROCESSOR / planner->queue->processors, MOST), LEAST);
}

/* As many threads as go evenly through the tile's bins, and through its steps if those are few. */
static void choose_threads(rk_planner *planner, int bins, int steps) {
    int lane_bits = planner->next.call.plan.forward.lane_bits;
    int teams = rk_max(rk_min(planner->next.threads, USUAL_THREADS) >> lane_bits, 1);
    teams = bins > teams ? (int)rk_divide_up(bins, rk_divide_up(bins, teams))
                         : bins * rk_min(teams / bins, steps);
    rk_limit_threads(planner, (int)rk_round_up(teams << lane_bits, RK_WARP));
}

static bool launch_forward(rk_planner *planner, const rk_view *map, bool is_blended) {
    const rk_job *job = planner->job;
    rk_forward_plan *plan = &planner->next.call.plan.forward;
    const rk_kernel *kernel = &rk_kernels[planner->next.kernel];
    int width = kernel->width;
    bool is_staged = kernel->is_packed && !writes_quads(planner);
    int tap_size = 4 * rk_real_size(job);
    int tap_room = TAP_BYTES / tap_size / (is_blended ? 2 : 1);
    bool rescales = job->patches.dtype == ROIKIT_FLOAT32;
    double fill = job->rules.sampling == RK_POINT ? job->fill : 0;
    plan->patch_scale = rk_real_bits_of(job, rescales ? job->quant_scale : 1);
    plan->fill = rk_real_bits_of(job, rescales ? fill : fill / job->quant_scale);
    plan->channels = rk_max(job->patches.stored_channels, job->indices.stored_channels);
    plan->lane_bits = lane_bits_for(planner, map, width, is_staged);
    plan->taps = has_taps(job) ? taps_wanted(job, tap_room) : 0;

    int teams =
        (is_staged ? STAGE_WORDS / width : items_in_block(planner, width)) >> plan->lane_bits;
    cut_tiles(plan, job->patches.size, teams, rk_min(tap_room / rk_max(plan->taps, 1), MOST_ROWS));
    int bins = plan->tile[RK_X] * plan->tile[RK_Y] * plan->tile[RK_Z];
    int step = width << plan->lane_bits;
    int64_t all_steps = rk_divide_up(plan->channels, step);
    int steps = (int)rk_divide_up(
        all_steps, rk_divide_up(all_steps, rk_max(teams / (is_staged ? bins | 1 : bins), 1)));
    plan->chunk = steps * step;
    plan->chunks = (int)rk_divide_up(plan->channels, plan->chunk);

    int rows = plan->tile[RK_X] + plan->tile[RK_Y] + plan->tile[RK_Z];
    plan->taps_at = (int)rk_round_up(RK_FORWARD_HEAD + rows * (int)sizeof(rk_span), tap_size);
    int shared = plan->taps_at + rows * plan->taps * tap_size;
    plan->stage = is_staged || is_blended ? shared : 0;
    if (is_staged) {
        plan->stage_pitch = bins | 1;
        shared +=
            (int)sizeof(uint32_t) * plan->stage_pitch * plan->chunk * (job->has_indices ? 2 : 1);
    }
    if (is_blended) {
        plan->blends = BLENDS;
        shared += plan->blends * RK_QUAD * (int)sizeof(float);
    } else {
        choose_threads(planner, bins, steps);
    }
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
    bool is_repacked = repacks(job);
    if (is_repacked) {
        if (!rk_repack_views(planner, group, call->level_count, RK_WORKSPACE_HEAD)) {
            return false;
        }
        rk_fill_slots(planner, 0, maps);
    }
    if (job->pass == ROIKIT_TANGENT) {
        rk_fill_slots(planner, call->level_count, job->map_grads);
    }
    bool is_packed = job->pass == ROIKIT_FORWARD && !job->rules.position_sensitive &&
                     (writes_quads(planner) || can_stage(job));
    for (int i = 0; i < call->level_count; i++) {
        is_packed &= rk_is_packed(planner->queue, &group[i]);
    }
    bool is_blended = !is_repacked && can_blend(job);
    return rk_choose(planner, body_for(job, is_blended), call->slot[0].layout.dtype, is_packed) &&
           launch_forward(planner, group, is_blended);
}
