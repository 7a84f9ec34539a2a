#include "partial_plugin.h"

#include "core/common/names.h"
#include "tools/ops/nodes/device_node.h"

#include <stdlib.h>

struct survey {
    const char *name;
    bool offers;     /* the plugin has kernels for what was asked */
    bool has_others; /* the library has loaded other plugins, to serve what it declines */
};

static void note_choice(void *data, const struct qmat_choice *choice)
{
    struct survey *survey = data;
    if (name_is(survey->name, choice->plugin))
        survey->offers |= *choice->kernels != '\0';
    else
        survey->has_others = true;
}

static struct survey survey_type(qmat_device *device, const char *name, enum qmat_type type)
{
    struct survey survey = {.name = name};
    qmat_device_explain(device, type, QMAT_OP_MUL_MAT, false, note_choice, &survey);
    return survey;
}

static bool offers_node(qmat_device *device, const char *name, const struct node_op *op)
{
    struct survey survey = {.name = name};
    struct node_problem problem = node_problem_typical(op, QMAT_TYPE_F32, 1);
    node_explain(device, &problem, QMAT_PRECISION_DEFAULT, false, note_choice, &survey);
    node_problem_free(&problem);
    return survey.offers;
}

/* It takes only some shapes of products, or none at all. */
static bool is_partial(qmat_device *device, const char *name)
{
    bool has_products = false;
    for (size_t i = 0; qmat_type_at(i); i++) {
        const struct survey survey = survey_type(device, name, qmat_type_at(i)->type);
        if (survey.has_others)
            return true;
        has_products |= survey.offers;
    }
    return !has_products;
}

void plan_fit_partial_plugin(struct plan *plan, const struct test_devices *devices)
{
    const char *name = devices->arguments->value[OPTION_PLUGIN];
    name = name ? name : secure_getenv("QMAT_PLUGIN");
    if (is_blank(name) || !is_partial(devices->device, name))
        return;
    plan->partial_plugin = name;
    size_t kept = 0;
    for (size_t i = 0; i < plan->count; i++) {
        const struct test *test = &plan->tests[i];
        if (test->op->node ? test->required || offers_node(devices->device, name, test->op->node)
                           : survey_type(devices->device, name, test->type).offers)
            plan->tests[kept++] = *test;
    }
    plan->count = kept;
}
