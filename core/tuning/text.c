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

/* "mul_mat" or "mul_mat(m=64,k=512)". */
static void take_op(char **line, struct qmat_tuning_entry *tuned)
{
    char *op = *line + strspn(*line, BLANKS);
    char *end = op + strcspn(op, "(" BLANKS);
    char *open = end + strspn(end, BLANKS);
    char *close = *open == '(' ? strchr(open, ')') : NULL;
    if (!close) {
        tuned->op = take_word(line);
        return;
    }
    *end = *close = '\0';
    tuned->op = op;
    tuned->shape = open + 1;
    *line = close + 1;
}

static bool take_batch_sizes(char **line, struct qmat_tuning_entry *tuned)
{
    const char *rest = *line;
    struct range n = {0};
    const bool taken = qmat_take_range(&rest, BLANKS, &n);
    *line += rest - *line;
    tuned->least_n = n.least;
    tuned->most_n = n.most;
    return taken;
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
    struct qmat_tuning_entry *tuned = &entry.tuned;
    char *note = line;
    line = strsep(&note, "#");
    tuned->size = sizeof *tuned;
    tuned->note = note ? trim(note) : NULL;
    tuned->plugin = take_word(&line);
    take_op(&line, tuned);
    const char *type_word = take_word(&line);
    const char *precision_word = take_word(&line);
    REQUIRE(take_batch_sizes(&line, tuned),
            "its fifth field must be a range of n, such as 1, 2-4 or 129-");
    tuned->settings = trim(line);
    REQUIRE(are_assignments(tuned->settings), "its settings must have the form name=number");

    const struct tunable_op *op = qmat_tunable_op_named(tuned->op);
    const struct qmat_type_info *type = type_named(type_word);
    const struct name *precision = by_text(precisions, precision_word);
    if (!op) {
        entry.unknown = (struct unknown_field){"op", tuned->op};
    } else if (!type) {
        entry.unknown = (struct unknown_field){"type", type_word};
    } else if (!precision->text) {
        entry.unknown = (struct unknown_field){"precision", precision_word};
    } else if (qmat_shape_parse(op, tuned->shape, &entry.shape) == QMAT_OK) {
        entry.op = op;
        tuned->op = op->name;
        tuned->shape = qmat_shape_is_any(&entry.shape) ? NULL : tuned->shape;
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
    REQUIRE(memchr(text, '\n', bytes) || !memchr(text, '\r', bytes),
            "its lines end in CR alone, and must end in LF or CRLF");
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

static void put_entry(FILE *stream, const struct tuning_entry *entry)
{
    const struct qmat_tuning_entry *tuned = &entry->tuned;
    char text[SHAPE_TEXT_BYTES];
    (void) fprintf(stream, "tuned %s %s", tuned->plugin, entry->op->name);
    qmat_shape_print(entry->op, &entry->shape, text);
    if (text[0])
        (void) fprintf(stream, "(%s)", text);
    (void) qmat_print_range(text, sizeof text, (struct range){tuned->least_n, tuned->most_n});
    (void) fprintf(stream, " %s %s %s", qmat_type_get(tuned->type)->name,
                   by_value(precisions, tuned->precision)->text, text);
    put_on_line(stream, " ", tuned->settings);
    if (tuned->note)
        put_on_line(stream, "  # ", tuned->note);
    (void) fputc('\n', stream);
}

static bool same_ops(const struct tuning_entry *left, const struct tuning_entry *right)
{
    const struct qmat_tuning_entry *a = &left->tuned, *b = &right->tuned;
    return left->op == right->op && memcmp(&left->shape, &right->shape, sizeof left->shape) == 0 &&
           a->type == b->type && a->precision == b->precision && a->least_n == b->least_n &&
           a->most_n == b->most_n && name_is(a->plugin, b->plugin);
}

enum qmat_status qmat_tuning_amend(struct tuning_text *parsed,
                                   const struct qmat_tuning_entry *tuned)
{
    struct tuning_entry entry = {*tuned, .op = qmat_tunable_op_named(tuned->op)};
    REQUIRE(tuned->plugin[0] && !strpbrk(tuned->plugin, "#" BLANKS),
            "a plugin can only be tuned if its name is one word");
    REQUIRE(entry.op, "qmat %s tunes no op named \"%.100s\"", qmat_version(), tuned->op);
    TRY(qmat_shape_parse(entry.op, tuned->shape, &entry.shape));
    REQUIRE(qmat_type_get(tuned->type), "type %d is not a weight type", (int) tuned->type);
    REQUIRE(by_value(precisions, tuned->precision)->text,
            "only precisions fast and default are tuned");
    REQUIRE(tuned->least_n >= 1 && tuned->least_n <= tuned->most_n,
            "least_n must be from 1 to most_n");

    struct draft draft = {0};
    TRY(draft_open(&draft));
    size_t at = 0;
    for (size_t i = 0; i < parsed->entry_count; i++) {
        if (same_ops(&parsed->entries[i], &entry)) {
            (void) fwrite(parsed->text + at, 1, parsed->entries[i].begin - at, draft.stream);
            at = parsed->entries[i].end;
        }
    }
    (void) fwrite(parsed->text + at, 1, parsed->last_line_at - at, draft.stream);
    if (tuned->settings[strspn(tuned->settings, SEPARATORS)])
        put_entry(draft.stream, &entry);
    (void) fputs(parsed->text + parsed->last_line_at, draft.stream);
    qmat_tuning_text_free(parsed);
    return draft_parse(&draft, parsed);
}
