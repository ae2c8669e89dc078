/* The pages of a new result, which can cost more than computing it. */
#ifndef ROIKIT_PYTHON_PAGES_H
#define ROIKIT_PYTHON_PAGES_H

#include <roikit.h>

enum { HUGE_PAGE = 2 << 20 };

/* Asks for huge pages under a large, dense tensor in host memory and, if the context brings its own
 * threads, has those fault them in. It only saves time, so it cannot fail. */
void fetch_pages(const roikit_tensor *tensor, int64_t bytes, const roikit_context *context);

#endif
