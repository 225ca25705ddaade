// Moves between lanes. Each result is the number of the lane that it came from, or 99.
#include "gpu.h"

#define DPP(control, rows, banks) __builtin_amdgcn_update_dpp(99, value, control, rows, banks, 0)

KERNEL kernel(const GLOBAL u32 *in, GLOBAL u32 *out) {
    u32 value = in[ITEM];
    u32 results[] = {
        DPP(0x1b, 15, 15),  // quad_perm:[3,2,1,0]
        DPP(0x103, 15, 15), // row_shl:3
        DPP(0x112, 15, 5),  // row_shr:2, in banks 0 and 2
        DPP(0x125, 1, 15),  // row_ror:5, in row 0
        DPP(0x140, 15, 15), // row_mirror
        __builtin_amdgcn_ds_swizzle(value, 0x1f | 9 << 10),
        __builtin_amdgcn_ds_bpermute(4 * (ITEM * 5 % LANES), value),
        __builtin_amdgcn_ds_permute(4 * ((ITEM + 1) % LANES), value),
        __builtin_amdgcn_readlane(value + ITEM, 7) - 7,
        value > 10 ? __builtin_amdgcn_readfirstlane(value) : 99,
#if defined __gfx950__
        __builtin_amdgcn_permlane16_swap(value, value, 0, 0)[ITEM & 16 ? 0 : 1],
#elif defined __GFX9__
        __builtin_amdgcn_ds_swizzle(value, 0x1f | 16 << 10),
#else
        __builtin_amdgcn_permlanex16(0, value, 0x76543210, 0xfedcba98, 0, 0),
#endif
    };
    for (u32 index = 0; index < sizeof results / 4; index++) out[index * LANES + ITEM] = results[index];
}
