// One sparse matrix instruction MMA, on operands that are already laid out by lane.
#include "gpu.h"

typedef A Kept;
typedef B Dense;
typedef C Sums;

KERNEL kernel(const GLOBAL Kept *a, const GLOBAL Dense *b, const GLOBAL i32 *positions, GLOBAL Sums *d) {
    d[ITEM] = MMA(a[ITEM], b[ITEM], (Sums)0, positions[ITEM]);
}
