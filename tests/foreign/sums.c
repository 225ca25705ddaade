// Every work-item adds to the same few totals, through each kind of atomic that the chip has. The
// addends come from a table that is read by the scalar unit, through an index.
#include "gpu.h"

typedef VECTOR(f16, 2) f16x2;
typedef VECTOR(i16, 2) i16x2;

#ifdef __gfx1250__
#define FLAGS 0
#elif defined __GFX9__
#define FLAGS 0x27000
#else
#define FLAGS 0x31027000
#endif
#define BUFFER(kind, value, word) __builtin_amdgcn_raw_ptr_buffer_atomic_##kind(value, buffer, 4 * (word), 0, 0)

KERNEL kernel(const GLOBAL u32 *restrict table, GLOBAL u32 *restrict totals) {
    __amdgpu_buffer_rsrc_t buffer = __builtin_amdgcn_make_buffer_rsrc((void *)totals, 0, 32, FLAGS);
    i32 value = table[table[GROUP_X]] + ITEM % 2;
    [[clang::atomic(no_remote_memory, no_fine_grained_memory, ignore_denormal_mode)]] {
        __scoped_atomic_fetch_add((GLOBAL f32 *)&totals[0], (f32)value, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
    }
    BUFFER(fadd_f32, (f32)value, 1);
    __scoped_atomic_fetch_add(&totals[2], -value, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
    BUFFER(add_i32, -value, 3);
    BUFFER(add_i32, value, 8); // past the buffer's range
#ifndef __GFX11__
    f16x2 halves = {(f16)value, -1};
    __builtin_amdgcn_global_atomic_fadd_v2f16((GLOBAL f16x2 *)&totals[4], halves);
    BUFFER(fadd_v2f16, halves, 5);
#ifndef __gfx90a__
    i16x2 brains = {BITS(u32, (f32)value) >> 16, 0xbf80};
    __builtin_amdgcn_global_atomic_fadd_v2bf16((GLOBAL i16x2 *)&totals[6], brains);
#endif
#endif
}
