/* Running a vector of placed boxes through patch_lanes.h. */
#ifndef RK_CPU_PASSES_LANE_BATCH_H
#define RK_CPU_PASSES_LANE_BATCH_H

#include "cpu/passes/reader.h"

/* How many of the placed boxes from `first` on read one map, and have samples but no tables. */
RK_INLINE int count_lanes(const placed_lanes *placed, int first) {
    const box_lanes *boxes = &placed->boxes;
    const vint is_placed = (vint)(vlane_numbers() < boxes->count - first);
    const vint level = (vint)vload(&boxes->level[first]);
    const vint samples = (vint)vload(&placed->samples[first]);
    const vint can_go =
        is_placed & (vint)(level == boxes->level[first]) & (vint)(samples < UNSHARED);
    if (__builtin_expect(!vany(~can_go), 1)) {
        return RK_LANES;
    }
    return (int)least_lane(select_int(can_go, vsplat_int(RK_LANES), vlane_numbers()))[0];
}

/* False if most lanes would idle. */
RK_INLINE bool choose_grids(const rk_rules *rules, const lane_axes own[2], int count,
                            patch_lanes *lanes) {
    RK_UNROLL for (int axis = RK_X; axis <= RK_Y; axis++) {
        int ratio = rules->sampling == RK_GRID ? rules->ratio[axis] : 1;
        lanes->grid[axis] = ratio > 0 ? ratio : greatest_lane((vint)vload(own[axis].grid));
        if ((int64_t)lanes->grid[axis] * lanes->bins[axis] > MOST_AXIS_STEPS) {
            return false;
        }
    }
    const bool is_adaptive =
        rules->sampling == RK_GRID && rk_min(rules->ratio[RK_X], rules->ratio[RK_Y]) <= 0;
    rk_lane_int samples = 0;
    for (int lane = 0; is_adaptive && lane < count; lane++) {
        samples += own[RK_X].grid[lane] * own[RK_Y].grid[lane];
    }
    return !is_adaptive || lanes->grid[RK_X] * lanes->grid[RK_Y] * RK_LANES <= 2 * samples;
}

RK_INLINE void list_axis_samples(const rk_rules *rules, rk_axis axis, const lane_axes *own,
                                 int grid, vint base, rk_lane_int stride, vreal share,
                                 axis_step *step) {
    for (int p = 0; p < axis.bins; p++) {
        for (int k = 0; k < grid; k++, step++) {
            step->is_sample =
                rules->sampling == RK_GRID ? (vint)((vint)vload(own->grid) > k) : vsplat_int(-1);
            vreal position = axis_positions(rules, axis, own, vsplat_int(p), vsplat_int(k));
            lane_samples now = samples_at(rules, masked(step->is_sample, position), axis.size);
            step->is_on_map = now.is_on_map & step->is_sample;
            step->offset[0] = base + (now.low & now.is_on_map) * stride;
            step->offset[1] = base + (now.high & now.is_on_map) * stride;
            step->weight[0] = share * now.low_weight;
            step->weight[1] = share * now.high_weight;
        }
    }
}

/* Every lane waits for the largest window, where the bins of one box would be alike. */
RK_INLINE bool has_small_windows(const lane_axes own[2], const rk_view *map) {
    vreal elements = vsplat((rk_real)map->channels);
    RK_UNROLL for (int axis = RK_X; axis <= RK_Y; axis++) {
        elements *= vmin(vload(own[axis].step) + 1, vsplat((rk_real)map->size[axis]));
    }
    return !vany((vint)(elements > 24));
}

RK_INLINE void list_axis_ranges(const rk_rules *rules, rk_axis axis, const lane_axes *own,
                                vint base, rk_lane_int stride, bin_ranges *ranges,
                                axis_step *step) {
    for (int p = 0; p < axis.bins; p++, step++) {
        list_lane_ranges(rules, axis, own, vsplat_int(p), RK_LANES, rk_span_of(0, axis.size), 0,
                         ranges);
        const vint first = (vint)lanes_written(ranges->first);
        step->length = (vint)lanes_written(ranges->end) - first;
        step->offset[0] = base + (first & (vint)(step->length > 0)) * stride;
    }
}

/* Lanes past `count` repeat the last box. False if the boxes are faster by other ways. */
RK_INLINE bool list_patch_lanes(int form, worker *w, int first, int count) {
    const rk_job *job = w->plan->job;
    const rk_rules rules = rules_of(form, job);
    const placed_lanes *placed = w->placed;
    const channels *from = &w->reader;
    patch_lanes *lanes = w->patches;
    const lane_owners owners = {
        first, select_int((vint)(vlane_numbers() < count), vlane_numbers(), vsplat_int(count - 1))};
    const lane_axes own[2] = {own_axes(form, &placed->axes[RK_X], owners),
                              own_axes(form, &placed->axes[RK_Y], owners)};
    if (!choose_grids(&rules, own, count, lanes) ||
        (form == RK_RANGE && !has_small_windows(own, &job->maps[placed->boxes.level[first]]))) {
        return false;
    }
    vreal share = vsplat(1);
    if (form == RK_GRID && rules.reduce == RK_AVG) {
        share /= vreal_of((vint)vload(own[RK_X].grid)) * vreal_of((vint)vload(own[RK_Y].grid));
    }
    vint base = (vint)own_value(placed->boxes.image, owners) * (rk_lane_int)from->image_step;
    for (int i = RK_X; i <= RK_Y; i++, base = (vint){0}, share = vsplat(1)) {
        const rk_axis axis = {.size = (int)placed->axes[i].size[first], .bins = lanes->bins[i]};
        const rk_lane_int stride = (rk_lane_int)from->at.stride[i];
        if (form == RK_RANGE) {
            list_axis_ranges(&rules, axis, &own[i], base, stride, w->windows->ranges,
                             lanes->steps[i]);
        } else {
            list_axis_samples(&rules, axis, &own[i], lanes->grid[i], base, stride, share,
                              lanes->steps[i]);
        }
    }
    return true;
}

/* A patch is one run of `length` elements. */
RK_INLINE void store_patches(roikit_dtype dtype, const plan *p, const rk_real *results, int length,
                             const int *rows, int count) {
    const rk_view *patches = &p->job->patches;
    const ptrdiff_t size = rk_dtype_size(dtype);
    char *const first = (char *)patches->data + patches->byte_offset;
    const ptrdiff_t step = (ptrdiff_t)patches->image_stride * size;
    char *to[RK_LANES];
    RK_UNROLL for (int lane = 0; lane < RK_LANES; lane++) {
        to[lane] = first + rows[lane < count ? lane : 0] * step;
    }
    for (ptrdiff_t i = 0; length < RK_LANES && i < length; i++) {
        scatter_lanes(dtype, vload(results + i * RK_LANES), p->quant, to, count, i * size);
    }
    for (int i = 0; length >= RK_LANES && i < length; i += RK_LANES) {
        write_results(dtype, count, RK_LANES, results, RK_LANES, to, rk_min(i, length - RK_LANES),
                      p->quant);
    }
}

/* Starts a task. The results that pad a block keep a value that is stored as 0. */
static void start_lane_batches(worker *w) {
    const rk_job *job = w->plan->job;
    patch_lanes *lanes = w->patches;
    for (int axis = RK_X; axis <= RK_Y; axis++) {
        lanes->bins[axis] = job->patches.size[axis];
        lanes->result_step[axis] = (ptrdiff_t)job->patches.stride[axis];
    }
    lanes->taps = w->plan->direct == WINDOWS ? 0 : (job->rules.nearest ? 1 : 4);
    lanes->reduce = job->rules.reduce;
    if (has_padding(w->plan, &job->patches)) {
        const int zero = job->patches.dtype == RK_REAL_DTYPE ? 0 : -job->zero_point;
        fill_reals((rk_real *)w->patch_results, w->plan->lane_patch_length * RK_LANES,
                   vsplat((rk_real)zero));
    }
}

/* Needs boxes that count_lanes has counted. False if they have to go another way. */
static RK_NOINLINE bool run_lane_batch(worker *w, const channel_group *group, int first,
                                       int count) {
    const plan *p = w->plan;
    const rk_job *job = p->job;
    const int level = (int)w->placed->boxes.level[first];
    open_in_place(w, level, group);
    if (!RK_FOR_UPRIGHT_FORM(job->rules, list_patch_lanes, w, first, count)) {
        return false;
    }
    for (int c = 0; c < group->count; c++) {
        if (!reduce_patches(&w->reader, c, w->patches,
                            w->patch_results + rk_channel_offset(&job->patches, c))) {
            return false;
        }
    }
    RK_FOR_DTYPE(job->patches.dtype, store_patches, p, (rk_real *)w->patch_results,
                 p->lane_patch_length, w->placed->rows + first, count);
    return true;
}

#endif
