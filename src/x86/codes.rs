//! The vector instructions that both instruction sets have, at their full width.

use iced_x86::Code::{self, *};

use super::Isa;

/// The AVX-512 and the AVX2 form.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CodePair(Code, Code);

impl CodePair {
    pub fn on(self, isa: Isa) -> Code {
        if isa == Isa::Avx512 { self.0 } else { self.1 }
    }
}

macro_rules! pairs {
    ($($name:ident $avx512:ident $avx2:ident;)*) => { $(pub const $name: CodePair = CodePair($avx512, $avx2);)* };
}

pairs! {
    LOAD EVEX_Vmovdqu32_zmm_k1z_zmmm512 VEX_Vmovdqu_ymm_ymmm256;
    STORE EVEX_Vmovdqu32_zmmm512_k1z_zmm VEX_Vmovdqu_ymmm256_ymm;
    LOAD_XMM EVEX_Vmovdqu32_xmm_k1z_xmmm128 VEX_Vmovdqu_xmm_xmmm128;
    STORE_XMM EVEX_Vmovdqu32_xmmm128_k1z_xmm VEX_Vmovdqu_xmmm128_xmm;
    LOAD_DWORD EVEX_Vmovd_xmm_rm32 VEX_Vmovd_xmm_rm32;
    STORE_DWORD EVEX_Vmovd_rm32_xmm VEX_Vmovd_rm32_xmm;
    LOAD_QWORD EVEX_Vmovq_xmm_rm64 VEX_Vmovq_xmm_rm64;
    STORE_QWORD EVEX_Vmovq_rm64_xmm VEX_Vmovq_rm64_xmm;
    LOAD_BYTES EVEX_Vpmovzxbd_zmm_k1z_xmmm128 VEX_Vpmovzxbd_ymm_xmmm64;
    LOAD_WORDS EVEX_Vpmovzxwd_zmm_k1z_ymmm256 VEX_Vpmovzxwd_ymm_xmmm128;
    INSERT_BYTE EVEX_Vpinsrb_xmm_xmm_r32m8_imm8 VEX_Vpinsrb_xmm_xmm_r32m8_imm8;
    INSERT_WORD EVEX_Vpinsrw_xmm_xmm_r32m16_imm8 VEX_Vpinsrw_xmm_xmm_r32m16_imm8;
    INSERT_QWORD EVEX_Vpinsrq_xmm_xmm_rm64_imm8 VEX_Vpinsrq_xmm_xmm_rm64_imm8;
    INSERT_DWORD EVEX_Vpinsrd_xmm_xmm_rm32_imm8 VEX_Vpinsrd_xmm_xmm_rm32_imm8;
    EXTRACT_DWORD EVEX_Vpextrd_rm32_xmm_imm8 VEX_Vpextrd_rm32_xmm_imm8;
    EXTRACT_QWORD EVEX_Vpextrq_rm64_xmm_imm8 VEX_Vpextrq_rm64_xmm_imm8;
    INSERT_XMM EVEX_Vinserti32x4_zmm_k1z_zmm_xmmm128_imm8 VEX_Vinserti128_ymm_ymm_xmmm128_imm8;
    EXTRACT_XMM EVEX_Vextracti32x4_xmmm128_k1z_zmm_imm8 VEX_Vextracti128_xmmm128_ymm_imm8;
    INSERT_HALF EVEX_Vinserti32x8_zmm_k1z_zmm_ymmm256_imm8 VEX_Vinserti128_ymm_ymm_xmmm128_imm8;
    EXTRACT_HALF EVEX_Vextracti32x8_ymmm256_k1z_zmm_imm8 VEX_Vextracti128_xmmm128_ymm_imm8;
    BROADCAST EVEX_Vpbroadcastd_zmm_k1z_xmmm32 VEX_Vpbroadcastd_ymm_xmmm32;
    BROADCAST_Q EVEX_Vpbroadcastq_zmm_k1z_xmmm64 VEX_Vpbroadcastq_ymm_xmmm64;
    BROADCAST_XMM EVEX_Vbroadcasti32x4_zmm_k1z_m128 VEX_Vbroadcasti128_ymm_m128;
    PERMUTE EVEX_Vpermd_zmm_k1z_zmm_zmmm512b32 VEX_Vpermd_ymm_ymm_ymmm256;
    SHUFFLE EVEX_Vpshufd_zmm_k1z_zmmm512b32_imm8 VEX_Vpshufd_ymm_ymmm256_imm8;
    SHUFFLE_TWO EVEX_Vshufps_zmm_k1z_zmm_zmmm512b32_imm8 VEX_Vshufps_ymm_ymm_ymmm256_imm8;
    UNPACK_LOW EVEX_Vpunpckldq_zmm_k1z_zmm_zmmm512b32 VEX_Vpunpckldq_ymm_ymm_ymmm256;
    UNPACK_HIGH EVEX_Vpunpckhdq_zmm_k1z_zmm_zmmm512b32 VEX_Vpunpckhdq_ymm_ymm_ymmm256;
    AND EVEX_Vpandd_zmm_k1z_zmm_zmmm512b32 VEX_Vpand_ymm_ymm_ymmm256;
    AND_NOT EVEX_Vpandnd_zmm_k1z_zmm_zmmm512b32 VEX_Vpandn_ymm_ymm_ymmm256;
    OR EVEX_Vpord_zmm_k1z_zmm_zmmm512b32 VEX_Vpor_ymm_ymm_ymmm256;
    XOR EVEX_Vpxord_zmm_k1z_zmm_zmmm512b32 VEX_Vpxor_ymm_ymm_ymmm256;
    ADD EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32 VEX_Vpaddd_ymm_ymm_ymmm256;
    SUB EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32 VEX_Vpsubd_ymm_ymm_ymmm256;
    MUL EVEX_Vpmulld_zmm_k1z_zmm_zmmm512b32 VEX_Vpmulld_ymm_ymm_ymmm256;
    MUL_WIDE_U EVEX_Vpmuludq_zmm_k1z_zmm_zmmm512b64 VEX_Vpmuludq_ymm_ymm_ymmm256;
    MUL_WIDE_S EVEX_Vpmuldq_zmm_k1z_zmm_zmmm512b64 VEX_Vpmuldq_ymm_ymm_ymmm256;
    SMIN EVEX_Vpminsd_zmm_k1z_zmm_zmmm512b32 VEX_Vpminsd_ymm_ymm_ymmm256;
    SMAX EVEX_Vpmaxsd_zmm_k1z_zmm_zmmm512b32 VEX_Vpmaxsd_ymm_ymm_ymmm256;
    UMIN EVEX_Vpminud_zmm_k1z_zmm_zmmm512b32 VEX_Vpminud_ymm_ymm_ymmm256;
    UMAX EVEX_Vpmaxud_zmm_k1z_zmm_zmmm512b32 VEX_Vpmaxud_ymm_ymm_ymmm256;
    SHL EVEX_Vpsllvd_zmm_k1z_zmm_zmmm512b32 VEX_Vpsllvd_ymm_ymm_ymmm256;
    SHR EVEX_Vpsrlvd_zmm_k1z_zmm_zmmm512b32 VEX_Vpsrlvd_ymm_ymm_ymmm256;
    SAR EVEX_Vpsravd_zmm_k1z_zmm_zmmm512b32 VEX_Vpsravd_ymm_ymm_ymmm256;
    SHL_BY EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8 VEX_Vpslld_ymm_ymm_imm8;
    SHR_BY EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8 VEX_Vpsrld_ymm_ymm_imm8;
    SAR_BY EVEX_Vpsrad_zmm_k1z_zmmm512b32_imm8 VEX_Vpsrad_ymm_ymm_imm8;
    EQUAL EVEX_Vpcmpeqd_kr_k1_zmm_zmmm512b32 VEX_Vpcmpeqd_ymm_ymm_ymmm256;
    SIGNS VEX_Kmovw_r32_kr VEX_Vmovmskps_r32_ymm;
    MASK_AND VEX_Kandw_kr_kr_kr VEX_Vpand_ymm_ymm_ymmm256;
    MASK_AND_NOT VEX_Kandnw_kr_kr_kr VEX_Vpandn_ymm_ymm_ymmm256;
    MASK_OR VEX_Korw_kr_kr_kr VEX_Vpor_ymm_ymm_ymmm256;
    MASK_XOR VEX_Kxorw_kr_kr_kr VEX_Vpxor_ymm_ymm_ymmm256;
    ADD_PS EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er VEX_Vaddps_ymm_ymm_ymmm256;
    ADD_PD EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er VEX_Vaddpd_ymm_ymm_ymmm256;
    SUB_PS EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er VEX_Vsubps_ymm_ymm_ymmm256;
    SUB_PD EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er VEX_Vsubpd_ymm_ymm_ymmm256;
    MUL_PS EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er VEX_Vmulps_ymm_ymm_ymmm256;
    MUL_PD EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er VEX_Vmulpd_ymm_ymm_ymmm256;
    DIV_PS EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er VEX_Vdivps_ymm_ymm_ymmm256;
    DIV_PD EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er VEX_Vdivpd_ymm_ymm_ymmm256;
    MIN_PS EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae VEX_Vminps_ymm_ymm_ymmm256;
    MAX_PS EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae VEX_Vmaxps_ymm_ymm_ymmm256;
    SQRT_PS EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er VEX_Vsqrtps_ymm_ymmm256;
    SQRT_PD EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er VEX_Vsqrtpd_ymm_ymmm256;
    ROUND_PS EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae VEX_Vroundps_ymm_ymmm256_imm8;
    ROUND_PD EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae VEX_Vroundpd_ymm_ymmm256_imm8;
    COMPARE_PS EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae VEX_Vcmpps_ymm_ymm_ymmm256_imm8;
    COMPARE_PD EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae VEX_Vcmppd_ymm_ymm_ymmm256_imm8;
    INT_TO_PS EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er VEX_Vcvtdq2ps_ymm_ymmm256;
    INT_TO_PD EVEX_Vcvtdq2pd_zmm_k1z_ymmm256b32_er VEX_Vcvtdq2pd_ymm_xmmm128;
    PS_TO_INT EVEX_Vcvttps2dq_zmm_k1z_zmmm512b32_sae VEX_Vcvttps2dq_ymm_ymmm256;
    PS_TO_NEAREST_INT EVEX_Vcvtps2dq_zmm_k1z_zmmm512b32_er VEX_Vcvtps2dq_ymm_ymmm256;
    PD_TO_INT EVEX_Vcvttpd2dq_ymm_k1z_zmmm512b64_sae VEX_Vcvttpd2dq_xmm_ymmm256;
    PS_TO_PD EVEX_Vcvtps2pd_zmm_k1z_ymmm256b32_sae VEX_Vcvtps2pd_ymm_xmmm128;
    PD_TO_PS EVEX_Vcvtpd2ps_ymm_k1z_zmmm512b64_er VEX_Vcvtpd2ps_xmm_ymmm256;
    PH_TO_PS EVEX_Vcvtph2ps_zmm_k1z_ymmm256_sae VEX_Vcvtph2ps_ymm_xmmm128;
    PS_TO_PH EVEX_Vcvtps2ph_ymmm256_k1z_zmm_imm8_sae VEX_Vcvtps2ph_xmmm128_ymm_imm8;
}

/// Loads a dword for each lane from elements of 1, 2 or 4 bytes that lie side by side.
pub fn load_packed(bytes: u32) -> CodePair {
    [LOAD_BYTES, LOAD_WORDS, LOAD][bytes.ilog2() as usize]
}

/// The 213, 132 and 231 forms of a fused multiply-add.
pub fn fma(isa: Isa, is_f64: bool, negate_product: bool, negate_addend: bool) -> [Code; 3] {
    #[rustfmt::skip]
    static FORMS: [[Code; 3]; 10] = [
        [EVEX_Vfmadd213ps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vfmadd132ps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er],
        [EVEX_Vfmsub213ps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vfmsub132ps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vfmsub231ps_zmm_k1z_zmm_zmmm512b32_er],
        [EVEX_Vfnmadd213ps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vfnmadd132ps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vfnmadd231ps_zmm_k1z_zmm_zmmm512b32_er],
        [EVEX_Vfnmsub213ps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vfnmsub132ps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vfnmsub231ps_zmm_k1z_zmm_zmmm512b32_er],
        [EVEX_Vfmadd213pd_zmm_k1z_zmm_zmmm512b64_er, EVEX_Vfmadd132pd_zmm_k1z_zmm_zmmm512b64_er, EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er],
        [VEX_Vfmadd213ps_ymm_ymm_ymmm256, VEX_Vfmadd132ps_ymm_ymm_ymmm256, VEX_Vfmadd231ps_ymm_ymm_ymmm256],
        [VEX_Vfmsub213ps_ymm_ymm_ymmm256, VEX_Vfmsub132ps_ymm_ymm_ymmm256, VEX_Vfmsub231ps_ymm_ymm_ymmm256],
        [VEX_Vfnmadd213ps_ymm_ymm_ymmm256, VEX_Vfnmadd132ps_ymm_ymm_ymmm256, VEX_Vfnmadd231ps_ymm_ymm_ymmm256],
        [VEX_Vfnmsub213ps_ymm_ymm_ymmm256, VEX_Vfnmsub132ps_ymm_ymm_ymmm256, VEX_Vfnmsub231ps_ymm_ymm_ymmm256],
        [VEX_Vfmadd213pd_ymm_ymm_ymmm256, VEX_Vfmadd132pd_ymm_ymm_ymmm256, VEX_Vfmadd231pd_ymm_ymm_ymmm256],
    ];
    let form = if is_f64 { 4 } else { 2 * usize::from(negate_product) + usize::from(negate_addend) };
    FORMS[5 * usize::from(isa == Isa::Avx2) + form]
}
