/* Writers are serialised by a lock, and rename a whole new file into place. So readers need no
 * lock, and a writer that is killed leaves the old file. */
#include "file.h"

#include "core/common/folders.h"
#include "core/common/names.h"
#include "core/device/device.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* A file's name ends in a digest of the device and one of the driver, of 8 digits each. */
#define SUFFIX ".txt"
#define DRIVER_DIGITS 8

static uint32_t short_digest(const char *text)
{
    const uint64_t digest = qmat_digest(0, text, strlen(text));
    return (uint32_t) (digest ^ digest >> 32);
}

char *qmat_tuning_path(const char *folder, const struct qmat_device_info *device)
{
    char words[64];
    (void) snprintf(words, sizeof words, "%s %s ", device->runtime, device->name);
    size_t length = 0;
    for (const char *c = words; *c; c++) {
        if ((*c >= '0' && *c <= '9') || (*c >= 'a' && *c <= 'z') || (*c >= 'A' && *c <= 'Z'))
            words[length++] = *c;
        else if (length && words[length - 1] != '-')
            words[length++] = '-';
    }
    return qmat_string("%s/%.*s%08" PRIx32 "-%08" PRIx32 SUFFIX, folder, (int) length, words,
                       short_digest(device->name), short_digest(device->driver));
}

static enum qmat_status system_failure(const char *what)
{
    return errno == ENOMEM ? NO_MEMORY() : FAIL(QMAT_FAILED, "%s: %m", what);
}

static enum qmat_status parse_file(int file, struct tuning_text *parsed)
{
    struct stat about;
    if (fstat(file, &about) != 0)
        return system_failure("it cannot be read");
    if (!S_ISREG(about.st_mode))
        return FAIL(QMAT_FAILED, "it is not a regular file");
    const size_t most = (size_t) MIN(about.st_size, TUNING_MAX_BYTES) + 1;
    char *text = malloc(most);
    if (!text)
        return NO_MEMORY();
    const ssize_t bytes = read(file, text, most);
    const enum qmat_status status = bytes < 0 ? system_failure("it cannot be read")
                                              : qmat_tuning_parse(text, (size_t) bytes, parsed);
    free(text);
    return status;
}

/* `parsed` comes in as the device's text without entries, and stays so if there is no file or it
 * fails. QMAT_INVALID means that the file is of no use to any version. */
static enum qmat_status load(const char *path, struct tuning_text *parsed, bool *exists)
{
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    *exists = file >= 0;
    if (file < 0)
        return errno == ENOENT || errno == ENOTDIR ? QMAT_OK : system_failure("it cannot be read");
    struct tuning_text found = {0};
    enum qmat_status status = parse_file(file, &found);
    (void) close(file);
    if (status == QMAT_OK &&
        (!name_is(found.device, parsed->device) || !name_is(found.driver, parsed->driver)))
        status = FAIL(QMAT_INVALID, "it is stale: it was made on %.200s with driver %.200s",
                      found.device, found.driver);
    qmat_tuning_text_free(status == QMAT_OK ? parsed : &found);
    if (status == QMAT_OK)
        *parsed = found;
    return status;
}

static enum qmat_status check_other_drivers(const char *path)
{
    const char *name = strrchr(path, '/') + 1;
    const size_t shared = strlen(name) - strlen(SUFFIX) - DRIVER_DIGITS;
    char folder[PATH_MAX];
    (void) snprintf(folder, sizeof folder, "%.*s", (int) (name - path), path);
    DIR *listing = opendir(folder);
    if (!listing)
        return QMAT_OK;
    enum qmat_status status = QMAT_OK;
    for (const struct dirent *other; status == QMAT_OK && (other = readdir(listing));) {
        if (strlen(other->d_name) == strlen(name) && strcmp(other->d_name, name) != 0 &&
            strncmp(other->d_name, name, shared) == 0)
            status = FAIL(QMAT_INVALID, "%s%s: it is stale: it was made with another driver",
                          folder, other->d_name);
    }
    (void) closedir(listing);
    return status;
}

enum qmat_status qmat_tuning_read(const char *path, const struct qmat_device_info *device,
                                  struct tuning_text *parsed)
{
    bool exists;
    TRY(qmat_tuning_start(device, parsed));
    const enum qmat_status status = load(path, parsed, &exists);
    if (status != QMAT_OK)
        return FAIL(status, "%s: %s", path, qmat_last_error());
    return exists ? QMAT_OK : check_other_drivers(path);
}

/* A damaged file may hold hours of tuning, which an editor can still bring back. */
static enum qmat_status set_aside(const qmat_device *device, const char *path)
{
    char kept[PATH_MAX + 32];
    unsigned number = 0;
    do
        (void) snprintf(kept, sizeof kept, "%s.ignored-%u", path, ++number);
    while (access(kept, F_OK) == 0);
    if (rename(path, kept) != 0)
        return system_failure("the old file cannot be moved aside");
    qmat_log(device, QMAT_LOG_WARNING, "the tuning file that was ignored is now %s", kept);
    return QMAT_OK;
}

static enum qmat_status replace(const char *path, const char *text)
{
    char draft[PATH_MAX + 32];
    (void) snprintf(draft, sizeof draft, "%s.new", path);
    FILE *file = fopen(draft, "we");
    if (!file)
        return system_failure("its folder cannot be written");
    const bool written = fputs(text, file) >= 0 && fflush(file) == 0 && fsync(fileno(file)) == 0;
    if (fclose(file) == 0 && written && rename(draft, path) == 0)
        return QMAT_OK;
    const enum qmat_status status = system_failure("it cannot be written");
    (void) unlink(draft);
    return status;
}

static enum qmat_status save_locked(const qmat_device *device, const char *path,
                                    const struct qmat_tuning_entry *tuned,
                                    struct tuning_text *parsed)
{
    bool exists;
    TRY(qmat_tuning_start(&device->found->info, parsed));
    const enum qmat_status loaded = load(path, parsed, &exists);
    if (loaded != QMAT_OK && loaded != QMAT_INVALID)
        return loaded;
    if (tuned)
        TRY(qmat_tuning_amend(parsed, tuned));
    if (loaded == QMAT_INVALID)
        TRY(set_aside(device, path));
    /* A link, as into a repository of settings, stays one. */
    char target[PATH_MAX];
    return replace(realpath(path, target) ? target : path, parsed->text);
}

static enum qmat_status lock_folder(const char *folder, int *lock)
{
    char path[PATH_MAX];
    (void) snprintf(path, sizeof path, "%s/.lock", folder);
    qmat_make_parents(path);
    *lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (*lock < 0)
        return system_failure("its folder cannot be written");
    return TEMP_FAILURE_RETRY(flock(*lock, LOCK_EX)) == 0
               ? QMAT_OK
               : system_failure("its folder cannot be locked");
}

enum qmat_status qmat_tuning_save(const qmat_device *device, const char *path,
                                  const struct qmat_tuning_entry *tuned, struct tuning_text *parsed)
{
    *parsed = (struct tuning_text){0};
    if (strlen(path) >= PATH_MAX)
        return FAIL(QMAT_FAILED, "the path of the tuning file is over %d bytes", PATH_MAX - 1);
    int lock;
    enum qmat_status status = lock_folder(device->context->tuning_dir, &lock);
    if (status == QMAT_OK)
        status = save_locked(device, path, tuned, parsed);
    if (lock >= 0)
        (void) close(lock);
    return status == QMAT_OK ? status : FAIL(status, "cannot save %s: %s", path, qmat_last_error());
}
