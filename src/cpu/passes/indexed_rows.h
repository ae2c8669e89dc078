/* Which rows of its map a box's indices name. They come from the caller and can be anywhere. */
#ifndef RK_CPU_PASSES_INDEXED_ROWS_H
#define RK_CPU_PASSES_INDEXED_ROWS_H

#include "cpu/passes/batch.h"

static rk_span indexed_rows(worker *w, int row, const rk_view *map) {
    const plan *p = w->plan;
    vint least = vsplat_int(INT_MAX);
    vint most = vsplat_int(-1);
    for (int i = 0; i < p->groups; i++) {
        channel_group group = nth_group(p, i);
        slice patch = patch_slice(p, &p->job->indices, row, &group);
        for (int64_t tile = 0; tile < p->tiles; tile++) {
            block bins = nth_tile(p, &group, tile);
            pixels at = read_patch(w, &patch, &bins, w->tile[1], false);
            bin_grid index = grid_of(p, &at, &bins, false);
            int length = exact_length(p, &group);
            /* A row is one run, unless the pixels have gaps. */
            int columns = length_of(bins.along[RK_X]);
            int run = index.x_step == length * (ptrdiff_t)sizeof(rk_real) ? columns : 1;
            for (int y = 0; y < length_of(bins.along[RK_Y]) * p->planes; y++) {
                for (int x = 0; x < columns; x += run) {
                    const char *first =
                        index.data + x * index.x_step + y / p->planes * index.y_step;
                    bound_indices(
                        (const rk_real *)(first + y % p->planes * index.format.channel_step),
                        run * length, &least, &most);
                }
            }
        }
    }
    rk_span rows = {map->size[RK_Y], 0};
    for (int lane = 0; lane < RK_LANES; lane++) {
        if (most[lane] >= 0) {
            int last = rk_min((int)most[lane] / map->size[RK_X], map->size[RK_Y] - 1);
            rows = rk_span_of(rk_min(rows.first, (int)least[lane] / map->size[RK_X]),
                              rk_max(rows.end, last + 1));
        }
    }
    return rows;
}

#endif
