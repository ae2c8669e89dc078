/* Operators that visit their samples one by one: rotated RoIAlign and the max modes of RoIAlign. */
#ifndef RK_CPU_PASSES_SAMPLES_H
#define RK_CPU_PASSES_SAMPLES_H

#include "cpu/passes/pooling.h"

/* A sample's taps along each axis. Tap i takes the high pixel along the axes whose bit i has. */
typedef struct {
    rk_taps along[RK_AXES];
} stencil;

RK_INLINE int tap_pixel(const stencil *at, int tap, int axis) {
    return tap >> axis & 1 ? at->along[axis].high : at->along[axis].low;
}

RK_INLINE rk_real tap_weight(const stencil *at, int dims, int tap) {
    rk_real weight = 1;
    RK_UNROLL for (int axis = 0; axis < dims; axis++) {
        weight *= tap >> axis & 1 ? at->along[axis].high_weight : at->along[axis].low_weight;
    }
    return weight;
}

/* A tile's view of a map. If no one window holds its pixels, each is loaded when it is read. */
typedef struct {
    slice map;
    pixels at;
    rk_real *fetched; /* NULL if `at` has them */
    int pitch, length;
} reader;

static reader open_reader(worker *w, const placed_box *box, const channel_group *group,
                          const block *reach) {
    const plan *p = w->plan;
    reader from = {.map = map_slice(p, &p->job->maps[box->level], box->image, group),
                   .fetched = w->fetched,
                   .pitch = p->pitch,
                   .length = p->maps_in_place ? group->count : group->length};
    windows all = first_window(p, box->level, reach);
    if (is_only_window(&all)) {
        from.at = fetch_window(w, &from.map, box->level, reach);
        from.fetched = NULL;
    }
    return from;
}

/* Taps [first, first + taps) of a stencil. */
RK_INLINE sample read_sample(const reader *from, const stencil *at, int dims, int first, int taps) {
    sample read;
    RK_UNROLL for (int i = 0; i < taps; i++) {
        int x = tap_pixel(at, first + i, RK_X);
        int y = tap_pixel(at, first + i, RK_Y);
        int z = tap_pixel(at, first + i, RK_Z);
        read.weight[i] = tap_weight(at, dims, first + i);
        if (__builtin_expect(from->fetched == NULL, 1)) {
            read.pixel[i] = (rk_real *)(from->at.data + pixel_offset(&from->at, RK_X, x) +
                                        pixel_offset(&from->at, RK_Y, y) +
                                        (dims > 2 ? pixel_offset(&from->at, RK_Z, z) : 0));
        } else {
            read.pixel[i] = from->fetched + (ptrdiff_t)i * from->pitch;
            load_pixel(&from->map, x, y, z, read.pixel[i]);
        }
    }
    return read;
}

/* A bin's gradient, and the region that takes it. */
typedef struct {
    const rk_real *grad;
    int length;
    block region;
    pixels sums;
} gradient;

/* Taps outside the region, and those of weight 0, go to a spare pixel. */
RK_INLINE void spread_sample(const gradient *to, const stencil *at, int dims, int first, int taps,
                             const vint *mask) {
    sample write;
    RK_UNROLL for (int i = 0; i < taps; i++) {
        write.weight[i] = tap_weight(at, dims, first + i);
        bool counts = write.weight[i] != 0;
        ptrdiff_t offset = 0;
        RK_UNROLL for (int axis = 0; axis < dims; axis++) {
            rk_span span = to->region.along[axis];
            int pixel = tap_pixel(at, first + i, axis) - span.first;
            counts &= (unsigned)pixel < (unsigned)length_of(span);
            offset += pixel * to->sums.stride[axis];
        }
        write.pixel[i] = (rk_real *)(to->sums.data + (counts ? offset : to->sums.plane_stride));
    }
    spread(taps, write, to->grad, mask, to->length);
}

#endif
