/* Bad input gets the right code and a message that names it, and nothing is written. */
#include <math.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "support/call.h"
#include "support/check.h"

enum { WORKSPACE_SIZE = 16 << 20 };

static roikit_context with_workspace(void) {
    static char workspace[WORKSPACE_SIZE];
    roikit_context context = backwards(2);
    context.workspace = workspace;
    context.workspace_size = sizeof workspace;
    return context;
}

/* Rows 2 and 4 get `value` in `column`. */
static void check_bad_box(problem problem, int column, double value) {
    double rows[6][MOST_COLUMNS] = {{0}};
    for (int box = 0; box < COUNT(rows); box++) {
        problem_box(&problem, box, rows[box]);
    }
    rows[2][column] = rows[4][column] = value;
    problem.rows = rows[0];
    problem.boxes = COUNT(rows);
    call *made = call_create(&problem);
    roikit_context context = with_workspace();
    roikit_status status = call_run(made, &context);
    CHECK_THAT(status.row == 2, "%g in column %d gives row %d", value, column, (int)status.row);
    CHECK_REFUSED(status, ROIKIT_BAD_BOX, "2");
    CHECK(call_wrote_nothing(made));
    call_destroy(made);
}

static void bad_boxes_name_the_first_row(void) {
    static const double indices[] = {2, -2, 0.7, -0.5, NAN, INFINITY, 4294967296.0};
    static const double coordinates[] = {NAN, INFINITY, -INFINITY, 3e8, -3e38};
    for (int number = 0; number < PAIRINGS; number++) {
        problem problem = pairing(number);
        operation chosen = problem.operation;
        for (int i = 0; i < COUNT(indices); i++) {
            check_bad_box(problem, 0, indices[i]);
        }
        if (chosen != ALIGN_MAX_AND_ZERO && chosen != POOL_BILINEAR) {
            check_bad_box(problem, 0, -1);
        }
        for (int column = 1; column <= coordinates_of(&problem); column++) {
            bool is_angle = chosen == ROTATED && column == 5;
            for (int i = 0; i < (is_angle ? 3 : COUNT(coordinates)); i++) {
                check_bad_box(problem, column, coordinates[i]);
            }
        }
    }
}

static void a_side_past_the_limit_is_a_bad_box(void) {
    static const double row[MOST_COLUMNS] = {0, -16e6, 0, 16e6, 4};
    problem problem = problem_of(ALIGN, ROIKIT_FORWARD);
    problem.rows = row;
    problem.boxes = 1;
    call *made = call_create(&problem);
    roikit_context context = with_workspace();
    CHECK_REFUSED(call_run(made, &context), ROIKIT_BAD_BOX, "0");
    call_destroy(made);
}

/* A good call, to be spoiled in one way. */
static call *good;
static roikit_context context;

static void begin(operation chosen, roikit_pass pass) {
    problem problem = problem_of(chosen, pass);
    good = call_create(&problem);
    context = with_workspace();
}

static void check_spoiled(int line, roikit_code code, const char *words) {
    check_status(__FILE__, line, call_run(good, &context), code, words);
    CHECK(call_wrote_nothing(good));
    call_destroy(good);
}

#define REFUSES(operation, pass, change, code, words)                                              \
    (begin(operation, ROIKIT_##pass), (void)(change), check_spoiled(__LINE__, ROIKIT_##code, words))

static void bad_tensors(void) {
    REFUSES(ALIGN, FORWARD, good->operands.maps = NULL, BAD_VALUE, "maps");
    REFUSES(ALIGN, FORWARD, good->operands.boxes = NULL, BAD_VALUE, "boxes");
    REFUSES(ALIGN, FORWARD, good->operands.patches = NULL, BAD_VALUE, "patches");
    REFUSES(ALIGN, BACKWARD, good->operands.map_grads = NULL, BAD_VALUE, "map_grads");
    REFUSES(ALIGN, BOX_BACKWARD, good->operands.box_grads = NULL, BAD_VALUE, "box_grads");
    REFUSES(ALIGN_MAX, BACKWARD, good->operands.maps = NULL, BAD_VALUE, "maps");
    REFUSES(POOL_MAX, BACKWARD, good->operands.indices = NULL, BAD_VALUE, "indices");
    REFUSES(ALIGN, FORWARD, good->maps[0].data = NULL, BAD_VALUE, "NULL");
    REFUSES(ALIGN, FORWARD, good->maps[0].byte_offset = 2, BAD_VALUE, "misaligned");
    REFUSES(ALIGN, FORWARD, good->maps[0].ndim = 3, BAD_VALUE, "axes");
    REFUSES(ALIGN, FORWARD, good->maps[0].shape[2] = -1, BAD_VALUE, "maps");
    REFUSES(ALIGN, FORWARD, good->maps[0].shape[2] = 0, BAD_VALUE, "no pixels");
    REFUSES(ALIGN, FORWARD, good->maps[0].strides[0] = INT64_MIN, BAD_VALUE, "strides");
    REFUSES(ALIGN, FORWARD, good->maps[0].storage = ROIKIT_IMAGE2D, BAD_VALUE, "maps");
    REFUSES(ALIGN, FORWARD, good->maps[0].dtype = ROIKIT_INT32, BAD_TYPE, "maps");
    REFUSES(ALIGN, FORWARD, good->maps[0].dtype = (roikit_dtype)99, BAD_TYPE, "maps");
    REFUSES(ALIGN, FORWARD, good->patches.dtype = ROIKIT_FLOAT16, BAD_TYPE, "patches");
    REFUSES(ALIGN, BACKWARD, good->map_grads[0].dtype = ROIKIT_UINT8, BAD_TYPE, "forward only");
    REFUSES(POOL_MAX, FORWARD, good->indices.dtype = ROIKIT_FLOAT32, BAD_TYPE, "indices");
    REFUSES(ALIGN, FORWARD, good->patches.shape[0]--, BAD_VALUE, "rows");
    REFUSES(ALIGN, FORWARD, good->patches.shape[1]--, BAD_VALUE, "channels");
    REFUSES(ALIGN, FORWARD, good->patches.shape[3] = 0, BAD_VALUE, "output_size");
    REFUSES(ALIGN, FORWARD, good->patches.strides[1] = 1, BAD_VALUE, "overlaps itself");
    REFUSES(ALIGN, FORWARD, good->patches.data = good->maps[0].data, BAD_VALUE, "overlaps maps");
    REFUSES(ALIGN, FORWARD, good->boxes.shape[1] = 3, BAD_VALUE, "boxes");
    REFUSES(ALIGN, FORWARD, good->boxes.shape[1] = 4, BAD_VALUE, "image index");
    REFUSES(PYRAMID, FORWARD, good->maps[2].shape[1]--, BAD_VALUE, "level 2");
    REFUSES(PS_ALIGN, FORWARD, good->maps[0].shape[1]--, BAD_VALUE, "divide");
    REFUSES(ALIGN, FORWARD, good->operands.layout = (roikit_layout)4, BAD_VALUE, "layout");
    REFUSES(ALIGN, FORWARD, good->operands.channels = 6, BAD_VALUE, "channels");
    REFUSES(ALIGN, FORWARD, good->operands.zero_point = 1, BAD_VALUE, "8-bit");
}

static void bad_options(void) {
    static const double scales[] = {0, -1, NAN, INFINITY};
    for (int i = 0; i < COUNT(scales); i++) {
        REFUSES(ALIGN, FORWARD, good->problem.params.align.pyramid.scale[0] = scales[i], BAD_VALUE,
                "spatial_scale");
    }
#define SPOIL(field, value) (good->problem.params.field = (value))
    REFUSES(ALIGN, FORWARD, SPOIL(op.kind, 99), BAD_VALUE, "operator");
    REFUSES(ALIGN, FORWARD, SPOIL(align.reduce, 4), BAD_VALUE, "reduce");
    REFUSES(ALIGN, FORWARD, SPOIL(align.border, 2), BAD_VALUE, "border");
    REFUSES(ALIGN, FORWARD, SPOIL(align.spacing, 4), BAD_VALUE, "spacing");
    REFUSES(ALIGN, FORWARD, SPOIL(align.shift_after, NAN), BAD_VALUE, "shift");
    REFUSES(ALIGN, FORWARD, SPOIL(align.min_size, NAN), BAD_VALUE, "min_size");
    REFUSES(ROTATED, FORWARD, SPOIL(align.reduce, ROIKIT_REDUCE_MAX), BAD_VALUE, "reduce");
    REFUSES(PYRAMID, FORWARD, SPOIL(align.pyramid.canonical_size, 0), BAD_VALUE, "canonical");
    REFUSES(PYRAMID, FORWARD, SPOIL(align.pyramid.scale[2], 1), BAD_VALUE, "finest");
    REFUSES(POOL_MAX, FORWARD, SPOIL(pool.edges, 4), BAD_VALUE, "edges");
    REFUSES(POOL_BILINEAR, FORWARD, SPOIL(pool.pyramid.scale[0], 2), BAD_VALUE, "must be 1");
    REFUSES(CROP, FORWARD, SPOIL(crop.mode, ROIKIT_MAX), BAD_VALUE, "mode");
    REFUSES(ALIGN, BOX_BACKWARD, SPOIL(align.reduce, ROIKIT_REDUCE_MAX), BAD_VALUE, "boxes");
    REFUSES(ALIGN, FORWARD, good->problem.pass = (roikit_pass)4, BAD_VALUE, "pass");
    REFUSES(ALIGN_MAX, TANGENT, SPOIL(align.reduce, ROIKIT_REDUCE_AVG), BAD_VALUE, "max");
    REFUSES(ALIGN, FORWARD, context.backend = (roikit_backend)3, BAD_VALUE, "backend");
    CHECK_REFUSED(roikit_run(ROIKIT_FORWARD, NULL, NULL, NULL), ROIKIT_BAD_VALUE, "NULL");
    CHECK_REFUSED(roikit_cap_isa("mmx"), ROIKIT_BAD_VALUE, "avx2");
}

static void a_back_end_that_is_left_out_says_what_to_install(void) {
    CHECK(roikit_is_built(ROIKIT_CPU));
    for (roikit_backend backend = ROIKIT_CUDA; backend <= ROIKIT_OPENCL; backend++) {
        if (roikit_device_count(backend) == 0) {
            REFUSES(ALIGN, FORWARD, context.backend = backend, UNAVAILABLE, "install");
        }
    }
}

static void pairings_that_a_framework_lacks(void) {
    roikit_params params;
    memset(&params, OUTPUT_FILLER, sizeof params);
    CHECK_REFUSED(roikit_init(&params.op, sizeof params, ROIKIT_ROI_POOL, ROIKIT_TORCHVISION,
                              ROIKIT_AVG, ROIKIT_DEFAULT_ALIGNMENT),
                  ROIKIT_BAD_VALUE, "megengine");
    CHECK_REFUSED(roikit_init(&params.op, sizeof params, ROIKIT_ROI_ALIGN, ROIKIT_ONNX, ROIKIT_AVG,
                              ROIKIT_DEFAULT_ALIGNMENT),
                  ROIKIT_BAD_VALUE, "opset");
    CHECK_REFUSED(roikit_init(&params.op, sizeof(roikit_crop_params), ROIKIT_ROI_ALIGN,
                              ROIKIT_TORCHVISION, ROIKIT_AVG, ROIKIT_DEFAULT_ALIGNMENT),
                  ROIKIT_BAD_VALUE, "struct_size");
    CHECK(guarded_holds_only((guarded){NULL, (char *)&params, sizeof params}, OUTPUT_FILLER));
}

/* A broadcast view of any length needs no memory. */
static void broadcast(roikit_tensor *tensor, int axis, int64_t length) {
    tensor->shape[axis] = length;
    tensor->strides[axis] = 0;
}

static void lengthen_patches(int64_t length) {
    good->patches.shape[3] = length;
    broadcast(&good->patches, 3, length);
}

static void pass_each_limit(void) {
    int64_t too_many = ROIKIT_MAX_COUNT + (int64_t)1;
    REFUSES(ALIGN, FORWARD, good->maps[0].ndim = ROIKIT_MAX_DIMS + 1, BAD_VALUE, "maps");
    REFUSES(PYRAMID, FORWARD, good->operands.levels = ROIKIT_MAX_LEVELS + 1, BAD_VALUE, "limit");
    REFUSES(ALIGN, FORWARD, SPOIL(align.sampling_ratio[Y], ROIKIT_MAX_SAMPLING_RATIO + 1),
            BAD_VALUE, "limit");
    REFUSES(ALIGN, BACKWARD, lengthen_patches(ROIKIT_MAX_OUTPUT_SIZE + 1), BAD_VALUE, "limit");
    REFUSES(POOL_AVG, BACKWARD,
            (SPOIL(pool.edges, ROIKIT_EDGES_ACCUMULATED),
             lengthen_patches(ROIKIT_MAX_ACCUMULATED_OUTPUT_SIZE + 1)),
            BAD_VALUE, "limit");
    REFUSES(ALIGN, FORWARD, broadcast(good->maps, 3, ROIKIT_MAX_MAP_SIZE + 1), BAD_VALUE, "limit");
    REFUSES(ALIGN, FORWARD, broadcast(good->maps, 0, too_many), BAD_VALUE, "limit");
    REFUSES(ALIGN, FORWARD, broadcast(good->maps, 1, too_many), BAD_VALUE, "limit");
    REFUSES(ALIGN, BACKWARD,
            (broadcast(&good->boxes, 0, too_many), broadcast(&good->patches, 0, too_many)),
            BAD_VALUE, "limit");
    REFUSES(POOL_MAX, FORWARD, (broadcast(good->maps, 2, 65536), broadcast(good->maps, 3, 32768)),
            BAD_VALUE, "cannot address");
    REFUSES(ALIGN, FORWARD, context.threads = ROIKIT_MAX_THREADS + 1, BAD_VALUE, "limit");
    CHECK_REFUSED(roikit_set_num_threads(ROIKIT_MAX_THREADS + 1), ROIKIT_BAD_VALUE, "threads");
}

/* The largest boxes that are allowed cost no more than the pixels under them. */
static void reach_each_limit(void) {
    static const double rows[][MOST_COLUMNS] = {{0, -8e6, 8e6},
                                                {0, -8e6, -8e6, 8e6, 8e6},
                                                {0, -8e6, -8e6, -8e6, 8e6, 8e6, 8e6},
                                                {0, 4, 4, 16e6, 16e6, 0.5},
                                                {0, -9e5, -9e5, 9e5, 9e5}};
    for (int number = 0; number < PAIRINGS; number++) {
        problem problem = pairing(number);
        operation chosen = problem.operation;
        bool is_crop = chosen == CROP || chosen == CROP_NEAREST || chosen == POOL_BILINEAR;
        problem.rows = rows[chosen == ROTATED ? 3 : is_crop ? 4 : dims_of(&problem) - 1];
        problem.boxes = 1;
        result found = solve(&problem);
        for (size_t i = 0; i < found.count; i++) {
            CHECK(isfinite(found.values[i]));
        }
        result_free(found);
    }
}

/* In a child that may map 64 MB more than it has, and compute for 10 s. */
static void under_caps(void (*run)(void)) {
    pid_t child = fork_child();
    if (child == 0) {
        char pages[32] = "";
        FILE *sizes = fopen("/proc/self/statm", "r");
        CHECK(sizes != NULL && fgets(pages, sizeof pages, sizes) != NULL && fclose(sizes) == 0);
        rlim_t bytes = (rlim_t)strtoull(pages, NULL, 10) * sysconf(_SC_PAGESIZE) + (64 << 20);
        CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes}) == 0);
        CHECK(setrlimit(RLIMIT_CPU, &(struct rlimit){10, 10}) == 0);
        run();
        _exit(0);
    }
    check_child(child);
}

static void each_limit_is_refused_at_once(void) { under_caps(pass_each_limit); }
static void the_largest_boxes_return_at_once(void) { under_caps(reach_each_limit); }

/* A copy of a struct as another version of the header would have it, against a guard page. */
static guarded resized(const void *given, size_t size, size_t new_size) {
    guarded copy = guarded_create(new_size, true, 0);
    memcpy(copy.data, given, size < new_size ? size : new_size);
    return copy;
}

static void check_struct_sizes(size_t op_size, size_t operands_size, size_t context_size) {
    begin(ALIGN, ROIKIT_FORWARD);
    result expected = solve(&good->problem);
    good->problem.params.op.struct_size = (uint32_t)op_size;
    good->operands.struct_size = operands_size;
    context.struct_size = context_size;
    guarded copies[] = {resized(&good->problem.params, sizeof(roikit_align_params), op_size),
                        resized(&good->operands, sizeof good->operands, operands_size),
                        resized(&context, sizeof context, context_size)};
    CHECK_OK(roikit_run(ROIKIT_FORWARD, copies[0].data, copies[1].data, copies[2].data));
    check_same_bits(call_take(good), expected);
    for (int i = 0; i < COUNT(copies) && context_size > sizeof context; i++) {
        char *last = copies[i].pages + copies[i].pages_size - 1;
        *last = 1;
        CHECK_REFUSED(roikit_run(ROIKIT_FORWARD, copies[0].data, copies[1].data, copies[2].data),
                      ROIKIT_BAD_VALUE, "lacks");
        *last = 0;
    }
    for (int i = 0; i < COUNT(copies); i++) {
        guarded_destroy(copies[i]);
    }
    result_free(expected);
    call_destroy(good);
}

static void structs_of_other_versions(void) {
    check_struct_sizes(sizeof(roikit_align_params), offsetof(roikit_operands, channels),
                       offsetof(roikit_context, bad_row));
    check_struct_sizes(sizeof(roikit_params) + 40, sizeof(roikit_operands) + 40,
                       sizeof(roikit_context) + 40);
    REFUSES(ALIGN, FORWARD, SPOIL(op.struct_size, 0), BAD_VALUE, "struct_size");
    REFUSES(ALIGN, FORWARD, good->operands.struct_size = 0, BAD_VALUE, "struct_size");
    REFUSES(ALIGN, FORWARD, context.struct_size = SIZE_MAX, BAD_VALUE, "struct_size");
    guarded crop = guarded_create(sizeof(roikit_crop_params), true, INPUT_FILLER);
    CHECK_OK(roikit_init(crop.data, sizeof(roikit_crop_params), ROIKIT_CROP_AND_RESIZE,
                         ROIKIT_TORCHVISION, ROIKIT_BILINEAR, ROIKIT_DEFAULT_ALIGNMENT));
    begin(CROP, ROIKIT_FORWARD);
    CHECK_OK(roikit_run(ROIKIT_FORWARD, crop.data, &good->operands, &context));
    call_destroy(good);
    guarded_destroy(crop);
}

const test tests[] = {TEST(bad_boxes_name_the_first_row),
                      TEST(a_side_past_the_limit_is_a_bad_box),
                      TEST(bad_tensors),
                      TEST(bad_options),
                      TEST(pairings_that_a_framework_lacks),
                      TEST(each_limit_is_refused_at_once),
                      TEST(the_largest_boxes_return_at_once),
                      TEST(structs_of_other_versions),
                      TEST(a_back_end_that_is_left_out_says_what_to_install),
                      {0}};
