/* The size of a GPU's workspace, which follows from shapes alone and so needs no device. */
#include "support/check.h"
#include "support/element.h"
#include "support/problem.h"

typedef struct {
    roikit_tensor maps[ROIKIT_MAX_LEVELS], map_grads[ROIKIT_MAX_LEVELS];
    roikit_tensor patches, indices, boxes, box_grads;
    int64_t map_bytes, patch_bytes; /* of their elements, without any padding */
} tensors;

enum { MAPS = 1, MAP_GRADS = 2, PATCHES = 4, BOXES = 8 };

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

/* The tensors in `images` are image2ds. */
static tensors tensors_of(const problem *self, int images) {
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

static int64_t workspace_of(const problem *self, const tensors *made, roikit_backend backend) {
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

/* Large enough, often, for the bound's 4 MB to hide nothing. */
static problem large_problem(uint64_t seed) {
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

static void check_bound(roikit_backend backend) {
    for (int seed = 0; seed < rounds(30000); seed++) {
        problem problem = large_problem((uint64_t)seed);
        bool takes_images = backend == ROIKIT_OPENCL && dims_of(&problem) == 2 &&
                            problem.form.dtype <= ROIKIT_FLOAT16;
        tensors made = tensors_of(&problem, takes_images ? seed % 16 : 0);
        CHECK(workspace_of(&problem, &made, backend) <
              made.map_bytes + made.patch_bytes + INT64_C(64) * problem.boxes + (4 << 20));
    }
}

/* What keeps a framework's peak memory from rising. */
static void check_copies(roikit_backend backend) {
    int copies = 0;
    for (int seed = 0; seed < rounds(30000); seed++) {
        problem problem = large_problem((uint64_t)seed);
        tensors made = tensors_of(&problem, 0);
        int64_t bytes = workspace_of(&problem, &made, backend);
        if (problem.pass == ROIKIT_FORWARD) {
            CHECK(bytes <= made.patch_bytes / (problem.levels > 2 ? problem.levels : 2) + 512);
            copies += bytes > 512;
        } else {
            CHECK(bytes <= INT64_C(48) * problem.boxes + (1 << 20) + 4096);
        }
    }
    CHECK(copies > 0);
}

static const roikit_backend backends[] = {BUILT_BACKENDS};

static void the_workspace_keeps_its_bound(void) {
    for (int i = 0; i < COUNT(backends); i++) {
        check_bound(backends[i]);
    }
}

static void only_maps_far_smaller_than_the_patches_are_copied(void) {
    for (int i = 0; i < COUNT(backends); i++) {
        check_copies(backends[i]);
    }
}

const test tests[] = {TEST(the_workspace_keeps_its_bound),
                      TEST(only_maps_far_smaller_than_the_patches_are_copied),
                      {0}};
