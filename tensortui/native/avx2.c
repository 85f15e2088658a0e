/* The pass for x86 processors with AVX2, FMA and F16C. */

#include "kernel.h"

#ifdef HAS_AVX2_BUILD
#include <immintrin.h>

#define PASS pass_avx2
#define TARGET __attribute__((target("avx2,fma,f16c")))
#define LANES 8
#include "vectors.h"

INLINE Doubles widened(const Floats *x, int half) {
    return _mm256_cvtps_pd(_mm_loadu_ps((const float *)x + 4 * half));
}

INLINE Floats lower(Floats x, Floats least) { return _mm256_min_ps(x, least); }
INLINE Floats higher(Floats x, Floats most) { return _mm256_max_ps(x, most); }
INLINE Doubles higher_doubles(Doubles x, Doubles most) { return _mm256_max_pd(x, most); }
INLINE Floats from_f16(Shorts x) { return _mm256_cvtph_ps((__m128i)x); }

INLINE Floats from_bf16(Shorts x) {
    return (Floats)((Bits)_mm256_cvtepu16_epi32((__m128i)x) << 16);
}

#include "pass.h"
#endif
