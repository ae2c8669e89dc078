/* A libFuzzer target over the entry points. It builds a good call from its input, overwrites any
 * fields with raw values, and only then gives each tensor the memory that it claims, and no more.
 */
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "roikit.h"
#include "support/element.h"

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

enum { MAP_GRADS = ROIKIT_MAX_LEVELS, PATCHES = 2 * ROIKIT_MAX_LEVELS };
enum { INDICES = PATCHES + 1, BOXES, BOX_IMAGES, BOX_LEVELS, BOX_GRADS, TENSORS };
/* Calls past these are only asked for their workspace size. */
enum { MOST_BYTES = 1 << 20, MOST_WORK = 2000000, MOST_WORKSPACE = 64 << 20 };

typedef struct {
    roikit_pass pass;
    roikit_params params;
    roikit_operands operands;
    roikit_context context;
    roikit_tensor tensors[TENSORS];
    size_t bytes[TENSORS];
    int images;
} fuzzed_call;

static const uint8_t *input;
static size_t input_left;

static void read_bytes(void *to, size_t count) {
    size_t taken = count < input_left ? count : input_left;
    memset(to, 0, count);
    memcpy(to, input, taken);
    input += taken;
    input_left -= taken;
}

static int below(int count) {
    uint8_t byte = 0;
    read_bytes(&byte, 1);
    return byte % count;
}

static int64_t odd_integer(void) {
    switch (below(4)) {
    case 0:
        return below(256) - 128;
    case 1:
        return (int64_t)((1ULL << below(64)) + (uint64_t)(below(3) - 1));
    case 2:
        return (int64_t)(0 - (1ULL << below(64)));
    default: {
        uint16_t value = 0;
        read_bytes(&value, sizeof value);
        return value;
    }
    }
}

static double odd_real(void) {
    static const double edges[] = {NAN, INFINITY, -INFINITY, 0x1p24, -0x1p24, 0x1p23, 1e-38, 1e-45};
    float raw = 0;
    switch (below(16)) {
    case 5:
        return edges[below(sizeof edges / sizeof *edges)];
    case 6: {
        int exponent = below(64) - 40;
        return ldexp(below(256) - 128, exponent);
    }
    case 7:
        read_bytes(&raw, sizeof raw);
        return raw;
    default:
        return below(256) / 8.0 - 4;
    }
}

static roikit_tensor grid_tensor(const fuzzed_call *call, roikit_dtype dtype, int dims, int block,
                                 int64_t images, int64_t channels, const int64_t *sizes) {
    roikit_layout layout = call->operands.layout;
    int64_t shape[ROIKIT_MAX_DIMS] = {0};
    memcpy(shape + (layout == ROIKIT_NHWC ? 1 : 2), sizes, dims * sizeof *sizes);
    shape[layout == ROIKIT_CNHWC] = images;
    shape[layout == ROIKIT_NHWC ? dims + 1 : layout != ROIKIT_CNHWC] =
        (channels + block - 1) / block;
    shape[dims + 2] = block;
    return roikit_dense(NULL, dtype, dims + 2 + (layout >= ROIKIT_NCHWC), shape);
}

static void build_tensors(fuzzed_call *call) {
    roikit_operands *operands = &call->operands;
    roikit_tensor *tensors = call->tensors;
    roikit_operator kind = call->params.op.kind;
    int dims = 2 - (kind == ROIKIT_ROI_ALIGN_1D) + (kind == ROIKIT_ROI_ALIGN_3D);
    int block = operands->layout >= ROIKIT_NCHWC ? 1 + below(32) : 1;
    roikit_dtype dtype = (roikit_dtype)below(ROIKIT_INT8 + 1);
    int64_t images = call->images = 1 + below(3);
    int64_t boxes = (1 + below(40)) % 40;
    int64_t channels = (1 + below(150)) % 150;
    int64_t sizes[3] = {1, 1, 1};
    for (int axis = 0; axis < dims; axis++) {
        sizes[axis] = 1 + below(axis == dims - 1 ? 80 : 8);
    }
    tensors[INDICES] = grid_tensor(call, ROIKIT_INT32, dims, block, boxes, channels, sizes);
    tensors[PATCHES] = grid_tensor(call, below(4) == 3 ? ROIKIT_FLOAT32 : dtype, dims, block, boxes,
                                   channels, sizes);
    if (kind == ROIKIT_PS_ROI_ALIGN || kind == ROIKIT_PS_ROI_POOL) {
        channels *= sizes[0] * sizes[1];
    }
    operands->channels = block > 1 ? channels : 0;
    for (int level = 0; level < operands->levels; level++) {
        for (int axis = 0; axis < dims; axis++) {
            sizes[axis] = 1 + below(axis == dims - 1 ? 256 : 32);
        }
        tensors[level] = grid_tensor(call, dtype, dims, block, images, channels, sizes);
        tensors[MAP_GRADS + level] = tensors[level];
    }
    bool is_apart = below(2);
    int64_t table[] = {boxes, (kind == ROIKIT_ROI_ALIGN_ROTATED ? 5 : 2 * dims) + !is_apart};
    tensors[BOXES] = roikit_dense(NULL, (roikit_dtype)below(ROIKIT_INT64 + 1), 2, table);
    tensors[BOX_IMAGES] = roikit_dense(NULL, (roikit_dtype)below(ROIKIT_INT64 + 1), 1, table);
    tensors[BOX_GRADS] =
        roikit_dense(NULL, dtype == ROIKIT_FLOAT64 ? dtype : ROIKIT_FLOAT32, 2, table);
    tensors[BOX_LEVELS] = tensors[BOX_IMAGES];
    operands->box_levels = below(4) == 3 ? &tensors[BOX_LEVELS] : NULL;
    operands->box_images = is_apart ? &tensors[BOX_IMAGES] : NULL;
}

static void run_backwards(void *state, roikit_task task, void *argument, size_t count) {
    (void)state;
    while (count-- > 0) {
        task(argument, count);
    }
}

static bool build(fuzzed_call *call) {
    static const char *const caps[] = {"avx512", "avx2", "sse42", "scalar"};
    REQUIRE(roikit_cap_isa(caps[below(4)]).code == ROIKIT_OK);
    roikit_operator kind = (roikit_operator)below(ROIKIT_PRECISE_ROI_POOL + 2);
    roikit_convention convention = (roikit_convention)below(ROIKIT_DETECTRON2 + 2);
    roikit_mode mode = (roikit_mode)below(ROIKIT_NEAREST + 2);
    if (roikit_init(&call->params.op, sizeof call->params, kind, convention, mode,
                    (roikit_alignment)below(ROIKIT_SHIFT_NONE + 2))
            .code != ROIKIT_OK) {
        return false;
    }
    call->pass = (roikit_pass)below(ROIKIT_TANGENT + 1);
    roikit_tensor *tensors = call->tensors;
    call->operands = (roikit_operands){.struct_size = sizeof call->operands,
                                       .layout = (roikit_layout)below(ROIKIT_CNHWC + 1),
                                       .maps = tensors,
                                       .map_grads = &tensors[MAP_GRADS],
                                       .patches = &tensors[PATCHES],
                                       .boxes = &tensors[BOXES],
                                       .box_grads = &tensors[BOX_GRADS]};
    call->operands.levels = 1 + below(ROIKIT_MAX_LEVELS);
    call->operands.indices = below(2) ? NULL : &tensors[INDICES];
    for (int level = 1; level < call->operands.levels && kind != ROIKIT_CROP_AND_RESIZE; level++) {
        call->params.align.pyramid.scale[level] = ldexp(1, -level);
    }
    call->context = (roikit_context){.struct_size = sizeof call->context,
                                     .threads = 1 + below(20),
                                     .parallel_for = run_backwards};
    build_tensors(call);
    return true;
}

static void overwrite_option(roikit_params *params) {
    char *fields = (char *)params + sizeof params->op;
    int room = sizeof *params - sizeof params->op;
    roikit_dtype dtype = (roikit_dtype[]){ROIKIT_INT32, ROIKIT_FLOAT32, ROIKIT_FLOAT64}[below(3)];
    size_t size = (size_t)element_size(dtype);
    char *field = fields + size * below(room / (int)size);
    element_store(dtype, field, dtype == ROIKIT_INT32 ? (int32_t)odd_integer() : odd_real());
}

static void overwrite_field(fuzzed_call *call) {
    roikit_tensor *tensor = &call->tensors[below(TENSORS)];
    int axis = below(ROIKIT_MAX_DIMS);
    switch (below(12)) {
    case 0:
        tensor->shape[axis] = odd_integer();
        break;
    case 1:
        tensor->strides[axis] = odd_integer();
        break;
    case 2:
        tensor->strides[axis] = (int64_t)(0 - (uint64_t)tensor->strides[axis]);
        break;
    case 3:
        tensor->shape[axis] = odd_integer();
        if (axis < tensor->ndim && tensor->ndim <= ROIKIT_MAX_DIMS) {
            *tensor = roikit_dense(NULL, tensor->dtype, tensor->ndim, tensor->shape);
        }
        break;
    case 4:
        tensor->ndim = below(10) - 1;
        break;
    case 5:
        tensor->dtype = (roikit_dtype)below(10);
        tensor->storage = (roikit_storage)(below(16) / 7);
        break;
    case 6:
        call->operands.channels = odd_integer();
        break;
    case 7:
        call->operands.quant_scale = odd_real();
        call->operands.zero_point = (int32_t)odd_integer();
        break;
    case 8:
        call->context.threads = (int32_t)odd_integer();
        break;
    default:
        overwrite_option(&call->params);
    }
}

static double element_count(const roikit_tensor *tensor) {
    double count = tensor->ndim > 0;
    for (int axis = 0; axis < tensor->ndim && axis < ROIKIT_MAX_DIMS; axis++) {
        count *= fmax((double)tensor->shape[axis], 0);
    }
    return count;
}

/* Whether a legal call would take long: each box may cover the map or sample densely. */
static bool is_slow(const fuzzed_call *call) {
    double maps = 0;
    for (int i = 0; i < PATCHES; i++) {
        maps += element_count(&call->tensors[i]);
    }
    double samples = fmax(element_count(&call->tensors[PATCHES]), 1);
    for (int axis = 0; axis < 3 && call->params.op.kind <= ROIKIT_ROI_ALIGN_3D; axis++) {
        samples *= fmax(call->params.align.sampling_ratio[axis], 1);
    }
    return maps * (1 + element_count(&call->tensors[BOXES]) / 5) + samples > MOST_WORK;
}

static bool give_memory(roikit_tensor *tensor, size_t *bytes) {
    if (element_count(tensor) == 0) {
        return true;
    }
    double below_origin = 0;
    double reach = 1;
    for (int axis = 0; axis < tensor->ndim && axis < ROIKIT_MAX_DIMS; axis++) {
        double span = ((double)tensor->shape[axis] - 1) * (double)tensor->strides[axis];
        below_origin -= fmin(span, 0);
        reach += fabs(span);
    }
    int size = element_size(tensor->dtype);
    if (reach * size > MOST_BYTES) {
        return false;
    }
    *bytes = (size_t)reach * size;
    tensor->data = malloc(*bytes);
    tensor->byte_offset = (int64_t)below_origin * size;
    return true;
}

/* Most of the numbers that may be image indices are good ones, or few calls would get further. */
static void fill_table(const fuzzed_call *call, int which) {
    const roikit_tensor *tensor = &call->tensors[which];
    size_t bytes = call->bytes[which];
    size_t columns = which == BOXES && tensor->shape[1] > 0 ? (size_t)tensor->shape[1] : 1;
    bool has_indices = (which == BOXES) == (call->operands.box_images == NULL);
    size_t size = (size_t)element_size(tensor->dtype);
    for (size_t at = 0; at < bytes; at += size) {
        bool is_index = has_indices && at / size % columns == 0 && below(64) < 63;
        double value = is_index ? below(call->images) : odd_real();
        if (tensor->dtype > ROIKIT_FLOAT64) {
            value = fmax(fmin(value, 1e9), -1e9);
        }
        if (tensor->dtype <= ROIKIT_INT64) {
            element_store(tensor->dtype, (char *)tensor->data + at, value);
        }
    }
}

static void fill(fuzzed_call *call, const uint8_t pattern[8]) {
    for (int i = 0; i < TENSORS; i++) {

        uint8_t *data = call->tensors[i].data;
        for (size_t done = 0; done < call->bytes[i];) {
            size_t count = done == 0 ? 8 : done;
            count = count < call->bytes[i] - done ? count : call->bytes[i] - done;
            memcpy(data + done, done == 0 ? pattern : data, count);
            done += count;
        }
    }
}

/* A copy of every tensor's bytes, one after another. */
static char *snapshot(const fuzzed_call *call, size_t *total) {
    *total = 0;
    for (int i = 0; i < TENSORS; i++) {
        *total += call->bytes[i];
    }
    char *copy = malloc(*total + 1);
    for (size_t i = 0, at = 0; i < TENSORS; at += call->bytes[i++]) {
        if (call->bytes[i] > 0) {
            memcpy(copy + at, call->tensors[i].data, call->bytes[i]);
        }
    }
    return copy;
}

static bool is_unchanged(const fuzzed_call *call, const char *earlier) {
    size_t total = 0;
    char *now = snapshot(call, &total);
    bool is_same = memcmp(now, earlier, total) == 0;
    free(now);
    return is_same;
}

/* A refusal is explained and writes nothing. */
static roikit_code run(fuzzed_call *call, size_t workspace_size) {
    size_t total = 0;
    size_t shift = (size_t)below(64);
    char *before = snapshot(call, &total);
    char *workspace = malloc(shift + workspace_size);
    call->context.workspace = workspace + shift;
    call->context.workspace_size = workspace_size;
    roikit_status status =
        roikit_run(call->pass, &call->params.op, &call->operands, &call->context);
    REQUIRE((status.code == ROIKIT_OK) == (status.message[0] == 0));
    REQUIRE((status.code == ROIKIT_BAD_BOX) == (status.row >= 0));
    REQUIRE(status.code == ROIKIT_OK || is_unchanged(call, before));
    free(workspace);
    free(before);
    return status.code;
}

static void exercise(fuzzed_call *call, roikit_code sized, size_t workspace_size) {
    uint8_t pattern[8];
    read_bytes(pattern, sizeof pattern);
    size_t shortfall = below(16) == 15 ? (size_t)odd_integer() % (workspace_size + 1) : 0;
    fill(call, pattern);
    for (int i = BOXES; i <= BOX_LEVELS; i++) {
        fill_table(call, i);
    }
    roikit_code code = run(call, workspace_size - shortfall);
    if (sized != ROIKIT_OK) {
        REQUIRE(code != ROIKIT_OK);
    } else if (shortfall > 0) {
        REQUIRE(code == ROIKIT_NO_MEMORY);
    } else {
        REQUIRE(code == ROIKIT_OK || code == ROIKIT_BAD_BOX);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    input = data;
    input_left = size;
    fuzzed_call call;
    memset(&call, 0, sizeof call);
    if (!build(&call)) {
        return 0;
    }
    for (int count = below(8); count > 0; count--) {
        overwrite_field(&call);
    }
    size_t workspace_size = 0;
    roikit_status sized = roikit_workspace_size(call.pass, &call.params.op, &call.operands,
                                                &call.context, &workspace_size);
    bool can_run = sized.code != ROIKIT_OK || (workspace_size <= MOST_WORKSPACE && !is_slow(&call));
    for (int i = 0; i < TENSORS && can_run; i++) {
        can_run = give_memory(&call.tensors[i], &call.bytes[i]);
    }
    if (can_run) {
        exercise(&call, sized.code, sized.code == ROIKIT_OK ? workspace_size : 0);
    }
    for (int i = 0; i < TENSORS; i++) {
        free(call.tensors[i].data);
    }
    return 0;
}
