//! What lies between lowering and register allocation: ordering, dead code, fusion and the float mode.

use iced_x86::Code;
use regalloc2::{RegClass, VReg};
use smallvec::SmallVec;

use super::lir::{Arg, Base, Inst, InstKind, Lir, Mem, Needs, Size};
use super::{Isa, codes};
use crate::ir::attr::{Float, Space};

/// Where a register comes from.
#[derive(Clone, Copy)]
enum Definition {
    Inst(u32),
    Param { block: u32, index: u32 },
}

struct Tidy<'l> {
    lir: &'l mut Lir,
    origins: Vec<Definition>,
    /// How many live operands read each register.
    uses: Vec<u32>,
    live: Vec<bool>,
}

pub fn tidy(lir: &mut Lir) {
    lir.insts.sort_by_key(|inst| inst.place);
    find_blocks(lir);
    let registers = lir.registers;
    let insts = lir.insts.len();
    let mut tidy =
        Tidy { lir, origins: vec![Definition::Inst(0); registers], uses: vec![0; registers], live: vec![false; insts] };
    tidy.mark();
    tidy.drop_params();
    tidy.drop_empty_sections();
    for block in 0..tidy.lir.blocks.len() {
        tidy.fuse(block);
    }
    tidy.tie();
    tidy.sweep();
    find_blocks(lir);
}

fn find_blocks(lir: &mut Lir) {
    let is_exit = |kind| {
        matches!(kind, InstKind::Jump | InstKind::Branch(_) | InstKind::Switch | InstKind::Return | InstKind::Trap(_))
    };
    let ends = (1..).zip(&lir.insts).filter(|(_, inst)| is_exit(inst.kind));
    let mut start = 0;
    for (block, (end, _)) in lir.blocks.iter_mut().zip(ends) {
        block.insts = start..end;
        start = end;
    }
}

type Args = SmallVec<[Arg; 8]>;

impl Tidy<'_> {
    fn has_effect(&self, inst: &Inst) -> bool {
        match inst.kind {
            InstKind::Test(_) => false,
            InstKind::Locate(site) | InstKind::LoadLanes(site) => {
                self.lir.sites[site as usize].shape.access.space == Space::Global
            }
            _ => self.lir.def(inst).is_none(),
        }
    }

    /// Finds the instructions that an effect depends on, and counts how often they read each register.
    fn mark(&mut self) {
        let lir = &*self.lir;
        for (block, data) in (0..).zip(&lir.blocks) {
            for (index, reg) in (0..).zip(&data.params) {
                self.origins[reg.vreg()] = Definition::Param { block, index };
            }
        }
        let mut work = Vec::new();
        for (index, inst) in (0..).zip(&lir.insts) {
            if let Some(reg) = lir.def(inst) {
                self.origins[reg.vreg()] = Definition::Inst(index);
            }
            if self.has_effect(inst) {
                work.push(Definition::Inst(index));
            }
        }
        while let Some(origin) = work.pop() {
            let mut read = |arg: &Arg, work: &mut Vec<Definition>| {
                for reg in arg.uses() {
                    self.uses[reg.vreg()] += 1;
                    if self.uses[reg.vreg()] == 1 {
                        work.push(self.origins[reg.vreg()]);
                    }
                }
            };
            match origin {
                Definition::Inst(index) if self.live[index as usize] => {}
                Definition::Inst(index) => {
                    self.live[index as usize] = true;
                    let inst = &lir.insts[index as usize];
                    // An instruction that reads the flags needs the test just before it.
                    if matches!(inst.kind, InstKind::Conditional(_) | InstKind::Set(_) | InstKind::Branch(_)) {
                        work.push(Definition::Inst(index - 1));
                    }
                    // A jump's argument is live only if its parameter is, which the arm below sees to.
                    if inst.kind != InstKind::Jump {
                        for arg in lir.args(inst) {
                            read(arg, &mut work);
                        }
                    }
                }
                Definition::Param { block, index } => {
                    for pred in &lir.blocks[block as usize].preds {
                        let jump = &lir.insts[lir.blocks[pred.index()].insts.end - 1];
                        read(&lir.args(jump)[index as usize], &mut work);
                    }
                }
            }
        }
    }

    /// Removes the parameters that nothing reads, and the arguments that jumps pass to them.
    fn drop_params(&mut self) {
        for block in 0..self.lir.blocks.len() {
            let params = std::mem::take(&mut self.lir.blocks[block].params);
            let is_used = |reg: &VReg| self.uses[reg.vreg()] > 0;
            if !params.iter().all(is_used) {
                for pred in self.lir.blocks[block].preds.clone() {
                    let jump = self.lir.blocks[pred.index()].insts.end - 1;
                    let args = self.lir.args(&self.lir.insts[jump]).iter().zip(&params);
                    let args: Args = args.filter(|(_, param)| is_used(param)).map(|(&arg, _)| arg).collect();
                    self.lir.insts[jump].args = self.lir.add_args(&args);
                }
            }
            self.lir.blocks[block].params = params.into_iter().filter(is_used).collect();
        }
    }

    fn drop_empty_sections(&mut self) {
        let mut previous = 0;
        for (index, inst) in self.lir.insts.iter().enumerate() {
            if let InstKind::EndSection(section) = inst.kind
                && self.lir.insts[previous].kind == InstKind::BeginSection(section)
            {
                self.live[previous] = false;
                self.live[index] = false;
            }
            if self.live[index] {
                previous = index;
            }
        }
    }

    /// The instruction that defines an operand's register, if this is its only use and it can move down to here.
    /// Nothing moves from before `start`, and nothing that reads memory from before `stable`, where memory last
    /// changed.
    fn movable(&self, arg: Arg, start: usize, stable: usize) -> Option<usize> {
        let (Arg::Use(reg, _) | Arg::Any(reg, _)) = arg else { return None };
        let Definition::Inst(index) = self.origins[reg.vreg()] else { return None };
        let args = self.lir.args(&self.lir.insts[index as usize]);
        let reads_memory = args.iter().any(|arg| matches!(arg, Arg::Mem(mem) if mem.base != Base::Pool));
        let is_masked = args.iter().any(|arg| matches!(arg, Arg::Merging(_) | Arg::Zeroing(_)));
        let earliest = if reads_memory { stable } else { start };
        (self.uses[reg.vreg()] == 1 && index as usize >= earliest && !is_masked).then_some(index as usize)
    }

    /// Folds loads into their users, and selects and mask intersections into the instructions that feed them.
    fn fuse(&mut self, block: usize) {
        let range = self.lir.blocks[block].insts.clone();
        let (mut start, mut stable) = (range.start, range.start);
        for index in range {
            if !self.live[index] {
                continue;
            }
            let inst = self.lir.insts[index].clone();
            if self.lir.slicing.isa == Isa::Avx512 {
                self.fuse_mask(index, start, stable);
            }
            self.fuse_load(index, start, stable);
            if self.has_effect(&inst) || matches!(inst.kind, InstKind::Locate(_)) {
                stable = index + 1;
            }
            if matches!(inst.kind, InstKind::Yield { .. }) {
                start = index + 1;
            }
        }
    }

    /// Replaces one operand with the memory that it was loaded from.
    fn fuse_load(&mut self, index: usize, start: usize, stable: usize) {
        let inst = &self.lir.insts[index];
        let isa = self.lir.slicing.isa;
        let args = self.lir.args(inst);
        let takes_memory = match inst.kind {
            InstKind::Lanes(code) => code != codes::LOAD.on(isa),
            kind => matches!(kind, InstKind::Fma(_, Size::Dword)),
        };
        if !takes_memory || args.iter().any(|arg| matches!(arg, Arg::Mem(_))) {
            return;
        }
        let found = args.iter().enumerate().find_map(|(position, &arg)| {
            let source = self.movable(arg, start, stable).filter(|_| matches!(arg, Arg::Any(..)))?;
            let load = &self.lir.insts[source];
            let broadcast = isa == Isa::Avx512 && load.kind == InstKind::Lanes(codes::BROADCAST.on(isa));
            match *self.lir.args(load) {
                [_, Arg::Mem(mem)] if broadcast || load.kind == InstKind::Lanes(codes::LOAD.on(isa)) => {
                    Some((position, source, Mem { broadcast, ..mem }))
                }
                _ => None,
            }
        });
        if let Some((position, source, mem)) = found {
            let position = inst.args.start as usize + position;
            self.lir.args[position] = Arg::Mem(mem);
            self.live[source] = false;
        }
    }

    /// Replaces a blend, a masked move or an `and` of masks with the instruction that feeds it, under a write mask.
    fn fuse_mask(&mut self, index: usize, start: usize, stable: usize) {
        let inst = &self.lir.insts[index];
        let movable = |arg| self.movable(arg, start, stable);
        let compare = |arg| movable(arg).filter(|&source| matches!(self.lir.insts[source].kind, InstKind::Lanes(_)));
        // `source` computes the lanes inside `mask`. The others come from `old`, or are zero if there is none.
        let (def, source, mask, old) = match (inst.kind, self.lir.args(inst)) {
            (InstKind::Lanes(Code::EVEX_Vpblendmd_zmm_k1z_zmm_zmmm512b32), &[def, Arg::Use(old, _), new, mask]) => {
                (def, movable(new), mask, Some(old))
            }
            (InstKind::Lanes(Code::EVEX_Vmovdqu32_zmm_k1z_zmmm512), &[def, new, mask]) => {
                (def, movable(new), mask, None)
            }
            (InstKind::Plain(Code::VEX_Kandw_kr_kr_kr), &[def, a @ Arg::Use(first, _), b @ Arg::Use(second, _)]) => {
                match compare(b) {
                    Some(source) => (def, Some(source), Arg::Merging(first), None),
                    None => (def, compare(a), Arg::Merging(second), None),
                }
            }
            _ => return,
        };
        let Some(source) = source else { return };
        let fused = self.lir.insts[source].clone();
        let mut args = Args::from_slice(self.lir.args(&fused));
        args[0] = def;
        match (fused.kind, old) {
            (InstKind::Lanes(_) | InstKind::Fma(_, Size::Dword), None) => {}
            (InstKind::Lanes(_), Some(old)) => args.push(Arg::Tied(old)),
            // A multiply-add overwrites one of its operands, so that operand has to be `old`.
            (InstKind::Fma(_, Size::Dword), Some(old)) => {
                let Some(own) = args.iter_mut().find(|arg| **arg == Arg::Any(old, Size::Full)) else { return };
                *own = Arg::Tied(old);
                self.uses[old.vreg()] -= 1;
            }
            _ => return,
        }
        args.push(mask);
        self.lir.insts[index] = Inst { args: self.lir.add_args(&args), ..fused };
        self.live[source] = false;
    }

    /// Lets each multiply-add overwrite an operand that dies there, if it has one.
    fn tie(&mut self) {
        for block in 0..self.lir.blocks.len() {
            let range = self.lir.blocks[block].insts.clone();
            for index in range.clone().filter(|&index| self.live[index]) {
                let inst = &self.lir.insts[index];
                // Counting the uses down leaves zero for a register that no later instruction reads.
                self.lir.args(inst).iter().flat_map(|arg| arg.uses()).for_each(|reg| {
                    self.uses[reg.vreg()] -= 1;
                });
                let InstKind::Fma([code213, code132, code231], _) = inst.kind else { continue };
                let mut args = Args::from_slice(self.lir.args(inst));
                // An operand that is tied already must stay so. Next best is one that dies here, and more surely so if
                // it is from this block, since a loop may need an older one again. Memory cannot be overwritten.
                let rank = |position: &usize| match args[*position] {
                    Arg::Tied(_) => 4,
                    Arg::Any(reg, _) if self.uses[reg.vreg()] == 0 => match self.origins[reg.vreg()] {
                        Definition::Inst(def) if (def as usize) < range.start => 2,
                        _ => 3,
                    },
                    Arg::Any(..) => 1,
                    _ => 0,
                };
                let tied = (1..4).max_by_key(rank).unwrap_or(3);
                // The form follows from which operand is overwritten, and from memory having to be the last.
                let (code, second, third) = match tied {
                    3 if matches!(args[1], Arg::Mem(_)) => (code231, 2, 1),
                    3 => (code231, 1, 2),
                    _ if matches!(args[3 - tied], Arg::Mem(_)) => (code132, 3, 3 - tied),
                    _ => (code213, 3 - tied, 3),
                };
                let register = |position: usize| args[position].uses().next().unwrap_or(VReg::new(0, RegClass::Vector));
                let operands = [Arg::Tied(register(tied)), Arg::Use(register(second), Size::Full), args[third]];
                args[1..4].copy_from_slice(&operands);
                self.lir.insts[index].kind = InstKind::Plain(code);
                self.lir.insts[index].args = self.lir.add_args(&args);
            }
        }
    }

    /// Drops what is dead, and loads MXCSR where an instruction needs another mode than the one in force.
    fn sweep(self) {
        let Self { lir, live, .. } = self;
        // The home mode, which holds between blocks, is the one that suits most instructions. Each level of loops makes
        // an instruction count eight times as much, and what runs only once does not count.
        let mut votes = [0_u64; 8];
        let mut is_in_section = false;
        for block in &lir.blocks {
            for inst in block.insts.clone().filter(|&index| live[index]).map(|index| &lir.insts[index]) {
                is_in_section ^= matches!(inst.kind, InstKind::BeginSection(_) | InstKind::EndSection(_));
                let Needs { care, bits } = inst.needs;
                if care != 0 && !is_in_section {
                    let agreeing = (0..).zip(&mut votes).filter(|(mode, _)| mode & care == bits);
                    for (_, votes) in agreeing {
                        *votes += 1 << (3 * block.loop_depth.min(8));
                    }
                }
            }
        }
        let home = (0..8_u8).rev().max_by_key(|&mode| votes[usize::from(mode)]).unwrap_or(0);
        lir.home = Float::from_attr(home.into());
        let mut mode = home;
        // The list is edited in place, since touching new pages is much of the time of a first compile.
        let mut live = live.into_iter();
        lir.insts.retain(|_| live.next() == Some(true));
        // Switch the mode where an instruction needs it, and back to home wherever control can leave or join.
        let mut switches = Vec::new();
        for (index, inst) in lir.insts.iter().enumerate() {
            let Needs { care, bits } = match inst.kind {
                InstKind::Jump
                | InstKind::Branch(_)
                | InstKind::Switch
                | InstKind::Return
                | InstKind::Yield { .. }
                | InstKind::BeginSection(_)
                | InstKind::EndSection(_) => Needs { care: 7, bits: home },
                _ => inst.needs,
            };
            if mode & care != bits {
                mode = home & !care | bits;
                switches.push((
                    index,
                    Inst { kind: InstKind::SetMode(Float::from_attr(mode.into())), args: 0..0, ..*inst },
                ));
            }
            // Nothing runs after a trap, and the next block starts at home.
            if matches!(inst.kind, InstKind::Trap(_)) {
                mode = home;
            }
        }
        insert_all(&mut lir.insts, switches);
    }
}

/// Puts each new instruction before the old one at its index. The indices ascend.
fn insert_all(insts: &mut Vec<Inst>, new: Vec<(usize, Inst)>) {
    let mut end = insts.len();
    // These copies only make room. Going backwards, each run of old instructions then moves up by the number of new
    // ones that go before it.
    insts.extend(new.iter().map(|(_, inst)| inst.clone()));
    for (earlier, (index, inst)) in new.into_iter().enumerate().rev() {
        for old in (index..end).rev() {
            insts[old + earlier + 1] = insts[old].clone();
        }
        insts[index + earlier] = inst;
        end = index;
    }
}
