/* Reads weights from a strided float tensor, with the interface of planes.cl and decode.cl. As
 * there, a thread handles four rows, so it transposes each 4x4 block that it loads. */

#define WEIGHTS global const void *
#define KERNEL_WEIGHTS WEIGHTS restrict

typedef struct {
    index_t start[4];
} rows_t;

struct unit {
    rows_t rows;
    uint number;
};

struct quad {
    float4 of_row[4];
};

/* Rows out of bounds are clamped to the last row. */
INLINE void find_rows(const struct params *p, const struct tile *tile, uint row, rows_t *rows)
{
    UNROLL for (uint i = 0; i < 4; i++)
        rows->start[i] = tile->matrix + min(row + i, p->m - 1) * index_of(p->w.stride[0]);
}

INLINE void load_unit(const struct params *p, WEIGHTS w, rows_t rows, uint number,
                      struct unit *unit)
{
    unit->rows = rows;
    unit->number = number;
}

INLINE void fetch_quad(const struct params *p, WEIGHTS w, global const uint *codebook,
                       const struct unit *unit, uint number, struct quad *quad)
{
    UNROLL for (uint i = 0; i < 4; i++)
        quad->of_row[i] =
            load_four(w, W_TYPE, unit->rows.start[i], unit->number * UNIT_QUADS + number, p->k);
}

INLINE void quad_weights(const struct quad *quad, float4 *weights)
{
    const float4 *row = quad->of_row;
    weights[0] = (float4) (row[0].s0, row[1].s0, row[2].s0, row[3].s0);
    weights[1] = (float4) (row[0].s1, row[1].s1, row[2].s1, row[3].s1);
    weights[2] = (float4) (row[0].s2, row[1].s2, row[2].s2, row[3].s2);
    weights[3] = (float4) (row[0].s3, row[1].s3, row[2].s3, row[3].s3);
}
