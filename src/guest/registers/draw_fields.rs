//! The fields of the registers around a draw's shaders: its targets, its tests, its viewports and its samples. They are
//! written as those of `fields.rs` are, which also exports them. A run of fields with no effect may have one name here.

use super::field::fields;

fields! {
    target_mask {
        TARGET_ENABLE[31:0] Honoured "four bits for each target: the components that are written";
    }
    color_control {
        DISABLE_DUAL_QUAD[0] NoEffect "scheduling";
        DEGAMMA_ENABLE[3] Refused "targets that are not sRGB cannot be blended as if they were";
        MODE[6:4] RefusedIf "it is above 1, as for a resolve or a decompression; 0 writes no colour";
        ROP3[23:16] RefusedIf "its two halves differ, or it is not a copy (0xcc) and a target blends";
    }
    blend_control {
        COLOR_SRCBLEND[4:0] RefusedIf "the factor is 11, 12 or above 20, or is a second source outside target 0";
        COLOR_COMB_FCN[7:5] RefusedIf "it is above 4; the others add, subtract, or take the least or the greatest";
        COLOR_DESTBLEND[12:8] RefusedIf "the factor is 11, 12 or above 20, or is a second source outside target 0";
        ALPHA_SRCBLEND[20:16] RefusedIf "the factor is 11, 12 or above 20, or is a second source outside target 0";
        ALPHA_COMB_FCN[23:21] RefusedIf "it is above 4; the others add, subtract, or take the least or the greatest";
        ALPHA_DESTBLEND[28:24] RefusedIf "the factor is 11, 12 or above 20, or is a second source outside target 0";
        SEPARATE_ALPHA_BLEND[29] Honoured "alpha has an equation of its own";
        ENABLE[30] Honoured "the target blends";
        DISABLE_ROP3[31] Honoured "the target has no logic operation";
    }
    blend_constant {
        BLEND[31:0] Honoured "an f32 of the constant colour";
    }
    color_view {
        SLICE_START[12:0] Honoured "the slice that is layer 0";
        SLICE_MAX[25:13] Honoured "the last slice that can be drawn to";
        MIP_LEVEL[29:26] RefusedIf "the image has no such level to draw to";
    }
    color_info {
        ENDIAN[1:0] Refused "targets with swapped bytes are not drawn to";
        FORMAT[6:2] RefusedIf "it is no format of colours that has this NUMBER_TYPE; 0 means no target";
        LINEAR_GENERAL[7] Refused "a buffer cannot be a target";
        NUMBER_TYPE[10:8] Honoured "unorm (0), snorm (1), uscaled (2), sscaled (3), uint (4), sint (5), sRGB (6) or float (7)";
        COMP_SWAP[12:11] Honoured "which component each channel holds";
        FAST_CLEAR[13] Refused "CMASK is not decoded; clear the bit if the target's memory is plain";
        COMPRESSION[14] Refused "FMASK is not kept up; clear the bit if the target's memory has every sample";
        BLEND_CLAMP[15] NoEffect "what is blended into a normalized target is always clamped";
        BLEND_BYPASS[16] Honoured "the target does not blend";
        SIMPLE_FLOAT[17] NoEffect "the factor zero always gives 0";
        ROUND_MODE[18] NoEffect "normalized channels are rounded to nearest, and floats toward zero";
        CMASK_IS_LINEAR[19] NoEffect "for CMASK";
        BLEND_OPT[25:20] NoEffect "lets the hardware skip work";
        FMASK_COMPRESSION[27:26] NoEffect "for FMASK";
        DCC_ENABLE[28] Refused "DCC is not decoded; clear the bit if the target's memory is plain";
        CMASK_ADDR_TYPE[30:29] NoEffect "for CMASK";
        ALT_TILE_MODE[31] Refused "its tiling is not documented";
    }
    color_attrib {
        TILE_MODE_INDICES[11:0] NoEffect "for older chips";
        NUM_SAMPLES[14:12] RefusedIf "the target has other samples than PA_SC_AA_CONFIG gives";
        NUM_FRAGMENTS[16:15] RefusedIf "it differs from NUM_SAMPLES, since EQAA is not replayed";
        FORCE_DST_ALPHA_1[17] Honoured "blending reads the target's alpha as 1";
        DISABLE_FMASK_NOFETCH_OPT[18] NoEffect "for FMASK";
        LIMIT_COLOR_FETCH_TO_256B_MAX[19] NoEffect "for caches";
    }
    color_attrib2 {
        MIP0_HEIGHT[13:0] Honoured "the height of the image's level 0, less one";
        MIP0_WIDTH[27:14] Honoured "its width, less one";
        MAX_MIP[31:28] Honoured "the image's last level";
    }
    color_attrib3 {
        MIP0_DEPTH[12:0] Honoured "a 3D image's depth, less one";
        META_LINEAR[13] NoEffect "for metadata";
        COLOR_SW_MODE[18:14] RefusedIf "the tiling has no known pattern for this image";
        FMASK_SW_MODE[23:19] NoEffect "for FMASK";
        RESOURCE_TYPE[25:24] Honoured "2 is a 3D image";
        CMASK_PIPE_ALIGNED[26] NoEffect "for CMASK";
        RESOURCE_LEVEL[29:27] NoEffect "says that the registers are GFX10's";
        DCC_PIPE_ALIGNED[30] NoEffect "for DCC";
        VRS_RATE_HINT_ENABLE[31] Refused "shading rates are not replayed";
    }

    render_control {
        DEPTH_CLEAR_ENABLE[0] Refused "a fast clear of depth is not replayed";
        STENCIL_CLEAR_ENABLE[1] Refused "a fast clear of stencil is not replayed";
        DEPTH_COPY[2] Refused "a copy of depth to a colour target is not replayed";
        STENCIL_COPY[3] Refused "a copy of stencil to a colour target is not replayed";
        RESUMMARIZE_ENABLE[4] NoEffect "for HTILE";
        COMPRESS_DISABLE[6:5] NoEffect "for HTILE";
        COPY_SAMPLE[11:7] NoEffect "for copies";
        DECOMPRESS_ENABLE[12] NoEffect "for HTILE";
    }
    render_override {
        FORCE_HIZ_AND_ORDER[9:0] NoEffect "lets the hardware skip work";
        FORCE_COLOR_KILL[10] Refused "it is for debugging the chip";
        FORCE_READS[15:11] NoEffect "for caches";
        DISABLE_VIEWPORT_CLAMP[16] Honoured "depth is clamped to 0 and 1, and not to PA_SC_VPORT_ZMIN and ZMAX";
        FORCE_TILE_STATE[31:17] NoEffect "for HTILE";
    }
    depth_view {
        SLICE_START[12:0] Honoured "the slice that is layer 0";
        SLICE_MAX[23:13] Honoured "the last slice that can be drawn to";
        Z_READ_ONLY[24] Honoured "depth is not written";
        STENCIL_READ_ONLY[25] Honoured "stencil is not written";
        MIPID[29:26] RefusedIf "the image has no such level to draw to";
        SLICE_MAX_HI[31:30] Honoured "the high bits of SLICE_MAX";
    }
    depth_size {
        X_MAX[13:0] Honoured "the width of the image's level 0, less one";
        Y_MAX[29:16] Honoured "its height, less one";
    }
    depth_bound {
        BOUND[31:0] Honoured "the least or the greatest stored depth that passes, as an f32";
    }
    z_info {
        FORMAT[1:0] RefusedIf "it is 24 bits (2); the others are no depth (0), 16 bits (1) and f32 (3)";
        NUM_SAMPLES[3:2] RefusedIf "the target has other samples than PA_SC_AA_CONFIG gives";
        SW_MODE[8:4] RefusedIf "the tiling has no known pattern for this image";
        RESIDENCY[15:9] NoEffect "for caches and missing pages";
        MAXMIP[19:16] Honoured "the image's last level";
        ITERATE_256[20] NoEffect "for HTILE";
        DECOMPRESS_ON_N_ZPLANES[26:23] NoEffect "for HTILE";
        ALLOW_EXPCLEAR[27] NoEffect "for HTILE";
        READ_SIZE[28] NoEffect "for caches";
        TILE_SURFACE_ENABLE[29] Refused "HTILE is not decoded; clear the bit if the target's memory is plain";
        ZRANGE_PRECISION[31] NoEffect "for HTILE";
    }
    stencil_info {
        FORMAT[0] Honoured "there is a stencil target";
        SW_MODE[8:4] RefusedIf "the tiling has no known pattern for this image";
        RESIDENCY[15:9] NoEffect "for caches and missing pages";
        ITERATE_256[20] NoEffect "for HTILE";
        ALLOW_EXPCLEAR[27] NoEffect "for HTILE";
        TILE_STENCIL_DISABLE[29] NoEffect "for HTILE";
    }
    write_base {
        BASE[31:0] RefusedIf "the draw writes to another address than it reads from";
    }
    depth_control {
        STENCIL_ENABLE[0] Honoured "stencil is tested and written";
        Z_ENABLE[1] Honoured "depth is tested";
        Z_WRITE_ENABLE[2] Honoured "with Z_ENABLE, depth is written";
        DEPTH_BOUNDS_ENABLE[3] Honoured "the stored depth must lie within DB_DEPTH_BOUNDS_MIN and MAX";
        ZFUNC[6:4] Honoured "passes if the new depth is less (bit 0), equal (bit 1) or greater (bit 2)";
        BACKFACE_ENABLE[7] Honoured "back faces have a stencil state of their own";
        STENCILFUNC[10:8] Honoured "the same for the stencil reference";
        STENCILFUNC_BF[22:20] Honoured "the same for back faces";
        ENABLE_COLOR_WRITES_ON_DEPTH_FAIL[30] Refused "a pixel that fails the depth test is never written";
        DISABLE_COLOR_WRITES_ON_DEPTH_PASS[31] Refused "a pixel that passes the depth test is always written";
    }
    stencil_control {
        STENCIL_OPS[23:0] RefusedIf "an operation is logic (10 and up); four bits each for fail, pass and depth fail, front and then back";
    }
    stencil_ref_mask {
        STENCILTESTVAL[7:0] Honoured "the reference";
        STENCILMASK[15:8] Honoured "the bits that are compared";
        STENCILWRITEMASK[23:16] Honoured "the bits that are written";
        STENCILOPVAL[31:24] Honoured "what an operation adds, subtracts or writes";
    }

    viewport_transform {
        VPORT[31:0] Honoured "a viewport's scale or offset on one axis, as an f32";
    }
    viewport_depth {
        VPORT_Z[31:0] Honoured "the least or the greatest depth in a viewport, as an f32";
    }
    vte_cntl {
        VPORT_ENA[5:0] Honoured "whether the scale and the offset count, for x, y and z in turn";
        VTX_XY_FMT[8] Honoured "x and y have been divided by w";
        VTX_Z_FMT[9] Honoured "z has been divided by w";
        VTX_W0_FMT[10] Honoured "the position holds w, and not its reciprocal";
        PERFCOUNTER_REF[11] NoEffect "for counters";
    }
    clip_cntl {
        UCP_ENA[5:0] Honoured "the user clip planes that count";
        PS_UCP[15:13] NoEffect "a point is clipped as its square";
        CLIP_DISABLE[16] Honoured "nothing is clipped to the view volume";
        UCP_CULL_ONLY_ENA[17] Refused "user clip planes always clip";
        BOUNDARY_EDGE_FLAG_ENA[18] NoEffect "for POLY_MODE";
        DX_CLIP_SPACE_DEF[19] Honoured "the view volume's z starts at 0, and not at -w";
        DIS_CLIP_ERR_DETECT[20] NoEffect "a primitive whose position is not finite is always dropped";
        VTX_KILL_OR[21] NoEffect "for kill flags";
        DX_RASTERIZATION_KILL[22] Honoured "nothing is rasterized";
        DX_LINEAR_ATTR_CLIP_ENA[24] NoEffect "attributes are never clipped";
        VTE_VPORT_PROVOKE_DISABLE[25] Refused "the first vertex always chooses the viewport";
        ZCLIP_NEAR_DISABLE[26] Honoured "the near plane does not clip";
        ZCLIP_FAR_DISABLE[27] Honoured "the far plane does not clip";
        ZCLIP_PROG_NEAR_ENA[28] Refused "the near plane cannot be moved";
    }
    clip_plane {
        DATA_REGISTER[31:0] Honoured "an f32 of a user clip plane";
    }
    screen_scissor {
        X[15:0] Honoured "the first column, or the one past the last; signed";
        Y[31:16] Honoured "the same for rows";
    }
    scissor {
        X[14:0] Honoured "the first column, or the one past the last";
        Y[30:16] Honoured "the same for rows";
        WINDOW_OFFSET_DISABLE[31] Honoured "in the top left corner: PA_SC_WINDOW_OFFSET does not move this scissor";
    }
    window_offset {
        WINDOW_X_OFFSET[15:0] Honoured "moves scissors and vertices; signed";
        WINDOW_Y_OFFSET[31:16] Honoured "the same for y";
    }
    cliprect_rule {
        CLIP_RULE[15:0] RefusedIf "it is not 0xffff, since clip rectangles are not replayed";
    }
    sc_mode_cntl {
        MSAA_ENABLE[0] Honoured "samples are at their own places, and not all at the centre";
        VPORT_SCISSOR_ENABLE[1] Honoured "the viewports' scissors count";
        LINE_STIPPLE_ENABLE[2] RefusedIf "the draw has lines, which are never stippled";
        WALK[6:3] NoEffect "scheduling";
    }
    conservative_cntl {
        OVER_RAST_ENABLE[0] Refused "conservative rasterization is not replayed";
        OVER_RAST_SAMPLE_SELECT[4:1] NoEffect "for conservative rasterization";
        UNDER_RAST_ENABLE[5] Refused "conservative rasterization is not replayed";
        DETAILS[28:6] NoEffect "for conservative rasterization";
    }
    vtx_cntl {
        PIX_CENTER[0] Honoured "a pixel's centre is at a half, and not at a whole number";
        ROUND_MODE[2:1] NoEffect "vertices are always rounded to nearest";
        QUANT_MODE[5:3] NoEffect "vertices are always rounded to 1/256 of a pixel";
    }
    point_size {
        HEIGHT[15:0] Honoured "a point's size in eighths of a pixel, unless it is exported";
        WIDTH[31:16] RefusedIf "it differs from HEIGHT, and the draw has points of that size";
    }
    point_minmax {
        MIN_SIZE[15:0] Honoured "the least exported size, in eighths of a pixel";
        MAX_SIZE[31:16] Honoured "the greatest";
    }
    line_cntl {
        WIDTH[15:0] Honoured "a line's width, in eighths of a pixel";
    }
    poly_offset_format {
        POLY_OFFSET_NEG_NUM_DB_BITS[7:0] Honoured "the unit of a depth bias is 2 to this power; signed";
        POLY_OFFSET_DB_IS_FLOAT_FMT[8] Honoured "the exponent of the primitive's greatest depth is added to that power";
    }
    poly_offset {
        VALUE[31:0] Honoured "an f32 of the depth bias: its limit, 16 times its factor of the slope, or its units";
    }

    aa_config {
        MSAA_NUM_SAMPLES[2:0] RefusedIf "it is above 3; a pixel has 2 to this power samples";
        AA_MASK_CENTROID_DTMN[4] NoEffect "the centroid is always the centre or the first covered sample";
        MAX_SAMPLE_DIST[16:13] NoEffect "lets the hardware skip work";
        MSAA_EXPOSED_SAMPLES[22:20] NoEffect "for EQAA";
        DETAIL_TO_EXPOSED_MODE[25:24] NoEffect "for EQAA";
        COVERAGE_TO_SHADER_SELECT[27:26] Refused "a shader reads no other coverage than the rasterizer's";
        SAMPLE_COVERAGE_ENCODING[28] Refused "shading rates are not replayed";
        COVERED_CENTROID_IS_CENTER[29] NoEffect "the centroid of a covered pixel is always its centre";
    }
    aa_mask {
        AA_MASK[31:0] RefusedIf "the pixels of a quad differ; 16 bits for each say which samples can be covered";
    }
    sample_locations {
        LOCATIONS[31:0] RefusedIf "the pixels of a quad differ; for each of four samples, a signed x and y in sixteenths";
    }
    eqaa {
        MAX_ANCHOR_SAMPLES[2:0] NoEffect "for EQAA";
        PS_ITER_SAMPLES[6:4] RefusedIf "the shader is to run neither once for a pixel (0) nor once for each sample";
        MASK_EXPORT_NUM_SAMPLES[10:8] NoEffect "an exported mask always has a bit for each sample";
        ALPHA_TO_MASK_NUM_SAMPLES[14:12] NoEffect "for alpha to coverage";
        QUALITY[21:16] NoEffect "for EQAA";
        OVERRASTERIZATION_AMOUNT[26:24] NoEffect "for smooth lines and conservative rasterization";
        ENABLE_POSTZ_OVERRASTERIZATION[27] NoEffect "for smooth lines and conservative rasterization";
    }
    alpha_to_mask {
        ALPHA_TO_MASK_ENABLE[0] RefusedIf "ALPHA_TO_MASK_DISABLE is clear, since the pattern of alpha to coverage is not documented";
        OFFSETS[16:8] NoEffect "for alpha to coverage";
    }
}
