/* Adds the execution mode DenormPreserve to a module. It cannot be compiled in, since a device that
 * lacks it may not be given it. */
#include "runtime.h"

#include <stdlib.h>
#include <string.h>

/* From the SPIR-V specification. */
enum {
    HEADER_WORDS = 5,
    VERSION_AT = 1,
    VERSION_1_4 = 0x10400, /* the first with float controls */
    OP_ENTRY_POINT = 15,
    OP_EXECUTION_MODE = 16,
    OP_CAPABILITY = 17,
    OP_FUNCTION = 54,
    OP_DECORATE = 71,
    DECORATION_SPEC_ID = 1,
    MODE_DENORM_PRESERVE = 4459,
    CAPABILITY_DENORM_PRESERVE = 4464,
};

/* Gives the module's entry point, if it declares QMAT_VK_MAY_FLUSH_HALVES; or else NULL. */
static const uint32_t *find_entry_point(const uint32_t *code, size_t words)
{
    const uint32_t *entry = NULL;
    if (words < HEADER_WORDS || code[VERSION_AT] < VERSION_1_4)
        return NULL;
    for (size_t at = HEADER_WORDS, length; at < words; at += length) {
        const uint32_t opcode = code[at] & 0xffff;
        length = code[at] >> 16;
        if (length == 0 || length > words - at || opcode == OP_FUNCTION)
            break;
        if (opcode == OP_ENTRY_POINT)
            entry = code + at;
        if (opcode == OP_DECORATE && length == 4 && code[at + 2] == DECORATION_SPEC_ID &&
            code[at + 3] == QMAT_VK_MAY_FLUSH_HALVES)
            return entry;
    }
    return NULL;
}

static uint32_t *append(uint32_t *to, const uint32_t *from, const uint32_t *end)
{
    return mempcpy(to, from, (size_t) (end - from) * sizeof *from);
}

enum qmat_status vk_preserve_halves(VkShaderModuleCreateInfo *module, uint32_t **copy)
{
    const uint32_t *code = module->pCode;
    const size_t words = module->codeSize / sizeof *code;
    const uint32_t *entry = find_entry_point(code, words);
    if (!entry)
        return QMAT_OK;
    const uint32_t *after_entry = entry + (*entry >> 16);
    const uint32_t capability[] = {2 << 16 | OP_CAPABILITY, CAPABILITY_DENORM_PRESERVE};
    const uint32_t mode[] = {4 << 16 | OP_EXECUTION_MODE, entry[2], MODE_DENORM_PRESERVE, 16};
    const size_t bytes = module->codeSize + sizeof capability + sizeof mode;
    uint32_t *next = *copy = malloc(bytes);
    if (!next)
        return NO_MEMORY();
    next = append(next, code, code + HEADER_WORDS);
    next = append(next, capability, capability + COUNT(capability));
    next = append(next, code + HEADER_WORDS, after_entry);
    next = append(next, mode, mode + COUNT(mode));
    append(next, after_entry, code + words);
    module->pCode = *copy;
    module->codeSize = bytes;
    return QMAT_OK;
}
