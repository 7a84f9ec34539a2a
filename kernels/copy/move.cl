/* Where a thread of copy, get_rows or set_rows reads and writes. The grid goes through the rows of
 * dst, or for set_rows through those of src, with `width` elements for each thread. */

/* Numbered as in enum qmat_opcode. */
#define COPY 1
#define GET_ROWS 2
#define SET_ROWS 3

struct move {
    index_t from_row, to_row;
    uint from, to; /* the first element in those rows */
    uint count;    /* 0 if there is nothing to write */
    bool zeros;    /* get_rows has an index that is out of range */
};

INLINE void find_move(const struct copy_params *p, global const uint *indices, struct move *move)
{
    struct item item;
    find_item(&p->grid, &item);
    uint4 from = item.place, to = item.place;
    move->from = move->to = item.lane * p->width;
    move->count = item.length ? min(item.length - move->to, p->width) : 0;
    move->zeros = false;
    if (p->opcode == COPY) {
        const uint element = item.row * p->grid.length[0] + move->to;
        const uint row = element / p->src.length[0];
        move->from = element - row * p->src.length[0];
        from = place_of(row, p->src.length[1], p->src.length[2]);
    } else if (p->opcode == GET_ROWS) {
        from.s1 = load_index(indices, &p->indices, item.place);
        move->zeros = from.s1 >= p->src.length[1];
    } else {
        to.s1 = load_index(indices, &p->indices, item.place);
        move->count = to.s1 < p->dst.length[1] ? move->count : 0;
    }
    move->from_row = offset_of(&p->src, from);
    move->to_row = offset_of(&p->dst, to);
}
