/* Where the boxes touch little of a gradient, it is cleared in one go and they add to it in place.
 * The additions are those of a region's sums, in the same order, so the choice changes no bit. */
#ifndef RK_CPU_PASSES_SPARSE_H
#define RK_CPU_PASSES_SPARSE_H

#include "cpu/passes/crew.h"

/* The kernels need rk_real, evenly spaced channels, and offsets that NOWHERE outweighs. */
static bool can_add_in_place(const rk_view *map) {
    double bytes = 0;
    bool ascends = true;
    for (int axis = 0; axis < RK_AXES; axis++) {
        bytes += (double)map->stride[axis] * map->size[axis] * sizeof(rk_real);
        ascends &= map->stride[axis] >= 0;
    }
    return map->dtype == RK_REAL_DTYPE && map->block == 1 && ascends && bytes < -(double)NOWHERE;
}

static bool is_sparse(const plan *p, const box_list *boxes) {
    const rk_job *job = p->job;
    bool is_possible = !p->has_tables || p->is_always_light;
    double pixels = 0;
    double covered = 0;
    for (int level = 0; level < job->levels; level++) {
        const rk_view *map = &job->map_grads[level];
        /* An index counts pixels through whole rows. */
        is_possible &=
            can_add_in_place(map) && !has_padding(p, map) &&
            (!job->has_indices || map->stride[RK_Y] == map->stride[RK_X] * map->size[RK_X]);
        pixels += (double)rk_view_pixels(map) * map->count;
        covered += job->has_indices ? 0 : boxes->pixels[level];
    }
    const double taps = fmax(
        (double)job->patches.count * p->taps_in_tile * (double)(p->tiles * p->bin_sets), covered);
    /* Position-sensitive sums are slow to store with channels last. */
    const int pixels_to_a_tap =
        p->set_size > 1 && has_contiguous_channels(job->map_grads) ? (p->is_narrow ? 2 : 4) : 10;
    return is_possible && taps * pixels_to_a_tap < pixels * (double)p->bin_sets * p->set_size;
}

/* A part is some rows of one image, or else some of its planes. */
static void clear_part(worker *w, const void *details, size_t task) {
    const rk_job *job = w->plan->job;
    const int64_t parts = *(const int64_t *)details;
    const int64_t part = (int64_t)task % parts;
    const int image = (int)((int64_t)task / parts);
    for (int level = 0; level < job->levels; level++) {
        const rk_view *map = &job->map_grads[level];
        const bool is_by_row = has_contiguous_channels(map);
        const int count = is_by_row ? map->size[major_axis(job)] : map->channels;
        const rk_span some = {(int)part_start(count, parts, part),
                              (int)part_start(count, parts, part + 1)};
        const rk_span planes = is_by_row ? rk_span_of(0, map->channels) : some;
        block rows = block_of_size(map->size);
        if (is_by_row) {
            rows.along[major_axis(job)] = some;
        }
        if (!block_is_empty(&rows)) {
            const slice grad = {map, image, planes.first, 1, length_of(planes), {0, 0}};
            fill_block(&grad, &rows, 0, w->plan->streams);
        }
    }
}

static void clear_gradient(const crew *team) {
    const int images = team->plan->job->map_grads->count;
    int64_t parts = parts_for(team, INT_MAX, rk_max(images, 1), 4);
    run_tasks(team, clear_part, &parts, parts * images, IN_STRETCHES);
}

/* A channel at a time, since a vector could reach into another task's. */
static gradient_sums sums_in_place(const slice *grad, const block *region) {
    gradient_sums sums = {
        .at = pixels_in_place(grad), .region = *region, .count = grad->count, .is_tight = true};
    const rk_span *along = region->along;
    sums.at.data = element_at(grad, 0, along[RK_X].first, along[RK_Y].first, along[RK_Z].first);
    for (int axis = 0; axis < RK_AXES; axis++) {
        sums.at.origin[axis] = along[axis].first;
    }
    sums.channel_step = sums.at.plane_stride * grad->step;
    sums.bin_step = grad->step > 1 ? sums.at.plane_stride : 0;
    return sums;
}

#endif
