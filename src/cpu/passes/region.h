/* The sums of one region of a map's gradient, from clearing them to storing them. */
#ifndef RK_CPU_PASSES_REGION_H
#define RK_CPU_PASSES_REGION_H

#include "cpu/passes/transfer.h"

/* In a narrow plan each bin of a set has planes of its own, and otherwise a part of each pixel. */
static gradient_sums sums_for(const worker *w, const channel_group *group, const block *region) {
    const plan *p = w->plan;
    gradient_sums sums = {
        .at = dense_pixels(w->region, region, p->pitch * (p->is_narrow ? 1 : p->set_size)),
        .region = *region,
        .count = group->count,
        .is_tight = p->is_narrow};
    sums.channel_step = channel_step_of(p, &sums.at);
    if (p->set_size > 1) {
        sums.bin_step[RK_X] = p->is_narrow ? sums.at.plane_stride * p->planes : pixel_bytes(p);
        sums.bin_step[RK_Y] = sums.bin_step[RK_X] * p->set[RK_X];
    }
    return sums;
}

/* Boxes come in order along the major axis. So a region's rows are cleared just before the first
 * box over them and stored soon after the last, and stay in cache between the two. */
typedef struct {
    gradient_sums sums;
    slice grad;
    int stored, cleared; /* the rows before these */
    int rows_at_once;
} rolling_sums;

static rolling_sums start_rolling(const worker *w, slice grad, const channel_group *group,
                                  const block *region) {
    const plan *p = w->plan;
    rk_span band = region->along[major_axis(p->job)];
    /* Planes are stored fastest in long runs. */
    int pixels =
        contiguous_channels(&grad, 0) == group->count ? (64 << 10) / map_pixel_bytes(p) : 16384;
    char *spare = (char *)w->region + block_volume(region) * map_pixel_bytes(p);
    memset(spare, 0, (size_t)pixel_bytes(p));
    return (rolling_sums){sums_for(w, group, region), grad, band.first, band.first,
                          pieces(pixels, (int)(block_volume(region) / length_of(band)))};
}

static void clear_rows_before(const plan *p, rolling_sums *rolling, int end) {
    const pixels *at = &rolling->sums.at;
    int major = major_axis(p->job);
    int planes = p->is_narrow ? p->planes * p->set_size : 1;
    char *first = at->data + pixel_offset(at, major, rolling->cleared);
    for (int i = 0; end > rolling->cleared && i < planes; i++) {
        memset(first + i * at->plane_stride, 0,
               (size_t)((end - rolling->cleared) * at->stride[major]));
    }
    rolling->cleared = rk_max(rolling->cleared, end);
}

static void store_rows_before(worker *w, rolling_sums *rolling, int end) {
    const plan *p = w->plan;
    int major = major_axis(p->job);
    const rk_view *map = rolling->grad.view;
    block rows = rolling->sums.region;

    for (int zeros = INT_MAX; rolling->stored < end; rolling->stored = rows.along[major].end) {
        int first = rolling->stored;
        rows.along[major] = rk_span_of(first, rk_min(end, first + rolling->rows_at_once));
        /* Where no box lies, the same rows of zeros serve again and again. */
        pixels at = rolling->sums.at;
        zeros = first >= rolling->cleared ? rk_min(zeros, first) : zeros;
        clear_rows_before(p, rolling, first > zeros ? 0 : rows.along[major].end);
        at.origin[major] += first > zeros ? first - zeros : 0;
        slice grad = rolling->grad;
        if (grad.first == 0 && map->stored_channels > map->channels) {
            clear_padding(map, grad.image, &rows);
        }
        for (int i = 0; i < (p->is_narrow ? p->set_size : 1); i++, grad.first++) {
            transfer(w, STORE, &grad, &rows, &at);
            at.data += rolling->sums.bin_step[RK_X];
        }
    }
    rolling->cleared = rk_max(rolling->cleared, end);
    /* The errand can go on behind the next boxes, unless their indices need it. */
    if (p->job->has_indices || end == rolling->sums.region.along[major].end) {
        finish_errand(&w->next.errands[0]);
    }
}

#endif
