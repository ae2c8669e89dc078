/* An operator and its convention, as the options that geometry reads. */
#ifndef RK_GEOMETRY_RULES_H
#define RK_GEOMETRY_RULES_H

enum { RK_X, RK_Y, RK_Z, RK_AXES };
enum { RK_MAX_LEVELS = 8, RK_MAX_COORDINATES = 6 };

/* What the samples of a bin are. */
enum {
    RK_GRID,     /* evenly spaced bilinear samples: RoIAlign */
    RK_RANGE,    /* whole pixels: RoIPool */
    RK_POINT,    /* one sample, in a normalised box: crop and resize */
    RK_INTEGRAL, /* the cells between pixel centres, integrated: precise pooling */
    RK_UNIT      /* the single pixel of an axis that the operator lacks */
};

/* These four have the values of roikit.h's enums, which say what they mean. */
enum { RK_AVG, RK_MAX, RK_MAX_AND_ZERO, RK_TAP_MAX };
enum { RK_BORDER_CLAMP, RK_BORDER_ZERO };
enum { RK_SPACING_DIVIDED, RK_SPACING_STEPPED, RK_SPACING_FUSED, RK_SPACING_FRACTIONAL };
enum { RK_EDGES_MULTIPLIED, RK_EDGES_EXACT, RK_EDGES_ACCUMULATED, RK_EDGES_FREE };

/* Only 32-bit fields, so that hosts and devices agree on the layout. */
typedef struct {
    int sampling, reduce, dims;
    int position_sensitive, ends_at_minus_one, drop_empty;
    /* RK_GRID */
    int ratio[RK_AXES];
    float shift_before, shift_after, min_size;
    int border, spacing;
    int rotated, degrees, clockwise;
    /* RK_RANGE */
    int edges, round_half_up, inclusive_end, skip_last;
    /* RK_POINT */
    int nearest, y_first, pin_last;
} rk_rules;

#endif
