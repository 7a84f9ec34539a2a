// The kernel's side of nest.h: maps the index of an item to its address in each operand. The kernel
// first defines DIMS, OPERANDS and struct Params.

// The result is operand 0.
const uint DST = 0, SRC0 = 1, SRC1 = 2, SRC2 = 3;

struct Divisor {
    uint value, magic;
};

struct Operand {
    uint address_low, address_high;
    uint stride[DIMS];
};

// `lengths` are those of all loops but the outermost.
#define ARGUMENTS              \
    Params params;             \
    uint item_count;           \
    Divisor lengths[DIMS - 1]; \
    Operand operands[OPERANDS];
#include "common/entry_point.glsl"

// For n below 2^31. A real division takes some 20 instructions, and every load would wait for it.
uint fast_divide(uint n, uint divisor, uint magic)
{
    uint high, low;
    umulExtended(n, magic, high, low);
    return (high + n) >> (findMSB(divisor - 1) + 1);
}

uvec4 loop_counters(uint item)
{
    uvec4 counters = uvec4(0);
    EACH(i, DIMS - 1) {
        const uint outer = fast_divide(item, lengths[i].value, lengths[i].magic);
        counters[i] = item - outer * lengths[i].value;
        item = outer;
    }
    counters[DIMS - 1] = item;
    return counters;
}

uint64_t address_of(uint operand, uvec4 counters)
{
    uint64_t address =
        packUint2x32(uvec2(operands[operand].address_low, operands[operand].address_high));
    EACH(i, DIMS) address += uint64_t(counters[i]) * operands[operand].stride[i];
    return address;
}
