//! How guest lanes sit on host invocations, and the ops that can tell.
//!
//! In the narrowed form an invocation is a thread. In the exact form a subgroup is a wave, and copy `c` of invocation
//! `i` is lane `c × subgroup + i`. On a host wider than the wave, the upper invocations repeat the lower ones, but
//! take no part in votes and write no memory. Elsewhere an invocation decides a local vote for its own lanes, so ops
//! across lanes may find some invocations missing.

use rspirv::spirv::{BuiltIn, Capability, ExecutionMode, Op as Spv, Scope};
use smallvec::{SmallVec, smallvec};

use super::emitter::{SpirvEmitter, Vals};
use super::interface::ModuleInterface;
use super::value::{Val, ValKind};
use super::{Feature, Note, RuntimeWord};
use crate::analysis::lane_pattern;
use crate::error::{Error, Result};
use crate::guest::draw_sgprs::DrawParameter;
use crate::guest::target::Launching;
use crate::interface::profile::Profile;
use crate::ir::attr::Input;
use crate::ir::{Function, Info, Op, Type, Value, Word};

pub struct LaneLayout<'w> {
    /// How many lanes an invocation carries.
    pub copies: usize,
    /// The subgroup size, in the exact form.
    pub subgroup: Option<u32>,
    pub workgroup_size: [u32; 3],
    /// Whether this invocation carries lanes of its own.
    pub is_active: Val<'w>,
    /// How many invocations of a subgroup carry lanes of their own.
    span: u32,
    /// In the exact form, each copy's lane.
    ids: Vals<'w>,
}

/// The subgroup size that carries a wave best.
fn choose_subgroup(profile: &Profile, wave: u32) -> Result<u32> {
    let size = profile.subgroup_for(wave);
    if size.is_power_of_two() && (4..=128).contains(&size) {
        return Ok(size);
    }
    Err(Error::HostLacks {
        pc: None,
        what: format!("a subgroup size that is a power of two from 4 to 128: it has {size}"),
    })
}

impl<'w> LaneLayout<'w> {
    /// Chooses the form, declares the workgroup, and writes the start of `main`.
    pub fn new(interface: &ModuleInterface<'w>, info: &Info) -> Result<Self> {
        let (writer, wave) = (interface.writer, info.wave.lanes());
        let profile = &writer.profile;
        let fits = |size: [u32; 3]| {
            size.iter().zip(profile.max_workgroup_size).all(|(&size, most)| size <= most)
                && size.iter().product::<u32>() <= profile.max_invocations
        };
        let mut this = Self {
            copies: 1,
            subgroup: None,
            workgroup_size: if fits(info.group_size) { info.group_size } else { [info.threads(), 1, 1] },
            is_active: writer.bool(true),
            span: wave,
            ids: Vals::new(),
        };
        if !info.narrowed {
            this.spread_wave(interface, info, choose_subgroup(profile, wave)?);
        }
        if info.launching() == Launching::InWorkgroup {
            if !fits(this.workgroup_size) {
                let what = format!("workgroups of {} invocations", this.workgroup_size[0]);
                return Err(Error::HostLacks { pc: None, what });
            }
            if !info.narrowed && profile.subgroup_size_range.is_some() && info.waves() > profile.max_subgroups {
                return Err(Error::HostLacks { pc: None, what: format!("workgroups of {} subgroups", info.waves()) });
            }
            writer.execution_mode(ExecutionMode::LocalSize, &this.workgroup_size);
        }
        Ok(this)
    }

    /// Whether each invocation of a subgroup is one lane of its wave.
    pub fn is_one_to_one(&self) -> bool {
        self.copies == 1 && self.subgroup == Some(self.span)
    }

    fn spread_wave(&mut self, interface: &ModuleInterface<'w>, info: &Info, subgroup: u32) {
        let (writer, wave) = (interface.writer, info.wave.lanes());
        self.subgroup = Some(subgroup);
        self.span = subgroup.min(wave);
        self.copies = (wave / self.span) as usize;
        self.workgroup_size = [info.waves() * subgroup, 1, 1];
        writer.capability(Capability::GroupNonUniform);
        if writer.profile.subgroup_size_range.is_some() {
            writer.feature(Feature::SubgroupSizeControl);
            writer.feature(Feature::FullSubgroups);
        } else {
            writer.note(Note::FixedSubgroups);
        }
        if writer.profile.maximal_reconvergence {
            writer.extension("SPV_KHR_maximal_reconvergence");
            writer.execution_mode(ExecutionMode::MaximallyReconvergesKHR, &[]);
            writer.feature(Feature::MaximalReconvergence);
        } else {
            writer.note(Note::Reconvergence);
        }
        let mut invocation = interface.built_in(BuiltIn::SubgroupLocalInvocationId, ValKind::Uint);
        if subgroup > wave {
            self.is_active = invocation.ult(wave);
            invocation = invocation.remainder(wave);
        }
        self.ids = (0..self.copies as u32).map(|copy| invocation.add(copy * self.span)).collect();
    }
}

impl<'w> SpirvEmitter<'w> {
    fn local_index(&self) -> Val<'w> {
        self.interface.built_in(BuiltIn::LocalInvocationIndex, ValKind::Uint)
    }

    pub fn lane(&self, copy: usize) -> Val<'w> {
        if self.function.info.launching() != Launching::InWorkgroup {
            return self.stage_lane();
        }
        self.lanes.ids.get(copy).copied().unwrap_or_else(|| self.local_index().remainder(self.lanes.span))
    }

    fn wave_index(&self) -> Val<'w> {
        match self.function.info {
            info if info.waves() == 1 => self.writer.uint(0),
            info if info.narrowed => self.local_index().divide(info.wave.lanes()),
            _ => self.interface.built_in(BuiltIn::SubgroupId, ValKind::Uint),
        }
    }

    /// The thread's index in its workgroup.
    pub(super) fn thread(&self, copy: usize) -> Val<'w> {
        let info = &self.function.info;
        if info.narrowed {
            self.local_index()
        } else {
            self.lane(copy).add(self.wave_index().shl(info.wave.lanes().ilog2()))
        }
    }

    pub(super) fn input(&mut self, value: Value) {
        let (interface, info) = (self.interface, self.function.info);
        let (input, index) = Input::from_attr(self.function.attr(value));
        let [x, y, z] = info.group_size;
        let axis = index % 3;
        let is_full = info.narrowed || info.threads() % info.wave.lanes() == 0;
        let read = |copy| match input {
            Input::UserData => interface.runtime_word(RuntimeWord::UserData(index % 32)),
            Input::Resolved => interface.runtime_word(RuntimeWord::Resolved(index)),
            Input::CodeAddress => {
                let low = interface.runtime_word(RuntimeWord::CodeAddressLow);
                low.pack(interface.runtime_word(RuntimeWord::CodeAddressHigh))
            }
            Input::MergedAddress => interface.runtime_word(RuntimeWord::MergedAddress(index % 4)),
            Input::DrawWord => interface.runtime_word(RuntimeWord::Draw(index)),
            Input::VolumeWord => interface.runtime_word(RuntimeWord::FixedFunction(index)),
            Input::DrawParameter => self.draw_parameter(DrawParameter::ALL[index as usize % DrawParameter::ALL.len()]),
            // `prologue` and `evaluation` leave none.
            Input::GroupWord => self.writer.uint(0),
            Input::GroupId => interface.built_in(BuiltIn::WorkgroupId, ValKind::Triple).component(axis),
            Input::GridThreads => {
                let full_groups = interface.built_in(BuiltIn::NumWorkgroups, ValKind::Triple).component(axis).sub(1);
                let last_size = interface.runtime_word(RuntimeWord::LastGroupSize(axis));
                full_groups.mul(info.group_size[axis as usize]).add(last_size)
            }
            Input::WaveIndex => self.wave_index(),
            Input::LaneId => self.lane(copy),
            Input::LocalId if info.narrowed && self.lanes.workgroup_size == info.group_size => {
                interface.built_in(BuiltIn::LocalInvocationId, ValKind::Triple).component(axis)
            }
            Input::LocalId => match axis {
                0 if is_full && y * z == 1 => self.thread(copy),
                0 => self.thread(copy).remainder(x),
                1 => self.thread(copy).divide(x).remainder(y),
                _ => self.thread(copy).divide(x * y),
            },
            Input::HasThread if is_full => self.writer.bool(true),
            Input::HasThread => self.thread(copy).ult(info.threads()),
        };
        let copies: Vals = (0..self.width(value)).map(read).collect();
        self.define(value, &copies);
    }

    /// A subgroup instruction on `source`, with an optional index.
    pub(super) fn subgroup_op(&self, op: Spv, kind: ValKind, source: Val<'w>, index: Option<Val<'w>>) -> Val<'w> {
        let writer = self.writer;
        writer.capability(match op {
            Spv::GroupNonUniformAny => Capability::GroupNonUniformVote,
            Spv::GroupNonUniformShuffle => Capability::GroupNonUniformShuffle,
            Spv::GroupNonUniformQuadBroadcast | Spv::GroupNonUniformQuadSwap => Capability::GroupNonUniformQuad,
            _ => Capability::GroupNonUniformBallot,
        });
        let operands = [writer.uint(Scope::Subgroup as u32).id(), source.id(), index.map_or(0, Val::uint_id)];
        writer.op(op, kind, &operands[..2 + usize::from(index.is_some())])
    }

    /// `source` in the invocation that `op` and `index` pick.
    fn exchange(&self, op: Spv, source: Val<'w>, index: Val<'w>) -> Val<'w> {
        if source.is_constant() {
            return source;
        }
        // 64-bit scalars would need `shaderSubgroupExtendedTypes`.
        let source = if source.ty() == Type::B64 { source.cast(ValKind::Pair) } else { source };
        self.subgroup_op(op, source.kind(), source, Some(index))
    }

    /// The ops of the lane, quad and wave classes.
    pub(super) fn cross_lanes(&mut self, value: Value) {
        let function = self.function;
        let (op, attr, args) = (function.op(value), function.attr(value), function.args(value));
        let (writer, wave) = (self.writer, function.info.wave.lanes());
        let uniform = match op {
            Op::Any | Op::AnyLocal => {
                let copies = self.copies(args[0]);
                let here = copies.into_iter().fold(writer.bool(false), Val::or).and(self.lanes.is_active);
                // An invocation with no lanes of its own cannot tell when to leave a loop.
                let is_own_choice = op == Op::AnyLocal && self.lanes.is_active.is_constant();
                if is_own_choice { here } else { self.subgroup_op(Spv::GroupNonUniformAny, ValKind::Bool, here, None) }
            }
            Op::Reduce => return self.reduce(value),
            Op::ReadFirst if self.lanes.is_one_to_one() && args[0] == Function::TRUE => {
                let source = self.get(args[1], 0);
                self.subgroup_op(Spv::GroupNonUniformBroadcastFirst, source.kind(), source, None)
            }
            Op::Ballot => self.ballot(args[0], attr & 1),
            Op::ReadLane => {
                let lane = self.get(args[1], 0).remainder(wave);
                self.read_lane(args[0], lane)
            }
            Op::ReadFirst => {
                let low = self.ballot(args[0], 0);
                let first = if wave == 32 {
                    low.ctz()
                } else {
                    low.eq(0).select(self.ballot(args[0], 1).ctz().add(32), low.ctz())
                };
                self.read_lane(args[1], first.remainder(wave))
            }
            Op::Shuffle => return self.shuffle(value),
            _ => {
                return self.define_each(value, |this, copy| {
                    let operands = this.operands(value, copy);
                    smallvec![this.within_copy(op, attr, &operands, copy)]
                });
            }
        };
        self.define(value, &[uniform]);
    }

    fn within_copy(&self, op: Op, attr: u32, operands: &[Val<'w>], copy: usize) -> Val<'w> {
        let (writer, a) = (self.writer, operands[0]);
        let swap = |source, direction| self.exchange(Spv::GroupNonUniformQuadSwap, source, writer.uint(direction));
        match op {
            Op::LaneBit => {
                let lane = self.lane(copy);
                let high = if self.function.info.wave.lanes() == 64 { operands[1].bits() } else { Some(0) };
                match a.bits().zip(high).map(|(low, high)| high << 32 | low) {
                    Some(bits) if bits.is_power_of_two() => return lane.eq(bits.trailing_zeros()),
                    Some(bits) if bits.count_ones() == bits.trailing_ones() => return lane.ult(bits.count_ones()),
                    _ => {}
                }
                let half = if self.lanes.span == 64 {
                    lane.ult(32).select(a, operands[1])
                } else {
                    operands[copy * self.lanes.span as usize / 32]
                };
                half.shr(lane).bit(0)
            }
            Op::WriteLane => {
                let target = operands[2].remainder(self.function.info.wave.lanes());
                if target.bits().is_some_and(|lane| lane / u64::from(self.lanes.span) != copy as u64) {
                    return a;
                }
                self.lane(copy).eq(target).select(operands[1], a)
            }
            Op::QuadAny => {
                let row = a.or(swap(a, 0));
                row.or(swap(row, 1))
            }
            _ => {
                let sources = [0, 1, 2, 3].map(|lane| attr >> (2 * lane) & 3);
                let is_flip = (0..4).all(|lane| sources[lane as usize] == lane ^ sources[0]);
                let broadcast = |lane| self.exchange(Spv::GroupNonUniformQuadBroadcast, a, writer.uint(lane));
                match sources[0] {
                    0 if is_flip => a,
                    flip if is_flip => swap(a, flip - 1),
                    first if sources == [first; 4] => broadcast(first),
                    first => {
                        // In a pixel shader only quad instructions are sure to reach helper lanes.
                        let own = self.lane(0);
                        let source = writer.uint(attr).shr(own.and(3).shl(1)).and(3);
                        let others = (0..4).filter(|lane| *lane != first && sources.contains(lane));
                        others.fold(broadcast(first), |rest, lane| source.eq(lane).select(broadcast(lane), rest))
                    }
                }
            }
        }
    }

    /// The bits of 32 lanes.
    fn ballot(&mut self, mask: Value, half: u32) -> Val<'w> {
        let span = self.lanes.span;
        let mut bits = self.writer.uint(0);
        for first in (32 * half..self.function.info.wave.lanes().min(32 * half + 32)).step_by(span as usize) {
            let source = self.get(mask, (first / span) as usize);
            let ballot = self.subgroup_op(Spv::GroupNonUniformBallot, ValKind::Quad, source, None);
            bits = ballot.component(first % span / 32).shl(first % 32).or(bits);
        }
        bits
    }

    /// `source` in a uniform lane that is below the wave size.
    fn read_lane(&mut self, source: Value, lane: Val<'w>) -> Val<'w> {
        let copies = self.copies(source);
        let span = self.lanes.span;
        let mut chosen = copies[0];
        if copies.len() > 1 {
            let wanted = lane.divide(span);
            chosen = (1..).zip(&copies[1..]).fold(chosen, |rest, (copy, &val)| wanted.eq(copy).select(val, rest));
        }
        let invocation = if self.lanes.copies > 1 { lane.remainder(span) } else { lane };
        // A broadcast from an invocation that is not a constant would need `subgroupBroadcastDynamicId`.
        let op = if invocation.is_constant() { Spv::GroupNonUniformBroadcast } else { Spv::GroupNonUniformShuffle };
        self.exchange(op, chosen, invocation)
    }

    fn shuffle(&mut self, value: Value) {
        let function = self.function;
        let (span, wave) = (self.lanes.span, function.info.wave.lanes());
        let sources = self.copies(function.arg(value, 0));
        let index = function.arg(value, 1);
        // Each copy that may be read costs a host shuffle, and a pattern that is known now rules some out.
        let pattern = if sources.len() > 1 { lane_pattern(function, index, wave) } else { None };
        self.define_each(value, |this, copy| {
            let is_read = |source: &u32| {
                let lanes = pattern.as_ref().map(|lanes| &lanes[copy * span as usize..][..span as usize]);
                lanes.is_none_or(|lanes| lanes.iter().any(|&lane| lane as u32 % wave / span == *source))
            };
            let needed: SmallVec<[u32; 8]> = (0..sources.len() as u32).filter(is_read).collect();
            let lane = this.get(index, copy);
            let invocation = lane.remainder(span);
            let fetch = |source: u32| this.exchange(Spv::GroupNonUniformShuffle, sources[source as usize], invocation);
            let mut result = fetch(needed[0]);
            if needed.len() > 1 {
                let start = lane.and(wave - span);
                result = needed[1..]
                    .iter()
                    .fold(result, |rest, &source| start.eq(source * span).select(fetch(source), rest));
            }
            smallvec![result]
        });
    }
}
