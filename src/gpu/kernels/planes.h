/* Gathering from patches whose channels lie apart, as in NCHW, with no copy of them. Threads run
 * over the tile's pixels, so that they read neighbouring bins of one channel, and each keeps one
 * pixel of many channels. Neither the patches nor the gradients are blocked. */
#ifndef RK_GPU_KERNELS_PLANES_H
#define RK_GPU_KERNELS_PLANES_H

#include "gpu/kernels/weights.h"

enum { RK_PLANES = RK_GATHERED_QUADS * RK_QUAD };

/* Reads one bin of `count` channels, all in flight at once. */
RK_DEVICE void rk_add_channels(rk_gathered *sums, const RK_GLOBAL char *at, rk_int64 stride,
                               int count, rk_real weight, int type) {
    rk_bits bits[RK_PLANES];
    RK_UNROLL
    for (int j = 0; j < RK_PLANES; j++) {
        bits[j] = j < count ? rk_read_bits(at, rk_size_of(type)) : 0;
        at += stride;
    }
    RK_UNROLL
    for (int j = 0; j < RK_PLANES; j++) {
        rk_values *quad = &sums->quad[j / RK_QUAD];
        quad->at[j % RK_QUAD] = rk_fma(weight, rk_widen(bits[j], type), quad->at[j % RK_QUAD]);
    }
}

RK_DEVICE void rk_add_bin_to_pixel(const rk_call *call, rk_variant variant, rk_gathered *sums,
                                   const RK_GLOBAL char *at, int count, rk_real weight) {
    int type = rk_type_in(variant, call->patches.dtype);
    if (rk_known(variant).type != RK_ANY && count >= RK_PLANES) {
        rk_add_channels(sums, at, call->patches.block_stride, RK_PLANES, weight, type);
    } else {
        rk_add_channels(sums, at, call->patches.block_stride, count, weight, type);
    }
}

/* Each thread finds its next bin before it reads, so that they all read together. */
RK_DEVICE void rk_add_rotated_box_to_pixel(const rk_call *call, rk_variant variant,
                                           rk_gathered *sums, rk_weighed_box box, int count, int x,
                                           int strip) {
    int strips = call->plan.backward.tile[RK_Y];
    rk_triple bin = {0, 0, 0};
    rk_u32 columns = box.masks[strip];
    for (;;) {
        rk_real weight = 0;
        while (weight == 0 && (columns != 0 || bin.y + 1 < call->bins[RK_Y])) {
            if (columns == 0) {
                columns = box.masks[++bin.y * strips + strip];
                continue;
            }
            bin.x = rk_take_bit(&columns);
            weight = box.weights[(bin.y * call->bins[RK_X] + bin.x) * strips + strip].at[x];
        }
        if (weight == 0) {
            return;
        }
        rk_add_bin_to_pixel(call, variant, sums,
                            box.patch + rk_pixel_at(call->patches, bin.x, bin.y, 0), count, weight);
    }
}

RK_DEVICE void rk_add_box_to_pixel(const rk_call *call, rk_variant variant, rk_gathered *sums,
                                   rk_weighed_box box, int first_channel, int x, int strip,
                                   bool rotated) {
    int count = call->patch_channels - first_channel;
    box.patch += (rk_u32)first_channel * call->patches.block_stride;
    if (rotated) {
        rk_add_rotated_box_to_pixel(call, variant, sums, box, count, x, strip);
        return;
    }
    const RK_SHARED rk_weights *row_weights = box.weights + call->bins[RK_X];
    rk_u32 all_columns = box.masks[RK_COLUMN_MASKS + x];
    for (rk_u32 planes = all_columns != 0 ? box.masks[RK_PLANE_MASK] : 0; planes != 0;) {
        int plane = rk_take_bit(&planes);
        for (rk_u32 rows = box.masks[RK_ROW_MASKS + strip]; rows != 0;) {
            int row = rk_take_bit(&rows);
            rk_real weight =
                row_weights[call->bins[RK_Y] + plane].at[0] * row_weights[row].at[strip];
            const RK_GLOBAL char *at = box.patch + rk_pixel_at(call->patches, 0, row, plane);
            RK_NO_UNROLL
            for (rk_u32 columns = all_columns; columns != 0;) {
                rk_u32 column = rk_take_bit(&columns);
                rk_add_bin_to_pixel(call, variant, sums, at + column * call->patches.stride[RK_X],
                                    count, weight * box.weights[column].at[x]);
            }
        }
    }
}

/* The sums of channels past the last are 0. */
RK_DEVICE void rk_write_pixel(RK_PARAMETERS, rk_variant variant, const rk_gathered *sums,
                              int first_channel, int x, int strip) {
    const RK_SHARED rk_tile_head *head = (const RK_SHARED rk_tile_head *)shared;
    rk_layout layout = head->gradient;
    rk_region pixels = head->tile.pixels;
    int type = rk_type_in(variant, layout.dtype);
    int count = pixels.x.first + x < pixels.x.end ? layout.stored_channels - first_channel : 0;
    RK_GLOBAL char *at =
        rk_slot_data(memory, head->tile.slot) + layout.offset +
        (rk_u32)first_channel * layout.block_stride +
        rk_pixel_at(layout, pixels.x.first + x, pixels.y.first + strip, pixels.z.first);
    RK_UNROLL
    for (int i = 0; i < RK_GATHERED_QUADS; i++) {
        rk_raw raw;
        RK_UNROLL
        for (int j = 0; j < RK_QUAD; j++) {
            raw.at[j] = rk_narrow(sums->quad[i].at[j], type, 0);
        }
        rk_write_run(at, layout.block_stride, raw, count - i * RK_QUAD, rk_size_of(type));
        at += RK_QUAD * layout.block_stride;
    }
}

#endif
