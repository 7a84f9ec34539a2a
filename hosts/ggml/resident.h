/* The tensors of a store that outlive a graph, as weights.c and own_memory.c keep them. */
#ifndef RESIDENT_H
#define RESIDENT_H

#include "store.h"

struct packing {
    qmat_weights *weights; /* or NULL */
    struct requirements required;
};

/* A leaf tensor. A store's residents are sorted by offset, and their rooms do not overlap. */
struct resident {
    struct range range;
    uint64_t room;
    enum ggml_type type;
    int64_t ne[GGML_MAX_DIMS];
    struct packing packing; /* in place; or in memory of its own, if the store had no buffer */
    qmat_buffer *own;       /* has its bytes in ggml's layout instead of the store's; or NULL */
    bool fresh;             /* nothing has been stored in it yet */
    bool exposed;           /* a node needs ggml's layout, so it is not packed in place */
    bool written;           /* by a node, so that a packed form would go stale */
};

static inline struct range room_of(const struct resident *resident)
{
    return (struct range){resident->range.offset, resident->room};
}

/* The index of the first one whose room ends after `offset`. */
static inline size_t first_resident(const struct store *store, uint64_t offset)
{
    size_t low = 0, high = store->resident_count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (end_of(room_of(&store->residents[middle])) <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The one at `index`, if it starts before `range` ends. */
static inline struct resident *resident_in(const struct store *store, size_t index,
                                           struct range range)
{
    return index < store->resident_count && store->residents[index].range.offset < end_of(range)
               ? &store->residents[index]
               : NULL;
}

/* own_memory.c */

/* Frees the store's buffer, if only residents have bytes in it. Each then takes memory of its own.
 */
void release_buffer(struct store *store);

/* Brings a resident's bytes from its own buffer, if it has one, into the store's. */
bool move_to_store(struct store *store, struct resident *resident);

/* Writes or reads bytes that are in ggml's layout, in whichever buffer has them. */
bool move_unpacked(struct store *store, struct range range, void *data, bool writing);

#endif
