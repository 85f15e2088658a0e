/* Vectors of LANES floats, in the notation that gcc and clang share. */

#define INLINE static inline __attribute__((always_inline)) TARGET
#define VECTOR(bytes) __attribute__((vector_size(bytes), aligned(1), may_alias))

typedef float Floats VECTOR(4 * LANES);
typedef double Doubles VECTOR(4 * LANES); /* half as many lanes */
typedef int32_t Mask VECTOR(4 * LANES);   /* of a comparison: -1 or 0 */
typedef uint32_t Bits VECTOR(4 * LANES);
typedef uint64_t DoubleBits VECTOR(4 * LANES);
typedef uint16_t Shorts VECTOR(2 * LANES);
