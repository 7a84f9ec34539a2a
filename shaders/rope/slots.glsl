// A thread takes a slot of a head: the two channels of a pair, or two that are not rotated.
FOR_EACH_ROPE_CONSTANT(DECLARE)

const uint NEOX = 1;

// Which of a token's positions a pair takes.
uint section_of(uint pair)
{
    const uint period = SECTION0 + SECTION1 + SECTION2 + SECTION3;
    if (period == 0)
        return 0;
    const uint rest = pair % AT_LEAST_1(period);
    if (INTERLEAVED != 0)
        return rest / 3 < uvec3(SECTION0, SECTION1, SECTION2)[rest % 3] ? rest % 3 : 3;
    return uint(rest >= SECTION0) + uint(rest >= SECTION0 + SECTION1) +
           uint(rest >= period - SECTION3);
}

struct Slot {
    bool rotates;
    uint pair;      // the nearest, if it does not rotate
    uvec2 channels; // the last slot of a row of odd length has the same channel twice
};

Slot slot_at(uint index)
{
    const bool rotates = index - FIRST_SLOT < params.pairs;
    return Slot(rotates, min(index - FIRST_SLOT, params.pairs - 1),
                VARIANT == NEOX && rotates
                    ? FIRST_SLOT + uvec2(index, index + params.pairs)
                    : uvec2(2 * index, min(2 * index + 1, params.row_length - 1)));
}

vec2 rotated(Slot slot, vec2 x, vec2 rotation)
{
    precise const vec2 y = x.x * rotation + x.y * vec2(-rotation.y, rotation.x);
    return slot.rotates ? y : x;
}
