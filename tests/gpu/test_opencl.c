/* What is OpenCL's own: images, events, host memory, and handles that do not fit the call. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gpu/opencl/api.h"
#include "mirror.h"
#include "opencl_device.h"
#include "support/check.h"
#include "support/element.h"

static cl_mem create_image(cl_channel_type type, size_t width, size_t height, void *texels) {
    cl_image_format format = {CL_RGBA, type};
    cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, .image_width = width, .image_height = height};
    cl_mem image = clCreateImage(opencl_context, texels != NULL ? CL_MEM_COPY_HOST_PTR : 0, &format,
                                 &shape, texels, NULL);
    CHECK(image != NULL);
    return image;
}

/* Dense NCHW host memory, and an image of it. */
typedef struct {
    roikit_tensor host;
    cl_mem image;
    size_t region[3];
    char *texels;
    bool is_output;
} pictured;

/* Padding lanes go in as NaN, and have to come out as 0. */
static void move_elements(const pictured *self, bool to_texels) {
    const int64_t *shape = self->host.shape;
    int size = element_size(self->host.dtype);
    for (size_t i = 0; i < self->region[0] * self->region[1] * 4; i++) {
        int64_t column = (int64_t)(i / 4 % self->region[0]);
        int64_t row = (int64_t)(i / 4 / self->region[0]);
        int64_t channel = column / shape[3] * 4 + (int64_t)(i % 4);
        int64_t index =
            ((row / shape[2] * shape[1] + channel) * shape[2] + row % shape[2]) * shape[3] +
            column % shape[3];
        char *lane = self->texels + i * size;
        if (channel < shape[1]) {
            char *element = (char *)self->host.data + index * size;
            memcpy(to_texels ? lane : element, to_texels ? element : lane, size);
        } else if (to_texels) {
            memset(lane, INPUT_FILLER, size);
        } else {
            CHECK(element_load(self->host.dtype, lane) == 0);
        }
    }
}

static pictured picture(roikit_tensor host, roikit_tensor *device, bool is_output) {
    pictured self = {
        host, .is_output = is_output,
        .region = {(host.shape[1] + 3) / 4 * host.shape[3], host.shape[0] * host.shape[2], 1}};
    self.texels = malloc(self.region[0] * self.region[1] * 4 * element_size(host.dtype));
    CHECK(self.texels != NULL);
    move_elements(&self, true);
    self.image = create_image(host.dtype == ROIKIT_FLOAT16 ? CL_HALF_FLOAT : CL_FLOAT,
                              self.region[0], self.region[1], self.texels);
    *device = host;
    device->data = self.image;
    device->storage = ROIKIT_IMAGE2D;
    return self;
}

static void unpicture(pictured self) {
    if (self.is_output) {
        const size_t origin[3] = {0};
        CHECK(clEnqueueReadImage(device_context(0).stream, self.image, CL_TRUE, origin, self.region,
                                 0, 0, self.texels, 0, NULL, NULL) == CL_SUCCESS);
        move_elements(&self, false);
    }
    device_free(self.image);
    free(self.texels);
}

enum { MAPS = 1, MAP_GRADS = 2, PATCHES = 4, BOXES = 8, ALL = 15 };

/* The tensors in `chosen` become images. A box's numbers lie along axis `along` of its image. */
static void check_images(problem problem, int chosen, int along) {
    problem.without_indices = true;
    problem.form.box_form = BOXES_4D;
    struct problem unrounded = problem;
    unrounded.form.dtype = ROIKIT_FLOAT32;
    result expected = solve(&unrounded);
    mirror *made = mirror_create(&problem, false);
    const call *host = made->host;
    pictured images[2 * ROIKIT_MAX_LEVELS + 2];
    int count = 0;
    for (int level = 0; level < problem.levels; level++) {
        if (chosen & MAPS && host->operands.maps != NULL) {
            images[count++] = picture(host->maps[level], &made->tensors.maps[level], false);
        }
        if (chosen & MAP_GRADS && host->operands.map_grads != NULL) {
            images[count++] = picture(host->map_grads[level], &made->tensors.map_grads[level],
                                      problem.pass == ROIKIT_BACKWARD);
        }
    }
    if (chosen & PATCHES) {
        images[count++] = picture(host->patches, &made->tensors.patches,
                                  problem.pass == ROIKIT_FORWARD || problem.pass == ROIKIT_TANGENT);
    }
    if (chosen & BOXES) {
        roikit_tensor rows = host->boxes;
        rows.shape[1] = 1;
        rows.shape[along] = host->boxes.shape[1];
        images[count++] = picture(rows, &made->tensors.boxes, false);
    }
    mirror_run(made);
    mirror_fetch(made, 0);
    for (int i = 0; i < count; i++) {
        unpicture(images[i]);
    }
    check_close(&problem, call_take(made->host), expected);
    result_free(expected);
    mirror_destroy(made);
}

static void images(void) {
    static const struct {
        operation operation;
        roikit_pass pass;
        int chosen;
    } calls[] = {{ALIGN, ROIKIT_FORWARD, ALL},           {PYRAMID, ROIKIT_FORWARD, ALL},
                 {POOL_MAX, ROIKIT_FORWARD, ALL},        {PS_ALIGN, ROIKIT_FORWARD, ALL},
                 {ALIGN, ROIKIT_FORWARD, PATCHES},       {PYRAMID, ROIKIT_BACKWARD, ALL},
                 {ALIGN, ROIKIT_BACKWARD, PATCHES},      {ALIGN, ROIKIT_BACKWARD, MAP_GRADS},
                 {ALIGN_MAX, ROIKIT_BACKWARD, ALL},      {ALIGN_MAX, ROIKIT_BACKWARD, MAPS},
                 {ALIGN_MAX, ROIKIT_TANGENT, ALL},       {ALIGN_MAX, ROIKIT_TANGENT, MAPS},
                 {ALIGN_MAX, ROIKIT_TANGENT, MAP_GRADS}, {PYRAMID, ROIKIT_BOX_BACKWARD, ALL}};
    for (int i = 0; i < 2 * COUNT(calls); i++) {
        problem problem = problem_of(calls[i / 2].operation, calls[i / 2].pass);
        problem.form.dtype = i % 2 ? ROIKIT_FLOAT16 : ROIKIT_FLOAT32;
        problem.channels = (i + i / 2) % 2 ? 8 : 9;
        problem.boxes = 5;
        set_bins(&problem, 1, 2, 3);
        check_images(problem, calls[i / 2].chosen, 1 + i % 3);
    }
}

static cl_ulong time_of(cl_event event, cl_profiling_info moment) {
    cl_ulong time = 0;
    CHECK(clGetEventProfilingInfo(event, moment, sizeof time, &time, NULL) == CL_SUCCESS);
    return time;
}

static void events_span_the_call(void) {
    for (roikit_pass pass = ROIKIT_FORWARD; pass <= ROIKIT_BACKWARD; pass++) {
        problem problem = problem_of(ALIGN, pass);
        mirror *made = mirror_create(&problem, false);
        cl_event events[2];
        roikit_context context = device_context(0);
        context.events = (void **)events;
        CHECK_OK(call_run(&made->tensors, &context));
        CHECK(clWaitForEvents(1, &events[1]) == CL_SUCCESS);
        CHECK((events[0] == events[1]) == (pass == ROIKIT_FORWARD));
        CHECK(time_of(events[0], CL_PROFILING_COMMAND_START) <
              time_of(events[1], CL_PROFILING_COMMAND_END));
        CHECK(clReleaseEvent(events[0]) == CL_SUCCESS && clReleaseEvent(events[1]) == CL_SUCCESS);
        mirror_destroy(made);
    }
}

static void host_memory(void) {
    roikit_context context = device_context(0);
    context.stream = NULL;
    for (int i = 0; i < ARRANGEMENTS * 3; i++) {
        problem problem = problem_of(ALIGN, i % 3);
        result expected = solve(&problem);
        problem.form.maps = problem.form.patches = problem.form.boxes = i / 3;
        problem.form.at_end = i % 2;
        call *made = call_create(&problem);
        check_close(&problem, call_solve(made, context), expected);
        result_free(expected);
        call_destroy(made);
    }
    static const double rows[][MOST_COLUMNS] = {{0, 1, 1, 3, 3}, {9, 1, 1, 3, 3}};
    problem problem = problem_of(ALIGN, ROIKIT_FORWARD);
    problem.rows = rows[0];
    problem.boxes = COUNT(rows);
    call *made = call_create(&problem);
    CHECK_REFUSED(call_run(made, &context), ROIKIT_BAD_BOX, "row 1");
    CHECK(call_wrote_nothing(made));
    call_destroy(made);
}

static int requests, failing_request, live_buffers;

static cl_mem create_or_fail(cl_context context, cl_mem_flags flags, size_t bytes, void *contents,
                             cl_int *error) {
    if (++requests == failing_request) {
        *error = CL_MEM_OBJECT_ALLOCATION_FAILURE;
        return NULL;
    }
    live_buffers++;
    return clCreateBuffer(context, flags, bytes, contents, error);
}

static cl_int release_and_count(cl_mem buffer) {
    live_buffers--;
    return clReleaseMemObject(buffer);
}

static void each_buffer_fails_in_turn(void) {
    roikit_context context = device_context(0);
    context.stream = NULL;
    problem problem = problem_of(PYRAMID, ROIKIT_BACKWARD);
    call *made = call_create(&problem);
    const rk_opencl_api real = rk_cl;
    rk_cl.clCreateBuffer = create_or_fail;
    rk_cl.clReleaseMemObject = release_and_count;
    /* The maps' gradients, the patches, the boxes, their images and the workspace. */
    for (failing_request = 1; failing_request <= problem.levels + 4; failing_request++) {
        requests = 0;
        CHECK_REFUSED(call_run(made, &context), ROIKIT_NO_MEMORY, "no room");
        CHECK(live_buffers == 0 && call_wrote_nothing(made));
    }
    requests = 0;
    CHECK_OK(call_run(made, &context));
    CHECK(live_buffers == 0);
    rk_cl = real;
    call_destroy(made);
}

static void handles_that_do_not_fit_are_refused(void) {
    problem problem = problem_of(ALIGN, ROIKIT_FORWARD);
    mirror *made = mirror_create(&problem, false);
    roikit_context context = device_context(0);
    roikit_tensor *map = made->tensors.maps;
    const roikit_tensor buffer = *map;
    const int64_t offsets[] = {4, -4, INT64_MAX - 3};
    for (int i = 0; i < COUNT(offsets); i++) {
        map->byte_offset = offsets[i];
        CHECK_REFUSED(call_run(&made->tensors, &context), ROIKIT_BAD_VALUE,
                      "maps: reaches outside");
    }
    *map = buffer;
    map->storage = ROIKIT_IMAGE2D;
    CHECK_REFUSED(call_run(&made->tensors, &context), ROIKIT_BAD_VALUE, "maps: is not an image2d");
    map->data = create_image(CL_FLOAT, 2, 2, NULL);
    CHECK_REFUSED(call_run(&made->tensors, &context), ROIKIT_BAD_VALUE, "maps: the image is 2x2");
    device_free(map->data);
    map->data = create_image(CL_HALF_FLOAT, 200, 200, NULL);
    CHECK_REFUSED(call_run(&made->tensors, &context), ROIKIT_BAD_TYPE, "RGBA image of float");
    device_free(map->data);
    *map = buffer;

    cl_context other = clCreateContext(NULL, 1, &opencl_device, NULL, NULL, NULL);
    context.stream = clCreateCommandQueue(other, opencl_device, 0, NULL);
    CHECK_REFUSED(call_run(&made->tensors, &context), ROIKIT_BAD_VALUE, "in the queue's context");
    clReleaseCommandQueue(context.stream);
    context.stream =
        clCreateCommandQueue(other, opencl_device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
    if (context.stream != NULL) {
        CHECK_REFUSED(call_run(&made->tensors, &context), ROIKIT_BAD_VALUE, "in order");
        clReleaseCommandQueue(context.stream);
    }
    clReleaseContext(other);
    mirror_destroy(made);
}

static void a_forked_child_is_refused(void) {
    problem problem = problem_of(ALIGN, ROIKIT_FORWARD);
    call *made = call_create(&problem);
    roikit_context context = device_context(0);
    context.stream = NULL;
    pid_t child = fork_child();
    if (child == 0) {
        CHECK_REFUSED(call_run(made, &context), ROIKIT_UNAVAILABLE, "fork");
        _exit(0);
    }
    check_child(child);
    call_destroy(made);
}

const test tests[] = {TEST(images),
                      TEST(events_span_the_call),
                      TEST(host_memory),
                      TEST(each_buffer_fails_in_turn),
                      TEST(handles_that_do_not_fit_are_refused),
                      TEST(a_forked_child_is_refused),
                      {0}};
