/* Pools one box of an 8x8 map into 2x2 bins. */
#include <roikit.h>
#include <stdio.h>

int main(void) {
    float pixels[8][8];
    for (int y = 0; y < 8; y++) {
        for (int x = 0; x < 8; x++) {
            pixels[y][x] = (float)(10 * y + x);
        }
    }
    float box[5] = {0, 4, 4, 12, 12}; /* image, x1, y1, x2, y2 */
    float bins[4];
    roikit_tensor map = roikit_dense(pixels, ROIKIT_FLOAT32, 4, (int64_t[]){1, 1, 8, 8});
    roikit_tensor boxes = roikit_dense(box, ROIKIT_FLOAT32, 2, (int64_t[]){1, 5});
    roikit_tensor patches = roikit_dense(bins, ROIKIT_FLOAT32, 4, (int64_t[]){1, 1, 2, 2});
    roikit_operands operands = {sizeof operands, .levels = 1, .maps = &map, .boxes = &boxes,
                                .patches = &patches};

    roikit_align_params align;
    roikit_status status = roikit_init(&align.op, sizeof align, ROIKIT_ROI_ALIGN,
                                       ROIKIT_TORCHVISION, ROIKIT_AVG, ROIKIT_SHIFT_AFTER_SCALE);
    if (status.code == ROIKIT_OK) {
        align.pyramid.scale[0] = 0.25; /* the map is a quarter of the image's size */
        status = roikit_run(ROIKIT_FORWARD, &align.op, &operands, NULL);
    }
    if (status.code != ROIKIT_OK) {
        (void)fprintf(stderr, "%s\n", status.message);
        return 1;
    }
    printf("%g %g %g %g\n", bins[0], bins[1], bins[2], bins[3]); /* 11 12 21 22 */
}
