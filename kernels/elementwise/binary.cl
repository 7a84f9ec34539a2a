/* add, sub, mul, div, scale and add_id. A thread computes a quad of the result. */

/* Numbered as in enum qmat_opcode. */
#define MUL 5
#define SCALE 6
#define SUB 14
#define DIV 15
#define ADD_ID 16

KERNEL binary(struct binary_params p, global void *dst, global const void *a, global const void *b,
              global const uint *ids)
{
    struct item item;
    find_item(&p.grid, &item);
    if (item.length == 0)
        return;
    const uint first = 4 * item.lane, count = item.length - first;

    uint4 b_place = item.place;
    bool has_b = p.b.type != ABSENT;
    if (p.opcode == ADD_ID) {
        b_place = (uint4) (0, load_index(ids, &p.ids, item.place), 0, 0);
        has_b = b_place.s1 < p.b.length[1];
    }
    float4 x = load_quad(a, &p.a, repeated_offset(&p.a, item.place), repeated(first, p.a.length[0]),
                         count);
    if (has_b) {
        const float4 y = load_quad(b, &p.b, repeated_offset(&p.b, b_place),
                                   repeated(first, p.b.length[0]), count);
        x = p.opcode == MUL ? x * y : p.opcode == DIV ? x / y : p.opcode == SUB ? x - y : x + y;
    }
    if (p.opcode == SCALE)
        x = x * p.scale + p.bias;
    store_quad(dst, &p.dst, offset_of(&p.dst, item.place), first, count, x);
}
