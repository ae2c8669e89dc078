/* The weighted-sum family. One row of results takes two passes: the source rows are blended into
 * columns in L1, and then the columns into results. */
#ifndef RK_CPU_KERNELS_WEIGHTED_SUM_H
#define RK_CPU_KERNELS_WEIGHTED_SUM_H

#include "cpu/kernels/pixels.h"

typedef enum { OVERWRITE, STREAM, ACCUMULATE } write_mode;

/* Calls an inline function with the mode as a constant, its first argument. */
#define RK_FOR_MODE(mode, function, ...)                                                           \
    ((mode) == OVERWRITE ? function(OVERWRITE, __VA_ARGS__)                                        \
     : (mode) == STREAM  ? function(STREAM, __VA_ARGS__)                                           \
                         : function(ACCUMULATE, __VA_ARGS__))

/* The channels in a pixel of most slabs: so few that a loop over them would cost as much. */
enum { USUAL_GROUP = 32 };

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

RK_INLINE void add_term(bool is_first, int vectors, int lanes, roikit_dtype dtype, const char *from,
                        rk_real weight, vreal *sum, quantization quant) {
    RK_UNROLL for (ptrdiff_t v = 0; v < vectors; v++) {
        vreal value = load_lanes(dtype, from + v * RK_LANES * rk_dtype_size(dtype), lanes, quant);
        sum[v] = is_first ? weight * value : vfma(vsplat(weight), value, sum[v]);
    }
}

RK_INLINE void sum_vectors(int vectors, int lanes, int few, roikit_dtype dtype, write_mode mode,
                           const char *from, terms list, rk_real *to, quantization quant) {
    vreal sum[8];
    RK_UNROLL for (ptrdiff_t v = 0; v < vectors; v++) {
        sum[v] = mode == ACCUMULATE ? load_reals(to + v * RK_LANES, lanes) : vsplat(0);
    }
    RK_UNROLL for (int i = 0; i < few; i++) {
        add_term(i == 0 && mode != ACCUMULATE, vectors, lanes, dtype, from + list.offset[i],
                 list.weight[i], sum, quant);
    }
    for (int i = 0; few == MANY_TERMS && i < list.count; i++) {
        add_term(false, vectors, lanes, dtype, from + list.offset[i], list.weight[i], sum, quant);
    }
    RK_UNROLL for (ptrdiff_t v = 0; v < vectors; v++) {
        write_lanes(mode, to + v * RK_LANES, sum[v], lanes);
    }
}

/* A copy of a few terms that no store can alias, so that they stay in registers. */
typedef struct {
    ptrdiff_t offset[FEW_TERMS];
    rk_real weight[FEW_TERMS];
} held_terms;

RK_INLINE terms hold_terms(int few, terms list, held_terms *held) {
    RK_UNROLL for (int i = 0; i < few; i++) {
        held->offset[i] = list.offset[i];
        held->weight[i] = list.weight[i];
    }
    return few != MANY_TERMS ? (terms){held->offset, held->weight, few} : list;
}

/* to[i] = the sum over the terms of weight * from[offset + i], for i below `length`. `few` is the
 * number of terms as a constant, or MANY_TERMS. */
RK_INLINE void sum_terms(int few, roikit_dtype dtype, write_mode mode, const char *from, terms list,
                         rk_real *to, ptrdiff_t length, quantization quant) {
    const ptrdiff_t lanes = RK_LANES;
    ptrdiff_t step = lanes * rk_dtype_size(dtype);
    for (; few == MANY_TERMS && length >= 8 * lanes; length -= 8 * lanes) {
        sum_vectors(8, RK_LANES, few, dtype, mode, from, list, to, quant);
        from += 8 * step;
        to += 8 * lanes;
    }
    for (; length >= 4 * lanes; length -= 4 * lanes, from += 4 * step, to += 4 * lanes) {
        sum_vectors(4, RK_LANES, few, dtype, mode, from, list, to, quant);
    }
    if (__builtin_expect(length == 0, 1)) {
        return;
    }
    for (; length >= lanes; length -= lanes, from += step, to += lanes) {
        sum_vectors(1, RK_LANES, few, dtype, mode, from, list, to, quant);
    }
    if (length > 0) {
        sum_vectors(1, (int)length, few, dtype, mode, from, list, to, quant);
    }
}

/* Calls an inline function with a count of terms as a constant, its first argument. */
#define RK_FOR_FEW(count, function, ...)                                                           \
    ((count) == 2   ? function(2, __VA_ARGS__)                                                     \
     : (count) == 3 ? function(3, __VA_ARGS__)                                                     \
     : (count) == 4 ? function(4, __VA_ARGS__)                                                     \
     : (count) == 1 ? function(1, __VA_ARGS__)                                                     \
                    : function(MANY_TERMS, __VA_ARGS__))

/* One tap of each lane of a vector of results, where a pixel is narrower than a vector. */
typedef struct {
    vint index, is_tap;
    vreal weight;
} lane_taps;

typedef struct {
    int taps; /* how many lane_taps */
    int base; /* the indices count from this element of the columns */
} lane_group;

/* What the indices of lane_taps stay below: RK_LANES, RK_PICK_WINDOW, or nothing. */
typedef enum { FROM_VECTOR, FROM_WINDOW, FROM_ANYWHERE } lane_access;

/* How every row of a tile is made from its source rows, along x. */
typedef struct {
    int length; /* channels */
    roikit_dtype dtype;
    quantization quant;
    /* The first pass. Column i is kept in slot i & slot_mask. */
    rk_real *slots;
    int slot_pitch, slot_mask;
    int columns;
    const int *source; /* each column's pixel; NULL if they are consecutive from first_source */
    int first_source;
    ptrdiff_t source_step;
    int run_length; /* of all columns, if they are one run on both sides; else 0 */
    /* The second pass. With `few`, each result has that many terms, padded with a slot of zeros. */
    int results, few;
    write_mode mode;
    ptrdiff_t result_step;
    const int *first_term;
    const ptrdiff_t *offset;
    const rk_real *weight;
    /* NULL, or how many columns each result needs. The passes then take turns, which keeps the
     * slots in L1 and lets memory take streamed results while more pixels are read. */
    const int *needs;
    /* The second pass where pixels are narrow, else NULL. */
    const lane_group *groups;
    const lane_taps *lanes;
    lane_access access;
} row_recipe;

RK_INLINE void blend_run_of(int few, roikit_dtype dtype, const row_recipe *recipe, const char *from,
                            const terms *rows) {
    held_terms held;
    sum_terms(few, dtype, OVERWRITE, from, hold_terms(few, *rows, &held), recipe->slots,
              recipe->run_length, recipe->quant);
}

RK_INLINE void blend_run_as(roikit_dtype dtype, const row_recipe *recipe, const char *from,
                            const terms *rows) {
    RK_FOR_FEW(rows->count, blend_run_of, dtype, recipe, from, rows);
}

/* The passes are functions of their own: merged, their many forms crowd out the registers. */
static RK_NOINLINE void blend_run(const row_recipe *recipe, const char *from, const terms *rows) {
    RK_FOR_DTYPE(recipe->dtype, blend_run_as, recipe, from, rows);
}

RK_INLINE void blend_column(int few, roikit_dtype dtype, int length, const row_recipe *recipe,
                            const char *from, terms rows, int i) {
    int x = recipe->source != NULL ? recipe->source[i] - recipe->first_source : i;
    sum_terms(few, dtype, OVERWRITE, from + x * recipe->source_step, rows,
              recipe->slots + (ptrdiff_t)(i & recipe->slot_mask) * recipe->slot_pitch, length,
              recipe->quant);
}

RK_INLINE void blend_rows_of(int few, roikit_dtype dtype, const row_recipe *given, const char *from,
                             const terms *rows, int first, int end) {
    held_terms held;
    const terms list = hold_terms(few, *rows, &held);
    const row_recipe recipe = *given;
    if (dtype == RK_REAL_DTYPE && recipe.length == USUAL_GROUP) {
        for (int i = first; i < end; i++) {
            blend_column(few, dtype, USUAL_GROUP, &recipe, from, list, i);
        }
        return;
    }
    for (int i = first; i < end; i++) {
        blend_column(few, dtype, recipe.length, &recipe, from, list, i);
    }
}

RK_INLINE void blend_rows_as(roikit_dtype dtype, const row_recipe *recipe, const char *from,
                             const terms *rows, int first, int end) {
    RK_FOR_FEW(rows->count, blend_rows_of, dtype, recipe, from, rows, first, end);
}

static RK_NOINLINE void blend_rows(const row_recipe *recipe, const char *from, const terms *rows,
                                   int first, int end) {
    RK_FOR_DTYPE(recipe->dtype, blend_rows_as, recipe, from, rows, first, end);
}

RK_INLINE void blend_columns_of(int few, write_mode mode, int length, const row_recipe *recipe,
                                char *to, ptrdiff_t first, ptrdiff_t end) {
    const char *slots = (const char *)recipe->slots;
    const terms all = {recipe->offset, recipe->weight, 0};
    const int *first_term = recipe->first_term;
    ptrdiff_t step = recipe->result_step;
    for (ptrdiff_t i = first; i < end; i++) {
        ptrdiff_t term = few != MANY_TERMS ? i * few : first_term[i];
        terms list = {all.offset + term, all.weight + term,
                      few != MANY_TERMS ? few : first_term[i + 1] - first_term[i]};
        held_terms held;
        if (list.count > 0 || mode != ACCUMULATE) {
            sum_terms(few, RK_REAL_DTYPE, mode, slots, hold_terms(few, list, &held),
                      (rk_real *)(to + i * step), length, (quantization){0});
        }
    }
}

RK_INLINE void blend_columns_as(write_mode mode, const row_recipe *recipe, char *to, int first,
                                int end) {
    if (recipe->length == USUAL_GROUP) {
        RK_FOR_FEW(recipe->few, blend_columns_of, mode, USUAL_GROUP, recipe, to, first, end);
    } else {
        RK_FOR_FEW(recipe->few, blend_columns_of, mode, recipe->length, recipe, to, first, end);
    }
}

static RK_NOINLINE void blend_columns(const row_recipe *recipe, char *to, int first, int end) {
    RK_FOR_MODE(recipe->mode, blend_columns_as, recipe, to, first, end);
}

RK_INLINE vreal add_lane_taps(lane_access access, const rk_real *from, const lane_taps *taps,
                              vreal sum) {
    vreal picked;
    if (access == FROM_VECTOR) { // NOLINT(bugprone-branch-clone): alike only in plain C
        picked = vpermute(from, taps->index);
    } else if (access == FROM_WINDOW) {
        picked = vpick(from, taps->index);
    } else {
        picked = vgather(from, taps->index);
    }
    /* A lane without a tap has to add 0 even if it picked a NaN. */
    return vfma(taps->weight, (vreal)((vint)picked & taps->is_tap), sum);
}

RK_INLINE const lane_taps *blend_lane_group(int few, lane_access access, write_mode mode,
                                            const rk_real *slots, const lane_group *group,
                                            const lane_taps *taps, rk_real *to, int lanes) {
    const rk_real *from = slots + group->base;
    vreal sum = mode == ACCUMULATE ? load_reals(to, lanes) : vsplat(0);
    RK_UNROLL for (int i = 0; i < few; i++) { sum = add_lane_taps(access, from, taps++, sum); }
    for (int i = few == MANY_TERMS ? group->taps : 0; i > 0; i--) {
        sum = add_lane_taps(access, from, taps++, sum);
    }
    write_lanes(mode, to, sum, lanes);
    return taps;
}

/* Narrow pixels: the vectors run along the row. */
RK_INLINE void blend_lanes_of(int few, lane_access access, write_mode mode,
                              const row_recipe *recipe, rk_real *to) {
    const rk_real *slots = recipe->slots;
    const lane_group *group = recipe->groups;
    const lane_taps *taps = recipe->lanes;
    int left = recipe->results * recipe->length;
    for (; left >= RK_LANES; left -= RK_LANES, to += RK_LANES) {
        taps = blend_lane_group(few, access, mode, slots, group++, taps, to, RK_LANES);
    }
    if (left > 0) {
        blend_lane_group(few, access, mode, slots, group, taps, to, left);
    }
}

RK_INLINE void blend_lanes_from(lane_access access, write_mode mode, const row_recipe *recipe,
                                rk_real *to) {
    if (recipe->few == 2) {
        blend_lanes_of(2, access, mode, recipe, to);
    } else {
        blend_lanes_of(MANY_TERMS, access, mode, recipe, to);
    }
}

RK_INLINE void blend_lanes_as(write_mode mode, const row_recipe *recipe, rk_real *to) {
    if (RK_PICK_WINDOW > 0 && recipe->access == FROM_VECTOR) {
        blend_lanes_from(FROM_VECTOR, mode, recipe, to);
    } else if (RK_PICK_WINDOW > 0 && recipe->access == FROM_WINDOW) {
        blend_lanes_from(FROM_WINDOW, mode, recipe, to);
    } else {
        blend_lanes_from(FROM_ANYWHERE, mode, recipe, to);
    }
}

static RK_NOINLINE void blend_lanes(const row_recipe *recipe, char *to) {
    RK_FOR_MODE(recipe->mode, blend_lanes_as, recipe, (rk_real *)to);
}

/* `from` plus a row's offset is that row's pixel first_source. */
RK_INLINE void sum_row(const row_recipe *recipe, const char *from, const terms *rows, char *to) {
    if (recipe->needs != NULL) {
        for (int i = 0, done = 0; i < recipe->results; done = recipe->needs[i++]) {
            blend_rows(recipe, from, rows, done, recipe->needs[i]);
            blend_columns(recipe, to, i, i + 1);
        }
        return;
    }
    if (recipe->run_length > 0) {
        blend_run(recipe, from, rows);
    } else {
        blend_rows(recipe, from, rows, 0, recipe->columns);
    }
    if (recipe->groups != NULL) {
        blend_lanes(recipe, to);
    } else {
        blend_columns(recipe, to, 0, recipe->results);
    }
}

#endif
