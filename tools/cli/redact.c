#include "redact.h"

#include "text.h"
#include "tools/harness/util.h"

#include <ctype.h>
#include <fnmatch.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

/* A shorter name counts only as a whole word, since it is part of many. */
#define LONG_NAME 4

static bool is_word_character(char character)
{
    return isalnum((unsigned char) character);
}

static bool starts_word(const char *line, const char *at)
{
    return at == line || !is_word_character(at[-1]);
}

/* `*line` is replaced by a copy with `mark` in place of the bytes from `from` to `to`. Returns the
 * place behind the mark. */
static char *replace(char **line, const char *from, const char *to, const char *mark)
{
    const int before = (int) (from - *line);
    char *replaced = must_format("%.*s%s%s", before, *line, mark, to);
    free(*line);
    *line = replaced;
    return replaced + before + strlen(mark);
}

/* Paths */

/* A path may hold blanks and colons. So all is dropped up to the line's last slash, and from there
 * up to the colon that starts a reason. */
static void drop_path(char **line, const char *start, size_t known_length)
{
    const char *slash = strrchr(start, '/'), *known_end = start + known_length;
    const char *last = slash && slash > known_end ? slash : known_end, *reason = strstr(last, ": ");
    replace(line, start, reason ? reason : strchr(last, '\0'), "<path>");
}

/* Where the first absolute path starts, or NULL. The slash in GB/s starts none. */
static const char *find_absolute(const char *line)
{
    for (const char *at = line; (at = strchr(at, '/')); at++) {
        if (starts_word(line, at) && at[1] != ' ')
            return at;
    }
    return NULL;
}

/* A relative folder looks like any other word, until a slash or a closing quote follows. */
static const char *find_folder(const char *line, const char *folder)
{
    for (const char *at = line; (at = strstr(at, folder)); at++) {
        const char next = at[strlen(folder)];
        if (starts_word(line, at) &&
            (strchr(folder, '/') || next == '/' || next == '"' || next == ':'))
            return at;
    }
    return NULL;
}

static bool names_folders(const char *variable)
{
    return fnmatch("@(*PATH|*_DIR|*_DIRS|*HOME|*_FILES|*_FILENAMES|*_VENDORS)=*", variable,
                   FNM_EXTMATCH) == 0;
}

static void drop_paths(char **line)
{
    const char *start = find_absolute(*line), *known_end = *line;
    for (char **variable = environ; *variable; variable++) {
        if (!names_folders(*variable))
            continue;
        const char *value = strchr(*variable, '=') + 1;
        char *folders = escape(value, strlen(value));
        for (char *rest = folders; rest;) {
            const char *folder = strsep(&rest, ":");
            const char *at = folder[strspn(folder, "./")] ? find_folder(*line, folder) : NULL;
            if (!at)
                continue;
            start = start && start < at ? start : at;
            known_end = MAX(known_end, at + strlen(folder));
        }
        free(folders);
    }
    if (start)
        drop_path(line, start, known_end > start ? (size_t) (known_end - start) : 0);
}

/* Names */

static void drop_name(char **line, const char *given, const char *ends)
{
    if (!given || !strcspn(given, ends))
        return;
    char *name = escape(given, strcspn(given, ends));
    const size_t length = strlen(name);
    for (char *at = *line; (at = strcasestr(at, name));) {
        const bool is_word = starts_word(*line, at) && !is_word_character(at[length]);
        at = is_word || length >= LONG_NAME ? replace(line, at, at + length, "<name>") : at + 1;
    }
    free(name);
}

static void drop_names(char **line)
{
    static const char *const variables[] = {"USER", "LOGNAME", "SUDO_USER"};
    const struct passwd *account = getpwuid(getuid());
    if (account) {
        drop_name(line, account->pw_gecos, ",");
        drop_name(line, account->pw_name, "");
    }
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        drop_name(line, getenv(variables[i]), "");
    struct utsname system;
    if (uname(&system) == 0)
        drop_name(line, system.nodename, ".");
}

char *redact(const char *line)
{
    char *text = escape(line, strlen(line));
    drop_paths(&text);
    drop_names(&text);
    return text;
}
