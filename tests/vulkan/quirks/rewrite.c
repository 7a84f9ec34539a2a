/* An instruction whose result is to change gets a new id, and is followed by a few instructions
 * that compute the old id from it. */
#include "rewrite.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* From the specifications of SPIR-V and GLSL.std.450. */
enum {
    HEADER_WORDS = 5,
    BOUND_AT = 3,
    OP_EXT_INST_IMPORT = 11,
    OP_EXT_INST = 12,
    OP_EXECUTION_MODE = 16,
    OP_TYPE_INT = 21,
    OP_TYPE_FLOAT = 22,
    OP_TYPE_VECTOR = 23,
    OP_CONSTANT = 43,
    OP_CONSTANT_COMPOSITE = 44,
    OP_LOAD = 61,
    OP_ACCESS_CHAIN = 65,
    OP_DECORATE = 71,
    OP_F_CONVERT = 115,
    OP_BITCAST = 124,
    OP_F_ADD = 129,
    OP_F_SUB = 131,
    OP_F_MUL = 133,
    OP_VECTOR_TIMES_SCALAR = 142,
    OP_SHIFT_LEFT = 196,
    OP_XOR = 198,
    OP_AND = 199,
    BUILT_IN = 11,
    LOCAL_INVOCATION_ID = 27,
    DENORM_PRESERVE = 4459,
    GLSL_ABS = 4,
    GLSL_STEP = 48,
    GLSL_FMA = 50,
    GLSL_UNPACK_HALF = 62,
};

struct id {
    uint32_t least_normal; /* of a float type: a constant that holds 2^-14 */
    bool is_half;          /* of a type */
    bool is_local_id;      /* gl_LocalInvocationID, or a pointer into it */
};

struct module {
    uint32_t *out;
    size_t words;
    struct id *ids;
    unsigned quirks;
    uint32_t glsl, two, four;
};

static uint32_t new_id(struct module *module)
{
    return module->out[BOUND_AT]++;
}

static void emit(struct module *module, uint32_t opcode, const uint32_t *operands, size_t count)
{
    module->out[module->words] = (uint32_t) (count + 1) << 16 | opcode;
    memcpy(module->out + module->words + 1, operands, count * sizeof *operands);
    module->words += count + 1;
}

#define EMIT(opcode, ...)                           \
    emit(module, opcode, (uint32_t[]){__VA_ARGS__}, \
         sizeof((uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t))

static void declare(struct module *module, uint32_t opcode, const uint32_t *in)
{
    struct id *ids = module->ids;
    if (opcode == OP_EXT_INST_IMPORT) {
        module->glsl = in[1];
    } else if (opcode == OP_EXECUTION_MODE && in[2] == DENORM_PRESERVE && in[3] == 16) {
        module->quirks &= ~(unsigned) FLUSH_HALVES;
    } else if (opcode == OP_DECORATE && in[2] == BUILT_IN && in[3] == LOCAL_INVOCATION_ID) {
        ids[in[1]].is_local_id = true;
    } else if (opcode == OP_ACCESS_CHAIN) {
        ids[in[2]].is_local_id = ids[in[3]].is_local_id;
    } else if (opcode == OP_TYPE_INT && in[2] == 32 && in[3] == 0) {
        module->two = new_id(module);
        module->four = new_id(module);
        EMIT(OP_CONSTANT, in[1], module->two, 2);
        EMIT(OP_CONSTANT, in[1], module->four, 4);
    } else if (opcode == OP_TYPE_FLOAT) {
        ids[in[1]] = (struct id){new_id(module), .is_half = in[2] == 16};
        EMIT(OP_CONSTANT, in[1], ids[in[1]].least_normal, in[2] == 16 ? 0x400 : 0x38800000);
    } else if (opcode == OP_TYPE_VECTOR && ids[in[2]].least_normal) {
        const uint32_t part = ids[in[2]].least_normal;
        ids[in[1]] = (struct id){new_id(module), .is_half = ids[in[2]].is_half};
        emit(module, OP_CONSTANT_COMPOSITE,
             (uint32_t[]){in[1], ids[in[1]].least_normal, part, part, part, part}, 2 + in[3]);
    }
}

/* A half is flushed where it is made, from bits too, and so before any use. */
static bool makes_halves(const struct module *module, uint32_t opcode, const uint32_t *in)
{
    switch (opcode) {
    case OP_EXT_INST:
        return in[4] == GLSL_UNPACK_HALF || (in[4] == GLSL_FMA && module->ids[in[1]].is_half);
    case OP_F_CONVERT:
    case OP_BITCAST:
    case OP_F_ADD:
    case OP_F_SUB:
    case OP_F_MUL:
    case OP_VECTOR_TIMES_SCALAR:
        return module->ids[in[1]].is_half;
    default:
        return false;
    }
}

static void follow_up(struct module *module, uint32_t opcode, uint32_t *instruction)
{
    const bool flush = module->quirks & FLUSH_HALVES && makes_halves(module, opcode, instruction);
    const bool scramble = module->quirks & SCRAMBLE_IDS && opcode == OP_LOAD &&
                          module->ids[instruction[3]].is_local_id;
    if (!flush && !scramble)
        return;
    const uint32_t type = instruction[1], result = instruction[2];
    const uint32_t value = instruction[2] = new_id(module);
    const uint32_t first = new_id(module), second = new_id(module);
    if (flush) {
        EMIT(OP_EXT_INST, type, first, module->glsl, GLSL_ABS, value);
        EMIT(OP_EXT_INST, type, second, module->glsl, GLSL_STEP, module->ids[type].least_normal,
             first);
        EMIT(OP_F_MUL, type, result, value, second);
    } else { /* lanes 0 to 7 get the ids 0, 5, 2, 7, 4, 1, 6, 3 */
        EMIT(OP_SHIFT_LEFT, type, first, value, module->two);
        EMIT(OP_AND, type, second, first, module->four);
        EMIT(OP_XOR, type, result, value, second);
    }
}

uint32_t *rewrite(const uint32_t *code, size_t *words, unsigned quirks)
{
    const size_t most_growth = 6; /* an instruction of 4 words gains 18 */
    struct module module = {.out = calloc(*words * most_growth, sizeof *code),
                            .words = HEADER_WORDS,
                            .ids = calloc(code[BOUND_AT], sizeof *module.ids),
                            .quirks = quirks};
    if (!module.out || !module.ids)
        abort();
    memcpy(module.out, code, HEADER_WORDS * sizeof *code);
    for (const uint32_t *in = code + HEADER_WORDS; in < code + *words; in += *in >> 16) {
        const uint32_t opcode = *in & 0xffff;
        uint32_t *copy = module.out + module.words;
        emit(&module, opcode, in + 1, (*in >> 16) - 1);
        declare(&module, opcode, in);
        follow_up(&module, opcode, copy);
    }
    free(module.ids);
    *words = module.words;
    return module.out;
}
