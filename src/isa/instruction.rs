//! A decoded instruction.
//!
//! The encodings of one opcode all give the same operands, with implicit ones made explicit. Every register range
//! lies inside its file, and SGPR ranges are aligned. Fields that the opcode does not use are zero or `None`.

use super::hardware_register::HardwareRegister;
use super::meaning::{Condition, Control, Meaning};
use super::operand::Operand;
use super::{Opcode, OpcodeRow};
use crate::guest::target::{Target, WaveSize};

/// One guest instruction. Its row gives the operands' types.
///
/// | Category | `src` |
/// |---|---|
/// | ALU | The sources in the order of the operation. A carry-in or `v_cndmask`'s mask is the third, as is the accumulator of `v_fmac` and its kin. `v_div_fmas` reads VCC besides. |
/// | SOPK | The register if it is read, then (`s_movk`, `s_cmpk`, `s_addk` and so on) the extended immediate as a literal. |
/// | Memory | The address, the data, and (DS only) the second data. SMEM's address is its base pair or V#. |
/// | Interpolation | The barycentric VGPR, or `Int` 0, 1 or 2 for P10, P20 or P0; then the earlier step's result. |
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Instruction {
    /// The byte offset in the code.
    pub pc: u32,
    pub opcode: Opcode,
    /// The length in bytes, with any literal.
    pub size: u8,
    pub target: Target,
    pub wave: WaveSize,
    /// Whether it came in the VOP3 encoding. Only the printer should care.
    pub vop3: bool,
    /// Whether `Modifiers::op_sel` picks the halves of its 16-bit sources and of its result.
    pub selects_halves: bool,
    /// Whether it is an `s_trap` that does nothing, since there is no handler.
    pub is_ignored_trap: bool,
    /// The number of registers from `dst` on that are written.
    pub dst_dwords: u8,
    /// The result. An atomic has one only if it returns the old value.
    pub dst: Operand,
    /// A vector instruction's lane-mask result: a carry, or a compare's (EXEC for `v_cmpx`).
    pub sdst: Operand,
    pub src: [Operand; 3],
    pub modifiers: Modifiers,
    pub fields: Fields,
}

const _: () = assert!(size_of::<Instruction>() <= 92);

/// Where execution goes after an instruction. Targets are byte offsets, which wrap if they lie before the code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transfer {
    Next,
    Jump(u32),
    /// To `target` if `condition` equals `when`, otherwise to the next instruction.
    Branch {
        condition: Condition,
        when: bool,
        target: u32,
    },
    Call(u32),
    IndirectJump,
    IndirectCall,
    End,
    Trap,
}

impl Instruction {
    #[inline]
    pub fn row(&self) -> &'static OpcodeRow {
        self.opcode.row()
    }

    #[inline]
    pub fn meaning(&self) -> Meaning {
        self.opcode.meaning()
    }

    #[inline]
    pub fn next_pc(&self) -> u32 {
        self.pc.wrapping_add(self.size.into())
    }

    /// The 16-bit immediate of SOPK and SOPP; 0 elsewhere.
    #[inline]
    pub fn immediate(&self) -> u16 {
        match self.fields {
            Fields::Immediate(value) => value,
            _ => 0,
        }
    }

    /// What it sends, if it is an `s_sendmsg`.
    pub fn message(&self) -> Option<Message> {
        if self.meaning() != Meaning::Message {
            return None;
        }
        Some(match self.immediate() & 15 {
            1 => Message::Interrupt,
            2 | 3 => Message::Geometry,
            7 => Message::OrderedPixelsDone,
            9 => Message::AllocateExports,
            _ => Message::Other,
        })
    }

    /// The bits that `s_getreg` or `s_setreg` names.
    pub fn hardware_register(&self) -> HardwareRegister {
        let immediate = self.immediate();
        HardwareRegister {
            id: (immediate & 63) as u8,
            offset: (immediate >> 6 & 31) as u8,
            width: (immediate >> 11) as u8 + 1,
        }
    }

    /// The offset that the immediate leads to, if this is a branch or a call.
    #[inline]
    pub fn branch_target(&self) -> u32 {
        self.next_pc().wrapping_add_signed(i32::from(self.immediate() as i16) * 4)
    }

    #[inline]
    pub fn transfer(&self) -> Transfer {
        let Meaning::Control(control) = self.row().meaning else { return Transfer::Next };
        let target = self.branch_target();
        match control {
            Control::Jump => Transfer::Jump(target),
            Control::Branch { condition, when } => Transfer::Branch { condition, when, target },
            Control::Call => Transfer::Call(target),
            Control::IndirectJump => Transfer::IndirectJump,
            Control::IndirectCall => Transfer::IndirectCall,
            Control::End => Transfer::End,
            Control::DebugBranch => Transfer::Next,
            Control::Trap if self.is_ignored_trap || self.immediate() & 0xff == 1 => Transfer::Next,
            Control::Halt | Control::Kill if self.immediate() & 1 == 0 => Transfer::Next,
            Control::Kill => Transfer::End,
            Control::Trap | Control::Halt | Control::Illegal => Transfer::Trap,
        }
    }
}

/// The kinds of message that `s_sendmsg` sends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Message {
    Interrupt,
    /// `GS` and `GS_DONE`.
    Geometry,
    /// `ORDERED_PS_DONE`.
    OrderedPixelsDone,
    /// `GS_ALLOC_REQ`, with which an NGG shader asks for the space to export to.
    AllocateExports,
    Other,
}

/// Vector ALU modifiers from any encoding. In each mask, bit `i` is for `src[i]`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
pub struct Modifiers {
    /// For `v_fma_mix` this holds the encoding's `neg_hi`.
    pub abs: u8,
    /// For packed operations, the low half only.
    pub neg: u8,
    pub neg_hi: u8,
    /// Reads the high half; bit 3 writes it. For `v_permlane`, bit 0 is FI and bit 1 is BOUND_CTRL.
    pub op_sel: u8,
    /// VOP3P: the high half of the operation reads the high half. `v_pk_fmac_f16` has all three set.
    pub op_sel_hi: u8,
    pub clamp: bool,
    pub omod: OutputScale,
}

impl Modifiers {
    /// Whether `op_sel` asks for the result to go to the high half.
    pub fn writes_high_half(self) -> bool {
        self.op_sel & 8 != 0
    }

    /// FI of `v_permlane`: inactive lanes can be read.
    pub fn fetch_inactive(self) -> bool {
        self.op_sel & 1 != 0
    }

    /// BOUND_CTRL of `v_permlane`: a lane with no source reads zero.
    pub fn bound_ctrl(self) -> bool {
        self.op_sel & 2 != 0
    }
}

/// The `omod` field.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
pub enum OutputScale {
    #[default]
    None,
    Times2,
    Times4,
    Half,
}

/// What an encoding holds besides operands and modifiers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Fields {
    None,
    /// SOPK and SOPP.
    Immediate(u16),
    Sdwa(Sdwa),
    Dpp(Dpp),
    Dpp8(Dpp8),
    Smem(Smem),
    Ds(Ds),
    /// MUBUF and MTBUF.
    Buffer(BufferFields),
    /// FLAT, SCRATCH and GLOBAL.
    Flat(Flat),
    Image(ImageFields),
    Export(Export),
    Interpolation(InterpolationFields),
}

/// Sub-dword addressing. A compare has `dst` set to `Dword`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Sdwa {
    pub src: [Select; 2],
    pub sign_extend: [bool; 2],
    pub dst: Select,
    pub unused: Unused,
}

/// A part of a register.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Select {
    Byte0,
    Byte1,
    Byte2,
    Byte3,
    Word0,
    Word1,
    Dword,
}

impl Select {
    /// The first bit and the number of bits.
    pub fn bits(self) -> (u32, u32) {
        [(0, 8), (8, 8), (16, 8), (24, 8), (0, 16), (16, 16), (0, 32)][self as usize]
    }
}

/// What SDWA writes to the rest of the destination.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Unused {
    Pad,
    /// The sign above the result, and zeros below.
    SignExtend,
    Preserve,
}

/// DPP16: `src[0]` comes from another lane of the same row of 16.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Dpp {
    pub control: DppControl,
    pub row_mask: u8,
    pub bank_mask: u8,
    /// A lane with no source reads zero, rather than not being written.
    pub bound_ctrl: bool,
    pub fetch_inactive: bool,
}

/// The lane patterns of DPP16.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum DppControl {
    /// Two bits for each lane of a quad.
    QuadPermute(u8),
    RowShiftLeft(u8),
    RowShiftRight(u8),
    RowRotateRight(u8),
    RowMirror,
    RowHalfMirror,
    RowShare(u8),
    RowXorMask(u8),
}

/// DPP8: `src[0]` comes from another lane of the same eight.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Dpp8 {
    /// Three bits for each of the eight lanes.
    pub selects: u32,
    pub fetch_inactive: bool,
}

/// Cache policy bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct CachePolicy {
    pub glc: bool,
    pub slc: bool,
    pub dlc: bool,
}

/// Scalar memory. `src[0]` is a V# if its type is `B128`, and otherwise an address.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Smem {
    /// In bytes, sign-extended from 21 bits.
    pub offset: i32,
    /// An SGPR that is added too, or `null`.
    pub soffset: Operand,
    /// The raw SDATA field, which `s_atc_probe` uses as a constant.
    pub sdata: u8,
    pub cache: CachePolicy,
}

/// LDS and GDS.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Ds {
    /// `offset0` is the low byte and `offset1` the high one.
    pub offset: u16,
    pub gds: bool,
}

/// A buffer access. `src[0]` holds the index if `idxen`, followed by the offset if `offen`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct BufferFields {
    /// The first SGPR of the V#.
    pub resource: u8,
    pub soffset: Operand,
    pub offset: u16,
    /// MTBUF's format, which overrides the V#'s.
    pub format: Option<u8>,
    pub offen: bool,
    pub idxen: bool,
    /// A load goes to LDS, and has no `dst`.
    pub lds: bool,
    /// A load writes a status after its data, which `dst_dwords` counts.
    pub tfe: bool,
    pub cache: CachePolicy,
}

/// A flat, scratch or global access. `src[0]` has `address_dwords` VGPRs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Flat {
    /// An SGPR pair for global, one SGPR for scratch, or `None`.
    pub saddr: Operand,
    /// 2 for a whole address, 1 for an unsigned offset, or 0.
    pub address_dwords: u8,
    pub offset: i16,
    /// A load goes to LDS, and has no `dst`.
    pub lds: bool,
    pub cache: CachePolicy,
}

/// An image access. `src[0]` is only the first address register.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ImageFields {
    pub(super) address: [u8; 13],
    pub(super) address_dwords: u8,
    /// Whether the address registers were listed one by one.
    pub nsa: bool,
    /// The number of data registers, without the status that `tfe` or `lwe` adds after them.
    pub data_dwords: u8,
    /// The first SGPR of the T#.
    pub resource: u8,
    /// The first SGPR of the S#, if the operation has one.
    pub sampler: u8,
    pub dmask: u8,
    pub dim: Dim,
    pub unorm: bool,
    pub r128: bool,
    pub a16: bool,
    pub d16: bool,
    pub tfe: bool,
    pub lwe: bool,
    pub cache: CachePolicy,
}

impl ImageFields {
    /// The VGPR of each address dword.
    pub fn address(&self) -> &[u8] {
        &self.address[..self.address_dwords.into()]
    }
}

/// The shape of an image's address.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Dim {
    D1,
    D2,
    D3,
    Cube,
    D1Array,
    D2Array,
    D2Msaa,
    D2MsaaArray,
}

impl Dim {
    pub const ALL: [Self; 8] =
        [Self::D1, Self::D2, Self::D3, Self::Cube, Self::D1Array, Self::D2Array, Self::D2Msaa, Self::D2MsaaArray];

    pub fn is_multisampled(self) -> bool {
        matches!(self, Self::D2Msaa | Self::D2MsaaArray)
    }

    /// Whether a coordinate is the number of a layer.
    pub fn is_array(self) -> bool {
        matches!(self, Self::D1Array | Self::D2Array | Self::D2MsaaArray)
    }

    /// The number of coordinates, with the face and layer but not the sample.
    pub fn place_coordinates(self) -> usize {
        usize::from(self.coordinates()) - usize::from(self.is_multisampled())
    }

    /// The number of coordinates, with the face, layer and sample.
    pub fn coordinates(self) -> u8 {
        [1, 2, 3, 3, 2, 3, 3, 4][self as usize]
    }

    /// The number of components in each of the two gradients.
    pub fn gradient_components(self) -> u8 {
        [1, 2, 3, 2, 1, 2, 2, 2][self as usize]
    }
}

/// An export.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Export {
    pub target: ExportTarget,
    /// One bit per component.
    pub enable: u8,
    /// One per component, or, if `compressed`, one per pair of components in the first two.
    pub vgprs: [u8; 4],
    pub compressed: bool,
    pub done: bool,
    /// `vm`: EXEC says which pixels survive.
    pub valid_mask: bool,
}

/// Where an export goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum ExportTarget {
    Color(u8),
    Depth,
    Null,
    Position(u8),
    Primitive,
    Parameter(u8),
}

/// The attribute that an interpolation reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct InterpolationFields {
    pub attribute: u8,
    pub channel: u8,
    /// The f16 forms read the attribute's high half.
    pub high: bool,
}
