/* The cache on disk, which holds pipelines and verdicts, under everything that befalls a home
 * folder. An entry comes back whole or not at all, and the device works either way. */
#include "tests/support/fixture.h"

#include <ftw.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    KEY = 7,
    SMALL = 24,
    LARGE = 100000,
    STORES = 100,
    NOBODY = 65534,
};

#define MISSING (-1)
#define TORN (-2)

static struct fixture *host;

static void open_host(void)
{
    host = fixture_open(fixture_create(BUILD_DIR "/plugins/cpu/.libs", "."), "cpu", "");
}

/* An entry is one byte over and over, and its length goes with that byte. */
static void store(uint8_t byte, size_t bytes)
{
    void *data = memset(must_alloc(bytes + byte, 1), byte, bytes + byte);
    qmat_cache_store(host->device, KEY, data, bytes + byte);
    free(data);
}

static int load(size_t bytes)
{
    size_t found = 0;
    uint8_t *data = qmat_cache_load(host->device, KEY, &found);
    if (!data)
        return MISSING;
    int byte = found == bytes + data[0] && same_bits(data, data + 1, found - 1) ? data[0] : TORN;
    free(data);
    return byte;
}

/* The device is closed for the fork: a lock that one of its threads held would stay locked. */
static pid_t start_child(bool (*job)(void))
{
    fixture_free(host);
    pid_t child = fork();
    if (child < 0)
        tap_bail_out("cannot fork");
    open_host();
    if (child == 0)
        _exit(job() ? EXIT_SUCCESS : EXIT_FAILURE);
    return child;
}

/* As waitpid() gives it: 0 for success. */
static int child_status(pid_t child)
{
    int status = -1;
    waitpid(child, &status, 0);
    return status;
}

static size_t count_files(const char *pattern)
{
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static bool store_and_load_often(void)
{
    bool whole = true;
    for (int i = 0; i < STORES; i++) {
        store((uint8_t) (getpid() + i), LARGE);
        whole &= load(LARGE) >= 0;
    }
    return whole;
}

static void test_writers(void)
{
    pid_t first = start_child(store_and_load_often);
    pid_t second = start_child(store_and_load_often);
    int statuses = child_status(first);
    statuses |= child_status(second);
    tap_ok(statuses == 0, "two writers at once only ever read whole entries");
    tap_ok(count_files("*/*") == 1, "and leave one file");
}

/* The data fit, and the signal comes with the bytes that follow them. */
static bool store_beyond_file_limit(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){LARGE + 2, LARGE + 2});
    store(2, LARGE);
    return true;
}

static void test_interrupted_writes(void)
{
    store(1, LARGE);
    signal(SIGXFSZ, SIG_IGN);
    int status = child_status(start_child(store_beyond_file_limit));
    tap_ok(status == 0 && load(LARGE) == 1 && count_files("*/*") == 1,
           "a write that runs out of room keeps the old entry, and leaves nothing");
    signal(SIGXFSZ, SIG_DFL);
    status = child_status(start_child(store_beyond_file_limit));
    tap_ok(WIFSIGNALED(status) && load(LARGE) == 1, "a kill in mid-write keeps the old entry");
    store(3, LARGE);
    tap_ok(load(LARGE) == 3, "and the next write succeeds");
}

static void overwrite(const char *path, const uint8_t *data, size_t bytes)
{
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(data, 1, bytes, file) != bytes || fclose(file))
        tap_bail_out("cannot write %s", path);
}

static void test_damage(void)
{
    store(4, SMALL);
    glob_t found = {0};
    uint8_t sound[4 * SMALL] = {0};
    FILE *file = glob("*/0*07", 0, NULL, &found) ? NULL : fopen(found.gl_pathv[0], "rb");
    if (!file)
        tap_bail_out("the entry is not there");
    const char *path = found.gl_pathv[0];
    size_t bytes = fread(sound, 1, sizeof sound, file);
    fclose(file);

    bool lengths = true;
    for (size_t length = 0; length <= sizeof sound; length++) {
        overwrite(path, sound, length);
        lengths &= load(SMALL) == (length == bytes ? 4 : MISSING);
    }
    tap_ok(lengths, "an entry of any other length is passed over");
    bool flips = true;
    for (size_t bit = 0; bit < 8 * bytes; bit++) {
        sound[bit / 8] ^= 1U << bit % 8;
        overwrite(path, sound, bytes);
        flips &= load(SMALL) == MISSING;
        sound[bit / 8] ^= 1U << bit % 8;
    }
    tap_ok(flips, "so is one with any bit flipped");
    store(5, SMALL);
    tap_ok(load(SMALL) == 5, "and the next write mends it");
    globfree(&found);
}

static mode_t folder_mode;

static int set_mode(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void) status, (void) walk;
    return chmod(path, kind == FTW_D ? folder_mode : 0444);
}

/* Permissions do not bind root. */
static bool store_without_permission(void)
{
    if ((geteuid() == 0 && setuid(NOBODY) != 0) || mkdir("proof", 0700) == 0)
        return false;
    store(6, SMALL);
    return load(SMALL) == 5;
}

static void test_read_only(void)
{
    folder_mode = 0555;
    nftw(".", set_mode, 8, FTW_PHYS);
    tap_ok(child_status(start_child(store_without_permission)) == 0,
           "a read-only cache is read, and a write to it is dropped");
    folder_mode = 0755;
    nftw(".", set_mode, 8, FTW_PHYS);
}

static void set_variable(const char *name, const char *value)
{
    if (value)
        setenv(name, value, 1);
    else
        unsetenv(name);
}

/* In an empty folder, a host with those variables gets right answers, and `kept` is where its cache
 * went. For NULL, nothing may have been created. A value that starts with / is in that folder. */
static void test_home(const char *home, const char *xdg, const char *kept, const char *name)
{
    const char *folder = new_folder();
    if (chdir(folder) != 0 || mkdir("home", 0700) != 0)
        tap_bail_out("cannot prepare %s", folder);
    overwrite("file", (const uint8_t *) "", 0);
    const char *values[] = {home, xdg};
    const char *names[] = {"HOME", "XDG_CACHE_HOME"};
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        char *full = values[i] && *values[i] == '/' ? must_format("%s%s", folder, values[i]) : NULL;
        set_variable(names[i], full ? full : values[i]);
        free(full);
    }

    struct fixture *fixture = must_alloc(1, sizeof *fixture);
    MUST(qmat_context_create(
        QMAT_PARAMS(qmat_context_params, .plugin_path = BUILD_DIR "/plugins/cpu/.libs"),
        &fixture->context));
    struct matrix matrix =
        matrix_create(fixture_open(fixture, "cpu", "")->device, QMAT_TYPE_Q8_0, 8, 32);
    bool in_place = kept ? count_files(kept) == 1 : count_files("home/.[!.]*") == 0;
    tap_ok(matrix_multiplies(&matrix, 1) && in_place && count_files("*") == 2, "%s", name);
    matrix_free(&matrix);
    fixture_free(fixture);
}

int main(void)
{
    if (chdir(new_folder()) != 0)
        tap_bail_out("cannot enter a new folder");
    open_host();
    test_writers();
    test_interrupted_writes();
    test_damage();
    test_read_only();
    fixture_free(host);

    unsetenv("QMAT_CACHE_DIR");
    test_home("/home", NULL, "home/.cache/qmat/*/*", "the cache goes into the home folder");
    test_home("/home", "/home/a/b", "home/a/b/qmat/*/*",
              "or into XDG_CACHE_HOME, which is created");
    test_home("/home", "a", "home/.cache/qmat/*/*", "unless that is a relative path");
    test_home(NULL, NULL, NULL, "without a home, nothing is kept");
    test_home("", "", NULL, "nor with empty variables");
    test_home("/absent", NULL, NULL, "a missing home is not created");
    test_home("/file", "/file/a", NULL, "a file in place of a folder does no harm");
    return tap_done();
}
