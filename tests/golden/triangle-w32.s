// vertex shader
s_setprio 3                                                // 000000000000: BF8F0003
v_add_nc_u32_e32 v0, s2, v0                                // 000000000004: 4A000002
v_lshlrev_b32_e32 v1, 3, v0                                // 000000000008: 34020083
s_getpc_b64 s[0:1]                                         // 00000000000C: BE801F00
s_add_u32 s0, s0, 0x130                                    // 000000000010: 8000FF00 00000130
s_mov_b32 s2, 24                                           // 000000000018: BE820398
s_mov_b32 s3, 0x31016fac                                   // 00000000001C: BE8303FF 31016FAC
buffer_load_dwordx2 v[2:3], v1, s[0:3], 0 offen            // 000000000024: E0341000 80000201
v_mov_b32_e32 v1, 0.5                                      // 00000000002C: 7E0202F0
v_mov_b32_e32 v4, 1.0                                      // 000000000030: 7E0802F2
s_waitcnt vmcnt(0)                                         // 000000000034: BF8C3F70
exp pos0 v2, v3, v1, v4 done                               // 000000000038: F80008CF 04010302
v_cmp_eq_i32_e32 vcc_lo, 0, v0                             // 000000000040: 7D040080
v_cndmask_b32_e64 v5, 0, 1.0, vcc_lo                       // 000000000044: D5010005 01A9E480
v_cmp_eq_i32_e32 vcc_lo, 1, v0                             // 00000000004C: 7D040081
v_cndmask_b32_e64 v6, 0, 1.0, vcc_lo                       // 000000000050: D5010006 01A9E480
v_cmp_eq_i32_e32 vcc_lo, 2, v0                             // 000000000058: 7D040082
v_cndmask_b32_e64 v0, 0, 1.0, vcc_lo                       // 00000000005C: D5010000 01A9E480
exp param0 v5, v6, v0, off                                 // 000000000064: F8000207 80000605
s_endpgm                                                   // 00000000006C: BF810000
// pixel shader
s_mov_b32 m0, s2                                           // 000000000000: BEFC0302
v_interp_p1_f32_e32 v2, v0, attr0.y                        // 000000000004: C8080100
v_interp_p2_f32_e32 v2, v1, attr0.y                        // 000000000008: C8090101
v_interp_p1_f32_e32 v3, v0, attr0.x                        // 00000000000C: C80C0000
v_interp_p2_f32_e32 v3, v1, attr0.x                        // 000000000010: C80D0001
v_cvt_pkrtz_f16_f32_e32 v2, v3, v2                         // 000000000014: 5E040503
v_interp_p1_f32_e32 v0, v0, attr0.z                        // 000000000018: C8000200
v_interp_p2_f32_e32 v0, v1, attr0.z                        // 00000000001C: C8010201
v_cvt_pkrtz_f16_f32_e64 v0, v0, 1.0                        // 000000000020: D52F0000 0001E500
exp mrt0 v2, v2, v0, v0 done compr vm                      // 000000000028: F8001C0F 80800002
s_endpgm                                                   // 000000000030: BF810000
