/* The size of a GPU's workspace, which follows from shapes alone and so needs no device. */
#include "shapes.h"
#include "support/check.h"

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

static const roikit_backend backends[] = {BACKENDS};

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
