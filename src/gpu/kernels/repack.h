/* Copies the slots to the workspace, channels last and padded to fours. A block transposes a square
 * of pixels and channels; a slot's pixels run on through its images, and fill whole squares. */
#ifndef RK_GPU_KERNELS_REPACK_H
#define RK_GPU_KERNELS_REPACK_H

#include "gpu/kernels/tiles.h"

RK_DEVICE void rk_repack(RK_PARAMETERS, rk_variant variant) {
    enum { RK_PITCH = RK_REPACK_SIDE + 1, RK_AT_ONCE = 16, RK_QUADS = RK_REPACK_SIDE / RK_QUAD };
    RK_SHARED rk_u32 *square = (RK_SHARED rk_u32 *)shared;
    int size = rk_size_of(rk_type_in(variant, call->slot[0].layout.dtype));
    rk_int64 tile = rk_block(call);
    int first_channel = rk_take_digit(&tile, call->plan.repack.chunks) * RK_REPACK_SIDE;
    int channels = rk_min(call->map_channels - first_channel, RK_REPACK_SIDE);
    int index = rk_slot_of_tile(call, (int)tile);
    rk_slot slot = rk_slot_of(call, index);

    RK_NO_UNROLL
    for (int i = rk_thread(); i < RK_REPACK_SIDE * RK_REPACK_SIDE / RK_AT_ONCE; i += rk_threads()) {
        int pixel = i % RK_REPACK_SIDE;
        int first = i / RK_REPACK_SIDE * RK_AT_ONCE;
        rk_int64 image = (tile - slot.first_tile) * RK_REPACK_SIDE + pixel;
        int x = rk_take_digit(&image, slot.size[RK_X]);
        int y = rk_take_digit(&image, slot.size[RK_Y]);
        int z = rk_take_digit(&image, slot.size[RK_Z]);
        const RK_GLOBAL char *at =
            rk_slot_data(memory, index) + rk_image_at(slot.layout, (int)image) +
            rk_pixel_at(slot.layout, x, y, z) + (first_channel + first) * slot.layout.block_stride;
        int count = image < call->images ? channels - first : 0;
        rk_u32 bits[RK_AT_ONCE];
        RK_UNROLL
        for (int j = 0; j < RK_AT_ONCE; j++) {
            bits[j] = j < count ? (rk_u32)rk_read_bits(at, size) : 0;
            at += slot.layout.block_stride;
        }
        RK_UNROLL
        for (int j = 0; j < RK_AT_ONCE; j++) {
            square[(first + j) * RK_PITCH + pixel] = bits[j];
        }
    }
    rk_barrier();

    rk_int64 pitch = (rk_int64)rk_pieces(call->map_channels, RK_QUAD) * RK_QUAD * size;
    RK_GLOBAL char *target = memory->buffer[RK_WORKSPACE] + call->plan.repack.target +
                             tile * RK_REPACK_SIDE * pitch + (rk_int64)first_channel * size;
    for (int i = rk_thread(); i < RK_REPACK_SIDE * RK_QUADS; i += rk_threads()) {
        /* Eight quads of each of four pixels lie in 32 different banks. */
        int pixel = i / 8 % RK_REPACK_SIDE;
        int first = (i % 8 + i / (8 * RK_REPACK_SIDE) * 8) * RK_QUAD;
        rk_raw raw = rk_no_raw();
        RK_UNROLL
        for (int j = 0; j < RK_QUAD; j++) {
            raw.at[j] = square[(first + j) * RK_PITCH + pixel];
        }
        if (first < channels) {
            rk_write_quad(target + pixel * pitch + first * size, raw, 0, size);
        }
    }
}

#endif
