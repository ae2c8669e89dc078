/* Cuts a backward pass into tiles of the maps, and chooses the kernel that fills them. */
#include "core/status.h"
#include "gpu/planner.h"

enum {
    LEAST_GATHER_CHANNELS = 8,
    GATHER_TABLE_BYTES = RK_LEAST_SHARED_BYTES - 2048,
    WEIGHTS_BYTES = RK_MAX_STRIPS * sizeof(float),
    USUAL_STRIPS = 4,
    LEAST_REPACKED_ELEMENTS = 1 << 18, /* fewer do not pay for the launch */
    SCATTER_BATCH = 512,
    MOST_PLANES = 8, /* in a tile of the scatter kernel: one 32-byte sector of float32 */
};

static const int most_masks[RK_MASK_KINDS] = {128, 128, 32, RK_MAX_LEVELS, 64};

static int64_t mask_bytes(const rk_job *job) {
    int64_t masks = 0;
    for (int kind = 0; kind < RK_MASK_KINDS; kind++) {
        masks += most_masks[kind];
    }
    int64_t words = rk_divide_up(job->patches.count, RK_MASK_BITS);
    return rk_round_up(masks * words * (int)sizeof(uint32_t), RK_WORKSPACE_HEAD);
}

/* The shared memory that the gather kernel needs for each box. */
static int64_t gather_box_bytes(const rk_job *job, int strips) {
    const int *bins = job->patches.size;
    return job->rules.rotated
               ? (int64_t)bins[RK_Y] * strips * (bins[RK_X] * WEIGHTS_BYTES + (int)sizeof(uint32_t))
               : (bins[RK_X] + bins[RK_Y] + bins[RK_Z]) * WEIGHTS_BYTES +
                     RK_GATHER_MASKS * (int)sizeof(uint32_t);
}

static bool gathers(const rk_job *job) {
    const int *bins = job->patches.size;
    return job->rules.reduce == RK_AVG && !job->rules.position_sensitive && !job->is_float64 &&
           job->patches.channels >= LEAST_GATHER_CHANNELS &&
           rk_max(bins[RK_X], rk_max(bins[RK_Y], bins[RK_Z])) <= RK_MASK_BITS &&
           gather_box_bytes(job, 1) <= GATHER_TABLE_BYTES;
}

static bool repacks(const rk_job *job) {
    double elements =
        (double)job->patches.count * (double)rk_view_pixels(&job->patches) * job->patches.channels;
    return gathers(job) && rk_can_repack(&job->patches, 1) && elements >= LEAST_REPACKED_ELEMENTS;
}

int64_t rk_backward_bytes(const rk_job *job) {
    int64_t spans = job->has_indices ? job->patches.count * (int64_t)sizeof(rk_span) : 0;
    return mask_bytes(job) + (repacks(job) ? rk_repacked_bytes(&job->patches, 1) : spans);
}

/* A level's pixels along an axis, as the tiles see them. */
static int64_t tiled_size(const rk_job *job, const rk_view *level, int axis) {
    if (job->has_indices) {
        return axis == RK_X ? rk_least(rk_view_pixels(level), INT32_MAX) : 1;
    }
    return level->size[axis];
}

static const rk_view *group_of(const rk_planner *planner) {
    return planner->job->map_grads + planner->next.call.first_level;
}

static int longest_side(const rk_planner *planner, int axis) {
    int64_t longest = 1;
    for (int i = 0; i < planner->next.call.level_count; i++) {
        int64_t size = tiled_size(planner->job, &group_of(planner)[i], axis);
        longest = size > longest ? size : longest;
    }
    return (int)longest;
}

/* Numbers the tiles that the plan has shaped, marks the boxes over them, and fills them. */
static bool launch_tiles(rk_planner *planner, int64_t shared_bytes) {
    const rk_job *job = planner->job;
    rk_call *call = &planner->next.call;
    rk_backward_plan *plan = &call->plan.backward;
    int64_t tiles = 0;
    for (int i = 0; i < call->level_count; i++) {
        const rk_view *level = &group_of(planner)[i];
        int64_t count = level->count;
        for (int axis = 0; axis < RK_AXES; axis++) {
            count *= rk_divide_up(tiled_size(job, level, axis), plan->tile[axis]);
        }
        call->slot[i].first_tile = (int)tiles;
        tiles += count;
        plan->chunks = rk_max(plan->chunks, (int)rk_divide_up(level->stored_channels, plan->chunk));
    }
    if (tiles > INT32_MAX) {
        return rk_fail(planner->status, ROIKIT_BAD_VALUE,
                       "map_grads: has more pixels than a GPU takes");
    }
    plan->tiles = (int)tiles;
    for (int axis = 0; axis < RK_AXES; axis++) {
        plan->period[axis] =
            rk_least(rk_divide_up(longest_side(planner, axis), plan->tile[axis]), most_masks[axis]);
    }
    plan->period[RK_BY_SLOT] = call->level_count;
    plan->period[RK_BY_IMAGE] = rk_clamp(call->images, 1, most_masks[RK_BY_IMAGE]);
    plan->masks = RK_WORKSPACE_HEAD;
    bool needs_spans = job->has_indices && plan->period[RK_X] > 1;
    plan->index_spans = needs_spans ? plan->masks + mask_bytes(job) : 0;

    rk_planner marker = *planner;
    return (!needs_spans || (rk_choose(&marker, "span_indices", ROIKIT_INT32, false) &&
                             rk_enqueue(&marker, call->boxes, 2 * sizeof(uint32_t)))) &&
           rk_choose(&marker, "mark", ROIKIT_INT32, false) &&
           rk_enqueue(&marker, rk_divide_up(call->boxes, RK_MASK_BITS),
                      (int64_t)sizeof(rk_span) * RK_MASK_KINDS * RK_MASK_BITS) &&
           rk_enqueue(planner, tiles * plan->chunks,
                      RK_LISTING_BYTES + rk_round_up(plan->batch, 4) * (int)sizeof(int) +
                          shared_bytes);
}

static bool plan_gather(rk_planner *planner) {
    const rk_job *job = planner->job;
    rk_launch *launch = &planner->next;
    rk_view patches = job->patches;
    if (repacks(job)) {
        if (!rk_repack_views(planner, &patches, 1, RK_WORKSPACE_HEAD + mask_bytes(job))) {
            return false;
        }
        launch->call.patches = rk_layout_of(&patches);
        launch->handles.buffer[RK_PATCHES] = patches.data;
    }
    if (!rk_choose(planner, job->rules.rotated ? "gather_rotated" : "gather_upright", patches.dtype,
                   rk_is_packed(planner->queue, &patches))) {
        return false;
    }
    rk_backward_plan *plan = &launch->call.plan.backward;
    plan->packed = true;
    for (int i = 0; i < launch->call.level_count; i++) {
        const rk_view *level = &group_of(planner)[i];
        plan->packed &= rk_is_packed(planner->queue, level);
        plan->channels_last |= rk_has_channels_last(level) || level->block > 1 ||
                               level->stored_channels > level->channels;
    }
    int threads = launch->threads;
    int height_bits = rk_bits_for(longest_side(planner, RK_Y));
    int least_strips = rk_min(1 << height_bits, USUAL_STRIPS);
    plan->lane_bits =
        rk_bits_for(rk_least(rk_divide_up(patches.channels, RK_QUAD), threads / least_strips));
    int strips = rk_min(rk_min(threads >> plan->lane_bits, 1 << height_bits), RK_MAX_STRIPS);
    while (gather_box_bytes(job, strips) > GATHER_TABLE_BYTES) {
        strips /= 2;
    }
    rk_limit_threads(planner, rk_max(strips << plan->lane_bits, 128));
    plan->tile[RK_X] = RK_STRIP;
    plan->tile[RK_Y] = strips;
    plan->tile[RK_Z] = 1;
    plan->chunk = RK_QUAD << plan->lane_bits;

    /* A batch gives each thread about one bin to weigh. */
    const int *bins = patches.size;
    int entries =
        job->rules.rotated ? bins[RK_X] * bins[RK_Y] : bins[RK_X] + bins[RK_Y] + bins[RK_Z];
    int64_t box_bytes = gather_box_bytes(job, strips);
    plan->batch = rk_clamp(launch->threads / entries, 1, (int)(GATHER_TABLE_BYTES / box_bytes));
    int stage_bytes =
        plan->channels_last ? 0 : launch->threads * (RK_STRIP + 1) * (int)sizeof(float);
    return launch_tiles(planner, rk_max(plan->batch * (int)box_bytes, stage_bytes));
}

static bool gathers_columns(const rk_job *job) {
    enum { LEAST_COLUMNS = 24 };
    return job->rules.reduce == RK_AVG && !job->rules.position_sensitive && !job->is_float64 &&
           !job->rules.rotated && job->rules.dims < 3 && job->patches.size[RK_X] >= LEAST_COLUMNS;
}

static bool plan_columns(rk_planner *planner) {
    enum { THREAD_BYTES = (RK_COLUMN_ROWS + 1) * RK_QUAD * 4 + 16 + (RK_BAND_PITCH + 1) * 4 };
    rk_launch *launch = &planner->next;
    rk_backward_plan *plan = &launch->call.plan.backward;
    if (!rk_choose(planner, "gather_columns", planner->job->patches.dtype, false)) {
        return false;
    }
    const int *bins = planner->job->patches.size;
    rk_limit_threads(planner, rk_max(1 << rk_bits_for(rk_max(bins[RK_X], bins[RK_Y])), 64));
    plan->tile[RK_X] = launch->threads;
    plan->tile[RK_Y] = RK_COLUMN_ROWS;
    plan->tile[RK_Z] = 1;
    plan->chunk = RK_QUAD;
    plan->batch = 1;
    return launch_tiles(planner, (int64_t)(launch->threads + 1) * THREAD_BYTES);
}

/* Bits enough to count the terms that one box can send to one pixel. */
static int term_bits(const rk_job *job) {
    enum { MOST_ADAPTIVE_SAMPLES = 16 };
    int bits = job->rules.position_sensitive ? 0 : rk_bits_for(rk_view_pixels(&job->patches));
    for (int axis = 0; job->rules.reduce == RK_AVG && axis < job->rules.dims; axis++) {
        int ratio = job->rules.sampling == RK_GRID ? job->rules.ratio[axis] : 0;
        bits += rk_bits_for(ratio > 0 ? ratio : MOST_ADAPTIVE_SAMPLES);
    }
    return bits;
}

/* The largest tile of at most `area` pixels, wider than high. */
static void shape_scatter_tile(rk_planner *planner, int area) {
    int *tile = planner->next.call.plan.backward.tile;
    int side[RK_AXES];
    for (int axis = 0; axis < RK_AXES; axis++) {
        side[axis] = longest_side(planner, axis);
        tile[axis] = rk_min(side[axis], area);
    }
    while ((int64_t)tile[RK_X] * tile[RK_Y] * tile[RK_Z] > area) {
        int axis = tile[RK_Z] >= tile[RK_Y] ? RK_Z : RK_Y;
        axis = tile[RK_X] > 2 * tile[axis] || tile[axis] == 1 ? RK_X : axis;
        tile[axis] -= rk_max(tile[axis] / 8, 1);
    }
    for (int axis = 0; axis < RK_AXES; axis++) {
        tile[axis] = (int)rk_divide_up(side[axis], rk_divide_up(side[axis], tile[axis]));
    }
}

static bool plan_scatter(rk_planner *planner) {
    const rk_job *job = planner->job;
    rk_call *call = &planner->next.call;
    rk_backward_plan *plan = &call->plan.backward;
    const char *body = job->has_indices ? "scatter_to_indices" : "scatter_to_samples";
    if (job->reads_maps) {
        body = "scatter_to_winners";
        rk_fill_slots(planner, call->level_count, job->maps);
    }
    if (!rk_choose(planner, body, job->patches.dtype, false)) {
        return false;
    }
    /* A term is under 2^(precision + 1), and a sum has to stay under 2^63. */
    enum { SUM_BITS = 61, WANTED_PRECISION = 32 };
    int spare_bits = rk_clamp(SUM_BITS - WANTED_PRECISION - term_bits(job), 0, 16);
    plan->batch = rk_min(SCATTER_BATCH, rk_clamp(call->boxes, 1, 1 << spare_bits));
    plan->precision = SUM_BITS - term_bits(job) - rk_bits_for(plan->batch);

    int cell_bytes = job->is_float64 ? 28 : 16;
    int cells =
        (planner->queue->shared_bytes - RK_LISTING_BYTES - SCATTER_BATCH * (int)sizeof(int)) /
        cell_bytes;
    const rk_view *level = group_of(planner);
    plan->channels_last = rk_has_channels_last(level);
    /* Small planes share a block, so that its threads have work. */
    int64_t planes =
        plan->channels_last
            ? MOST_PLANES
            : 2 * RK_MAX_THREADS / rk_max(rk_least(rk_view_pixels(level), INT32_MAX), 1);
    plan->chunk = rk_max(rk_least(planes, rk_min(level->stored_channels, MOST_PLANES)), 1);
    shape_scatter_tile(planner, cells / plan->chunk);
    return launch_tiles(planner, (int64_t)cell_bytes * plan->chunk * plan->tile[RK_X] *
                                     plan->tile[RK_Y] * plan->tile[RK_Z]);
}

bool rk_plan_backward(rk_planner *planner) {
    if (gathers(planner->job)) {
        return plan_gather(planner);
    }
    return gathers_columns(planner->job) ? plan_columns(planner) : plan_scatter(planner);
}
