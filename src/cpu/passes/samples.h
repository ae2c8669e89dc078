/* Listing a bin's samples, a batch at a time: for rotated RoIAlign and the max modes of RoIAlign.
 */
#ifndef RK_CPU_PASSES_SAMPLES_H
#define RK_CPU_PASSES_SAMPLES_H

#include "cpu/passes/pooling.h"

/* A tile's view of a map. */
typedef struct {
    slice map;
    pixels at;
    /* NULL if `at` has contiguous channels. Else no window holds the tile's pixels, `at` is the
     * caller's memory, and a batch's pixels are loaded one by one with these offsets. */
    const ptrdiff_t *channel_offset;
    int length;
} reader;

static void read_pixel_by_pixel(reader *from, ptrdiff_t *channel_offset) {
    from->at = pixels_in_place(&from->map);
    from->channel_offset = channel_offset;
    for (int c = 0; c < from->map.count; c++) {
        channel_offset[c] = element_at(&from->map, c, 0, 0, 0) - from->at.data;
    }
}

static void open_reader(worker *w, const placed_box *box, const channel_group *group,
                        const block *reach, reader *from) {
    const plan *p = w->plan;
    from->map = map_slice(p, &p->job->maps[box->level], box->image, group);
    from->length = p->maps_in_place ? group->count : group->length;
    from->channel_offset = NULL;
    windows all = first_window(p, box->level, reach);
    if (is_only_window(&all)) {
        from->at = fetch_window(w, &from->map, box->level, reach);
    } else {
        read_pixel_by_pixel(from, w->channel_offset);
    }
}

/* Makes the pixels of some terms readable: gives what their offsets, which it may change, now
 * count from. `spare` is room for as many pixels. */
RK_INLINE elements read_terms(const worker *w, const reader *from, ptrdiff_t *offset, int count,
                              rk_real *spare) {
    if (__builtin_expect(from->channel_offset == NULL, 1)) {
        return (elements){from->at.data, from->at.dtype, from->map.quant};
    }
    for (ptrdiff_t i = 0; i < count; i++) {
        load_pixel(&from->map, from->at.data + offset[i], from->channel_offset,
                   spare + i * w->plan->pitch);
        offset[i] = i * pixel_bytes(w->plan);
    }
    return (elements){(const char *)spare, RK_REAL_DTYPE, from->map.quant};
}

RK_INLINE axis_taps taps_in_memory(const pixels *at, int axis, rk_taps taps) {
    return (axis_taps){{pixel_offset(at, axis, taps.low), pixel_offset(at, axis, taps.high)},
                       {taps.low_weight, taps.high_weight}};
}

/* The same in the sums of a region. Taps that add nothing there get an offset that stays negative
 * whatever the other axes add. */
RK_INLINE axis_taps taps_in_region(const pixels *sums, const block *region, int axis,
                                   rk_taps taps) {
    const ptrdiff_t nowhere = -2 * (ptrdiff_t)SLAB_BYTES;
    axis_taps found = taps_in_memory(sums, axis, taps);
    rk_span span = region->along[axis];
    found.offset[0] = rk_holds(span, taps.low) && taps.low_weight != 0 ? found.offset[0] : nowhere;
    found.offset[1] =
        rk_holds(span, taps.high) && taps.high_weight != 0 ? found.offset[1] : nowhere;
    return found;
}

/* Term i of a sample takes the high tap along the axes whose bit i has. */
RK_INLINE void list_sample(int dims, const axis_taps along[RK_AXES], ptrdiff_t *offset,
                           rk_real *weight) {
    RK_UNROLL for (int i = 0; i < 1 << dims; i++) {
        ptrdiff_t sum = 0;
        rk_real product = 1;
        RK_UNROLL for (int axis = 0; axis < dims; axis++) {
            sum += along[axis].offset[i >> axis & 1];
            product *= along[axis].weight[i >> axis & 1];
        }
        offset[i] = sum;
        weight[i] = product;
    }
}

#endif
