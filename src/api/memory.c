#include "api/memory.h"

#include <stdlib.h>

#include "core/status.h"

/* Far past any memory, and small enough that no offset or size computed later overflows. */
static const int64_t max_elements = (int64_t)1 << 52;

static bool check_form(const rk_memory *memory, const roikit_tensor *tensor, const char *name,
                       roikit_status *status) {
    if ((unsigned)tensor->dtype > ROIKIT_INT64) {
        return rk_fail(status, ROIKIT_BAD_TYPE, "%s: unknown element type", name);
    }
    if (tensor->ndim < 0 || tensor->ndim > ROIKIT_MAX_DIMS) {
        return rk_fail(status, ROIKIT_BAD_VALUE, "%s: has %d axes, and the limit is %d", name,
                       (int)tensor->ndim, ROIKIT_MAX_DIMS);
    }
    if (tensor->storage != ROIKIT_LINEAR &&
        !(tensor->storage == ROIKIT_IMAGE2D && memory->has_handles && tensor->ndim == 4 &&
          tensor->dtype <= ROIKIT_FLOAT16)) {
        return rk_fail(status, ROIKIT_BAD_VALUE,
                       "%s: an image2d needs an OpenCL queue, four axes, and float or half", name);
    }
    int64_t elements = 1;
    for (int axis = 0; axis < tensor->ndim; axis++) {
        int64_t size = tensor->shape[axis];
        if (size < 0 || size > ROIKIT_MAX_COUNT) {
            return rk_fail(status, ROIKIT_BAD_VALUE,
                           "%s: axis %d has a size of %lld, which is negative or past the limit",
                           name, axis, (long long)size);
        }
        if (__builtin_mul_overflow(elements, size + !size, &elements) || elements > max_elements) {
            return rk_fail(status, ROIKIT_BAD_VALUE, "%s: its number of elements is past the limit",
                           name);
        }
    }
    return true;
}

/* The lowest and the highest element offset. */
static bool find_extent(const roikit_tensor *tensor, int64_t *low, int64_t *high) {
    for (int axis = 0; axis < tensor->ndim; axis++) {
        int64_t span = 0;
        if (__builtin_mul_overflow(tensor->shape[axis] - 1, tensor->strides[axis], &span) ||
            span > max_elements || span < -max_elements) {
            return false;
        }
        *(span < 0 ? low : high) += span;
    }
    return true;
}

/* No two elements coincide if each stride clears all that the smaller ones span. */
static bool may_overlap_itself(const roikit_tensor *tensor) {
    for (int axis = 0; axis < tensor->ndim; axis++) {
        if (tensor->shape[axis] == 1) {
            continue;
        }
        int64_t stride = llabs(tensor->strides[axis]);
        int64_t inner = 0;
        for (int other = 0; other < tensor->ndim; other++) {
            int64_t step = tensor->shape[other] == 1 ? 0 : llabs(tensor->strides[other]);
            inner += other != axis && step <= stride ? step * (tensor->shape[other] - 1) : 0;
        }
        if (stride <= inner) {
            return true;
        }
    }
    return false;
}

static bool add_footprint(rk_memory *memory, rk_footprint added, roikit_status *status) {
    for (int i = 0; i < memory->count; i++) {
        const rk_footprint *other = &memory->footprints[i];
        if ((added.is_written || other->is_written) && added.handle == other->handle &&
            added.first < other->end && other->first < added.end) {
            return rk_fail(status, ROIKIT_BAD_VALUE, "%s: overlaps %s in memory",
                           added.is_written ? added.name : other->name,
                           added.is_written ? other->name : added.name);
        }
    }
    memory->footprints[memory->count++] = added;
    return true;
}

bool rk_add_tensor(rk_memory *memory, const roikit_tensor *tensor, const char *name,
                   bool is_written, roikit_status *status) {
    if (!check_form(memory, tensor, name, status)) {
        return false;
    }
    if (rk_has_no_elements(tensor)) {
        return true;
    }
    bool is_linear = tensor->storage == ROIKIT_LINEAR;
    int64_t low = 0;
    int64_t high = 0;
    if (is_linear && !find_extent(tensor, &low, &high)) {
        return rk_fail(status, ROIKIT_BAD_VALUE, "%s: its strides reach past any memory", name);
    }
    if (is_linear && is_written && may_overlap_itself(tensor)) {
        return rk_fail(status, ROIKIT_BAD_VALUE, "%s: overlaps itself in memory", name);
    }
    if (!memory->has_data) {
        return true;
    }
    if (tensor->data == NULL) {
        return rk_fail(status, ROIKIT_BAD_VALUE, "%s: its data is NULL", name);
    }
    int size = rk_dtype_size(tensor->dtype);
    uint64_t origin =
        (memory->has_handles ? 0 : (uintptr_t)tensor->data) + (uint64_t)tensor->byte_offset;
    if (origin & (uint64_t)(size - 1)) {
        return rk_fail(status, ROIKIT_BAD_VALUE, "%s: is misaligned for its %d-byte elements", name,
                       size);
    }
    rk_footprint footprint = {name, memory->has_handles ? tensor->data : NULL,
                              origin + (uint64_t)(low * size),
                              origin + (uint64_t)((high + 1) * size), is_written};
    return add_footprint(memory, footprint, status);
}
