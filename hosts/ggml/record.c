/* Records a plan's steps into lists. */
#include "program.h"

static enum qmat_status record_step(qmat_list *list, struct step step, qmat_buffer *temporary)
{
    for (int i = 0; i <= STEP_SOURCES; i++) {
        struct qmat_tensor *operand = i < STEP_SOURCES ? &step.src[i] : &step.dst;
        if (!operand->buffer)
            operand->buffer = temporary;
    }
    if (step.kind == STEP_MUL_MAT)
        return qmat_list_mul_mat(list, QMAT_PARAMS(qmat_mul_mat, .weights = step.weights,
                                                   .w = step.weights ? NULL : &step.src[0],
                                                   .x = &step.src[1], .y = &step.dst,
                                                   .precision = step.precision));
    if (step.kind == STEP_MUL_MAT_ID)
        return qmat_list_mul_mat_id(list, QMAT_PARAMS(qmat_mul_mat_id, .weights = step.weights,
                                                      .x = &step.src[1], .ids = &step.src[2],
                                                      .y = &step.dst, .precision = step.precision));
    const struct qmat_node node = node_of(&step);
    return qmat_list_node(list, &node);
}

/* The part that takes the next step: the last, unless that has ended with a fallback. */
static struct part *open_part(struct program *program)
{
    const size_t count = program->part_count;
    if (count && !program->parts[count - 1].end_node)
        return &program->parts[count - 1];
    struct part *parts = with_room(program->parts, count, sizeof *parts);
    if (!parts)
        return NULL;
    program->parts = parts;
    parts[program->part_count++] = (struct part){0};
    return &parts[count];
}

static bool has_list(const struct program *program, struct part *part)
{
    return part->list || succeeded(qmat_list_create(program->plan.adapter->device, &part->list));
}

static bool record_steps(struct program *program, qmat_buffer *temporary)
{
    int next_node = 0; /* the nodes before it are done */
    for (size_t i = 0; i < program->plan.step_count; i++) {
        const struct step *step = &program->plan.steps[i];
        if (step->first_node < next_node)
            continue;
        struct part *part = open_part(program);
        if (!part)
            return false;
        if (step->kind != STEP_FALLBACK) {
            if (!has_list(program, part))
                return false;
            const enum qmat_status status = record_step(part->list, *step, temporary);
            if (status == QMAT_OK)
                continue;
            /* A kernel that fails its known answer is refused only now. */
            if (status != QMAT_UNSUPPORTED || !fallback_exists())
                return succeeded(status);
            report(GGML_LOG_LEVEL_WARN, "a node runs on the CPU instead: %s", qmat_last_error());
        }
        part->first_node = step->first_node;
        part->end_node = next_node = step->end_node;
    }
    return true;
}

bool program_record(struct program *program, qmat_buffer *temporary, qmat_list *spare)
{
    struct part *first = open_part(program);
    if (!first) {
        qmat_list_destroy(spare);
        return false;
    }
    first->list = spare;
    if (spare && !succeeded(qmat_list_reset(spare)))
        return false;
    if (program->inputs.count &&
        !(has_list(program, first) &&
          record_deferred(first->list, program->input_store->buffer, &program->inputs)))
        return false;
    return record_steps(program, temporary);
}

void program_destroy(struct program *program)
{
    for (size_t i = 0; i < program->part_count; i++)
        qmat_list_destroy(program->parts[i].list);
    plan_free(&program->plan);
    free(program->parts);
    free(program->inputs.data);
    free(program);
}
