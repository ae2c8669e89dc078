#include "element.h"

#include <math.h>

int element_size(roikit_dtype dtype) {
    switch (dtype) {
    case ROIKIT_UINT8:
    case ROIKIT_INT8:
        return 1;
    case ROIKIT_FLOAT16:
    case ROIKIT_BFLOAT16:
        return 2;
    case ROIKIT_FLOAT64:
    case ROIKIT_INT64:
        return 8;
    default:
        return 4;
    }
}

static int fraction_bits(roikit_dtype dtype) { return dtype == ROIKIT_FLOAT16 ? 10 : 7; }

static double widen(unsigned bits, int places) {
    int top = 0x7fff >> places;
    int exponent = (int)(bits & 0x7fff) >> places;
    int fraction = (int)bits & ((1 << places) - 1);
    double size = exponent == 0 ? ldexp(fraction, 1 - top / 2 - places)
                                : ldexp(fraction + (1 << places), exponent - top / 2 - places);
    if (exponent == top) {
        size = fraction == 0 ? INFINITY : NAN;
    }
    return bits & 0x8000 ? -size : size;
}

static uint16_t narrow(double value, int places) {
    int top = 0x7fff >> places;
    double bits = isnan(value) ? 0x7fff : top << places;
    if (isfinite(value)) {
        int exponent = (int)fmax(logb(value) + (top >> 1), 1);
        double steps = rint(ldexp(fabs(value), top / 2 + places - exponent));
        bits = fmin(((exponent - 1) << places) + steps, bits);
    }
    return (uint16_t)((signbit(value) ? 0x8000 : 0) + (int)bits);
}

double element_load(roikit_dtype dtype, const void *element) {
    switch (dtype) {
    case ROIKIT_FLOAT32:
        return *(const float *)element;
    case ROIKIT_FLOAT64:
        return *(const double *)element;
    case ROIKIT_UINT8:
        return *(const uint8_t *)element;
    case ROIKIT_INT8:
        return *(const int8_t *)element;
    case ROIKIT_INT32:
        return *(const int32_t *)element;
    case ROIKIT_INT64:
        return (double)*(const int64_t *)element;
    default:
        return widen(*(const uint16_t *)element, fraction_bits(dtype));
    }
}

void element_store(roikit_dtype dtype, void *element, double value) {
    switch (dtype) {
    case ROIKIT_FLOAT32:
        *(float *)element = (float)value;
        break;
    case ROIKIT_FLOAT64:
        *(double *)element = value;
        break;
    case ROIKIT_UINT8:
    case ROIKIT_INT8:
        *(uint8_t *)element = (uint8_t)lrint(value);
        break;
    case ROIKIT_INT32:
        *(int32_t *)element = (int32_t)lrint(value);
        break;
    case ROIKIT_INT64:
        *(int64_t *)element = llrint(value);
        break;
    default:
        *(uint16_t *)element = narrow(value, fraction_bits(dtype));
    }
}
