// The game's machine code, for waves of 64 lanes.
#pragma once

#include <cstdint>

namespace game {

// Each thread follows a pointer from the list at s[0:1] to a spark, moves it by the time in s4, and stores it at s[2:3].
constexpr uint32_t kMoveSparks[] = {
    0x34020083,             // v_lshlrev_b32 v1, 3, v0
    0xdc348000, 0x02000001, // global_load_dwordx2 v[2:3], v1, s[0:1]
    0xbf8c3f70,             // s_waitcnt vmcnt(0)
    0xdc388000, 0x047d0002, // global_load_dwordx4 v[4:7], v[2:3], off
    0xdc388010, 0x087d0002, // global_load_dwordx4 v[8:11], v[2:3], off offset:16
    0x34020085,             // v_lshlrev_b32 v1, 5, v0
    0xbf8c3f70,             // s_waitcnt vmcnt(0)
    0x560a0e04,             // v_fmac_f32 v5, s4, v7
    0xdc788000, 0x00020401, // global_store_dwordx4 v1, v[4:7], s[2:3]
    0xdc788010, 0x00020801, // global_store_dwordx4 v1, v[8:11], s[2:3] offset:16
    0xbf810000,             // s_endpgm
};

// s[0:1] points to the V#s of the vertices (x, z, u, v) and of a matrix of three columns.
constexpr uint32_t kFloorVertex[] = {
    0xf40c0100, 0xfa000000, // s_load_dwordx8 s[4:11], s[0:1], 0
    0xbf8cc07f,             // s_waitcnt lgkmcnt(0)
    0xe0382000, 0x80010400, // buffer_load_dwordx4 v[4:7], v0, s[4:7], 0 idxen
    0xf42c0304, 0xfa000000, // s_buffer_load_dwordx8 s[12:19], s[8:11], 0
    0xf4280504, 0xfa000020, // s_buffer_load_dwordx4 s[20:23], s[8:11], 32
    0xbf8c0070,             // s_waitcnt vmcnt(0) lgkmcnt(0)
    0xd54b0000, 0x0052080c, // v_fma_f32 v0, s12, v4, s20
    0xd54b0001, 0x0056080d, // v_fma_f32 v1, s13, v4, s21
    0xd54b0002, 0x005a080e, // v_fma_f32 v2, s14, v4, s22
    0xd54b0003, 0x005e080f, // v_fma_f32 v3, s15, v4, s23
    0x56000a10,             // v_fmac_f32 v0, s16, v5
    0x56020a11,             // v_fmac_f32 v1, s17, v5
    0x56040a12,             // v_fmac_f32 v2, s18, v5
    0x56060a13,             // v_fmac_f32 v3, s19, v5
    0xf80008cf, 0x03020100, // exp pos0 v0, v1, v2, v3 done
    0xf8000203, 0x00000706, // exp param0 v6, v7, off, off
    0xbf810000,             // s_endpgm
};

// s[0:1] points to two T#s and an S#. It adds the second texture, a decal, to the first.
constexpr uint32_t kFloorPixel[] = {
    0xbefc0302,             // s_mov_b32 m0, s2
    0xbe82047e,             // s_mov_b64 s[2:3], exec
    0xbefe0a7e,             // s_wqm_b64 exec, exec
    0xf4100100, 0xfa000000, // s_load_dwordx16 s[4:19], s[0:1], 0
    0xf4080500, 0xfa000040, // s_load_dwordx4 s[20:23], s[0:1], 64
    0xc8080000,             // v_interp_p1_f32 v2, v0, attr0.x
    0xc8090001,             // v_interp_p2_f32 v2, v1, attr0.x
    0xc80c0100,             // v_interp_p1_f32 v3, v0, attr0.y
    0xc80d0101,             // v_interp_p2_f32 v3, v1, attr0.y
    0xbf8cc07f,             // s_waitcnt lgkmcnt(0)
    0xf0800f08, 0x00a10402, // image_sample v[4:7], v[2:3], s[4:11], s[20:23] dmask:0xf dim:SQ_RSRC_IMG_2D
    0xf0800708, 0x00a30802, // image_sample v[8:10], v[2:3], s[12:19], s[20:23] dmask:0x7 dim:SQ_RSRC_IMG_2D
    0xbefe0402,             // s_mov_b64 exec, s[2:3]
    0xbf8c3f70,             // s_waitcnt vmcnt(0)
    0x06081104,             // v_add_f32 v4, v4, v8
    0x060a1305,             // v_add_f32 v5, v5, v9
    0x060c1506,             // v_add_f32 v6, v6, v10
    0xf800180f, 0x07060504, // exp mrt0 v4, v5, v6, v7 done vm
    0xbf810000,             // s_endpgm
};

// An NGG vertex and geometry shader of one wave, which turns each point into a square. s[8:11] is the V# of the sparks.
constexpr uint32_t kSparkGeometry[] = {
    0xbefe04c1,             // s_mov_b64 exec, -1
    0xd765000a, 0x000100c1, // v_mbcnt_lo_u32_b32 v10, -1, 0
    0xd766000a, 0x000214c1, // v_mbcnt_hi_u32_b32 v10, -1, v10
    // The vertex shader passes each spark on through LDS.
    0x870cff03, 0x000000ff, // s_and_b32 s12, s3, 0xff
    0x7da8140c,             // v_cmpx_gt_u32 s12, v10
    0xe0382000, 0x80020c05, // buffer_load_dwordx4 v[12:15], v5, s[8:11], 0 idxen
    0xe0382010, 0x80021005, // buffer_load_dwordx4 v[16:19], v5, s[8:11], 0 idxen offset:16
    0x34161485,             // v_lshlrev_b32 v11, 5, v10
    0xbf8c3f70,             // s_waitcnt vmcnt(0)
    0xdb7c0000, 0x00000c0b, // ds_write_b128 v11, v[12:15]
    0xdb7c0010, 0x0000100b, // ds_write_b128 v11, v[16:19] offset:16
    // The thread of each point notes where its spark is.
    0xbefe04c1,             // s_mov_b64 exec, -1
    0x938cff03, 0x00080008, // s_bfe_u32 s12, s3, 0x80008
    0x7da8140c,             // v_cmpx_gt_u32 s12, v10
    0x361600ff, 0x0000ffff, // v_and_b32 v11, 0xffff, v0
    0x34161682,             // v_lshlrev_b32 v11, 2, v11
    0x34281482,             // v_lshlrev_b32 v20, 2, v10
    0xd8340200, 0x00000b14, // ds_write_b32 v20, v11 offset:512
    0xbf8cc07f,             // s_waitcnt lgkmcnt(0)
    0xbf8a0000,             // s_barrier
    // Each point gives four vertices and two triangles.
    0x8f0d820c,             // s_lshl_b32 s13, s12, 2
    0x8f0e810c,             // s_lshl_b32 s14, s12, 1
    0x8f0f8c0e,             // s_lshl_b32 s15, s14, 12
    0x887c0d0f,             // s_or_b32 m0, s15, s13
    0xbf900009,             // s_sendmsg sendmsg(MSG_GS_ALLOC_REQ)
    0xbefe04c1,             // s_mov_b64 exec, -1
    0x7da8140e,             // v_cmpx_gt_u32 s14, v10
    0x36281481,             // v_and_b32 v20, 1, v10
    0x34161481,             // v_lshlrev_b32 v11, 1, v10
    0x4c16290b,             // v_sub_nc_u32 v11, v11, v20
    0x161616ff, 0x00100401, // v_mul_u32_u24 v11, 0x100401, v11
    0x4a1616ff, 0x00200400, // v_add_nc_u32 v11, 0x200400, v11
    0xf8000941, 0x0000000b, // exp prim v11, off, off, off done
    // The thread of each vertex finds its spark and its corner.
    0xbefe04c1,             // s_mov_b64 exec, -1
    0x7da8140d,             // v_cmpx_gt_u32 s13, v10
    0x362a14c4,             // v_and_b32 v21, -4, v10
    0xd8d80200, 0x15000015, // ds_read_b32 v21, v21 offset:512
    0xbf8cc07f,             // s_waitcnt lgkmcnt(0)
    0xdbfc0000, 0x0c000015, // ds_read_b128 v[12:15], v21
    0xdbfc0010, 0x10000015, // ds_read_b128 v[16:19], v21 offset:16
    0x36281481,             // v_and_b32 v20, 1, v10
    0xd5480015, 0x0205030a, // v_bfe_u32 v21, v10, 1, 1
    0x7e280d14,             // v_cvt_f32_u32 v20, v20
    0x7e2a0d15,             // v_cvt_f32_u32 v21, v21
    0xd54b0014, 0x03cde914, // v_fma_f32 v20, v20, 2.0, -1.0
    0xd54b0015, 0x03cde915, // v_fma_f32 v21, v21, 2.0, -1.0
    0x7e2c0280,             // v_mov_b32 v22, 0
    0x7e2e02f2,             // v_mov_b32 v23, 1.0
    0xbf8cc07f,             // s_waitcnt lgkmcnt(0)
    0x5618290e,             // v_fmac_f32 v12, v14, v20
    0x561a2b0e,             // v_fmac_f32 v13, v14, v21
    0xf80008cf, 0x17160d0c, // exp pos0 v12, v13, v22, v23 done
    0xf8000207, 0x00121110, // exp param0 v16, v17, v18, off
    0xf8000213, 0x00001514, // exp param1 v20, v21, off, off
    0xbf810000,             // s_endpgm
};

// It draws the disc inside the square, in the spark's colour.
constexpr uint32_t kSparkPixel[] = {
    0xbefc0300,             // s_mov_b32 m0, s0
    0xc8080400,             // v_interp_p1_f32 v2, v0, attr1.x
    0xc8090401,             // v_interp_p2_f32 v2, v1, attr1.x
    0xc80c0500,             // v_interp_p1_f32 v3, v0, attr1.y
    0xc80d0501,             // v_interp_p2_f32 v3, v1, attr1.y
    0xc8120002,             // v_interp_mov_f32 v4, p0, attr0.x
    0xc8160102,             // v_interp_mov_f32 v5, p0, attr0.y
    0xc81a0202,             // v_interp_mov_f32 v6, p0, attr0.z
    0x7e0e02f2,             // v_mov_b32 v7, 1.0
    0x10040502,             // v_mul_f32 v2, v2, v2
    0x56040703,             // v_fmac_f32 v2, v3, v3
    0x7c2804f2,             // v_cmpx_gt_f32 1.0, v2
    0xf800180f, 0x07060504, // exp mrt0 v4, v5, v6, v7 done vm
    0xbf810000,             // s_endpgm
};

} // namespace game
