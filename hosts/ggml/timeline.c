#include "timeline.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

/* A name holds only qmat's own words and numbers, so the trace needs no escapes. */
struct timeline_row {
    char name[256];
    uint64_t runs, ns;
    uint64_t weight_bytes; /* that one run reads */
};

/* Names */

__attribute__((format(printf, 2, 3))) static void append(struct timeline_row *row,
                                                         const char *format, ...)
{
    const size_t used = strlen(row->name);
    va_list arguments;
    va_start(arguments, format);
    (void) vsnprintf(row->name + used, sizeof row->name - used, format, arguments);
    va_end(arguments);
}

static void append_weights(struct timeline_row *row, const qmat_weights *weights)
{
    const struct qmat_weights_info *info = qmat_weights_get_info(weights);
    append(row, " %s %" PRIu64 "x%" PRIu64, qmat_type_get(info->type)->name, info->shape[1],
           info->shape[0]);
    /* Of experts, it is not known how many are read. */
    row->weight_bytes += info->shape[2] == 1 ? info->device_bytes : 0;
}

static void append_fused(struct timeline_row *row, const struct step *head)
{
    append(row, "fused n=%" PRIu64 "%s", head->src[FUSED_X].shape[1],
           head->params.size ? " norm" : "");
    for (const struct step *it = head + 1; it <= head + head->outputs; it++) {
        append_weights(row, it->weights);
        append(row, "%s%s%s%s%s", it->src[FUSED_BIAS].size ? "+bias" : "", it->gate ? "+gate" : "",
               it->head_size ? "+rope" : "", it->src[FUSED_RESIDUAL].size ? "+residual" : "",
               it->src[FUSED_INDICES].size ? "+cache" : "");
        row->weight_bytes += it->gate ? qmat_weights_get_info(it->gate)->device_bytes : 0;
    }
}

static const char *name_of(const struct step *step)
{
    if (step->kind == STEP_NODE)
        return qmat_opcode_name(step->opcode);
    if (!step->dst2.size)
        return "mul_mat_plain";
    return step->kind == STEP_MUL_MAT ? "pack+mul_mat" : "pack+mul_mat_id";
}

static void append_op(struct timeline_row *row, const struct step *step)
{
    if (step->kind == STEP_FUSED) {
        append_fused(row, step);
    } else if (step->kind == STEP_EXPERTS) {
        append(row, "experts n=%" PRIu64, step->dst.shape[1]);
        append_weights(row, step->weights);
        append(row, "+gate");
        append_weights(row, step->down);
    } else if (step->weights) {
        const bool experts = step->kind == STEP_MUL_MAT_ID;
        append(row, "mul_mat%s n=%" PRIu64, experts ? "_id" : "", step->dst.shape[1 + experts]);
        append_weights(row, step->weights);
    } else {
        const uint64_t *shape = step->src[0].shape;
        append(row, "%s %" PRIu64, name_of(step), shape[0]);
        for (int i = 1; i < QMAT_MAX_DIMS; i++)
            if (i == 1 || shape[i] > 1)
                append(row, "x%" PRIu64, shape[i]);
        if (step->opcode == QMAT_NODE_ATTENTION)
            append(row, " kv=%" PRIu64, step->src[1].shape[1]);
    }
}

/* NULL if there is no memory. */
static struct timeline_row *row_of(struct timeline *timeline, const struct plan *plan, size_t first)
{
    struct timeline_row named = {0};
    for (size_t i = first, end = stage_end(plan, first); i < end; i += 1 + plan->steps[i].outputs) {
        append(&named, "%s", i > first ? " | " : "");
        append_op(&named, &plan->steps[i]);
    }
    for (size_t i = 0; i < timeline->row_count; i++)
        if (strcmp(timeline->rows[i].name, named.name) == 0)
            return &timeline->rows[i];
    struct timeline_row *rows = with_room(timeline->rows, timeline->row_count, sizeof *rows);
    if (!rows)
        return NULL;
    timeline->rows = rows;
    rows[timeline->row_count] = named;
    return &rows[timeline->row_count++];
}

/* The trace */

FILE *trace_open(const char *path)
{
    FILE *file = fopen(path, "we");
    if (file)
        fputs("[{\"ph\":\"M\",\"pid\":1,\"name\":\"process_name\",\"args\":{\"name\":\"qmat\"}}",
              file);
    else
        report(GGML_LOG_LEVEL_ERROR, "GGML_QMAT_TRACE: %s: %s", path, strerror(errno));
    return file;
}

/* Another context may follow, whose first event then overwrites the bracket. */
static void trace_flush(FILE *file)
{
    static const char end[] = "\n]\n";
    flockfile(file);
    if (fputs(end, file) < 0 || fflush(file) != 0 || ferror(file) ||
        fseek(file, -(long) strlen(end), SEEK_CUR) != 0)
        report(GGML_LOG_LEVEL_ERROR, "GGML_QMAT_TRACE: %s", strerror(errno));
    funlockfile(file);
}

void timeline_add(struct timeline *timeline, const struct plan *plan, const struct part *part,
                  uint64_t submitted)
{
    if (!part->stage_count)
        return;
    uint64_t *ends = calloc(part->stage_count, sizeof *ends);
    const bool ok =
        allocated(ends) && succeeded(qmat_list_get_timestamps(part->list, ends, part->stage_count));
    /* The device's clock gives only offsets. A list is drawn from its submission on. */
    const uint64_t start = MAX(submitted, timeline->end);
    static _Atomic int tracks;
    if (!timeline->track)
        timeline->track = ++tracks;
    for (size_t i = 0; ok && i < part->stage_count; i++) {
        struct timeline_row *row = row_of(timeline, plan, part->stage_starts[i]);
        if (!row)
            break;
        const uint64_t begin = i ? ends[i - 1] : 0, ns = ends[i] - MIN(begin, ends[i]);
        row->runs++;
        row->ns += ns;
        timeline->end = start + ends[i];
        /* In microseconds, with no floats, whose decimal point is the program's locale's. */
        if (plan->adapter->trace)
            fprintf(plan->adapter->trace,
                    ",\n{\"ph\":\"X\",\"pid\":1,\"tid\":%d,\"ts\":%" PRIu64 ".%03" PRIu64
                    ",\"dur\":%" PRIu64 ".%03" PRIu64 ",\"name\":\"%s\"}",
                    timeline->track, (start + begin) / 1000, (start + begin) % 1000, ns / 1000,
                    ns % 1000, row->name);
    }
    free(ends);
}

/* The table */

static int longest_first(const void *a, const void *b)
{
    const struct timeline_row *first = a, *second = b;
    return (first->ns < second->ns) - (first->ns > second->ns);
}

void timeline_finish(struct timeline *timeline, const struct adapter *adapter, uint64_t graphs)
{
    if (adapter->trace)
        trace_flush(adapter->trace);
    if (!timeline->row_count)
        return;
    qsort(timeline->rows, timeline->row_count, sizeof *timeline->rows, longest_first);
    const struct timeline_row *end = timeline->rows + timeline->row_count;
    uint64_t total = 0;
    for (const struct timeline_row *row = timeline->rows; row < end; row++)
        total += row->ns;
    fprintf(stderr, "ggml-qmat: %10s %6s %10s %10s %7s  %s\n", "us/graph", "share", "runs/graph",
            "us/run", "GB/s", "stage");
    for (const struct timeline_row *row = timeline->rows; row < end; row++) {
        const double ns = (double) MAX(row->ns, 1), runs = (double) row->runs;
        fprintf(stderr, "ggml-qmat: %10.1f %5.1f%% %10.2f %10.2f %7.1f  %s\n",
                ns / 1e3 / (double) graphs, 100 * ns / (double) MAX(total, 1),
                runs / (double) graphs, ns / 1e3 / runs, (double) row->weight_bytes * runs / ns,
                row->name);
    }
    free(timeline->rows);
}
