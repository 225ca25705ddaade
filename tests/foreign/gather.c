// Addresses that come from data. The scalar unit looks up a workgroup's page, each lane looks up a row
// in it, and lanes whose row is negative are masked off. Each row's sum is added to the row's bin.
#include "gpu.h"

typedef VECTOR(u32, 4) Row;

KERNEL kernel(const GLOBAL u32 *restrict pages, const GLOBAL i32 *restrict rows,
              const GLOBAL Row *restrict data, GLOBAL u32 *restrict bins, u32 trips) {
    for (u32 trip = 0; trip < trips; trip++) {
        i64 row = rows[pages[GROUP_X * trips + trip] * 64 + ITEM];
        if (row < 0) continue;
        Row x = data[row];
        __scoped_atomic_fetch_add(&bins[row % 64], x[0] + x[1] + x[2] + x[3], __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
    }
}
