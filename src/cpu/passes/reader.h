/* How the window and sample-list kernels get at a tile's pixels and bins. They read any layout in
 * place, and take the slab only where it is faster. */
#ifndef RK_CPU_PASSES_READER_H
#define RK_CPU_PASSES_READER_H

#include "cpu/passes/destination.h"
#include "cpu/passes/slab.h"

/* The offsets of a slice's channels, for each bin of a set. They serve every image of the view. */
static const ptrdiff_t *channel_offsets(worker *w, const slice *map) {
    const plan *p = w->plan;
    if (w->offsets_view != map->view || w->offsets_first != map->first) {
        w->offsets_view = map->view;
        w->offsets_first = map->first;
        int64_t first = rk_channel_offset(map->view, map->first);
        ptrdiff_t *offset = w->channel_offset;
        for (int bin = 0; bin < p->set_size; bin++) {
            for (int c = 0; c < map->count; c++) {
                int64_t own = rk_channel_offset(map->view, map->first + bin + c * map->step);
                *offset++ = (ptrdiff_t)(own - first) * rk_dtype_size(map->view->dtype);
            }
        }
    }
    return w->channel_offset;
}

RK_INLINE void read_in_place(worker *w, const slice *map, channels *from) {
    from->at = pixels_in_place(map);
    if (map->count == 1 || contiguous_channels(map, 0) < map->count) {
        int starts = is_in_blocks(map) ? map->view->block | map->first | RK_LANES : 1;
        from->run = starts & -starts;
        from->offset = channel_offsets(w, map);
        from->offset_step = w->plan->set_size > 1 ? map->count : 0;
    }
}

/* How many times the boxes read each pixel of a level. */
RK_INLINE double coverage(const worker *w, int level) {
    const rk_view *map = &w->plan->job->maps[level];
    return w->boxes->pixels[level] / ((double)rk_view_pixels(map) * map->count);
}

/* Transposing a pixel costs about as much as reading it once in place. */
RK_INLINE bool is_worth_a_slab(const worker *w, const placed_box *box, const block *bins,
                               const block *reach) {
    double taps = 1;
    double area = 1;
    for (int axis = 0; axis < w->plan->job->rules.dims; axis++) {
        int length = length_of(reach->along[axis]);
        int bin_count = length_of(bins->along[axis]);
        taps *= w->plan->direct == WINDOWS ? length + bin_count
                                           : 2.0 * bin_count * box->axis[axis].grid;
        area *= length + (axis == RK_X ? SLAB_RUN : 0);
    }
    /* Samples use little of each cache line that they touch. */
    double sparsity = w->plan->direct == WINDOWS ? 1 : 4;
    return taps * sparsity * (1 + sparsity * coverage(w, box->level)) > area;
}

static bool move_reader(worker *w, const placed_box *box, const channel_group *group,
                        const block *bins) {
    const plan *p = w->plan;
    slice map = map_slice(p, &p->job->maps[box->level], box->image, group);
    channels *from = &w->reader;
    block reach = block_of_size(map.view->size);
    bool serves_all =
        p->maps_in_place ||
        (coverage(w, box->level) > 2 && block_volume(&reach) * map_pixel_bytes(p) <= 1 << 20 &&
         memcmp(p->window[box->level], map.view->size, sizeof map.view->size) == 0);
    from->is_in_slab = !p->maps_in_place;
    if (!serves_all) {
        reach = reach_of(&p->job->rules, box, bins);
        if (block_is_empty(&reach)) {
            w->reader_serves.view = NULL;
            return false;
        }
        windows all = first_window(p, box->level, &reach);
        from->is_in_slab = is_only_window(&all) && is_worth_a_slab(w, box, bins, &reach);
    }
    from->quant = p->quant;
    from->run = RK_LANES;
    from->offset = NULL;
    from->bin_step = from->is_in_slab && p->set_size > 1 ? pixel_bytes(p) : 0;
    from->offset_step = 0;
    if (from->is_in_slab) {
        from->at = fetch_window(w, &map, box->level, &reach);
    } else {
        read_in_place(w, &map, from);
    }
    w->reader_serves.view = serves_all ? map.view : NULL;
    w->reader_serves.image = box->image;
    w->reader_serves.group = group->number;
    w->reader_serves.era = w->slab.era;
    return true;
}

/* Points the worker's reader at some bins' pixels; false if they have none. If the results go to
 * scratch memory too, it takes whole vectors from the slab, which are faster than parts of them. */
RK_INLINE bool open_reader(worker *w, const placed_box *box, const channel_group *group,
                           const block *bins, bool is_exact) {
    bool is_open = w->reader_serves.view == &w->plan->job->maps[box->level] &&
                   w->reader_serves.image == box->image &&
                   w->reader_serves.group == group->number && w->reader_serves.era == w->slab.era;
    is_open = is_open || move_reader(w, box, group, bins);
    w->reader.count = w->reader.is_in_slab && !is_exact ? group->length : group->count;
    return is_open;
}

/* Some bins of one plane. */
RK_INLINE bin_grid grid_of(const plan *p, const pixels *at, const block *bins, bool streams) {
    const rk_span *along = bins->along;
    return (bin_grid){pixel_at(at, along[RK_X].first, along[RK_Y].first, along[RK_Z].first),
                      length_of(along[RK_X]),
                      length_of(along[RK_Y]),
                      at->stride[RK_X],
                      at->stride[RK_Y],
                      channel_step_of(p, at),
                      streams,
                      rk_dtype_size(at->dtype) != sizeof(rk_real)};
}

RK_INLINE bin_grid grid_in(const plan *p, const destination *to, const block *bins) {
    return grid_of(p, &to->at, bins, to->mode == STREAM && !p->is_narrow);
}

#endif
