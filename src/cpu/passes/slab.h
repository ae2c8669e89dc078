/* Reading maps, window by window. Where they cannot be read in place, the slab caches their pixels
 * with channels contiguous. Its rows are a ring, so boxes sorted from top to bottom load each pixel
 * that they touch about once. */
#ifndef RK_CPU_PASSES_SLAB_H
#define RK_CPU_PASSES_SLAB_H

#include "cpu/passes/transfer.h"
#include "cpu/passes/windows.h"

RK_INLINE bool holds_slice(const slab *cache, const slice *map) {
    return cache->held.view == map->view && cache->held.image == map->image &&
           cache->held.first == map->first;
}

/* How many times the boxes read each pixel of a level. */
RK_INLINE double coverage(const worker *w, int level) {
    const rk_view *map = &w->plan->job->maps[level];
    return w->boxes->pixels[level] / ((double)rk_view_pixels(map) * map->count);
}

static RK_NOINLINE void move_slab(worker *w, const slice *map, int level, const block *window) {
    const plan *p = w->plan;
    slab *cache = &w->slab;
    const int *size = p->window[level];
    const block whole = block_of_size(size);
    pixels *at = &cache->at;
    *at = dense_pixels(cache->reals, &whole, p->pitch * p->set_size);
    for (int axis = 0; axis < RK_AXES; axis++) {
        int first = window->along[axis].first;
        at->origin[axis] = first < size[axis] ? 0 : first - first % size[axis];
        at->wrap[axis] = size[axis];
    }
    ptrdiff_t bank = at->origin[RK_X] > 0 ? at->origin[RK_X] / size[RK_X] % p->banks[level] : 0;
    at->data += bank * at->plane_stride;
    cache->bank = cache->rows + bank * size[RK_Y] * size[RK_Z];
    if (!holds_slice(cache, map)) {
        cache->held = *map;
        cache->era++;
        cache->whole_rows = rk_span_of(0, 0);
    }
}

/* Where a window's pixels are, once fetch_row has been called for each row that is read. */
RK_INLINE const pixels *open_window(worker *w, const slice *map, int level, const block *window) {
    pixels *at = &w->slab.at;
    if (w->plan->maps_in_place) {
        *at = pixels_in_place(map);
        return at;
    }
    bool stays = holds_slice(&w->slab, map);
    RK_UNROLL for (int axis = 0; axis < RK_AXES; axis++) {
        stays &=
            (unsigned)(window->along[axis].first - at->origin[axis]) < (unsigned)at->wrap[axis];
    }
    if (!stays) {
        move_slab(w, map, level, window);
    }
    return at;
}

/* What a slab loads for a window. */
typedef struct {
    uint64_t runs; /* of each row */
    bool is_whole; /* those are all of a row of a 2D map */
    int end;       /* of the rows that may be loaded along with one that is needed */
} row_request;

/* Where boxes cover a map, whole rows stream in far faster than their pieces would, and several
 * rows faster still. */
RK_INLINE row_request request_for(const worker *w, const pixels *at, int level,
                                  const block *window) {
    const rk_view *map = w->slab.held.view;
    const int *size = map->size;
    const bool keeps_rows = size[RK_Z] == 1 || at->wrap[RK_Y] >= size[RK_Y];
    /* Short pieces of planes load the slowest. */
    const bool is_eager = map->block < 8 && length_of(window->along[RK_X]) <= 3 * SLAB_RUN &&
                          size[RK_X] <= HIGH_RING_COLUMNS;
    const bool is_covered = keeps_rows && coverage(w, level) >= (is_eager ? 0.35 : 1);
    const int left = at->origin[RK_X];
    const int right = rk_min(left + at->wrap[RK_X], size[RK_X]);
    const rk_span columns = is_covered ? rk_span_of(left, right) : window->along[RK_X];
    const int first = (columns.first - left) / SLAB_RUN;
    const int last = (columns.end - 1 - left) / SLAB_RUN;
    const rk_span rows = window->along[RK_Y];
    return (row_request){.runs = (UINT64_MAX << first) & (UINT64_MAX >> (63 - last)),
                         .is_whole = size[RK_Z] == 1 && right - left == size[RK_X] && first == 0 &&
                                     (last + 1) * SLAB_RUN >= right,
                         .end = is_covered ? rk_min(rows.first + at->wrap[RK_Y], size[RK_Y])
                                           : rows.end};
}

static void load_runs(worker *w, const pixels *at, uint64_t runs, int y, int z) {
    const plan *p = w->plan;
    const slice *map = &w->slab.held;
    while (runs != 0) {
        uint64_t rest = runs & (runs + (runs & -runs)); /* without its lowest stretch of ones */
        int first = at->origin[RK_X] + __builtin_ctzll(runs) * SLAB_RUN;
        int end = at->origin[RK_X] + (64 - __builtin_clzll(runs ^ rest)) * SLAB_RUN;
        end = rk_min(end, map->view->size[RK_X]);
        first = rk_max(rk_min(first, end - RK_LANES), at->origin[RK_X]);
        move_sets(w, LOAD, map,
                  (pixel_run){first, y, z, end - first, pixel_at(at, first, y, z),
                              p->pitch * p->set_size});
        runs = rest;
    }
}

/* Row y, and with it those after it that the slab lacks, as far as they lie end to end there. */
static void load_whole_rows(worker *w, const pixels *at, const row_request *request, int y) {
    enum { RUN_PIXELS = 1536 };
    slab *cache = &w->slab;
    const int width = at->wrap[RK_X];
    const int slot = pixel_slot(at, RK_Y, y);
    const int most =
        rk_min(rk_min(request->end - y, at->wrap[RK_Y] - slot), pieces(RUN_PIXELS, width));
    slab_row *row = &cache->bank[slot];
    int end = y;
    do {
        *row++ = (slab_row){cache->era, end++, 0, 0, request->runs};
    } while (end < y + most &&
             (row->era != cache->era || row->y != end || row->runs != request->runs));
    cache->whole_rows.first = rk_max(cache->whole_rows.first, end - at->wrap[RK_Y]);
    transfer(w, LOAD, &cache->held, &(block){{{0, width}, {y, end}, {0, 1}}}, at);
}

RK_INLINE void fetch_row(worker *w, const pixels *at, const row_request *request, int y, int z) {
    slab_row *row =
        &w->slab.bank[pixel_slot(at, RK_Z, z) * at->wrap[RK_Y] + pixel_slot(at, RK_Y, y)];
    if (row->era != w->slab.era || row->y != y || row->z != z || row->first_x != at->origin[RK_X]) {
        *row = (slab_row){w->slab.era, y, z, at->origin[RK_X], 0};
    }
    if (request->is_whole && row->runs == 0) {
        load_whole_rows(w, at, request, y);
    } else if ((request->runs & ~row->runs) != 0) {
        load_runs(w, at, request->runs & ~row->runs, y, z);
        row->runs |= request->runs;
    }
}

/* Spares most boxes a look at each of their rows. */
RK_INLINE bool needs_rows(const worker *w, const block *window, rk_span rows) {
    return !w->plan->maps_in_place && !rk_is_empty(window->along[RK_X]) &&
           (rows.first < w->slab.whole_rows.first || rows.end > w->slab.whole_rows.end);
}

/* After loading some of the rows within a span, or all of them from end to end. */
RK_INLINE void note_rows(worker *w, const pixels *at, rk_span rows, bool are_whole) {
    rk_span held = rk_overlap(w->slab.whole_rows,
                              rk_span_of(rows.end - at->wrap[RK_Y], rows.first + at->wrap[RK_Y]));
    if (are_whole) {
        bool joins = !rk_is_empty(held) && rows.first <= held.end && rows.end >= held.first;
        held =
            joins ? rk_span_of(rk_min(held.first, rows.first), rk_max(held.end, rows.end)) : rows;
    }
    w->slab.whole_rows = held;
}

/* All of a window's pixels. */
static const pixels *fetch_window(worker *w, const slice *map, int level, const block *window) {
    const pixels *at = open_window(w, map, level, window);
    if (needs_rows(w, window, window->along[RK_Y])) {
        const row_request request = request_for(w, at, level, window);
        for (int z = window->along[RK_Z].first; z < window->along[RK_Z].end; z++) {
            for (int y = window->along[RK_Y].first; y < window->along[RK_Y].end; y++) {
                fetch_row(w, at, &request, y, z);
            }
        }
        note_rows(w, at, window->along[RK_Y], request.is_whole);
    }
    return at;
}

RK_INLINE int source_count(const table *t) {
    return has_gaps(t) ? taps_in(t) : length_of(t->sources);
}
RK_INLINE int nth_source(const table *t, int i) {
    return has_gaps(t) ? t->source[i] : t->sources.first + i;
}

/* Only the rows of a window that two tables name. */
static const pixels *fetch_rows(worker *w, const slice *map, int level, const block *window,
                                const table *y, const table *z) {
    const pixels *at = open_window(w, map, level, window);
    if (needs_rows(w, window, y->sources)) {
        const row_request request = request_for(w, at, level, window);
        const table rows = *y;
        for (int i = 0; i < source_count(z); i++) {
            int plane = nth_source(z, i);
            for (int j = 0; j < source_count(&rows); j++) {
                fetch_row(w, at, &request, nth_source(&rows, j), plane);
            }
        }
        note_rows(w, at, rows.sources, request.is_whole && !has_gaps(&rows) && source_count(z) > 0);
    }
    return at;
}

#endif
