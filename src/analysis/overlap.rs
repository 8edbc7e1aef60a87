//! Whether two accesses can touch the same bytes from different lanes of a wave, so that their order shows.
//!
//! The answer is "yes" unless one of these shows otherwise:
//! - They go to memory that shares no bytes, by the key or by the embedder's word ([`Aliasing`]).
//! - The distance between their addresses lies in a range that misses.
//! - That distance is a lane's own: `4 × %x` in both gives another lane a distance of at least 4.

use hashbrown::{HashMap, HashSet};

use super::address::{AddressTerm, Addresses, Sum};
use super::aliasing::{ACCESSES, Aliasing, MemoryExtent, as_plain, image_operands};
use super::{Analyses, Masks, Set};
use crate::entity::Table;
use crate::ir::attr::{Access, AtomicOp, Input};
use crate::ir::image::{ImageAccess, ImageOperands};
use crate::ir::{Block, Function, Info, Op, Type, Value};

/// Past this many extents that are written, all memory counts as written.
const MAX_WRITTEN_EXTENTS: usize = 64;

/// For accesses between which no loop has been repeated.
pub const NO_LOOP: Block = Block(u32::MAX);

/// The factors of a thread's x, y and z, and of its lane.
type Strides = [u32; 4];
const LANE: usize = 3;

/// An access to memory that lanes share.
struct SharedAccess {
    op: Op,
    access: Access,
    extent: MemoryExtent,
    /// Its first byte and how many it may touch, once they are needed.
    bytes: Option<(Sum, u32)>,
}

pub struct Overlap<'f> {
    function: &'f Function,
    analyses: &'f Analyses,
    aliasing: Aliasing<'f>,
    sites: Vec<SharedAccess>,
    /// The index of each access's site, if its order can show at all.
    indices: Table<Value, Option<u32>>,
    constant_loads: Vec<Value>,
    addresses: Option<Addresses<'f>>,
    /// Whether each value is an operand. Empty if there is no atomic.
    is_read: Table<Value, bool>,
    /// In a workgroup that does not fill its last wave: its masks, and the lanes that hold a thread.
    threads: Option<(Masks, Set)>,
    /// The sorted distances between lanes: by strides, modulus, and whether only threads count.
    distances: HashMap<(Strides, u32, bool), Vec<u32>>,
}

impl<'f> Overlap<'f> {
    pub fn new(function: &'f Function, analyses: &'f Analyses, aliasing: Aliasing<'f>) -> Self {
        let accesses = function.find(ACCESSES);
        let mut all = Vec::with_capacity(accesses.len());
        for value in accesses {
            let (op, access) = as_plain(function, value);
            if !access.space.is_private() {
                all.push((value, op, access, aliasing.extent(function, value)));
            }
        }
        let written: HashSet<MemoryExtent> =
            all.iter().filter(|(_, op, ..)| *op != Op::Load).map(|&(.., extent)| extent).collect();
        let is_written = |extent| {
            written.len() > MAX_WRITTEN_EXTENTS || written.iter().any(|&other| aliasing.may_share(extent, other))
        };

        // Most loads read memory that nothing writes. Their order cannot show, so they need no site.
        let mut sites = Vec::with_capacity(all.len());
        let mut indices = function.table(None);
        let mut constant_loads = Vec::new();
        for (value, op, access, extent) in all {
            if op != Op::Load || is_written(extent) {
                indices[value] = Some(sites.len() as u32);
                sites.push(SharedAccess { op, access, extent, bytes: None });
            } else if !access.coherent {
                constant_loads.push(value);
            }
        }
        constant_loads.sort_unstable();

        let mut is_read = Table::default();
        if sites.iter().any(|site| site.op == Op::Atomic) {
            is_read = function.table(false);
            function.values().for_each(|user| {
                for &arg in function.args(user) {
                    is_read[arg] = true;
                }
            });
        }
        Self {
            function,
            analyses,
            aliasing,
            sites,
            indices,
            constant_loads,
            addresses: None,
            is_read,
            threads: None,
            distances: HashMap::new(),
        }
    }

    /// Whether the value is an access that writes, or that reads what another may write.
    pub fn can_meet_any(&self, value: Value) -> bool {
        self.indices[value].is_some()
    }

    /// Whether the order of `first` in one lane and `second` in another can show. `repeated` is the earliest loop
    /// header to which the wave may have gone back between the two.
    pub fn needs_order(&mut self, first: Value, second: Value, repeated: Block) -> bool {
        let (Some(a), Some(b)) = (self.indices[first], self.indices[second]) else { return false };
        let (a, b) = (&self.sites[a as usize], &self.sites[b as usize]);
        if (a.op, b.op) == (Op::Load, Op::Load) || !self.aliasing.may_share(a.extent, b.extent) {
            return false;
        }
        let are_atomics = (a.op, b.op) == (Op::Atomic, Op::Atomic);
        if are_atomics && !self.is_read[first] && !self.is_read[second] && commute(a.access, b.access) {
            return false;
        }
        let is_same_extent = a.extent == b.extent;
        let share_origin = a.access.space == b.access.space && (!a.access.space.is_bound() || is_same_extent);
        let only_threads = self.is_in_threads(first) && self.is_in_threads(second);
        if only_threads && self.function.info.threads() == 1 {
            return false;
        }
        if !self.function.op(first).is_image() && !self.function.op(second).is_image() {
            return !share_origin || self.bytes_meet([first, second], repeated, only_threads);
        }
        match [first, second].map(|access| image_operands(self.function, access)) {
            [Some(a), Some(b)] if is_same_extent && only_threads => {
                !self.is_own_texel([first, second], [a, b], repeated)
            }
            _ => true,
        }
    }

    fn addresses(&mut self) -> &mut Addresses<'f> {
        self.addresses.get_or_insert_with(|| {
            Addresses::new(
                self.function,
                self.analyses.uniformity(self.function),
                std::mem::take(&mut self.constant_loads),
            )
        })
    }

    /// Whether only lanes that hold a thread make the access. The others repeat the ids of threads.
    fn is_in_threads(&mut self, access: Value) -> bool {
        let function = self.function;
        if function.info.threads().is_multiple_of(function.info.wave.lanes()) {
            return true;
        }
        let (masks, threads) = self.threads.get_or_insert_with(|| {
            let masks = Masks::new(function, &self.analyses.loops(function));
            let launch_mask = masks.bools().find(|&value| function.is_launch_mask(value));
            let threads = launch_mask.map_or(Set::NONE, |mask| masks.of(mask));
            (masks, threads)
        });
        masks.sets.within(masks.of(function.arg(access, 0)), *threads)
    }

    /// Finds the bytes of an access, and gives the index of its site.
    fn locate(&mut self, access: Value) -> usize {
        let index = self.indices[access].unwrap_or_default() as usize;
        let SharedAccess { op, access: attr, ref bytes, .. } = self.sites[index];
        if bytes.is_none() {
            let address = self.function.arg(access, 1);
            let addresses = self.addresses();
            let mut sum = if attr.space.is_bound() { addresses.buffer_sum(address) } else { addresses.sum(address) };
            let mut bytes = attr.bytes;
            // An atomic ignores the address bits below its size. Through a descriptor, a dword is aligned already.
            let is_aligned = || addresses.fixed_bits(&sum) >= bytes.ilog2() && sum.offset % bytes == 0;
            if op == Op::Atomic && !(attr.range().is_some() && bytes == 4) && !is_aligned() {
                sum.offset = sum.offset.wrapping_sub(bytes - 1);
                bytes += bytes - 1;
            }
            self.sites[index].bytes = Some((sum, bytes));
        }
        index
    }

    fn bytes_meet(&mut self, accesses: [Value; 2], repeated: Block, only_threads: bool) -> bool {
        let indices = accesses.map(|access| self.locate(access));
        let [Some((a, a_bytes)), Some((b, b_bytes))] = indices.map(|index| self.sites[index].bytes.as_ref()) else {
            return true;
        };
        let Some(addresses) = &self.addresses else { return true };
        let Distance { least, spread, strides, fixed_bits } = Distance::new(self.function, addresses, [a, b], repeated);

        // The two meet if the distance from the first to the second is one of `width` numbers. Counting from the
        // lowest of them makes those the numbers below `width`.
        let width = u64::from(a_bytes + b_bytes - 1);
        let constant = b.offset.wrapping_sub(a.offset).wrapping_add(b_bytes - 1);
        let modulus = 1u64 << a.bits.min(b.bits);
        let start = u64::from(constant.wrapping_add(least)) % modulus;
        if start >= width && start.saturating_add(spread) < modulus {
            return false;
        }

        // The range does not rule a meeting out. But modulo `1 << fixed_bits` all other terms vanish, and the distance
        // is the constant plus what the strides put between two lanes. So look for a pair of lanes that hits there.
        let modulus = 1u64 << fixed_bits;
        let distances = self.distances.entry((strides, fixed_bits, only_threads)).or_insert_with(|| {
            let mut distances = lane_distances(&self.function.info, strides, only_threads);
            for distance in &mut distances {
                *distance &= (modulus - 1) as u32;
            }
            distances.sort_unstable();
            distances
        });
        let has_hit_from = |lowest: u32| {
            let lowest = u64::from(lowest) % modulus;
            let next = distances.partition_point(|&distance| u64::from(distance) < lowest);
            let nearest = distances.get(next).or(distances.first());
            nearest.is_some_and(|&distance| (u64::from(distance) + modulus - lowest) % modulus < width)
        };
        // The second access may be that of the later lane, or of the earlier.
        has_hit_from(constant.wrapping_neg()) || has_hit_from(constant.wrapping_sub(width as u32 - 1))
    }

    /// Whether both ops reach one texel of one view in each lane, and no other lane's.
    fn is_own_texel(&mut self, accesses: [Value; 2], operands: [ImageOperands<Value>; 2], repeated: Block) -> bool {
        let function = self.function;
        let [a, b] = accesses.map(|access| ImageAccess::from_attr(function.attr(access)));
        let is_traced = self.aliasing.extent(function, accesses[0]) != MemoryExtent::Anywhere;
        if !is_traced || a.has_sampler() || b.has_sampler() || a.dim != b.dim {
            return false;
        }
        // Two threads differ in their x, y or z. So they reach different texels if, for each axis that is longer than
        // 1, some coordinate varies with that id and with nothing else.
        let addresses = self.addresses();
        let mut is_followed = function.info.group_size.map(|size| size == 1);
        for index in 0..a.dim.coordinates().into() {
            let [first, second] = operands.map(|operands| addresses.sum(operands.coordinates[index]));
            let is_fixed = |term: AddressTerm| addresses.is_uniform(term) && term.latest_source < repeated;
            let mut moving = first.terms.iter().filter(|&&(term, _)| !is_fixed(term));
            if let (Some(&(term, factor)), None) = (moving.next(), moving.next())
                && let Some(axis) = id_index(function, term).filter(|&axis| axis != LANE)
            {
                is_followed[axis] |= first == second && factor < 1 << (first.bits - 10);
            }
        }
        is_followed == [true; 3]
    }
}

/// What is known of the second address less the first, without their offsets.
struct Distance {
    /// It lies between `least`, which wraps, and `spread` more.
    least: u32,
    spread: u64,
    /// In its low `fixed_bits`, it is the distance between two lanes that these strides give.
    strides: Strides,
    fixed_bits: u32,
}

impl Distance {
    fn new(function: &Function, addresses: &Addresses, [a, b]: [&Sum; 2], repeated: Block) -> Self {
        let mut this = Self { least: 0, spread: 0, strides: [0; 4], fixed_bits: a.bits.min(b.bits) };
        let only_in_b = b.terms.iter().filter(|&&(term, _)| a.factor(term) == 0);
        for &(term, _) in a.terms.iter().chain(only_in_b) {
            let first = a.factor(term);
            let second = b.factor(term);
            // A term cancels only if it has one value for both lanes, at both times.
            let is_one_value = addresses.is_uniform(term) && term.latest_source < repeated;
            let factors = if is_one_value { [second.wrapping_sub(first), 0] } else { [first.wrapping_neg(), second] };
            // A lane's number and its thread's ids are not independent, so only one of the two kinds can be a stride.
            let stride = id_index(function, term).filter(|_| first == second).filter(|&index| match index {
                LANE => this.strides == [0; 4],
                _ => this.strides[LANE] == 0,
            });
            for factor in factors.into_iter().filter(|&factor| factor != 0) {
                let [min, max] = addresses.bounds(term);
                let signed = factor as i32;
                this.least = this.least.wrapping_add(factor.wrapping_mul(if signed < 0 { max } else { min }));
                this.spread = this.spread.saturating_add(u64::from(signed.unsigned_abs()) * u64::from(max - min));
                match stride {
                    Some(index) => this.strides[index] = second,
                    None => this.fixed_bits = this.fixed_bits.min(addresses.zeros(term, factor)),
                }
            }
        }
        this
    }
}

/// Which of the `Strides` a term is the id for.
fn id_index(function: &Function, term: AddressTerm) -> Option<usize> {
    if function.op(term.value) != Op::Input || function.ty(term.value) != Type::B32 {
        return None;
    }
    match Input::from_attr(function.attr(term.value)) {
        (Input::LocalId, axis) => Some(axis as usize % 3),
        (Input::LaneId, _) => Some(LANE),
        _ => None,
    }
}

/// At least every distance that the strides put from a lane of a wave to a later one.
fn lane_distances(info: &Info, strides: Strides, only_threads: bool) -> Vec<u32> {
    let threads = if only_threads { info.threads() } else { info.waves() * info.wave.lanes() };
    let [width, height, _] = info.group_size;
    let mut distances = Vec::with_capacity(info.wave.lanes() as usize);
    for lanes in 1..info.wave.lanes().min(threads) {
        // Going `lanes` further may carry from x into y, and from y into z.
        for (carries_x, carries_y) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
            let rows = lanes / width + carries_x;
            let layers = rows / height + carries_y;
            let x = (lanes % width).wrapping_sub(carries_x * width);
            let y = (rows % height).wrapping_sub(carries_y * height);
            let is_possible = (carries_x == 0 || lanes % width != 0)
                && (carries_y == 0 || rows % height != 0)
                && layers < threads.div_ceil(width * height);
            if is_possible {
                let steps = [x, y, layers, lanes].into_iter().zip(strides);
                let distance = steps.fold(0u32, |sum, (step, stride)| sum.wrapping_add(step.wrapping_mul(stride)));
                distances.push(distance);
            }
        }
    }
    distances
}

/// Whether the order of two atomics changes nothing but their results.
fn commute(a: Access, b: Access) -> bool {
    use AtomicOp::*;
    (a.atomic, a.bytes) == (b.atomic, b.bytes)
        && matches!(a.atomic, Add | Sub | SMin | UMin | SMax | UMax | And | Or | Xor)
}
