// What the kernels here need, with no library: they are compiled by clang alone.
#pragma once

typedef unsigned char u8;
typedef signed char i8;
typedef unsigned short u16;
typedef short i16;
typedef unsigned u32;
typedef int i32;
typedef unsigned long u64;
typedef long i64;
typedef _Float16 f16;
typedef float f32;
typedef double f64;

#define VECTOR(type, count) type __attribute__((ext_vector_type(count)))
#define BITS(type, value) __builtin_bit_cast(type, value)
#define INLINE static inline __attribute__((always_inline))

#ifdef __AMDGCN__
#define KERNEL __attribute__((amdgpu_kernel, amdgpu_flat_work_group_size(1, 256))) void
#define GLOBAL __attribute__((address_space(1)))
#define SHARED static __attribute__((address_space(3), loader_uninitialized, aligned(16)))
#define ITEM __builtin_amdgcn_workitem_id_x()
#define GROUP_X __builtin_amdgcn_workgroup_id_x()
#define GROUP_Y __builtin_amdgcn_workgroup_id_y()

#ifdef __GFX9__
#define LANES 64
#else
#define LANES 32
#endif

INLINE void synchronise(void) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
#endif
