/* What a thread holds of its channels, and the variant of a kernel that says how many. */
#ifndef RK_GPU_KERNELS_VALUES_H
#define RK_GPU_KERNELS_VALUES_H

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

#endif
