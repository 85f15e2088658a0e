/* The pass for x86 processors with AVX-512. */

#include "kernel.h"

#ifdef HAS_X86_BUILDS
#include <immintrin.h>

#define PASS pass_avx512
#define TARGET __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,fma")))
#define LANES 16
#include "vectors.h"

INLINE Doubles widened(const Floats *x, int half) {
    return _mm512_cvtps_pd(_mm256_loadu_ps((const float *)x + 8 * half));
}

INLINE Floats lower(Floats x, Floats least) { return _mm512_min_ps(x, least); }
INLINE Floats higher(Floats x, Floats most) { return _mm512_max_ps(x, most); }
INLINE Doubles higher_doubles(Doubles x, Doubles most) { return _mm512_max_pd(x, most); }
INLINE Floats from_f16(Shorts x) { return _mm512_cvtph_ps((__m256i)x); }

INLINE Floats from_bf16(Shorts x) {
    return (Floats)((Bits)_mm512_cvtepu16_epi32((__m256i)x) << 16);
}

#include "pass.h"
#endif
