/* Where a tile has more rows than it reads, it is less work to blend each source row along x first,
 * keep the last few, and then blend those. suits_kept_rows says where. */
#ifndef RK_CPU_PASSES_KEPT_ROWS_H
#define RK_CPU_PASSES_KEPT_ROWS_H

#include "cpu/passes/recipes.h"

typedef struct {
    row_recipe recipe;
    int source[FEW_TERMS];
} kept_rows;

RK_INLINE void start_keeping(const row_recipe *recipe, kept_rows *kept) {
    kept->recipe = *recipe;
    kept->recipe.mode = OVERWRITE;
    kept->recipe.result_dtype = RK_REAL_DTYPE;
    kept->recipe.result_plane_step = whole_vectors(row_length(recipe)) * (ptrdiff_t)sizeof(rk_real);
    RK_UNROLL for (int i = 0; i < FEW_TERMS; i++) { kept->source[i] = -1; }
}

/* Row j of a tile, whose sources lie within FEW_TERMS rows. */
RK_INLINE void sum_row_from_kept(const worker *w, const tile_recipe *tile, int j,
                                 const char *first_column, kept_rows *kept, char *to) {
    const int planes = tile->x.planes;
    const ptrdiff_t plane_bytes = kept->recipe.result_plane_step;
    const rk_real one = 1;
    terms rows = row_terms(tile, j);
    ptrdiff_t offset[FEW_TERMS];
    for (int tap = 0; tap < rows.count; tap++) {
        int source = tile->y.source[tile->y.first[j] + tap];
        int slot = source & (FEW_TERMS - 1);
        offset[tap] = slot * plane_bytes * planes;
        if (kept->source[slot] != source) {
            terms alone = {rows.offset + tap, &one, 1, 0};
            sum_row(&kept->recipe, first_column, &alone, w->kept + offset[tap]);
        }
        kept->source[slot] = source;
    }
    rows.offset = offset;
    for (int i = 0; i < planes; i++) {
        sum_kept_rows(&tile->x, w->kept + i * plane_bytes, &rows,
                      to + i * tile->x.result_plane_step);
    }
}

#endif
