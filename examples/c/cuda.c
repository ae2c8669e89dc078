/* Pools one box of an 8x8 map into 2x2 bins, on a CUDA stream. */
#include <cuda_runtime_api.h>
#include <roikit.h>
#include <stdio.h>

typedef struct {
    float pixels[8][8], box[5], bins[4];
} data;

int main(void) {
    data host = {.box = {0, 1, 1, 3, 3}}; /* image, x1, y1, x2, y2 */
    for (int y = 0; y < 8; y++) {
        for (int x = 0; x < 8; x++) {
            host.pixels[y][x] = (float)(10 * y + x);
        }
    }
    data *device = NULL;
    cudaStream_t stream = NULL;
    if (cudaStreamCreate(&stream) || cudaMalloc((void **)&device, sizeof host)) {
        (void)fprintf(stderr, "no CUDA device\n");
        return 1;
    }
    cudaMemcpyAsync(device, &host, sizeof host, cudaMemcpyHostToDevice, stream);

    roikit_tensor map = roikit_dense(device->pixels, ROIKIT_FLOAT32, 4, (int64_t[]){1, 1, 8, 8});
    roikit_tensor boxes = roikit_dense(device->box, ROIKIT_FLOAT32, 2, (int64_t[]){1, 5});
    roikit_tensor patches = roikit_dense(device->bins, ROIKIT_FLOAT32, 4, (int64_t[]){1, 1, 2, 2});
    roikit_operands operands = {sizeof operands, .levels = 1, .maps = &map, .boxes = &boxes,
                                .patches = &patches};
    roikit_context context = {sizeof context, ROIKIT_CUDA, .device = 0, .stream = stream};
    roikit_align_params align;
    roikit_init(&align.op, sizeof align, ROIKIT_ROI_ALIGN, ROIKIT_TORCHVISION, ROIKIT_AVG,
                ROIKIT_SHIFT_AFTER_SCALE);
    roikit_status status = roikit_run(ROIKIT_FORWARD, &align.op, &operands, &context);
    if (status.code != ROIKIT_OK) {
        (void)fprintf(stderr, "%s\n", status.message);
        return 1;
    }

    /* The call was only queued; the copy comes after it on the stream. */
    cudaMemcpyAsync(host.bins, device->bins, sizeof host.bins, cudaMemcpyDeviceToHost, stream);
    cudaStreamSynchronize(stream);
    printf("%g %g %g %g\n", host.bins[0], host.bins[1], host.bins[2],
           host.bins[3]); /* 11 12 21 22 */
    cudaFree(device);
    cudaStreamDestroy(stream);
}
