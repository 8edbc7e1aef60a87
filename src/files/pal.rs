//! PAL pipelines, as AMD's drivers write them: one symbol for each hardware stage, and registers in the metadata.
//!
//! Up to version 2 the metadata lists registers by address. Version 3 names each of their fields.

use object::{Object, ObjectSymbol};
use rmpv::Value;

use super::elf::{self, Elf, number};
use super::image::Image;
use super::{Facts, Found, refused, wave_size};
use crate::error::Result;
use crate::registers::Register::{self, *};
use crate::registers::Registers;
use crate::registers::fields::{ps_in_control, shader_stages_en};
use crate::target::{Stage, WaveSize};

/// Each hardware stage that may be translated, with its `RSRC1` and `RSRC2`.
const STAGES: [(&str, Stage, [Register; 2]); 4] = [
    ("cs", Stage::Compute, [ComputePgmRsrc1, ComputePgmRsrc2]),
    ("gs", Stage::Vertex, [SpiShaderPgmRsrc1Gs, SpiShaderPgmRsrc2Gs]),
    ("vs", Stage::Vertex, [SpiShaderPgmRsrc1Vs, SpiShaderPgmRsrc2Vs]),
    ("ps", Stage::Pixel, [SpiShaderPgmRsrc1Ps, SpiShaderPgmRsrc2Ps]),
];

pub fn read(elf: &Elf, image: &Image) -> Result<Vec<Found>> {
    let metadata = elf::metadata(elf)?;
    let pipeline = &metadata["amdpal.pipelines"][0];
    let mut registers = named_registers(pipeline);
    for (address, value) in pipeline[".registers"].as_map().into_iter().flatten() {
        if let (Some(register), Some(value)) = (number(address).and_then(Register::from_address), number(value)) {
            registers.set(register, value);
        }
    }
    let mut shaders = Vec::new();
    for name in ["cs", "ls", "hs", "es", "gs", "vs", "ps"] {
        let about = &pipeline[".hardware_stages"][format!(".{name}").as_str()];
        let usual = format!("_amdgpu_{name}_main");
        let symbols = [about[".entry_point_symbol"].as_str(), about[".entry_point"].as_str(), Some(&usual)];
        let place = |wanted| image.place(&elf.symbols().chain(elf.dynamic_symbols()).find(|s| s.name() == Ok(wanted))?);
        let Some(entry) = symbols.into_iter().flatten().find_map(place) else { continue };

        let mut facts = Facts { entry: Some(entry), registers: registers.clone(), ..Facts::default() };
        let known = STAGES.iter().find(|(known, ..)| *known == name);
        facts.stage = Some(known.map_or(Stage::Vertex, |&(_, stage, _)| stage));
        facts.wave_size = number(&about[".wavefront_size"]).map(|lanes| wave_size(lanes == 32));
        facts.workgroup_size = elf::dimensions(&about[".threadgroup_dimensions"]);
        facts.scratch_bytes = number(&about[".scratch_memory_size"]);
        facts.lds_bytes = number(&about[".lds_size"]).filter(|&bytes| bytes != 0);
        if let Some(&(_, _, resources)) = known {
            add_resources(&mut facts.registers, resources, about, pipeline);
        }
        if pipeline[".graphics_registers"].is_map() && facts.wave_size == Some(WaveSize::Wave32) {
            mark_wave_32(&mut facts.registers, name);
        }
        let mut shader = image.shader(Some(name), facts);
        if known.is_none() {
            shader.refusal = Some(refused("tessellation and geometry stages are not translated", ""));
        }
        shaders.push(shader);
    }
    Ok(shaders)
}

/// Version 3 gives the wave size with the stage, and leaves the register's bit to the driver.
fn mark_wave_32(registers: &mut Registers, stage: &str) {
    let (register, field) = match stage {
        "gs" => (VgtShaderStagesEn, shader_stages_en::GS_W32_EN),
        "vs" => (VgtShaderStagesEn, shader_stages_en::VS_W32_EN),
        "ps" => (SpiPsInControl, ps_in_control::PS_W32_EN),
        _ => return,
    };
    registers.set(register, registers.get(register) | field.mask());
}

/// The fields of a map, each shifted to its place. `fields` pairs names with shifts.
fn pack(map: &Value, fields: &[(&str, u32)]) -> u32 {
    fields.iter().fold(0, |bits, &(name, shift)| bits | number(&map[name]).unwrap_or(0) << shift)
}

/// Fields called `before`, a number from 0 to 7 and `after`, each `width` bits after the last.
fn pack_eight(map: &Value, before: &str, after: &str, width: u32) -> u32 {
    (0..8).fold(0, |bits, index| bits | pack(map, &[(&format!("{before}{index}{after}"), width * index)]))
}

/// Version 3's `RSRC1` and `RSRC2` of a stage, if it has them.
fn add_resources(registers: &mut Registers, [rsrc1, rsrc2]: [Register; 2], stage: &Value, pipeline: &Value) {
    const ALL_VGPRS: u32 = 0x3f;
    const DX10_CLAMP: u32 = 1 << 21;
    let (compute, graphics) = (&pipeline[".compute_registers"], &pipeline[".graphics_registers"]);
    if !registers.is_set(rsrc1) && number(&stage[".float_mode"]).is_some() {
        let components = pack(graphics, &[(".vs_vgpr_comp_cnt", 24)]) * u32::from(rsrc1 == SpiShaderPgmRsrc1Vs);
        registers
            .set(rsrc1, ALL_VGPRS | DX10_CLAMP | components | pack(stage, &[(".float_mode", 12), (".ieee_mode", 23)]));
    }
    if !registers.is_set(rsrc2)
        && let Some(user_sgprs) = number(&stage[".user_sgprs"])
    {
        let own = match rsrc2 {
            ComputePgmRsrc2 => pack(
                compute,
                &[
                    (".tgid_x_en", 7),
                    (".tgid_y_en", 8),
                    (".tgid_z_en", 9),
                    (".tg_size_en", 10),
                    (".tidig_comp_cnt", 11),
                ],
            ),
            SpiShaderPgmRsrc2Gs => pack(graphics, &[(".es_vgpr_comp_cnt", 16)]),
            _ => 0,
        };
        registers.set(
            rsrc2,
            own | (user_sgprs & 31) << 1 | (user_sgprs >> 5 & 1) << 27 | pack(stage, &[(".scratch_en", 0)]),
        );
    }
}

/// Version 3's context registers, as far as the compiler reads them.
fn named_registers(pipeline: &Value) -> Registers {
    #[rustfmt::skip]
    const PIXEL_INPUTS: &[(&str, u32)] = &[
        (".persp_sample_ena", 0), (".persp_center_ena", 1), (".persp_centroid_ena", 2), (".persp_pull_model_ena", 3),
        (".linear_sample_ena", 4), (".linear_center_ena", 5), (".linear_centroid_ena", 6), (".line_stipple_tex_ena", 7),
        (".pos_x_float_ena", 8), (".pos_y_float_ena", 9), (".pos_z_float_ena", 10), (".pos_w_float_ena", 11),
        (".front_face_ena", 12), (".ancillary_ena", 13), (".sample_coverage_ena", 14), (".pos_fixed_pt_ena", 15),
    ];
    type Shifts = &'static [(&'static str, u32)];
    #[rustfmt::skip]
    const FIELDS: &[(Register, &str, Shifts)] = &[
        (SpiPsInputEna, ".spi_ps_input_ena", PIXEL_INPUTS),
        (SpiPsInputAddr, ".spi_ps_input_addr", PIXEL_INPUTS),
        (SpiPsInControl, ".spi_ps_in_control", &[(".num_interps", 0), (".ps_w32_en", 15)]),
        (SpiBarycCntl, ".spi_baryc_cntl", &[
            (".pos_float_location", 16), (".pos_float_ulc", 20), (".front_face_all_bits", 24),
        ]),
        (DbShaderControl, ".db_shader_control", &[
            (".z_export_enable", 0), (".stencil_test_val_export_enable", 1), (".mask_export_enable", 8),
            (".depth_before_shader", 12), (".conservative_z_export", 13), (".primitive_ordered_pixel_shader", 16),
        ]),
        (VgtShaderStagesEn, ".vgt_shader_stages_en", &[
            (".ls_stage_en", 0), (".hs_stage_en", 2), (".es_stage_en", 3), (".gs_stage_en", 5), (".vs_stage_en", 6),
            (".primgen_en", 13), (".gs_fast_launch", 19), (".gs_w32_en", 22), (".vs_w32_en", 23),
            (".primgen_passthru_en", 25),
        ]),
        (PaClVsOutCntl, ".pa_cl_vs_out_cntl", &[
            (".use_vtx_point_size", 16), (".use_vtx_edge_flag", 17), (".use_vtx_render_target_indx", 18),
            (".use_vtx_viewport_indx", 19), (".vs_out_misc_vec_ena", 21), (".vs_out_cc_dist0_vec_ena", 22),
            (".vs_out_cc_dist1_vec_ena", 23), (".use_vtx_vrs_rate", 28),
        ]),
        (SpiShaderColFormat, ".spi_shader_col_format", &[]),
        (CbShaderMask, ".cb_shader_mask", &[]),
    ];
    const ATTRIBUTE: &[(&str, u32)] =
        &[(".offset", 0), (".flat_shade", 10), (".pt_sprite_tex", 17), (".fp16_interp_mode", 19)];

    let (graphics, mut registers) = (&pipeline[".graphics_registers"], Registers::new());
    for &(register, name, fields) in FIELDS.iter().filter(|(_, name, _)| graphics[*name].is_map()) {
        let map = &graphics[name];
        let numbered = match register {
            PaClVsOutCntl => pack_eight(map, ".clip_dist_ena_", "", 1) | pack_eight(map, ".cull_dist_ena_", "", 1) << 8,
            SpiShaderColFormat => pack_eight(map, ".col_", "_export_format", 4),
            CbShaderMask => pack_eight(map, ".output", "_enable", 4),
            _ => 0,
        };
        registers.set(register, pack(map, fields) | numbered);
    }
    if let Some(format) = number(&graphics[".spi_shader_z_format"]) {
        registers.set(SpiShaderZFormat, format);
    }
    let attributes = graphics[".spi_ps_input_cntl"].as_array().into_iter().flatten();
    for (register, attribute) in (0..).map_while(Register::spi_ps_input_cntl).zip(attributes) {
        registers.set(register, pack(attribute, ATTRIBUTE));
    }
    registers
}
