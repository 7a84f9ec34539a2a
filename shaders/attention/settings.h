/* Attention's entries in kernel_settings, which override the launchers' plans. `qmat tune` tries
 * those with candidates on a model's own shapes. A tuned value cannot change the kernel. */
#ifndef QMAT_ATTENTION_SETTINGS_H
#define QMAT_ATTENTION_SETTINGS_H

/* clang-format off */
#define ATTENTION_SETTINGS(SETTING) \
    SETTING("attention.splits", 1, 255, "workgroups along the keys, except at precision exact", \
            QMAT_CANDIDATES(1, 2, 4, 8, 16, 32, 64)), \
    SETTING("attention_simt.threads", 32, 512, "threads per workgroup, and keys per tile", \
            QMAT_CANDIDATES(64, 128, 256)), \
    SETTING("attention_simt.tile_q", 1, 32, "rows (heads of queries) per workgroup", \
            QMAT_CANDIDATES(1, 2, 4, 8, 16)), \
    SETTING("attention_simt.thread_q", 1, 8, "rows for which a thread sums values", \
            QMAT_CANDIDATES(1, 2, 4, 8)), \
    SETTING("attention_mma.use", 0, 1, "0 leaves attention to the SIMT kernel"), \
    SETTING("attention_mma.warps", 1, 16, "subgroups per workgroup", \
            QMAT_CANDIDATES(2, 4, 8, 16)), \
    SETTING("attention_mma.tile_q", 1, 512, "rows (heads of queries) per workgroup", \
            QMAT_CANDIDATES(4, 8, 16, 32, 64, 128, 256)), \
    SETTING("attention_mma.warp_q", 8, 64, "rows per subgroup", QMAT_CANDIDATES(8, 16, 32)), \
    SETTING("attention_mma.tile_dv", 64, 256, "channels of the values per workgroup", \
            QMAT_CANDIDATES(64, 128, 256)), \
    SETTING("attention_mma.block_kv", 8, 32, "keys that a subgroup takes at a time", \
            QMAT_CANDIDATES(8, 16, 32))
/* clang-format on */

#endif
