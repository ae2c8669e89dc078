/* The window-maximum family: the largest value in a range of pixels, and where it is. */
#ifndef RK_CPU_KERNELS_WINDOW_MAX_H
#define RK_CPU_KERNELS_WINDOW_MAX_H

#include "cpu/kernels/weighted_sum.h"

/* A bin's pixels. An index is y * width + x; a width of 0 keeps unwanted ones from overflowing. */
typedef struct {
    const pixels *from;
    rk_span x, y;
    int width;
} window;

/* The lanes in which `value` replaces `best`: it is greater, or the first that is not NaN. */
RK_INLINE vint beats(vreal value, vreal best) {
    return ~(vint)(value <= best) & (vint)(value == value); // NOLINT(misc-redundant-expression)
}

/* Carries a maximum on, by the full rules. One that has seen nothing has an index of -1. */
static void resume_max(const window *bin, int first, int length, rk_real *best, rk_real *where) {
    for (int c = first; c < first + length; c += RK_LANES) {
        int lanes = rk_min(RK_LANES, first + length - c);
        vreal value = load_reals(best + c - first, lanes);
        vreal index = load_reals(where + c - first, lanes);
        for (int y = bin->y.first; y < bin->y.end; y++) {
            for (int x = bin->x.first; x < bin->x.end; x++) {
                vreal pixel = load_reals((const rk_real *)pixel_at(bin->from, x, y, 0) + c, lanes);
                vint wins = beats(pixel, value) | (vint)((vint)index < 0);
                value = vselect(wins, pixel, value);
                index = vselect(wins, (vreal)vsplat_int(y * bin->width + x), index);
            }
        }
        store_reals(best + c - first, value, lanes);
        store_reals(where + c - first, index, lanes);
    }
}

/* The quick way starts from -infinity, and is right unless some lane ends there too. */
RK_INLINE void max_vectors(int vectors, int lanes, bool has_index, write_mode mode,
                           const window *bin, int c, rk_real *best, rk_real *where) {
    const vreal lowest = vsplat(-INFINITY);
    vreal value[8];
    vreal index[8];
    RK_UNROLL for (int v = 0; v < vectors; v++) {
        value[v] = lowest;
        index[v] = lowest;
    }
    ptrdiff_t step = bin->from->stride[RK_X];
    const char *left = bin->from->data + pixel_offset(bin->from, RK_X, bin->x.first);
    for (int y = bin->y.first; y < bin->y.end; y++) {
        const char *row = left + pixel_offset(bin->from, RK_Y, y);
        vint here = vsplat_int(y * bin->width + bin->x.first);
        for (int x = 0; x < length_of(bin->x); x++, here += 1) {
            const rk_real *from = (const rk_real *)(row + x * step) + c;
            RK_UNROLL for (ptrdiff_t v = 0; v < vectors; v++) {
                vreal pixel = load_reals(from + v * RK_LANES, lanes);
                if (has_index) {
                    index[v] = vselect((vint)(pixel > value[v]), (vreal)here, index[v]);
                }
                value[v] = vmax(pixel, value[v]);
            }
        }
    }
    vint unsure = {0};
    RK_UNROLL for (int v = 0; v < vectors; v++) { unsure |= (vint)(value[v] == lowest); }
    if (__builtin_expect(vany(unsure), 0)) {
        vreal careful[2][8];
        memset(careful, -1, sizeof careful);
        resume_max(bin, c, (vectors - 1) * RK_LANES + lanes, (rk_real *)careful[0],
                   (rk_real *)careful[1]);
        RK_UNROLL for (int v = 0; v < vectors; v++) {
            value[v] = careful[0][v];
            index[v] = careful[1][v];
        }
    }
    RK_UNROLL for (ptrdiff_t v = 0; v < vectors; v++) {
        write_lanes(mode, best + c + v * RK_LANES, value[v], lanes);
    }
    RK_UNROLL for (ptrdiff_t v = 0; v < vectors; v++) {
        if (has_index) {
            write_lanes(mode, where + c + v * RK_LANES, index[v], lanes);
        }
    }
}

RK_INLINE void max_channels(bool has_index, write_mode mode, const window *bin, int length,
                            rk_real *best, rk_real *where) {
    int c = 0;
    for (; !has_index && c + 8 * RK_LANES <= length; c += 8 * RK_LANES) {
        max_vectors(8, RK_LANES, has_index, mode, bin, c, best, where);
    }
    for (; c + 4 * RK_LANES <= length; c += 4 * RK_LANES) {
        max_vectors(4, RK_LANES, has_index, mode, bin, c, best, where);
    }
    for (; c + RK_LANES <= length; c += RK_LANES) {
        max_vectors(1, RK_LANES, has_index, mode, bin, c, best, where);
    }
    if (c < length) {
        max_vectors(1, length - c, has_index, mode, bin, c, best, where);
    }
}

static void fill_reals(rk_real *to, int length, vreal value, write_mode mode) {
    for (int c = 0; c < length; c += RK_LANES) {
        write_lanes(mode, to + c, value, rk_min(RK_LANES, length - c));
    }
}

/* A whole bin. `where` may be NULL. */
RK_INLINE void window_max(const window *bin, int length, rk_real *best, rk_real *where,
                          write_mode mode) {
    if (rk_is_empty(bin->x) || rk_is_empty(bin->y)) {
        fill_reals(best, length, vsplat(0), mode);
        fill_reals(where, where != NULL ? length : 0, (vreal)vsplat_int(-1), mode);
    } else if (where != NULL) {
        max_channels(true, mode, bin, length, best, where);
    } else {
        max_channels(false, mode, bin, length, best, where);
    }
}

#endif
