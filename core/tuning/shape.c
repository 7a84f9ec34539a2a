#include "shape.h"

#include "core/common/assignments.h"
#include "core/common/status.h"

#include <stdio.h>

#define DIGITS "0123456789"

const struct tunable_op qmat_tunable_ops[TUNABLE_OPS] = {
    [TUNABLE_MUL_MAT] = {"mul_mat", QMAT_OP_MUL_MAT, {"m", "k", "batch"}},
    [TUNABLE_MUL_MAT_ID] = {"mul_mat_id", QMAT_OP_MUL_MAT_ID, {"m", "k", "experts", "used"}},
    [TUNABLE_MUL_MAT_PLAIN] = {"mul_mat_plain", QMAT_OP_MUL_MAT_PLAIN, {"m", "k", "batch"}},
    [TUNABLE_FUSED] = {"fused_mul_mat", .lengths = {"m", "k", "matrices"}},
    [TUNABLE_ATTENTION] = {"attention",
                           .lengths = {"kv", "dk", "dv", "heads", "kv_heads", "batch"}},
};

const struct tunable_op *qmat_tunable_op_named(const char *name)
{
    for (size_t i = 0; i < TUNABLE_OPS; i++)
        if (name_is(name, qmat_tunable_ops[i].name))
            return &qmat_tunable_ops[i];
    return NULL;
}

const struct tunable_op *qmat_tunable_op_of(enum qmat_op_kind kind)
{
    for (size_t i = 0; kind && i < TUNABLE_OPS; i++)
        if (qmat_tunable_ops[i].kind == kind)
            return &qmat_tunable_ops[i];
    return NULL;
}

static bool take_number(const char **text, uint32_t *number)
{
    const size_t digits = strspn(*text, DIGITS);
    const unsigned long long value = digits ? strtoull(*text, NULL, 10) : 0;
    *text += digits;
    *number = (uint32_t) value;
    return value >= 1 && value <= UINT32_MAX;
}

static bool is_end(const char *at, const char *enders)
{
    return !*at || strchr(enders, *at);
}

/* A setting may follow, whose name may start with a dash or a digit. */
bool qmat_take_range(const char **text, const char *enders, struct range *range)
{
    *text = skip_blanks(*text);
    if (!take_number(text, &range->least))
        return false;
    range->most = range->least;
    const char *dash = skip_blanks(*text);
    if (*dash != '-' || !is_end(dash + 1 + strspn(dash + 1, DIGITS), enders))
        return is_end(*text, enders);
    range->most = UINT32_MAX;
    *text = skip_blanks(dash + 1);
    const size_t digits = strspn(*text, DIGITS);
    if (!digits || !is_end(*text + digits, enders))
        return true;
    return take_number(text, &range->most) && range->most >= range->least;
}

int qmat_print_range(char *text, size_t bytes, struct range range)
{
    if (range.most == UINT32_MAX)
        return snprintf(text, bytes, "%" PRIu32 "-", range.least);
    return range.most == range.least
               ? snprintf(text, bytes, "%" PRIu32, range.least)
               : snprintf(text, bytes, "%" PRIu32 "-%" PRIu32, range.least, range.most);
}

enum qmat_status qmat_shape_parse(const struct tunable_op *op, const char *text,
                                  struct shape *shape)
{
    bool named[MAX_LENGTHS] = {0};
    for (size_t i = 0; i < MAX_LENGTHS; i++)
        shape->lengths[i] = (struct range){1, UINT32_MAX};
    while (text && *(text += strspn(text, SEPARATORS))) {
        const size_t length = strcspn(text, "=" SEPARATORS);
        size_t i = 0;
        while (i < MAX_LENGTHS && !(op->lengths[i] && name_is_n(text, length, op->lengths[i])))
            i++;
        REQUIRE(i < MAX_LENGTHS, "the shape of %s has no length named \"%.*s\"", op->name,
                (int) MIN(length, 100), text);
        REQUIRE(!named[i], "the shape names %s twice", op->lengths[i]);
        named[i] = true;
        text = skip_blanks(text + length);
        REQUIRE(*text++ == '=' && qmat_take_range(&text, SEPARATORS, &shape->lengths[i]),
                "in the shape, %s must have = and a range, such as 4096, 2-4 or 129-",
                op->lengths[i]);
    }
    return QMAT_OK;
}

static bool is_any(struct range range)
{
    return range.least == 1 && range.most == UINT32_MAX;
}

void qmat_shape_print(const struct tunable_op *op, const struct shape *shape,
                      char text[SHAPE_TEXT_BYTES])
{
    size_t used = 0;
    text[0] = '\0';
    for (size_t i = 0; i < MAX_LENGTHS && op->lengths[i]; i++) {
        if (is_any(shape->lengths[i]))
            continue;
        used += (size_t) snprintf(text + used, SHAPE_TEXT_BYTES - used, "%s%s=", used ? "," : "",
                                  op->lengths[i]);
        used += (size_t) qmat_print_range(text + used, SHAPE_TEXT_BYTES - used, shape->lengths[i]);
    }
}

bool qmat_shape_is_any(const struct shape *shape)
{
    for (size_t i = 0; i < MAX_LENGTHS; i++)
        if (!is_any(shape->lengths[i]))
            return false;
    return true;
}

bool qmat_shape_has(const struct shape *shape, const uint64_t lengths[MAX_LENGTHS])
{
    for (size_t i = 0; i < MAX_LENGTHS; i++) {
        const struct range range = shape->lengths[i];
        if (!is_any(range) && (lengths[i] < range.least || lengths[i] > range.most))
            return false;
    }
    return true;
}
