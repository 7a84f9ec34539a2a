/* A node's work as a loop nest, like PyTorch's TensorIterator. Each iteration is an item: an
 * element, a vector, a block or a row. An operand's address is linear in the loop counters, so
 * views, permutations and broadcasts all look alike to a kernel (nest.glsl). */
#ifndef QMAT_NODE_NEST_H
#define QMAT_NODE_NEST_H

#include "interface.h"
#include "shaders/common/dispatch.h"

#define NEST_OPERANDS 4 /* the result, then the sources */
#define NEST_DEPTH 10   /* three dimensions, each split by two broadcasts; and one to spare */

#define NODE_CONSTANT_ID(id, name) name = (id),
enum node_constant {
    FOR_EACH_NODE_CONSTANT(NODE_CONSTANT_ID) NODE_CONSTANT_COUNT
};

struct loop {
    uint64_t length;
    uint64_t stride[NEST_OPERANDS]; /* in bytes */
};

struct nest {
    size_t depth;
    struct loop loop[NEST_DEPTH]; /* the innermost first */
    uint64_t address[NEST_OPERANDS];
    uint64_t kernel_stride[NEST_OPERANDS]; /* one that the kernel itself steps by, or 0 */
};

/* A kernel, and its DIMS and OPERANDS. */
struct nest_shader {
    struct shader shader;
    uint32_t dims, operands;
};

struct launch {
    qmat_vk_list *list;
    const struct nest_shader *kernel;
    uint32_t constant[MAX_NODE_CONSTANTS], constant_count;
    uint64_t threads_per_item;
    const void *params; /* the kernel's struct Params */
    size_t params_bytes;
};

/* A launch with the op's types and opcode, and a thread for each item. */
struct launch launch_begin(void *list, const struct nest_shader *kernel,
                           const struct qmat_node_op *op);

/* Adds an outer loop. It merges with the last if it continues that for every operand. */
void nest_add(struct nest *nest, struct loop loop);

/* Takes the operands' addresses, and adds their dimensions from `first` on. Operands may be NULL,
 * and may repeat over operand[0]; of two that do, one's length must divide the other's. */
void nest_add_operands(struct nest *nest, const struct qmat_operand *const operand[NEST_OPERANDS],
                       size_t first);

/* Takes a loop out. */
struct loop nest_remove(struct nest *nest, size_t index);

/* Orders the loops by the result's strides, so that neighbouring threads write neighbours. */
void nest_sort(struct nest *nest);

/* True if every item of the operand starts at a multiple of `bytes`. */
bool nest_is_aligned(const struct nest *nest, size_t operand, uint64_t bytes);

/* Makes an item of every `width` items, if those are adjacent and aligned as a vector. `bytes` is
 * the size of each operand's item, or 0 for one that must be the same for all of them. */
bool nest_vectorize(struct nest *nest, const uint64_t bytes[NEST_OPERANDS], uint64_t width);

/* The most threads of one dispatch. */
uint64_t launch_max_threads(const struct launch *launch);

/* Records the kernel for every item. This is one dispatch, unless the nest is too deep or too large
 * for one, or has a stride of 4 GiB. */
enum qmat_status record_nest(const struct launch *launch, const struct nest *nest);

/* For fast_divide() in nest.glsl. */
uint32_t magic_multiplier(uint32_t divisor);

/* The size of an element, or of a block; 0 for an operand that is NULL. */
uint64_t item_bytes(const struct qmat_operand *operand);

#endif
