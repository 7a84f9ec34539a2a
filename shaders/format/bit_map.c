/* Derives the table of bit_map.h by watching the packing in C, so that no format is described
 * twice.
 */
#include "bit_map.h"
#include "unit.h"

#include <string.h>

enum {
    MAX_SLOTS = 8 + SLOT_TERNARY + TERNARY_WORDS,
    /* A span of q8_0, the largest, has fewer than 2^12 bits. */
    INDEX_BITS = 12,
};

typedef uint32_t slots[SPAN_UNITS][MAX_SLOTS];

struct entry {
    uint32_t mask, source;
};

static uint32_t count_slots(const struct tiling *tiling)
{
    return tiling->row_words + SLOT_TERNARY +
           (tiling->format->family == QMAT_FAMILY_TERNARY ? TERNARY_WORDS : 0);
}

size_t bit_map_bytes(const struct tiling *tiling)
{
    return sizeof(struct entry[1 + MAX_TERMS][SPAN_UNITS]) * count_slots(tiling);
}

static void fill_slots(const struct tiling *tiling, const uint8_t *span, slots words)
{
    struct qmat_fields fields = {0};
    qmat_format_split(tiling->format, span, QMAT_SPAN, &fields);
    for (size_t i = 0; i < SPAN_UNITS; i++) {
        uint32_t *after = words[i] + tiling->row_words;
        struct unit unit = {0};
        if (tiling->record_bytes)
            unit_from_fields(tiling, &fields, i, &unit);
        memcpy(words[i], unit.words, tiling->row_words * sizeof(uint32_t));
        after[SLOT_EXTRA] = unit.extra;
        memcpy(&after[SLOT_HALVES], fields.half[i / tiling->block_units], sizeof(uint32_t));
        if (tiling->format->family != QMAT_FAMILY_TERNARY)
            continue;
        memcpy(&after[SLOT_TERNARY], fields.code, sizeof(uint32_t[TERNARY_WORDS]));
        for (size_t j = SLOT_TERNARY; j < SLOT_TERNARY + TERNARY_WORDS; j++)
            after[j] = swap_middle_bytes(after[j]);
    }
}

/* Probe `p` sets the bits of the span whose index, counted from 1, has bit `p` set; the last sets
 * none. The values of a packed bit over all probes then spell out the index that it came from. */
static void run_probes(const struct tiling *tiling, slots probes[INDEX_BITS + 1])
{
    for (uint32_t p = 0; p <= INDEX_BITS; p++) {
        uint8_t span[(1 << INDEX_BITS) / 8] = {0};
        for (uint32_t bit = 0; bit + 1 < 1 << INDEX_BITS; bit++)
            span[bit / 8] |= (uint8_t) (((bit + 1) >> p & 1) << bit % 8);
        fill_slots(tiling, span, probes[p]);
    }
}

/* Returns the number of terms. */
static uint32_t find_terms(slots probes[INDEX_BITS + 1], size_t unit, size_t slot,
                           struct entry terms[MAX_TERMS][SPAN_UNITS])
{
    uint32_t count = 0;
    for (uint32_t to = 0; to < 32; to++) {
        uint32_t index = 0;
        for (uint32_t p = 0; p < INDEX_BITS; p++)
            index |= ((probes[p][unit][slot] ^ probes[INDEX_BITS][unit][slot]) >> to & 1) << p;
        if (index == 0)
            continue;
        const uint32_t from = index - 1, source = from / 32 * 32 + (to - from) % 32;
        uint32_t term = 0;
        while (term < count && terms[term][unit].source != source)
            term++;
        terms[term][unit].source = source;
        terms[term][unit].mask |= 1U << to;
        count = MAX(count, term + 1);
    }
    return count;
}

void tiled_bit_map(const void *source, void *table)
{
    const struct qmat_format *format = source;
    const struct tiling tiling = tiling_of(format->info->type);
    slots probes[INDEX_BITS + 1] = {0};
    run_probes(&tiling, probes);

    struct entry(*entries)[1 + MAX_TERMS][SPAN_UNITS] = memset(table, 0, bit_map_bytes(&tiling));
    for (size_t slot = 0; slot < count_slots(&tiling); slot++) {
        uint32_t most = 0;
        for (size_t unit = 0; unit < SPAN_UNITS; unit++) {
            const uint32_t count = find_terms(probes, unit, slot, &entries[slot][1]);
            most = MAX(most, count);
        }
        for (size_t unit = 0; unit < SPAN_UNITS; unit++)
            entries[slot][0][unit] = (struct entry){probes[INDEX_BITS][unit][slot], most};
    }
}
