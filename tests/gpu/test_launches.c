/* The planner keeps within the limits of any device, at sizes that no test could run. This program
 * stands in for both back ends, and plans a call when it is asked for the workspace's size. */
#include "core/backend.h"
#include "gpu/queue.h"
#include "shapes.h"
#include "support/check.h"

static rk_queue device;
static int most_threads, launches;

static bool load(rk_queue *queue, rk_launch *launch, roikit_status *status) {
    (void)queue;
    (void)status;
    launch->threads = most_threads;
    return true;
}

static bool check_launch(rk_queue *queue, const rk_launch *launch, roikit_status *status) {
    (void)status;
    CHECK_THAT(launch->shared_bytes > 0 && launch->shared_bytes <= queue->shared_bytes,
               "%s takes %d bytes of %d", rk_kernels[launch->kernel].body, launch->shared_bytes,
               queue->shared_bytes);
    CHECK(launch->threads >= RK_LEAST_THREADS && launch->threads <= most_threads);
    CHECK(launch->blocks > 0 && launch->blocks <= queue->most_blocks);
    launches++;
    return true;
}

static bool plan(const rk_job *job, const roikit_context *context, size_t *bytes,
                 roikit_status *status) {
    (void)context;
    *bytes = rk_gpu_workspace_size(job);
    return rk_gpu_run(job, &device, status);
}

const rk_backend rk_cuda_backend = {.workspace_size = plan};
const rk_backend rk_opencl_backend = {.workspace_size = plan};

static void every_launch_fits_the_device(void) {
    for (int seed = 0; seed < rounds(60000); seed++) {
        problem problem = large_problem((uint64_t)seed);
        uint64_t state = (uint64_t)seed << 32;
        if (seed % 2 && !is_position_sensitive(&problem)) {
            set_bins(&problem, 2, random_size(&state, 300), random_size(&state, 1024));
            problem.boxes = random_size(&state, 100000);
        }
        most_threads = RK_MAX_THREADS >> (random_size(&state, 6) - 1);
        device = (rk_queue){.load = load,
                            .launch = check_launch,
                            .slots = random_between(&state, 2, RK_SLOTS),
                            .shared_bytes = random_between(&state, 0, 1)
                                                ? RK_MOST_SHARED_BYTES
                                                : RK_LEAST_SHARED_BYTES - RK_DRIVER_BYTES,
                            .processors = random_size(&state, 200),
                            .most_blocks = INT32_MAX,
                            .is_cpu = random_between(&state, 0, 3) == 0};
        tensors made = tensors_of(&problem, 0);
        int earlier = launches;
        workspace_of(&problem, &made, (roikit_backend[]){BACKENDS}[0]);
        CHECK(launches > earlier);
    }
}

const test tests[] = {TEST(every_launch_fits_the_device), {0}};
