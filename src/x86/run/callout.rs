//! What generated code asks of Rust: an access done lane by lane, across regions and up to its fault.
//!
//! Other threads may race on guest memory and GDS, so only assembly touches those.

use std::arch::asm;

use smallvec::SmallVec;

use super::decoded_blocks::DecodedBlocks;
use crate::chip::Target;
use crate::error::{Fault, FaultKind};
use crate::guest::launch::GDS_BYTES;
use crate::guest::regions::HostSpan;
use crate::ir::attr::{Access, BlockFormat, Space};
use crate::ir::image::MOST_OPERANDS;
use crate::ir::{Known, Type, expand};
use crate::texture::{LaneMemory, run_lane};
use crate::x86::NativeProgram;
use crate::x86::layout::{
    ATOMIC_C, ATOMIC_D, ATOMIC_OLD, AccessDirection, AccessSite, Context, HostWindow, Indices, SlowAccess,
};

/// How far a window reaches to each side of the address that opened it.
const WINDOW_REACH: u64 = 1 << 29;

impl HostSpan {
    fn host(&self, address: u64) -> usize {
        self.host + (address - self.start) as usize
    }
}

pub struct Environment<'e> {
    pub program: &'e NativeProgram,
    /// Sorted and disjoint.
    pub regions: &'e [HostSpan],
    /// The address of `GDS_BYTES` bytes, if the program uses GDS.
    pub gds: usize,
    pub decoded: &'e mut DecodedBlocks,
    pub fault: Option<Fault>,
}

/// Serves `Context::request`, and says whether that went without a fault.
///
/// # Safety
/// `context` starts the block of a thread that runs `environment.program`, whose regions and GDS are valid.
pub unsafe extern "sysv64" fn serve(context: *mut Context, environment: &mut Environment, first_thread: u32) -> bool {
    let address = context.expose_provenance();
    let slicing = environment.program.slicing;
    // SAFETY: generated code waits for this call, and nothing else uses the context.
    let context = unsafe { &mut *context };
    let index = context.request.window as usize / size_of::<HostWindow>();
    let site = environment.program.sites[index];
    let width = slicing.isa.lanes() as usize;
    if let AccessDirection::Block(format) = site.shape.direction {
        block_texels(format, environment.decoded, bytemuck::cast_slice_mut(&mut context.staging), width);
        return true;
    }
    let on_chip = |host, bytes: usize| HostSpan { start: 0, end: bytes as u64, host, writable: true };
    let own = match site.shape.access.space {
        Space::Lds => on_chip(address + slicing.lds_offset() as usize, slicing.info.lds_bytes as usize),
        Space::Gds => on_chip(environment.gds, GDS_BYTES),
        Space::Scratch => on_chip(context.request.base as usize, slicing.info.scratch_bytes as usize),
        _ => on_chip(0, 0),
    };
    let spans = if site.shape.access.space == Space::Global { environment.regions } else { &[own] };
    let lanes = RequestedLanes { site, spans, request: context.request, width, target: slicing.info.target };
    let active = (0..lanes.width).filter(|lane| lanes.request.mask >> lane & 1 != 0);
    // Move the site's window to the first active lane that can have one, so that the next access may need no call.
    if let Some(window) = active.clone().find_map(|lane| lanes.window(lanes.address(lane))) {
        let place =
            std::ptr::with_exposed_provenance_mut::<HostWindow>(address + slicing.window_offset(index) as usize);
        // SAFETY: the block has a window for each site, behind the context.
        unsafe { place.write(window) };
    }
    // Without a pitch, all lanes load the same bytes, so the first does it for all.
    let count = if site.shape.pitch == 0 { 1 } else { lanes.width };
    for lane in active.take(count) {
        if let Err(kind) = lanes.run(lane, &mut context.staging) {
            let thread = first_thread + site.part * lanes.width as u32 + lane as u32;
            environment.fault = Some(Fault::new(kind, site.pc, context.group, thread));
            return false;
        }
    }
    true
}

/// Replaces the operands of a `block_texel` with its result. Neighbouring lanes mostly have the same block.
fn block_texels(format: BlockFormat, decoded: &mut DecodedBlocks, rows: &mut [[u32; 16]], width: usize) {
    let block_of = |rows: &[[u32; 16]], lane: usize| [rows[0][lane], rows[1][lane], rows[2][lane], rows[3][lane]];
    let mut lane = 0;
    while lane < width {
        let block = block_of(rows, lane);
        let texels = decoded.texels(format, block);
        while lane < width && block_of(rows, lane) == block {
            [rows[0][lane], rows[1][lane], rows[2][lane]] = texels[rows[4][lane] as usize % 16];
            lane += 1;
        }
    }
}

/// The access that a request asks for, and the memory that it may reach.
struct RequestedLanes<'s> {
    site: AccessSite,
    spans: &'s [HostSpan],
    request: SlowAccess,
    width: usize,
    target: Target,
}

impl RequestedLanes<'_> {
    fn address(&self, lane: usize) -> u64 {
        let shape = self.site.shape;
        let index = self.request.index[lane];
        let extended = match shape.indices {
            _ if shape.access.space != Space::Global => return index.into(),
            Indices::Wide => u64::from(index) | u64::from(self.request.high[lane]) << 32,
            _ if shape.signed => i64::from(index as i32) as u64,
            _ => index.into(),
        };
        self.request.base.wrapping_add(self.site.offset).wrapping_add(extended << shape.shift)
    }

    fn span(&self, address: u64, writes: bool) -> Result<&HostSpan, FaultKind> {
        match self.spans.get(self.spans.partition_point(|span| span.end <= address)) {
            Some(span) if span.start <= address && (span.writable || !writes) => Ok(span),
            Some(span) if span.start <= address => Err(FaultKind::ReadOnly(address)),
            _ => Err(FaultKind::Access(address)),
        }
    }

    /// A window around the address, in which the site may do what it does.
    fn window(&self, address: u64) -> Option<HostWindow> {
        let AccessSite { shape, offset, span: bytes, .. } = self.site;
        let span = self.span(address, shape.direction != AccessDirection::Load).ok()?;
        let mut start = span.start.max(address.saturating_sub(WINDOW_REACH));
        if shape.indices == Indices::Wide {
            start = start.max(address >> 32 << 32);
        }
        if shape.direction == AccessDirection::Atomic {
            start = start.checked_next_multiple_of(4).filter(|&start| span.host(start) % 4 == 0)?;
        }
        let length = span.end.min(address.saturating_add(WINDOW_REACH)).checked_sub(start)?;
        let limit = |bytes: u32| (length + 1).saturating_sub(bytes.max(1).into());
        let (span_limit, lane_limit) = (limit(bytes), limit(shape.access.bytes));
        let (host, start) = (span.host(start), start.wrapping_sub(offset));
        Some(HostWindow { start, host, span_limit, lane_limit, ..HostWindow::default() })
    }

    fn run(&self, lane: usize, staging: &mut [u8]) -> Result<(), FaultKind> {
        let shape = self.site.shape;
        let address = self.address(lane);
        if let AccessDirection::Image(attr) = shape.direction {
            return self.image(attr, lane, staging);
        }
        if shape.direction == AccessDirection::Atomic {
            return self.atomic(lane, address & !u64::from(shape.access.bytes - 1), staging);
        }
        let data = &mut staging[lane * shape.pitch as usize..][..shape.access.bytes as usize];
        for (dword, bytes) in (0..).zip(data.chunks_mut(4)) {
            self.transfer(lane, address.wrapping_add(4 * dword), bytes, shape.direction == AccessDirection::Store)?;
        }
        Ok(())
    }

    /// The host address of `length` bytes, if they lie together.
    fn together(&self, address: u64, length: usize, writes: bool) -> Option<usize> {
        let span = self.span(address, writes).ok().filter(|span| span.end - address >= length as u64)?;
        (self.site.shape.access.space != Space::Scratch).then(|| span.host(address))
    }

    /// Reads or writes bytes that are checked as one.
    fn transfer(&self, lane: usize, address: u64, bytes: &mut [u8], writes: bool) -> Result<(), FaultKind> {
        let space = self.site.shape.access.space;
        if space != Space::Global && address + bytes.len() as u64 > self.spans[0].end {
            if !writes {
                bytes.fill(0);
            }
            return Ok(());
        }
        if let Some(host) = self.together(address, bytes.len(), writes).filter(|_| bytes.len() == 4) {
            let data = bytes.as_mut_ptr().expose_provenance();
            let (from, to) = if writes { (data, host) } else { (host, data) };
            // SAFETY: both sides have four bytes, and a span that is written to is writable.
            unsafe {
                asm!("mov {0:e}, [{1}]", "mov [{2}], {0:e}", out(reg) _, in(reg) from, in(reg) to, options(nostack))
            };
            return Ok(());
        }
        for (index, byte) in (0..).zip(bytes) {
            let address = address.wrapping_add(index);
            let span = self.span(address, writes)?;
            let interleaved =
                (address as usize / 4).wrapping_mul(4 * self.width).wrapping_add(4 * lane + address as usize % 4);
            let host = if space == Space::Scratch { span.host + interleaved } else { span.host(address) };
            let data = std::ptr::from_mut(byte).expose_provenance();
            let (from, to) = if writes { (data, host) } else { (host, data) };
            // SAFETY: the span holds the address, and is writable if it is written to.
            unsafe {
                asm!("mov {0}, [{1}]", "mov [{2}], {0}", out(reg_byte) _, in(reg) from, in(reg) to, options(nostack))
            };
        }
        Ok(())
    }

    fn atomic(&self, lane: usize, address: u64, staging: &mut [u8]) -> Result<(), FaultKind> {
        let place = |row: i32, byte: usize| row as usize + 64 * (byte / 4) + 4 * lane + byte % 4;
        let operand = |row| u64::from_le_bytes(std::array::from_fn(|byte| staging[place(row, byte)]));
        let old = self.update(lane, self.site.shape.access, address, [ATOMIC_C, ATOMIC_D].map(operand))?;
        for (byte, value) in old.to_le_bytes().into_iter().enumerate() {
            staging[place(ATOMIC_OLD, byte)] = value;
        }
        Ok(())
    }

    /// Does an atomic, and gives the old value.
    fn update(&self, lane: usize, access: Access, address: u64, [c, d]: [u64; 2]) -> Result<u64, FaultKind> {
        let length = access.bytes as usize;
        let ty = if access.bytes == 8 { Type::B64 } else { Type::B32 };
        let known = |bits| Known::new(ty, bits);
        let update = |old| expand::atomic_update(access.atomic, known(old), known(c), known(d)).bits;
        let mut bytes = [0; 8];
        self.transfer(lane, address, &mut bytes[..length], false)?;
        let mut old = u64::from_le_bytes(bytes);
        match self.together(address, length, true) {
            Some(host) => loop {
                // SAFETY: a writable span holds all of it.
                let found = unsafe { compare_exchange(host, ty, old, update(old)) };
                if found == old {
                    break;
                }
                // Another thread has written in between, so the update is computed again.
                old = found;
            },
            None => self.transfer(lane, address, &mut update(old).to_le_bytes()[..length], true)?,
        }
        Ok(old)
    }

    fn image(&self, attr: u32, lane: usize, staging: &mut [u8]) -> Result<(), FaultKind> {
        let place = |row: usize| 64 * row + 4 * lane..64 * row + 4 * lane + 4;
        let operands: [u32; MOST_OPERANDS] =
            std::array::from_fn(|row| bytemuck::pod_read_unaligned(&staging[place(row)]));
        for (row, dword) in run_lane(self.target, attr, &operands, &mut &*self)?.into_iter().enumerate() {
            staging[place(row)].copy_from_slice(&dword.to_le_bytes());
        }
        Ok(())
    }
}

impl LaneMemory for &RequestedLanes<'_> {
    fn read(&mut self, address: u64, into: &mut [u8]) -> Result<(), FaultKind> {
        (address..).step_by(4).zip(into.chunks_mut(4)).try_for_each(|(at, bytes)| self.transfer(0, at, bytes, false))
    }

    fn write(&mut self, address: u64, from: &[u8]) -> Result<(), FaultKind> {
        let mut copy = SmallVec::<[u8; 16]>::from_slice(from);
        (address..).step_by(4).zip(copy.chunks_mut(4)).try_for_each(|(at, bytes)| self.transfer(0, at, bytes, true))
    }

    fn atomic(&mut self, access: Access, address: u64, c: u64, d: u64) -> Result<u64, FaultKind> {
        self.update(0, access, address, [c, d])
    }
}

/// Gives what was there.
///
/// # Safety
/// A value of that type can be written at `host`, which needs no alignment.
unsafe fn compare_exchange(host: usize, ty: Type, mut expected: u64, new: u64) -> u64 {
    // SAFETY: the caller vouches for the address.
    unsafe {
        if ty == Type::B64 {
            asm!("lock cmpxchg [{0}], {1}", in(reg) host, in(reg) new, inout("rax") expected, options(nostack));
        } else {
            asm!("lock cmpxchg [{0}], {1:e}", in(reg) host, in(reg) new, inout("rax") expected, options(nostack));
        }
    }
    expected
}
