#include "gpu/opencl/operands.h"

#include <string.h>

enum { TEXEL = 4 };

/* Takes strides in elements, and gives 1 if the operand has any elements, else 0. */
static int finish(rk_operand *operand, int64_t image_width) {
    int64_t size = rk_dtype_size(operand->dtype);
    operand->start *= size;
    operand->first = operand->start;
    operand->end = operand->start + size;
    for (int axis = 0; axis < RK_OPERAND_AXES; axis++) {
        if (operand->size[axis] == 0) {
            *operand->data = NULL;
            *operand->is_image = false;
            return 0;
        }
        operand->stride[axis] *= size;
        int64_t span = (operand->size[axis] - 1) * operand->stride[axis];
        *(span < 0 ? &operand->first : &operand->end) += span;
    }
    if (*operand->is_image) {
        operand->texels[0] = image_width / TEXEL;
        operand->texels[1] = (operand->end - 1) / (image_width * size) + 1;
    }
    return 1;
}

static int list_view(rk_view *view, const char *name, bool is_written, rk_operand *operand) {
    *operand =
        (rk_operand){name,
                     &view->data,
                     &view->byte_offset,
                     &view->is_image,
                     view->dtype,
                     is_written,
                     .size = {view->count, view->stored_channels / view->block, view->size[RK_Z],
                              view->size[RK_Y], view->size[RK_X], view->block},
                     .stride = {view->image_stride, view->block_stride, view->stride[RK_Z],
                                view->stride[RK_Y], view->stride[RK_X], view->lane_stride}};
    return finish(operand, view->stride[RK_Y]);
}

/* The columns of a list that is written are evenly spaced, though not in order. One that is only
 * read may be packed in blocks, and then its first and last column stand for the rest. */
static int list_rows(rk_list *list, int rows, const char *name, bool is_written,
                     rk_operand *operand) {
    int64_t least = list->column[0];
    int64_t most = least;
    for (int i = 1; i < list->columns; i++) {
        least = list->column[i] < least ? list->column[i] : least;
        most = list->column[i] > most ? list->column[i] : most;
    }
    int columns = is_written || list->columns < 2 ? list->columns : 2;
    *operand = (rk_operand){
        name,
        &list->data,
        &list->byte_offset,
        &list->is_image,
        list->dtype,
        is_written,
        .start = least,
        .size = {1, 1, 1, 1, rows, columns},
        .stride = {0, 0, 0, 0, list->row_stride, columns > 1 ? (most - least) / (columns - 1) : 0}};
    return finish(operand, list->image_width);
}

int rk_list_operands(rk_job *job, rk_operand operands[RK_MOST_OPERANDS]) {
    bool is_backward = job->pass == ROIKIT_BACKWARD;
    int rows = job->patches.count;
    rk_operand *next = operands;
    for (int level = 0; level < job->levels; level++) {
        if (job->reads_maps) {
            next += list_view(&job->maps[level], "maps", false, next);
        }
        if (is_backward || job->pass == ROIKIT_TANGENT) {
            next += list_view(&job->map_grads[level], "map_grads", is_backward, next);
        }
    }
    next += list_view(&job->patches, "patches", rk_writes_patches(job), next);
    if (job->has_indices) {
        next += list_view(&job->indices, "indices", !is_backward, next);
    }
    next += list_rows(&job->boxes, rows, "boxes", false, next);
    next += list_rows(&job->box_images, rows, "box_images", false, next);
    next += list_rows(&job->box_levels, rows, "box_levels", false, next);
    next += list_rows(&job->box_grads, rows, "box_grads", true, next);
    return (int)(next - operands);
}

bool rk_is_dense(const rk_operand *operand) {
    int64_t bytes = rk_dtype_size(operand->dtype);
    for (int axis = 0; axis < RK_OPERAND_AXES; axis++) {
        bytes *= operand->size[axis];
    }
    return bytes == operand->end - operand->first;
}

void rk_copy_elements(const rk_operand *operand, char *to, const char *from) {
    int64_t index[RK_OPERAND_AXES] = {0};
    int64_t offset = operand->start;
    for (int axis = 0; axis >= 0;) {
        memcpy(to + offset, from + offset, rk_dtype_size(operand->dtype));
        for (axis = RK_OPERAND_AXES - 1; axis >= 0; axis--) {
            offset += operand->stride[axis];
            if (++index[axis] < operand->size[axis]) {
                break;
            }
            offset -= operand->size[axis] * operand->stride[axis];
            index[axis] = 0;
        }
    }
}
