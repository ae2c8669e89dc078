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

/* As a loop: a vector of offsets is wider than a register, and would pass through the stack. */
RK_INLINE void store_offsets(ptrdiff_t *to, vint offsets) {
    rk_lane_int lanes[RK_LANES];
    vstore(lanes, (vreal)offsets);
    RK_FOR_LANES { to[lane] = (ptrdiff_t)lanes[lane]; }
}

RK_INLINE vint load_offsets(const ptrdiff_t *from) {
    rk_lane_int lanes[RK_LANES];
    RK_FOR_LANES { lanes[lane] = (rk_lane_int)from[lane]; }
    return (vint)vload(lanes);
}

/* Where the bins read their pixels. */
typedef struct {
    pixels at;
    bool is_in_slab;
    bool is_compact; /* in place, and every element is within 2 GB of any other */
    quantization quant;
    int count;
    const ptrdiff_t *offset; /* of each channel, in bytes; NULL if they are contiguous */
    int run;                 /* so many at a time are contiguous: a power of 2, up to RK_LANES */
    /* Position-sensitive: what each bin of a set adds to the pixels' address, and to `offset`. */
    ptrdiff_t bin_step, offset_step;
    ptrdiff_t image_step; /* 0 in a slab, which holds one image */
} channels;

RK_INLINE const char *first_of_channel(const channels *from, ptrdiff_t c) {
    return from->at.data +
           (from->offset != NULL ? from->offset[c] : c * rk_dtype_size(from->at.dtype));
}

/* Of RK_LANES bins from the i-th, whose windows start so many columns and rows into the pixels. */
RK_INLINE void locate_bins_at(const channels *from, bin_list *bins, int i, vint columns,
                              vint rows) {
    const vint is_bin = (vint)(vlane_numbers() < bins->count - i);
    const vint steps[4] = {(vint)vload(&bins->image[i]) & is_bin,
                           (vint)vload(&bins->in_set[i]) & is_bin, columns, rows};
    const ptrdiff_t bytes[4] = {from->image_step, from->bin_step, from->at.stride[RK_X],
                                from->at.stride[RK_Y]};
    if (from->is_in_slab || from->is_compact) {
        vint near = {0};
        RK_UNROLL for (int j = 0; j < 4; j++) { near += steps[j] * (rk_lane_int)bytes[j]; }
        store_offsets(&bins->offset[i], near);
        return;
    }
    for (int lane = 0; lane < RK_LANES; lane++) {
        bins->offset[i + lane] = 0;
        RK_UNROLL for (int j = 0; j < 4; j++) {
            bins->offset[i + lane] += (ptrdiff_t)steps[j][lane] * bytes[j];
        }
    }
}

/* Samples have offsets of their own. */
RK_INLINE void locate_bins(const channels *given, bin_list *bins) {
    const channels from = *given;
    const bool differ = (from.image_step | from.bin_step) != 0;
    for (int i = 0, count = bins->count; i < count; i += RK_LANES) {
        if (differ) {
            locate_bins_at(&from, bins, i, (vint){0}, (vint){0});
        } else {
            store_offsets(&bins->offset[i], (vint){0});
        }
    }
}

RK_INLINE rk_real real_at(const char *bin, bin_format format, int channel) {
    return *(const rk_real *)(bin + channel * format.channel_step);
}

RK_INLINE rk_lane_int index_at(const char *bin, bin_format format, int channel) {
    rk_lane_int index;
    memcpy(&index, bin + channel * format.channel_step, sizeof index);
    return index;
}

#endif
