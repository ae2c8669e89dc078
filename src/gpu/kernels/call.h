/* What a kernel is told, by value. Hosts and devices share it, so it holds only fixed-size
 * integers, each on its own alignment. Strides and offsets are in bytes. */
#ifndef RK_GPU_KERNELS_CALL_H
#define RK_GPU_KERNELS_CALL_H

#include "geometry/real.h"
#include "geometry/rules.h"

/* roikit_dtype's values. A kernel built for RK_ANY reads the type from the call. */
enum { RK_F32, RK_F16, RK_BF16, RK_F64, RK_U8, RK_I8, RK_I32, RK_I64, RK_ANY };

/* A launch sees each map in a slot. OpenCL promises only 1024 bytes of arguments, so it has fewer
 * slots, and takes a deep pyramid a few levels at a time. */
#ifndef RK_SLOTS
#define RK_SLOTS 16
#endif

enum { RK_MAX_THREADS = 256, RK_OPENCL_SLOTS = 4 };

/* The buffers beside the slots', in the order of a kernel's arguments. */
enum { RK_PATCHES, RK_EXTRA, RK_BOXES, RK_BOX_IMAGES, RK_BOX_LEVELS, RK_WORKSPACE, RK_BUFFERS };

/* The bits of an rk_real of either width. */
typedef rk_int64 rk_real_bits;

/* As rk_view. */
typedef struct {
    rk_int64 offset, image_stride, block_stride, lane_stride;
    rk_int64 stride[RK_AXES];
    int block, stored_channels, dtype, is_image;
} rk_layout;

typedef struct {
    rk_layout layout;
    rk_real_bits scale[RK_AXES];
    int size[RK_AXES];
    int first_tile; /* tiles are numbered through the slots in turn */
} rk_slot;

/* As rk_list. */
typedef struct {
    rk_int64 offset, row_stride;
    rk_int64 column[RK_MAX_COORDINATES + 1];
    int columns, dtype;
} rk_rows;

/* An rk_list of one column. */
typedef struct {
    rk_int64 offset, stride;
    int is_given, dtype;
} rk_column;

/* A block takes a tile of one box's bins and a chunk of its channels. */
typedef struct {
    rk_real_bits patch_scale, fill; /* a sum times patch_scale is in the patches' units */
    int tile[RK_AXES], tiles[RK_AXES];
    int channels; /* with the padding */
    int chunk, chunks;

    int lane_bits;      /* 2^lane_bits neighbouring threads share a bin */
    int taps;           /* the room for each row of the table; even */
    int taps_at, stage; /* offsets in shared memory; a stage at 0 is none */
    int stage_pitch;    /* odd, which spreads the lanes over the banks */
    int blends;         /* the room at `stage` for blends instead, in fours of channels */
} rk_forward_plan;

/* Masks have a bit for each box. There is one for each slot, image, and row of tiles along each
 * axis; the last two kinds wrap around, so as to be few. */
enum { RK_BY_SLOT = RK_AXES, RK_BY_IMAGE, RK_MASK_KINDS };

/* What the gather kernels do about tiles with many boxes; see rk_count_boxes. */
typedef struct {
    rk_int64 at;    /* an offset in the workspace; 0 if all tiles are treated alike */
    int most_boxes; /* on a tile that is not crowded */
    int helpers;    /* the first blocks of the launch, which take the crowded tiles */
    int chunks, lane_bits;
} rk_crowd_plan;

/* A block takes a tile of one map's pixels and a chunk of its channels. */
typedef struct {
    rk_int64 index_spans; /* an offset in the workspace; 0 if there are none */
    rk_crowd_plan crowds;
    int period[RK_MASK_KINDS];
    int tile[RK_AXES], tiles;
    int chunk, chunks;
    short batch;          /* the boxes taken at once */
    short lane_bits;      /* gather: 2^lane_bits threads of a team share a row of the tile */
    short packed;         /* gather: map gradients take four channels in one store */
    short channels_last;  /* scatter: in the map gradients */
    short precision;      /* scatter: the bits kept below a pixel's largest term */
    short culls;          /* scatter: a tile first finds the bins that can reach it */
    int bands, band_rows; /* each band of a box's rows of bins has one of the index_spans */
} rk_backward_plan;

/* Slots are copied, channels last, to the workspace. */
typedef struct {
    rk_int64 target;
    int chunks;
} rk_repack_plan;

typedef struct {
    rk_int64 partial_sums; /* an offset in the workspace */
    int parts, lane_bits;
} rk_box_plan;

typedef struct {
    rk_int64 first_block;
    rk_rules rules;
    int boxes, images;
    int levels, first_level, level_count; /* slot i holds level first_level + i */
    int map_channels, patch_channels;
    int bins[RK_AXES];
    int zero_point;
    int has_extra, padding;
    rk_real_bits threshold[RK_MAX_LEVELS];
    rk_rows coordinates;
    rk_column box_images, box_levels;
    rk_layout patches;
    /* What the RK_EXTRA buffer holds. */
    union {
        rk_layout indices;
        rk_rows box_grads;
        rk_int64 bad_row;
    } extra;
    union {
        rk_forward_plan forward;
        rk_backward_plan backward;
        rk_repack_plan repack;
        rk_box_plan box;
    } plan;
    /* The tangent pass has map gradients in the next level_count; backward has any maps there. */
    rk_slot slot[RK_SLOTS];
} rk_call;

/* The workspace starts with the row at which the list of boxes ends. Any masks follow the head. */
enum { RK_WORKSPACE_HEAD = 256 };

/* The most channels that a thread works on at once. An OpenCL program knows its own. */
#if defined(RK_WIDTH) && RK_WIDTH <= 4
enum { RK_MAX_WIDTH = 4 };
#else
enum { RK_MAX_WIDTH = 8 };
#endif

/* Shapes that the planner and the kernels both know. */
enum {
    RK_QUAD = 4,             /* channels in one packed access */
    RK_FORWARD_HEAD = 384,   /* bytes of shared memory before the forward tables */
    RK_LISTING_BYTES = 1280, /* shared memory before a tile's list of boxes */
    RK_MASK_BITS = 32,
    RK_STRIP = 8,      /* pixels in a row of a tile of the gather kernels */
    RK_MAX_STRIPS = 4, /* rows in such a tile */
    RK_GATHER_MASKS = RK_MAX_STRIPS + 1 + RK_STRIP,
    RK_COLUMN_BOX_BYTES = 112, /* shared memory for each box in a batch of the columns kernel */
    RK_COLUMN_ROWS = 4,        /* rows in a tile of the columns kernel */
    RK_BAND_PITCH = 9,         /* more than the pixels by which a bin can overlap the next */
    RK_REPACK_SIDE = 64,
};

#endif
