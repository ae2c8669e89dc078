/* The gradient of a max RoIPool goes where its indices say, so these take the place of its boxes in
 * telling which tiles it reaches. */
#ifndef RK_GPU_KERNELS_INDEX_SPANS_H
#define RK_GPU_KERNELS_INDEX_SPANS_H

#include "gpu/kernels/elements.h"

/* The least and the greatest index in each band of each box. */
RK_DEVICE RK_GLOBAL char *rk_index_span(const rk_call *call, const rk_memory *memory, int row,
                                        int band) {
    return memory->buffer[RK_WORKSPACE] + call->plan.backward.index_spans +
           ((rk_int64)row * call->plan.backward.bands + band) * 8;
}

RK_DEVICE rk_span rk_band_rows(const rk_call *call, rk_span bands) {
    int rows = call->plan.backward.band_rows;
    return rk_span_of(bands.first * rows, rk_min(bands.end * rows, call->bins[RK_Y]));
}

/* A block for each band finds the span of its indices, which need not come from a forward pass. */
RK_DEVICE void rk_span_indices(RK_PARAMETERS, rk_variant variant) {
    RK_SHARED rk_u32 *bounds = (RK_SHARED rk_u32 *)shared;
    rk_int64 row = rk_block(call);
    int band = rk_take_digit(&row, call->plan.backward.bands);
    if (rk_thread() == 0) {
        bounds[0] = ~0U;
        bounds[1] = 0;
    }
    rk_barrier();
    rk_layout layout = call->extra.indices;
    const RK_GLOBAL char *at = memory->buffer[RK_EXTRA] + rk_image_at(layout, (int)row);
    rk_u32 least = ~0U;
    int most = 0;
    bool channels_first = layout.block_stride == 4;
    rk_span rows = rk_band_rows(call, rk_span_of(band, band + 1));
    rk_int64 bins = (rk_int64)call->bins[RK_X] * (rows.end - rows.first);
    for (rk_int64 i = rk_thread(); i < bins * call->patch_channels; i += rk_threads()) {
        rk_int64 rest = i;
        int channel = channels_first ? rk_take_digit(&rest, call->patch_channels) : 0;
        rk_triple bin = {rk_take_digit(&rest, call->bins[RK_X]), 0, 0};
        bin.y = rows.first + rk_take_digit(&rest, rows.end - rows.first);
        rk_u32 index = rk_read4(at + rk_element_at(layout, channel + (int)rest, bin));
        least = index < least ? index : least;
        most = rk_max((int)index, most);
    }
    rk_atomic_min(bounds, least);
    rk_atomic_max(bounds + 1, (rk_u32)most);
    rk_barrier();
    if (rk_thread() == 0) {
        uint2 span = {bounds[0], bounds[1]};
        *(RK_GLOBAL uint2 *)rk_index_span(call, memory, (int)row, band) = span;
    }
}

/* The part of `pixels` between the indices of some bands. */
RK_DEVICE rk_span rk_indices_on(const rk_call *call, const rk_memory *memory, int row,
                                rk_span bands, rk_span pixels) {
    rk_u32 least = pixels.end;
    int most = 0;
    for (; bands.first < bands.end; bands.first++) {
        uint2 span = rk_read8(rk_index_span(call, memory, row, bands.first));
        least = span.x < least ? span.x : least;
        most = rk_max((int)span.y, most);
    }
    return rk_span_of(rk_max((int)least, pixels.first), rk_min(most, pixels.end - 1) + 1);
}

#endif
