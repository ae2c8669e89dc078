/* Sums in shared memory that do not depend on the order of their terms.
 *
 * Threads offer all the terms twice. The first time, a cell learns the size of its largest. The
 * second time, terms are scaled by that size, rounded to integers, and added with integer atomics.
 * Float64 has a second integer for what the first rounds away. */
#ifndef RK_GPU_KERNELS_EXACT_SUM_H
#define RK_GPU_KERNELS_EXACT_SUM_H

#include "gpu/kernels/values.h"

#if defined(RK_FLOAT64)
enum { RK_LIMBS = 2, RK_EXPONENT_SHIFT = 20, RK_EXPONENT_BIAS = 1023 };
#else
enum { RK_LIMBS = 1, RK_EXPONENT_SHIFT = 23, RK_EXPONENT_BIAS = 127 };
#endif

enum { RK_MEASURING, RK_ADDING };

/* What a cell holds in place of a sum if a term is not finite. */
enum { RK_PLUS_INFINITY = 1, RK_MINUS_INFINITY = 2, RK_NOT_A_NUMBER = 3 };

/* Arrays of `count` words: the largest exponents, then each limb's low and high halves. */
typedef struct {
    RK_SHARED rk_u32 *words;
    int count, precision;
} rk_cells;

RK_DEVICE rk_u32 rk_exponent_of(rk_real value) {
    rk_u32 top = (rk_u32)(rk_bits_of(value) >> (8 * sizeof(rk_bits) - 32));
    return (top & 0x7FFFFFFF) >> RK_EXPONENT_SHIFT;
}

RK_DEVICE bool rk_is_special(rk_u32 exponent) { return exponent > 2 * RK_EXPONENT_BIAS; }

/* value * 2^power, in two steps, since the power can lie outside the range of exponents. */
RK_DEVICE rk_real rk_scale_by(rk_real value, int power) {
    int shift = RK_EXPONENT_SHIFT + 8 * (int)sizeof(rk_bits) - 32;
    rk_bits first = (rk_bits)(RK_EXPONENT_BIAS + (power >> 1)) << shift;
    rk_bits second = (rk_bits)(RK_EXPONENT_BIAS + power - (power >> 1)) << shift;
    return value * rk_real_of((rk_real_bits)first) * rk_real_of((rk_real_bits)second);
}

RK_DEVICE void rk_offer(rk_cells cells, int cell, rk_real term, int round) {
    RK_SHARED rk_u32 *word = cells.words + cell;
    if (round == RK_MEASURING) {
        rk_atomic_max(word, rk_exponent_of(term));
        return;
    }
    rk_u32 exponent = *word;
    if (rk_is_special(exponent)) {
        if (rk_is_special(rk_exponent_of(term))) {
            rk_u32 sign = term > 0 ? RK_PLUS_INFINITY : RK_MINUS_INFINITY;
            rk_atomic_or(word + cells.count, isnan(term) ? RK_NOT_A_NUMBER : sign);
        }
        return;
    }
    rk_real left = rk_scale_by(term, cells.precision + RK_EXPONENT_BIAS - (int)exponent);
    RK_UNROLL
    for (int limb = 0; limb < RK_LIMBS; limb++) {
        rk_real whole = RK_MATH(rint)(left);
        rk_u64 bits = (rk_u64)(rk_int64)whole;
        rk_u32 low = (rk_u32)bits;
        rk_u32 before = rk_atomic_add(word + (2 * limb + 1) * cells.count, low);
        rk_atomic_add(word + (2 * limb + 2) * cells.count,
                      (rk_u32)(bits >> 32) + (before + low < low));
        left = rk_scale_by(left - whole, cells.precision);
    }
}

RK_DEVICE void rk_clear_cell(rk_cells cells, int cell) {
    RK_UNROLL
    for (int i = 0; i <= 2 * RK_LIMBS; i++) {
        cells.words[i * cells.count + cell] = 0;
    }
}

RK_DEVICE rk_real rk_cell_sum(rk_cells cells, int cell) {
    const RK_SHARED rk_u32 *word = cells.words + cell;
    if (rk_is_special(*word)) {
        rk_u32 kind = word[cells.count];
        return kind == RK_NOT_A_NUMBER ? NAN : (kind == RK_PLUS_INFINITY ? INFINITY : -INFINITY);
    }
    rk_real sum = 0;
    RK_UNROLL
    for (int limb = RK_LIMBS - 1; limb >= 0; limb--) {
        rk_u64 bits =
            (rk_u64)word[(2 * limb + 2) * cells.count] << 32 | word[(2 * limb + 1) * cells.count];
        sum = rk_scale_by(sum, -cells.precision) + (rk_real)(rk_int64)bits;
    }
    return rk_scale_by(sum, (int)*word - RK_EXPONENT_BIAS - cells.precision);
}

#endif
