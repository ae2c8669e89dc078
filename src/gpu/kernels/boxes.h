/* Reading the list of boxes, and the kernel that surveys it for its end and its first bad row. */
#ifndef RK_GPU_KERNELS_BOXES_H
#define RK_GPU_KERNELS_BOXES_H

#include "geometry/rotation.h"
#include "gpu/kernels/elements.h"

enum {
    RK_SOUND,
    RK_BLANK, /* its patch is zeros */
    RK_BAD,
    RK_LAST,     /* it ends the list */
    RK_ELSEWHERE /* another launch has its level */
};

/* A row of the list, placed on a map. */
typedef struct {
    int state, image, slot;
    int size[RK_AXES];
    rk_real scale[RK_AXES];
    rk_box box;
} rk_place;

#if defined(RK_NO_FLOAT64)
/* Rounds to nearest even. What is too small for a normal float is 0. */
RK_DEVICE rk_number rk_number_of_double(rk_u64 bits) {
    int exponent = (int)(bits >> 52 & 0x7FF) - 1023;
    rk_u64 fraction = bits & 0xFFFFFFFFFFFFF;
    float magnitude = exponent == 1024 && fraction != 0
                          ? NAN
                          : ldexp((float)(fraction | (rk_u64)1 << 52), exponent - 52);
    return bits >> 63 ? -magnitude : magnitude;
}
#else
RK_DEVICE rk_number rk_number_of_double(rk_u64 bits) { return rk_as_double(bits); }
#endif

RK_DEVICE rk_number rk_read_number(const RK_GLOBAL char *at, int dtype) {
    switch (dtype) {
    case RK_F32:
        return rk_as_float(rk_read4(at));
    case RK_F16:
        return rk_from_half(rk_read2(at));
    case RK_BF16:
        return rk_as_float(rk_read2(at) << 16);
    case RK_F64:
        return rk_number_of_double(rk_read_long(at));
    case RK_U8:
        return (rk_number)rk_read1(at);
    case RK_I8:
        return (rk_number)(signed char)rk_read1(at);
    case RK_I32:
        return (rk_number)(int)rk_read4(at);
    default:
        return (rk_number)(rk_int64)rk_read_long(at);
    }
}

RK_DEVICE rk_box rk_read_box(const rk_call *call, const rk_memory *memory, int row) {
    const RK_GLOBAL char *at =
        memory->buffer[RK_BOXES] + call->coordinates.offset + row * call->coordinates.row_stride;
    rk_box box = {{0}};
    if (call->coordinates.dtype == RK_F32) {
        /* The usual type has all its reads in flight at once. */
        RK_UNROLL
        for (int i = 0; i < RK_MAX_COORDINATES; i++) {
            if (i < call->coordinates.columns) {
                box.at[i] = rk_as_float(rk_read4(at + call->coordinates.column[i]));
            }
        }
        return box;
    }
    RK_NO_UNROLL
    for (int i = 0; i < call->coordinates.columns; i++) {
        rk_int64 column = 0;
        RK_UNROLL
        for (int j = 0; j < RK_MAX_COORDINATES; j++) {
            rk_int64 other = call->coordinates.column[j];
            column = i == j ? other : column;
        }
        rk_real value = (rk_real)rk_read_number(at + column, call->coordinates.dtype);
        RK_UNROLL
        for (int j = 0; j < RK_MAX_COORDINATES; j++) {
            box.at[j] = i == j ? value : box.at[j];
        }
    }
    return box;
}

RK_DEVICE rk_number rk_read_column(const RK_GLOBAL char *data, rk_column column, int row) {
    return column.is_given
               ? rk_read_number(data + column.offset + row * column.stride, column.dtype)
               : 0;
}

RK_DEVICE int rk_read_image(const rk_call *call, const rk_memory *memory, int row) {
    rk_number index = rk_read_column(memory->buffer[RK_BOX_IMAGES], call->box_images, row);
    return rk_image_of(call->rules, index, call->images);
}

RK_DEVICE rk_place rk_place_on_slot(const rk_call *call, rk_box box, int image, int slot) {
    rk_slot map = rk_slot_of(call, slot);
    rk_place place = {
        RK_SOUND,
        image,
        slot,
        {map.size[RK_X], map.size[RK_Y], map.size[RK_Z]},
        {rk_real_of(map.scale[RK_X]), rk_real_of(map.scale[RK_Y]), rk_real_of(map.scale[RK_Z])},
        box};
    return place;
}

/* Pays no heed to the rows before it. */
RK_DEVICE rk_place rk_read_place(const rk_call *call, const rk_memory *memory, int row) {
    rk_box box = rk_read_box(call, memory, row);
    int image = rk_read_image(call, memory, row);
    rk_thresholds thresholds;
    RK_UNROLL
    for (int i = 0; i < RK_MAX_LEVELS; i++) {
        thresholds.area[i] = rk_real_of(call->threshold[i]);
    }
    int level = rk_level_of(call->rules, box, thresholds, call->levels);
    if (call->box_levels.is_given) {
        level = rk_level_named(rk_read_column(memory->buffer[RK_BOX_LEVELS], call->box_levels, row),
                               call->levels);
    }
    int slot = (level == RK_NO_LEVEL ? call->levels - 1 : level) - call->first_level;
    bool is_here = slot >= 0 && slot < call->level_count;
    rk_place place = rk_place_on_slot(call, box, image, is_here ? slot : 0);
    bool is_sound = image >= 0;
    RK_UNROLL
    for (int axis = 0; axis < RK_AXES; axis++) {
        is_sound &= rk_axis_is_sound(call->rules, box, axis, place.scale[axis], place.size[axis]);
    }
    if (image == RK_END_OF_LIST) {
        place.state = RK_LAST;
    } else if (!is_here) {
        place.state = RK_ELSEWHERE;
    } else if (!is_sound) {
        place.state = RK_BAD;
    } else if (level == RK_NO_LEVEL) {
        place.state = RK_BLANK;
    }
    return place;
}

/* After rk_survey, if the list can end early. Never gives RK_LAST. */
RK_DEVICE rk_place rk_place_of(const rk_call *call, const rk_memory *memory, int row) {
    rk_place place = rk_read_place(call, memory, row);
    if (call->rules.ends_at_minus_one && row >= (int)rk_read4(memory->buffer[RK_WORKSPACE])) {
        place.state = call->first_level == 0 ? RK_BLANK : RK_ELSEWHERE;
    }
    return place;
}

RK_DEVICE rk_axis rk_axis_at(const rk_call *call, rk_place place, int axis) {
    rk_real scale =
        axis == RK_X ? place.scale[RK_X] : (axis == RK_Y ? place.scale[RK_Y] : place.scale[RK_Z]);
    return rk_axis_of(call->rules, place.box, axis, scale,
                      rk_along(axis, place.size[RK_X], place.size[RK_Y], place.size[RK_Z]),
                      rk_along(axis, call->bins[RK_X], call->bins[RK_Y], call->bins[RK_Z]));
}

/* A sound box, cut into bins. */
typedef struct {
    rk_axis x, y, z;
    rk_rotation rotation;
} rk_frame;

/* These tell the compiler what a kernel's callers have made sure of, so that it drops the rest. */
RK_DEVICE rk_rules rk_upright_rules(rk_rules rules) {
    rules.rotated = 0;
    return rules;
}

RK_DEVICE rk_rules rk_rotated_rules(rk_rules rules) {
    rules.rotated = 1;
    rules.dims = 2;
    return rules;
}

RK_DEVICE rk_frame rk_grid_frame(rk_rules rules, rk_frame frame) {
    frame.x.sampling = RK_GRID;
    frame.y.sampling = rules.dims > RK_Y ? RK_GRID : RK_UNIT;
    frame.z.sampling = rules.dims > RK_Z ? RK_GRID : RK_UNIT;
    return frame;
}

RK_DEVICE rk_frame rk_frame_of(const rk_call *call, rk_rules rules, rk_place place) {
    rk_frame frame = {rk_axis_at(call, place, RK_X),
                      rk_axis_at(call, place, RK_Y),
                      rk_axis_at(call, place, RK_Z),
                      {{0, 0}, 1, 0}};
    if (rules.rotated) {
        frame.rotation = rk_rotation_of(rules, place.box, frame.x, frame.y);
    }
    return frame;
}

/* One block. */
RK_DEVICE void rk_survey(RK_PARAMETERS, rk_variant variant) {
    RK_SHARED rk_u32 *end = (RK_SHARED rk_u32 *)shared;
    RK_SHARED rk_u32 *first_bad = end + 1;
    if (rk_thread() == 0) {
        *end = (rk_u32)call->boxes;
        *first_bad = (rk_u32)call->boxes;
    }
    rk_barrier();
    for (rk_u32 row = rk_thread(); row < (rk_u32)call->boxes; row += rk_threads()) {
        int state = rk_read_place(call, memory, (int)row).state;
        if (state == RK_LAST || state == RK_BAD) {
            rk_atomic_min(state == RK_LAST ? end : first_bad, row);
        }
    }
    rk_barrier();
    if (rk_thread() == 0 && call->rules.ends_at_minus_one) {
        *(RK_GLOBAL rk_u32 *)memory->buffer[RK_WORKSPACE] = *end;
    }
    if (rk_thread() == 0 && call->has_extra) {
        /* Unsigned, -1 comes after every row. */
        RK_GLOBAL rk_u32 *word =
            (RK_GLOBAL rk_u32 *)(memory->buffer[RK_EXTRA] + call->extra.bad_row);
        rk_u32 earlier = call->first_level == 0 ? ~0U : *word;
        *word = *first_bad < *end && *first_bad < earlier ? *first_bad : earlier;
    }
}

#endif
