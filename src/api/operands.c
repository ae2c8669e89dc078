#include "api/operands.h"

#include <float.h>
#include <string.h>

#include "api/views.h"
#include "core/status.h"
#include "geometry/box.h"

typedef struct {
    const roikit_operands *operands;
    rk_memory *memory;
    rk_job *job;
    roikit_status *status;
} reader;

static const char *const dtype_names[] = {"float32", "float16", "bfloat16", "float64",
                                          "uint8",   "int8",    "int32",    "int64"};

static bool is_8_bit(roikit_dtype dtype) { return dtype == ROIKIT_UINT8 || dtype == ROIKIT_INT8; }

static bool is_present(const reader *in, const roikit_tensor *tensor, const char *name) {
    return tensor != NULL || rk_fail(in->status, ROIKIT_BAD_VALUE, "%s: is missing", name);
}

static bool read_view(const reader *in, const roikit_tensor *tensor, const char *name,
                      bool is_written, rk_view *view) {
    return is_present(in, tensor, name) &&
           rk_add_tensor(in->memory, tensor, name, is_written, in->status) &&
           rk_read_view(tensor, name, in->operands->layout, in->job->rules.dims, view, in->status);
}

static bool check_dtype(const reader *in, const char *name, roikit_dtype found,
                        roikit_dtype needed) {
    return found == needed || rk_fail(in->status, ROIKIT_BAD_TYPE, "%s: is %s, where %s is needed",
                                      name, dtype_names[found], dtype_names[needed]);
}

/* Keeps `channels` of the view's lanes, which may leave less than one block of padding. */
static bool set_channels(const reader *in, const roikit_tensor *tensor, const char *name,
                         int64_t channels, rk_view *view) {
    bool is_blocked = in->operands->layout >= ROIKIT_NCHWC && !view->is_image;
    int64_t block = is_blocked ? tensor->shape[tensor->ndim - 1] : 1;
    if (channels < 0 || channels > view->channels || channels + block <= view->channels) {
        return rk_fail(in->status, ROIKIT_BAD_VALUE, "%s: holds %d channels, where %lld are needed",
                       name, view->channels, (long long)channels);
    }
    view->channels = (int)channels;
    return true;
}

static bool read_level(const reader *in, const roikit_tensor *tensor, const char *name,
                       bool is_written, rk_view *view) {
    if (!read_view(in, tensor, name, is_written, view) ||
        (in->operands->channels != 0 &&
         !set_channels(in, tensor, name, in->operands->channels, view))) {
        return false;
    }
    if (view->dtype > (in->job->pass == ROIKIT_FORWARD ? ROIKIT_INT8 : ROIKIT_FLOAT64)) {
        return rk_fail(in->status, ROIKIT_BAD_TYPE,
                       "%s: is %s, where a float type or, forward only, an 8-bit one is needed",
                       name, dtype_names[view->dtype]);
    }
    for (int axis = 0; axis < RK_AXES; axis++) {
        if (view->size[axis] > ROIKIT_MAX_MAP_SIZE) {
            return rk_fail(in->status, ROIKIT_BAD_VALUE,
                           "%s: a side of %d pixels is past the limit of %d", name,
                           view->size[axis], ROIKIT_MAX_MAP_SIZE);
        }
    }
    return true;
}

/* Every level has to agree with `model`, which may be the first of them. */
static bool read_levels(const reader *in, const roikit_tensor *tensors, const char *name,
                        bool is_written, rk_view *views, const rk_view *model) {
    if (!is_present(in, tensors, name)) {
        return false;
    }
    for (int level = 0; level < in->job->levels; level++) {
        rk_view *view = &views[level];
        if (!read_level(in, &tensors[level], name, is_written, view) ||
            !check_dtype(in, name, view->dtype, model->dtype)) {
            return false;
        }
        if (view->count != model->count || view->channels != model->channels ||
            view->is_image != views[0].is_image) {
            return rk_fail(in->status, ROIKIT_BAD_VALUE,
                           "%s: level %d has %d images of %d channels, where %d of %d are needed, "
                           "all in one kind of storage",
                           name, level, view->count, view->channels, model->count, model->channels);
        }
    }
    return true;
}

static bool same_size(const rk_view *a, const rk_view *b) {
    return a->count == b->count && memcmp(a->size, b->size, sizeof a->size) == 0;
}

static bool read_maps(const reader *in) {
    rk_job *job = in->job;
    bool is_backward = job->pass == ROIKIT_BACKWARD;
    bool has_grads = is_backward || job->pass == ROIKIT_TANGENT;
    job->reads_maps =
        !is_backward || (job->rules.sampling == RK_GRID && job->rules.reduce != RK_AVG);
    if ((job->reads_maps &&
         !read_levels(in, in->operands->maps, "maps", false, job->maps, job->maps)) ||
        (has_grads && !read_levels(in, in->operands->map_grads, "map_grads", is_backward,
                                   job->map_grads, job->reads_maps ? job->maps : job->map_grads))) {
        return false;
    }
    for (int level = 0; has_grads && job->reads_maps && level < job->levels; level++) {
        if (!same_size(&job->maps[level], &job->map_grads[level])) {
            return rk_fail(in->status, ROIKIT_BAD_VALUE,
                           "maps: level %d differs in shape from its gradient", level);
        }
    }
    return true;
}

static bool check_output_size(const reader *in) {
    const rk_job *job = in->job;
    bool accumulates = job->rules.sampling == RK_RANGE && job->rules.edges == RK_EDGES_ACCUMULATED;
    int limit = accumulates ? ROIKIT_MAX_ACCUMULATED_OUTPUT_SIZE : ROIKIT_MAX_OUTPUT_SIZE;
    for (int axis = 0; axis < RK_AXES; axis++) {
        if (job->patches.size[axis] < 1 || job->patches.size[axis] > limit) {
            return rk_fail(in->status, ROIKIT_BAD_VALUE,
                           "output_size: %d is not between 1 and the limit of %d",
                           job->patches.size[axis], limit);
        }
    }
    return true;
}

static bool read_patches(const reader *in) {
    rk_job *job = in->job;
    const rk_view *map = rk_job_levels(job);
    rk_view *patches = &job->patches;
    if (!read_view(in, in->operands->patches, "patches", rk_writes_patches(job), patches) ||
        !check_output_size(in)) {
        return false;
    }
    int64_t bins = job->rules.position_sensitive ? rk_view_pixels(patches) : 1;
    if (map->channels % bins != 0) {
        return rk_fail(in->status, ROIKIT_BAD_VALUE,
                       "maps: %d channels do not divide among the %lld bins of a "
                       "position-sensitive output",
                       map->channels, (long long)bins);
    }
    for (int level = 0; patches->count > 0 && level < job->levels; level++) {
        if (rk_view_pixels(&map[level]) == 0) {
            return rk_fail(in->status, ROIKIT_BAD_VALUE, "maps: level %d has no pixels", level);
        }
    }
    return set_channels(in, in->operands->patches, "patches", map->channels / bins, patches) &&
           ((is_8_bit(map->dtype) && patches->dtype == ROIKIT_FLOAT32) ||
            check_dtype(in, "patches", patches->dtype, map->dtype));
}

static bool read_indices(const reader *in) {
    rk_job *job = in->job;
    const roikit_tensor *indices = in->operands->indices;
    job->has_indices = job->rules.sampling == RK_RANGE && job->rules.reduce == RK_MAX &&
                       (indices != NULL || job->pass == ROIKIT_BACKWARD);
    if (!job->has_indices) {
        return true;
    }
    if (!read_view(in, indices, "indices", job->pass == ROIKIT_FORWARD, &job->indices) ||
        !check_dtype(in, "indices", job->indices.dtype, ROIKIT_INT32) ||
        !set_channels(in, indices, "indices", job->patches.channels, &job->indices)) {
        return false;
    }
    for (int level = 0; level < job->levels; level++) {
        if (rk_view_pixels(&rk_job_levels(job)[level]) > ROIKIT_MAX_COUNT) {
            return rk_fail(in->status, ROIKIT_BAD_VALUE,
                           "indices: cannot address a map of more than %d pixels",
                           ROIKIT_MAX_COUNT);
        }
    }
    return same_size(&job->indices, &job->patches) ||
           rk_fail(in->status, ROIKIT_BAD_VALUE, "indices: differs in shape from patches");
}

static bool check_rows(const reader *in, const char *name, int64_t rows) {
    return rows == in->job->patches.count ||
           rk_fail(in->status, ROIKIT_BAD_VALUE, "%s: has %lld rows, but patches has %d", name,
                   (long long)rows, in->job->patches.count);
}

/* Puts an index column, if there is one, behind the coordinates. */
static bool read_table(const reader *in, const roikit_tensor *tensor, const char *name,
                       bool is_written, rk_list *list) {
    int coordinates = rk_coordinate_count(in->job->rules);
    int packed_columns = coordinates + (in->operands->box_images == NULL);
    int rows = 0;
    if (!is_present(in, tensor, name) ||
        !rk_add_tensor(in->memory, tensor, name, is_written, in->status) ||
        !rk_read_list(tensor, name, in->operands->layout, coordinates, packed_columns, list, &rows,
                      in->status)) {
        return false;
    }
    if (list->columns > coordinates) {
        int64_t index_column = list->column[0];
        memmove(list->column, list->column + 1, (size_t)coordinates * sizeof *list->column);
        list->column[coordinates] = index_column;
    }
    return check_rows(in, name, rows);
}

static bool read_column(const reader *in, const roikit_tensor *column, const char *name,
                        rk_list *list) {
    if (!rk_add_tensor(in->memory, column, name, false, in->status)) {
        return false;
    }
    if (column->ndim != 1) {
        return rk_fail(in->status, ROIKIT_BAD_VALUE, "%s: has %d axes, where 1 is needed", name,
                       (int)column->ndim);
    }
    *list = (rk_list){.data = column->data,
                      .byte_offset = column->byte_offset,
                      .dtype = column->dtype,
                      .columns = 1,
                      .row_stride = column->shape[0] > 1 ? column->strides[0] : 0};
    return check_rows(in, name, column->shape[0]);
}

static bool read_boxes(const reader *in) {
    rk_job *job = in->job;
    int coordinates = rk_coordinate_count(job->rules);
    if (!read_table(in, in->operands->boxes, "boxes", false, &job->boxes)) {
        return false;
    }
    bool has_index = job->boxes.columns > coordinates;
    job->boxes.columns = coordinates;
    if (in->operands->box_images != NULL) {
        return has_index
                   ? rk_fail(in->status, ROIKIT_BAD_VALUE,
                             "boxes: rows hold an image index, but box_images is given too")
                   : read_column(in, in->operands->box_images, "box_images", &job->box_images);
    }
    if (has_index) {
        job->box_images = job->boxes;
        job->box_images.columns = 1;
        job->box_images.column[0] = job->boxes.column[coordinates];
        return true;
    }
    return rk_job_levels(job)->count == 1 || job->patches.count == 0 ||
           rk_fail(in->status, ROIKIT_BAD_VALUE,
                   "boxes: with %d images, rows need an image index, or else box_images",
                   rk_job_levels(job)->count);
}

static bool read_box_grads(const reader *in) {
    rk_job *job = in->job;
    const roikit_tensor *grads = in->operands->box_grads;
    if (!read_table(in, grads, "box_grads", true, &job->box_grads)) {
        return false;
    }
    if (grads->ndim == 5 || job->box_grads.is_image) {
        return rk_fail(in->status, ROIKIT_BAD_VALUE, "box_grads: cannot be packed in blocks");
    }
    return check_dtype(in, "box_grads", grads->dtype,
                       job->is_float64 ? ROIKIT_FLOAT64 : ROIKIT_FLOAT32);
}

static bool read_quantization(const reader *in) {
    roikit_dtype dtype = rk_job_levels(in->job)->dtype;
    double scale = in->operands->quant_scale == 0 ? 1 : in->operands->quant_scale;
    int zero_point = in->operands->zero_point;
    int lowest = dtype == ROIKIT_INT8 ? INT8_MIN : 0;
    in->job->quant_scale = scale;
    in->job->zero_point = zero_point;
    if (!is_8_bit(dtype)) {
        return (scale == 1 && zero_point == 0) ||
               rk_fail(in->status, ROIKIT_BAD_VALUE, "quantization: is for 8-bit maps only");
    }
    return (scale >= FLT_MIN && scale <= FLT_MAX && zero_point >= lowest &&
            zero_point <= lowest + UINT8_MAX) ||
           rk_fail(in->status, ROIKIT_BAD_VALUE,
                   "quantization: needs a positive, finite scale and a zero point that is a %s",
                   dtype_names[dtype]);
}

bool rk_read_operands(const roikit_operands *operands, rk_memory *memory, rk_job *job,
                      roikit_status *status) {
    if ((unsigned)operands->layout > ROIKIT_CNHWC) {
        return rk_fail(status, ROIKIT_BAD_VALUE, "layout: unknown value %d", (int)operands->layout);
    }
    const reader in = {operands, memory, job, status};
    return read_maps(&in) && read_patches(&in) && read_indices(&in) && read_boxes(&in) &&
           (!job->has_box_levels ||
            read_column(&in, operands->box_levels, "box_levels", &job->box_levels)) &&
           (job->pass != ROIKIT_BOX_BACKWARD || read_box_grads(&in)) && read_quantization(&in);
}
