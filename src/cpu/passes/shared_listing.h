/* Listing the windows or the samples of several boxes at once. Lanes run on from one box into the
 * next, so that no step is taken box by box. */
#ifndef RK_CPU_PASSES_SHARED_LISTING_H
#define RK_CPU_PASSES_SHARED_LISTING_H

#include "cpu/passes/box_lanes.h"
#include "cpu/passes/listing.h"
#include "cpu/passes/window_listing.h"

/* One axis of each box. */
typedef struct {
    rk_real start[BOX_ROOM], step[BOX_ROOM], last[BOX_ROOM];
    rk_lane_int grid[BOX_ROOM], origin[BOX_ROOM], length[BOX_ROOM], size[BOX_ROOM];
} box_axes;

/* In place of the samples of a box that has to go by itself. */
enum { UNSHARED = 1 << 20 };

typedef struct {
    const int *rows;
    box_lanes boxes;
    box_axes axes[2];
    rk_real rotation[4][BOX_ROOM]; /* as in lane_rotations */
    rk_lane_int samples[BOX_ROOM]; /* of each tile */
    /* In the batch: where each box's samples start, and whose each sample is. */
    rk_lane_int first_sample[BOX_ROOM], owner[BATCH_ROOM];
} placed_lanes;

/* `rules` is for one dimension. */
RK_INLINE void place_axes(rk_rules rules, int axis, int bins, placed_lanes *placed) {
    const box_lanes *boxes = &placed->boxes;
    box_axes *axes = &placed->axes[axis];
    for (ptrdiff_t first = 0, count = boxes->count; first < count; first += RK_LANES) {
        RK_FOR_LANES {
            ptrdiff_t i = first + lane;
            rk_axis own = rk_axis_of(rules, line_of(boxes, 2, false, axis, i), RK_X,
                                     boxes->scale[axis][i], (int)boxes->size[axis][i], bins);
            axes->start[i] = own.start;
            axes->step[i] = own.step;
            axes->last[i] = own.last;
            axes->grid[i] = own.grid;
            axes->origin[i] = own.origin;
            axes->length[i] = own.length;
            axes->size[i] = own.size;
        }
    }
}

/* The lanes are vectorised only for the options that are constants here. */
RK_INLINE void place_axes_by(rk_rules rules, int axis, int bins, placed_lanes *placed) {
    rules.ratio[RK_X] = rules.ratio[axis];
    rules.dims = 1;
    rk_rules usual = rules;
    usual.edges = RK_EDGES_MULTIPLIED;
    usual.round_half_up = 0;
    if (rules.sampling == RK_RANGE && rules.edges != RK_EDGES_FREE && !rules.round_half_up) {
        place_axes(usual, axis, bins, placed);
    } else if (rules.sampling == RK_POINT && bins == 1) {
        place_axes(rules, axis, 1, placed);
    } else {
        place_axes(rules, axis, bins, placed);
    }
}

/* As place_box does for one. A tile of `bins` bins may have up to `most` samples. */
RK_INLINE void place_lanes(int form, const rk_job *job, const box_list *list, const int *rows,
                           int count, int bins, int most, placed_lanes *placed) {
    const rk_rules rules = rules_of(form, job);
    box_lanes *boxes = &placed->boxes;
    placed->rows = rows;
    vstore(&boxes->level[count / RK_LANES * RK_LANES], vsplat(0));
    for (ptrdiff_t i = 0; i < count; i++) {
        boxes->image[i] = list->image[rows[i]];
        boxes->level[i] = list->level[rows[i]];
    }
    read_coordinates(form, job, rows, count, boxes);
    check_lanes(form, job, boxes);
    RK_UNROLL for (int axis = RK_X; axis <= RK_Y; axis++) {
        place_axes_by(rules, axis, job->patches.size[axis], placed);
    }
    for (int i = 0; rules.rotated && i < count; i++) {
        rk_box box = {{boxes->at[0][i], boxes->at[1][i], 0, 0, boxes->at[RK_ANGLE][i]}};
        rk_rotation rotation = rk_rotation_of(rules, box, (rk_axis){.scale = boxes->scale[RK_X][i]},
                                              (rk_axis){.scale = boxes->scale[RK_Y][i]});
        placed->rotation[0][i] = rotation.centre.x;
        placed->rotation[1][i] = rotation.centre.y;
        placed->rotation[2][i] = rotation.cosine;
        placed->rotation[3][i] = rotation.sine;
    }
    for (int i = 0; i < count; i += RK_LANES) {
        vreal samples = vreal_of((vint)vload(&placed->axes[RK_X].grid[i])) *
                        vreal_of((vint)vload(&placed->axes[RK_Y].grid[i])) * (rk_real)bins;
        vint can_share = (vint)vload(&boxes->is_sound[i]) &
                         (vint)((vint)vload(&boxes->level[i]) != RK_NO_LEVEL) &
                         (vint)(samples > 0) & (vint)(samples <= (rk_real)most);
        vstore(&placed->samples[i], (vreal)vint_of(vselect(can_share, samples, vsplat(UNSHARED))));
    }
}

/* Up to MOST_BOXES, of one tile each. */
static RK_NOINLINE void place_boxes(const box_list *list, const int *rows, int count,
                                    placed_lanes *placed) {
    const plan *p = list->plan;
    RK_FOR_2D_FORM(p->job->rules, place_lanes, p->job, list, rows, count, (int)volume_of(p->tile),
                   p->has_tables ? p->light_samples : UNSHARED - 1, placed);
}

/* The box of each lane, as a step from that of the first. */
typedef struct {
    ptrdiff_t first;
    vint step;
} lane_owners;

RK_INLINE vreal own_value(const void *array, lane_owners owners) {
    return vpermute((const rk_real *)array + owners.first, owners.step);
}

RK_INLINE lane_axes own_axes(int sampling, const box_axes *axes, lane_owners owners) {
    const vreal unused = {0};
    lane_axes own;
    vstore(own.start, own_value(axes->start, owners));
    vstore(own.step, own_value(axes->step, owners));
    vstore(own.last, sampling == RK_POINT ? own_value(axes->last, owners) : unused);
    vstore(own.grid, sampling == RK_GRID ? own_value(axes->grid, owners) : unused);
    vstore(own.origin, sampling == RK_RANGE ? own_value(axes->origin, owners) : unused);
    vstore(own.length, sampling == RK_RANGE ? own_value(axes->length, owners) : unused);
    return own;
}

/* Bins by their number in a tile. */
RK_INLINE void find_bins(const block *tile, vint number, vint bins[2]) {
    const int columns = length_of(tile->along[RK_X]);
    const vint row = quotients(vreal_of(number), columns);
    bins[RK_X] = number - row * columns + tile->along[RK_X].first;
    bins[RK_Y] = row + tile->along[RK_Y].first;
}

RK_INLINE void list_shared_samples(const rk_rules *rules, const rk_job *job,
                                   const placed_lanes *placed, const block *tile,
                                   sample_batch *restrict batch) {
    for (int first = 0, count = batch->count; first < count; first += RK_LANES) {
        const lane_owners owners = {(ptrdiff_t)placed->owner[first],
                                    (vint)vload(&placed->owner[first]) - placed->owner[first]};
        const lane_axes own[2] = {own_axes(rules->sampling, &placed->axes[RK_X], owners),
                                  own_axes(rules->sampling, &placed->axes[RK_Y], owners)};
        vint number = vlane_numbers() + first - (vint)own_value(placed->first_sample, owners);
        vint k[2] = {{0}, {0}};
        vreal grid = vsplat(1);
        const vreal middle = vreal_of(number) + 0.5f;
        RK_UNROLL for (int i = RK_X; i <= RK_Y; i++) {
            if (rules->sampling == RK_GRID) {
                grid *= vreal_of((vint)vload(own[i].grid));
                vint above = vint_of(middle / grid);
                k[i] = number - above * (vint)vload(own[i].grid);
                number = above;
            }
        }
        vint p[2];
        vreal position[2];
        find_bins(tile, number, p);
        RK_UNROLL for (int i = RK_X; i <= RK_Y; i++) {
            position[i] =
                axis_positions(rules, (rk_axis){.bins = job->patches.size[i]}, &own[i], p[i], k[i]);
        }
        if (rules->rotated) {
            lane_rotations by = {
                {own_value(placed->rotation[0], owners), own_value(placed->rotation[1], owners)},
                own_value(placed->rotation[2], owners),
                own_value(placed->rotation[3], owners)};
            turn_positions(by, &position[RK_X], &position[RK_Y]);
        }
        vstore(&batch->position[RK_X][first], position[RK_X]);
        vstore(&batch->position[RK_Y][first], position[RK_Y]);
        vstore(&batch->share[first], rules->reduce == RK_AVG ? 1 / grid : vsplat(1));
    }
}

/* Where some boxes have `each` items one after the other: the owners of a vector of items from
 * `first`, and their numbers in those boxes. */
RK_INLINE lane_owners owners_of(rk_span some, int each, int first, vint *number) {
    const vint item = vlane_numbers() + first;
    vint box = quotients(vreal_of(item), each);
    *number = item - box * each;
    box = select_int((vint)(box < length_of(some)), box, vsplat_int(length_of(some) - 1));
    return (lane_owners){some.first + (ptrdiff_t)box[0], box - box[0]};
}

/* With only the pixels that lie `within`. */
RK_INLINE void list_shared_windows(const rk_rules *rules, const rk_job *job,
                                   const placed_lanes *placed, rk_span some, const block *tile,
                                   const block *within, window_batch *restrict batch) {
    const int boxes = length_of(some);
    for (int axis = RK_X; axis <= RK_Y; axis++) {
        const rk_axis common = {.size = (int)placed->axes[axis].size[some.first],
                                .bins = job->patches.size[axis]};
        const rk_span bins = tile->along[axis];
        const rk_span pixels = within->along[axis];
        for (int first = 0, count = boxes * length_of(bins); first < count; first += RK_LANES) {
            vint number;
            const lane_axes own = own_axes(RK_RANGE, &placed->axes[axis],
                                           owners_of(some, length_of(bins), first, &number));
            list_lane_ranges(rules, common, &own, number + bins.first, count - first, pixels, first,
                             &batch->ranges[axis]);
        }
    }
    const int columns = length_of(tile->along[RK_X]);
    const int rows = length_of(tile->along[RK_Y]);
    for (ptrdiff_t i = 0; columns * rows > 1 && i < boxes; i++) {
        const int x = (int)i * columns;
        const int y = (int)i * rows;
        list_windows(rk_span_of(x, x + columns), rk_span_of(y, y + rows), i * columns * rows,
                     batch);
    }
    for (int i = 0; columns * rows == 1 && i < boxes; i += RK_LANES) {
        RK_UNROLL for (int axis = RK_X; axis <= RK_Y; axis++) {
            vstore(&batch->list.first[axis][i], vload(&batch->ranges[axis].first[i]));
            vstore(&batch->list.end[axis][i], vload(&batch->ranges[axis].end[i]));
        }
        vstore(&batch->list.weight[i],
               vload(&batch->ranges[RK_X].weight[i]) * vload(&batch->ranges[RK_Y].weight[i]));
    }
}

/* All that a batch needs of some boxes, but for where their bins have their values. A sample list
 * has its count already. */
RK_INLINE void list_shared_bins(int form, const rk_job *job, const placed_lanes *placed,
                                rk_span some, const block *tile, const block *within,
                                bin_list *restrict bins, window_batch *restrict windows,
                                sample_batch *restrict samples) {
    const rk_rules rules = rules_of(form, job);
    const int in_tile = (int)block_volume(tile);
    const int count = bins->count = length_of(some) * in_tile;
    for (int first = 0; first < count; first += RK_LANES) {
        vint number;
        const lane_owners owners = owners_of(some, in_tile, first, &number);
        vstore(&bins->image[first], own_value(placed->boxes.image, owners));
        vstore(&bins->in_set[first], (vreal)number);
        if (form != RK_RANGE) {
            vint per_bin = (vint)own_value(placed->axes[RK_X].grid, owners) *
                           (vint)own_value(placed->axes[RK_Y].grid, owners);
            vstore(&samples->list.first[first + 1],
                   (vreal)((vint)own_value(placed->first_sample, owners) + (number + 1) * per_bin));
        }
    }
    if (form == RK_RANGE) {
        list_shared_windows(&rules, job, placed, some, tile, within, windows);
    } else {
        list_shared_samples(&rules, job, placed, tile, samples);
    }
}

#endif
