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
        for (int bin = 0; bin < (map->view->block > 1 ? p->set_size : 1); bin++) {
            for (int c = 0; c < map->count; c++) {
                int64_t own = rk_channel_offset(map->view, map->first + bin + c * map->step);
                *offset++ = (ptrdiff_t)(own - first) * rk_dtype_size(map->view->dtype);
            }
        }
    }
    return w->channel_offset;
}

/* Any image of the map. */
static void read_in_place(worker *w, int level, const channel_group *group) {
    const plan *p = w->plan;
    const rk_view *view = &p->job->maps[level];
    const slice map = map_slice(p, view, 0, group);
    channels *from = &w->reader;
    from->at = pixels_in_place(&map);
    from->is_in_slab = false;
    from->is_compact = p->has_compact_maps;
    from->quant = p->quant;
    from->run = RK_LANES;
    from->offset = NULL;
    from->bin_step = from->offset_step = 0;
    from->image_step =
        view->count > 1 ? (ptrdiff_t)view->image_stride * rk_dtype_size(view->dtype) : 0;
    if (map.count == 1 || contiguous_channels(&map, 0) < map.count) {
        int starts = is_in_blocks(&map) ? view->block | map.first | RK_LANES : 1;
        from->run = starts & -starts;
        from->offset = channel_offsets(w, &map);
        /* In blocks, a set's bins are not evenly spaced. */
        from->offset_step = p->set_size > 1 && view->block > 1 ? map.count : 0;
        from->bin_step = p->set_size > 1 && view->block == 1 ? from->at.plane_stride : 0;
    }
}

/* Some pixels of one image. */
static void read_from_slab(worker *w, int level, int image, const channel_group *group,
                           const block *window) {
    const plan *p = w->plan;
    const slice map = map_slice(p, &p->job->maps[level], image, group);
    channels *from = &w->reader;
    from->at = *fetch_window(w, &map, level, window);
    from->is_in_slab = true;
    from->is_compact = false;
    from->quant = p->quant;
    from->run = RK_LANES;
    from->offset = NULL;
    from->bin_step = p->set_size > 1 ? pixel_bytes(p) : 0;
    from->offset_step = from->image_step = 0;
}

/* Unlike the coverage, this counts the bins that share a pixel, and a set's channels apart. */
RK_INLINE double reads_per_element(const worker *w, int level) {
    const plan *p = w->plan;
    const rk_view *map = &p->job->maps[level];
    double bins = (double)p->bin_sets * p->set_size;
    double taps =
        (double)p->job->patches.count / p->job->levels * p->taps_in_tile * (double)p->bin_sets;
    return (coverage(w, level) + taps / 2 / ((double)rk_view_pixels(map) * map->count)) / bins;
}

/* In place, windows use more of each cache line than samples, and blocks are whole vectors. */
RK_INLINE double reads_for_a_slab(const plan *p, const rk_view *map) {
    if (map->block > 1 && p->bin_sets * p->set_size == 1 && map->dtype == RK_REAL_DTYPE) {
        return map->block >= RK_LANES ? 2 : 1;
    }
    return p->direct == WINDOWS ? 0.6 : 0.25;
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

RK_INLINE bool reader_serves(const worker *w, int level, int image, const channel_group *group) {
    return w->served.view == &w->plan->job->maps[level] && w->served.group == group->number &&
           (!w->reader.is_in_slab || (w->served.image == image && w->served.era == w->slab.era));
}

RK_INLINE void note_served(worker *w, int level, int image, const channel_group *group) {
    w->served.view = &w->plan->job->maps[level];
    w->served.image = image;
    w->served.group = group->number;
    w->served.era = w->slab.era;
}

/* Points the reader at a whole map, unless each box had better choose its own way. */
static bool move_to_whole_map(worker *w, int level, int image, const channel_group *group) {
    const plan *p = w->plan;
    const rk_view *map = &p->job->maps[level];
    const block whole = block_of_size(map->size);
    /* Boxes that could share a batch are so little work that the choice would cost as much. */
    const bool shares = p->boxes_in_batch > 1;
    const double demand = shares ? reads_per_element(w, level) : coverage(w, level);
    const double worth_a_slab = shares ? reads_for_a_slab(p, map) : 2;
    const bool is_covered = demand > worth_a_slab;
    w->served.view = NULL;
    /* Where the slab cannot hold the map, it would take such boxes one by one. */
    const bool is_light = shares && p->taps_in_tile <= (map->block > 1 ? 256 : 64) &&
                          demand <= (window_holds_map(p, level) ? 1 : 6) * worth_a_slab;
    if (p->maps_in_place || is_light) {
        read_in_place(w, level, group);
    } else if (is_covered && (shares || block_volume(&whole) * map_pixel_bytes(p) <= 1 << 20) &&
               window_holds_map(p, level)) {
        read_from_slab(w, level, image, group, &whole);
    } else {
        return false;
    }
    note_served(w, level, image, group);
    return true;
}

RK_INLINE void open_in_place(worker *w, int level, const channel_group *group) {
    if (w->reader.is_in_slab || !reader_serves(w, level, 0, group)) {
        read_in_place(w, level, group);
        note_served(w, level, 0, group);
    }
}

RK_INLINE bool open_whole_map(worker *w, int level, int image, const channel_group *group) {
    return reader_serves(w, level, image, group) || move_to_whole_map(w, level, image, group);
}

static bool open_box(worker *w, const placed_box *box, const channel_group *group,
                     const block *bins) {
    const block reach = reach_of(&w->plan->job->rules, box, bins);
    if (block_is_empty(&reach)) {
        return false;
    }
    windows all = first_window(w->plan, box->level, &reach);
    if (is_only_window(&all) && is_worth_a_slab(w, box, bins, &reach)) {
        read_from_slab(w, box->level, box->image, group, &reach);
    } else {
        read_in_place(w, box->level, group);
    }
    return true;
}

/* If the results go to scratch memory too, the reader takes whole vectors from the slab, which are
 * faster than parts of them. */
RK_INLINE void count_channels(worker *w, const channel_group *group, bool is_exact) {
    w->reader.count = w->reader.is_in_slab && !is_exact ? group->length : group->count;
}

/* Points the worker's reader at some bins' pixels; false if they have none. */
RK_INLINE bool open_reader(worker *w, const placed_box *box, const channel_group *group,
                           const block *bins, bool is_exact) {
    bool is_open =
        open_whole_map(w, box->level, box->image, group) || open_box(w, box, group, bins);
    count_channels(w, group, is_exact);
    return is_open;
}

#endif
