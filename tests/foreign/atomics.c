// Workgroups that depend on one another. Each sums 256 numbers in LDS and publishes the sum.
// The last to arrive adds the sums up, and workgroup 0 waits for that and copies the total.
#include "gpu.h"

#define ADD(pointer, value, order, scope) __scoped_atomic_fetch_add(pointer, value, order, scope)

enum { ARRIVED, READY, TOTAL, COPY, LARGEST, SUMS };

KERNEL kernel(const GLOBAL u32 *in, GLOBAL u32 *out, u32 groups) {
    SHARED u32 sum;
    if (ITEM == 0) sum = 0;
    synchronise();
    u32 value = in[GROUP_X * 256 + ITEM];
    ADD(&sum, value, __ATOMIC_RELAXED, __MEMORY_SCOPE_WRKGRP);
    __scoped_atomic_fetch_max(&out[LARGEST], value, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
    synchronise();
    if (ITEM != 0) return;
    out[SUMS + GROUP_X] = sum;
    if (ADD(&out[ARRIVED], 1, __ATOMIC_ACQ_REL, __MEMORY_SCOPE_DEVICE) == groups - 1) {
        u32 total = 0;
        for (u32 group = 0; group < groups; group++) total += out[SUMS + group];
        out[TOTAL] = total;
        __scoped_atomic_store_n(&out[READY], 1, __ATOMIC_RELEASE, __MEMORY_SCOPE_DEVICE);
    }
    if (GROUP_X == 0) {
        while (!__scoped_atomic_load_n(&out[READY], __ATOMIC_ACQUIRE, __MEMORY_SCOPE_DEVICE)) __builtin_amdgcn_s_sleep(1);
        out[COPY] = out[TOTAL];
    }
}
