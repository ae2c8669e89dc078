/* What to compute, apart from the memory that it is computed in. */
#ifndef TESTS_PROBLEM_H
#define TESTS_PROBLEM_H

#include "guarded.h"

enum { X, Y, Z, AXES, MOST_COLUMNS = 7 };

/* One for each way through the kernels. */
typedef enum {
    ALIGN,
    ALIGN_MAX,
    ALIGN_TAP_MAX,
    ALIGN_MAX_AND_ZERO,
    PYRAMID,
    PS_ALIGN,
    ROTATED,
    ALIGN_1D,
    ALIGN_1D_MAX,
    ALIGN_3D,
    ALIGN_3D_MAX,
    POOL_MAX,
    POOL_AVG,
    POOL_BILINEAR,
    PS_POOL,
    CROP,
    CROP_NEAREST,
    PRECISE,
    OPERATIONS
} operation;

typedef enum { BOXES_WITH_INDEX, BOXES_APART, BOXES_4D, BOXES_PACKED, BOX_FORMS } box_form;

/* How the tensors are stored. All zero is dense float32 NCHW. */
typedef struct {
    roikit_layout layout;
    int block;
    roikit_dtype dtype;
    bool widens; /* 8-bit maps give float32 patches */
    arrangement maps, patches, boxes;
    box_form box_form;
    bool float64_boxes;
    bool at_end; /* which guard page the tensors touch */
} form;

/* An element of maps or patches. In patches, `image` is the box. */
typedef struct {
    int level, image, channel, z, y, x;
} place;

typedef struct problem {
    operation operation;
    roikit_params params;
    roikit_pass pass;
    form form;
    int levels, images, boxes;
    int channels;   /* of the patches */
    int size[AXES]; /* of the finest map; each further level has half, rounded up */
    int bins[AXES];
    bool without_indices; /* a forward max RoIPool */
    bool names_levels;    /* through box_levels, which then picks box % (levels + 2) - 1 */
    uint64_t seed;
    /* The data, which is drawn from the seed where these are NULL. */
    const double *rows; /* MOST_COLUMNS to a box, the image index first */
    double (*pixel)(place);
    double (*gradient)(place); /* of the patches, or the tangent of the maps */
} problem;

/* A small problem in the operation's usual convention; RoIAlign is aligned. */
problem problem_of(operation operation, roikit_pass pass);
/* The same for each operation in each pass that it has, numbered from 0. */
enum { PAIRINGS = 2 * OPERATIONS + 8 + 5 };
problem pairing(int number);
/* Any operation, pass, shape and mix of options, in the plain form. */
problem random_problem(uint64_t seed);
form random_form(uint64_t *state, roikit_pass pass);
/* Sets the sizes on the axes that the operation has. */
void set_sizes(problem *self, int depth, int height, int width);
void set_bins(problem *self, int depth, int height, int width);

bool takes_align_params(const problem *self);
bool is_position_sensitive(const problem *self);
bool is_maximum(const problem *self);
int dims_of(const problem *self);
int coordinates_of(const problem *self);
int map_channels_of(const problem *self);
int level_size(const problem *self, int level, int axis);

void problem_box(const problem *self, int box, double row[MOST_COLUMNS]);
/* Drawn values are multiples of 1/128 in (-1,1), so that every type holds them exactly. */
double problem_pixel(const problem *self, place at);
double problem_gradient(const problem *self, place at);

void note_problem(const problem *self);

/* Pixels and gradients with answers that can be worked out by hand. */
double ones(place at);
double ramp(place at); /* 100z + 10y + x */

#endif
