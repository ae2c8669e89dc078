/* Which instruction set runs. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "core/status.h"
#include "cpu/variant.h"

#if defined(RK_WITH_NEON) && defined(__arm__) && defined(__linux__)
#include <sys/auxv.h>
#endif

enum { SCALAR, NEON, SSE42, AVX2, AVX512, ISAS, UNCHOSEN = -1, MISNAMED = -2 };

static const char *const names[ISAS] = {"scalar", "neon", "sse42", "avx2", "avx512"};

static atomic_int chosen = UNCHOSEN;

/* NULL unless it was built and this CPU can run it. */
static const rk_variant *runnable(int isa) {
    switch (isa) {
#if defined(RK_WITH_AVX512) && defined(RK_SIMDE)
    case AVX512:
        return &rk_variant_avx512;
#elif defined(RK_WITH_AVX512)
    case AVX512:
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                       __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")
                   ? &rk_variant_avx512
                   : NULL;
#endif
#if defined(RK_WITH_AVX2)
    case AVX2: /* F16C came before either of these, and older compilers cannot ask for it. */
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? &rk_variant_avx2
                                                                               : NULL;
#endif
#if defined(RK_WITH_SSE42)
    case SSE42:
        return __builtin_cpu_supports("sse4.2") ? &rk_variant_sse42 : NULL;
#endif
#if defined(RK_WITH_NEON) && defined(__arm__) && defined(__linux__)
    case NEON:
        return getauxval(AT_HWCAP) & HWCAP_ARM_NEON && getauxval(AT_HWCAP) & HWCAP_ARM_VFPv4
                   ? &rk_variant_neon
                   : NULL;
#elif defined(RK_WITH_NEON)
    case NEON:
        return &rk_variant_neon;
#endif
    case SCALAR:
        return &rk_variant_scalar;
    default:
        return NULL;
    }
}

static int best_under(const char *cap) {
    int isa = ISAS - 1;
    while (cap != NULL && *cap != '\0' && isa >= 0 && strcmp(cap, names[isa]) != 0) {
        isa--;
    }
    while (isa >= 0 && runnable(isa) == NULL) {
        isa--;
    }
    return isa < 0 ? MISNAMED : isa;
}

static int current(void) {
    int isa = atomic_load(&chosen);
    if (isa == UNCHOSEN) {
        atomic_compare_exchange_strong(&chosen, &isa, best_under(getenv("ROIKIT_ISA")));
        isa = atomic_load(&chosen);
    }
    return isa;
}

static void refuse(const char *what, roikit_status *status) {
    rk_fail(status, ROIKIT_BAD_VALUE, "%s: must be scalar, neon, sse42, avx2 or avx512", what);
}

const rk_variant *rk_choose_variant(const rk_job *job, roikit_status *status) {
    int isa = current();
    if (isa == MISNAMED) {
        refuse("ROIKIT_ISA", status);
        return NULL;
    }
#if defined(RK_WITH_AVX2_FLOAT64)
    if (job->is_float64 && isa >= AVX2) {
        return &rk_variant_avx2_float64;
    }
#endif
    return job->is_float64 ? &rk_variant_float64 : runnable(isa);
}

const char *roikit_isa(void) {
    int isa = current();
    return isa == MISNAMED ? NULL : names[isa];
}

roikit_status roikit_cap_isa(const char *cap) {
    roikit_status status = rk_success();
    int isa = best_under(cap);
    if (isa == MISNAMED) {
        refuse("cap", &status);
    } else {
        atomic_store(&chosen, isa);
    }
    return status;
}
