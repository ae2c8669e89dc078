/* Elements of every type as doubles, by plain arithmetic that shares nothing with the library. */
#ifndef TESTS_ELEMENT_H
#define TESTS_ELEMENT_H

#include "roikit.h"

int element_size(roikit_dtype dtype);
double element_load(roikit_dtype dtype, const void *element);
/* Rounds to the nearest. An integer type must be able to hold the value. */
void element_store(roikit_dtype dtype, void *element, double value);

#endif
