/* Names as people type them: in any case, and with blanks around them. Only ASCII letters are
 * folded. strcasecmp() follows the host's locale, and in Turkish "I" is not the capital of "i". */
#ifndef QMAT_NAMES_H
#define QMAT_NAMES_H

#include <stdbool.h>
#include <string.h>

#define BLANKS " \t\r\n"

static inline char ascii_lower(char c)
{
    return (char) (c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

static inline const char *skip_blanks(const char *text)
{
    return text + strspn(text, BLANKS);
}

/* True of NULL too. */
static inline bool is_blank(const char *text)
{
    return !text || !*skip_blanks(text);
}

/* Of the first `length` bytes, less the blanks at their end. */
static inline size_t trimmed_length(const char *text, size_t length)
{
    while (length && strchr(BLANKS, text[length - 1]))
        length--;
    return length;
}

/* In place. */
static inline char *trim(char *text)
{
    text += strspn(text, BLANKS);
    text[trimmed_length(text, strlen(text))] = '\0';
    return text;
}

/* In place: lower case, and no blanks. For patterns of names that have neither. */
static inline char *fold_pattern(char *pattern)
{
    char *to = pattern;
    for (const char *from = pattern; *(from = skip_blanks(from)); from++)
        *to++ = ascii_lower(*from);
    *to = '\0';
    return pattern;
}

static inline bool name_starts_with(const char *name, const char *typed, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (ascii_lower(name[i]) != ascii_lower(typed[i]))
            return false;
    return true;
}

/* Whether the first `length` bytes of `typed` are that name. */
static inline bool name_is_n(const char *typed, size_t length, const char *name)
{
    length = trimmed_length(typed, length);
    const size_t blanks = length ? strspn(typed, BLANKS) : 0;
    return name_starts_with(name, typed + blanks, length - blanks) && !name[length - blanks];
}

static inline bool name_is(const char *typed, const char *name)
{
    return name_is_n(typed, strlen(typed), name);
}

static inline bool is_part_of_name(const char *typed, const char *name)
{
    typed = skip_blanks(typed);
    const size_t length = trimmed_length(typed, strlen(typed));
    for (; *name; name++)
        if (name_starts_with(name, typed, length))
            return true;
    return false;
}

#endif
