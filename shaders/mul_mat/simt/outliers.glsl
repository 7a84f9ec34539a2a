// The part of mat_vec.comp for groups of activations that 16-bit integers cannot hold. The mainloop
// gives such a group a scale of 0 and notes its step. Afterwards, the lanes whose unit has the group
// load it again and multiply it in f32. That keeps branches and registers out of the mainloop.
//
// At most one group in 250 comes here in SmolLM2's and GPT-2's layers, so the loops are rolled, to
// compile quickly. They rotate their registers, which cannot be indexed.

// For each of a step's eight groups, bit i % 32 is set if iteration i may have left it out.
shared uint outlier_masks[WARPS][8];

// The test of encode_quad(), by one thread. There, NaN and infinity may go either way.
bool has_outlier(vec4 quads[4])
{
    uint amax = 0;
    EACH(i, 4) amax = max(amax, amax_bits(quads[i]));
    bool found = amax >= 0x7f800000u;
    EACH(i, 4) found = found || is_dwarfed(amax_bits(quads[i]), bounded_amax(amax));
    return found;
}

// Adds the products of one group of one token, if the mainloop left them out.
void add_outlier_group(uint step, uint group_id, uint token)
{
    uint64_t token_x = x[0];
    EACH(n, TILE_N) token_x = n == token ? x[n] : token_x;
    float scale = norm_scales[0];
    EACH(n, TILE_N) scale = n == token ? norm_scales[n] : scale;
    const uint first = 32 * step + 8 * (lane % 4) + 4 * group_id;
    vec4 quads[4];
    EACH(i, 4)
        quads[i] = weighted(scaled(read_quad(load_quad(token_x, first + i), first + i), scale),
                            load_norm_weight(first + i));
    if (!has_outlier(quads))
        return;

    Group groups[PANELS][2];
    uvec4 codes[PANELS][2];
    float sums[PANELS][2];
    EACH(p, PANELS) EACH(row, 2) {
        groups[p][row] = group_of(p, row, group_id, block_halves(p, row));
        codes[p][row] = group_id == 0 ? uvec4(octet_codes(p, row, 0), octet_codes(p, row, 1))
                                      : uvec4(octet_codes(p, row, 2), octet_codes(p, row, 3));
        sums[p][row] = 0;
    }
    [[dont_unroll]] for (uint quad = 0; quad < 4; quad++) {
        EACH(p, PANELS) EACH(row, 2) {
            sums[p][row] += dot(dequantize(codes[p][row].x, groups[p][row]), quads[0]);
            codes[p][row] = codes[p][row].yzwx;
        }
        EACH(i, 3) quads[i] = quads[i + 1];
    }
    EACH(p, PANELS) EACH(row, 2) EACH(n, TILE_N) acc[p][row][n] += n == token ? sums[p][row] : 0;
}

// `mask` is that of the group that this lane encodes. Every thread must call this.
void add_outlier_groups(uint mask, uint iters)
{
    if (lane % 4 == 0)
        outlier_masks[warp][lane / 4] = mask;
    sync_warp();
    mask = outlier_masks[warp][lane % 4 * 2] | outlier_masks[warp][lane % 4 * 2 + 1];
    [[dont_unroll]] for (uint iter = findLSB(mask); iter < iters; iter++) {
        if ((mask >> iter % 32 & 1) == 0)
            continue;
        EACH(p, PANELS) fetch_record(p, rows[p], step_of(iter), lane % 4, true);
        [[dont_unroll]] for (uint i = 0; i < 2 * TILE_N; i++)
            add_outlier_group(step_of(iter), i % 2, i / 2);
    }
}
