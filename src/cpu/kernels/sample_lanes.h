/* Samples in 2D of very few channels: each lane takes a sample, and gathers its taps. The bits are
 * the same as with a channel in each lane. */
#ifndef RK_CPU_KERNELS_SAMPLE_LANES_H
#define RK_CPU_KERNELS_SAMPLE_LANES_H

#include "cpu/kernels/sample_spread.h"

/* In cycles, roughly. */
RK_INLINE bool samples_suit_lanes(const channels *from, int count, int samples, int bins) {
    bool is_real = from->at.dtype == RK_REAL_DTYPE;
    int by_channels = count == 1 || !is_gathered(from) ? (is_real ? 10 : 16) : 17;
    return (from->is_in_slab || from->is_compact) && from->offset_step == 0 &&
           count <= GATHERED_LANES &&
           count * ((is_real ? 6 : 9) * samples + 3 * bins) < by_channels * samples + 13 * bins;
}

/* One channel of every sample, and under RK_TAP_MAX the tap that has it. */
typedef struct {
    rk_real value[BATCH];
    rk_lane_int tap[BATCH];
} sample_values;

/* A sample in each lane. Only RK_TAP_MAX has a winner. */
RK_INLINE vreal gather_sample(int taps, int reduce, roikit_dtype dtype, const char *data,
                              quantization quant, const vreal *weight, const vint *offset,
                              vreal *winner) {
    vreal value = vsplat(-INFINITY);
    *winner = vsplat(0);
    RK_UNROLL for (int tap = 0; tap < taps; tap++) {
        vreal pixel = gather_elements(dtype, data, offset[tap], quant);
        if (reduce == RK_TAP_MAX) {
            challenge(true, weight[tap] * pixel, vsplat_int(tap), &value, winner);
        } else {
            value = tap == 0 ? weight[tap] * pixel : vfma(weight[tap], pixel, value);
        }
    }
    return value;
}

RK_INLINE void gather_samples_of(int taps, int reduce, roikit_dtype dtype, const char *data,
                                 quantization quant, const sample_list *restrict list,
                                 const rk_lane_int *bin_offset, int count,
                                 sample_values *restrict found) {
    for (int s = 0; s < count; s += RK_LANES) {
        const vint is_on_map = (vint)vload(&list->is_on_map[s]);
        const vint base = (vint)vload(&bin_offset[s]) & is_on_map;
        vreal weight[4];
        vint offset[4];
        RK_UNROLL for (int tap = 0; tap < taps; tap++) {
            weight[tap] = vload(&list->weight[tap][s]);
            offset[tap] = base + (vint)vload(&list->lane_offset[tap][s]);
        }
        vreal winner;
        vreal value = gather_sample(taps, reduce, dtype, data, quant, weight, offset, &winner);
        vstore(&found->value[s], masked(is_on_map, value));
        vstore(&found->tap[s], masked(is_on_map, winner));
    }
}

RK_INLINE void gather_samples_as(roikit_dtype dtype, const char *data, quantization quant,
                                 const sample_list *list, const rk_lane_int *bin_offset, int count,
                                 sample_values *found) {
    if (list->reduce == RK_TAP_MAX) {
        gather_samples_of(4, RK_TAP_MAX, dtype, data, quant, list, bin_offset, count, found);
    } else if (list->taps == 4) {
        gather_samples_of(4, RK_AVG, dtype, data, quant, list, bin_offset, count, found);
    } else {
        gather_samples_of(1, RK_AVG, dtype, data, quant, list, bin_offset, count, found);
    }
}

/* One channel. Gives the sum of the results. */
RK_INLINE rk_real reduce_values(bool has_one_each, bool is_sum, bool needs_results,
                                bool needs_winners, const sample_list *list,
                                const sample_values *found, const bin_list *bins,
                                ptrdiff_t channel) {
    const bool has_zero = list->reduce == RK_MAX_AND_ZERO;
    const rk_real start = is_sum || has_zero ? 0 : -INFINITY;
    const ptrdiff_t offset = channel * bins->values.channel_step;
    rk_real total = 0;
    ptrdiff_t s = 0;
    for (ptrdiff_t i = 0, count = bins->count; i < count; i++) {
        const ptrdiff_t first = s;
        const ptrdiff_t end = has_one_each ? s + 1 : (ptrdiff_t)list->first[i + 1];
        ptrdiff_t best = -1;
        rk_real result = start;
        do {
            best = found->value[s] > result ? s : best;
            result = is_sum ? result + found->value[s] : rk_max_real(found->value[s], result);
        } while (++s < end);
        total += is_sum ? 0 : result;
        if (needs_results) {
            *(rk_real *)(bins->value[i] + offset) = result;
        }
        if (needs_winners) {
            rk_lane_int winner =
                best < 0 ? NO_WINNER : (rk_lane_int)(best - first) * MOST_TAPS + found->tap[best];
            memcpy(bins->index[i] + channel * sizeof winner, &winner, sizeof winner);
        }
    }
    return total;
}

/* Gives each sample its bin's offset, and 0 to a vector past the last. */
RK_INLINE void spread_bin_offsets(const channels *from, const sample_list *list,
                                  const bin_list *bins, rk_lane_int *offsets) {
    const bool can_differ = (from->image_step | from->bin_step) != 0;
    for (int first = 0, end = 0; first < bins->count; first = end) {
        end = can_differ ? first + 1 : bins->count;
        while (end < bins->count && bins->offset[end] == bins->offset[first]) {
            end++;
        }
        for (rk_lane_int s = list->first[first]; s < list->first[end]; s += RK_LANES) {
            vstore(&offsets[s], (vreal)vsplat_int((rk_lane_int)bins->offset[first]));
        }
    }
    vstore(&offsets[list->first[bins->count]], vsplat(0));
}

/* Calls an inline function with a truth value as a constant, its first argument. */
#define RK_FOR_BOOL(value, function, ...)                                                          \
    ((value) ? function(true, __VA_ARGS__) : function(false, __VA_ARGS__))

/* As reduce_samples or, given winners to find, find_winners. False if a maximum may be wrong. */
static RK_NOINLINE bool reduce_by_samples(const channels *from, int count, const sample_list *list,
                                          const bin_list *bins, bool needs_results,
                                          bool needs_winners) {
    const int samples = (int)list->first[bins->count];
    rk_lane_int bin_offset[BATCH_ROOM];
    spread_bin_offsets(from, list, bins, bin_offset);
    rk_real total = 0;
    for (ptrdiff_t c = 0; c < count; c++) {
        sample_values found;
        RK_FOR_DTYPE(from->at.dtype, gather_samples_as, first_of_channel(from, c), from->quant,
                     list, bin_offset, samples, &found);
        if (list->reduce == RK_AVG) {
            RK_FOR_BOOL(samples == bins->count, reduce_values, true, true, false, list, &found,
                        bins, c);
        } else if (needs_winners) {
            total += reduce_values(false, false, needs_results, true, list, &found, bins, c);
        } else {
            total += RK_FOR_BOOL(samples == bins->count, reduce_values, false, true, false, list,
                                 &found, bins, c);
        }
    }
    return total > -INFINITY;
}

#endif
