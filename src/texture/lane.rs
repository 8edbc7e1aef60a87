//! Runs an image op for one lane, with any descriptors. The interpreter and generated code both come here for the
//! ops that were not expanded.

use super::{ImageStorage, ImageWork, refusal};
use crate::chip::Target;
use crate::error::FaultKind;
use crate::ir::attr::Access;
use crate::ir::image::{Action, ImageAccess, ImageOperands};
use crate::ir::{Known, Op, Type, Word};
use crate::isa::{Format, FormatLayout, t_sharp};

/// Guest memory, with every access checked.
pub trait LaneMemory {
    fn read(&mut self, address: u64, into: &mut [u8]) -> Result<(), FaultKind>;

    fn write(&mut self, address: u64, from: &[u8]) -> Result<(), FaultKind>;

    /// Does `Op::Atomic` at an address that is a multiple of its size.
    fn atomic(&mut self, access: Access, address: u64, c: u64, d: u64) -> Result<u64, FaultKind>;
}

fn word(bits: u32) -> Known {
    Known::new(Type::B32, bits.into())
}

/// The result of an image op in a lane where its mask holds, given the operands after the mask.
pub fn run_lane(target: Target, attr: u32, args: &[u32], memory: &mut impl LaneMemory) -> Result<[u32; 4], FaultKind> {
    let access = ImageAccess::from_attr(attr);
    let args = std::iter::once(word(0).bool(true)).chain(args.iter().copied().map(word));
    let work = ImageWork::new(access, ImageOperands::parse(access, word(0), args), None, None);
    let words = work.image.words.map(|word| word.bits as u32);
    let Some(format) = t_sharp::format(&words) else { return Ok([0; 4]) };
    let work = work.addressed_as(t_sharp::image_type(&words));
    if access.action == Action::QueryLod {
        return Ok(work.query_lod().map(|result| result.bits as u32));
    }
    if let Some(reason) = refusal(&words, format, target).or_else(|| misuse(access, format)) {
        return Err(FaultKind::Image(reason));
    }
    let mut storage = Checked { memory, outcome: Ok(()) };
    let result = work.execute(format, target, &mut storage);
    storage.outcome.map(|()| result.map(|component| component.bits as u32))
}

/// Why this op cannot use an image of this format, if it cannot.
pub fn misuse(access: ImageAccess, format: Format) -> Option<&'static str> {
    match access.action {
        _ if (access.packed || access.op() != Op::ImageRead) && format.block_shifts() != [0, 0] => {
            Some("has several texels in each element, so it cannot be written or read packed")
        }
        Action::Store if !access.packed && matches!(format.layout, FormatLayout::Fmask { .. }) => {
            Some("is an FMASK, so it can be written only packed")
        }
        Action::Atomic if format.bytes() != if access.wide { 8 } else { 4 } => {
            Some("has elements of another size than the atomic")
        }
        _ => None,
    }
}

/// Keeps the first fault, and makes no access after it.
struct Checked<'m, M> {
    memory: &'m mut M,
    outcome: Result<(), FaultKind>,
}

impl<M: LaneMemory> Checked<'_, M> {
    fn attempt(&mut self, mask: Known, access: impl FnOnce(&mut M) -> Result<(), FaultKind>) {
        if mask.bits != 0 && self.outcome.is_ok() {
            self.outcome = access(self.memory);
        }
    }
}

impl<M: LaneMemory> ImageStorage<Known> for Checked<'_, M> {
    fn load(&mut self, access: Access, mask: Known, address: Known) -> [Known; 4] {
        let mut dwords = [0u32; 4];
        let bytes = &mut bytemuck::bytes_of_mut(&mut dwords)[..access.bytes as usize];
        self.attempt(mask, |memory| memory.read(address.bits, bytes));
        dwords.map(word)
    }

    fn store(&mut self, access: Access, mask: Known, address: Known, data: [Known; 4]) {
        let dwords = data.map(|dword| dword.bits as u32);
        self.attempt(mask, |memory| memory.write(address.bits, &bytemuck::bytes_of(&dwords)[..access.bytes as usize]));
    }

    fn atomic(&mut self, access: Access, mask: Known, address: Known, c: Known, d: Known) -> Known {
        let mut old = 0;
        self.attempt(mask, |memory| {
            old = memory.atomic(access, address.bits, c.bits, d.bits)?;
            Ok(())
        });
        Known::new(c.ty, old)
    }
}
