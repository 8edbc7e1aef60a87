//! Copies the form of each x86-64 instruction from `iced-x86` into a constant table.

use iced_x86::{Code, EncodingKind, MandatoryPrefix, OpCodeOperandKind, OpCodeTableKind};

use crate::form::{EncodingForm, OperandField, Scheme};

/// A Rust array with an `Option<Form>` for each `Code`.
pub fn table() -> String {
    format!("{:?}", Code::values().map(form).collect::<Vec<_>>())
}

/// `None` for the kinds of instruction that the encoder does not know.
fn form(code: Code) -> Option<EncodingForm> {
    let info = code.op_code();
    if !info.is_instruction() || !info.mode64() || info.is_rm_group() || info.address_size() == 32 {
        return None;
    }
    let scheme = match info.encoding() {
        EncodingKind::Legacy if info.operand_size() == 16 => Scheme::Legacy16,
        EncodingKind::Legacy => Scheme::Legacy,
        EncodingKind::VEX => Scheme::Vex,
        EncodingKind::EVEX => Scheme::Evex,
        _ => return None,
    };
    let prefix = match info.mandatory_prefix() {
        MandatoryPrefix::None | MandatoryPrefix::PNP => 0,
        MandatoryPrefix::P66 => 1,
        MandatoryPrefix::PF3 => 2,
        MandatoryPrefix::PF2 => 3,
    };
    let maps = [OpCodeTableKind::Normal, OpCodeTableKind::T0F, OpCodeTableKind::T0F38, OpCodeTableKind::T0F3A];
    let wide =
        if scheme == Scheme::Legacy { info.operand_size() == 64 && !info.default_op_size64() } else { info.w() == 1 };
    let mut fields = [OperandField::Unused; 4];
    for (index, &kind) in info.op_kinds().iter().enumerate() {
        *fields.get_mut(index)? = field(kind, scheme)?;
    }
    // Tuple types are named `N64`, or `N64b4` if a broadcast counts in other units.
    let tuple = format!("{:?}", info.tuple_type());
    let (plain, broadcast) = tuple[1..].split_once('b').unwrap_or((&tuple[1..], &tuple[1..]));
    Some(EncodingForm {
        scheme,
        prefix,
        map: maps.iter().position(|&map| map == info.table())? as u8,
        wide,
        length: info.l() as u8,
        opcode: info.op_code().try_into().ok()?,
        digit: info.group_index().max(0) as u8,
        units: [plain.parse().ok()?, broadcast.parse().ok()?],
        fields,
    })
}

fn field(kind: OpCodeOperandKind, scheme: Scheme) -> Option<OperandField> {
    use OpCodeOperandKind as Kind;
    Some(match kind {
        Kind::mem => OperandField::Rm,
        // EVEX has a fifth bit for the index, which the encoder does not set.
        Kind::mem_vsib32x | Kind::mem_vsib32y if scheme == Scheme::Vex => OperandField::Rm,
        Kind::imm8 | Kind::imm8sex32 | Kind::imm8sex64 => OperandField::Imm8,
        Kind::imm32 | Kind::imm32sex64 | Kind::br64_4 => OperandField::Imm32,
        Kind::imm64 => OperandField::Imm64,
        // The rest are named for a class of registers, and then for their field.
        _ => match format!("{kind:?}").split_once('_')?.1 {
            "reg" => OperandField::Reg,
            "rm" | "or_mem" => OperandField::Rm,
            "vvvv" => OperandField::Vvvv,
            "opcode" => OperandField::Opcode,
            "is4" => OperandField::Is4,
            _ => return None,
        },
    })
}
