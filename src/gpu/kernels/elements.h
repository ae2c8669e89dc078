/* Load and store: the only device code that knows element types and channel layouts. */
#ifndef RK_GPU_KERNELS_ELEMENTS_H
#define RK_GPU_KERNELS_ELEMENTS_H

#include "gpu/kernels/counting.h"
#include "gpu/kernels/values.h"

RK_DEVICE int rk_type_of(int compiled, int called) {
#if defined(RK_FLOAT64)
    return RK_F64;
#else
    return compiled == RK_ANY ? called : compiled;
#endif
}

RK_DEVICE int rk_type_in(rk_variant variant, int called) {
    return rk_type_of(rk_known(variant).type, called);
}

RK_DEVICE int rk_size_of(int type) {
#if defined(RK_FLOAT64)
    return type == RK_I32 ? 4 : 8;
#else
    return type == RK_F16 || type == RK_BF16 ? 2 : (type == RK_U8 || type == RK_I8 ? 1 : 4);
#endif
}

RK_DEVICE rk_int64 rk_channel_at(rk_layout layout, int channel) {
    if (layout.block <= 1) {
        return (rk_u32)channel * layout.block_stride;
    }
    rk_u32 block = (rk_u32)channel / (rk_u32)layout.block;
    return block * layout.block_stride + (channel - block * layout.block) * layout.lane_stride;
}

RK_DEVICE rk_int64 rk_pixel_at(rk_layout layout, int x, int y, int z) {
    return (rk_u32)x * layout.stride[RK_X] + (rk_u32)y * layout.stride[RK_Y] +
           (rk_u32)z * layout.stride[RK_Z];
}

RK_DEVICE rk_int64 rk_image_at(rk_layout layout, int image) {
    return layout.offset + (rk_u32)image * layout.image_stride;
}

/* Where an element of a patch lies, from the patch's start. */
RK_DEVICE rk_int64 rk_element_at(rk_layout layout, int channel, rk_triple bin) {
    return rk_channel_at(layout, channel) + rk_pixel_at(layout, bin.x, bin.y, bin.z);
}

/* ---- Reading ---- */

RK_DEVICE rk_u64 rk_read_long(const RK_GLOBAL char *at) {
    uint2 halves = rk_read8(at);
    return (rk_u64)halves.y << 32 | halves.x;
}

RK_DEVICE rk_bits rk_read_bits(const RK_GLOBAL char *at, int size) {
#if defined(RK_FLOAT64)
    return rk_read_long(at);
#else
    return size == 4 ? rk_read4(at) : (size == 2 ? rk_read2(at) : rk_read1(at));
#endif
}

/* An element of a float type. */
RK_DEVICE rk_real rk_widen(rk_bits bits, int type) {
#if defined(RK_FLOAT64)
    return rk_as_double(bits);
#else
    return type == RK_F16 ? rk_from_half(bits) : rk_as_float(type == RK_BF16 ? bits << 16 : bits);
#endif
}

RK_DEVICE rk_real rk_read_real(const RK_GLOBAL char *at, int type) {
    return rk_widen(rk_read_bits(at, rk_size_of(type)), type);
}

/* Reads a thread's channels at any pixel of one image. */
typedef struct {
    rk_variant variant;
    int dtype;
    rk_u32 flip; /* 8-bit: turns a byte into the float 2^23 + q, or 2^23 + q + 128 if signed */
    float bias;
    rk_int64 stride[RK_AXES];
    rk_int64 channel[RK_MAX_WIDTH];
} rk_reader;

RK_DEVICE rk_reader rk_reader_of(rk_variant variant, rk_layout layout, int zero_point) {
    rk_u32 sign = layout.dtype == RK_I8 ? 128 : 0;
    rk_reader reader = {variant,
                        layout.dtype,
                        0x4B000000 | sign,
                        (float)(8388608 + (int)sign + zero_point),
                        {layout.stride[RK_X], layout.stride[RK_Y], layout.stride[RK_Z]},
                        {0}};
    return reader;
}

RK_DEVICE int rk_read_type(const rk_reader *reader) {
    return rk_type_in(reader->variant, reader->dtype);
}

/* Channel j of thread `lane` of 2^lane_bits, which between them read neighbouring memory. */
RK_DEVICE int rk_lane_channel(rk_variant variant, int lane, int lane_bits, int j) {
    return rk_packs(variant) ? (((j / RK_QUAD) << lane_bits) + lane) * RK_QUAD + j % RK_QUAD
                             : (j << lane_bits) + lane;
}

/* Threads past the last channel read it again, and their results are dropped. */
RK_DEVICE int rk_readable_channel(rk_variant variant, int channel, int channels) {
    return rk_min(channel, rk_packs(variant) ? (channels - 1) & -RK_QUAD : channels - 1);
}

/* A reader of a thread's channels from `first` on, on the image at `offset`. */
RK_DEVICE rk_reader rk_channel_reader(const rk_call *call, rk_variant variant, rk_layout layout,
                                      rk_int64 offset, int first, int lane, int lane_bits) {
    rk_reader reader = rk_reader_of(variant, layout, call->zero_point);
    RK_UNROLL
    for (int j = 0; j < RK_MAX_WIDTH; j++) {
        int channel = first + rk_lane_channel(variant, lane, lane_bits, j);
        reader.channel[j] =
            offset +
            rk_channel_at(layout, rk_readable_channel(variant, channel, call->patch_channels));
    }
    return reader;
}

/* The same for a bin, which has channels of its own if the maps are position-sensitive. */
RK_DEVICE rk_reader rk_bin_reader(const rk_call *call, rk_variant variant, rk_layout layout,
                                  rk_int64 offset, rk_triple bin, int first, int lane,
                                  int lane_bits) {
    if (rk_packs(variant) || !call->rules.position_sensitive) {
        return rk_channel_reader(call, variant, layout, offset, first, lane, lane_bits);
    }
    rk_reader reader = rk_reader_of(variant, layout, call->zero_point);
    RK_UNROLL
    for (int j = 0; j < RK_MAX_WIDTH; j++) {
        int channel =
            rk_min(first + rk_lane_channel(variant, lane, lane_bits, j), call->patch_channels - 1);
        reader.channel[j] =
            offset +
            rk_channel_at(layout, (channel * call->bins[RK_Y] + bin.y) * call->bins[RK_X] + bin.x);
    }
    return reader;
}

RK_DEVICE rk_raw rk_no_raw(void) {
    rk_raw raw = {{0}};
    return raw;
}

/* Fetching is apart from decoding so that several fetches can be in flight. */
RK_DEVICE rk_raw rk_fetch_from_buffer(const RK_GLOBAL char *data, const rk_reader *reader,
                                      rk_int64 offset) {
    rk_raw raw = rk_no_raw();
    int size = rk_size_of(rk_read_type(reader));
    RK_UNROLL
    for (int j = 0; j < RK_MAX_WIDTH; j++) {
        if (j >= rk_width_of(reader->variant) || (rk_packs(reader->variant) && j % RK_QUAD != 0)) {
            continue;
        }
        const RK_GLOBAL char *at = data + reader->channel[j] + offset;
        if (!rk_packs(reader->variant)) {
            raw.at[j] = rk_read_bits(at, size);
        } else if (size == 4) {
            uint4 words = rk_read16(at);
            raw.at[j] = words.x;
            raw.at[j | 1] = words.y;
            raw.at[j | 2] = words.z;
            raw.at[j | 3] = words.w;
        } else if (size == 2) {
            uint2 words = rk_read8(at);
            raw.at[j] = words.x;
            raw.at[j | 1] = words.y;
        } else {
            raw.at[j] = rk_read4(at);
        }
    }
    return raw;
}

#if defined(RK_IMAGE_MAPS)
RK_DEVICE rk_u32 rk_lane_at(uint4 texel, rk_int64 offset) {
    int lane = (int)(offset >> 2) & 3;
    return lane < 2 ? (lane == 0 ? texel.x : texel.y) : (lane == 2 ? texel.z : texel.w);
}

RK_DEVICE rk_raw rk_fetch(RK_SOURCE source, const rk_reader *reader, rk_int64 offset) {
    rk_raw raw = rk_no_raw();
    RK_UNROLL
    for (int j = 0; j < RK_MAX_WIDTH; j++) {
        bool packed = rk_packs(reader->variant);
        if (j < rk_width_of(reader->variant)) {
            rk_int64 at = reader->channel[packed ? j & -RK_QUAD : j] + offset;
            raw.at[j] = rk_lane_at(rk_read_texel(source, at), packed ? j * 4 : at);
        }
    }
    return raw;
}
#else
RK_DEVICE rk_raw rk_fetch(RK_SOURCE source, const rk_reader *reader, rk_int64 offset) {
    return rk_fetch_from_buffer(source, reader, offset);
}
#endif

RK_DEVICE rk_values rk_decode(const rk_reader *reader, rk_raw raw) {
    rk_values values = rk_splat(0);
    int type = rk_read_type(reader);
    int size = rk_size_of(type);
    RK_UNROLL
    for (int j = 0; j < RK_MAX_WIDTH; j++) {
        rk_bits bits = raw.at[j];
        if (rk_packs(reader->variant) && size == 2) {
            bits = raw.at[(j & -RK_QUAD) + j % RK_QUAD / 2] >> (j % 2 * 16);
        } else if (rk_packs(reader->variant) && size == 1) {
            bits = raw.at[j & -RK_QUAD] >> (j % RK_QUAD * 8) & 255;
        }
        if (j < rk_width_of(reader->variant)) {
            values.at[j] = size == 1 ? rk_as_float((rk_u32)bits ^ reader->flip) - reader->bias
                                     : rk_widen(bits, type);
        }
    }
    return values;
}

/* ---- Writing ---- */

/* Rounds to nearest even. An 8-bit value is in steps from the zero point, and NaN is 0 steps. */
RK_DEVICE rk_bits rk_narrow(rk_real value, int type, int zero_point) {
    rk_bits bits = rk_bits_of(value);
#if !defined(RK_FLOAT64)
    if (type == RK_F16) {
        return rk_to_half(value);
    }
    if (type == RK_BF16) {
        return isnan(value) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    }
    if (type != RK_F32) {
        int least = type == RK_I8 ? -128 : 0;
        float steps = isnan(value) ? 0 : rk_min_real(rk_max_real(value, -512), 512);
        return (rk_bits)rk_clamp((int)RK_MATH(rint)(steps) + zero_point, least, least + 255) & 255;
    }
#endif
    return bits;
}

RK_DEVICE void rk_write(RK_GLOBAL char *at, rk_bits bits, int size) {
    if (size == 8) {
        *(RK_GLOBAL rk_u64 *)at = bits;
    } else if (size == 4) {
        *(RK_GLOBAL rk_u32 *)at = (rk_u32)bits;
    } else if (size == 2) {
        *(RK_GLOBAL unsigned short *)at = (unsigned short)bits;
    } else {
        *(RK_GLOBAL unsigned char *)at = (unsigned char)bits;
    }
}

/* Elements j to j + 3, of at most 4 bytes each. */
RK_DEVICE void rk_write_quad(RK_GLOBAL char *at, rk_raw raw, int j, int size) {
    rk_u32 a = (rk_u32)raw.at[j];
    rk_u32 b = (rk_u32)raw.at[j | 1];
    rk_u32 c = (rk_u32)raw.at[j | 2];
    rk_u32 d = (rk_u32)raw.at[j | 3];
    if (size == 4) {
        uint4 words = {a, b, c, d};
        *(RK_GLOBAL uint4 *)at = words;
    } else if (size == 2) {
        uint2 words = {a | b << 16, c | d << 16};
        *(RK_GLOBAL uint2 *)at = words;
    } else {
        *(RK_GLOBAL rk_u32 *)at = a | b << 8 | c << 16 | d << 24;
    }
}

/* The first `count` of four elements that lie `step` bytes apart, in one store if they allow it. */
RK_DEVICE void rk_write_run(RK_GLOBAL char *at, rk_int64 step, rk_raw raw, int count, int size) {
    if (count >= RK_QUAD && step == size && ((size_t)at & (RK_QUAD * size - 1)) == 0) {
        rk_write_quad(at, raw, 0, size);
        return;
    }
    RK_UNROLL
    for (int j = 0; j < RK_QUAD; j++) {
        if (j < count) {
            rk_write(at + j * step, raw.at[j], size);
        }
    }
}

#endif
