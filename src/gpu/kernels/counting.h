/* Integers: the digits of a block's or a thread's number, bits, and places on three axes. */
#ifndef RK_GPU_KERNELS_COUNTING_H
#define RK_GPU_KERNELS_COUNTING_H

#include "gpu/kernels/call.h"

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

typedef struct {
    int x, y, z;
} rk_triple;

typedef struct {
    rk_span x, y, z;
} rk_region;

RK_DEVICE rk_span rk_side_of(rk_region region, int axis) {
    return rk_span_of(rk_along(axis, region.x.first, region.y.first, region.z.first),
                      rk_along(axis, region.x.end, region.y.end, region.z.end));
}

#endif
