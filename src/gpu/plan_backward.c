/* Cuts a backward pass into tiles of the maps, and chooses the kernel that fills them. */
#include "core/status.h"
#include "gpu/planner.h"

enum {
    LEAST_GATHER_CHANNELS = 8,
    GATHER_TABLE_BYTES = RK_LEAST_SHARED_BYTES - 2048,
    WEIGHTS_BYTES = RK_STRIP * sizeof(float),
    SUMS_BYTES = RK_STRIP * RK_QUAD * sizeof(float), /* of a thread of the gather kernels */
    SPARE_PAIRS = 1 << 17, /* of words that the workspace may hold beyond those for each box */
    SCATTER_BATCH = 512,
    CULLED_BATCH = 64, /* whose bins take less memory than the rest of SCATTER_BATCH's rows */
    MOST_PLANES = 8,   /* in a tile of the scatter kernel: one 32-byte sector of float32 */
};

/* With a copy of the boxes, the masks have to stay within 64 bytes a box. */
static int most_masks(const rk_job *job, int kind) {
    static const int most[RK_MASK_KINDS] = {96, 128, 32, RK_MAX_LEVELS, 64};
    int axes = job->has_indices ? 1 : job->rules.dims;
    return kind >= axes && kind < RK_AXES ? 1 : most[kind];
}

static int64_t mask_bytes(const rk_job *job) {
    int64_t masks = 0;
    for (int kind = 0; kind < RK_MASK_KINDS; kind++) {
        masks += most_masks(job, kind);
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

/* The tiles whose boxes the workspace has room to count. */
static int counted_tiles(const rk_job *job) {
    double tiles = 0;
    for (const rk_view *level = job->map_grads; level < job->map_grads + job->levels; level++) {
        tiles += (double)level->count * level->size[RK_Z] *
                 (double)(rk_divide_up(level->size[RK_X], RK_STRIP) *
                          rk_divide_up(level->size[RK_Y], RK_MAX_STRIPS));
    }
    return gathers(job) && tiles <= SPARE_PAIRS ? (int)tiles : 0;
}

/* With no more bins than this, a tile looks at them all at once. */
static bool has_large_patches(const rk_job *job) {
    return rk_view_pixels(&job->patches) > RK_MAX_THREADS && !job->rules.position_sensitive;
}

static int band_rows(const rk_job *job) {
    int bands = has_large_patches(job) ? rk_max(SPARE_PAIRS / rk_max(job->patches.count, 1), 1) : 1;
    return (int)rk_divide_up(job->patches.size[RK_Y], bands);
}

static int bands_of(const rk_job *job) {
    return (int)rk_divide_up(job->patches.size[RK_Y], band_rows(job));
}

/* The patches are read in place, so the workspace does not follow the size of any tensor. */
int64_t rk_backward_bytes(const rk_job *job) {
    int64_t pairs =
        job->has_indices ? (int64_t)job->patches.count * bands_of(job) : counted_tiles(job) + 1;
    return mask_bytes(job) + (job->patches.count > 0 ? pairs * 2 * (int)sizeof(uint32_t) : 0);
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

/* Numbers the tiles that the plan has shaped. */
static bool number_tiles(rk_planner *planner) {
    rk_call *call = &planner->next.call;
    rk_backward_plan *plan = &call->plan.backward;
    int64_t tiles = 0;
    for (int i = 0; i < call->level_count; i++) {
        const rk_view *level = &group_of(planner)[i];
        int64_t count = level->count;
        for (int axis = 0; axis < RK_AXES; axis++) {
            count *= rk_divide_up(tiled_size(planner->job, level, axis), plan->tile[axis]);
        }
        call->slot[i].first_tile = (int)tiles;
        tiles += count;
    }
    plan->tiles = (int)tiles;
    return tiles <= INT32_MAX || rk_fail(planner->status, ROIKIT_BAD_VALUE,
                                         "map_grads: has more pixels than a GPU takes");
}

static int chunks_of(const rk_planner *planner, int chunk) {
    int channels = 0;
    for (int i = 0; i < planner->next.call.level_count; i++) {
        channels = rk_max(channels, group_of(planner)[i].stored_channels);
    }
    return (int)rk_divide_up(channels, chunk);
}

/* The shared memory before a kernel's own; see rk_tile_memory. */
static int listing_bytes(int batch) {
    return RK_LISTING_BYTES + (int)rk_round_up(batch, 4) * (int)sizeof(int);
}

/* Marks the boxes over the numbered tiles, and fills the tiles. */
static bool launch_tiles(rk_planner *planner, int64_t shared_bytes) {
    const rk_job *job = planner->job;
    rk_call *call = &planner->next.call;
    rk_backward_plan *plan = &call->plan.backward;
    plan->chunks = chunks_of(planner, plan->chunk);
    for (int axis = 0; axis < RK_AXES; axis++) {
        plan->period[axis] = rk_least(rk_divide_up(longest_side(planner, axis), plan->tile[axis]),
                                      most_masks(job, axis));
    }
    plan->period[RK_BY_SLOT] = call->level_count;
    plan->period[RK_BY_IMAGE] = rk_clamp(call->images, 1, most_masks(job, RK_BY_IMAGE));
    bool needs_spans = job->has_indices && plan->period[RK_X] > 1;
    plan->index_spans = needs_spans ? RK_WORKSPACE_HEAD + mask_bytes(job) : 0;

    rk_planner marker = *planner;
    return (!needs_spans ||
            (rk_choose_auxiliary(&marker, "span_indices") &&
             rk_enqueue(&marker, (int64_t)call->boxes * plan->bands, 2 * sizeof(uint32_t)))) &&
           rk_choose_auxiliary(&marker, "mark") &&
           rk_enqueue(&marker, rk_divide_up(call->boxes, RK_MASK_BITS),
                      (int64_t)sizeof(rk_span) * RK_MASK_KINDS * RK_MASK_BITS) &&
           (plan->crowds.at == 0 ||
            (rk_choose_auxiliary(&marker, "count_boxes") &&
             rk_enqueue(&marker, rk_divide_up(plan->tiles, marker.next.threads),
                        sizeof(uint32_t)))) &&
           rk_enqueue(planner, plan->crowds.helpers + (int64_t)plan->tiles * plan->chunks,
                      listing_bytes(plan->batch) + shared_bytes);
}

static bool gathers_planes(const rk_planner *planner) {
    bool is_blocked = planner->job->patches.block > 1;
    for (int i = 0; i < planner->next.call.level_count; i++) {
        is_blocked |= group_of(planner)[i].block > 1;
    }
    return !is_blocked && !rk_has_channels_last(&planner->job->patches);
}

static bool choose_gather(rk_planner *planner, bool by_pixel) {
    static const char *const bodies[2][2] = {{"gather_upright", "gather_rotated"},
                                             {"gather_planes", "gather_rotated_planes"}};
    const rk_view *patches = &planner->job->patches;
    const char *body = bodies[by_pixel][planner->job->rules.rotated != 0];
    bool is_packed = !by_pixel && rk_is_packed(planner->queue, patches);
    /* The threads settle the order of additions, which may not follow the address. So they have to
     * suit the kernel for the other alignment too. */
    int threads = RK_MAX_THREADS;
    if (!by_pixel && rk_is_packable(patches) && planner->queue->threads_vary) {
        if (!rk_choose(planner, body, patches->dtype, !is_packed)) {
            return false;
        }
        threads = planner->next.threads;
    }
    bool is_chosen = rk_choose(planner, body, patches->dtype, is_packed);
    planner->next.threads = rk_min(planner->next.threads, threads);
    return is_chosen;
}

/* The smallest useful team fills a warp, and finds a box in each batch. */
static int least_lane_bits(const rk_launch *launch) {
    const rk_backward_plan *plan = &launch->call.plan.backward;
    int threads = rk_max(RK_WARP, (int)rk_divide_up(launch->threads, plan->batch));
    return rk_bits_for(rk_divide_up(threads, plan->tile[RK_Y]));
}

/* Gives the smallest teams to every tile if the tiles are few, and else to the crowded ones. */
static void plan_crowds(rk_planner *planner) {
    enum { FEW_BLOCKS = 1024, CROWD_BINS = 16 * 49, HELPERS_TO_A_PROCESSOR = 16 };
    const rk_job *job = planner->job;
    rk_backward_plan *plan = &planner->next.call.plan.backward;
    int lane_bits = rk_min(plan->lane_bits, least_lane_bits(&planner->next));
    int chunks = chunks_of(planner, RK_QUAD << lane_bits);
    int64_t items = (int64_t)plan->tiles * chunks;
    /* The more work there is in all, the longer a tile may take. */
    int most_boxes = rk_max(rk_clamp(CROWD_BINS / (int)rk_view_pixels(&job->patches), 2, 16),
                            job->patches.count / 256);
    plan->crowds.most_boxes = most_boxes;
    if (items <= FEW_BLOCKS && plan->tiles <= job->patches.count) {
        plan->lane_bits = (short)lane_bits;
    } else if (lane_bits < plan->lane_bits && job->patches.count > most_boxes &&
               plan->tiles <= counted_tiles(job) && items <= INT32_MAX / 2) {
        int helpers = rk_least(items, HELPERS_TO_A_PROCESSOR * planner->queue->processors);
        plan->crowds = (rk_crowd_plan){RK_WORKSPACE_HEAD + mask_bytes(job), most_boxes, helpers,
                                       chunks, lane_bits};
    }
}

static bool plan_gather(rk_planner *planner) {
    enum { MOST_TEAMS = 8, SPARSE_TILES_TO_A_BOX = 16 };
    const rk_job *job = planner->job;
    rk_launch *launch = &planner->next;
    rk_backward_plan *plan = &launch->call.plan.backward;
    bool by_pixel = gathers_planes(planner);
    if (!choose_gather(planner, by_pixel)) {
        return false;
    }
    bool is_packed = true;
    for (int i = 0; i < launch->call.level_count; i++) {
        is_packed &= rk_is_packed(planner->queue, &group_of(planner)[i]);
    }
    plan->packed = is_packed;
    int strips = 1 << rk_bits_for(rk_min(longest_side(planner, RK_Y), RK_MAX_STRIPS));
    while (strips > 1 && (strips * RK_STRIP > launch->threads ||
                          gather_box_bytes(job, strips) > GATHER_TABLE_BYTES)) {
        strips /= 2;
    }
    plan->tile[RK_X] = RK_STRIP;
    plan->tile[RK_Y] = strips;
    plan->tile[RK_Z] = 1;
    if (!number_tiles(planner)) {
        return false;
    }
    int lanes = rk_least(rk_divide_up(job->patches.channels, RK_QUAD), launch->threads / strips);
    plan->lane_bits = (short)rk_bits_for(by_pixel ? rk_max(lanes, RK_STRIP) : lanes);
    /* More than one team is no use where most tiles have no boxes. */
    int teams = plan->tiles / SPARSE_TILES_TO_A_BOX > job->patches.count ? 1 : MOST_TEAMS;
    rk_limit_threads(planner, rk_max(teams * strips << plan->lane_bits, 2 * RK_WARP));

    /* A batch gives each thread about two bins of 7x7 to weigh, and each team as many boxes. */
    int box_bytes = (int)gather_box_bytes(job, strips);
    int batch = rk_min(launch->threads / 8, GATHER_TABLE_BYTES / box_bytes);
    plan->batch = (short)(batch > MOST_TEAMS ? batch - batch % MOST_TEAMS : batch);
    plan_crowds(planner);
    plan->chunk = RK_QUAD << plan->lane_bits;
    return launch_tiles(planner, rk_max(plan->batch * box_bytes, launch->threads / 2 * SUMS_BYTES));
}

static bool gathers_columns(const rk_job *job) {
    enum { LEAST_COLUMNS = 24 };
    return job->rules.reduce == RK_AVG && !job->rules.position_sensitive && !job->is_float64 &&
           !job->rules.rotated && job->rules.dims < 3 && job->patches.size[RK_X] >= LEAST_COLUMNS;
}

/* The size of rk_column_tables. */
static int column_table_bytes(int batch, int threads) {
    enum { THREAD_BYTES = (RK_COLUMN_ROWS + 1) * RK_QUAD * 4 + 16 + (RK_BAND_PITCH + 1) * 4 };
    return batch * RK_COLUMN_BOX_BYTES + (threads + 1) * THREAD_BYTES;
}

static bool plan_columns(rk_planner *planner) {
    rk_launch *launch = &planner->next;
    rk_backward_plan *plan = &launch->call.plan.backward;
    if (!rk_choose(planner, "gather_columns", planner->job->patches.dtype, false)) {
        return false;
    }
    const int *bins = planner->job->patches.size;
    rk_limit_threads(planner, rk_max(1 << rk_bits_for(rk_max(bins[RK_X], bins[RK_Y])), 64));
    plan->batch = 4;
    while (listing_bytes(plan->batch) + column_table_bytes(plan->batch, launch->threads) >
           planner->queue->shared_bytes) {
        launch->threads /= 2;
    }
    plan->tile[RK_X] = launch->threads;
    plan->tile[RK_Y] = RK_COLUMN_ROWS;
    plan->tile[RK_Z] = 1;
    plan->chunk = RK_QUAD;
    return number_tiles(planner) &&
           launch_tiles(planner, column_table_bytes(plan->batch, launch->threads));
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
    if (job->rules.rotated) {
        body = "scatter_to_rotated";
    } else if (job->reads_maps) {
        body = "scatter_to_winners";
        rk_fill_slots(planner, call->level_count, job->maps);
    }
    if (!rk_choose(planner, body, job->patches.dtype, false)) {
        return false;
    }
    int cell_bytes = job->is_float64 ? 28 : 16;
    int cells = (planner->queue->shared_bytes - listing_bytes(SCATTER_BATCH)) / cell_bytes;
    const rk_view *level = group_of(planner);
    plan->channels_last = rk_has_channels_last(level);
    /* Small planes share a block, so that its threads have work. */
    int64_t planes =
        plan->channels_last
            ? MOST_PLANES
            : 2 * RK_MAX_THREADS / rk_max(rk_least(rk_view_pixels(level), INT32_MAX), 1);
    plan->chunk = rk_max(rk_least(planes, rk_min(level->stored_channels, MOST_PLANES)), 1);
    shape_scatter_tile(planner, cells / plan->chunk);
    int64_t pixels = (int64_t)plan->tile[RK_X] * plan->tile[RK_Y] * plan->tile[RK_Z];
    for (int axis = 0; axis < RK_AXES; axis++) {
        if (plan->tile[axis] < longest_side(planner, axis)) {
            plan->culls = has_large_patches(job);
        }
    }
    plan->band_rows = band_rows(job);
    plan->bands = bands_of(job);

    /* A term is under 2^(precision + 1), and a sum has to stay under 2^63. */
    enum { SUM_BITS = 61, WANTED_PRECISION = 32 };
    int spare_bits = rk_clamp(SUM_BITS - WANTED_PRECISION - term_bits(job), 0, 16);
    plan->batch = (short)rk_min(plan->culls ? CULLED_BATCH : SCATTER_BATCH,
                                rk_clamp(call->boxes, 1, 1 << spare_bits));
    plan->precision = (short)(SUM_BITS - term_bits(job) - rk_bits_for(plan->batch));
    int culled_bytes = plan->culls ? plan->batch * RK_AXES * (int)sizeof(rk_span) : 0;
    return number_tiles(planner) &&
           launch_tiles(planner, pixels * plan->chunk * cell_bytes + culled_bytes);
}

bool rk_plan_backward(rk_planner *planner) {
    if (gathers(planner->job)) {
        return plan_gather(planner);
    }
    return gathers_columns(planner->job) ? plan_columns(planner) : plan_scatter(planner);
}
