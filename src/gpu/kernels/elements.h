/* Load and store: the only device code that knows element types and channel layouts. */
#ifndef RK_GPU_KERNELS_ELEMENTS_H
#define RK_GPU_KERNELS_ELEMENTS_H

#include "gpu/kernels/call.h"

#if defined(RK_FLOAT64)
typedef rk_u64 rk_bits;
RK_DEVICE rk_real rk_real_of(rk_real_bits bits) { return rk_as_double((rk_u64)bits); }
RK_DEVICE rk_bits rk_bits_of(rk_real value) { return rk_double_bits(value); }
#else
typedef rk_u32 rk_bits;
RK_DEVICE rk_real rk_real_of(rk_real_bits bits) { return rk_as_float((rk_u32)bits); }
RK_DEVICE rk_bits rk_bits_of(rk_real value) { return rk_float_bits(value); }
#endif

/* What a kernel is compiled for. Every function that takes one is inlined, so it folds away. */
typedef struct {
    int type;    /* of what is read; RK_U8 stands for both 8-bit types */
    bool packed; /* channels lie in aligned fours */
    int width;   /* the channels that a thread takes at once */
} rk_variant;

RK_DEVICE rk_variant rk_variant_of(int type, bool packed, int width) {
    rk_variant variant = {type, packed, width};
    return variant;
}

/* An OpenCL program has one variant. Its compiler optimises each function before inlining it, and
 * is much quicker if that is constant from the start, so fields are read only through this. */
RK_DEVICE rk_variant rk_known(rk_variant variant) {
#if defined(RK_BODY)
    return rk_variant_of(RK_TYPE, RK_PACKED, RK_WIDTH);
#else
    return variant;
#endif
}

RK_DEVICE bool rk_packs(rk_variant variant) { return rk_known(variant).packed; }
RK_DEVICE int rk_width_of(rk_variant variant) { return rk_known(variant).width; }

/* One number for each of a thread's channels: as stored, and as worked on. */
typedef struct {
    rk_bits at[RK_MAX_WIDTH];
} rk_raw;

typedef struct {
    rk_real at[RK_MAX_WIDTH];
} __attribute__((aligned(16))) rk_values;

RK_DEVICE rk_values rk_splat(rk_real value) {
    rk_values values;
    RK_UNROLL
    for (int j = 0; j < RK_MAX_WIDTH; j++) {
        values.at[j] = value;
    }
    return values;
}

RK_DEVICE rk_real rk_fma(rk_real a, rk_real b, rk_real c) { return RK_MATH(fma)(a, b, c); }

RK_DEVICE rk_values rk_add_scaled(rk_values sum, rk_real weight, rk_values values) {
    RK_UNROLL
    for (int j = 0; j < RK_MAX_WIDTH; j++) {
        sum.at[j] = rk_fma(weight, values.at[j], sum.at[j]);
    }
    return sum;
}

/* A NaN must not reach what has no part in it. */
RK_DEVICE rk_values rk_add_weighed(rk_values sum, rk_real weight, rk_values values) {
    if (weight != 0) {
        sum = rk_add_scaled(sum, weight, values);
    }
    return sum;
}

/* Four values in shared memory, which one instruction moves. */
typedef struct {
    rk_real at[RK_QUAD];
} __attribute__((aligned(16))) rk_four;

RK_DEVICE rk_four rk_four_of(rk_values values) {
    rk_four four = {{values.at[0], values.at[1], values.at[2], values.at[3]}};
    return four;
}

RK_DEVICE rk_values rk_values_of(rk_four four) {
    rk_values values = {{four.at[0], four.at[1], four.at[2], four.at[3]}};
    return values;
}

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

/* ---- Counting ---- */

/* Takes the lowest digit, in base `base`, off a number. */
RK_DEVICE int rk_take_digit(rk_int64 *number, int base) {
    if (base == 1) {
        return 0;
    }
    rk_int64 rest = *number >> 32 == 0 ? (rk_u32)*number / (rk_u32)base : *number / base;
    int digit = (int)(*number - rest * base);
    *number = rest;
    return digit;
}

/* Divides numbers under 2^19 in three instructions. */
typedef struct {
    int base;
    float inverse;
} rk_divisor;

RK_DEVICE rk_divisor rk_divisor_of(int base) {
    rk_divisor divisor = {base, rk_rough_inverse((float)base)};
    return divisor;
}

RK_DEVICE int rk_take_small_digit(int *number, rk_divisor divisor) {
    int rest = (int)(((float)*number + 0.5f) * divisor.inverse);
    int digit = *number - rest * divisor.base;
    *number = rest;
    return digit;
}

RK_DEVICE int rk_pieces(int total, int piece) { return (int)((rk_u32)(total - 1) / piece) + 1; }
RK_DEVICE int rk_lowest_bit(rk_u32 word) { return rk_count_bits(~word & (word - 1)); }

/* Gives RK_MASK_BITS if there are none left. */
RK_DEVICE int rk_take_bit(rk_u32 *bits) {
    int bit = rk_lowest_bit(*bits);
    *bits &= *bits - 1;
    return bit;
}

/* Selects where it could index, which would move the three out of registers. */
RK_DEVICE int rk_along(int axis, int x, int y, int z) {
    return axis == RK_X ? x : (axis == RK_Y ? y : z);
}

#endif
