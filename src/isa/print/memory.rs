//! Memory, image and export instructions.

use std::fmt::Result;

use super::Printer;
use crate::isa::gfx10::Family;
use crate::isa::{
    AddressForm, Atomic, BufferFields, CachePolicy, Ds, Export, ExportTarget, Fields, Flat, ImageFields, Meaning,
    MemoryAccess, Opcode, Operand, OperandType, Smem,
};

impl Printer<'_, '_> {
    pub(super) fn memory(&mut self) -> Result {
        match self.instruction.fields {
            Fields::Smem(smem) => self.smem(smem),
            Fields::Ds(ds) => self.ds(ds),
            Fields::Buffer(buffer) => self.buffer(buffer),
            Fields::Flat(flat) => self.flat(flat),
            Fields::Image(image) => self.image(&image),
            Fields::Export(export) => self.export(export),
            _ => Ok(()),
        }
    }

    /// The registers of an encoding that has one field for both data and result.
    fn data(&mut self) -> Result {
        if self.instruction.src[1] == Operand::None { self.dst() } else { self.source(1) }
    }

    fn offset(&mut self, name: &str, offset: i32) -> Result {
        self.flag(offset != 0, format_args!("{name}:{offset}"))
    }

    fn cache(&mut self, cache: CachePolicy) -> Result {
        self.flag(cache.glc, "glc")?;
        self.flag(cache.slc, "slc")?;
        self.flag(cache.dlc, "dlc")
    }

    fn smem(&mut self, smem: Smem) -> Result {
        if let Opcode::s_atc_probe | Opcode::s_atc_probe_buffer = self.instruction.opcode {
            self.bare_constant(smem.sdata.into())?;
        }
        self.data()?;
        if self.instruction.src[0] == Operand::None {
            return Ok(());
        }
        self.source(0)?;
        let sign = if smem.offset < 0 { "-" } else { "" };
        let magnitude = smem.offset.unsigned_abs();
        if smem.soffset == Operand::NULL && smem.offset != 0 {
            self.item(format_args!("{sign}{magnitude:#x}"))?;
        } else {
            self.operand(smem.soffset, OperandType::B32)?;
            self.flag(smem.offset != 0, format_args!("offset:{sign}{magnitude:#x}"))?;
        }
        if self.instruction.meaning() == Meaning::Hint { Ok(()) } else { self.cache(smem.cache) }
    }

    fn ds(&mut self, ds: Ds) -> Result {
        self.dst()?;
        (0..3).try_for_each(|index| self.source(index))?;
        match self.instruction.meaning() {
            Meaning::Hint => return Ok(()),
            Meaning::Load(MemoryAccess { addressing, .. })
            | Meaning::Store(MemoryAccess { addressing, .. })
            | Meaning::Atomic(Atomic { addressing, .. })
                if matches!(addressing, AddressForm::Pair | AddressForm::PairStride64) =>
            {
                self.offset("offset0", (ds.offset & 0xff).into())?;
                self.offset("offset1", (ds.offset >> 8).into())?;
            }
            _ if self.instruction.opcode == Opcode::ds_swizzle_b32 && ds.offset != 0 => self.swizzle(ds.offset)?,
            _ => self.offset("offset", ds.offset.into())?,
        }
        self.flag(ds.gds, "gds")
    }

    fn swizzle(&mut self, pattern: u16) -> Result {
        let field = |first: u32, width: u32| pattern >> first & ((1 << width) - 1);
        let and = field(0, 5);
        let or = field(5, 5);
        let xor = field(10, 5);
        let group = 32 - and;
        let mode = match pattern {
            0xe000.. => format!("FFT,{and}"),
            0xc000.. => format!("ROTATE,{},{or}", xor & 1),
            0x8100.. => return self.offset("offset", pattern.into()),
            0x8000.. => format!("QUAD_PERM,{},{},{},{}", field(0, 2), field(2, 2), field(4, 2), field(6, 2)),
            _ if and == 31 && or == 0 && xor.is_power_of_two() => format!("SWAP,{xor}"),
            _ if and == 31 && or == 0 && xor != 0 && (xor + 1).is_power_of_two() => format!("REVERSE,{}", xor + 1),
            _ if group > 1 && group.is_power_of_two() && or < group && xor == 0 => format!("BROADCAST,{group},{or}"),
            _ => {
                // Each bit of the lane number is cleared, inverted, preserved or set.
                let from_zero = or ^ xor;
                let from_one = (and | or) ^ xor;
                let effect = |bit| ['0', 'i', 'p', '1'][usize::from(from_zero >> bit & 1 | (from_one >> bit & 1) << 1)];
                format!("BITMASK_PERM,\"{}\"", (0..5u16).rev().map(effect).collect::<String>())
            }
        };
        write!(self.f, " offset:swizzle({mode})")
    }

    fn buffer(&mut self, buffer: BufferFields) -> Result {
        self.data()?;
        self.registers(self.instruction.src[0], u8::from(buffer.offen) + u8::from(buffer.idxen))?;
        self.registers(Operand::Sgpr(buffer.resource), 4)?;
        self.operand(buffer.soffset, OperandType::B32)?;
        match buffer.format {
            None | Some(1) => {}
            Some(0) => self.f.write_str(" format:[BUF_FMT_INVALID]")?,
            Some(number) => match crate::isa::Format::of_buffer(number.into()) {
                Some(format) => write!(self.f, " format:[BUF_FMT_{format}]")?,
                None => write!(self.f, " format:{number}")?,
            },
        }
        self.flag(buffer.idxen, "idxen")?;
        self.flag(buffer.offen, "offen")?;
        self.offset("offset", buffer.offset.into())?;
        self.cache(buffer.cache)?;
        self.flag(buffer.lds, "lds")?;
        self.flag(buffer.tfe, "tfe")
    }

    fn flat(&mut self, flat: Flat) -> Result {
        let row = self.instruction.row();
        self.dst()?;
        if row.src[0] != OperandType::None {
            self.registers(self.instruction.src[0], flat.address_dwords)?;
        }
        self.source(1)?;
        if row.gfx10.family != Family::Flat {
            self.registers(flat.saddr, if row.gfx10.family == Family::Global { 2 } else { 1 })?;
        }
        self.offset("offset", flat.offset.into())?;
        self.cache(flat.cache)?;
        self.flag(flat.lds, "lds")
    }

    fn image(&mut self, image: &ImageFields) -> Result {
        let instruction = self.instruction;
        let data = if instruction.src[1] == Operand::None { instruction.dst } else { instruction.src[1] };
        // LLVM leaves out the status register that `lwe` adds.
        let status = image.tfe && matches!(instruction.meaning(), Meaning::Image(_));
        self.registers(data, image.data_dwords + u8::from(status))?;
        if image.nsa {
            let registers: Vec<_> = image.address().iter().map(|register| format!("v{register}")).collect();
            self.item(format_args!("[{}]", registers.join(", ")))?;
        } else {
            // LLVM has no register class between 12 and 16 dwords.
            self.registers(instruction.src[0], if image.address_dwords > 12 { 16 } else { image.address_dwords })?;
        }
        let Meaning::Image(op) = instruction.meaning() else {
            self.registers(Operand::Sgpr(image.resource), 4)?;
            return self.flag(image.a16, "a16");
        };
        self.registers(Operand::Sgpr(image.resource), 8)?;
        if op.has_sampler() {
            self.registers(Operand::Sgpr(image.sampler), 4)?;
        }
        self.flag(image.dmask != 0, format_args!("dmask:{:#x}", image.dmask))?;
        let dim = ["1D", "2D", "3D", "CUBE", "1D_ARRAY", "2D_ARRAY", "2D_MSAA", "2D_MSAA_ARRAY"][image.dim as usize];
        write!(self.f, " dim:SQ_RSRC_IMG_{dim}")?;
        self.flag(image.unorm, "unorm")?;
        self.cache(image.cache)?;
        [(image.r128, "r128"), (image.a16, "a16"), (image.tfe, "tfe"), (image.lwe, "lwe"), (image.d16, "d16")]
            .into_iter()
            .try_for_each(|(present, name)| self.flag(present, name))
    }

    fn export(&mut self, export: Export) -> Result {
        match export.target {
            ExportTarget::Color(index) => write!(self.f, " mrt{index}"),
            ExportTarget::Depth => write!(self.f, " mrtz"),
            ExportTarget::Null => write!(self.f, " null"),
            ExportTarget::Position(index) => write!(self.f, " pos{index}"),
            ExportTarget::Primitive => write!(self.f, " prim"),
            ExportTarget::Parameter(index) => write!(self.f, " param{index}"),
        }?;
        for component in 0..4 {
            let register = export.vgprs[if export.compressed { component / 2 } else { component }];
            self.registers(
                if export.enable >> component & 1 != 0 { Operand::Vgpr(register) } else { Operand::None },
                1,
            )?;
        }
        self.flag(export.done, "done")?;
        self.flag(export.compressed, "compr")?;
        self.flag(export.valid_mask, "vm")
    }
}
