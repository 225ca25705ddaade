// Ordinary C, compiled for the GPU and for the host. The two must give the same bits.
// Each case has 4 words in and RESULTS words out. With UNIFORM it runs on the scalar unit.
#include "gpu.h"

#ifndef __AMDGCN__
#define GLOBAL
#endif

#define WORD(value) (*out++ = (u32)(value))
#define LONG(value) do { u64 bits = (value); WORD(bits); WORD(bits >> 32); } while (0)
// NaNs differ in their sign and payload.
#define HALF(value) do { f16 v_ = (value); WORD(v_ != v_ ? 1 : BITS(u16, v_)); } while (0)
#define FLOAT(value) do { f32 v_ = (value); WORD(v_ != v_ ? 1 : BITS(u32, v_)); } while (0)
#define DOUBLE(value) do { f64 v_ = (value); LONG(v_ != v_ ? 1 : BITS(u64, v_)); } while (0)
// An operation on the upper halves of two floats, in bfloat16.
#ifdef __AMDGCN__
#define BRAIN(x, y, op) FLOAT((__bf16)(BITS(__bf16, (u16)(BITS(u32, x) >> 16)) op BITS(__bf16, (u16)(BITS(u32, y) >> 16))))
#else
#define BRAIN(x, y, op) do { \
        f32 exact = BITS(f32, BITS(u32, x) & ~0xffff) op BITS(f32, BITS(u32, y) & ~0xffff); \
        u32 bits = BITS(u32, exact); \
        FLOAT(exact != exact ? exact : BITS(f32, (bits + 0x7fff + (bits >> 16 & 1)) & ~0xffff)); \
    } while (0)
#endif
#define MIN __builtin_elementwise_min
#define MAX __builtin_elementwise_max

typedef VECTOR(u8, 4) u8x4;
typedef VECTOR(u16, 2) u16x2;
typedef VECTOR(i16, 2) i16x2;
typedef VECTOR(f16, 2) f16x2;
typedef VECTOR(f32, 2) f32x2;

INLINE GLOBAL u32 *integers(u32 a, u32 b, u32 c, GLOBAL u32 *out) {
    i32 i = a, j = b, k = c;
    WORD(a + b + c); WORD(a - b); WORD(a * b + c); WORD((u64)a * b >> 32); WORD((i64)i * j >> 32);
    WORD(a / (b | 1)); WORD(a % (c | 1)); WORD((i >> 1) / (j | 1)); WORD(a / 7); WORD(i % 1000);
    WORD(a << (b & 31) | c); WORD(a >> (b & 31)); WORD(i >> (b & 31)); WORD((a + b) << 3); WORD((a << 2) + b);
    WORD((a & b) | (~a & c)); WORD(~(a ^ b)); WORD((a ^ b) + c); WORD(a | b | c); WORD(a & ~b); WORD(a ^ b ^ c);
    WORD(a >> 7 & 0x1ff); WORD((i32)(a << 5) >> 20); WORD((i8)a + (i16)b); WORD((a & 0xffffff) * (b & 0xffffff) + c);
    WORD(((i32)(a << 8) >> 8) * (i64)((i32)(b << 8) >> 8) >> 16);
    WORD(MIN(a, b)); WORD(MAX(MAX(i, j), k)); WORD(MIN(MAX(i, -100), 1000)); WORD(MIN(MIN(a, b), c)); WORD(MAX(MIN(a, b), c));
    WORD(__builtin_popcount(a) + b); WORD(a ? __builtin_clz(a) : 32); WORD(a ? __builtin_ctz(a) : -1);
    WORD(__builtin_bitreverse32(a)); WORD(__builtin_bswap32(a)); WORD(__builtin_rotateright32(a, b)); WORD(i < 0 ? -a : a);
    WORD(__builtin_elementwise_add_sat(a, b)); WORD(__builtin_elementwise_sub_sat(a, b));
    WORD(__builtin_elementwise_add_sat(i, j)); WORD(__builtin_elementwise_sub_sat(i, j));
    WORD((a < b) + 2 * (i <= k) + 4 * (b == c) + 8 * (j > 100)); WORD(a > b && j < k ? a : c); WORD(a - (b < c));
    u8x4 p = BITS(u8x4, a), q = BITS(u8x4, b);
    WORD(BITS(u32, __builtin_shufflevector(p, q, 6, 1, 3, 4))); WORD(BITS(u32, p + q)); WORD(p.y * q.w); WORD(p.z < q.y);
    u16x2 r = BITS(u16x2, a), s = BITS(u16x2, b);
    i16x2 t = BITS(i16x2, a), u = BITS(i16x2, c);
    WORD(BITS(u32, r * s + r.yx)); WORD(BITS(u32, r - s)); WORD(BITS(u32, r << (s & 15))); WORD(BITS(u32, t >> 3));
    WORD(BITS(u32, MIN(r, s))); WORD(BITS(u32, MAX(t, u))); WORD(BITS(u32, __builtin_elementwise_add_sat(t, u)));
    WORD((u16)(r.y * s.x + 3)); WORD(t.y < u.x); WORD((u16)(r.x >> (s.y & 15))); WORD(MIN(t.x, u.y)); WORD(r.x / (u16)(s.y | 1));
    return out;
}

INLINE GLOBAL u32 *longs(u64 a, u64 b, u32 c, GLOBAL u32 *out) {
    LONG(a + b); LONG(a - b); LONG(a * b); LONG(a << (c & 63)); LONG(a >> (c & 63)); LONG((i64)a >> (c & 63));
    LONG((u64)(u32)a * c + b); LONG((i64)(i32)a * (i32)c + b); LONG((a << 3) + b); LONG(a / (b >> (c & 63) | 1));
    LONG(MIN(a, b)); LONG(MAX((i64)a, (i64)b)); LONG(a & ~b); LONG(a + 0xfffffff0); LONG(a - 1000); LONG((a ^ -77L) | 0x80000000);
    WORD(a == b); WORD((i64)a < -100); WORD(a > 0xf0000000); WORD(__builtin_popcountl(a)); WORD(a ? __builtin_clzl(a) : 64);
    FLOAT((f32)a); FLOAT((f32)(i64)b); DOUBLE((f64)a);
    return out;
}

INLINE GLOBAL u32 *floats(u32 a, u32 b, u32 c, GLOBAL u32 *out) {
    f32 x = BITS(f32, a), y = BITS(f32, b), z = BITS(f32, c);
    FLOAT(x + y); FLOAT(z - __builtin_fabsf(x)); FLOAT(-x * y); FLOAT(__builtin_fmaf(x, y, -z)); FLOAT(__builtin_fmaf(x, 1.7f, y));
    FLOAT(x / y); FLOAT(1.0f / z); FLOAT(__builtin_sqrtf(x)); FLOAT(__builtin_copysignf(x, y));
    FLOAT(__builtin_floorf(x)); FLOAT(__builtin_ceilf(x)); FLOAT(__builtin_truncf(y)); FLOAT(__builtin_rintf(y)); FLOAT(__builtin_roundf(z));
    FLOAT(__builtin_ldexpf(x, (i8)b)); FLOAT((f32)a); FLOAT((f32)(i32)b); FLOAT((f32)(u8)(c >> 16));
    // Adding zero quiets a NaN before, and drops the sign of a zero after: C leaves both open.
    FLOAT(__builtin_fmaxf(__builtin_fmaxf(x + 0, y + 0), z + 0) + 0); FLOAT(__builtin_fminf(x + 0, y + 0) + 0);
    FLOAT(__builtin_elementwise_maximum(x, y)); FLOAT(__builtin_fminf(__builtin_fmaxf(x + 0, 0), 1) + 0);
    WORD(__builtin_fabsf(x) < 2e9f ? (i32)x : 0); WORD(y > 0 && y < 4e9f ? (u32)y : 0);
    WORD((x < y) + 2 * (x >= z) + 4 * (y != z) + 8 * !(x > z) + 16 * __builtin_isunordered(x, y) + 32 * __builtin_islessgreater(y, z));
    WORD(__builtin_isinf(x) + 2 * __builtin_isnormal(y) + 4 * __builtin_issubnormal(z) + 8 * __builtin_isfpclass(x, 0x29));
    f32x2 p = {x, y}, q = {z, x}, r = __builtin_elementwise_fma(p, q.yx, -p) * 2.0f + q;
    FLOAT(r.x); FLOAT(r.y);

    f16x2 g = BITS(f16x2, a), h = BITS(f16x2, b), sum = g + h.yx, product = g * -h;
    HALF(sum.x); HALF(sum.y); HALF(product.x); HALF(product.y); HALF(g.y - h.x); HALF(g.x * (f16)0.5); HALF((f16)x); HALF((f16)(i16)c);
    HALF(__builtin_elementwise_floor(g.y)); FLOAT(g.y); FLOAT(__builtin_fmaf(g.x, h.y, z)); WORD(g.y < h.x);
        BRAIN(x, y, *); BRAIN(z, x, +);
    f16x2 packed = {(f16)y, (f16)z};
    WORD(y == y && z == z ? BITS(u32, packed) : 0);
    return out;
}

INLINE GLOBAL u32 *doubles(u64 a, u64 b, u32 c, GLOBAL u32 *out) {
    f64 x = BITS(f64, a), y = BITS(f64, b), z = BITS(f32, c);
    DOUBLE(x + y); DOUBLE(x * -z); DOUBLE(__builtin_fma(x, y, z)); DOUBLE(x / y); DOUBLE(z / 3.0); DOUBLE(__builtin_sqrt(x));
    DOUBLE(__builtin_floor(z)); DOUBLE(__builtin_rint(x)); DOUBLE(__builtin_ldexp(x, (i16)c >> 4)); DOUBLE(x * 1024.0 + 0.1);
    DOUBLE((f64)(i32)c); FLOAT((f32)x); WORD(__builtin_fabs(z) < 2e9 ? (i32)z : 0); WORD((x < y) + 2 * __builtin_isinf(x));
    return out;
}

INLINE void evaluate(const GLOBAL u32 *restrict in, GLOBAL u32 *restrict out) {
    u32 a = in[0], b = in[1], c = in[2], d = in[3];
    out = integers(a, b, c, out);
    out = longs((u64)a << 32 | d, (u64)b << 32 | c, d, out);
    out = floats(a, b, c, out);
    out = doubles((u64)a << 32 | d, (u64)b << 32 | c, d, out);
    // A loop whose trip count differs between lanes, and an array that has to live in scratch.
    u32 steps = 0;
    for (u32 n = (a & 31) + 1; n != 1; n = n & 1 ? 3 * n + 1 : n / 2) steps++;
    WORD(steps);
    // Registers chosen at run time, and a constant table.
    VECTOR(u32, 16) words = a * (VECTOR(u32, 16)){1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16};
    words[b & 15] = c;
    WORD(words[d & 15]);
    static const u16 primes[] = {2, 3, 5, 7, 11, 13, 17, 19};
    WORD(primes[c & 7]);
#ifdef __AMDGCN__
    u16 array[8];
    volatile __attribute__((address_space(5))) u16 *table = (__attribute__((address_space(5))) u16 *)array;
    for (u32 index = 0; index < 8; index++) table[index] = a >> index;
    WORD(table[b & 7]);
#else
    WORD((u16)(a >> (b & 7)));
#endif
}

#ifdef __AMDGCN__
KERNEL kernel(const GLOBAL u32 *restrict in, GLOBAL u32 *restrict out) {
    u32 index = UNIFORM ? GROUP_X : GROUP_X * 64 + ITEM;
    evaluate(in + 4 * index, out + RESULTS * index);
}
#else
#include <stdio.h>

int main(void) {
    for (u32 in[4]; fread(in, sizeof in, 1, stdin);) {
        u32 out[RESULTS] = {0};
        evaluate(in, out);
        fwrite(out, sizeof out, 1, stdout);
    }
}
#endif
