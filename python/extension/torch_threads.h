/* PyTorch's threads, borrowed without linking against it. */
#ifndef ROIKIT_PYTHON_TORCH_THREADS_H
#define ROIKIT_PYTHON_TORCH_THREADS_H

#include <roikit.h>

/* NULL before PyTorch 2.10, and while its threads stall. Call it with Python's lock held, once
 * torch is imported. */
roikit_parallel_for torch_threads(void);

#endif
