// d = a * transpose(b), through LDS, on the matrix instruction MMA of shape SIZE x SIZE x DEPTH.
// A workgroup has 2 x 2 waves, and each wave one instruction's tile.
#include "gpu.h"

#ifdef __GFX11__
#define PER_LANE DEPTH // the upper lanes repeat the lower
#else
#define PER_LANE (SIZE * DEPTH / LANES)
#endif
#define SUMS (SIZE * SIZE / LANES)

typedef VECTOR(SUM, SUMS) Sums;
typedef FRAGMENT Fragment;

// The row that a lane's element of the accumulator belongs to.
INLINE u32 row_of(u32 lane, u32 element) {
    u32 group = lane / SIZE;
#if defined __GFX11__
    return 2 * element + group;
#elif defined __GFX12__
    return 8 * group + element;
#else
    return sizeof(SUM) == 8 ? 4 * element + group : element / 4 * 8 + 4 * group + element % 4;
#endif
}

KERNEL kernel(const GLOBAL ELEMENT *a, const GLOBAL ELEMENT *b, GLOBAL SUM *d, u32 n, u32 k) {
    SHARED ELEMENT tiles[2][2 * SIZE * DEPTH];
    u32 lane = ITEM % LANES, wave = ITEM / LANES, top = GROUP_Y * 2 * SIZE, left = GROUP_X * 2 * SIZE;
    Sums sums = 0;
    for (u32 start = 0; start < k; start += DEPTH) {
        for (u32 index = ITEM; index < 2 * SIZE * DEPTH; index += 4 * LANES) {
            tiles[0][index] = a[(top + index / DEPTH) * k + start + index % DEPTH];
            tiles[1][index] = b[(left + index / DEPTH) * k + start + index % DEPTH];
        }
        synchronise();
        // Any order along K will do, if A and B share it.
        u32 offset = lane % SIZE * DEPTH + lane / SIZE * PER_LANE % DEPTH;
        Fragment x = *(Fragment *)&tiles[0][wave / 2 * SIZE * DEPTH + offset];
        Fragment y = *(Fragment *)&tiles[1][wave % 2 * SIZE * DEPTH + offset];
        // Vector arithmetic on each side of the instruction makes the compiler pad its hazards.
        sums = MMA(x, y, sums + 1) - 1;
        synchronise();
    }
    for (u32 element = 0; element < SUMS; element++) {
        d[(top + wave / 2 * SIZE + row_of(lane, element)) * n + left + wave % 2 * SIZE + lane % SIZE] = sums[element];
    }
}
