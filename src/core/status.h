/* Failing with a message. */
#ifndef RK_CORE_STATUS_H
#define RK_CORE_STATUS_H

#include <stdbool.h>

#include "roikit.h"

static inline roikit_status rk_success(void) { return (roikit_status){ROIKIT_OK, -1, ""}; }

/* Sets the code and the message. Returns false, so that a check can return it. */
__attribute__((cold, format(printf, 3, 4))) bool rk_fail(roikit_status *status, roikit_code code,
                                                         const char *format, ...);

#endif
