v_mad_u32_u24 v1, s8, 0x80, v0                             // 000000000000: D5430001 0401FE08 00000080
v_lshlrev_b32_e32 v2, 4, v1                                // 00000000000C: 34040284
buffer_load_dwordx3 v[2:4], v2, s[4:7], 0 offen            // 000000000010: E03C1000 80010202
v_mul_u32_u24_e32 v1, 12, v1                               // 000000000018: 1602028C
s_waitcnt vmcnt(0)                                         // 00000000001C: BF8C3F70
v_lshlrev_b32_e32 v5, 2, v0                                // 000000000020: 340A0082
v_xor_b32_e32 v6, 0xfc, v5                                 // 000000000024: 3A0C0AFF 000000FC
ds_write_b32 v5, v2                                        // 00000000002C: D8340000 00000205
ds_read_b32 v7, v6                                         // 000000000034: D8D80000 07000006
s_waitcnt lgkmcnt(0)                                       // 00000000003C: BF8CC07F
buffer_store_dword v7, v1, s[0:3], 0 offen                 // 000000000040: E0701000 80000701
s_movk_i32 s30, 0x80                                       // 000000000048: B01E0080
v_xor_b32_e32 v6, s30, v5                                  // 00000000004C: 3A0C0A1E
ds_write_b32 v5, v3                                        // 000000000050: D8340000 00000305
ds_read_b32 v7, v6                                         // 000000000058: D8D80000 07000006
s_waitcnt lgkmcnt(0)                                       // 000000000060: BF8CC07F
v_add_nc_u32_e32 v3, v3, v7                                // 000000000064: 4A060F03
s_lshr_b32 s30, s30, 1                                     // 000000000068: 901E811E
s_cmp_ge_u32 s30, 4                                        // 00000000006C: BF09841E
s_cbranch_scc1 65526                                       // 000000000070: BF85FFF6
buffer_store_dword v3, v1, s[0:3], 0 offen offset:4        // 000000000074: E0701004 80000301
v_and_b32_e32 v6, 0xfc, v4                                 // 00000000007C: 360C08FF 000000FC
ds_bpermute_b32 v7, v6, v2                                 // 000000000084: DACC0000 07000206
s_waitcnt lgkmcnt(0)                                       // 00000000008C: BF8CC07F
buffer_store_dword v7, v1, s[0:3], 0 offen offset:8        // 000000000090: E0701008 80000701
s_endpgm                                                   // 000000000098: BF810000
