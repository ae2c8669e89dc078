/* Carrying on a maximum: the quick way, with its check, or by the full rules for NaN. */
#ifndef RK_CPU_KERNELS_MAXIMA_H
#define RK_CPU_KERNELS_MAXIMA_H

#include "cpu/kernels/elements.h"

/* The lanes in which `value` replaces `best`: it is greater, or the first that is not NaN. */
RK_INLINE vint beats(vreal value, vreal best) {
    return ~(vint)(value <= best) & (vint)(value == value); // NOLINT(misc-redundant-expression)
}

/* Carries on a maximum, and the number of the first value that has it. */
RK_INLINE void challenge(bool is_quick, vreal value, vint number, vreal *best, vreal *winner) {
    vint wins = is_quick ? (vint)(value > *best) : beats(value, *best);
    *best = is_quick ? vmax(value, *best) : vselect(wins, value, *best);
    *winner = vselect(wins, (vreal)number, *winner);
}

/* The quick way to a maximum starts from -infinity, and is right unless some lane ends there too.
 * That leaves its mark on the sum of all results. */
RK_INLINE void add_to_check(int vectors, const vreal *value, vreal *check) {
    vreal sum[2] = {value[0], value[vectors > 1]};
    RK_UNROLL for (int v = 2; v < vectors; v++) { sum[v % 2] += value[v]; }
    *check += vectors > 1 ? sum[0] + sum[1] : sum[0];
}

RK_INLINE bool passes_check(vreal check) { return !vany(~(vint)(check > -INFINITY)); }

#endif
