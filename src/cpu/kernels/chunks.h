/* A pixel's channels in any layout, a few vectors at a time. The window and sample-list kernels
 * finish a bin in one pass, so they can read them wherever they lie. */
#ifndef RK_CPU_KERNELS_CHUNKS_H
#define RK_CPU_KERNELS_CHUNKS_H

#include "cpu/kernels/background.h"

typedef struct {
    pixels at;
    bool is_in_slab;
    quantization quant;
    int count;
    const ptrdiff_t *offset; /* of each channel, in bytes; NULL if they are contiguous */
    int run;                 /* so many at a time are contiguous: a power of 2, up to RK_LANES */
    /* Position-sensitive: what each bin along x adds to the pixels' address, and to `offset`. */
    ptrdiff_t bin_step, offset_step;
    int first_bin; /* of those that a kernel is given */
} channels;

/* Rows of bins, each with a real or an index for every channel. */
typedef struct {
    char *data;
    int columns, rows;
    ptrdiff_t x_step, y_step, channel_step; /* bytes */
    bool streams;
    bool converts; /* it has the maps' type, not rk_real */
} bin_grid;

RK_INLINE char *bin_at(const bin_grid *bins, int x, int y) {
    return bins->data + x * bins->x_step + y * bins->y_step;
}

enum { GATHERED_LANES = 16 / sizeof(rk_real) };

/* Whole vectors, or a part of one, or a few channels that lie apart. A kernel gets all but `first`,
 * `lanes` and the addresses as constants. */
typedef struct {
    roikit_dtype dtype;
    int vectors;
    bool is_gathered;
    int first, lanes;
    quantization quant;
    const char *data[GATHERED_LANES];
} chunk;

/* The channels of one bin. */
typedef struct {
    roikit_dtype dtype;
    quantization quant;
    int count, contiguous, run; /* `contiguous` is all of them, or 0 */
    const char *data;
    const ptrdiff_t *offset;
    int done; /* channels that need no chunk */
} bin_channels;

RK_INLINE bool is_gathered(const channels *from) {
    return from->offset != NULL && from->run < GATHERED_LANES && from->count > from->run;
}

/* So few that a channel at a time is the fastest. */
RK_INLINE bool is_single(roikit_dtype dtype, const channels *from) {
    return dtype == RK_REAL_DTYPE && from->count <= 1 + (from->offset != NULL);
}

RK_INLINE bin_channels channels_of_bin(roikit_dtype dtype, const channels *from, int bin) {
    int x = from->first_bin + bin;
    return (bin_channels){dtype,
                          from->quant,
                          from->count,
                          from->offset == NULL ? from->count : 0,
                          from->run,
                          from->at.data + x * from->bin_step,
                          from->offset != NULL ? from->offset + x * from->offset_step : NULL,
                          0};
}

RK_INLINE chunk vector_chunk(bin_channels from, int first, int vectors, int lanes) {
    ptrdiff_t offset = vectors == 1 && from.offset != NULL
                           ? from.offset[first]
                           : (ptrdiff_t)first * rk_dtype_size(from.dtype);
    return (chunk){from.dtype, vectors, false, first, lanes, from.quant, {from.data + offset}};
}

/* The last overlaps the one before if it can, which is faster than a part of a vector. */
RK_INLINE chunk next_vector(bin_channels from, int first) {
    first = from.contiguous >= RK_LANES ? rk_min(first, from.count - RK_LANES) : first;
    return vector_chunk(from, first, 1, rk_min(from.run, from.count - first));
}

/* The last channel repeats. */
RK_INLINE chunk gathered_chunk(bin_channels from, int first) {
    chunk part = {from.dtype, 1,  true, first, rk_min(GATHERED_LANES, from.count - first),
                  from.quant, {0}};
    RK_UNROLL for (int i = 0; i < GATHERED_LANES; i++) {
        part.data[i] = from.data + from.offset[first + rk_min(i, part.lanes - 1)];
    }
    return part;
}

enum { GATHERING = 0, SINGLY = -1 };

/* Calls an inline function with each chunk of a bin's channels, its first argument. Chunks have
 * `widest` vectors where they can, unless that is one of the two ways above. */
#define RK_FOR_CHUNKS(widest, from, function, ...)                                                 \
    do {                                                                                           \
        int c_ = (from).done;                                                                      \
        for (; (widest) == GATHERING && c_ < (from).count; c_ += GATHERED_LANES) {                 \
            function(gathered_chunk(from, c_), __VA_ARGS__);                                       \
        }                                                                                          \
        for (; (widest) == SINGLY && c_ < (from).count; c_++) {                                    \
            function(vector_chunk(from, c_, 1, 1), __VA_ARGS__);                                   \
        }                                                                                          \
        for (; (widest) > 1 && c_ + (widest)*RK_LANES <= (from).contiguous;                        \
             c_ += (widest)*RK_LANES) {                                                            \
            function(vector_chunk(from, c_, widest, RK_LANES), __VA_ARGS__);                       \
        }                                                                                          \
        for (; (widest) > 0 && c_ < (from).count; c_ += (from).run) {                              \
            function(next_vector(from, c_), __VA_ARGS__);                                          \
        }                                                                                          \
    } while (0)

typedef uint16_t vhalves __attribute__((vector_size(RK_VECTOR_BYTES)));
typedef uint8_t vbytes __attribute__((vector_size(RK_VECTOR_BYTES)));

RK_INLINE vreal gather_chunk(chunk part, ptrdiff_t offset) {
    const char *const *at = part.data;
#if defined(RK_FLOAT64)
    return (vreal){*(const double *)(at[0] + offset), *(const double *)(at[1] + offset)};
#else
    vreal raw;
    if (rk_dtype_size(part.dtype) == 4) {
        raw = (vreal){*(const float *)(at[0] + offset), *(const float *)(at[1] + offset),
                      *(const float *)(at[2] + offset), *(const float *)(at[3] + offset)};
    } else if (rk_dtype_size(part.dtype) == 2) {
        raw = (vreal)(vhalves){
            *(const uint16_t *)(at[0] + offset), *(const uint16_t *)(at[1] + offset),
            *(const uint16_t *)(at[2] + offset), *(const uint16_t *)(at[3] + offset)};
    } else {
        raw = (vreal)(vbytes){(uint8_t)at[0][offset], (uint8_t)at[1][offset],
                              (uint8_t)at[2][offset], (uint8_t)at[3][offset]};
    }
    return load_vector(part.dtype, &raw, part.quant);
#endif
}

/* Vector v of the pixel at `offset`. Lanes past the channels are finite, or repeat one. */
RK_INLINE vreal load_chunk(chunk part, ptrdiff_t offset, ptrdiff_t v) {
    if (part.is_gathered) {
        return gather_chunk(part, offset);
    }
    return load_lanes(part.dtype, part.data[0] + offset + v * RK_LANES * rk_dtype_size(part.dtype),
                      part.lanes, part.quant);
}

RK_INLINE void store_chunk(chunk part, const vreal *value, const bin_grid *to, char *bin) {
    rk_real *reals = (rk_real *)bin + part.first;
    if (part.dtype != RK_REAL_DTYPE && to->converts) {
        RK_UNROLL for (ptrdiff_t v = 0; v < part.vectors; v++) {
            store_lanes(part.dtype, bin + (part.first + v * RK_LANES) * rk_dtype_size(part.dtype),
                        value[v], part.lanes, part.quant);
        }
    } else if (part.vectors == 1 && to->channel_step != sizeof(rk_real)) {
        rk_real lanes[RK_LANES];
        vstore(lanes, value[0]);
        for (int i = 0; i < part.lanes; i++) {
            memcpy(bin + (part.first + i) * to->channel_step, &lanes[i], sizeof *lanes);
        }
    } else if (to->streams &&
               (part.vectors > 1 || (part.lanes == RK_LANES && part.first % RK_LANES == 0))) {
        RK_UNROLL for (ptrdiff_t v = 0; v < part.vectors; v++) {
            vstream(reals + v * RK_LANES, value[v]);
        }
    } else {
        RK_UNROLL for (ptrdiff_t v = 0; v < part.vectors; v++) {
            store_reals(reals + v * RK_LANES, value[v], part.lanes);
        }
    }
}

/* The lanes in which `value` replaces `best`: it is greater, or the first that is not NaN. */
RK_INLINE vint beats(vreal value, vreal best) {
    return ~(vint)(value <= best) & (vint)(value == value); // NOLINT(misc-redundant-expression)
}

/* Carries on a maximum, and the number of the first value that has it. */
RK_INLINE void challenge(bool is_quick, vreal value, vint number, vreal *best, vreal *winner) {
    vint wins = is_quick ? (vint)(value > *best) : beats(value, *best);
    *best = is_quick ? vmax(value, *best) : vselect(wins, value, *best);
    *winner = vselect(wins, (vreal)number, *winner);
}

/* The quick way to a maximum starts from -infinity, and is right unless some lane ends there too.
 * That leaves its mark on the sum of all results. */
RK_INLINE void add_to_check(int vectors, const vreal *value, vreal *check) {
    vreal sum[2] = {value[0], value[vectors > 1]};
    RK_UNROLL for (int v = 2; v < vectors; v++) { sum[v % 2] += value[v]; }
    *check += vectors > 1 ? sum[0] + sum[1] : sum[0];
}

RK_INLINE bool passes_check(vreal check) { return !vany(~(vint)(check > -INFINITY)); }

#endif
