/* A pixel's channels in any layout, a few vectors at a time. The window and sample-list kernels
 * finish a bin in one pass, so they can read them wherever they lie. */
#ifndef RK_CPU_KERNELS_CHUNKS_H
#define RK_CPU_KERNELS_CHUNKS_H

#include "cpu/kernels/background.h"
#include "cpu/kernels/bins.h"
#include "cpu/kernels/maxima.h"

enum { GATHERED_LANES = RK_LANES == 2 ? 2 : 4 };

/* Whole vectors, or a part of one, or a few channels that lie apart. A kernel gets all but `first`,
 * `lanes` and the addresses as constants. */
typedef struct {
    roikit_dtype dtype;
    int vectors;
    bool is_gathered;
    int first, lanes;
    int apart; /* channels from one vector to the next: fewer than RK_LANES if they overlap */
    quantization quant;
    const char *data[4];
    int pointers; /* in use: one for each gathered channel or each vector in a block, or else one */
} chunk;

/* The channels of some bins. */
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

/* A chunk goes through all the bins, unless they are better done one by one: memory takes wide
 * pixels and streamed results fastest from end to end. */
RK_INLINE int bins_at_once(const channels *from, const bin_list *bins) {
    bool is_wide = !from->is_in_slab && from->offset == NULL &&
                   from->count * (int)sizeof(rk_real) >= WIDE_PIXEL_BYTES;
    bool is_one_chunk = from->count <= 4 * RK_LANES && from->count != 3 * RK_LANES;
    return is_wide || from->offset_step != 0 || (bins->values.streams && !is_one_chunk) ? 1 : BATCH;
}

/* Those of the bins from `first` that go at once. */
RK_INLINE bin_channels channels_of_bins(roikit_dtype dtype, const channels *from,
                                        const bin_list *bins, int first) {
    return (bin_channels){
        dtype,
        from->quant,
        from->count,
        from->offset == NULL ? from->count : 0,
        from->run,
        from->at.data,
        from->offset != NULL ? from->offset + bins->in_set[first] * from->offset_step : NULL,
        0};
}

RK_INLINE chunk moved_chunk(chunk part, ptrdiff_t offset) {
    RK_UNROLL for (int i = 0; i < part.pointers; i++) { part.data[i] += offset; }
    return part;
}

RK_INLINE chunk vector_chunk(bin_channels from, int first, int vectors, int lanes) {
    ptrdiff_t offset = vectors == 1 && from.offset != NULL
                           ? from.offset[first]
                           : (ptrdiff_t)first * rk_dtype_size(from.dtype);
    return (chunk){.dtype = from.dtype,
                   .vectors = vectors,
                   .first = first,
                   .lanes = lanes,
                   .apart = RK_LANES,
                   .quant = from.quant,
                   .data = {from.data + offset},
                   .pointers = 1};
}

/* The last overlaps the one before if it can, which is faster than a part of a vector. */
RK_INLINE chunk whole_vector(bin_channels from, int first) {
    return vector_chunk(from, rk_min(first, from.count - RK_LANES), 1, RK_LANES);
}

RK_INLINE chunk next_vector(bin_channels from, int first) {
    return vector_chunk(from, first, 1, rk_min(from.run, from.count - first));
}

/* Needs more than one vector of contiguous channels from `first`. */
RK_INLINE chunk two_vectors(bin_channels from, int first) {
    chunk part = vector_chunk(from, first, 2, RK_LANES);
    part.apart = rk_min(RK_LANES, from.count - first - RK_LANES);
    return part;
}

/* Four vectors of a layout whose blocks hold whole ones. */
RK_INLINE chunk block_chunk(bin_channels from, int first) {
    chunk part = vector_chunk(from, 0, 4, RK_LANES);
    part.first = first;
    part.pointers = 4;
    RK_UNROLL for (int v = 0; v < 4; v++) {
        part.data[v] = from.data + from.offset[first + v * RK_LANES];
    }
    return part;
}

RK_INLINE bool has_block_chunks(bin_channels from) {
    return from.dtype == RK_REAL_DTYPE && from.offset != NULL && from.run == RK_LANES;
}

/* The last channel repeats. */
RK_INLINE chunk gathered_chunk(bin_channels from, int first) {
    chunk part = vector_chunk(from, first, 1, rk_min(GATHERED_LANES, from.count - first));
    part.is_gathered = true;
    part.pointers = GATHERED_LANES;
    RK_UNROLL for (int i = 0; i < GATHERED_LANES; i++) {
        part.data[i] = from.data + from.offset[first + rk_min(i, part.lanes - 1)];
    }
    return part;
}

enum { GATHERING = 0, SINGLY = -1 };

/* Calls an inline function with each chunk of some bins' channels, its first argument. Chunks have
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
        for (; (widest) == 4 && has_block_chunks(from) && c_ + 4 * RK_LANES <= (from).count;       \
             c_ += 4 * RK_LANES) {                                                                 \
            function(block_chunk(from, c_), __VA_ARGS__);                                          \
        }                                                                                          \
        for (; (widest) > 1 && c_ + (widest)*RK_LANES <= (from).contiguous;                        \
             c_ += (widest)*RK_LANES) {                                                            \
            function(vector_chunk(from, c_, widest, RK_LANES), __VA_ARGS__);                       \
        }                                                                                          \
        for (; (widest) > 1 && c_ + RK_LANES < (from).contiguous; c_ += 2 * RK_LANES) {            \
            function(two_vectors(from, c_), __VA_ARGS__);                                          \
        }                                                                                          \
        for (; (widest) > 1 && (from).contiguous >= RK_LANES && c_ < (from).count;                 \
             c_ += RK_LANES) {                                                                     \
            function(whole_vector(from, c_), __VA_ARGS__);                                         \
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
    vreal value;
    RK_UNROLL for (int i = 0; i < GATHERED_LANES; i++) {
        value[i] = *(const double *)(at[i] + offset);
    }
    return value;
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
    const char *first = part.pointers > 1
                            ? part.data[v]
                            : part.data[0] + v * part.apart * rk_dtype_size(part.dtype);
    return load_lanes(part.dtype, first + offset, part.lanes, part.quant);
}

RK_INLINE void store_chunk(chunk part, const vreal *value, const bin_format *to, char *bin) {
    rk_real *reals = (rk_real *)bin + part.first;
    if (part.dtype != RK_REAL_DTYPE && to->converts) {
        RK_UNROLL for (ptrdiff_t v = 0; v < part.vectors; v++) {
            store_lanes(part.dtype, bin + (part.first + v * part.apart) * rk_dtype_size(part.dtype),
                        value[v], part.lanes, part.quant);
        }
    } else if (part.vectors == 1 && to->channel_step != sizeof(rk_real)) {
        rk_real lanes[RK_LANES];
        vstore(lanes, value[0]);
        for (int i = 0; i < part.lanes; i++) {
            memcpy(bin + (part.first + i) * to->channel_step, &lanes[i], sizeof *lanes);
        }
    } else if (to->streams && part.apart == RK_LANES &&
               (part.vectors > 1 || (part.lanes == RK_LANES && part.first % RK_LANES == 0))) {
        RK_UNROLL for (ptrdiff_t v = 0; v < part.vectors; v++) {
            vstream(reals + v * RK_LANES, value[v]);
        }
    } else if (part.vectors == 1 && part.lanes == GATHERED_LANES) {
        /* The usual part of a vector, as a constant. */
        store_reals(reals, value[0], GATHERED_LANES);
    } else {
        RK_UNROLL for (ptrdiff_t v = 0; v < part.vectors; v++) {
            store_reals(reals + v * part.apart, value[v], part.lanes);
        }
    }
}

#endif
