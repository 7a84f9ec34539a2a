// The table of a look-up or grid format, as bytes that hold each value plus ZERO. An entry of a
// look-up format stands for two codes at once, and has their values in bytes 0 and 2.
//
// Random reads of shared memory collide in its banks. With CODEBOOK_COPIES interleaved copies,
// neighbouring threads read different banks whatever their indices.

const bool WIDE_ENTRIES = GRID_WIDTH == 8;
const uint SHARED_ENTRIES = CODEBOOK_ENTRIES * CODEBOOK_COPIES;
shared uvec2 wide_entries[AT_LEAST_1(WIDE_ENTRIES ? SHARED_ENTRIES : 0)];
shared uint narrow_entries[AT_LEAST_1(WIDE_ENTRIES ? 0 : SHARED_ENTRIES)];

// Kernels on halves keep look-up entries as the two halves themselves.
uint prepared_entry(uint entry)
{
#ifdef USES_HALVES
    if (FAMILY == FAMILY_LOOKUP)
        return packHalf2x16(vec2(entry & 0xff, entry >> 16) - float(ZERO));
#endif
    return entry;
}

// Every thread of the workgroup must call this.
void load_codebook()
{
    if (SHARED_ENTRIES == 0)
        return;
    EACH(round, CEIL_DIV(SHARED_ENTRIES, THREADS)) {
        const uint i = round * THREADS + gl_LocalInvocationID.x;
        if (SHARED_ENTRIES % THREADS != 0 && i >= SHARED_ENTRIES)
            continue;
        const uint entry = i / AT_LEAST_1(CODEBOOK_COPIES);
        if (WIDE_ENTRIES)
            wide_entries[i] = Words2(args.codebook).at[entry];
        else
            narrow_entries[i] = prepared_entry(Words(args.codebook).at[entry]);
    }
    barrier();
}

// An entry is named by its offset in bytes, with its index from this bit up. So each part of an
// index needs one shift and one mask to reach its place.
const uint ENTRY_SHIFT = WIDE_ENTRIES ? 3 : 2;
uint index_shift() { return ENTRY_SHIFT + findMSB(AT_LEAST_1(CODEBOOK_COPIES)); }
uint own_copy() { return gl_LocalInvocationID.x % AT_LEAST_1(CODEBOOK_COPIES) << ENTRY_SHIFT; }

uvec2 wide_entry(uint offset)
{
    if (CODEBOOK_COPIES == 0)
        return Words2(args.codebook + offset).at[0];
    return wide_entries[(offset | own_copy()) >> ENTRY_SHIFT];
}

uint narrow_entry(uint offset)
{
    if (CODEBOOK_COPIES == 0)
        return prepared_entry(Words(args.codebook + offset).at[0]);
    return narrow_entries[(offset | own_copy()) >> ENTRY_SHIFT];
}
