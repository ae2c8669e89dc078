/* The sums of one region of a map's gradient, from clearing them to storing them. */
#ifndef RK_CPU_PASSES_REGION_H
#define RK_CPU_PASSES_REGION_H

#include "cpu/passes/sparse.h"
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
        sums.bin_step = p->is_narrow ? sums.at.plane_stride * p->planes : pixel_bytes(p);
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
    int long_gap;              /* rows without a box that are worth clearing in place */
    const channel_group *last; /* the group, if it has the map's last channel; else NULL */
} rolling_sums;

static rolling_sums start_rolling(const worker *w, slice grad, const channel_group *group,
                                  const block *region, bool is_in_place) {
    const plan *p = w->plan;
    rk_span band = region->along[major_axis(p->job)];
    if (is_in_place) {
        /* Its rows count as cleared and stored. */
        return (rolling_sums){sums_in_place(&grad, region), grad, band.end, band.end, 1, 1, NULL};
    }
    /* Planes are stored fastest in long runs. */
    int pixels =
        contiguous_channels(&grad, 0) == group->count ? (64 << 10) / map_pixel_bytes(p) : 16384;
    char *spare = (char *)w->region + block_volume(region) * map_pixel_bytes(p);
    memset(spare, 0, (size_t)pixel_bytes(p));
    int row = (int)(block_volume(region) / length_of(band));
    return (rolling_sums){sums_for(w, group, region),
                          grad,
                          band.first,
                          band.first,
                          pieces(pixels, row),
                          pieces(256, row),
                          group->number == p->groups * p->bin_sets - 1 ? group : NULL};
}

/* Given the first row of the next box. */
RK_INLINE bool has_rows_to_store(const rolling_sums *rolling, int start) {
    return start >= rolling->stored + rolling->rows_at_once ||
           start >= rolling->cleared + rolling->long_gap;
}

RK_INLINE void clear_rows_before(const plan *p, rolling_sums *rolling, int end) {
    if (end <= rolling->cleared) {
        return;
    }
    const pixels *at = &rolling->sums.at;
    int major = major_axis(p->job);
    int planes = p->is_narrow ? p->planes * p->set_size : 1;
    char *first = at->data + pixel_offset(at, major, rolling->cleared);
    for (int i = 0; i < planes; i++) {
        memset(first + i * at->plane_stride, 0,
               (size_t)((end - rolling->cleared) * at->stride[major]));
    }
    rolling->cleared = end;
}

static void store_sums(worker *w, rolling_sums *rolling, const block *rows) {
    const plan *p = w->plan;
    slice grad = rolling->grad;
    pixels at = rolling->sums.at;
    clear_rows_before(p, rolling, rows->along[major_axis(p->job)].end);
    for (int i = 0; i < (p->is_narrow ? p->set_size : 1); i++, grad.first++) {
        transfer(w, STORE, &grad, rows, &at);
        at.data += rolling->sums.bin_step;
    }
    if (rolling->last != NULL) {
        clear_padding(p, rolling->last, grad.view, grad.image, rows);
    }
}

/* Each of the group's channels stands for a set of neighbours in the map. */
static void store_zeros(const plan *p, const rolling_sums *rolling, const block *rows) {
    slice part = rolling->grad;
    int parts = p->bin_sets > 1 ? part.count : 1;
    part.count = part.count / parts * p->set_size;
    part.step = 1;
    for (int i = 0; i < parts; i++, part.first += rolling->grad.step) {
        part.count += rolling->last != NULL && i == parts - 1
                          ? part.view->stored_channels - part.view->channels
                          : 0;
        fill_block(&part, rows, 0, p->streams);
    }
}

static void store_rows_before(worker *w, rolling_sums *rolling, int end) {
    const plan *p = w->plan;
    int major = major_axis(p->job);
    block rows = rolling->sums.region;
    int summed = end >= rolling->cleared + rolling->long_gap ? rolling->cleared : end;
    for (; rolling->stored < summed; rolling->stored = rows.along[major].end) {
        rows.along[major] =
            rk_span_of(rolling->stored, rk_min(summed, rolling->stored + rolling->rows_at_once));
        store_sums(w, rolling, &rows);
    }
    if (summed < end) {
        rows.along[major] = rk_span_of(summed, end);
        store_zeros(p, rolling, &rows);
        rolling->stored = rolling->cleared = end;
    }
    /* The errand can go on behind the next boxes, unless their indices need it. */
    if (p->job->has_indices || end == rolling->sums.region.along[major].end) {
        finish_errand(&w->next.errands[0]);
    }
}

#endif
