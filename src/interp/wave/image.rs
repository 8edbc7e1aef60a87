//! Image ops, one lane at a time.

use smallvec::SmallVec;

use super::{Shared, Wave};
use crate::error::FaultKind;
use crate::guest::memory::Memory;
use crate::ir::attr::{Access, BlockFormat};
use crate::ir::expand::atomic_update;
use crate::ir::image::MOST_OPERANDS;
use crate::ir::{Known, Type, Value};
use crate::texture::{LaneMemory, decode_block, run_lane};

impl Wave {
    pub(super) fn image(&mut self, shared: &mut Shared, value: Value, lane: usize) -> Result<(), FaultKind> {
        let function = shared.function;
        let layout = shared.layout;
        let args: SmallVec<[u32; MOST_OPERANDS]> =
            function.args(value).iter().map(|&arg| self.cells[layout.cell(arg, 0, lane)] as u32).collect();
        let target = function.info.target;
        let result =
            if args[0] == 0 { [0; 4] } else { run_lane(target, function.attr(value), &args[1..], shared.memory)? };
        if function.ty(value) == Type::Tuple {
            for (part, dword) in (0..).zip(result) {
                self.cells[layout.cell(value, part, lane)] = dword.into();
            }
        }
        Ok(())
    }

    pub(super) fn block_texel(&mut self, Shared { function, layout, .. }: &Shared, value: Value) {
        for lane in 0..layout.width(value) {
            let [a, b, c, d, index] =
                std::array::from_fn(|arg| self.cells[layout.cell(function.arg(value, arg), 0, lane)] as u32);
            let texels = decode_block(BlockFormat::from_bits(function.attr(value)), [a, b, c, d]);
            for (part, dword) in texels[index as usize % 16].into_iter().enumerate() {
                self.cells[layout.cell(value, part, lane)] = dword.into();
            }
        }
    }
}

impl LaneMemory for Memory<'_> {
    fn read(&mut self, address: u64, into: &mut [u8]) -> Result<(), FaultKind> {
        Memory::read(self, address, into)
    }

    fn write(&mut self, address: u64, from: &[u8]) -> Result<(), FaultKind> {
        Memory::write(self, address, from)
    }

    fn atomic(&mut self, access: Access, address: u64, c: u64, d: u64) -> Result<u64, FaultKind> {
        let mut bytes = [0; 8];
        let size = access.bytes as usize;
        Memory::read(self, address, &mut bytes[..size])?;
        let ty = if size == 8 { Type::B64 } else { Type::B32 };
        let [old, c, d] = [u64::from_le_bytes(bytes), c, d].map(|bits| Known::new(ty, bits));
        Memory::write(self, address, &atomic_update(access.atomic, old, c, d).bits.to_le_bytes()[..size])?;
        Ok(old.bits)
    }
}
