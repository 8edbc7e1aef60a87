//! A plan as text: where each descriptor comes from, and which instructions use it.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::plan::{
    CODE_ADDRESS, DescriptorKind, MERGED_ADDRESSES, PlanSlot, PlanStep, ResourcePlan, SlotPair, USER_DATA_SLOTS,
};
use super::trace::descriptor_operands;
use super::{BufferRange, Resolved};
use crate::ir::attr::{Access, Space};
use crate::ir::{Function, Op, Type};

/// How many steps of a descriptor's origin are spelled out, and how many terms in all.
const MAX_DEPTH: u32 = 8;
const MAX_TERMS: u32 = 64;

impl ResourcePlan {
    /// `function` is the one that was traced, and `instruction` gives the text for a pc.
    pub fn describe(
        &self,
        function: &Function,
        resolved: Option<&Resolved>,
        instruction: impl Fn(u32) -> String,
    ) -> String {
        let mut users = vec![BTreeSet::new(); self.descriptors.len()];
        let mut untraced = BTreeSet::new();
        let mut by_address = BTreeSet::new();
        for value in function.values() {
            let pc = function.pc(value);
            for (_, operands) in descriptor_operands(function, value) {
                let word = function.arg(value, operands.start);
                if !self.candidates(function, word).is_empty() {
                    for &descriptor in self.candidates(function, word) {
                        users[descriptor as usize].insert(pc);
                    }
                } else {
                    untraced.insert(pc);
                }
            }
            if let Ok(index) = self.pointer_loads.binary_search_by_key(&value, |load| load.load) {
                users[self.pointer_loads[index].descriptor as usize].insert(pc);
            } else if matches!(function.op(value), Op::Load | Op::Store | Op::Atomic)
                && Access::from_attr(function.attr(value)).space == Space::Global
            {
                by_address.insert(pc);
            }
        }

        let mut text = String::new();
        let mut add = |heading: &str, pcs: &BTreeSet<u32>| {
            text += heading;
            for &pc in pcs {
                let _ = writeln!(text, "  pc {pc:#x}: {}", instruction(pc));
            }
        };
        for ((index, descriptor), users) in (0..).zip(&self.descriptors).zip(&users) {
            let kind = match descriptor.kind {
                DescriptorKind::Buffer => "buffer (V#)",
                DescriptorKind::Pointer => "pointer",
                DescriptorKind::Image => "image (T#)",
                DescriptorKind::Sampler => "sampler (S#)",
            };
            let origin = Origins { plan: self, terms: 0 }.words(&descriptor.words[..descriptor.kind.words()], 0);
            let mut heading = format!("resource {index}: {kind} from {origin}\n");
            if let Some(words) = resolved.and_then(|resolved| resolved.descriptor(index)) {
                heading +=
                    &format!("  words:{}\n", words.iter().map(|word| format!(" {word:08x}")).collect::<String>());
            }
            if let Some(BufferRange { address, size, unreached }) = resolved.and_then(|it| it.buffer(index))
                && size != 0
            {
                let _ = writeln!(heading, "  range: {size} bytes at {address:#x}, reached from byte {unreached} on");
            }
            add(&heading, users);
        }
        for (heading, pcs) in [("descriptors known only at run time:\n", untraced), ("by guest address:\n", by_address)]
        {
            if !pcs.is_empty() {
                add(heading, &pcs);
            }
        }
        if text.is_empty() { "no resources\n".to_owned() } else { text }
    }
}

/// Spells slots as expressions.
struct Origins<'p> {
    plan: &'p ResourcePlan,
    terms: u32,
}

impl Origins<'_> {
    /// The step that writes a slot, and the slot's place among its results.
    fn writer(&self, slot: PlanSlot) -> Option<(PlanStep, u32)> {
        let steps = &self.plan.steps;
        let &(step, first) = steps[..steps.partition_point(|&(_, first)| first <= slot)].last()?;
        let dwords = match step {
            PlanStep::Compute { .. } => 2,
            PlanStep::Load { dwords, .. } | PlanStep::BufferLoad { dwords, .. } => dwords.into(),
        };
        (slot - first < dwords).then_some((step, slot - first))
    }

    /// Several dwords, lowest first. Neighbours that come from one place are named once.
    fn words(&mut self, slots: &[PlanSlot], depth: u32) -> String {
        let continues = |&last: &PlanSlot, &next: &PlanSlot| {
            let is_later_result = self.writer(next).is_some_and(|(_, index)| index > 0);
            next == last + 1 && ((next as usize) < USER_DATA_SLOTS || next == CODE_ADDRESS[1] || is_later_result)
        };
        let runs: Vec<_> = slots.chunk_by(continues).collect();
        let parts: Vec<_> = runs.iter().map(|run| self.run(run[0], run.len() as u32, depth)).collect();
        if let [only] = &parts[..] { only.clone() } else { format!("{{{}}}", parts.join(", ")) }
    }

    fn run(&mut self, first: PlanSlot, length: u32, depth: u32) -> String {
        self.terms += 1;
        let half = |text: String, index| {
            if length == 2 { text } else { format!("{text}.{}", if index == 0 { "lo" } else { "hi" }) }
        };
        let plus = |offset: i64| match offset {
            0 => String::new(),
            _ => format!(" {} {:#x}", if offset < 0 { '-' } else { '+' }, offset.abs()),
        };
        match self.writer(first) {
            None if (first as usize) < USER_DATA_SLOTS && length == 1 => format!("user_data[{first}]"),
            None if (first as usize) < USER_DATA_SLOTS => format!("user_data[{first}:{}]", first + length - 1),
            None if CODE_ADDRESS.contains(&first) => half("code_address".to_owned(), first - CODE_ADDRESS[0]),
            None if (MERGED_ADDRESSES..MERGED_ADDRESSES + 4).contains(&first) => {
                let index = first - MERGED_ADDRESSES;
                half(if index < 2 { "user_data_address" } else { "second_half_address" }.to_owned(), index % 2)
            }
            None => format!("{:#x}", self.plan.slots[first as usize]),
            Some(_) if depth > MAX_DEPTH || self.terms > MAX_TERMS => "…".to_owned(),
            Some((PlanStep::Load { base, offset, .. }, index)) => {
                format!("memory[{}{}]", self.words(&base, depth + 1), plus(i64::from(offset) + 4 * i64::from(index)))
            }
            Some((PlanStep::BufferLoad { descriptor, offsets, .. }, index)) => {
                let [buffer, a, b] =
                    [&descriptor[..], &offsets[..1], &offsets[1..]].map(|slots| self.words(slots, depth + 1));
                format!("buffer({buffer})[{a} + {b}{}]", plus(4 * i64::from(index)))
            }
            Some((PlanStep::Compute { op, ty, args, .. }, index)) => {
                let mut operand = |&(ty, halves): &(Type, SlotPair)| {
                    self.words(&halves[..1 + usize::from(ty == Type::B64)], depth + 1)
                };
                let operands: Vec<_> = args.iter().flatten().map(&mut operand).collect();
                let text = format!("{}({})", op.info().name, operands.join(", "));
                if ty == Type::B64 { half(text, index) } else { text }
            }
        }
    }
}
