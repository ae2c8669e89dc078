/* The part of a plan that says which kernels a job's boxes may take, and what their lanes hold. */
#ifndef RK_CPU_PASSES_KERNEL_CHOICE_H
#define RK_CPU_PASSES_KERNEL_CHOICE_H

#include "cpu/passes/plan.h"

static void plan_kernels(plan *p) {
    const rk_rules *rules = &p->job->rules;
    p->has_tables = rules->reduce == RK_AVG && !rules->rotated && !rules->position_sensitive;
    p->direct = rules->sampling == RK_RANGE ? WINDOWS : SAMPLE_LISTS;
    if (rules->sampling == RK_INTEGRAL || p->job->pass == ROIKIT_BOX_BACKWARD) {
        p->direct = NO_DIRECT;
    }
}

/* Setting up tables takes about as long as 50 samples of a few vectors, or 70 backward. */
static void plan_light_boxes(plan *p) {
    const rk_job *job = p->job;
    bool is_backward = job->pass == ROIKIT_BACKWARD;
    p->light_samples =
        (is_backward ? 2100 : 1500) / (24 + pieces(rk_min(job->patches.channels, 128), RK_LANES));
    /* Tables whose vectors run along a row take longer to set up, and one tap is less than four. */
    if (job->patches.channels <= 2 && (!is_backward || job->patches.dtype == RK_REAL_DTYPE)) {
        p->light_samples += p->light_samples * 2 / 5;
    } else if (job->rules.nearest && job->patches.channels >= 8) {
        p->light_samples *= 2;
    }
    double samples = (double)rk_view_pixels(&job->patches);
    for (int axis = 0; job->rules.sampling != RK_POINT && axis < job->rules.dims; axis++) {
        samples *= job->rules.ratio[axis];
    }
    p->is_always_light = p->direct == SAMPLE_LISTS && samples > 0 && samples <= p->light_samples;
}

/* Whether each row is one run of elements, `pitch` to a pixel. */
static bool has_pitch(const rk_view *view, int pitch) {
    return view->block == 1 && (pitch == 1 || view->block_stride == 1) &&
           (view->stride[RK_X] == pitch || view->size[RK_X] == 1);
}

static bool all_have_pitch(const rk_job *job, int pitch) {
    bool have = has_pitch(&job->patches, pitch);
    for (int level = 0; level < job->levels; level++) {
        have &= has_pitch(&rk_job_levels(job)[level], pitch);
    }
    return have;
}

/* Planes are best taken as they are, a few at a time, where a slab would hold little of the map, or
 * where transposing the results would be most of the work. */
static bool suits_planes(const plan *p) {
    const rk_job *job = p->job;
    bool suits =
        job->pass == ROIKIT_FORWARD && p->has_tables && !p->is_always_light &&
        job->rules.dims > 1 && job->patches.channels > 0 &&
        (rk_view_pixels(&job->maps[job->levels - 1]) >= 100000 || job->patches.size[RK_X] >= 48);
    for (int level = 0; suits && level < job->levels; level++) {
        suits = !has_contiguous_channels(&job->maps[level]);
    }
    return suits && all_have_pitch(job, 1);
}

/* The pitch of a narrow plan, or 0. */
static int narrow_pitch(const plan *p) {
    const rk_job *job = p->job;
    int channels = job->patches.channels;
    if (suits_planes(p)) {
        return 1;
    }
    if (channels == 0 || channels >= rk_min(p->has_tables ? 8 : 5, RK_LANES)) {
        return 0;
    }
    int pitch = rk_job_levels(job)->stride[RK_X] == channels ? channels : 1;
    /* Listing the lanes of a row has to be repaid by many rows, or by many lanes to a pixel. */
    int most = job->rules.dims == 1 ? 2 : (job->pass == ROIKIT_BOX_BACKWARD ? 4 : channels);
    /* Short rows of several planes are slower than padded pixels, if those stay in L2. */
    bool suits_slab = p->has_tables && pitch == 1 && channels >= 4 && job->rules.dims < 3 &&
                      job->patches.size[RK_X] <= 20 && rk_view_pixels(rk_job_levels(job)) <= 16384;
    bool is_narrow = pitch <= most && !suits_slab && all_have_pitch(job, pitch);
    return job->rules.position_sensitive ? 1 : is_narrow * pitch;
}

static void plan_sharing(plan *p) {
    const rk_job *job = p->job;
    const rk_rules *rules = &job->rules;
    int bins = (int)volume_of(p->tile);
    double samples = bins;
    for (int axis = 0; rules->sampling == RK_GRID && axis < rules->dims; axis++) {
        samples *= rules->ratio[axis] > 0 ? rules->ratio[axis] : 1.5;
    }
    p->taps_in_tile =
        (int)fmin(samples * (p->direct == WINDOWS || rules->nearest ? 1 : 4), INT_MAX);
    bool can_share = p->direct != NO_DIRECT && job->patches.count > 0 && rules->dims == 2 &&
                     p->tiles == 1 && job->fill == 0 && job->pass != ROIKIT_TANGENT &&
                     2 * bins <= BATCH &&
                     samples <= (job->patches.channels <= 2 ? BATCH : BATCH / 2) &&
                     (!p->has_tables || (p->direct == SAMPLE_LISTS && samples <= p->light_samples));
    p->boxes_in_batch = can_share ? rk_clamp(SHARED_TILE_BYTES / (bins * pixel_bytes(p)), 1,
                                             rk_min(BATCH / bins, MOST_BOXES))
                                  : 1;
}

/* Whether each patch fills one run of memory, padding and all. */
static bool has_dense_patches(const rk_view *patches) {
    const int64_t columns = patches->size[RK_X];
    const int64_t bins = rk_view_pixels(patches);
    const int pitch = patches->block_stride == bins && bins > 1 ? 1 : patches->stored_channels;
    return has_pitch(patches, pitch) &&
           (columns == bins || patches->stride[RK_Y] == columns * pitch);
}

static void plan_lane_batches(plan *p) {
    const rk_job *job = p->job;
    const rk_rules *rules = &job->rules;
    const int64_t length = rk_view_pixels(&job->patches) * job->patches.stored_channels;
    const bool is_plain = job->pass == ROIKIT_FORWARD && rules->dims == 2 && !rules->rotated &&
                          !rules->position_sensitive && job->fill == 0 && !job->has_indices;
    /* A lane waits for the longest grid, so adaptive ones have to be short enough to share. */
    const bool is_even =
        rules->sampling != RK_GRID || (rules->ratio[RK_X] > 0 && rules->ratio[RK_Y] > 0);
    const bool is_light = p->boxes_in_batch > 1 || (p->has_tables ? p->is_always_light : is_even);
    const bool suits = is_plain && is_light && p->has_compact_maps && p->tiles == 1 &&
                       p->padding == 0 && job->patches.channels <= MOST_LANE_CHANNELS &&
                       job->patches.count >= RK_LANES / 2 && length * RK_LANES <= MOST_LANE_REALS &&
                       has_dense_patches(&job->patches);
    p->lane_patch_length = suits ? (int)length : 0;
}

#endif
