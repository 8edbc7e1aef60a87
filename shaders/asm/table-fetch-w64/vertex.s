  s_bfe_u32 vcc_lo, s3, 0x80008
  s_and_b32 vcc_hi, s3, 0xff
  s_lshl_b32 vcc_lo, vcc_lo, 12
  s_or_b32 m0, vcc_hi, vcc_lo
  s_nop 0
  s_sendmsg sendmsg(MSG_GS_ALLOC_REQ)
  s_lshr_b32 vcc_lo, s3, 8
  s_sub_i32 vcc_lo, 0, vcc_lo
  s_lshr_b64 exec, -1, vcc_lo
  exp prim v0, off, off, off done
  s_sub_i32 vcc_lo, 0, s3
  s_waitcnt expcnt(0)
  s_lshr_b64 exec, -1, vcc_lo
  ; Each word has a V#'s number in bits 4:0, an soffset in bits 25:14, and in bit 26 whether the instance is the index.
  .macro fetch word, load, into:vararg
  s_lshl_b32 vcc_hi, \word, 4
  s_and_b32 vcc_hi, vcc_hi, 0x1f0
  s_load_dwordx4 s[12:15], s[8:9], vcc_hi
  s_bitcmp0_b32 \word, 26
  s_cselect_b64 s[24:25], exec, 0
  v_cndmask_b32_e64 v0, v8, v5, s[24:25]
  s_bfe_u32 vcc_hi, \word, 0xc000e
  s_waitcnt lgkmcnt(0)
  \load \into, v0, s[12:15], vcc_hi idxen
  .endm
  s_load_dwordx4 s[20:23], s[8:9], 32
  s_waitcnt lgkmcnt(0)
  fetch s20, buffer_load_format_xy, v[1:2]
  fetch s21, buffer_load_format_xy, v[10:11]
  fetch s22, buffer_load_format_x, v3
  fetch s23, buffer_load_format_x, v4
  s_waitcnt vmcnt(0)
  v_add_f32 v1, v1, v10
  v_add_f32 v2, v2, v11
  exp pos0 v1, v2, v3, v4 done
  s_endpgm
