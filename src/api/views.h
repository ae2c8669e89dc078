/* One tensor as the view or list that back ends read. The tensor has passed rk_add_tensor. */
#ifndef RK_API_VIEWS_H
#define RK_API_VIEWS_H

#include "core/job.h"

/* Maps or patches with `dims` spatial axes. Every lane counts as a channel. */
bool rk_read_view(const roikit_tensor *tensor, const char *name, roikit_layout layout, int dims,
                  rk_view *view, roikit_status *status);

/* A table of `rows` rows and either `columns` columns or one more. Padded blocks are taken to hold
 * `packed_columns`. */
bool rk_read_list(const roikit_tensor *tensor, const char *name, roikit_layout layout, int columns,
                  int packed_columns, rk_list *list, int *rows, roikit_status *status);

#endif
