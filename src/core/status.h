/* Failing with a message. */
#ifndef RK_CORE_STATUS_H
#define RK_CORE_STATUS_H

#include <stdbool.h>

#include "roikit.h"

static inline roikit_status rk_success(void) { return (roikit_status){ROIKIT_OK, -1, ""}; }

__attribute__((cold, format(printf, 3, 4))) roikit_status *
rk_report(roikit_status *status, roikit_code code, const char *format, ...);

static inline bool rk_as_false(const roikit_status *reported) {
    (void)reported;
    return false;
}

/* Sets the code and the message, and gives false so that a check can return it. A macro lets
 * compilers and analysers see that value, which a variadic function would hide. */
#define rk_fail(status, ...) rk_as_false(rk_report(status, __VA_ARGS__))

#endif
