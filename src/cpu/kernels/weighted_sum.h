/* The weighted-sum family. One row of results takes two passes: the source rows are blended into
 * columns in L1, and then the columns into results. */
#ifndef RK_CPU_KERNELS_WEIGHTED_SUM_H
#define RK_CPU_KERNELS_WEIGHTED_SUM_H

#include "cpu/kernels/pixels.h"

typedef enum { OVERWRITE, STREAM, ACCUMULATE } write_mode;

/* Up to this many terms stay in registers while a loop walks the channels. */
enum { FEW_TERMS = 4, MANY_TERMS = 0 };

typedef struct {
    const ptrdiff_t *offset; /* bytes */
    const rk_real *weight;
    int count;
} terms;

RK_INLINE void write_lanes(write_mode mode, rk_real *to, vreal value, int lanes) {
    if (mode == STREAM && lanes == RK_LANES) {
        vstream(to, value);
    } else {
        store_reals(to, value, lanes);
    }
}

RK_INLINE void sum_vectors(int vectors, int lanes, roikit_dtype dtype, write_mode mode,
                           const char *from, terms list, rk_real *to, quantization quant) {
    ptrdiff_t step = (ptrdiff_t)RK_LANES * rk_dtype_size(dtype);
    vreal sum[8];
    RK_UNROLL for (ptrdiff_t v = 0; v < vectors; v++) {
        sum[v] = mode == ACCUMULATE ? load_reals(to + v * RK_LANES, lanes) : vsplat(0);
    }
    if (__builtin_constant_p(list.count)) {
        RK_UNROLL for (int i = 0; i < list.count; i++) {
            RK_UNROLL for (int v = 0; v < vectors; v++) {
                vreal value = load_lanes(dtype, from + list.offset[i] + v * step, lanes, quant);
                sum[v] = vfma(vsplat(list.weight[i]), value, sum[v]);
            }
        }
    } else {
        for (int i = 0; i < list.count; i++) {
            RK_UNROLL for (int v = 0; v < vectors; v++) {
                vreal value = load_lanes(dtype, from + list.offset[i] + v * step, lanes, quant);
                sum[v] = vfma(vsplat(list.weight[i]), value, sum[v]);
            }
        }
    }
    RK_UNROLL for (ptrdiff_t v = 0; v < vectors; v++) {
        write_lanes(mode, to + v * RK_LANES, sum[v], lanes);
    }
}

/* to[i] = the sum over the terms of weight * from[offset + i], for i below `length`. `few` is the
 * number of terms as a constant, or MANY_TERMS. */
RK_INLINE void sum_terms(int few, roikit_dtype dtype, write_mode mode, const char *from, terms list,
                         rk_real *to, int length, quantization quant) {
    ptrdiff_t offset[FEW_TERMS];
    rk_real weight[FEW_TERMS];
    if (few != MANY_TERMS) {
        RK_UNROLL for (int i = 0; i < few; i++) {
            offset[i] = list.offset[i];
            weight[i] = list.weight[i];
        }
        list = (terms){offset, weight, few};
    }
    ptrdiff_t size = rk_dtype_size(dtype);
    int i = 0;
    for (; few == MANY_TERMS && i + 8 * RK_LANES <= length; i += 8 * RK_LANES) {
        sum_vectors(8, RK_LANES, dtype, mode, from + i * size, list, to + i, quant);
    }
    for (; i + 4 * RK_LANES <= length; i += 4 * RK_LANES) {
        sum_vectors(4, RK_LANES, dtype, mode, from + i * size, list, to + i, quant);
    }
    if (__builtin_expect(i == length, 1)) {
        return;
    }
    for (; i + RK_LANES <= length; i += RK_LANES) {
        sum_vectors(1, RK_LANES, dtype, mode, from + i * size, list, to + i, quant);
    }
    if (i < length) {
        sum_vectors(1, length - i, dtype, mode, from + i * size, list, to + i, quant);
    }
}

/* One tap of each lane of a vector of results, where a pixel is narrower than a vector. */
typedef struct {
    vint index;
    vreal weight; /* 0 in a lane that has run out of taps */
} lane_taps;

typedef struct {
    int taps;     /* how many lane_taps */
    int base;     /* the indices count from this element of the columns */
    bool is_near; /* they are below RK_PICK_WINDOW */
} lane_group;

/* How every row of a tile is made from its source rows, along x. */
typedef struct {
    int length; /* channels */
    quantization quant;
    /* The first pass. Column i is kept in slot i & slot_mask. */
    rk_real *slots;
    int slot_pitch, slot_mask;
    int columns;
    const int *source; /* each column's pixel; NULL if they are consecutive from first_source */
    int first_source;
    ptrdiff_t source_step;
    /* The second pass. With `few`, each result has that many terms, padded with a slot of zeros. */
    int results, few;
    const int *first_term;
    const ptrdiff_t *offset;
    const rk_real *weight;
    /* NULL, or how many columns each result needs. The passes then take turns, which keeps the
     * slots in L1 and lets memory take streamed results while more pixels are read. */
    const int *needs;
    /* The second pass where pixels are narrow, else NULL. */
    const lane_group *groups;
    const lane_taps *lanes;
} row_recipe;

RK_INLINE void blend_rows_of(int few, roikit_dtype dtype, const row_recipe *recipe,
                             const char *from, terms rows, rk_span columns) {
    int length = recipe->length;
    bool is_one_run = recipe->source == NULL && recipe->needs == NULL &&
                      recipe->slot_pitch == length &&
                      recipe->source_step == (ptrdiff_t)length * rk_dtype_size(dtype);
    if (is_one_run) {
        length *= columns.end;
        columns.end = columns.end > 0;
    }
    for (int i = columns.first; i < columns.end; i++) {
        int x = recipe->source != NULL ? recipe->source[i] - recipe->first_source : i;
        sum_terms(few, dtype, OVERWRITE, from + x * recipe->source_step, rows,
                  recipe->slots + (ptrdiff_t)(i & recipe->slot_mask) * recipe->slot_pitch, length,
                  recipe->quant);
    }
}

RK_INLINE void blend_rows_as(roikit_dtype dtype, const row_recipe *recipe, const char *from,
                             terms rows, rk_span columns) {
    if (rows.count == 2) {
        blend_rows_of(2, dtype, recipe, from, rows, columns);
    } else if (rows.count == 3) {
        blend_rows_of(3, dtype, recipe, from, rows, columns);
    } else if (rows.count == 4) {
        blend_rows_of(4, dtype, recipe, from, rows, columns);
    } else if (rows.count == 1) {
        blend_rows_of(1, dtype, recipe, from, rows, columns);
    } else {
        blend_rows_of(MANY_TERMS, dtype, recipe, from, rows, columns);
    }
}

RK_INLINE void blend_columns_of(int few, write_mode mode, const row_recipe *recipe, char *to,
                                ptrdiff_t to_step, rk_span results) {
    const char *slots = (const char *)recipe->slots;
    const ptrdiff_t *offset = recipe->offset;
    const rk_real *weight = recipe->weight;
    int length = recipe->length;
    for (int i = results.first; i < results.end; i++) {
        int first = few != MANY_TERMS ? i * few : recipe->first_term[i];
        int count = few != MANY_TERMS ? few : recipe->first_term[i + 1] - first;
        if (count > 0 || mode != ACCUMULATE) {
            sum_terms(few, RK_REAL_DTYPE, mode, slots,
                      (terms){offset + first, weight + first, count}, (rk_real *)(to + i * to_step),
                      length, recipe->quant);
        }
    }
}

RK_INLINE void blend_columns(write_mode mode, const row_recipe *recipe, char *to, ptrdiff_t to_step,
                             rk_span results) {
    if (recipe->few == 2) {
        blend_columns_of(2, mode, recipe, to, to_step, results);
    } else if (recipe->few == 3) {
        blend_columns_of(3, mode, recipe, to, to_step, results);
    } else if (recipe->few == 4) {
        blend_columns_of(4, mode, recipe, to, to_step, results);
    } else if (recipe->few == 1) {
        blend_columns_of(1, mode, recipe, to, to_step, results);
    } else {
        blend_columns_of(MANY_TERMS, mode, recipe, to, to_step, results);
    }
}

/* A lane without a tap has to add 0 even if it picked a NaN. */
RK_INLINE vreal add_lane_taps(vreal sum, vreal picked, const lane_taps *taps) {
    return vfma(taps->weight, (vreal)((vint)picked & (vint)(taps->weight != 0)), sum);
}

RK_INLINE const lane_taps *blend_lane_group(write_mode mode, const rk_real *slots, lane_group group,
                                            const lane_taps *taps, rk_real *to, int lanes) {
    const rk_real *from = slots + group.base;
    const lane_taps *end = taps + group.taps;
    vreal sum = mode == ACCUMULATE ? load_reals(to, lanes) : vsplat(0);
    if (RK_PICK_WINDOW > 0 && group.is_near) {
        for (; taps < end; taps++) {
            sum = add_lane_taps(sum, vpick(from, taps->index), taps);
        }
    } else {
        for (; taps < end; taps++) {
            sum = add_lane_taps(sum, vgather(from, taps->index), taps);
        }
    }
    write_lanes(mode, to, sum, lanes);
    return end;
}

/* Narrow pixels: the vectors run along the row. */
RK_INLINE void blend_lanes(write_mode mode, const row_recipe *recipe, rk_real *to) {
    const rk_real *slots = recipe->slots;
    const lane_group *group = recipe->groups;
    const lane_taps *taps = recipe->lanes;
    int left = recipe->results * recipe->length;
    for (; left >= RK_LANES; left -= RK_LANES, to += RK_LANES) {
        taps = blend_lane_group(mode, slots, *group++, taps, to, RK_LANES);
    }
    if (left > 0) {
        blend_lane_group(mode, slots, *group, taps, to, left);
    }
}

RK_INLINE void second_pass(write_mode mode, const row_recipe *recipe, char *to, ptrdiff_t to_step,
                           rk_span results) {
    if (recipe->groups != NULL) {
        blend_lanes(mode, recipe, (rk_real *)to);
    } else {
        blend_columns(mode, recipe, to, to_step, results);
    }
}

/* `from` plus a row's offset is that row's pixel first_source. */
static void sum_row(const row_recipe *recipe, const char *from, roikit_dtype dtype, terms rows,
                    char *to, ptrdiff_t to_step, write_mode mode) {
    int turn = recipe->needs != NULL ? 1 : recipe->results;
    rk_span columns = {0, 0};
    for (int i = 0; i < recipe->results; i += turn) {
        columns =
            rk_span_of(columns.end, recipe->needs != NULL ? recipe->needs[i] : recipe->columns);
        RK_FOR_DTYPE(dtype, blend_rows_as, recipe, from, rows, columns);
        if (mode == STREAM) {
            second_pass(STREAM, recipe, to, to_step, rk_span_of(i, i + turn));
        } else if (mode == OVERWRITE) {
            second_pass(OVERWRITE, recipe, to, to_step, rk_span_of(i, i + turn));
        } else {
            second_pass(ACCUMULATE, recipe, to, to_step, rk_span_of(i, i + turn));
        }
    }
}

#endif
