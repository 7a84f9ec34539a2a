/* Reading and amending the text of a tuning file. */
#include "text.h"

#include "core/common/assignments.h"
#include "core/common/status.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "qmat-tuning"
#define DIGITS "0123456789"

struct name {
    int value;
    const char *text;
};

static const struct name ops[] = {{QMAT_OP_MUL_MAT, "mul_mat"},
                                  {QMAT_OP_MUL_MAT_ID, "mul_mat_id"},
                                  {QMAT_OP_MUL_MAT_PLAIN, "mul_mat_plain"},
                                  {0}};
static const struct name precisions[] = {
    {QMAT_PRECISION_FAST, "fast"}, {QMAT_PRECISION_DEFAULT, "default"}, {0}};

/* Both end at the name without a text if there is no match. */
static const struct name *by_text(const struct name *name, const char *text)
{
    while (name->text && !name_is(text, name->text))
        name++;
    return name;
}

static const struct name *by_value(const struct name *name, int value)
{
    while (name->text && name->value != value)
        name++;
    return name;
}

static const struct qmat_type_info *type_named(const char *text)
{
    const struct qmat_type_info *type;
    for (size_t i = 0; (type = qmat_type_at(i)); i++)
        if (name_is(text, type->name))
            break;
    return type;
}

/* Reading. Each function cuts what it takes off the front of a line. */

/* "" at the end of the line. */
static char *take_word(char **line)
{
    char *word = *line + strspn(*line, BLANKS);
    *line = word + strcspn(word, BLANKS);
    if (**line)
        *(*line)++ = '\0';
    return word;
}

static bool take_number(char **line, uint32_t *number)
{
    if (!strspn(*line, DIGITS))
        return false;
    const unsigned long long value = strtoull(*line, line, 10);
    *number = (uint32_t) value;
    return value >= 1 && value <= UINT32_MAX;
}

static bool ends_word(const char *at)
{
    return !*at || strchr(BLANKS, *at);
}

/* "8", "2-4" or "129-", with any blanks around the dash. The settings follow, and the name of one
 * may start with a dash or a digit. */
static bool take_range(char **line, struct qmat_tuned *tuned)
{
    *line += strspn(*line, BLANKS);
    if (!take_number(line, &tuned->least_n))
        return false;
    tuned->most_n = tuned->least_n;
    char *dash = *line + strspn(*line, BLANKS);
    if (*dash != '-' || !ends_word(dash + 1 + strspn(dash + 1, DIGITS)))
        return ends_word(*line);
    tuned->most_n = UINT32_MAX;
    *line = dash + 1 + strspn(dash + 1, BLANKS);
    if (!**line || !ends_word(*line + strspn(*line, DIGITS)))
        return true;
    return take_number(line, &tuned->most_n) && tuned->most_n >= tuned->least_n;
}

static bool are_assignments(const char *text)
{
    struct assignment next = {0};
    while (next_assignment(&text, &next))
        if (!next.well_formed)
            return false;
    return next.well_formed;
}

static enum qmat_status add_entry(struct tuning_text *parsed, const struct tuning_entry *entry)
{
    if (powerof2(parsed->entry_count)) {
        struct tuning_entry *entries =
            reallocarray(parsed->entries, MAX(2 * parsed->entry_count, 1), sizeof *entries);
        if (!entries)
            return NO_MEMORY();
        parsed->entries = entries;
    }
    parsed->entries[parsed->entry_count++] = *entry;
    return QMAT_OK;
}

static enum qmat_status read_entry(struct tuning_text *parsed, char *line,
                                   struct tuning_entry entry)
{
    struct qmat_tuned *tuned = &entry.tuned;
    char *note = line;
    line = strsep(&note, "#");
    tuned->size = sizeof *tuned;
    tuned->note = note ? trim(note) : NULL;
    tuned->plugin = take_word(&line);
    const char *op_word = take_word(&line);
    const char *type_word = take_word(&line);
    const char *precision_word = take_word(&line);
    REQUIRE(take_range(&line, tuned),
            "its fifth field must be a range of n, such as 1, 2-4 or 129-");
    tuned->settings = trim(line);
    REQUIRE(are_assignments(tuned->settings), "its settings must have the form name=number");

    const struct name *op = by_text(ops, op_word);
    const struct qmat_type_info *type = type_named(type_word);
    const struct name *precision = by_text(precisions, precision_word);
    if (!op->text) {
        entry.unknown = (struct unknown_field){"op", op_word};
    } else if (!type) {
        entry.unknown = (struct unknown_field){"type", type_word};
    } else if (!precision->text) {
        entry.unknown = (struct unknown_field){"precision", precision_word};
    } else {
        tuned->op = (enum qmat_op_kind) op->value;
        tuned->type = type->type;
        tuned->precision = (enum qmat_precision) precision->value;
    }
    return add_entry(parsed, &entry);
}

static enum qmat_status read_version(const char *keyword, char *line)
{
    uint32_t version;
    REQUIRE(name_is(keyword, MAGIC) && take_number(&line, &version),
            "it must be \"" MAGIC "\" and a version");
    if (version > TUNING_VERSION)
        return FAIL(QMAT_UNSUPPORTED,
                    "its format is version %" PRIu32 ", and qmat %s reads up to %d", version,
                    qmat_version(), TUNING_VERSION);
    REQUIRE(!*line, "something follows the version");
    return QMAT_OK;
}

/* What the next line that is not a comment must be. */
enum expected {
    VERSION_LINE,
    DEVICE_LINE,
    DRIVER_LINE,
    ENTRY_OR_END,
    NOTHING,
};

static enum qmat_status read_line(struct tuning_text *parsed, enum expected *expected, char *line,
                                  struct tuning_entry place)
{
    const char *keyword = take_word(&line);
    line = trim(line);
    if (!keyword[0] || keyword[0] == '#')
        return QMAT_OK;
    if (*expected == ENTRY_OR_END && name_is(keyword, "tuned"))
        return read_entry(parsed, line, place);
    switch ((*expected)++) {
    case VERSION_LINE:
        return read_version(keyword, line);
    case DEVICE_LINE:
        REQUIRE(name_is(keyword, "device"), "it must start with \"device\"");
        parsed->device = line;
        return QMAT_OK;
    case DRIVER_LINE:
        REQUIRE(name_is(keyword, "driver"), "it must start with \"driver\"");
        parsed->driver = line;
        return QMAT_OK;
    case ENTRY_OR_END:
        REQUIRE(name_is(keyword, "end") && !*line, "it must start with \"tuned\" or be \"end\"");
        parsed->last_line_at = place.begin;
        return QMAT_OK;
    default:
        return FAIL(QMAT_INVALID, "it comes after \"end\"");
    }
}

static bool starts_with(const char *text, size_t bytes, const char *start)
{
    return bytes >= strlen(start) && memcmp(text, start, strlen(start)) == 0;
}

enum qmat_status qmat_tuning_parse(const char *text, size_t bytes, struct tuning_text *parsed)
{
    *parsed = (struct tuning_text){0};
    REQUIRE(!starts_with(text, bytes, "\xff\xfe") && !starts_with(text, bytes, "\xfe\xff"),
            "it is saved as UTF-16, and must be UTF-8");
    parsed->text = strndup(text, bytes);
    parsed->words = strndup(text, bytes);
    if (!parsed->text || !parsed->words)
        return NO_MEMORY();

    /* The limits are checked last, since a newer version may have others. */
    enum expected expected = VERSION_LINE;
    char *rest = parsed->words + (starts_with(text, bytes, "\xef\xbb\xbf") ? 3 : 0);
    for (size_t number = 1; rest; number++) {
        if (expected > VERSION_LINE && bytes > TUNING_MAX_BYTES)
            break;
        char *line = strsep(&rest, "\n");
        const size_t begin = (size_t) (line - parsed->words);
        const struct tuning_entry place = {
            .line = number, .begin = begin, .end = begin + strlen(line) + 1};
        const enum qmat_status status = read_line(parsed, &expected, line, place);
        REQUIRE(status != QMAT_INVALID, "line %zu is damaged: %s", number, qmat_last_error());
        TRY(status);
    }
    REQUIRE(bytes <= TUNING_MAX_BYTES, "it is over the limit of %d MiB", TUNING_MAX_BYTES >> 20);
    REQUIRE(strlen(parsed->text) == bytes, "it holds a zero byte, and so is not text");
    REQUIRE(expected == NOTHING, "it is cut short: the last line, \"end\", is missing");
    return QMAT_OK;
}

void qmat_tuning_text_free(struct tuning_text *parsed)
{
    free(parsed->text);
    free(parsed->words);
    free(parsed->entries);
    *parsed = (struct tuning_text){0};
}

/* Writing. Whatever is written is read again, so that nothing unreadable is ever saved. */

struct draft {
    FILE *stream;
    char *text;
    size_t bytes;
};

static enum qmat_status draft_open(struct draft *draft)
{
    draft->stream = open_memstream(&draft->text, &draft->bytes);
    return draft->stream ? QMAT_OK : NO_MEMORY();
}

static enum qmat_status draft_parse(struct draft *draft, struct tuning_text *parsed)
{
    *parsed = (struct tuning_text){0};
    const bool failed = ferror(draft->stream);
    const enum qmat_status status = fclose(draft->stream) != 0 || failed || !draft->text
                                        ? NO_MEMORY()
                                        : qmat_tuning_parse(draft->text, draft->bytes, parsed);
    free(draft->text);
    return status;
}

/* Names come from drivers and notes from hosts, and neither may start a line of its own. */
static void put_on_line(FILE *stream, const char *before, const char *text)
{
    (void) fputs(before, stream);
    for (const unsigned char *c = (const unsigned char *) text; *c; c++)
        (void) fputc(*c < ' ' || *c == 0x7f ? ' ' : *c, stream);
}

enum qmat_status qmat_tuning_start(const struct qmat_device_info *device,
                                   struct tuning_text *parsed)
{
    *parsed = (struct tuning_text){0};
    struct draft draft = {0};
    TRY(draft_open(&draft));
    (void) fprintf(draft.stream, MAGIC " %d", TUNING_VERSION);
    put_on_line(draft.stream, "\ndevice ", device->name);
    put_on_line(draft.stream, "\ndriver ", device->driver);
    (void) fputs("\n#     plugin op type precision n settings\nend\n", draft.stream);
    return draft_parse(&draft, parsed);
}

static void put_entry(FILE *stream, const struct qmat_tuned *tuned)
{
    (void) fprintf(stream, "tuned %s %s %s %s %" PRIu32, tuned->plugin,
                   by_value(ops, (int) tuned->op)->text, qmat_type_get(tuned->type)->name,
                   by_value(precisions, tuned->precision)->text, tuned->least_n);
    if (tuned->most_n == UINT32_MAX)
        (void) fputc('-', stream);
    else if (tuned->most_n > tuned->least_n)
        (void) fprintf(stream, "-%" PRIu32, tuned->most_n);
    put_on_line(stream, " ", tuned->settings);
    if (tuned->note)
        put_on_line(stream, "  # ", tuned->note);
    (void) fputc('\n', stream);
}

static bool same_ops(const struct qmat_tuned *a, const struct qmat_tuned *b)
{
    return a->op == b->op && a->type == b->type && a->precision == b->precision &&
           a->least_n == b->least_n && a->most_n == b->most_n && name_is(a->plugin, b->plugin);
}

enum qmat_status qmat_tuning_amend(struct tuning_text *parsed, const struct qmat_tuned *tuned)
{
    REQUIRE(tuned->plugin[0] && !strpbrk(tuned->plugin, "#" BLANKS),
            "a plugin can only be tuned if its name is one word");
    REQUIRE(by_value(ops, (int) tuned->op)->text, "the op must be one qmat_op_kind");
    REQUIRE(qmat_type_get(tuned->type), "type %d is not a weight type", (int) tuned->type);
    REQUIRE(by_value(precisions, tuned->precision)->text,
            "only precisions fast and default are tuned");
    REQUIRE(tuned->least_n >= 1 && tuned->least_n <= tuned->most_n,
            "least_n must be from 1 to most_n");

    struct draft draft = {0};
    TRY(draft_open(&draft));
    size_t at = 0;
    for (size_t i = 0; i < parsed->entry_count; i++) {
        if (same_ops(&parsed->entries[i].tuned, tuned)) {
            (void) fwrite(parsed->text + at, 1, parsed->entries[i].begin - at, draft.stream);
            at = parsed->entries[i].end;
        }
    }
    (void) fwrite(parsed->text + at, 1, parsed->last_line_at - at, draft.stream);
    if (tuned->settings[strspn(tuned->settings, SEPARATORS)])
        put_entry(draft.stream, tuned);
    (void) fputs(parsed->text + parsed->last_line_at, draft.stream);
    qmat_tuning_text_free(parsed);
    return draft_parse(&draft, parsed);
}
