/* The weighted-sum family. One row of results takes two passes: the source rows are blended into
 * columns in L1, and then the columns into results. */
#ifndef RK_CPU_KERNELS_WEIGHTED_SUM_H
#define RK_CPU_KERNELS_WEIGHTED_SUM_H

#include "cpu/kernels/background.h"
#include "cpu/kernels/terms.h"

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

/* Calls an inline function with the access as a constant, its first argument. */
#define RK_FOR_ACCESS(access, function, ...)                                                       \
    (RK_PICK_WINDOW > 0 && (access) == FROM_VECTOR   ? function(FROM_VECTOR, __VA_ARGS__)          \
     : RK_PICK_WINDOW > 0 && (access) == FROM_WINDOW ? function(FROM_WINDOW, __VA_ARGS__)          \
                                                     : function(FROM_ANYWHERE, __VA_ARGS__))

/* How every row of a tile is made from its source rows, along x. */
typedef struct {
    int length; /* channels */
    roikit_dtype dtype;
    quantization quant;
    /* Narrow pixels may lie in several planes. A line is one plane of a row. */
    int planes;
    ptrdiff_t source_plane_step, result_plane_step;
    /* The first pass. Column i is kept in slot i & slot_mask. NULL in 1D, where the second pass can
     * read the source itself. */
    rk_real *slots;
    int slot_pitch, slot_mask, line_pitch;
    int columns;
    const int *source; /* each column's pixel; NULL if they are consecutive from first_source */
    int first_source;
    ptrdiff_t source_step;
    int run_length; /* of all columns, if they are one run on both sides; else 0 */
    /* The second pass. With `few`, each result has that many terms, padded with a slot of zeros. */
    int results, few;
    write_mode mode;
    ptrdiff_t result_step;
    const int *place; /* ACCUMULATE leaves out the results without terms: where the others are */
    const int *first_term;
    const ptrdiff_t *offset;
    const rk_real *weight;
    /* NULL, or how many columns each result needs. The passes then take turns, which keeps the
     * slots in L1 and lets memory take streamed results while more pixels are read. */
    const int *needs;
    /* The second pass where pixels are narrow: so many lines at once (row_lanes.h), or else one
     * with these groups. */
    int lines;
    const lane_group *groups;
    const lane_taps *lanes;
    lane_access access;
    roikit_dtype result_dtype; /* only narrow rows can be converted */
    background *next;          /* takes a step for each result; NULL if one for each row will do */
} row_recipe;

/* Elements from the first result to the end of the last, where they are dense but for padding. */
RK_INLINE int row_length(const row_recipe *recipe) {
    return recipe->results * (recipe->groups != NULL
                                  ? recipe->length
                                  : (int)(recipe->result_step / (ptrdiff_t)sizeof(rk_real)));
}

RK_INLINE void blend_run_of(int few, roikit_dtype dtype, const row_recipe *recipe, const char *from,
                            const terms *rows, rk_real *slots) {
    held_terms held;
    const terms list = hold_terms(few, *rows, &held);
    const row_recipe own = *recipe;
    int planes = own.planes;
    do {
        sum_terms(few, dtype, OVERRUN, from, list, slots, own.run_length, own.quant);
        from += own.source_plane_step;
        slots += own.line_pitch;
    } while (--planes > 0);
}

RK_INLINE void blend_run_as(roikit_dtype dtype, const row_recipe *recipe, const char *from,
                            const terms *rows, rk_real *slots) {
    RK_FOR_FEW(rows->count, blend_run_of, dtype, recipe, from, rows, slots);
}

/* The passes are functions of their own: merged, their many forms crowd out the registers. */
static RK_NOINLINE void blend_run(const row_recipe *recipe, const char *from, const terms *rows,
                                  rk_real *slots) {
    RK_FOR_DTYPE(recipe->dtype, blend_run_as, recipe, from, rows, slots);
}

RK_INLINE void blend_rows_in(int length, int few, roikit_dtype dtype, const row_recipe *recipe,
                             const char *from, terms rows, int first, int end) {
    for (int i = first; i < end; i++) {
        int x = recipe->source != NULL ? recipe->source[i] - recipe->first_source : i;
        sum_terms(few, dtype, OVERRUN, from + x * recipe->source_step, rows,
                  recipe->slots + (ptrdiff_t)(i & recipe->slot_mask) * recipe->slot_pitch, length,
                  recipe->quant);
    }
}

RK_INLINE void blend_rows_of(int few, roikit_dtype dtype, const row_recipe *given, const char *from,
                             const terms *rows, rk_real *slots, int first, int end) {
    held_terms held;
    const terms list = hold_terms(few, *rows, &held);
    row_recipe recipe = *given;
    recipe.slots = slots;
    if (dtype == RK_REAL_DTYPE) {
        RK_FOR_LENGTH(recipe.length, blend_rows_in, few, dtype, &recipe, from, list, first, end);
    } else {
        blend_rows_in(recipe.length, few, dtype, &recipe, from, list, first, end);
    }
}

RK_INLINE void blend_rows_as(roikit_dtype dtype, const row_recipe *recipe, const char *from,
                             const terms *rows, rk_real *slots, int first, int end) {
    RK_FOR_FEW(rows->count, blend_rows_of, dtype, recipe, from, rows, slots, first, end);
}

static RK_NOINLINE void blend_rows(const row_recipe *recipe, const char *from, const terms *rows,
                                   rk_real *slots, int first, int end) {
    RK_FOR_DTYPE(recipe->dtype, blend_rows_as, recipe, from, rows, slots, first, end);
}

RK_INLINE void fill_slots(const row_recipe *recipe, const char *from, const terms *rows,
                          rk_real *slots) {
    if (recipe->run_length > 0) {
        blend_run(recipe, from, rows, slots);
        return;
    }
    for (ptrdiff_t i = 0; i < recipe->planes; i++) {
        blend_rows(recipe, from + i * recipe->source_plane_step, rows,
                   slots + i * recipe->line_pitch, 0, recipe->columns);
    }
}

RK_INLINE void blend_columns_in(int length, int few, write_mode mode, const row_recipe *recipe,
                                const char *slots, char *to, ptrdiff_t first, ptrdiff_t end) {
    const terms all = {recipe->offset, recipe->weight, 0, 0};
    const int *first_term = recipe->first_term;
    const int *place = recipe->place;
    ptrdiff_t step = recipe->result_step;
    background *next = recipe->next;
    for (ptrdiff_t i = first; i < end; i++) {
        ptrdiff_t term = few != MANY_TERMS ? i * few : first_term[i];
        terms list = {all.offset + term, all.weight + term,
                      few != MANY_TERMS ? few : first_term[i + 1] - first_term[i], 0};
        held_terms held;
        sum_terms(few, RK_REAL_DTYPE, mode, slots, hold_terms(few, list, &held),
                  (rk_real *)(to + (mode == ACCUMULATE ? place[i] : i) * step), length,
                  (quantization){0});
        if (next != NULL) {
            step_background(next);
        }
    }
}

RK_INLINE void blend_columns_of(int few, write_mode mode, const row_recipe *recipe,
                                const char *slots, char *to, int first, int end) {
    RK_FOR_LENGTH(recipe->length, blend_columns_in, few, mode, recipe, slots, to, first, end);
}

RK_INLINE void blend_columns_as(write_mode mode, const row_recipe *recipe, const char *slots,
                                char *to, int first, int end) {
    RK_FOR_FEW(recipe->few, blend_columns_of, mode, recipe, slots, to, first, end);
}

static RK_NOINLINE void blend_columns(const row_recipe *recipe, const char *slots, char *to,
                                      int first, int end) {
    RK_FOR_MODE(recipe->mode, blend_columns_as, recipe, slots, to, first, end);
}

RK_INLINE vreal pick_taps(lane_access access, const rk_real *from, const lane_taps *taps) {
    vreal picked;
    if (access == FROM_VECTOR) { // NOLINT(bugprone-branch-clone): alike only in plain C
        picked = vpermute(from, taps->index);
    } else if (access == FROM_WINDOW) {
        picked = vpick(from, taps->index);
    } else {
        picked = vgather(from, taps->index);
    }
    /* A lane without a tap has to add 0 even if it picked a NaN. */
    return masked(taps->is_tap, picked);
}

RK_INLINE vreal add_lane_taps(lane_access access, const rk_real *from, const lane_taps *taps,
                              vreal sum) {
    return vfma(taps->weight, pick_taps(access, from, taps), sum);
}

RK_INLINE const lane_taps *blend_lane_group(int few, lane_access access, write_mode mode,
                                            roikit_dtype dtype, const rk_real *slots,
                                            const lane_group *group, const lane_taps *taps,
                                            char *to, int lanes, quantization quant) {
    const rk_real *from = slots + group->base;
    vreal sum = mode == ACCUMULATE ? load_reals((rk_real *)to, lanes) : vsplat(0);
    RK_UNROLL for (int i = 0; i < few; i++) { sum = add_lane_taps(access, from, taps++, sum); }
    for (int i = few == MANY_TERMS ? group->taps : 0; i > 0; i--) {
        sum = add_lane_taps(access, from, taps++, sum);
    }
    if (dtype == RK_REAL_DTYPE) {
        write_lanes(mode, (rk_real *)to, sum, lanes);
    } else {
        store_lanes(dtype, to, sum, lanes, quant);
    }
    return taps;
}

/* Narrow pixels: the vectors run along the row. */
RK_INLINE void blend_lanes_of(int few, lane_access access, write_mode mode, roikit_dtype dtype,
                              const row_recipe *recipe, const rk_real *slots, char *to) {
    const lane_group *group = recipe->groups;
    const lane_taps *taps = recipe->lanes;
    const quantization quant = recipe->quant;
    int left = recipe->results * recipe->length;
    for (; left >= RK_LANES; left -= RK_LANES, to += (ptrdiff_t)RK_LANES * rk_dtype_size(dtype)) {
        taps =
            blend_lane_group(few, access, mode, dtype, slots, group++, taps, to, RK_LANES, quant);
    }
    if (left > 0) {
        blend_lane_group(few, access, mode, dtype, slots, group, taps, to, left, quant);
    }
}

RK_INLINE void blend_lanes_from(lane_access access, write_mode mode, roikit_dtype dtype,
                                const row_recipe *recipe, char *to) {
    for (ptrdiff_t i = 0; i < recipe->planes; i++, to += recipe->result_plane_step) {
        const rk_real *slots = recipe->slots + i * recipe->line_pitch;
        if (recipe->few == 2) {
            blend_lanes_of(2, access, mode, dtype, recipe, slots, to);
        } else {
            blend_lanes_of(MANY_TERMS, access, mode, dtype, recipe, slots, to);
        }
    }
}

RK_INLINE void blend_lanes_as(roikit_dtype dtype, write_mode mode, const row_recipe *recipe,
                              char *to) {
    RK_FOR_ACCESS(recipe->access, blend_lanes_from, mode, dtype, recipe, to);
}

static RK_NOINLINE void blend_lanes(const row_recipe *recipe, char *to) {
    if (recipe->mode == STREAM) {
        blend_lanes_as(RK_REAL_DTYPE, STREAM, recipe, to);
    } else if (recipe->mode == ACCUMULATE) {
        blend_lanes_as(RK_REAL_DTYPE, ACCUMULATE, recipe, to);
    } else {
        RK_FOR_DTYPE(recipe->result_dtype, blend_lanes_as, OVERWRITE, recipe, to);
    }
}

/* Rows of results that are already blended along x: their sum is a run of `length` elements. */
RK_INLINE void sum_kept_rows_of(int few, roikit_dtype dtype, write_mode mode, const char *kept,
                                const terms *rows, char *to, int length, quantization quant) {
    held_terms held;
    const terms list = hold_terms(few, *rows, &held);
    if (dtype == RK_REAL_DTYPE) {
        sum_terms(few, dtype, mode, kept, list, (rk_real *)to, length, quant);
        return;
    }
    ptrdiff_t i = 0;
    vreal sum;
    for (; i + RK_LANES <= length; i += RK_LANES) {
        sum_vectors(1, RK_LANES, few, RK_REAL_DTYPE, OVERWRITE, kept + i * sizeof(rk_real), list,
                    (rk_real *)&sum, quant);
        store_lanes(dtype, to + i * rk_dtype_size(dtype), sum, RK_LANES, quant);
    }
    if (i < length) {
        sum_vectors(1, RK_LANES, few, RK_REAL_DTYPE, OVERWRITE, kept + i * sizeof(rk_real), list,
                    (rk_real *)&sum, quant);
        store_lanes(dtype, to + i * rk_dtype_size(dtype), sum, length - (int)i, quant);
    }
}

RK_INLINE void sum_kept_rows_as(roikit_dtype dtype, write_mode mode, const char *kept,
                                const terms *rows, char *to, int length, quantization quant) {
    if (rows->count == 2) {
        sum_kept_rows_of(2, dtype, mode, kept, rows, to, length, quant);
    } else if (rows->count == 1 && mode == ACCUMULATE) {
        sum_kept_rows_of(1, dtype, mode, kept, rows, to, length, quant);
    } else {
        sum_kept_rows_of(MANY_TERMS, dtype, mode, kept, rows, to, length, quant);
    }
}

static RK_NOINLINE void sum_kept_rows(const row_recipe *recipe, const char *kept, const terms *rows,
                                      char *to) {
    int length = row_length(recipe);
    if (recipe->mode == STREAM) {
        sum_kept_rows_as(RK_REAL_DTYPE, STREAM, kept, rows, to, length, recipe->quant);
    } else if (recipe->mode == ACCUMULATE) {
        sum_kept_rows_as(RK_REAL_DTYPE, ACCUMULATE, kept, rows, to, length, recipe->quant);
    } else {
        RK_FOR_DTYPE(recipe->result_dtype, sum_kept_rows_as, OVERWRITE, kept, rows, to, length,
                     recipe->quant);
    }
}

RK_INLINE void set_bias(const row_recipe *recipe, terms *rows) {
    if (recipe->quant.zero_point != 0) {
        rows->bias = 0;
        for (int i = 0; i < rows->count; i++) {
            rows->bias -= rows->weight[i] * (rk_real)recipe->quant.zero_point;
        }
    }
}

/* `from` plus a row's offset is that row's pixel first_source. */
RK_INLINE void sum_row(const row_recipe *recipe, const char *from, terms *rows, char *to) {
    set_bias(recipe, rows);
    if (recipe->slots == NULL) {
        blend_columns(recipe, from, to, 0, recipe->results);
        return;
    }
    if (recipe->needs != NULL) {
        for (int i = 0, done = 0; i < recipe->results; done = recipe->needs[i++]) {
            blend_rows(recipe, from, rows, recipe->slots, done, recipe->needs[i]);
            blend_columns(recipe, (const char *)recipe->slots, to, i, i + 1);
        }
        return;
    }
    fill_slots(recipe, from, rows, recipe->slots);
    if (recipe->groups != NULL) {
        blend_lanes(recipe, to);
    } else {
        blend_columns(recipe, (const char *)recipe->slots, to, 0, recipe->results);
    }
}

#endif
