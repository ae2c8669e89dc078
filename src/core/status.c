#include "core/status.h"

#include <stdarg.h>
#include <stdio.h>

roikit_status *rk_report(roikit_status *status, roikit_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    status->code = code;
    (void)vsnprintf(status->message, sizeof status->message, format, arguments);
    va_end(arguments);
    return status;
}
