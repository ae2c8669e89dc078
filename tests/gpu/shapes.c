#include "shapes.h"

#include "support/check.h"
#include "support/element.h"

/* Adds the elements' bytes to `bytes`. */
static roikit_tensor grid_of(const problem *self, int count, int channels, const int *size,
                             bool is_image, int64_t *bytes) {
    roikit_layout layout = is_image ? ROIKIT_NCHW : self->form.layout;
    int block = layout >= ROIKIT_NCHWC ? self->form.block : 1;
    int64_t blocks = (channels + block - 1) / block;
    int64_t shape[ROIKIT_MAX_DIMS] = {count, blocks};
    if (layout == ROIKIT_CNHWC) {
        shape[0] = blocks;
        shape[1] = count;
    }
    int ndim = layout == ROIKIT_NHWC ? 1 : 2;
    int64_t elements = (int64_t)count * channels;
    for (int axis = dims_of(self) - 1; axis >= 0; axis--) {
        shape[ndim++] = size[axis];
        elements *= size[axis];
    }
    if (layout != ROIKIT_NCHW) {
        shape[ndim++] = layout == ROIKIT_NHWC ? channels : block;
    }
    *bytes += elements * element_size(self->form.dtype);
    roikit_tensor tensor = roikit_dense(NULL, self->form.dtype, ndim, shape);
    tensor.storage = is_image ? ROIKIT_IMAGE2D : ROIKIT_LINEAR;
    return tensor;
}

tensors tensors_of(const problem *self, int images) {
    tensors made = {0};
    int64_t unused = 0;
    for (int level = 0; level < self->levels; level++) {
        int size[] = {level_size(self, level, X), level_size(self, level, Y),
                      level_size(self, level, Z)};
        int channels = map_channels_of(self);
        made.maps[level] =
            grid_of(self, self->images, channels, size, images & MAPS, &made.map_bytes);
        made.map_grads[level] =
            grid_of(self, self->images, channels, size, images & MAP_GRADS, &unused);
    }
    made.patches =
        grid_of(self, self->boxes, self->channels, self->bins, images & PATCHES, &made.patch_bytes);
    made.indices = grid_of(self, self->boxes, self->channels, self->bins, false, &unused);
    made.indices.dtype = ROIKIT_INT32;
    int64_t rows[] = {self->boxes, 1, 1, 1};
    rows[1 + self->seed % 3] = 1 + coordinates_of(self);
    roikit_dtype dtype = self->form.dtype == ROIKIT_FLOAT64 ? ROIKIT_FLOAT64 : ROIKIT_FLOAT32;
    made.boxes = made.box_grads = roikit_dense(NULL, dtype, 4, rows);
    made.boxes.storage = images & BOXES ? ROIKIT_IMAGE2D : ROIKIT_LINEAR;
    return made;
}

int64_t workspace_of(const problem *self, const tensors *made, roikit_backend backend) {
    note_problem(self);
    roikit_operands operands = {sizeof operands,
                                .layout = self->form.layout,
                                .levels = self->levels,
                                .channels =
                                    self->form.layout >= ROIKIT_NCHWC ? map_channels_of(self) : 0,
                                .quant_scale = self->form.dtype >= ROIKIT_UINT8 ? 1 : 0,
                                .maps = made->maps,
                                .map_grads = made->map_grads,
                                .patches = &made->patches,
                                .indices = self->operation == POOL_MAX ? &made->indices : NULL,
                                .boxes = &made->boxes,
                                .box_grads = &made->box_grads};
    /* With no queue, OpenCL would take the tensors for host memory. It does not look at it here. */
    roikit_context context = {sizeof context, .backend = backend, .stream = &operands};
    size_t bytes = 0;
    CHECK_OK(roikit_workspace_size(self->pass, &self->params.op, &operands, &context, &bytes));
    return (int64_t)bytes;
}

problem large_problem(uint64_t seed) {
    problem self = random_problem(seed);
    uint64_t state = ~seed;
    self.form = random_form(&state, self.pass);
    self.images = random_size(&state, 100);
    self.boxes = random_size(&state, 100000000);
    self.channels = random_size(&state, 3000);
    set_sizes(&self, random_size(&state, 10), random_size(&state, 3000), random_size(&state, 3000));
    set_bins(&self, random_size(&state, 4), random_size(&state, 60), random_size(&state, 60));
    return self;
}
