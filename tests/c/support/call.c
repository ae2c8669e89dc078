#include "call.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "element.h"

static const double quant_scale = 1.0 / 128;

static bool is_8_bit(roikit_dtype dtype) { return dtype == ROIKIT_UINT8 || dtype == ROIKIT_INT8; }

static int zero_point_of(roikit_dtype dtype) { return dtype == ROIKIT_UINT8 ? 127 : 2; }

static roikit_dtype patch_dtype(const form *form) {
    return is_8_bit(form->dtype) && form->widens ? ROIKIT_FLOAT32 : form->dtype;
}

/* Maps or patches, with the distance in bytes between neighbours on each axis. */
typedef struct {
    roikit_tensor *view;
    int level, images, channels, lanes, block, size[AXES];
    int64_t image_step, block_step, lane_step, step[AXES];
} grid;

/* Which axis of the tensor is which: image, channel or block, then x. */
static void find_axes(const problem *problem, int *image, int *channel, int *x) {
    roikit_layout layout = problem->form.layout;
    *image = layout == ROIKIT_CNHWC;
    *x = dims_of(problem) + (layout != ROIKIT_NHWC);
    *channel = layout == ROIKIT_NHWC ? *x + 1 : 1 - *image;
}

/* A negative level stands for the patches. Sets the view's shape, and reads its strides. */
static grid grid_of(const problem *problem, roikit_tensor *view, int level) {
    bool is_blocked = problem->form.layout >= ROIKIT_NCHWC;
    grid self = {.view = view,
                 .level = level < 0 ? 0 : level,
                 .images = level < 0 ? problem->boxes : problem->images,
                 .channels = level < 0 ? problem->channels : map_channels_of(problem),
                 .block = is_blocked ? problem->form.block : 1};
    int image_axis = 0;
    int channel_axis = 0;
    int x_axis = 0;
    find_axes(problem, &image_axis, &channel_axis, &x_axis);
    int bytes = element_size(view->dtype);
    view->ndim = dims_of(problem) + 2 + is_blocked;
    view->shape[image_axis] = self.images;
    view->shape[channel_axis] = (self.channels + self.block - 1) / self.block;
    self.lanes = (int)view->shape[channel_axis] * self.block;
    self.image_step = view->strides[image_axis] * bytes;
    self.block_step = view->strides[channel_axis] * bytes;
    if (is_blocked) {
        view->shape[view->ndim - 1] = self.block;
        self.lane_step = view->strides[view->ndim - 1] * bytes;
    }
    for (int axis = 0; axis < AXES; axis++) {
        self.size[axis] = level < 0 ? problem->bins[axis] : level_size(problem, level, axis);
        if (axis < dims_of(problem)) {
            view->shape[x_axis - axis] = self.size[axis];
            self.step[axis] = view->strides[x_axis - axis] * bytes;
        }
    }
    return self;
}

/* Steps through the rows of `channels` channels in NCHW order, starting from y = -1. */
static char *next_row(const grid *self, int channels, place *at) {
    if (++at->y == self->size[Y]) {
        at->y = 0;
        if (++at->z == self->size[Z]) {
            at->z = 0;
            if (++at->channel == channels) {
                at->channel = 0;
                at->image++;
            }
        }
    }
    if (at->image == self->images || channels == 0) {
        return NULL;
    }
    return (char *)self->view->data + self->view->byte_offset + at->image * self->image_step +
           at->channel / self->block * self->block_step +
           at->channel % self->block * self->lane_step + at->z * self->step[Z] +
           at->y * self->step[Y];
}

static void fill_grid(const problem *problem, grid self,
                      double (*value_at)(const struct problem *, place)) {
    roikit_dtype dtype = self.view->dtype;
    place at = {.level = self.level, .y = -1};
    for (char *row = NULL; (row = next_row(&self, self.channels, &at)) != NULL;) {
        for (at.x = 0; at.x < self.size[X]; at.x++) {
            double value = value_at(problem, at);
            element_store(dtype, row + at.x * self.step[X],
                          is_8_bit(dtype) ? value / quant_scale + zero_point_of(dtype) : value);
        }
    }
}

static double take_element(roikit_dtype dtype, void *element) {
    double value = element_load(dtype, element);
    memset(element, OUTPUT_FILLER, (size_t)element_size(dtype));
    return value;
}

static double *take_grid(grid self, double padding, double *values) {
    roikit_dtype dtype = self.view->dtype;
    place at = {.y = -1};
    for (char *row = NULL; (row = next_row(&self, self.lanes, &at)) != NULL;) {
        for (int x = 0; x < self.size[X]; x++) {
            double value = take_element(dtype, row + x * self.step[X]);
            if (at.channel < self.channels) {
                *values++ = is_8_bit(dtype) ? (value - zero_point_of(dtype)) * quant_scale : value;
            } else {
                CHECK_THAT(value == padding, "padding lane %d holds %g", at.channel, value);
            }
        }
    }
    return values;
}

static size_t grid_count(grid self) {
    return (size_t)self.images * self.channels * self.size[X] * self.size[Y] * self.size[Z];
}

static void allocate(call *self, roikit_tensor *view, arrangement order, bool is_output) {
    *(is_output ? &self->outputs[self->output_count++] : &self->inputs[self->input_count++]) =
        guarded_tensor(view, order, self->problem.form.at_end,
                       is_output ? OUTPUT_FILLER : INPUT_FILLER);
}

static grid allocate_grid(call *self, roikit_tensor *view, roikit_dtype dtype, int level,
                          bool is_output) {
    const form *form = &self->problem.form;
    view->dtype = dtype;
    grid_of(&self->problem, view, level);
    allocate(self, view, level < 0 ? form->patches : form->maps, is_output);
    return grid_of(&self->problem, view, level);
}

static void *cell(const call *self, const roikit_tensor *table, int row, int column) {
    const int64_t *strides = table->strides;
    int64_t offset = row * strides[0] + column * strides[1];
    if (table->ndim == 5) {
        bool blocks_first = self->operands.layout == ROIKIT_CNHWC;
        offset = row * strides[blocks_first] + column / 4 * strides[!blocks_first] +
                 column % 4 * strides[4];
    }
    return (char *)table->data + table->byte_offset + offset * element_size(table->dtype);
}

static void create_boxes(call *self) {
    const problem *problem = &self->problem;
    const form *form = &problem->form;
    bool is_apart = form->box_form == BOXES_APART;
    int columns = coordinates_of(problem) + !is_apart;
    int ndims[BOX_FORMS] = {2, 2, 4, 5};
    self->boxes = (roikit_tensor){.dtype = form->float64_boxes ? ROIKIT_FLOAT64 : ROIKIT_FLOAT32,
                                  .ndim = ndims[form->box_form],
                                  .shape = {problem->boxes, columns, 1, 1, 4}};
    if (form->box_form == BOXES_PACKED) {
        bool blocks_first = form->layout == ROIKIT_CNHWC;
        self->boxes.shape[blocks_first] = problem->boxes;
        self->boxes.shape[!blocks_first] = (columns + 3) / 4;
    }
    allocate(self, &self->boxes, form->boxes, false);
    self->operands.boxes = &self->boxes;
    if (is_apart) {
        self->box_images =
            (roikit_tensor){.dtype = form->float64_boxes ? ROIKIT_INT64 : ROIKIT_INT32,
                            .ndim = 1,
                            .shape = {problem->boxes}};
        allocate(self, &self->box_images, form->boxes, false);
        self->operands.box_images = &self->box_images;
    }
    for (int box = 0; box < problem->boxes; box++) {
        double row[MOST_COLUMNS] = {0};
        problem_box(problem, box, row);
        for (int column = 0; column < columns; column++) {
            element_store(self->boxes.dtype, cell(self, &self->boxes, box, column),
                          row[column + is_apart]);
        }
        if (is_apart) {
            element_store(self->box_images.dtype, cell(self, &self->box_images, box, 0), row[0]);
        }
    }
}

static void create_box_levels(call *self) {
    const problem *problem = &self->problem;
    self->box_levels = (roikit_tensor){.dtype = ROIKIT_INT8, .ndim = 1, .shape = {problem->boxes}};
    allocate(self, &self->box_levels, problem->form.boxes, false);
    self->operands.box_levels = &self->box_levels;
    for (int box = 0; box < problem->boxes; box++) {
        element_store(ROIKIT_INT8, cell(self, &self->box_levels, box, 0),
                      box % (problem->levels + 2) - 1);
    }
}

static void create_box_grads(call *self) {
    const problem *problem = &self->problem;
    int columns = coordinates_of(problem) + (problem->form.box_form != BOXES_APART);
    self->box_grads = (roikit_tensor){
        .dtype = problem->form.dtype == ROIKIT_FLOAT64 ? ROIKIT_FLOAT64 : ROIKIT_FLOAT32,
        .ndim = 2,
        .shape = {problem->boxes, columns}};
    allocate(self, &self->box_grads, problem->form.boxes, true);
    self->operands.box_grads = &self->box_grads;
}

static roikit_status run_with_workspace(const call *self, roikit_pass pass,
                                        roikit_context context) {
    const roikit_op *op = &self->problem.params.op;
    roikit_status status =
        roikit_workspace_size(pass, op, &self->operands, &context, &context.workspace_size);
    CHECK_OK(status);
    /* The odd byte moves the workspace off any alignment. */
    bool at_end = self->problem.form.at_end;
    guarded workspace = guarded_create(context.workspace_size + !at_end, at_end, INPUT_FILLER);
    context.workspace = (char *)workspace.data + !at_end;
    status = roikit_run(pass, op, &self->operands, &context);
    guarded_destroy(workspace);
    return status;
}

static void create_patches(call *self) {
    const problem *problem = &self->problem;
    bool is_forward = problem->pass == ROIKIT_FORWARD || problem->pass == ROIKIT_TANGENT;
    grid patches = allocate_grid(self, &self->patches, patch_dtype(&problem->form), -1, is_forward);
    self->operands.patches = &self->patches;
    if (problem->operation == POOL_MAX && !(is_forward && problem->without_indices)) {
        allocate_grid(self, &self->indices, ROIKIT_INT32, -1, is_forward);
        self->operands.indices = &self->indices;
        if (!is_forward) {
            /* With a bad box this fails, and leaves every index at -1. */
            run_with_workspace(self, ROIKIT_FORWARD, one_thread());
        }
    }
    if (!is_forward) {
        fill_grid(problem, patches, problem_gradient);
    }
}

call *call_create(const problem *problem) {
    note_problem(problem);
    call *self = calloc(1, sizeof *self);
    CHECK(self != NULL);
    self->problem = *problem;
    roikit_dtype dtype = problem->form.dtype;
    bool is_backward = problem->pass == ROIKIT_BACKWARD;
    bool is_blocked = problem->form.layout >= ROIKIT_NCHWC;
    self->operands = (roikit_operands){.struct_size = sizeof self->operands,
                                       .layout = problem->form.layout,
                                       .levels = problem->levels,
                                       .channels = is_blocked ? map_channels_of(problem) : 0,
                                       .quant_scale = is_8_bit(dtype) ? quant_scale : 0,
                                       .zero_point = is_8_bit(dtype) ? zero_point_of(dtype) : 0};
    for (int level = 0; level < problem->levels; level++) {
        if (!is_backward || is_maximum(problem)) {
            fill_grid(problem, allocate_grid(self, &self->maps[level], dtype, level, false),
                      problem_pixel);
            self->operands.maps = self->maps;
        }
        if (is_backward || problem->pass == ROIKIT_TANGENT) {
            grid grads = allocate_grid(self, &self->map_grads[level], dtype, level, is_backward);
            self->operands.map_grads = self->map_grads;
            if (!is_backward) {
                fill_grid(problem, grads, problem_gradient);
            }
        }
    }
    create_boxes(self);
    if (problem->names_levels) {
        create_box_levels(self);
    }
    create_patches(self);
    if (problem->pass == ROIKIT_BOX_BACKWARD) {
        create_box_grads(self);
    }
    for (int i = 0; i < self->input_count; i++) {
        guarded_forbid_writes(self->inputs[i]);
    }
    return self;
}

void call_destroy(call *self) {
    for (int i = 0; i < self->input_count; i++) {
        guarded_destroy(self->inputs[i]);
    }
    for (int i = 0; i < self->output_count; i++) {
        guarded_destroy(self->outputs[i]);
    }
    free(self);
}

roikit_status call_run(const call *self, const roikit_context *context) {
    return roikit_run(self->problem.pass, &self->problem.params.op, &self->operands, context);
}

size_t call_workspace_size(const call *self, const roikit_context *context) {
    size_t bytes = 0;
    CHECK_OK(roikit_workspace_size(self->problem.pass, &self->problem.params.op, &self->operands,
                                   context, &bytes));
    return bytes;
}

bool call_wrote_nothing(const call *self) {
    for (int i = 0; i < self->output_count; i++) {
        if (!guarded_holds_only(self->outputs[i], OUTPUT_FILLER)) {
            return false;
        }
    }
    return true;
}

static double *new_values(size_t count) {
    double *values = malloc((count + 1) * sizeof *values);
    CHECK(values != NULL);
    return values;
}

static result take_patches(call *self) {
    grid patches = grid_of(&self->problem, &self->patches, -1);
    result taken = {new_values(grid_count(patches)), NULL, grid_count(patches)};
    take_grid(patches, 0, taken.values);
    if (self->operands.indices != NULL) {
        taken.indices = new_values(taken.count);
        take_grid(grid_of(&self->problem, &self->indices, -1), -1, taken.indices);
    }
    return taken;
}

static result take_map_grads(call *self) {
    result taken = {0};
    for (int level = 0; level < self->problem.levels; level++) {
        taken.count += grid_count(grid_of(&self->problem, &self->map_grads[level], level));
    }
    double *next = taken.values = new_values(taken.count);
    for (int level = 0; level < self->problem.levels; level++) {
        next = take_grid(grid_of(&self->problem, &self->map_grads[level], level), 0, next);
    }
    return taken;
}

static result take_box_grads(call *self) {
    int coordinates = coordinates_of(&self->problem);
    int columns = (int)self->box_grads.shape[1];
    result taken = {new_values((size_t)self->problem.boxes * coordinates), NULL, 0};
    for (int box = 0; box < self->problem.boxes; box++) {
        for (int column = 0; column < columns; column++) {
            double value =
                take_element(self->box_grads.dtype, cell(self, &self->box_grads, box, column));
            if (column < columns - coordinates) {
                CHECK_THAT(value == 0, "the index of box %d has the gradient %g", box, value);
            } else {
                taken.values[taken.count++] = value;
            }
        }
    }
    return taken;
}

result call_take(call *self) {
    static result (*const take[])(call *) = {take_patches, take_map_grads, take_box_grads,
                                             take_patches};
    result taken = take[self->problem.pass](self);
    CHECK_THAT(call_wrote_nothing(self), "a byte beside the output was written");
    return taken;
}

result call_solve(call *self, roikit_context context) {
    CHECK_OK(run_with_workspace(self, self->problem.pass, context));
    return call_take(self);
}

result solve(const problem *problem) {
    call *made = call_create(problem);
    result solved = call_solve(made, one_thread());
    call_destroy(made);
    return solved;
}

void result_free(result self) {
    free(self.values);
    free(self.indices);
}

roikit_context one_thread(void) {
    return (roikit_context){.struct_size = sizeof(roikit_context), .threads = 1};
}

static void run_backwards(void *state, roikit_task task, void *argument, size_t count) {
    (void)state;
    while (count-- > 0) {
        task(argument, count);
    }
}

roikit_context backwards(int threads) {
    return (roikit_context){
        .struct_size = sizeof(roikit_context), .threads = threads, .parallel_for = run_backwards};
}

void check_close(const problem *problem, result found, result expected) {
    CHECK(found.count == expected.count);
    double largest = 1;
    for (size_t i = 0; i < expected.count; i++) {
        largest = fmax(largest, fabs(expected.values[i]));
    }
    /* The order of additions is free, and then the result is rounded once. */
    roikit_dtype dtype = patch_dtype(&problem->form);
    bool is_box_pass = problem->pass == ROIKIT_BOX_BACKWARD;
    double slack = largest * (dtype == ROIKIT_FLOAT64 ? 1e-13 : 1e-5) * (is_box_pass ? 20 : 1);
    slack += is_8_bit(dtype) ? quant_scale / 2 : 0;
    double rounding = 0;
    if (element_size(dtype) == 2 && !is_box_pass) {
        rounding = dtype == ROIKIT_FLOAT16 ? 0x1p-11 : 0x1p-8;
    }
    for (size_t i = 0; i < expected.count; i++) {
        double wanted = expected.values[i];
        CHECK_THAT(fabs(found.values[i] - wanted) <= slack + rounding * fabs(wanted),
                   "value %zu is %.9g, not %.9g", i, found.values[i], wanted);
        CHECK_THAT(expected.indices == NULL || found.indices[i] == expected.indices[i],
                   "index %zu is %.0f, not %.0f", i, found.indices[i], expected.indices[i]);
    }
    result_free(found);
}

void check_same_bits(result found, result expected) {
    size_t bytes = expected.count * sizeof(double);
    CHECK(found.count == expected.count && memcmp(found.values, expected.values, bytes) == 0);
    CHECK(expected.indices == NULL || memcmp(found.indices, expected.indices, bytes) == 0);
    result_free(found);
}
