//! Every field of every register, as `NAME[high:low] Treatment "text"`. `docs/registers.md` is generated from this.
//!
//! Names and places are those of AMD's headers for GFX10.1 and GFX10.3. Where AMD numbers a row of like fields, such
//! as `CLIP_DIST_ENA_0` to `_7`, the row is one field here. The text of a refused field is the error's message.

pub use super::draw_fields::*;
use super::field::fields;

fields! {
    dispatch_initiator {
        COMPUTE_SHADER_EN[0] NoEffect "starts the dispatch, which the caller does";
        PARTIAL_TG_EN[1] Honoured "the last workgroup on each axis has NUM_THREAD_PARTIAL threads";
        FORCE_START_AT_000[2] Honoured "workgroup ids start at 0, whatever COMPUTE_START_X, Y and Z hold";
        ORDERED_APPEND_ENBL[3] RefusedIf "the shader reads its ordered append term, which is not provided";
        ORDERED_APPEND_MODE[4] NoEffect "says how the ordered append term counts";
        USE_THREAD_DIMENSIONS[5] Honoured "the dispatch counts threads, and not workgroups";
        ORDER_MODE[6] NoEffect "scheduling";
        SCALAR_L1_INV_VOL[10] NoEffect "every dispatch sees current memory";
        VECTOR_L1_INV_VOL[11] NoEffect "every dispatch sees current memory";
        TUNNEL_ENABLE[13] NoEffect "scheduling";
        RESTORE[14] Refused "a dispatch that was preempted cannot be resumed";
        CS_W32_EN[15] RefusedIf "it contradicts the shader's wave size: 1 means 32 lanes, and 0 means 64";
        DISABLE_DISP_PREMPT_EN[17] NoEffect "scheduling";
    }
    num_thread {
        NUM_THREAD_FULL[15:0] Honoured "a workgroup's size on this axis; for y and z, 0 counts as 1";
        NUM_THREAD_PARTIAL[31:16] Honoured "the last workgroup's size, with PARTIAL_TG_EN";
    }
    compute_start {
        START[31:0] Honoured "the first workgroup's id on this axis";
    }

    /// What the `RSRC1` of all stages have in common.
    rsrc1 {
        VGPRS[5:0] Honoured "how far a relative index reaches, and where shared VGPRs start";
        SGPRS[9:6] NoEffect "every wave has all SGPRs";
        PRIORITY[11:10] Honoured "shows in STATUS";
        FLOAT_MODE[19:12] Honoured "rounding and denormals, in MODE";
        PRIV[20] Refused "privileged code is not translated";
        DX10_CLAMP[21] Honoured "a clamped NaN is 0, in MODE";
        DEBUG_MODE[22] RefusedIf "TRAP_PRESENT is set too, so a trap handler would follow each instruction";
        IEEE_MODE[23] Honoured "signaling NaNs are quieted, in MODE";
    }
    compute_rsrc1 {
        BULKY[24] NoEffect "scheduling";
        CDBG_USER[25] Refused "code for a debugger is not run";
        FP16_OVFL[26] Honoured "f16 overflow saturates, in MODE";
        WGP_MODE[29] NoEffect "scheduling";
        MEM_ORDERED[30] NoEffect "every access completes before its result is read";
        FWD_PROGRESS[31] NoEffect "scheduling";
    }
    rsrc1_vs {
        VGPR_COMP_CNT[25:24] Honoured "the last of v0 to v3 that is loaded";
        CU_GROUP_ENABLE[26] NoEffect "scheduling";
        MEM_ORDERED[27] NoEffect "every access completes before its result is read";
        FWD_PROGRESS[28] NoEffect "scheduling";
        CDBG_USER[30] Refused "code for a debugger is not run";
        FP16_OVFL[31] Honoured "f16 overflow saturates, in MODE";
    }
    rsrc1_gs {
        CU_GROUP_ENABLE[24] NoEffect "scheduling";
        MEM_ORDERED[25] NoEffect "every access completes before its result is read";
        FWD_PROGRESS[26] NoEffect "scheduling";
        WGP_MODE[27] NoEffect "scheduling";
        CDBG_USER[28] Refused "code for a debugger is not run";
        GS_VGPR_COMP_CNT[30:29] Honoured "the last of v0 to v3 that is loaded";
        FP16_OVFL[31] Honoured "f16 overflow saturates, in MODE";
    }
    rsrc1_hs {
        MEM_ORDERED[24] NoEffect "every access completes before its result is read";
        FWD_PROGRESS[25] NoEffect "scheduling";
        WGP_MODE[26] NoEffect "scheduling";
        CDBG_USER[27] Refused "code for a debugger is not run";
        LS_VGPR_COMP_CNT[29:28] Honoured "the last of v2 to v5 that is loaded";
        FP16_OVFL[30] Honoured "f16 overflow saturates, in MODE";
    }
    rsrc1_ps {
        CU_GROUP_DISABLE[24] NoEffect "scheduling";
        MEM_ORDERED[25] NoEffect "every access completes before its result is read";
        FWD_PROGRESS[26] NoEffect "scheduling";
        LOAD_PROVOKING_VTX[27] Honoured "loads an SGPR, which says that the first vertex provokes";
        CDBG_USER[28] Refused "code for a debugger is not run";
        FP16_OVFL[29] Honoured "f16 overflow saturates, in MODE";
    }

    /// What the `RSRC2` of all stages have in common.
    rsrc2 {
        SCRATCH_EN[0] Honoured "loads the scratch offset";
        USER_SGPR[5:1] Honoured "how many SGPRs hold user data";
        TRAP_PRESENT[6] Honoured "shows in STATUS, and makes `s_trap` a fault; without it `s_trap` does nothing";
    }
    compute_rsrc2 {
        TGID_X_EN[7] Honoured "loads the workgroup's x";
        TGID_Y_EN[8] Honoured "loads the workgroup's y";
        TGID_Z_EN[9] Honoured "loads the workgroup's z";
        TG_SIZE_EN[10] Honoured "loads the wave's place in its workgroup";
        TIDIG_COMP_CNT[12:11] Honoured "the last of v0 to v2 that is loaded";
        EXCP_EN_MSB[14:13] RefusedIf "TRAP_PRESENT is set too, so a watched address would call a trap handler";
        LDS_SIZE[23:15] Honoured "LDS, in units of 512 bytes";
        EXCP_EN[30:24] RefusedIf "TRAP_PRESENT is set too, so an exception would call a trap handler";
    }
    /// What the `RSRC2` of hull, vertex and pixel shaders have in common.
    graphics_rsrc2 {
        USER_SGPR_MSB[27] Honoured "the sixth bit of USER_SGPR";
        SHARED_VGPR_CNT[31:28] Honoured "shared VGPRs, in units of 8";
    }
    rsrc2_vs {
        OC_LDS_EN[7] RefusedIf "the shader reads an SGPR of a legacy domain shader, which is not translated";
        SO_BASE_EN[11:8] RefusedIf "the shader reads a stream's offset, unless VGT_STRMOUT_CONFIG turns streams off";
        SO_EN[12] RefusedIf "the shader reads the state of stream output, unless VGT_STRMOUT_CONFIG turns it off";
        EXCP_EN[21:13] RefusedIf "TRAP_PRESENT is set too, so an exception would call a trap handler";
        PC_BASE_EN[22] RefusedIf "the shader reads its place in the parameter cache, which is not provided";
        DISPATCH_DRAW_EN[24] RefusedIf "the shader reads its wave's id, which is not provided";
    }
    rsrc2_gs {
        EXCP_EN[15:7] RefusedIf "TRAP_PRESENT is set too, so an exception would call a trap handler";
        ES_VGPR_COMP_CNT[17:16] Honoured "the last of v5 to v8 that is loaded";
        OC_LDS_EN[18] Honoured "loads the offset into the off-chip ring";
        LDS_SIZE[26:19] Honoured "LDS, in units of 512 bytes";
    }
    rsrc2_hs {
        OC_LDS_EN[7] NoEffect "the offset into the off-chip ring is always loaded";
        TG_SIZE_EN[8] NoEffect "the wave's place in its group is always loaded";
        EXCP_EN[17:9] RefusedIf "TRAP_PRESENT is set too, so an exception would call a trap handler";
        LDS_SIZE[26:18] Honoured "LDS, in units of 512 bytes";
    }
    rsrc2_ps {
        WAVE_CNT_EN[7] RefusedIf "the shader reads its wave's id, which is not provided";
        EXTRA_LDS_SIZE[15:8] Honoured "LDS, in units of 512 bytes";
        EXCP_EN[24:16] RefusedIf "TRAP_PRESENT is set too, so an exception would call a trap handler";
        LOAD_COLLISION_WAVEID[25] RefusedIf "the shader reads which wave it overlaps, which is not provided";
        LOAD_INTRAWAVE_COLLISION[26] RefusedIf "the shader reads which of its quads overlap, which is not provided";
    }
    compute_rsrc3 {
        SHARED_VGPR_CNT[3:0] Honoured "shared VGPRs, in units of 8";
    }
    tmpring_size {
        WAVES[11:0] NoEffect "every wave has scratch of its own";
        WAVESIZE[24:12] Honoured "a wave's scratch, in KiB";
    }
    bc_base_addr {
        ADDRESS[31:0] Honoured "bits 39:8 of the address of the border colours";
    }
    bc_base_addr_hi {
        ADDRESS[7:0] Honoured "bits 47:40 of the address of the border colours";
    }

    shader_stages_en {
        LS_EN[1:0] NoEffect "a hull shader always has a vertex shader as its first half";
        HS_EN[2] Honoured "there is a hull shader, and the vertex shader is a domain shader";
        ES_EN[4:3] RefusedIf "it is 3, or it is 1, which means a domain shader, without HS_EN";
        GS_EN[5] Honoured "a geometry shader is merged behind the vertex or domain shader";
        VS_EN[7:6] Refused "legacy geometry and domain shaders are not translated";
        DYNAMIC_HS[8] NoEffect "scheduling";
        DISPATCH_DRAW_EN[9] Refused "a draw that a compute shader feeds is not translated";
        DIS_DEALLOC_ACCUM[11:10] NoEffect "scheduling";
        VS_WAVE_ID_EN[12] NoEffect "makes the id that DISPATCH_DRAW_EN loads";
        PRIMGEN_EN[13] RefusedIf "it is clear with HS_EN or GS_EN, and legacy geometry and domain shaders are not translated";
        ORDERED_ID_MODE[14] NoEffect "says how wave ids count";
        MAX_PRIMGRP_IN_WAVE[18:15] NoEffect "scheduling";
        GS_FAST_LAUNCH[20:19] RefusedIf "it is above 1, or is set without GS_EN or with HS_EN; 1 is a mesh shader";
        HS_W32_EN[21] RefusedIf "it contradicts a hull shader's wave size: 1 means 32 lanes, and 0 means 64";
        GS_W32_EN[22] RefusedIf "it contradicts an NGG shader's wave size: 1 means 32 lanes, and 0 means 64";
        VS_W32_EN[23] RefusedIf "it contradicts a legacy shader's wave size: 1 means 32 lanes, and 0 means 64";
        NGG_WAVE_ID_EN[24] RefusedIf "the shader reads its group's ordered id, which is not provided";
        PRIMGEN_PASSTHRU_EN[25] Honoured "v0 holds the primitive as `exp prim` takes it";
        PRIMGEN_PASSTHRU_NO_MSG[26] Honoured "a group exports all that it was given, without asking for space";
    }
    gs_onchip_cntl {
        ES_VERTS_PER_SUBGRP[10:0] Honoured "the most vertices in a group";
        GS_PRIMS_PER_SUBGRP[21:11] Honoured "the most primitives in a group";
        GS_INST_PRIMS_IN_SUBGRP[31:22] Honoured "the most invocations of a geometry shader in a group";
    }
    primitiveid_en {
        PRIMITIVEID_EN[0] RefusedIf "a legacy shader reads v2, which holds a primitive id unless this is given as 0";
        DISABLE_RESET_ON_EOI[1] RefusedIf "an NGG shader reads a primitive id, and those start again with each instance";
        NGG_DISABLE_PROVOK_REUSE[2] NoEffect "the primitives of a group share no vertex";
    }
    gs_out_prim_type {
        OUTPRIM_TYPE[5:0] Honoured "an NGG shader draws points (0), lines (1), triangles (2) or rectangles (3 or 4)";
        STREAM_OUTPRIM_TYPE[27:8] NoEffect "for stream output";
        UNIQUE_TYPE_PER_STREAM[31] NoEffect "for stream output";
    }
    esgs_ring_itemsize {
        ITEMSIZE[14:0] Honoured "the factor of the thread numbers in v0, v1 and v4; 0 counts as 1";
    }
    gs_max_vert_out {
        MAX_VERT_OUT[10:0] Honoured "the most vertices that one invocation of a geometry shader makes";
    }
    gs_instance_cnt {
        ENABLE[0] Honoured "CNT counts";
        CNT[8:2] Honoured "the invocations of a geometry shader for each primitive";
        EN_MAX_VERT_OUT_PER_GS_INSTANCE[31] Honoured "each invocation has a group of its own";
    }
    ngg_subgrp_cntl {
        PRIM_AMP_FACTOR[8:0] Honoured "the most primitives that one invocation of a geometry shader makes";
        THDS_PER_SUBGRP[17:9] NoEffect "a group has the threads that its counts need";
    }
    max_output_per_subgroup {
        MAX_VERTS_PER_SUBGROUP[10:0] NoEffect "a group has the threads that its counts need";
    }
    ls_hs_config {
        NUM_PATCHES[7:0] Honoured "the most patches in a hull group";
        HS_NUM_INPUT_CP[13:8] Honoured "a patch's input control points";
        HS_NUM_OUTPUT_CP[19:14] Honoured "its output control points";
    }
    tf_param {
        TYPE[1:0] Honoured "the domain: isolines (0), a triangle (1) or a quad (2)";
        PARTITIONING[4:2] Honoured "the spacing: integer (0 or 1), fractional odd (2) or fractional even (3)";
        TOPOLOGY[7:5] Honoured "points (0), lines (1), or clockwise (2) or counter-clockwise (3) triangles";
        RESERVED_REDUC_AXIS[8] NoEffect "unused";
        DEPRECATED[9] NoEffect "unused";
        NUM_DS_WAVES_PER_SIMD[13:10] NoEffect "scheduling";
        DISABLE_DONUTS[14] NoEffect "scheduling";
        RDREQ_POLICY[16:15] NoEffect "for caches";
        DISTRIBUTION_MODE[18:17] NoEffect "scheduling";
        DETECT_ONE[19] NoEffect "the factors are always read";
        DETECT_ZERO[20] NoEffect "the factors are always read";
        MTYPE[25:23] NoEffect "for caches";
    }
    tf_ring_size {
        SIZE[16:0] Honoured "the dwords in the factor ring";
    }
    hs_offchip_param {
        OFFCHIP[11:0] NoEffect "the count and size of the off-chip ring's buffers; each group has a whole one";
    }
    /// An address that is a multiple of 256.
    base_lo {
        BASE[31:0] Honoured "bits 39:8 of the address";
    }
    base_hi {
        BASE[7:0] Honoured "bits 47:40 of the address";
    }
    user_data_addr {
        ADDR[31:0] Honoured "one half of the address in s[0:1]";
    }
    primitive_type {
        PRIM_TYPE[5:0] Honoured "the topology; 0 counts as a list of triangles";
    }
    index_type {
        INDEX_TYPE[1:0] Honoured "an index has 16 (0), 32 (1) or 8 (2) bits";
        SWAP_MODE[3:2] Refused "indices with swapped bytes are not read";
        DISABLE_INSTANCE_PACKING[14] NoEffect "scheduling";
    }
    ib_reset_en {
        RESET_EN[0] Honoured "the index RESET_INDX starts the topology again";
        MATCH_ALL_BITS[1] Honoured "the bits of RESET_INDX that an index lacks must be 0 for it to match";
    }
    ib_reset_indx {
        RESET_INDX[31:0] Honoured "the index that restarts";
    }
    su_sc_mode_cntl {
        CULL_FRONT[0] Honoured "a job's front faces are culled";
        CULL_BACK[1] Honoured "its back faces are";
        FACE[2] Honoured "clockwise is the front";
        POLY_MODE[4:3] Refused "a job's triangles are always filled";
        POLYMODE_PTYPE[10:5] NoEffect "for POLY_MODE";
        POLY_OFFSET_FRONT_ENABLE[11] Honoured "front faces have a depth bias";
        POLY_OFFSET_BACK_ENABLE[12] Honoured "back faces have one";
        POLY_OFFSET_PARA_ENABLE[13] RefusedIf "the draw has points or lines, which have no depth bias";
        VTX_WINDOW_OFFSET_ENABLE[16] Honoured "PA_SC_WINDOW_OFFSET moves the vertices";
        PROVOKING_VTX_LAST[19] Refused "the first vertex always provokes";
        PERSP_CORR_DIS[20] Refused "perspective correction cannot be switched off for all attributes";
        MULTI_PRIM_IB_ENA[21] NoEffect "VGT_MULTI_PRIM_IB_RESET_EN decides";
        RIGHT_TRIANGLE_ALTERNATE_GRADIENT_REF[22] NoEffect "changes only rounding";
        NEW_QUAD_DECOMPOSITION[23] NoEffect "for lists of quads";
        KEEP_TOGETHER_ENABLE[24] NoEffect "scheduling";
    }
    strmout_config {
        STREAMOUT_EN[3:0] Honoured "if it is 0, the SGPRs of stream output say that there is room for no vertex";
        RAST_STREAM[6:4] NoEffect "the host's rasterizer state";
        EN_PRIMS_NEEDED_CNT[7] NoEffect "for queries";
        RAST_STREAM_MASK[11:8] NoEffect "the host's rasterizer state";
        USE_RAST_STREAM_MASK[31] NoEffect "the host's rasterizer state";
    }
    user_vgpr_en {
        EN_USER_VGPR1[0] Honoured "the vertex's second VGPR holds GE_USER_VGPR1";
        EN_USER_VGPR2[1] Honoured "its third holds GE_USER_VGPR2";
        EN_USER_VGPR3[2] Honoured "its fourth holds GE_USER_VGPR3, in place of the instance index";
    }
    user_vgpr {
        DATA[31:0] Honoured "the same value for every vertex";
    }
    vs_out_config {
        VS_EXPORT_COUNT[5:1] Honoured "one less than the parameters that belong to a vertex";
        VS_HALF_PACK[6] NoEffect "scheduling";
        NO_PC_EXPORT[7] NoEffect "the host allocates the space for exports";
        PRIM_EXPORT_COUNT[12:8] Honoured "the parameters after those, which belong to a primitive";
    }
    pos_format {
        POS_EXPORT_FORMAT[19:0] RefusedIf "a position is exported in another format than four dwords";
    }
    vs_out_cntl {
        CLIP_DIST_ENA[7:0] Honoured "the distances that clip";
        CULL_DIST_ENA[15:8] Honoured "the distances that cull";
        USE_VTX_POINT_SIZE[16] Honoured "the extra vector's x is the point size";
        USE_VTX_EDGE_FLAG[17] Refused "Vulkan has no edge flags";
        USE_VTX_RENDER_TARGET_INDX[18] Honoured "bits 12:0 of the extra vector's z are the layer";
        USE_VTX_VIEWPORT_INDX[19] Honoured "bits 19:16 of the extra vector's z are the viewport";
        USE_VTX_KILL_FLAG[20] Refused "a vertex's kill flag is not translated";
        VS_OUT_MISC_VEC_ENA[21] Honoured "the extra vector follows the position";
        VS_OUT_CCDIST0_VEC_ENA[22] Honoured "then come distances 0 to 3";
        VS_OUT_CCDIST1_VEC_ENA[23] Honoured "then come distances 4 to 7";
        VS_OUT_MISC_SIDE_BUS_ENA[24] NoEffect "chooses the way that the extra vector takes through the chip";
        USE_VTX_GS_CUT_FLAG[25] Refused "a vertex's cut flag is not translated";
        USE_VTX_LINE_WIDTH[27] Refused "Vulkan has no line width for each vertex";
        USE_VTX_VRS_RATE[28] Refused "a vertex's shading rate is not translated";
        BYPASS_VTX_RATE_COMBINER[29] NoEffect "for shading rates";
        BYPASS_PRIM_RATE_COMBINER[30] NoEffect "for shading rates";
    }

    /// In the order of their VGPRs.
    ps_input {
        PERSP_SAMPLE_ENA[0] Honoured "2 VGPRs: perspective-correct i and j, at the sample";
        PERSP_CENTER_ENA[1] Honoured "2 VGPRs: the same at the pixel's centre";
        PERSP_CENTROID_ENA[2] Honoured "2 VGPRs: the same at a covered point";
        PERSP_PULL_MODEL_ENA[3] Honoured "3 VGPRs: i / w, j / w and 1 / w";
        LINEAR_SAMPLE_ENA[4] Honoured "2 VGPRs: i and j that are linear on screen, at the sample";
        LINEAR_CENTER_ENA[5] Honoured "2 VGPRs: the same at the pixel's centre";
        LINEAR_CENTROID_ENA[6] Honoured "2 VGPRs: the same at a covered point";
        LINE_STIPPLE_TEX_ENA[7] RefusedIf "the shader reads the line stipple coordinate, which is not provided";
        POS_X_FLOAT_ENA[8] Honoured "x";
        POS_Y_FLOAT_ENA[9] Honoured "y";
        POS_Z_FLOAT_ENA[10] Honoured "depth";
        POS_W_FLOAT_ENA[11] Honoured "clip w, the reciprocal of `gl_FragCoord.w`";
        FRONT_FACE_ENA[12] Honoured "1.0 on a front face, and -1.0 on a back face";
        ANCILLARY_ENA[13] Honoured "the sample in bits 11:8 and the layer in 28:16; the other bits are 0";
        SAMPLE_COVERAGE_ENA[14] Honoured "the covered samples";
        POS_FIXED_PT_ENA[15] Honoured "x in bits 15:0 and y in 31:16";
    }
    ps_in_control {
        NUM_INTERP[5:0] NoEffect "the attributes past it are undefined";
        PARAM_GEN[6] RefusedIf "the shader reads the attribute that the rasterizer generates, which is not provided";
        OFFCHIP_PARAM_EN[7] NoEffect "says where parameters wait";
        LATE_PC_DEALLOC[8] NoEffect "scheduling";
        NUM_PRIM_INTERP[13:9] Honoured "the attributes after those belong to the primitive, and are flat";
        BC_OPTIMIZE_DISABLE[14] NoEffect "the centroid is always computed";
        PS_W32_EN[15] RefusedIf "it contradicts the shader's wave size: 1 means 32 lanes, and 0 means 64";
    }
    baryc_cntl {
        PERSP_CENTER_CNTL[0] Honoured "the centre's perspective-correct pair is taken at the centroid";
        PERSP_CENTROID_CNTL[4] Honoured "the centroid's is taken at the centre";
        LINEAR_CENTER_CNTL[8] Honoured "the centre's linear pair is taken at the centroid";
        LINEAR_CENTROID_CNTL[12] Honoured "the centroid's is taken at the centre";
        POS_FLOAT_LOCATION[17:16] RefusedIf "the shader reads a position at neither the centre (0) nor the sample (2)";
        POS_FLOAT_ULC[20] Honoured "x and y are those of the pixel's upper left corner";
        FRONT_FACE_ALL_BITS[24] Honoured "the facing is the integer 1 or 0";
    }
    interp_control {
        FLAT_SHADE_ENA[0] Honoured "FLAT_SHADE counts";
        PNT_SPRITE_ENA[1] Honoured "PT_SPRITE_TEX counts";
        PNT_SPRITE_OVRD_X[4:2] Honoured "a point coordinate's x is 0, 1, s, t, or the attribute's default";
        PNT_SPRITE_OVRD_Y[7:5] Honoured "the same for y";
        PNT_SPRITE_OVRD_Z[10:8] Honoured "the same for z";
        PNT_SPRITE_OVRD_W[13:11] Honoured "the same for w";
        PNT_SPRITE_TOP_1[14] Honoured "t is 1 at the top of a point";
    }
    ps_input_cntl {
        OFFSET[5:0] Honoured "the `param` export, or with bit 5 none";
        DEFAULT_VAL[9:8] Honoured "the value with no export: its high bit is x, y and z, and its low bit w";
        FLAT_SHADE[10] Honoured "the first vertex's bits; with bit 5 of OFFSET, each vertex's";
        ROTATE_PC_PTR[11] NoEffect "the vertices are always in the primitive's own order";
        CYL_WRAP[16:13] Refused "cylindrical wrapping is not translated";
        PT_SPRITE_TEX[17] RefusedIf "OFFSET names an export too; set OFFSET to 0x20 for points, or clear this bit";
        DUP[18] Refused "its meaning is not documented";
        FP16_INTERP_MODE[19] Honoured "the dword holds two f16";
        USE_DEFAULT_ATTR1[20] Honoured "the high f16 is its default";
        DEFAULT_VAL_ATTR1[22:21] Honoured "DEFAULT_VAL for the high f16";
        PT_SPRITE_TEX_ATTR1[23] Refused "a point coordinate in the high f16 is not translated";
        ATTR0_VALID[24] NoEffect "the low f16 is undefined without it";
        ATTR1_VALID[25] NoEffect "the high f16 is undefined without it";
    }
    col_format {
        COL_EXPORT_FORMAT[31:0] Honoured "four bits for each `mrt`: 4 is four f16 (`compr`), and 9 four dwords";
    }
    z_format {
        Z_EXPORT_FORMAT[3:0] Honoured "the format of `mrtz`";
    }
    shader_mask {
        OUTPUT_ENABLE[31:0] Honoured "four bits for each target: the components that it is given";
    }
    shader_control {
        Z_EXPORT_ENABLE[0] Honoured "x of `mrtz` is the depth";
        STENCIL_TEST_VAL_EXPORT_ENABLE[1] Honoured "its y is the stencil reference";
        STENCIL_OP_VAL_EXPORT_ENABLE[2] RefusedIf "the shader exports a value for the stencil operation alone";
        Z_ORDER[5:4] NoEffect "lets the hardware skip hidden pixels, which only DEPTH_BEFORE_SHADER promises";
        KILL_ENABLE[6] NoEffect "announces that the shader kills pixels, which its exports show";
        COVERAGE_TO_MASK_ENABLE[7] RefusedIf "the shader exports an alpha for coverage with its depth";
        MASK_EXPORT_ENABLE[8] Honoured "z of `mrtz` is the sample mask";
        EXEC_ON_HIER_FAIL[9] NoEffect "a shader that writes memory always runs, unless tests are early";
        EXEC_ON_NOOP[10] NoEffect "a shader that writes memory always runs, unless tests are early";
        ALPHA_TO_MASK_DISABLE[11] Honoured "in a job, DB_ALPHA_TO_MASK does not count";
        DEPTH_BEFORE_SHADER[12] Honoured "tests are early";
        CONSERVATIVE_Z_EXPORT[14:13] Honoured "exported depth is never greater (1), or never less (2)";
        DUAL_QUAD_DISABLE[15] NoEffect "scheduling";
        PRIMITIVE_ORDERED_PIXEL_SHADER[16] Refused "primitive-ordered pixel shading is not translated";
        EXEC_IF_OVERLAPPED[17] NoEffect "for primitive-ordered shading";
        POPS_OVERLAP_NUM_SAMPLES[22:20] NoEffect "for primitive-ordered shading";
        PRE_SHADER_DEPTH_COVERAGE_ENABLE[23] RefusedIf "the shader reads the coverage that is left by the depth test";
    }
}

/// The values of a field of `SPI_SHADER_COL_FORMAT`, and of `SPI_SHADER_Z_FORMAT`.
pub mod export_format {
    pub const ZERO: u32 = 0;
    pub const R32: u32 = 1;
    pub const GR32: u32 = 2;
    pub const AR32: u32 = 3;
    pub const FP16: u32 = 4;
    pub const UNORM16: u32 = 5;
    pub const SNORM16: u32 = 6;
    pub const UINT16: u32 = 7;
    pub const SINT16: u32 = 8;
    pub const ABGR32: u32 = 9;
}
