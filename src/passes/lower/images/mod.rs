//! Lowers image ops with what the key says of their descriptors.

mod binder;
mod fetcher;
mod sections;
mod sources;
mod views;

use std::array::from_fn;

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::buffers::BufferHost;
use crate::error::Result;
use crate::ir::attr::Access;
use crate::ir::image::{Action, ImageAccess, ImageOperands};
use crate::ir::{Builder, Function, Op, Sym, Type, Value, Word};
use crate::isa::{s_sharp, t_sharp};
use crate::limits;
use crate::resources::image_key::{image_words, is_refused};
use crate::resources::key::{Key, SAMPLING_KNOWN};
use crate::resources::plan::ResourcePlan;
use crate::resources::strip_traces;
use crate::texture::{Control, ImageStorage, ImageWork, misuse};
use binder::Binder;
use sections::Sections;

/// The most pairs of an image and a sampler that one op is specialized for.
const MOST_PAIRS: usize = 8;

/// Replaces image ops with plain accesses for the CPU, as far as the key allows, or binds them for Vulkan. Gives
/// what it assumed.
pub fn images(
    function: &mut Function,
    plan: &ResourcePlan,
    key: &Key,
    host: Option<BufferHost>,
) -> Result<Vec<&'static str>> {
    let mut binder = host.map(|host| Binder::new(function, plan, key, host.reports_faults));
    // Binding makes image ops of its own. They are numbered from here on, and must not be lowered again.
    let count = function.value_count();
    let is_guest_op = |function: &Function, value: Value| function.op(value).is_image() && (value.0 as usize) < count;
    // The four results of each lowered op, for the `extract`s that follow it.
    let mut tuples: HashMap<Value, [Value; 4]> = HashMap::new();
    let mut outcome = Ok(());
    let mut sections = Sections::default();
    function.rewrite(
        |function, value| match function.op(value) {
            Op::Extract => is_guest_op(function, function.arg(value, 0)),
            _ => is_guest_op(function, value),
        },
        |site| {
            let b = site.builder;
            if site.op() == Op::Extract {
                return tuples.get(&site.arg(0).value).map(|parts| b.sym(parts[site.attr() as usize]));
            }
            let access = ImageAccess::from_attr(site.attr());
            let operands = ImageOperands::parse(access, b.b32(0), site.args().into_iter());
            let cases = cases(plan, key, access, &operands);
            let results = match &mut binder {
                // After a refusal the function only has to stay well formed.
                _ if outcome.is_err() => [b.b32(0); 4],
                Some(binder) => {
                    let pc = b.function().pc(site.value);
                    // A filter in the shader takes thousands of values.
                    outcome = limits::VALUES.check(b.function().value_count());
                    merge(&cases, operands, |case, operands| {
                        binder.bind(pc, access, operands, case.sources).unwrap_or_else(|error| {
                            outcome = Err(error);
                            [b.b32(0); 4]
                        })
                    })
                }
                None if key.has(SAMPLING_KNOWN) && cases.iter().all(|case| case.can_expand(access)) => {
                    merge(&distinct(cases), operands, |case, operands| case.expand(access, operands, &mut sections))
                }
                None => return None,
            };
            tuples.insert(site.value, results.map(|result| result.value));
            Some(results[0])
        },
    );
    outcome?;
    sections.cut(function);
    strip_traces(function);
    Ok(binder.map(|binder| binder.notes).unwrap_or_default())
}

/// What is known of a descriptor.
#[derive(Clone, Copy)]
struct KnownDescriptor<const N: usize> {
    /// Its index in the plan, if it is traced.
    descriptor: Option<u32>,
    key: Option<[u32; N]>,
}

/// One pair of descriptors that an op may be given.
struct DescriptorPair<'b> {
    sources: (KnownDescriptor<8>, KnownDescriptor<4>),
    is_chosen: Sym<'b>,
}

type DescriptorPairs<'b> = SmallVec<[DescriptorPair<'b>; 1]>;

/// Each pair of descriptors that an op may be given, with the condition that it is.
fn cases<'b>(
    plan: &ResourcePlan,
    key: &Key,
    access: ImageAccess,
    operands: &ImageOperands<Sym<'b>>,
) -> DescriptorPairs<'b> {
    let always = operands.mask.bool(true);
    let options = |word: Sym<'b>| {
        let set = if key.is_untraced() { &[] } else { plan.candidates(&word.builder.function(), word.value) };
        let condition = move |descriptor: u32| if set.len() == 1 { always } else { word.arg(1).eq(descriptor) };
        let part = |descriptor: u32| key.part(&plan.descriptors[descriptor as usize]);
        let traced = set.iter().map(|&descriptor| (Some(descriptor), part(descriptor), condition(descriptor)));
        let traced: SmallVec<[_; 1]> = traced.collect();
        if traced.is_empty() { SmallVec::from_buf([(None, None, always)]) } else { traced }
    };
    let mut images = options(operands.image[0]);
    let mut samplers = options(if access.has_sampler() { operands.sampler[0] } else { always });
    // With too many pairs, both descriptors are taken as untraced. `always` is no `traced` op, so it has no candidates.
    if images.len() * samplers.len() > MOST_PAIRS {
        images = options(always);
        samplers = options(always);
    }
    let mut cases = DescriptorPairs::new();
    for &(descriptor, part, is_image) in &images {
        let image = KnownDescriptor { descriptor, key: part.map(image_words) };
        for &(descriptor, part, is_sampler) in &samplers {
            let sampler = KnownDescriptor { descriptor, key: part.map(|part| from_fn(|index| part[index])) };
            cases.push(DescriptorPair { sources: (image, sampler), is_chosen: is_image.and(is_sampler) });
        }
    }
    cases
}

/// Leaves one pair if all have the same keys. An expansion reads the descriptors from the code, so one serves them all.
fn distinct(mut cases: DescriptorPairs<'_>) -> DescriptorPairs<'_> {
    let keys = |case: &DescriptorPair| (case.sources.0.key, case.sources.1.key);
    if cases.iter().all(|case| keys(case) == keys(&cases[0])) {
        let image = cases[0].sources.0.descriptor;
        let is_one_image = cases.iter().all(|case| case.sources.0.descriptor == image);
        cases.truncate(1);
        cases[0].sources.0.descriptor = image.filter(|_| is_one_image);
    }
    cases
}

/// Lowers each case under its own mask, and selects among the results.
fn merge<'b>(
    cases: &[DescriptorPair<'b>],
    operands: ImageOperands<Sym<'b>>,
    mut lower: impl FnMut(&DescriptorPair<'b>, ImageOperands<Sym<'b>>) -> [Sym<'b>; 4],
) -> [Sym<'b>; 4] {
    if let [only] = cases {
        return lower(only, operands);
    }
    cases.iter().fold([operands.mask.b32(0); 4], |others, case| {
        let results = lower(case, ImageOperands { mask: operands.mask.and(case.is_chosen), ..operands });
        from_fn(|index| case.is_chosen.select(results[index], others[index]))
    })
}

impl<'b> DescriptorPair<'b> {
    /// Whether the op can become plain accesses. Any other stays an image op, which the CPU runs lane by lane and which
    /// reports what is refused.
    fn can_expand(&self, access: ImageAccess) -> bool {
        let Some(image) = self.sources.0.key else { return false };
        let sampler = self.sources.1.key;
        let Some(format) = t_sharp::format(&image) else { return true };
        if access.action == Action::QueryLod {
            return true;
        }
        !is_refused(&image) && misuse(access, format).is_none() && (!access.has_sampler() || sampler.is_some())
    }

    fn expand(&self, access: ImageAccess, operands: ImageOperands<Sym<'b>>, sections: &mut Sections) -> [Sym<'b>; 4] {
        let work = ImageWork::new(access, operands, self.sources.0.key, self.sources.1.key);
        let work = work.addressed_as(self.sources.0.key.as_ref().map_or(access.dim, t_sharp::image_type));
        match self.sources.0.key.as_ref().and_then(t_sharp::format) {
            Some(_) if access.action == Action::QueryLod => work.query_lod(),
            Some(format) => {
                // The table of border colours lies outside the image.
                let reads_table = self
                    .sources
                    .1
                    .key
                    .is_some_and(|sampler| s_sharp::BORDER.get(&sampler) == s_sharp::BORDER_FROM_TABLE);
                let range = self.sources.0.descriptor.filter(|_| !reads_table);
                let builder = operands.mask.builder;
                let target = builder.function().info.target;
                work.execute(format, target, &mut ImageMemory { builder, range, sections })
            }
            None => [work.zero(); 4],
        }
    }
}

/// Guest memory, and the number of the range in it that holds the image.
struct ImageMemory<'b, 's> {
    builder: &'b Builder,
    range: Option<u32>,
    sections: &'s mut Sections,
}

impl<'b> ImageStorage<Sym<'b>> for ImageMemory<'b, '_> {
    fn control(&mut self) -> Option<&mut dyn Control<Sym<'b>>> {
        Some(self.sections)
    }

    fn load(&mut self, access: Access, mask: Sym<'b>, address: Sym<'b>) -> [Sym<'b>; 4] {
        let dwords = self.builder.load(access.in_range(self.range), mask, address);
        from_fn(|index| dwords.get(index).copied().unwrap_or(mask.b32(0)))
    }

    fn store(&mut self, access: Access, mask: Sym<'b>, address: Sym<'b>, data: [Sym<'b>; 4]) {
        self.builder.store(access.in_range(self.range), mask, address, &data[..access.dwords()]);
    }

    fn atomic(&mut self, access: Access, mask: Sym<'b>, address: Sym<'b>, c: Sym<'b>, d: Sym<'b>) -> Sym<'b> {
        let ty = if access.bytes == 8 { Type::B64 } else { Type::B32 };
        Sym::emit(Op::Atomic, ty, access.in_range(self.range).attr(), &[mask, address, c, d])
    }
}
