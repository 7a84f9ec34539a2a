/* qmat tune: searches settings for the ops of a model, or for weight types in general. */
#include "tools/cli/model_workload.h"
#include "tools/cli/text.h"
#include "tools/cli/workload.h"
#include "tools/harness/util.h"
#include "tools/tune/tuner.h"

#include <signal.h>
#include <stdlib.h>

#define DEFAULT_SECONDS 120
#define MAX_SECONDS (7 * 24 * 3600)

static void tune_on_host(struct tuner *tuner, const struct arguments *arguments,
                         const struct model *model)
{
    /* Check that the tuning file can be written before spending minutes on the search. */
    if (qmat_device_tune(tuner->host.device, NULL)) {
        tuner->failed = complain("%s", qmat_last_error());
        return;
    }
    search_catch_signals();
    if (model->file)
        tune_model(tuner, arguments, model);
    else
        tune_types(tuner, arguments);
}

static int tune(const struct arguments *arguments)
{
    struct tuner tuner = {
        .precisions = option_precisions(arguments, "default"),
        .deadline =
            seconds_now() + option_seconds(arguments, OPTION_SECONDS, DEFAULT_SECONDS, MAX_SECONDS),
    };
    if (list_has(&tuner.precisions, QMAT_PRECISION_EXACT))
        usage_error("precision exact is not tuned: its bits must not depend on the batch");
    const char *path = arguments->operand_count ? arguments->operands[0] : NULL;
    if (path)
        model_workload_check_usage(arguments);
    else
        workload_check_usage(arguments, FOR_TUNING);

    struct model model = {0};
    tuner.failed = (path && !model_open(path, &model)) || !host_open(arguments, &tuner.host);
    if (!tuner.failed) {
        tune_on_host(&tuner, arguments, &model);
        host_close(&tuner.host);
    }
    model_free(&model);
    /* So that a script that runs this stops too. */
    if (search_caught_signal())
        raise(search_caught_signal());
    return tuner.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command tune_command = {
    .name = "tune",
    .operands = "[MODEL.gguf]",
    .summary = "Search kernel settings on this device and remember the best",
    .most_operands = 1,
    .options = PROBLEM_OPTIONS | TAKES(KV) | TAKES(CACHE_TYPE) | TAKES(SECONDS),
    .run = tune,
};
