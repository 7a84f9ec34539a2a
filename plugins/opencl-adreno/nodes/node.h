/* What the launchers of nodes share. */
#ifndef QMAT_OPENCL_NODE_H
#define QMAT_OPENCL_NODE_H

#include "kernels/common/interface.h"
#include "kernels/node/params.h"
#include "plugins/opencl-adreno/program.h"

/* Every program starts with so many files: kernels/node/tensor.cl, and what that needs. */
#define COMMON_PARTS 4

struct macro {
    const char *name;
    int64_t value;
};

struct node_program {
    const char *kernel, *label;
    uint32_t threads; /* the most that a workgroup should have, on a GPU */
    const struct ocl_text *parts[OCL_MAX_PARTS - COMMON_PARTS];
    struct macro macros[8]; /* up to one without a name */
};

/* launch.c */

extern const struct ocl_text *const blocks_source, *const row_reduce_source;

/* Compiles the program for the op, and sets the launch's kernel and threads, a power of 2. */
enum qmat_status node_compile(struct ocl_list *list, const struct qmat_node_op *op,
                              const struct node_program *program, struct ocl_launch *launch);

/* These four take NULL. */
enum qmat_status tensor_fits(const struct qmat_operand *operand);
bool tensor_is_wide(const struct qmat_operand *operand); /* its indices need 64 bits */
struct tensor tensor_of(const struct qmat_operand *operand);
cl_mem buffer_of(const struct qmat_operand *operand);

/* The bytes that the offset and the strides of a struct tensor count in. */
uint64_t unit_bytes(enum qmat_type type);
bool is_quantized(enum qmat_type type);

/* The rows of `shape`, with a thread for every `width` elements. */
struct grid grid_of_items(const uint64_t *shape, uint32_t width);

/* The same, but a row's threads are a power of 2 and share a workgroup, so as to reduce it. */
struct grid grid_of_rows(const uint64_t *shape, uint32_t width, const struct ocl_launch *launch);

/* `params` starts with a struct grid. */
enum qmat_status node_launch_groups(struct ocl_list *list, struct ocl_launch *launch,
                                    const void *params, size_t bytes, uint64_t groups);
/* With as many workgroups as that grid takes. */
enum qmat_status node_launch(struct ocl_list *list, struct ocl_launch *launch, const void *params,
                             size_t bytes);

/* The launchers, and what they decline. */

enum qmat_status record_copy(struct ocl_list *list, const struct qmat_node_op *op);
enum qmat_status record_binary(struct ocl_list *list, const struct qmat_node_op *op);
enum qmat_status record_activation(struct ocl_list *list, const struct qmat_node_op *op);
enum qmat_status record_norm(struct ocl_list *list, const struct qmat_node_op *op);
enum qmat_status record_reduce(struct ocl_list *list, const struct qmat_node_op *op);
enum qmat_status record_rope(struct ocl_list *list, const struct qmat_node_op *op);
enum qmat_status record_softmax(struct ocl_list *list, const struct qmat_node_op *op);
enum qmat_status record_attention(struct ocl_list *list, const struct qmat_node_op *op);
enum qmat_status attention_fits(const struct qmat_node_op *op);
enum qmat_status record_router(struct ocl_list *list, const struct qmat_node_op *op);
enum qmat_status router_fits(const struct qmat_node_op *op);
enum qmat_status record_weighted_sum(struct ocl_list *list, const struct qmat_node_op *op);

/* elementwise.c */
struct activation activation_of(const struct qmat_activation_params *activation);

/* rope.c. The table has a struct rope_pair for each pair. */
struct rotation rotation_of(const struct qmat_rope_params *rope,
                            const struct qmat_operand *positions,
                            const struct qmat_operand *factors);
enum qmat_status rope_table(struct ocl_list *list, const struct qmat_rope_params *rope,
                            cl_mem *table);

/* softmax.c. `operands` are the mask and the sinks. */
extern const struct ocl_text *const logits_source;
struct logits logits_of(const struct qmat_node_op *op, const struct qmat_operand *const *operands);

/* offer.c */
enum qmat_status offer_nodes(struct qmat_probe *probe, int32_t rank);

#endif
