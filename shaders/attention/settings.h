/* Attention's entries in kernel_settings. They override the launchers' plans, for tests and for
 * timing; `qmat tune` leaves them alone. */
#ifndef QMAT_ATTENTION_SETTINGS_H
#define QMAT_ATTENTION_SETTINGS_H

/* clang-format off */
#define ATTENTION_SETTINGS(SETTING) \
    SETTING("attention.splits", 1, 255, "workgroups along the keys, except at precision exact"), \
    SETTING("attention_simt.threads", 32, 512, "threads per workgroup, and keys per tile"), \
    SETTING("attention_simt.tile_q", 1, 32, "rows (heads of queries) per workgroup"), \
    SETTING("attention_simt.thread_q", 1, 8, "rows for which a thread sums values"), \
    SETTING("attention_mma.use", 0, 1, "0 leaves attention to the SIMT kernel"), \
    SETTING("attention_mma.warps", 1, 16, "subgroups per workgroup"), \
    SETTING("attention_mma.tile_q", 1, 512, "rows (heads of queries) per workgroup"), \
    SETTING("attention_mma.warp_q", 8, 64, "rows per subgroup"), \
    SETTING("attention_mma.tile_dv", 64, 256, "channels of the values per workgroup"), \
    SETTING("attention_mma.block_kv", 8, 32, "keys that a subgroup takes at a time")
/* clang-format on */

#endif
