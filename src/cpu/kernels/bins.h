/* The bins that a window or sample-list kernel takes at once: a part of a box's patch, or the
 * patches of several boxes. */
#ifndef RK_CPU_KERNELS_BINS_H
#define RK_CPU_KERNELS_BINS_H

#include "cpu/kernels/pixels.h"

/* The most bins, or samples. Lists that grow a vector at a time need the room. */
enum { BATCH = 128, BATCH_ROOM = BATCH + RK_LANES };

/* How a bin holds a real or an index for every channel. */
typedef struct {
    ptrdiff_t channel_step; /* bytes */
    bool streams;
    bool converts; /* it has the maps' type, not rk_real */
} bin_format;

typedef struct {
    int count;
    bin_format values, indices;
    char *value[BATCH_ROOM]; /* the result, or its gradient */
    char *index[BATCH_ROOM]; /* RoIPool's indices, or the winners among samples */
    rk_lane_int image[BATCH];
    rk_lane_int in_set[BATCH_ROOM]; /* position-sensitive: which of a set's bins it is */
    ptrdiff_t offset[BATCH]; /* what those two, and a window's corner, add to a pixel's address */
} bin_list;

typedef ptrdiff_t voffset __attribute__((vector_size(RK_LANES * sizeof(ptrdiff_t))));

RK_INLINE rk_real real_at(const char *bin, bin_format format, int channel) {
    return *(const rk_real *)(bin + channel * format.channel_step);
}

RK_INLINE rk_lane_int index_at(const char *bin, bin_format format, int channel) {
    rk_lane_int index;
    memcpy(&index, bin + channel * format.channel_step, sizeof index);
    return index;
}

#endif
