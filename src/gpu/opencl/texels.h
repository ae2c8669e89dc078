/* Copies between an image, in slot 0, and the workspace, which has the patches' layout and no
 * padding lanes. A thread takes one texel. */
#ifndef RK_GPU_OPENCL_TEXELS_H
#define RK_GPU_OPENCL_TEXELS_H

#include "gpu/kernels/elements.h"

typedef struct {
    rk_int64 in_image;
    __global char *in_buffer;
    rk_int64 step; /* from one channel in the buffer to the next */
    int channels;  /* 0 past the last texel */
} rk_texel;

RK_DEVICE rk_texel rk_own_texel(const rk_call *call, const rk_memory *memory) {
    rk_layout image = call->slot[0].layout;
    rk_layout buffer = call->patches;
    rk_int64 number = rk_block(call) * rk_threads() + rk_thread();
    int x = rk_take_digit(&number, call->slot[0].size[RK_X]);
    int channel = rk_take_digit(&number, rk_pieces(call->map_channels, RK_QUAD)) * RK_QUAD;
    int y = rk_take_digit(&number, call->slot[0].size[RK_Y]);
    rk_texel texel = {rk_image_at(image, (int)number) + rk_channel_at(image, channel) +
                          rk_pixel_at(image, x, y, 0),
                      memory->buffer[RK_WORKSPACE] + rk_image_at(buffer, (int)number) +
                          rk_channel_at(buffer, channel) + rk_pixel_at(buffer, x, y, 0),
                      buffer.block > 1 ? buffer.lane_stride : buffer.block_stride,
                      number < call->images ? call->map_channels - channel : 0};
    return texel;
}

#if defined(RK_IMAGE_MAPS)
RK_DEVICE void rk_copy_from_image(RK_PARAMETERS, rk_variant variant) {
    rk_texel texel = rk_own_texel(call, memory);
    if (texel.channels == 0) {
        return;
    }
    uint4 lanes = rk_read_texel(image, texel.in_image);
    /* A box's number is one channel, in any lane. */
    rk_raw raw = {{rk_lane_at(lanes, texel.in_image), lanes.y, lanes.z, lanes.w}};
    int type = call->patches.dtype;
    RK_UNROLL
    for (int j = 0; j < RK_QUAD; j++) {
        raw.at[j] = type == RK_F16 ? rk_to_half(rk_as_float(raw.at[j])) : raw.at[j];
    }
    rk_write_run(texel.in_buffer, texel.step, raw, texel.channels, rk_size_of(type));
}
#elif defined(RK_IMAGE_RESULT)
RK_DEVICE void rk_copy_to_image(const rk_call *call, const rk_memory *memory,
                                __write_only image2d_t image) {
    rk_texel texel = rk_own_texel(call, memory);
    float lanes[RK_QUAD];
    RK_UNROLL
    for (int j = 0; j < RK_QUAD; j++) {
        lanes[j] = j < texel.channels
                       ? rk_read_real(texel.in_buffer + j * texel.step, call->patches.dtype)
                       : 0;
    }
    if (texel.channels > 0) {
        write_imagef(image, rk_texel_at(texel.in_image),
                     (float4)(lanes[0], lanes[1], lanes[2], lanes[3]));
    }
}
#endif

#endif
