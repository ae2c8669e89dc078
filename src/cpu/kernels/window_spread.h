/* The gradient of the window family. The bins' pixels are already clipped to the region. */
#ifndef RK_CPU_KERNELS_WINDOW_SPREAD_H
#define RK_CPU_KERNELS_WINDOW_SPREAD_H

#include "cpu/kernels/sums.h"
#include "cpu/kernels/window.h"

RK_INLINE void add_to_window(int vectors, int lanes, int first, const char *grad, rk_real weight,
                             const gradient_sums *sums, char *corner, int columns, int rows) {
    vreal share[4];
    load_vectors(vectors, lanes, grad, first, share);
    RK_UNROLL for (int v = 0; v < vectors; v++) { share[v] *= weight; }
    for (int y = 0; y < rows; y++, corner += sums->at.stride[RK_Y]) {
        for (int x = 0; x < columns; x++) {
            rk_real *pixel = (rk_real *)(corner + x * sums->at.stride[RK_X]) + first;
            RK_UNROLL for (ptrdiff_t v = 0; v < vectors; v++) {
                vstore(pixel + v * RK_LANES, vload(pixel + v * RK_LANES) + share[v]);
            }
        }
    }
}

static RK_NOINLINE void spread_means(const window_list *windows, const bin_list *bins,
                                     const gradient_sums *to, background *next) {
    const gradient_sums sums = *to;
    for (ptrdiff_t i = 0; i < bins->count; i++) {
        const rk_span across = window_along(windows, RK_X, i);
        const rk_span down = window_along(windows, RK_Y, i);
        int columns = length_of(across);
        int rows = length_of(down);
        if (columns <= 0 || rows <= 0) {
            continue;
        }
        const char *grad = bins->value[i];
        rk_real weight = windows->weight[i];
        char *corner = (char *)pixel_at(&sums.at, across.first, down.first, 0) +
                       bins->in_set[i] * sums.bin_step;
        step_background(next);
        if (!sums.is_tight) {
            RK_FOR_VECTORS(sums.count, add_to_window, grad, weight, &sums, corner, columns, rows);
            continue;
        }
        for (int c = 0; c < sums.count; c++, corner += sums.channel_step) {
            rk_real share = real_at(grad, bins->values, c) * weight;
            for (int y = 0; y < rows; y++) {
                char *pixel = corner + y * sums.at.stride[RK_Y];
                for (int x = 0; x < columns; x++, pixel += sums.at.stride[RK_X]) {
                    *(rk_real *)pixel += share;
                }
            }
        }
    }
}

/* One bin of a maximum's gradient. The region is whole rows or a part of one, so its pixels have
 * the indices in `held`. A spare pixel follows them. */
typedef struct {
    const char *grad, *index;
    rk_span x, y, held;
    int width;
    char *sums;
    ptrdiff_t pixel_step;
} indexed_bin;

/* Adds each channel to the pixel that its index names, but for those that are done. */
RK_INLINE void scatter_vectors(int vectors, int lanes, int first, const indexed_bin *bin,
                               const vint *is_done) {
    /* All offsets first: a load that follows a store may have to wait for that store's address. */
    rk_lane_int offsets[4 * RK_LANES];
    vreal index[4];
    load_vectors(vectors, lanes, bin->index, first, index);
    RK_UNROLL for (ptrdiff_t v = 0; v < vectors; v++) {
        vint pixel = (vint)index[v];
        vint counts = (vint)(pixel >= bin->held.first) & (vint)(pixel < bin->held.end);
        counts &= is_done != NULL ? ~is_done[v] : counts;
        pixel = select_int(counts, pixel, vsplat_int(bin->held.end)) - bin->held.first;
        vstore(offsets + v * RK_LANES, (vreal)(pixel * (rk_lane_int)bin->pixel_step));
    }
    const rk_real *grad = (const rk_real *)bin->grad + first;
    char *sums = bin->sums + first * sizeof(rk_real);
    for (int c = 0; lanes < RK_LANES && c < lanes; c++) {
        ((rk_real *)(sums + offsets[c]))[c] += grad[c];
    }
    for (int c = 0; lanes == RK_LANES && c < vectors * RK_LANES; c += GATHERED_LANES) {
        rk_real *to[GATHERED_LANES];
        rk_real sum[GATHERED_LANES];
        RK_UNROLL for (int i = 0; i < GATHERED_LANES; i++) {
            to[i] = (rk_real *)(sums + offsets[c + i]) + c + i;
            sum[i] = *to[i] + grad[c + i];
        }
        RK_UNROLL for (int i = 0; i < GATHERED_LANES; i++) { *to[i] = sum[i]; }
    }
}

/* In a small window, each pixel takes the channels that name it, a vector at a time. The indices
 * come from the caller, so some may name other pixels. */
RK_INLINE void offer_vectors(int vectors, int lanes, int first, const indexed_bin *bin) {
    vreal grad[4];
    vreal index[4];
    vint is_done[4];
    load_vectors(vectors, lanes, bin->index, first, index);
    /* A bin outside the region need not wait for its gradient. */
    load_vectors(vectors, lanes, rk_is_empty(bin->y) ? bin->index : bin->grad, first, grad);
    RK_UNROLL for (int v = 0; v < vectors; v++) { is_done[v] = (vint)(vlane_numbers() >= lanes); }
    for (int y = bin->y.first; y < bin->y.end; y++) {
        int left = y * bin->width + bin->x.first;
        char *pixel = bin->sums + (left - bin->held.first) * bin->pixel_step;
        vint here = vsplat_int(left);
        for (int x = bin->x.first; x < bin->x.end; x++, here += 1, pixel += bin->pixel_step) {
            RK_UNROLL for (ptrdiff_t v = 0; v < vectors; v++) {
                rk_real *to = (rk_real *)pixel + first + v * RK_LANES;
                vint is_named = (vint)((vint)index[v] == here);
                vstore(to, vload(to) + masked(is_named, grad[v]));
                is_done[v] |= is_named;
            }
        }
    }
    vint is_left = {0};
    RK_UNROLL for (int v = 0; v < vectors; v++) {
        vint pixel = (vint)index[v];
        is_left |= (vint)(pixel >= bin->held.first) & (vint)(pixel < bin->held.end) & ~is_done[v];
    }
    if (__builtin_expect(vany(is_left), 0)) {
        scatter_vectors(vectors, lanes, first, bin, is_done);
    }
}

static RK_NOINLINE void spread_maxima(const window_list *windows, const bin_list *bins,
                                      const gradient_sums *to, background *next) {
    const gradient_sums sums = *to;
    const rk_span *region = sums.region.along;
    const bin_format values = bins->values;
    const bin_format indices = bins->indices;
    indexed_bin bin = {.held = {region[RK_Y].first * windows->width + region[RK_X].first,
                                (region[RK_Y].end - 1) * windows->width + region[RK_X].end},
                       .width = windows->width,
                       .sums = sums.at.data,
                       .pixel_step = sums.at.stride[RK_X]};
    bool is_by_channel = sums.is_tight || sums.count <= GATHERED_LANES;
    int most_pixels = 2 * rk_min(sums.count, RK_LANES);
    for (ptrdiff_t i = 0, count = bins->count; i < count; i++) {
        bin.grad = bins->value[i];
        bin.index = bins->index[i];
        step_background(next);
        for (int c = 0; is_by_channel && c < sums.count; c++) {
            rk_lane_int index = index_at(bin.index, indices, c);
            if (index >= bin.held.first && index < bin.held.end) {
                char *pixel = bin.sums + (index - bin.held.first) * bin.pixel_step;
                *(rk_real *)(pixel + c * sums.channel_step) += real_at(bin.grad, values, c);
            }
        }
        if (is_by_channel) {
            continue;
        }
        bin.x = window_along(windows, RK_X, i);
        bin.y = rk_is_empty(bin.x) ? rk_span_of(0, 0) : window_along(windows, RK_Y, i);
        if (length_of(bin.x) * length_of(bin.y) <= most_pixels) {
            RK_FOR_VECTORS(sums.count, offer_vectors, &bin);
        } else {
            RK_FOR_VECTORS(sums.count, scatter_vectors, &bin, NULL);
        }
    }
}

/* The least and the greatest index that is not negative, lane by lane. */
RK_INLINE void bound_indices(const rk_real *index, int length, vint *least, vint *most) {
    for (int c = 0; c < length; c += RK_LANES) {
        int lanes = rk_min(RK_LANES, length - c);
        vint pixel = (vint)load_reals(index + c, lanes);
        vint counts = (vint)(pixel >= 0) & (vint)(vlane_numbers() < lanes);
        *least = select_int(counts & (vint)(pixel < *least), pixel, *least);
        *most = select_int(counts & (vint)(pixel > *most), pixel, *most);
    }
}

#endif
