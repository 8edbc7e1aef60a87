//! Builds SSA form while lifting, after Braun et al. (2013): a register's value is looked up on demand, and a phi is
//! made only where a lookup reaches a join.
//!
//! Each block ends with a table of all registers, in chunks that it shares with other blocks until it writes to them,
//! so a lookup never walks the graph. Where predecessors disagree, or are not lifted yet, the table says "as on entry
//! to this block", and reading that gives an `Op::Register` value. `finish` turns those that matter into phis.

use hashbrown::HashMap;

use crate::entity::Table;
use crate::ir::{Block, Builder, Function, Op, Type, Value};

/// A guest register: an SGPR's hardware number, or one of the constants here.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RegisterSlot(pub u16);

impl RegisterSlot {
    pub const SCC: Self = Self(128);
    pub const EXEC: Self = Self(129);
    pub const MODE: Self = Self(130);
    /// What `Exit::Dispatch` reads.
    pub const SELECTOR: Self = Self(131);
    pub const TRAP_STATUS: Self = Self(132);
    pub const FLAT_SCRATCH_LO: Self = Self(133);
    pub const FLAT_SCRATCH_HI: Self = Self(134);
    /// 1 in the lanes of EXEC at the latest export with `vm`.
    pub const VALID: Self = Self(135);
    const V0: u16 = 144;

    pub fn vgpr(number: u8) -> Self {
        Self(Self::V0 + u16::from(number))
    }

    pub fn as_vgpr(self) -> Option<u8> {
        self.0.checked_sub(Self::V0).map(|number| number as u8)
    }

    fn ty(self) -> Type {
        if self == Self::SCC || self == Self::EXEC { Type::Bool } else { Type::B32 }
    }
}

const CHUNK: usize = 16;
const CHUNKS: usize = (RegisterSlot::V0 as usize + 256) / CHUNK;

/// With a block's number, marks an entry as "as on entry to that block".
const ON_ENTRY: u32 = 1 << 31;

/// Indices into `Ssa::chunks`.
type ChunkTable = [u32; CHUNKS];

pub struct Ssa {
    chunks: Vec<[u32; CHUNK]>,
    current: ChunkTable,
    /// Chunks from here on belong to the current block alone.
    owned: u32,
    at_end: Table<Block, ChunkTable>,
    on_entry: HashMap<(Block, RegisterSlot), Value>,
}

impl Ssa {
    /// Every register starts as zero.
    pub fn new(blocks: usize) -> Self {
        let mut chunks = Vec::with_capacity(8 + 3 * blocks);
        chunks.push([Function::ZERO.0; CHUNK]);
        let at_end = Table::filled(blocks, [0; CHUNKS]);
        let mut ssa =
            Self { chunks, current: [0; CHUNKS], owned: 1, at_end, on_entry: HashMap::with_capacity(8 * blocks) };
        ssa.write(RegisterSlot::SCC, Function::FALSE);
        ssa
    }

    /// Starts a block that is not the entry. `preds` is `None` if one of them is still to be lifted.
    pub fn enter(&mut self, block: Block, preds: Option<&[Block]>) {
        let unknown = ON_ENTRY | block.0;
        if let Some([first, others @ ..]) = preds {
            self.current = self.at_end[*first];
            // A chunk that all predecessors share stays shared. In any other, a slot keeps its value only if they
            // agree.
            for &pred in others {
                for (mine, &theirs) in self.current.iter_mut().zip(&self.at_end[pred]) {
                    if *mine != theirs {
                        let a = self.chunks[*mine as usize];
                        let b = self.chunks[theirs as usize];
                        *mine = self.chunks.len() as u32;
                        self.chunks.push(std::array::from_fn(|i| if a[i] == b[i] { a[i] } else { unknown }));
                    }
                }
            }
        } else {
            self.current = [self.chunks.len() as u32; CHUNKS];
            self.chunks.push([unknown; CHUNK]);
        }
        self.owned = self.chunks.len() as u32;
    }

    /// Ends a block, and any number of empty ones after it.
    pub fn leave(&mut self, block: Block) {
        if self.at_end.get(block).is_none() {
            self.at_end.resize(block.0 as usize + 1, self.current);
        }
        self.at_end[block] = self.current;
    }

    #[inline]
    pub fn read(&mut self, builder: &Builder, slot: RegisterSlot) -> Value {
        let entry = self.entry(&self.current, slot);
        if entry & ON_ENTRY == 0 { Value(entry) } else { self.value(&mut builder.function_mut(), entry, slot) }
    }

    #[inline]
    pub fn write(&mut self, slot: RegisterSlot, value: Value) {
        let chunk = &mut self.current[slot.0 as usize / CHUNK];
        // The chunk is shared with an earlier block, so this block gets a copy to write to.
        if *chunk < self.owned {
            self.chunks.push(self.chunks[*chunk as usize]);
            *chunk = self.chunks.len() as u32 - 1;
        }
        self.chunks[*chunk as usize][slot.0 as usize % CHUNK] = value.0;
    }

    #[inline]
    fn entry(&self, state: &ChunkTable, slot: RegisterSlot) -> u32 {
        self.chunks[state[slot.0 as usize / CHUNK] as usize][slot.0 as usize % CHUNK]
    }

    #[inline]
    fn value(&mut self, function: &mut Function, entry: u32, slot: RegisterSlot) -> Value {
        if entry & ON_ENTRY == 0 { Value(entry) } else { self.on_entry(function, Block(entry & !ON_ENTRY), slot) }
    }

    fn on_entry(&mut self, function: &mut Function, block: Block, slot: RegisterSlot) -> Value {
        *self.on_entry.entry((block, slot)).or_insert_with(|| {
            let pc = function.blocks[block].insts.first().map_or(0, |&first| function.pc(first));
            function.create(Op::Register, slot.ty(), slot.0.into(), &[], block, pc)
        })
    }

    /// Turns every register value that a load, an effect or an exit depends on into a phi, and drops the instructions
    /// that none depends on.
    pub fn finish(mut self, function: &mut Function) {
        let mut live = function.table(false);
        let mut work = Vec::with_capacity(256);
        work.extend(function.values().filter(|&value| !function.op(value).is_pure()));
        let mut args = Vec::new();
        while let Some(value) = work.pop() {
            // The operands of the phi are what the register holds at the end of each predecessor. Those may be new
            // register values, which the loop reaches in their turn.
            if function.op(value) == Op::Register {
                let block = function.block(value);
                let slot = RegisterSlot(function.attr(value) as u16);
                args.clear();
                for edge in 0..function.blocks[block].preds.len() {
                    let entry = self.entry(&self.at_end[function.blocks[block].preds[edge]], slot);
                    args.push(self.value(function, entry, slot));
                }
                function.redefine(value, Op::Phi, 0, &args);
                function.blocks[block].phis.push(value);
                live.resize(function.value_count(), false);
            }
            for &arg in function.args(value) {
                if live[arg] {
                    continue;
                }
                live[arg] = true;
                if function.op(arg).is_pure() {
                    work.push(arg);
                }
            }
        }
        function.replace_trivial_phis();
        function.retain(|function, value| {
            let stays = (live[value] || !function.op(value).is_pure()) && function.op(value) != Op::Identity;
            if stays {
                function.resolve_args(value);
            }
            stays
        });
        function.reorder_blocks();
        function.resolve_identities();
    }
}
