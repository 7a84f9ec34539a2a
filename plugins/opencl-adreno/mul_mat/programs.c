/* Which files of kernels/ make each program, and the macros in its build options. */
#include "job.h"
#include "sources.h"

#include <stdio.h>
#include <string.h>

/* As bits, since the decimal point would follow the host's locale. */
static void define_float(struct options *options, const char *name, float value)
{
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    define(options, name, bits);
}

static void begin(struct options *options, const struct job *job, uint32_t threads, uint32_t tile_n)
{
    options_begin(options, job->info, threads, job->wide);
    define(options, "TILE_N", tile_n);
}

/* Float rows may end in a partial unit. They always get the bounds check, which costs little. */
static void define_loads(struct options *options, const struct job *job)
{
    define(options, "X_TYPE", job->op->x->type);
    define(options, "ALIGNED", job->aligned);
    define(options, "WHOLE_UNITS", !stores_floats(job->layout.format));
}

/* Types that differ only in their codebooks, or in where a block keeps its fields, share programs.
 */
static void define_format(struct options *options, const struct layout *layout)
{
    const struct qmat_format *format = layout->format;
    define(options, "FAMILY", stores_floats(format) ? QMAT_FAMILY_FLOAT : format->family);
    define(options, "RECORD_WORDS", layout->record_words);
    if (stores_floats(format)) {
        define(options, "W_TYPE", format->info->type);
        return;
    }
    define(options, "TAIL_BITS", layout->tail_bits);
    define(options, "BLOCK_UNITS", layout->block_units);
    define(options, "CODE_BITS", format->code_bits);
    define(options, "ZERO", format->zero);
    define(options, "LARGEST_VALUE", largest_value(format));
    define(options, "GRID_WIDTH", format->grid_width);
    define(options, "SIGN_BITS", format->sign_bits);
    define(options, "SIGNS_AT", layout->signs_at);
    define(options, "NUDGE_WEIGHTS", format->nudge_weights);
    define(options, "NUDGES_AT", layout->nudges_at);
    define(options, "GROUP_WEIGHTS", format->group_weights);
    define(options, "SCALE_KIND", format->scale_kind);
    define(options, "SCALE_BITS", format->scale_bits);
    define(options, "SCALES_AT", layout->scales_at);
    define_float(options, "SCALE_STEP", format->scale_step);
    define_float(options, "SCALE_BASE", format->scale_base);
    define(options, "MIN_BITS", format->min_bits);
    define(options, "MINS_AT", layout->mins_at);
    define(options, "HALVES", format->halves);
}

static void define_plan(struct options *options, const struct plan *plan)
{
    define(options, "WAVE", plan->wave);
    define(options, "WEIGHT_IMAGE", plan->weight_image);
    define(options, "BY_QUADS", plan->kernel == TILED);
    if (plan->kernel == MAT_VEC) {
        define(options, "PREFETCH_DEPTH", plan->prefetch_depth);
        return;
    }
    define(options, "TILE_M", plan->tile_m);
    define(options, "THREAD_TILE_M", plan->thread_tile_m);
    define(options, "THREAD_TILE_N", plan->thread_tile_n);
    define(options, "HALF_PRODUCTS", plan->half_products);
}

static void label_product(char *label, size_t bytes, const char *kernel, const struct job *job,
                          const struct plan *plan)
{
    static const char *const waves[] = {"", ", half waves", ", full waves"};
    const char *path = plan->weight_image ? "image" : "buffer";
    (void) snprintf(label, bytes, "%s (%s from %s%s%s%s%s%s)", kernel,
                    job->layout.format->info->name, job->plain ? "tensor" : path,
                    plan->half_products ? ", halves" : "", waves[plan->wave],
                    job->aligned ? "" : ", unaligned", job->wide ? ", wide" : "",
                    job_gate(job) ? ", gated" : "");
}

enum qmat_status compile_product(const struct job *job, const struct plan *plan, cl_kernel *kernel)
{
    static const char *const names[] = {"mat_vec", "mul_mat_tiled", "mul_mat_image"};
    static const struct ocl_text *const bodies[] = {&mat_vec_cl, &mul_mat_tiled_cl,
                                                    &mul_mat_image_cl};
    struct options options;
    begin(&options, job, plan->threads, plan->tile_n);
    define_loads(&options, job);
    define_format(&options, &job->layout);
    define_plan(&options, plan);
    define(&options, "PLAIN", job->plain);
    if (job->epilogue)
        define(&options, "GATED", job_gate(job) != NULL);

    char label[128];
    struct ocl_source source = {job->epilogue ? "fused_mat_vec" : names[plan->kernel], label,
                                options.text, .parts = {&interface_h, &prelude_cl, &tile_cl}};
    label_product(label, sizeof label, source.kernel, job, plan);
    const struct ocl_text **part = &source.parts[3];
    *part++ = job->plain ? &plain_cl : &planes_cl;
    if (!job->plain)
        *part++ = &decode_cl;
    *part++ = plan->kernel == MAT_VEC ? &sliced_k_cl : &thread_tile_cl;
    if (job->epilogue) {
        *part++ = &params_h;
        *part++ = &fused_h;
        *part++ = &tensor_cl;
        *part++ = job_gate(job) ? &functions_cl : &angles_cl;
    }
    *part = job->epilogue ? &fused_mat_vec_cl : bodies[plan->kernel];
    return ocl_kernel(job->gpu, &source, kernel);
}

enum qmat_status compile_to_image(const struct job *job, uint32_t threads, cl_kernel *kernel)
{
    const bool subgroups = job->info->subgroups;
    struct options options;
    begin(&options, job, threads, 1);
    define_loads(&options, job);
    define(&options, "SUBGROUPS", subgroups);
    /* Sums in halves need room. Otherwise the whole range keeps an outlier's neighbours from being
     * subnormal, which a device may flush. */
    define(&options, "HEADROOM", job->op->precision == QMAT_PRECISION_FAST ? 10 : 15);
    const struct ocl_source source = {
        "to_image", subgroups ? "to_image (subgroups)" : "to_image (local memory)", options.text,
        .parts = {&interface_h, &prelude_cl, &tile_cl, &to_image_cl}};
    return ocl_kernel(job->gpu, &source, kernel);
}

enum qmat_status compile_route(const struct job *job, uint32_t threads, cl_kernel *kernel)
{
    struct options options;
    begin(&options, job, threads, 1);
    define(&options, "MAX_EXPERTS", QMAT_MAX_EXPERTS);
    const struct ocl_source source = {"route", "route", options.text,
                                      .parts = {&interface_h, &prelude_cl, &tile_cl, &route_cl}};
    return ocl_kernel(job->gpu, &source, kernel);
}
