// One scaled conversion in each work-item. CONVERT is an expression of type RESULT, in terms of the
// operand `x` of type OPERAND and the word `scale`.
#include "gpu.h"

#define CVT(name) __builtin_amdgcn_cvt_##name
#define SCALE BITS(f32, scale)
#define WITH(type, value) ((union { u32 word; type as; }){.word = value}).as

KERNEL kernel(const GLOBAL u32 *operands, const GLOBAL u32 *scales, GLOBAL u32 *results) {
    u32 item = GROUP_X * 64 + ITEM, scale = scales[item];
    union { u32 words[32]; OPERAND value; } in;
    union { u32 words[32]; RESULT value; } out = {0};
    for (u32 word = 0; word < 32; word++) in.words[word] = operands[32 * item + word];
    OPERAND x = in.value;
    out.value = CONVERT;
    for (u32 word = 0; word < WORDS; word++) results[WORDS * item + word] = out.words[word];
}
