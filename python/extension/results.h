/* The shape, memory format and memory of a call's results. */
#ifndef ROIKIT_PYTHON_RESULTS_H
#define ROIKIT_PYTHON_RESULTS_H

#include "arrays.h"

/* In bytes, for each roikit_dtype. */
extern const int64_t element_sizes[];

/* Which axis holds what. In a blocked layout `channel` counts blocks. */
typedef struct layout_axes {
    int ndim, batch, channel, spatial, spatial_count;
    bool blocked;
} layout_axes;

layout_axes axes_of(roikit_layout layout, int spatial_count);

/* Whether a pixel's channels lie closer together in memory than a channel's pixels. */
bool is_channels_last(const roikit_tensor *tensor, layout_axes axes, bool one_pixel_tells);

typedef enum memory_order { ROW_MAJOR, CHANNELS_LAST, CHANNELS_FIRST } memory_order;

/* Gives dense strides to a tensor that has a shape, and returns its size in bytes, or -1 if the
 * shape has no size. */
int64_t lay_out(roikit_tensor *tensor, layout_axes axes, memory_order order);

/* Has the leader's library allocate the laid-out tensor, and views that. Returns a reference that
 * the set keeps: None if the library is unknown, and NULL after raising. */
PyObject *allocate(array_set *set, roikit_tensor *tensor, int64_t bytes, bool is_gradient);

/* A tuple of integers. */
PyObject *tuple_of(const int64_t *values, int count);

#endif
