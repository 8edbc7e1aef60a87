s_clause 0x2                                               // 000000000000: BFA10002
s_load_dword s7, s[4:5], 0x24                              // 000000000004: F40001C2 FA000024
s_load_dwordx2 s[2:3], s[4:5], 0x40                        // 00000000000C: F4040082 FA000040
s_load_dwordx2 s[0:1], s[4:5], 0x10                        // 000000000014: F4040002 FA000010
s_waitcnt lgkmcnt(0)                                       // 00000000001C: BF8CC07F
s_and_b32 s7, s7, 0xffff                                   // 000000000020: 8707FF07 0000FFFF
v_mad_u64_u32 v[0:1], null, s6, s7, v[0:1]                 // 000000000028: D5767D00 04000E06
v_add_co_u32 v0, s[6:7], s2, v0                            // 000000000030: D70F0600 00020002
v_add_co_ci_u32_e64 v1, null, s3, 0, s[6:7]                // 000000000038: D5287D01 00190003
s_mov_b32 s3, 0                                            // 000000000040: BE830380
s_mov_b32 s2, s1                                           // 000000000044: BE820301
v_cmp_gt_u64_e32 vcc, s[2:3], v[0:1]                       // 000000000048: 7DC80002
s_and_saveexec_b64 s[2:3], vcc                             // 00000000004C: BE82246A
s_cbranch_execz 21                                         // 000000000050: BF880015
s_load_dwordx4 s[4:7], s[4:5], null                        // 000000000054: F4080102 FA000000
v_lshlrev_b64 v[0:1], 2, v[0:1]                            // 00000000005C: D6FF0000 00020082
s_waitcnt lgkmcnt(0)                                       // 000000000064: BF8CC07F
v_add_co_u32 v2, vcc, s6, v0                               // 000000000068: D70F6A02 00020006
v_add_co_ci_u32_e64 v3, null, s7, v1, vcc                  // 000000000070: D5287D03 01AA0207
v_add_co_u32 v0, vcc, s4, v0                               // 000000000078: D70F6A00 00020004
v_add_co_ci_u32_e64 v1, null, s5, v1, vcc                  // 000000000080: D5287D01 01AA0205
global_load_dword v2, v[2:3], off                          // 000000000088: DC308000 027D0002
global_load_dword v3, v[0:1], off                          // 000000000090: DC308000 037D0000
s_waitcnt vmcnt(0)                                         // 000000000098: BF8C3F70
v_fmac_f32_e32 v3, s0, v2                                  // 00000000009C: 56060400
global_store_dword v[0:1], v3, off                         // 0000000000A0: DC708000 007D0300
s_endpgm                                                   // 0000000000A8: BF810000
