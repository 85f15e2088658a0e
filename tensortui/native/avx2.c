/* The pass for x86 processors with AVX2, FMA and F16C. */

#include "kernel.h"

#ifdef HAS_X86_BUILDS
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

TARGET void turn_avx2(const char *in, int64_t in_pitch, char *out, int64_t out_pitch) {
    for (int left = 0; left < 8; left += 4) {
        __m256 r[4], pairs[4];
        for (int i = 0; i < 4; i++) /* four items of row i, and the same of row i + 4 */
            r[i] = _mm256_loadu2_m128((const float *)(in + (i + 4) * in_pitch) + left,
                                      (const float *)(in + i * in_pitch) + left);
        for (int i = 0; i < 2; i++) {
            pairs[i] = _mm256_unpacklo_ps(r[2 * i], r[2 * i + 1]);
            pairs[i + 2] = _mm256_unpackhi_ps(r[2 * i], r[2 * i + 1]);
        }
        for (int j = 0; j < 4; j += 2) {
            float *line = (float *)(out + (left + j) * out_pitch);
            float *next = (float *)(out + (left + j + 1) * out_pitch);
            _mm256_storeu_ps(line, _mm256_shuffle_ps(pairs[j], pairs[j + 1], 0x44));
            _mm256_storeu_ps(next, _mm256_shuffle_ps(pairs[j], pairs[j + 1], 0xee));
        }
    }
}
#endif
