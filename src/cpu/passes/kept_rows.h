/* Where a tile has more rows than it reads, it is less work to blend each source row along x first,
 * keep the last few, and then blend those. */
#ifndef RK_CPU_PASSES_KEPT_ROWS_H
#define RK_CPU_PASSES_KEPT_ROWS_H

#include "cpu/passes/recipes.h"

typedef struct {
    row_recipe recipe;
    int source[FEW_TERMS];
    ptrdiff_t plane_bytes;
} kept_rows;

/* Backward, a row also has to be short and to leave no pixel out. */
RK_INLINE bool suits_kept_rows(const plan *p, const placed_box *box) {
    const rk_axis *x = &box->axis[RK_X];
    rk_real down = RK_MATH(fabs)(box->axis[RK_Y].step);
    rk_real across = RK_MATH(fabs)(x->step);
    if (p->job->pass != ROIKIT_BACKWARD) {
        return down < 0.8f;
    }
    bool has_gaps = x->sampling == RK_GRID ? across >= 1.9f * (rk_real)x->grid
                                           : x->sampling == RK_POINT && across > 1;
    return down > 1.25f && !has_gaps && across * (rk_real)x->bins < 60;
}

RK_INLINE void start_keeping(const row_recipe *recipe, kept_rows *kept) {
    kept->recipe = *recipe;
    kept->recipe.mode = OVERWRITE;
    kept->recipe.result_dtype = RK_REAL_DTYPE;
    kept->plane_bytes = whole_vectors(row_length(recipe)) * (ptrdiff_t)sizeof(rk_real);
    RK_UNROLL for (int i = 0; i < FEW_TERMS; i++) { kept->source[i] = -1; }
}

/* Row j of a tile, whose sources lie within FEW_TERMS rows. */
RK_INLINE void sum_row_from_kept(const worker *w, const tile_recipe *tile, int j,
                                 const char *first_column, ptrdiff_t plane_step, kept_rows *kept,
                                 char *to, ptrdiff_t to_plane_step) {
    const int planes = w->plan->planes;
    const rk_real one = 1;
    terms rows = row_terms(tile, j);
    ptrdiff_t offset[FEW_TERMS];
    for (int tap = 0; tap < rows.count; tap++) {
        int source = tile->y.source[tile->y.first[j] + tap];
        int slot = source & (FEW_TERMS - 1);
        offset[tap] = slot * kept->plane_bytes * planes;
        for (int i = 0; kept->source[slot] != source && i < planes; i++) {
            terms alone = {rows.offset + tap, &one, 1, 0};
            sum_row(&kept->recipe, first_column + i * plane_step, &alone,
                    w->kept + offset[tap] + i * kept->plane_bytes);
        }
        kept->source[slot] = source;
    }
    rows.offset = offset;
    for (int i = 0; i < planes; i++) {
        sum_kept_rows(&tile->x, w->kept + i * kept->plane_bytes, &rows, to + i * to_plane_step);
    }
}

/* The order of additions may follow from the box and from x's table, but not from a band's rows. */
RK_INLINE void choose_order(const worker *w, const placed_box *box, tile_recipe *tile) {
    const plan *p = w->plan;
    const row_recipe *x = &tile->x;
    bool skips = x->place != NULL && (x->results == 0 || x->place[x->results - 1] >= x->results);
    tile->keeps_rows = p->keeps_rows && !skips && x->results * pixel_bytes(p) <= KEPT_ROW_BYTES &&
                       suits_kept_rows(p, box);
}

#endif
