// Threads below the count in s4 store three times their index, through the V# in s[0:3].
        v_cmp_gt_u32 vcc_lo, s4, v0
        s_and_saveexec_b32 s5, vcc_lo
        s_cbranch_execz end
        v_mul_u32_u24 v1, 3, v0
        buffer_store_dword v1, v0, s[0:3], 0 idxen
end:
        s_endpgm
