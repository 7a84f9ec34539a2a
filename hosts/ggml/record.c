/* Records a plan's steps into lists. */
#include "profile.h"
#include "program.h"

/* Records the packing of a step's `w`, and gives the step those weights. */
static enum qmat_status pack_first(struct program *program, qmat_list *list, struct step *step)
{
    qmat_weights **all = (qmat_weights **) with_room(
        (void *) program->weights, program->weights_count, sizeof(qmat_weights *));
    if (!all)
        return QMAT_NO_MEMORY;
    program->weights = all;
    qmat_weights **added = &all[program->weights_count++];
    const enum qmat_status status = record_packing(program->plan.adapter, list, step, added);
    step->weights = *added;
    return status;
}

static enum qmat_status record_step(struct program *program, qmat_list *list, struct step step,
                                    qmat_buffer *temporary)
{
    for (int i = 0; i < STEP_SOURCES + 2; i++) {
        struct qmat_tensor *operand = i < STEP_SOURCES    ? &step.src[i]
                                      : i == STEP_SOURCES ? &step.dst
                                                          : &step.dst2;
        if (!operand->buffer)
            operand->buffer = temporary;
    }
    if (packs_first(&step)) {
        const enum qmat_status status = pack_first(program, list, &step);
        if (status != QMAT_OK)
            return status;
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

/* No operand of a fused op is a temporary. */
enum qmat_status record_op(struct program *program, qmat_list *list, const struct step *step,
                           qmat_buffer *temporary)
{
    if (step->kind == STEP_EXPERTS) {
        const struct qmat_experts op = experts_of(step);
        return qmat_list_experts(list, &op);
    }
    struct fused_call call;
    return step->kind == STEP_FUSED ? qmat_list_fused_mul_mat(list, fused_of(step, &call))
                                    : record_step(program, list, *step, temporary);
}

static bool end_stage(struct part *part, size_t first_step)
{
    size_t *starts = with_room(part->stage_starts, part->stage_count, sizeof *starts);
    if (!starts)
        return false;
    part->stage_starts = starts;
    starts[part->stage_count++] = first_step;
    return succeeded(qmat_list_timestamp(part->list));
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
    const struct plan *plan = &program->plan;
    size_t stage = 0, next_stage = 0; /* their first steps */
    bool has_precompiled = false;
    uint64_t start = profile_clock(); /* of the latest op */
    for (size_t i = 0; i < plan->step_count; i += 1 + plan->steps[i].outputs) {
        const struct step *step = &plan->steps[i];
        if (plan->adapter->profile_ops && i == next_stage)
            stage = i, next_stage = stage_end(plan, i);
        if (step->first_node < next_node)
            continue;
        struct part *part = open_part(program);
        if (!part)
            return false;
        if (step->kind != STEP_FALLBACK) {
            if (!has_list(program, part))
                return false;
            if (!has_precompiled &&
                (!plan->adapter->is_warm || profile_clock() - start > COMPILING_NS)) {
                precompile(program, i, temporary);
                has_precompiled = true;
            }
            start = profile_clock();
            const enum qmat_status status = record_op(program, part->list, step, temporary);
            if (status == QMAT_OK && i + 1 + step->outputs == next_stage && !end_stage(part, stage))
                return false;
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
    for (size_t i = 0; i < program->part_count; i++) {
        qmat_list_destroy(program->parts[i].list);
        free(program->parts[i].stage_starts);
    }
    for (size_t i = 0; i < program->weights_count; i++)
        qmat_weights_destroy(program->weights[i]);
    free((void *) program->weights);
    plan_free(&program->plan);
    free(program->parts);
    free(program->inputs.data);
    free(program);
}
