#include "pooler.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* ORT_EP_FAIL would make the Python session drop its providers for good. */
static OrtStatus *convert_status(const pooler *self, roikit_status status) {
    if (status.code == ROIKIT_OK) {
        return NULL;
    }
    return fail(status.code == ROIKIT_NO_MEMORY ? ORT_FAIL : ORT_INVALID_ARGUMENT,
                "roikit, in %s: %s", self->name, status.message);
}

static OrtStatus *refuse(const pooler *self, const char *reason) {
    return fail(ORT_INVALID_ARGUMENT, "roikit, in %s: %s", self->name, reason);
}

OrtStatus *init_pooler(pooler *self, const char *name, roikit_operator kind,
                       roikit_convention convention, roikit_mode mode, roikit_alignment alignment) {
    *self = (pooler){.levels = 1, .result_rows = ABSENT};
    (void)snprintf(self->name, sizeof self->name, "%s", name);
    for (int i = 0; i < OPERAND_COUNT; i++) {
        self->positions[i] = ABSENT;
    }
    size_t size = kind == ROIKIT_ROI_POOL ? sizeof self->params.pool : sizeof self->params.align;
    return convert_status(self,
                          roikit_init(&self->params.op, size, kind, convention, mode, alignment));
}

void set_sampling_ratio(pooler *self, int64_t ratio) {
    int32_t narrowed = ratio > INT32_MAX ? INT32_MAX : ratio < 0 ? 0 : (int32_t)ratio;
    self->params.align.sampling_ratio[0] = self->params.align.sampling_ratio[1] = narrowed;
}

OrtStatus *check_pooler(const pooler *self) {
    if (self->height < 1 || self->width < 1) {
        return refuse(self, "the output size must be positive");
    }
    roikit_tensor map = roikit_dense(NULL, ROIKIT_FLOAT32, 4, (int64_t[]){1, 1, 1, 1});
    roikit_tensor boxes = roikit_dense(NULL, ROIKIT_FLOAT32, 2, (int64_t[]){0, self->box_columns});
    roikit_tensor patches =
        roikit_dense(NULL, ROIKIT_FLOAT32, 4, (int64_t[]){0, 1, self->height, self->width});
    roikit_operands operands = {.struct_size = sizeof operands,
                                .levels = 1,
                                .maps = &map,
                                .boxes = &boxes,
                                .patches = &patches};
    size_t bytes;
    return convert_status(
        self, roikit_workspace_size(ROIKIT_FORWARD, &self->params.op, &operands, NULL, &bytes));
}

static bool has(const pooler *self, operand which) { return self->positions[which] != ABSENT; }

static OrtStatus *view_inputs(const pooler *self, OrtKernelContext *kernel, roikit_tensor *inputs) {
    for (int i = 0; i < OPERAND_COUNT; i++) {
        if (!has(self, (operand)i)) {
            continue;
        }
        const OrtValue *value;
        RETURN_IF_FAILED(ort->KernelContext_GetInput(kernel, (size_t)self->positions[i], &value));
        RETURN_IF_FAILED(view_tensor(value, &inputs[i]));
    }
    if (inputs[FIRST_MAP].ndim != 4) {
        return refuse(self, "the feature map must have 4 axes");
    }
    /* A pyramid's graph cuts the columns that it needs out of its boxes. */
    if (has(self, BOX_LEVELS) && !has(self, BOX_IMAGES) &&
        inputs[BOXES].shape[1] > self->box_columns) {
        inputs[BOXES].shape[1] = self->box_columns;
    }
    if (inputs[BOXES].ndim != 2 || inputs[BOXES].shape[1] != self->box_columns) {
        return fail(ORT_INVALID_ARGUMENT, "roikit, in %s: the boxes must have the shape [K,%d]",
                    self->name, self->box_columns);
    }
    return NULL;
}

/* Nothing makes a graph's levels, boxes and result equally long. The rows that all three have are
 * pooled, and it is an error only if a level selects one of the others. */
static OrtStatus *fit_pyramid(const pooler *self, roikit_tensor *inputs, int64_t *shape) {
    roikit_tensor *levels = &inputs[BOX_LEVELS];
    if (levels->ndim != 1) {
        return refuse(self, "the levels of the boxes must have 1 axis");
    }
    shape[0] = self->result_rows == ABSENT ? levels->shape[0] : self->result_rows;
    if (has(self, RESULT_SHAPE)) {
        const int64_t *wanted = inputs[RESULT_SHAPE].data;
        if (element_count(&inputs[RESULT_SHAPE]) != 4 || wanted[0] < 0 ||
            memcmp(wanted + 1, shape + 1, 3 * sizeof *shape) != 0) {
            return refuse(self, "the pooled levels do not have the shape of the result");
        }
        shape[0] = wanted[0];
    }
    int64_t rows = shape[0];
    for (operand i = BOXES; i <= BOX_LEVELS; i++) {
        if (has(self, i) && inputs[i].shape[0] < rows) {
            rows = inputs[i].shape[0];
        }
    }
    for (int64_t row = rows; row < levels->shape[0]; row++) {
        if (integer_at(levels, row) >= 0 && integer_at(levels, row) < self->levels) {
            return fail(ORT_INVALID_ARGUMENT,
                        "roikit, in %s: row %" PRId64 " lies beyond the boxes or the result",
                        self->name, row);
        }
    }
    levels->shape[0] = inputs[BOXES].shape[0] = inputs[BOX_IMAGES].shape[0] = rows;
    return NULL;
}

typedef struct borrowed_threads {
    const OrtKernelContext *kernel;
    OrtStatus *failure;
} borrowed_threads;

static void parallel_for(void *state, roikit_task task, void *argument, size_t count) {
    borrowed_threads *threads = state;
    if (!threads->failure) {
        threads->failure =
            ort->KernelContext_ParallelFor(threads->kernel, task, count, 0, argument);
    }
}

OrtStatus *run_pooler(const pooler *self, OrtKernelContext *kernel) {
    roikit_tensor inputs[OPERAND_COUNT] = {0};
    RETURN_IF_FAILED(view_inputs(self, kernel, inputs));
    int64_t shape[4] = {inputs[BOXES].shape[0], inputs[FIRST_MAP].shape[1], self->height,
                        self->width};
    if (has(self, BOX_LEVELS)) {
        RETURN_IF_FAILED(fit_pyramid(self, inputs, shape));
    }

    OrtValue *output;
    roikit_tensor patches;
    RETURN_IF_FAILED(ort->KernelContext_GetOutput(kernel, 0, shape, 4, &output));
    RETURN_IF_FAILED(view_tensor(output, &patches));
    patches.shape[0] = inputs[BOXES].shape[0];
    if (patches.shape[0] < shape[0] && shape[1]) {
        size_t row_bytes = (size_t)patches.strides[0] * element_size(&patches);
        memset((char *)patches.data + (size_t)patches.shape[0] * row_bytes, 0,
               (size_t)(shape[0] - patches.shape[0]) * row_bytes);
    }

    roikit_operands operands = {.struct_size = sizeof operands,
                                .levels = self->levels,
                                .maps = &inputs[FIRST_MAP],
                                .boxes = &inputs[BOXES],
                                .box_images = has(self, BOX_IMAGES) ? &inputs[BOX_IMAGES] : NULL,
                                .box_levels = has(self, BOX_LEVELS) ? &inputs[BOX_LEVELS] : NULL,
                                .patches = &patches};
    borrowed_threads threads = {.kernel = kernel};
    roikit_context context = {.struct_size = sizeof context,
                              .threads = self->threads,
                              .parallel_for = parallel_for,
                              .parallel_state = &threads};
    roikit_status status = roikit_run(ROIKIT_FORWARD, &self->params.op, &operands, &context);
    return threads.failure ? threads.failure : convert_status(self, status);
}
