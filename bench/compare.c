/* Times qmat, and ggml's Vulkan back end on the same data, and prints CSV. One suite runs in a
 * process, since each needs its own state of ggml, of the caches or of memory. */
#include "ceilings.h"
#include "peer.h"
#include "suites.h"

#include <argp.h>
#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum peer_kind {
    NO_PEER,
    GGML,
    GGML_WITHOUT_TENSOR_CORES,
};

enum caches {
    ANY_CACHES,
    COLD_CACHES,
    WARM_CACHES,
};

struct suite {
    const char *name;
    void (*run)(struct bench *bench);
    enum peer_kind peer;
    bool floors;
    enum caches caches;
    const char *plugin;
    const char *precisions;
    double warmup;
};

static const struct suite suites[] = {
    {.name = "types", .run = suite_types, .peer = GGML, .floors = true},
    {.name = "layers", .run = suite_layers, .peer = GGML, .floors = true},
    {.name = "large", .run = suite_large, .peer = GGML, .floors = true},
    {.name = "simt",
     .run = suite_simt,
     .peer = GGML_WITHOUT_TENSOR_CORES,
     .floors = true,
     .plugin = "vulkan-generic-simt",
     .precisions = "fast,default"},
    {.name = "variants",
     .run = suite_variants,
     .peer = GGML_WITHOUT_TENSOR_CORES,
     .floors = true,
     .plugin = "vulkan-generic-simt",
     .precisions = "fast"},
    /* Its rows follow one another with no pause in which the GPU could slow down. */
    {.name = "ladder", .run = suite_ladder, .floors = true, .warmup = TIMING_DEFAULT_WARMUP / 10},
    {.name = "cold", .run = suite_first_call, .caches = COLD_CACHES},
    {.name = "warm", .run = suite_first_call, .caches = WARM_CACHES},
    {.name = "submit", .run = suite_submit},
    {.name = "load", .run = suite_load},
};

static const char documentation[] =
    "Times qmat beside ggml's Vulkan back end, checks both results, and prints CSV.\v"
    "Suites:\n"
    "  types     23 types at n = 1 and 512, and the common ones at n = 2 to 128\n"
    "  layers    other layer shapes, mul_mat_id and attention\n"
    "  large     q4_K on layers of 50 million weights or more, at n = 128 to 1024\n"
    "  simt      vulkan-generic-simt, and ggml without cooperative matrices\n"
    "  variants  the SIMT kernels' variants, each beside its alternatives\n"
    "  ladder    qmat alone at every n from 1 to 64\n"
    "  cold      the first call on each type, with new caches in --caches\n"
    "  warm      the same, with the caches that cold left there\n"
    "  submit    the host's time to submit a list of 200 ops\n"
    "  load      time and host memory to load 4.5 GB of q4_K";

enum {
    OPTION_CACHES = 256,
    OPTION_DEVICE,
    OPTION_NO_PEER,
    OPTION_PLUGIN,
    OPTION_PRECISION,
    OPTION_SHARD,
    OPTION_SHRINK,
    OPTION_TURNS,
    OPTION_TYPE,
    OPTION_WARMUP,
};

static const struct argp_option option_table[] = {
    {"caches", OPTION_CACHES, "DIR", 0, "where qmat and the driver keep compiled kernels", 0},
    {"device", OPTION_DEVICE, "NAME", 0, "a Vulkan device (default: the best)", 0},
    {"no-peer", OPTION_NO_PEER, NULL, 0, "leave ggml out", 0},
    {"plugin", OPTION_PLUGIN, "NAME", 0, "use this plugin alone", 0},
    {"precision", OPTION_PRECISION, "LIST", 0, "of fast, default and exact, with commas", 0},
    {"shard", OPTION_SHARD, "I/N", 0, "take every Nth type, from the Ith (1 to N)", 0},
    {"shrink", OPTION_SHRINK, "N", 0, "divide m and k, to try a suite on a software device", 0},
    {"turns", OPTION_TURNS, "FILE", 0,
     "compile beside the processes that lock this file, then time alone", 0},
    {"type", OPTION_TYPE, "LIST", 0, "these types alone, with commas", 0},
    {"warmup", OPTION_WARMUP, "SECONDS", 0, "before each timing (default 0.4)", 0},
    {0},
};

struct options {
    const struct suite *suite;
    const char *device, *plugin, *precisions, *caches, *lock_path;
    bool no_peer;
    struct bench bench;
};

static double parse_number(const char *text, double least, char terminator)
{
    char *end = NULL;
    double number = strtod(text, &end);
    if (end == text || *end != terminator || !(number >= least && number <= 1e6))
        errx(2, "\"%s\" is not a number from %g to a million", text, least);
    return number;
}

static uint64_t parse_types(char *list)
{
    uint64_t types = 0;
    for (const char *name; (name = strsep(&list, ","));) {
        size_t i = 0;
        while (i < BENCHMARK_TYPES && strcasecmp(name, benchmark_type(i)->name) != 0)
            i++;
        if (i == BENCHMARK_TYPES)
            errx(2, "\"%s\" is not one of the benchmark's types", name);
        types |= UINT64_C(1) << benchmark_type(i)->type;
    }
    return types;
}

static uint64_t parse_shard(const char *text)
{
    const char *slash = strchr(text, '/');
    if (!slash)
        errx(2, "--shard takes I/N, not \"%s\"", text);
    size_t first = (size_t) parse_number(text, 1, '/') - 1;
    size_t step = (size_t) parse_number(slash + 1, 1, '\0');
    uint64_t types = 0;
    for (size_t i = first; i < BENCHMARK_TYPES; i += step)
        types |= UINT64_C(1) << benchmark_type(i)->type;
    return types;
}

static void parse_precisions(const char *text, struct bench *bench)
{
    char *copy = must_format("%s", text), *list = copy;
    for (const char *name; (name = strsep(&list, ","));) {
        int precision = QMAT_PRECISION_FAST;
        while (precision <= QMAT_PRECISION_EXACT && strcmp(name, precision_name(precision)) != 0)
            precision++;
        if (precision > QMAT_PRECISION_EXACT || bench->precision_count == MAX_PRECISIONS)
            errx(2, "--precision takes fast, default and exact, not \"%s\"", text);
        bench->precisions[bench->precision_count++] = precision;
    }
    free(copy);
}

static const struct suite *parse_suite(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(suites); i++)
        if (!strcmp(name, suites[i].name))
            return &suites[i];
    errx(2, "there is no suite \"%s\"; --help lists them", name);
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    struct options *options = state->input;
    switch (key) {
    case OPTION_CACHES:
        options->caches = value;
        return 0;
    case OPTION_DEVICE:
        options->device = value;
        return 0;
    case OPTION_NO_PEER:
        options->no_peer = true;
        return 0;
    case OPTION_PLUGIN:
        options->plugin = value;
        return 0;
    case OPTION_PRECISION:
        options->precisions = value;
        return 0;
    case OPTION_SHARD:
        options->bench.types &= parse_shard(value);
        return 0;
    case OPTION_SHRINK:
        options->bench.shrink = (uint64_t) parse_number(value, 1, '\0');
        return 0;
    case OPTION_TURNS:
        options->lock_path = value;
        return 0;
    case OPTION_TYPE:
        options->bench.types &= parse_types(value);
        return 0;
    case OPTION_WARMUP:
        options->bench.warmup = parse_number(value, 0, '\0');
        return 0;
    case ARGP_KEY_ARG:
        if (options->suite)
            argp_error(state, "one suite at a time");
        options->suite = parse_suite(value);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static struct options parse_options(int argc, char **argv)
{
    struct options options = {
        .device = "vulkan",
        .bench = {.types = UINT64_MAX, .shrink = 1, .warmup = -1},
    };
    argp_err_exit_status = 2;
    argp_parse(&(struct argp){option_table, parse_option, "SUITE", documentation, NULL, NULL, NULL},
               argc, argv, 0, NULL, &options);
    const struct suite *suite = options.suite;
    if (!suite)
        errx(2, "name a suite; --help lists them");
    if (suite->caches != ANY_CACHES && !options.caches)
        errx(2, "suite %s needs --caches", suite->name);

    options.bench.suite = suite->name;
    if (!options.plugin)
        options.plugin = suite->plugin;
    if (!options.precisions)
        options.precisions = suite->precisions ? suite->precisions : "default";
    parse_precisions(options.precisions, &options.bench);
    if (options.bench.warmup < 0)
        options.bench.warmup = suite->warmup > 0 ? suite->warmup : TIMING_DEFAULT_WARMUP;
    return options;
}

static void use_caches(const char *folder, enum caches wanted)
{
    if (wanted == WARM_CACHES && access(folder, F_OK))
        err(1, "no warm caches in %s", folder);
    if (mkdir(folder, 0777) && wanted == COLD_CACHES)
        err(1, "cannot make new caches in %s", folder);
    char *absolute = realpath(folder, NULL);
    if (!absolute)
        err(1, "cannot keep caches in %s", folder);
    setenv("QMAT_CACHE_DIR", absolute, true);
    setenv("MESA_SHADER_CACHE_DIR", absolute, true);
    setenv("__GL_SHADER_DISK_CACHE_PATH", absolute, true);
    setenv("__GL_SHADER_DISK_CACHE_SKIP_CLEANUP", "1", true);
    free(absolute);
}

/* Such as that a plugin was set aside, and so is not the one being timed. */
static void log_warnings(void *data, enum qmat_log_level level, const char *message)
{
    (void) data;
    if (level == QMAT_LOG_WARNING)
        warnx("%s", message);
}

/* ggml compiles for seconds at its first call of a kernel, and an idle GPU lowers its clocks. So
 * every case runs once before any is timed. Processes that share a lock do that side by side. */
static void compile_ahead(const struct suite *suite, struct bench *bench)
{
    bench->compile_only = true;
    suite->run(bench);
    bench->compile_only = false;
}

/* Shared while compiling, and exclusive while timing. It lasts until the process ends. */
static void take_lock(int lock, int kind)
{
    if (lock >= 0 && flock(lock, kind))
        err(1, "cannot lock the file of --turns");
}

int main(int argc, char **argv)
{
    struct options options = parse_options(argc, argv);
    const struct suite *suite = options.suite;
    struct bench *bench = &options.bench;
    if (options.caches)
        use_caches(options.caches, suite->caches);

    int lock = options.lock_path ? open(options.lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0666) : -1;
    if (options.lock_path && lock < 0)
        err(1, "cannot open %s", options.lock_path);
    take_lock(lock, LOCK_SH);

    qmat_context *context = NULL;
    must_succeed(
        qmat_context_create(QMAT_PARAMS(qmat_context_params, .log = log_warnings), &context));
    must_succeed(qmat_device_open(
        context,
        QMAT_PARAMS(qmat_device_params, .device = options.device, .plugin = options.plugin),
        &bench->device));
    const struct qmat_device_info *info = qmat_device_get_info(bench->device);
    warnx("suite %s: qmat %s on %s, %s", suite->name, qmat_version(), info->name, info->driver);
    if (suite->peer != NO_PEER && !options.no_peer)
        bench->peer = peer_open(info->name, suite->peer == GGML);
    if (suite->floors)
        compile_ahead(suite, bench);
    take_lock(lock, LOCK_EX);
    if (suite->floors)
        bench->ceilings = ceilings_open(info->id, bench->warmup);

    print_header();
    suite->run(bench);

    ceilings_close(bench->ceilings);
    peer_close(bench->peer);
    qmat_device_close(bench->device);
    qmat_context_destroy(context);
    return bench->wrong_results ? 1 : 0;
}
