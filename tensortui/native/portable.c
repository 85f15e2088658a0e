/* The pass for any processor, in the 16-byte vectors that SSE2 and NEON have. */

#include "kernel.h"

#define PASS pass_portable
#define TARGET
#define LANES 4
#include "vectors.h"

INLINE Floats choose(Mask mask, Floats yes, Floats no) {
    return (Floats)((mask & (Mask)yes) | (~mask & (Mask)no));
}

INLINE Doubles widened(const Floats *x, int half) {
    return (Doubles){(*x)[2 * half], (*x)[2 * half + 1]};
}

INLINE Floats lower(Floats x, Floats least) { return choose(x < least, x, least); }
INLINE Floats higher(Floats x, Floats most) { return choose(x > most, x, most); }

INLINE Doubles higher_doubles(Doubles x, Doubles most) {
    return (Doubles)choose((Mask)(x > most), (Floats)x, (Floats)most);
}

INLINE Floats from_f16(Shorts x) {
    Bits bits = __builtin_convertvector(x, Bits);
    Mask size = (Mask)(bits & 0x7fff);
    Mask rebiased = (size << 13) + ((127 - 15) << 23);
    Floats normal = (Floats)(rebiased | ((size >= 0x7c00) & 0x7f800000));
    Floats denormal = __builtin_convertvector(size, Floats) * 0x1p-24f;
    return (Floats)((Bits)choose(size < 0x400, denormal, normal) | (bits & 0x8000) << 16);
}

INLINE Floats from_bf16(Shorts x) { return (Floats)(__builtin_convertvector(x, Bits) << 16); }

#include "pass.h"
