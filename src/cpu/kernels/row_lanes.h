/* The second pass on narrow pixels, with a row in each lane. The slots of several rows are
 * transposed, which makes them one row of wide pixels, and the results are transposed back. That
 * beats picking each lane's taps where rows are short, or a vector's taps lie far apart. */
#ifndef RK_CPU_KERNELS_ROW_LANES_H
#define RK_CPU_KERNELS_ROW_LANES_H

#include "cpu/kernels/load.h"
#include "cpu/kernels/weighted_sum.h"

/* A batch stays in L1 if it can, and else is one vector of lines. The limits in reals hold for its
 * columns and for its results. */
enum { MOST_LINES = 32, L1_LINE_REALS = 4096, MOST_LINE_REALS = 16384 };

/* A line is one plane of a row. These have their slots filled, one after the other. */
typedef struct {
    int count;
    char *to[MOST_LINES];
    rk_real *columns, *results; /* scratch memory, with the lines in the lanes */
} line_batch;

RK_INLINE void transpose_slots(int lines, const row_recipe *recipe, ptrdiff_t first,
                               rk_real *columns) {
    const ptrdiff_t step = recipe->line_pitch;
    const rk_real *slots = recipe->slots + first * step;
    const int width = recipe->lines;
    for (ptrdiff_t x = 0; x < step; x += RK_LANES) {
        load_square(RK_REAL_DTYPE, lines, RK_LANES, RK_LANES, (const char *)(slots + x),
                    step * (ptrdiff_t)sizeof(rk_real), columns + x * width + first, width,
                    (quantization){0});
    }
}

/* `lanes` elements of up to RK_LANES lines, from element x on. */
RK_INLINE void read_results(int lines, int lanes, char *const *from, ptrdiff_t x, rk_real *results,
                            ptrdiff_t width) {
    vreal square[RK_LANES];
    RK_UNROLL for (int i = 0; i < RK_LANES; i++) {
        square[i] = i < lines ? load_reals((const rk_real *)from[i] + x, lanes) : vsplat(0);
    }
    vtranspose(square);
    RK_UNROLL for (int i = 0; i < RK_LANES; i++) { vstore(results + (x + i) * width, square[i]); }
}

RK_INLINE void write_results(roikit_dtype dtype, int lines, int lanes, const rk_real *results,
                             ptrdiff_t width, char *const *to, ptrdiff_t x, quantization quant) {
    vreal square[RK_LANES];
    RK_UNROLL for (int i = 0; i < RK_LANES; i++) { square[i] = vload(results + (x + i) * width); }
    vtranspose(square);
    RK_UNROLL for (int i = 0; i < RK_LANES; i++) {
        if (i < lines) {
            store_lanes(dtype, to[i] + x * rk_dtype_size(dtype), square[i], lanes, quant);
        }
    }
}

/* The last square of a line overlaps the one before it. */
RK_INLINE void move_results(roikit_dtype dtype, bool reads, const row_recipe *recipe,
                            const line_batch *batch) {
    const int length = recipe->results * recipe->length;
    const ptrdiff_t width = recipe->lines;
    const quantization quant = recipe->quant;
    for (int first = 0; first < batch->count; first += RK_LANES) {
        const int lines = batch->count - first;
        char *const *to = batch->to + first;
        rk_real *results = batch->results + first;
        if (length < RK_LANES && reads) {
            read_results(lines, length, to, 0, results, width);
        } else if (length < RK_LANES) {
            write_results(dtype, lines, length, results, width, to, 0, quant);
        }
        for (int next = 0; length >= RK_LANES && next < length; next += RK_LANES) {
            const ptrdiff_t x = rk_min(next, length - RK_LANES);
            if (reads) {
                read_results(lines, RK_LANES, to, x, results, width);
            } else {
                write_results(dtype, lines, RK_LANES, results, width, to, x, quant);
            }
        }
    }
}

/* Empties the batch. */
static RK_NOINLINE void blend_lines(const row_recipe *recipe, line_batch *batch) {
    for (int first = 0; first < batch->count; first += RK_LANES) {
        if (batch->count - first >= RK_LANES) {
            transpose_slots(RK_LANES, recipe, first, batch->columns);
        } else {
            transpose_slots(batch->count - first, recipe, first, batch->columns);
        }
    }
    row_recipe wide = *recipe;
    wide.length *= recipe->lines;
    wide.result_step = wide.length * (ptrdiff_t)sizeof(rk_real);
    wide.length = recipe->length > 1 ? wide.length : whole_vectors(batch->count);
    wide.mode = recipe->mode == ACCUMULATE ? ACCUMULATE : OVERWRITE;
    if (wide.mode == ACCUMULATE) {
        move_results(RK_REAL_DTYPE, true, recipe, batch);
    }
    blend_columns(&wide, (const char *)batch->columns, (char *)batch->results, 0, wide.results);
    RK_FOR_DTYPE(recipe->result_dtype, move_results, false, recipe, batch);
    batch->count = 0;
}

/* As sum_row, but the results wait for a full batch. */
RK_INLINE void add_lines(const row_recipe *recipe, const char *from, terms *rows, char *to,
                         line_batch *batch) {
    if (batch->count + recipe->planes > recipe->lines) {
        blend_lines(recipe, batch);
    }
    set_bias(recipe, rows);
    fill_slots(recipe, from, rows, recipe->slots + (ptrdiff_t)batch->count * recipe->line_pitch);
    for (int i = 0; i < recipe->planes; i++) {
        batch->to[batch->count++] = to + i * recipe->result_plane_step;
    }
}

#endif
