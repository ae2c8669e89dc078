/* How a job is cut up. Channels go in groups and bins in tiles. Maps whose channels are contiguous
 * are read in place; others can pass through a slab, which holds a window of them at a time. */
#ifndef RK_CPU_PASSES_PLAN_H
#define RK_CPU_PASSES_PLAN_H

#include "cpu/kernels/bins.h"
#include "cpu/kernels/store.h"

/* These add up to less than the 4 MB that a thread may have. */
enum {
    SLAB_BYTES = 2400 << 10,
    NARROW_SLAB_BYTES = 1 << 20,
    TILE_BYTES = 400 << 10,
    SLOT_BYTES = 256 << 10,
    NOTE_BYTES = 1000 << 10, /* only where tiles and slots are small, or there is no slab */
    KEPT_ROW_BYTES = 16 << 10,
    SHARED_TILE_BYTES = 16 << 10, /* of the boxes in one batch */
    /* Streamed elements are first put in their final order, in a staging buffer. */
    STAGING_BYTES = 64 << 10,
    MOST_BOXES = 64,     /* that are read, or share a batch, at once */
    GRADIENT_GROUP = 64, /* backward, unless maps and patches have contiguous channels */
    MOST_TILE_SIDE = 256,
    MOST_ROWS = 1024, /* of a window or a tile */
    MOST_NARROW_COLUMNS = 1024,
    /* With a patch in each lane: its channels, and the reals of all those patches. */
    MOST_LANE_CHANNELS = RK_LANES > 4 ? 4 : 2,
    MOST_LANE_REALS = 32768,
    SLAB_RUN = 16, /* pixels that a slab loads at a time */
    MOST_SLAB_COLUMNS = 512,
    HIGH_RING_COLUMNS = 352 /* up to this width, a slab has rows to spare under most boxes */
};

/* An output that would push its own input out of the cache. Tests lower it. */
#ifndef RK_STREAMED_BYTES
#define RK_STREAMED_BYTES (8 << 20)
#endif

/* The kernels that need no tables. */
typedef enum { NO_DIRECT, WINDOWS, SAMPLE_LISTS } direct_family;

/* How boxes are sorted. */
typedef enum { UNSORTED, BY_MAP, BY_POSITION } box_order;

typedef struct {
    const rk_job *job;
    /* Upright averages have both. Tables pay for a box with more than `light_samples`. */
    bool has_tables;
    direct_family direct;
    int light_samples;
    bool is_always_light;  /* whatever the box */
    int boxes_in_batch;    /* at most; see shared_batch.h */
    int lane_patch_length; /* the elements of a patch, if it may go in a lane; else 0 */
    int taps_in_tile;      /* at least, without tables */
    quantization quant;
    /* With under a vector of channels, vectors run along the rows. Either `pitch` channels are
     * interleaved, or each is one of `planes`. Only planes come in several groups. */
    bool is_narrow;
    int planes;
    int group, groups; /* channels of a patch in a group, and groups in a patch */
    int pitch;         /* reals to a pixel in scratch memory */
    /* Position-sensitive: each bin reads its own channels, and a tile is a set of neighbouring
     * bins. A map's pixel in scratch memory holds the channels of all of them. Else these are 1. */
    int set[RK_AXES], set_size;
    int64_t bin_sets;
    int tile[RK_AXES];
    int64_t tiles; /* in one bin set */
    bool maps_in_place;
    bool has_near_pixels, has_compact_maps; /* offsets fit in 32 bits: in a plane, and in a view */
    bool streams, keeps_notes, keeps_rows, sweeps;
    uint64_t note_bytes;
    box_order order;
    int strip; /* forward, positions go in strips of this many columns; else 0 */
    /* For each level: the most pixels that a window, and so the slab, holds, and the same for the
     * regions of a gradient. */
    int window[RK_MAX_LEVELS][RK_AXES];
    int region[RK_MAX_LEVELS][RK_AXES];
    int banks[RK_MAX_LEVELS]; /* how many windows side by side the slab holds */
    int padding;              /* lanes that the job counts as channels; see padding.h */
    rk_job padded_job;
} plan;

RK_INLINE int pieces(int whole, int piece) { return whole <= piece ? 1 : (whole - 1) / piece + 1; }

RK_INLINE int64_t volume_of(const int size[RK_AXES]) {
    return (int64_t)size[RK_X] * size[RK_Y] * size[RK_Z];
}

RK_INLINE bool places_boxes_together(const plan *p) {
    return p->boxes_in_batch > 1 || p->lane_patch_length > 0;
}

RK_INLINE int pixel_bytes(const plan *p) { return p->pitch * p->planes * (int)sizeof(rk_real); }

/* Of a group with `count` channels. */
RK_INLINE int planes_in(const plan *p, int count) { return p->planes > 1 ? count : 1; }

RK_INLINE int map_pixel_bytes(const plan *p) { return pixel_bytes(p) * p->set_size; }

/* The bytes between the channels of a pixel of rk_real that a kernel works on. */
RK_INLINE ptrdiff_t channel_step_of(const plan *p, const pixels *at) {
    return p->planes > 1 ? at->plane_stride : (ptrdiff_t)sizeof(rk_real);
}

RK_INLINE bool has_contiguous_channels(const rk_view *view) {
    return view->channels == 1 ||
           (view->block == 1 ? view->block_stride == 1
                             : view->lane_stride == 1 && view->channels <= view->block);
}

/* Whether a kernel can work on the view itself; only on rk_real, unless it `converts`. */
RK_INLINE bool can_read_in_place(const plan *p, const rk_view *view, bool converts) {
    return (p->planes > 1 ? view->block == 1 : has_contiguous_channels(view)) &&
           (converts || rk_dtype_size(view->dtype) == sizeof(rk_real));
}

RK_INLINE bool window_holds_map(const plan *p, int level) {
    return memcmp(p->window[level], p->job->maps[level].size, sizeof p->window[level]) == 0;
}

/* The window kernels can write the type that they read. */
RK_INLINE bool windows_convert(const plan *p) {
    return p->direct == WINDOWS && p->maps_in_place && p->planes == 1 &&
           p->job->patches.dtype == p->job->maps->dtype;
}

/* Block number `index` of those, each `piece` in size, that cover `size`; x runs fastest. */
RK_INLINE block nth_block(const int size[RK_AXES], const int piece[RK_AXES], int64_t index) {
    block part;
    for (int axis = 0; axis < RK_AXES; axis++) {
        int first = 0;
        if (index > 0) {
            int count = pieces(size[axis], piece[axis]);
            first = (int)(index % count) * piece[axis];
            index /= count;
        }
        part.along[axis] = rk_span_of(first, rk_min(first + piece[axis], size[axis]));
    }
    return part;
}

/* One group of channels, in one bin set. */
typedef struct {
    int64_t number, bin_set;
    int first, count;
    int length; /* what a kernel walks in each pixel, where all lie in scratch memory */
} channel_group;

RK_INLINE channel_group nth_group(const plan *p, int64_t index) {
    int64_t bin_set = index < p->groups ? 0 : index / p->groups;
    channel_group group = {index, bin_set, (int)(index - bin_set * p->groups) * p->group, 0, 0};
    group.count = rk_min(p->group, p->job->patches.channels - group.first);
    group.length = p->is_narrow ? p->pitch : whole_vectors(group.count);
    return group;
}

/* What a kernel walks where it touches the caller's memory. */
RK_INLINE int exact_length(const plan *p, const channel_group *group) {
    return p->is_narrow ? p->pitch : group->count;
}

RK_INLINE block nth_tile(const plan *p, const channel_group *group, int64_t index) {
    return nth_block(p->job->patches.size, p->tile, index + group->bin_set);
}

RK_INLINE slice patch_slice(const plan *p, const rk_view *view, int row,
                            const channel_group *group) {
    return (slice){view, row, group->first, 1, group->count, p->quant};
}

RK_INLINE slice map_slice(const plan *p, const rk_view *view, int image,
                          const channel_group *group) {
    int step = (int)p->bin_sets * p->set_size;
    return (slice){view, image,        group->first * step + (int)group->bin_set * p->set_size,
                   step, group->count, p->quant};
}

#endif
