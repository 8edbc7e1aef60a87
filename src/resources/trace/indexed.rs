//! Finds the tables that the descriptors which are still untraced come from.

use smallvec::SmallVec;

use super::{DescriptorTracer, KnownFrom, ProgramPoint, add_use, descriptor_operands, writes_memory};
use crate::ir::buffer::is_buffer_op;
use crate::ir::image::ImageAccess;
use crate::ir::{Op, Value};
use crate::resources::indexing::{IndexedLoad, LoadBase, OffsetGuess};
use crate::resources::plan::DescriptorKind;
use crate::resources::tables::{DescriptorTable, TableBase, TablePlace};

/// Further tables are never arrays.
const MOST_TABLES: usize = 64;

/// An operand whose descriptor is in a table.
struct TableUse {
    site: Value,
    position: ProgramPoint,
    operand: usize,
    table: u32,
    offset: Value,
    last_index: u32,
}

impl DescriptorTracer<'_> {
    pub(super) fn indexed_tables(&mut self, sites: &[Value]) {
        let mut places = Vec::new();
        let uses = self.table_uses(sites, &mut places);
        if uses.is_empty() {
            return;
        }
        // A store that is neither traced nor through a table may change a table. One to an image cannot, since Vulkan
        // keeps images apart.
        let function = &*self.function;
        let mut table_writes: Vec<Value> = uses.iter().map(|it| it.site).collect();
        table_writes.retain(|&site| is_buffer_op(function.op(site)) && writes_memory(function, site));
        table_writes.sort_unstable();
        let is_table_write = |site: Value| table_writes.binary_search(&site).is_ok();
        let late = ProgramPoint::after(function, is_table_write);
        let end = ProgramPoint::after(function, |site| {
            !function.op(site).is_image() && self.plan.is_untraced_write(function, site) && !is_table_write(site)
        });

        // Tables are numbered by their first use, so those that are used before the end come first.
        for TableUse { site, position, operand, table, offset, last_index } in uses {
            if position >= end {
                break;
            }
            let plan = &mut self.plan;
            if table as usize == plan.tables.len() {
                let place = places[table as usize];
                plan.tables.push(DescriptorTable::new(place, plan.key_words));
                plan.key_words += DescriptorTable::key_words(place.kind);
            }
            let known = &mut plan.tables[table as usize];
            known.last_index = known.last_index.max(last_index);
            known.is_late |= position >= late;
            if known.place.kind == DescriptorKind::Buffer {
                add_use(&mut known.buffer_uses, self.function, site);
                known.buffer_uses.written |= writes_memory(self.function, site);
            } else {
                known.uses.add(ImageAccess::from_attr(self.function.attr(site)));
            }
            let set = plan.sets.len() as u32;
            plan.sets.push(SmallVec::new());
            plan.table_sets.push((set, table));
            let traced = self.insert(site, Op::Traced, set, &[self.function.arg(site, operand), offset]);
            self.function.args_mut(site)[operand] = traced;
        }
    }

    /// The uses in the order of their sites. Each one's table is an index in `places`.
    fn table_uses(&mut self, sites: &[Value], places: &mut Vec<TablePlace>) -> Vec<TableUse> {
        let mut uses = Vec::new();
        for (index, &site) in sites.iter().enumerate() {
            // The T# comes first. Its S# has as many elements if it comes with the same index.
            let mut partner = None;
            for (kind, operands) in descriptor_operands(self.function, site) {
                let function = &*self.function;
                let position = ProgramPoint(function.block(site), index);
                let Some(load) = IndexedLoad::of(function, &function.args(site)[operands.clone()]) else { continue };
                let guess = OffsetGuess::new(function, load.offset);
                let paired = partner.and_then(|(table, other)| Some((table, guess.spacing_beside(other)?)));
                let spacing = paired.map_or(guess.spacing, |(_, spacing)| spacing);
                if (spacing.stride as usize) < 4 * kind.words() {
                    continue;
                }
                let Some(base) = self.table_base(load.base) else { continue };
                let paired = paired.map(|(table, _)| table);
                let place = TablePlace { kind, base, spacing, displacement: load.displacement, partner: paired };
                let table = places.iter().position(|&other| other == place).unwrap_or(places.len());
                if table == MOST_TABLES {
                    continue;
                }
                if table == places.len() {
                    places.push(place);
                }
                let (table, offset, last_index) = (table as u32, load.offset, guess.last_index);
                uses.push(TableUse { site, position, operand: operands.start, table, offset, last_index });
                partner = Some((table, guess));
            }
        }
        uses
    }

    /// Makes the plan find a table's base, if it can.
    fn table_base(&mut self, base: LoadBase) -> Option<TableBase> {
        let is_known = |value: Value| self.needs[value] != KnownFrom::Running;
        match base {
            LoadBase::Pointer(pointer) if is_known(pointer) => Some(TableBase::Pointer(self.locate(pointer))),
            LoadBase::Buffer(words) if words.into_iter().all(is_known) => {
                Some(TableBase::Buffer(words.map(|word| self.locate(word)[0])))
            }
            _ => None,
        }
    }
}
