/* What the kernels that spread a bin's gradient have in common. */
#ifndef RK_CPU_KERNELS_SUMS_H
#define RK_CPU_KERNELS_SUMS_H

#include "cpu/kernels/chunks.h"

/* Where a backward pass adds: whole vectors of each pixel, or else one channel at a time. */
typedef struct {
    pixels at;
    block region;
    int count;
    bool is_tight;
    ptrdiff_t channel_step;
    ptrdiff_t bin_step; /* position-sensitive: what each bin of a set adds */
} gradient_sums;

/* Calls an inline function with the vectors and the lanes of each part of `count` channels, and its
 * first channel. */
#define RK_FOR_VECTORS(count, function, ...)                                                       \
    do {                                                                                           \
        int c_ = 0;                                                                                \
        for (; c_ + 4 * RK_LANES <= (count); c_ += 4 * RK_LANES) {                                 \
            function(4, RK_LANES, c_, __VA_ARGS__);                                                \
        }                                                                                          \
        for (; c_ < (count); c_ += RK_LANES) {                                                     \
            function(1, rk_min((count)-c_, RK_LANES), c_, __VA_ARGS__);                            \
        }                                                                                          \
    } while (0)

RK_INLINE void load_vectors(int vectors, int lanes, const char *bin, int first, vreal *value) {
    RK_UNROLL for (ptrdiff_t v = 0; v < vectors; v++) {
        value[v] = load_reals((const rk_real *)bin + first + v * RK_LANES, lanes);
    }
}

#endif
