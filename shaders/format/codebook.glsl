// The codebook of a look-up or grid format, as bytes that hold each value plus ZERO. An entry of a
// look-up format decodes two 4-bit codes at once, and has their values in bytes 0 and 2.
//
// Random reads of shared memory cause bank conflicts. With CODEBOOK_COPIES interleaved copies,
// neighbouring threads read different banks whatever their indices.

// Kernels that multiply halves store the entries as halves, ready to use. The iq1 types are the
// exception: their nudge (ggml's delta) is added to the bytes.
#ifdef USES_HALVES
const bool HALF_ENTRIES = FAMILY == FAMILY_LOOKUP || SIGN_BITS != 0;
#else
const bool HALF_ENTRIES = false;
#endif
const uint STORED_WORDS = GRID_WIDTH == 8 ? 2 : 1;
const uint ENTRY_WORDS = HALF_ENTRIES && FAMILY == FAMILY_GRID ? 2 * STORED_WORDS : STORED_WORDS;

const uint SHARED_ENTRIES = CODEBOOK_ENTRIES * CODEBOOK_COPIES;
const uint CODEBOOK_COLUMNS = AT_LEAST_1(CODEBOOK_COPIES);
#define CODEBOOK_SHAPE(words) \
    [ENTRY_WORDS == words ? AT_LEAST_1(SHARED_ENTRIES / CODEBOOK_COLUMNS) : 1][ENTRY_WORDS == words ? CODEBOOK_COLUMNS : 1]
shared uint entries1 CODEBOOK_SHAPE(1);
shared uvec2 entries2 CODEBOOK_SHAPE(2);
shared uvec4 entries4 CODEBOOK_SHAPE(4);

uint bytes_as_halves(uint bytes)
{
    return packHalf2x16(vec2(bytes & 0xff, bytes >> 16 & 0xff) - float(ZERO));
}

uvec4 global_entry(uint index)
{
    const uvec2 bytes =
        STORED_WORDS == 2 ? Words2(args.codebook).at[index] : uvec2(Words(args.codebook).at[index]);
    if (!HALF_ENTRIES)
        return bytes.xyxy;
    return uvec4(bytes_as_halves(bytes.x), bytes_as_halves(bytes.x >> 8),
                 bytes_as_halves(bytes.y), bytes_as_halves(bytes.y >> 8));
}

void store_entry(uint index, uint copy, uvec4 entry)
{
    if (ENTRY_WORDS == 1)
        entries1[index][copy] = entry.x;
    else if (ENTRY_WORDS == 2)
        entries2[index][copy] = entry.xy;
    else
        entries4[index][copy] = entry;
}

// Copies the codebook to shared memory. Every thread of the workgroup must call this.
//
// Unrolled loads are slow to compile, so when few threads fill many copies, each load is stored to
// `run` of them. The stores are rotated so that each thread starts in a different bank.
void load_codebook()
{
    if (SHARED_ENTRIES == 0)
        return;
    const uint run = SHARED_ENTRIES > 16 * THREADS && CODEBOOK_COLUMNS >= 8 ? 8 : 1;
    const uint entry_loads = CODEBOOK_COLUMNS / run, loads = SHARED_ENTRIES / run;
    EACH(iter, CEIL_DIV(loads, THREADS)) {
        const uint i = iter * THREADS + gl_LocalInvocationID.x;
        if (loads % THREADS != 0 && i >= loads)
            continue;
        const uvec4 entry = global_entry(i / entry_loads);
        EACH(j, run) store_entry(i / entry_loads, (i + j * entry_loads) % CODEBOOK_COLUMNS, entry);
    }
    barrier();
}

// With one flat index, NVIDIA's compiler spends two more instructions on each address.
uvec4 codebook_entry(uint index)
{
    if (CODEBOOK_COPIES == 0)
        return global_entry(index);
    const uint copy = gl_LocalInvocationID.x % CODEBOOK_COLUMNS;
    return ENTRY_WORDS == 1   ? uvec4(entries1[index][copy])
           : ENTRY_WORDS == 2 ? entries2[index][copy].xyxy
                              : entries4[index][copy];
}
