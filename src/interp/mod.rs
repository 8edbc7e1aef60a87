//! The reference interpreter. It runs whole waves, one instruction at a time across all lanes, on one thread.

mod cells;
mod probe;
#[cfg(test)]
pub mod watch;
mod wave;

pub use probe::Probe;
#[cfg(feature = "job")]
pub use probe::{Executed, Next, Watcher};

use crate::analysis::may_wait;
use crate::error::{Error, Result};
use crate::guest::launch::{Launch, Row};
use crate::guest::memory::Memory;
use crate::guest::residents::{Workgroups, run_workgroups};
use crate::guest::target::Launching;
use crate::ir::Function;
use crate::limits;
use cells::CellLayout;
use wave::{Shared, Wave};

/// Where the clock starts under `Probe::backwards`, so that both of its halves differ.
const BACKWARDS_CLOCK: u64 = 0x1234_5678_9abc;

/// How often a workgroup's waves use up their turns before other workgroups may start.
const TURNS: u32 = 16;

/// Refuses a function whose values would take more memory than a host can be expected to spare.
pub fn check_size(function: &Function) -> Result<()> {
    let cells =
        CellLayout::new(function, function.info.wave.lanes() as usize).cells as u64 * u64::from(function.info.waves());
    limits::INTERPRETER_BYTES.check(cells * size_of::<u64>() as u64)
}

/// Runs the workgroups or waves of one dispatch or draw.
pub struct Interpreter<'f> {
    function: &'f Function,
    layout: CellLayout,
    /// The state of workgroups that have ended, to use again.
    spare: Vec<RunningGroup>,
    clock: u64,
    probe: Probe,
}

/// A workgroup that has started.
struct RunningGroup {
    id: [u32; 3],
    waves: Vec<Wave>,
    lds: Vec<u8>,
    has_reconvened: bool,
}

impl<'f> Interpreter<'f> {
    pub fn new(function: &'f Function) -> Self {
        let info = &function.info;
        let lanes = match info.launching() {
            _ if info.per_thread => 1,
            Launching::InWorkgroup => info.wave.lanes(),
            // A debugger may shorten the wave to the one vertex or quad that Vulkan promises.
            Launching::Alone | Launching::InQuads => info.wave.lanes().min(info.threads()),
        };
        Self::in_runs_of(function, lanes as usize)
    }

    /// Runs `lanes` lanes together. Only a narrowed function may have fewer than its wave.
    pub fn in_runs_of(function: &'f Function, lanes: usize) -> Self {
        Self {
            function,
            layout: CellLayout::new(function, lanes),
            spare: Vec::new(),
            clock: 0,
            probe: Probe::default(),
        }
    }

    pub fn with_probe(self, probe: &Probe) -> Self {
        Self { probe: probe.clone(), clock: if probe.backwards { BACKWARDS_CLOCK } else { 0 }, ..self }
    }

    /// Runs every workgroup, x fastest.
    pub fn dispatch(&mut self, launch: &Launch, groups: [u32; 3], memory: &mut Memory) -> Result<()> {
        if groups.contains(&0) {
            return Ok(());
        }
        let [width, height, depth] = groups;
        let backwards = self.probe.backwards;
        let ids = (0..depth).flat_map(|z| (0..height).flat_map(move |y| (0..width).map(move |x| [x, y, z])));
        let ids =
            ids.map(|[x, y, z]| if backwards { [width - 1 - x, height - 1 - y, depth - 1 - z] } else { [x, y, z] });
        let chosen = self.probe.groups.clone();
        let ids = ids.filter(move |id| chosen.as_ref().is_none_or(|chosen| chosen.contains(id)));
        let info = &self.function.info;
        let private_bytes = (info.scratch_bytes + info.register_bytes) as usize * info.wave.lanes() as usize;
        let bytes = info.lds_bytes as usize + info.waves() as usize * (8 * self.layout.cells + private_bytes);
        let may_wait = may_wait(self.function);
        run_workgroups(&mut PendingGroups { interpreter: self, launch, memory, ids }, may_wait, bytes)
    }

    /// Runs one workgroup, or one vertex or pixel wave with its input and output `slots`.
    pub fn run_group(&mut self, launch: &Launch, id: [u32; 3], memory: &mut Memory, slots: &mut [Row]) -> Result<()> {
        let mut running = Some(self.new_group(id));
        while let Some(group) = running {
            running = self.take_turn(group, launch, memory, slots)?;
        }
        Ok(())
    }

    fn new_group(&mut self, id: [u32; 3]) -> RunningGroup {
        let function = self.function;
        let layout = &self.layout;
        let mut group = self.spare.pop().unwrap_or_else(|| {
            let firsts = (0..function.info.threads()).step_by(layout.lanes);
            let mut waves: Vec<Wave> = firsts.map(|first_thread| Wave::new(function, layout, first_thread)).collect();
            if self.probe.backwards {
                waves.reverse();
            }
            RunningGroup { id, waves, lds: vec![0; function.info.lds_bytes as usize], has_reconvened: false }
        });
        group.id = id;
        group.has_reconvened = false;
        group.lds.fill(0);
        for wave in &mut group.waves {
            wave.restart();
        }
        group
    }

    /// Runs a workgroup for a while, and gives it back unless it has ended.
    fn take_turn(
        &mut self,
        mut group: RunningGroup,
        launch: &Launch,
        memory: &mut Memory,
        slots: &mut [Row],
    ) -> Result<Option<RunningGroup>> {
        let Self { function, layout, clock, probe, .. } = self;
        let RunningGroup { id, waves, lds, has_reconvened } = &mut group;
        let pause_at = *clock + u64::from(TURNS) * wave::TURN * waves.len() as u64;
        let mut shared = Shared { function, layout, launch, group: *id, memory, lds, slots, clock, probe };
        // Each round takes every wave to its next barrier, or lets the others run while it waits in a loop.
        while waves.iter().any(|wave| !wave.has_ended()) {
            if *shared.clock > pause_at {
                return Ok(Some(group));
            }
            if waves.iter().all(|wave| !wave.is_runnable()) {
                // All waves that have not ended are at a barrier. If that is a `reconvene`, its result says whether any
                // of them is busy, and is true the first time in any case.
                let is_any_busy = !*has_reconvened || waves.iter().any(|wave| wave.is_busy(function, layout));
                for wave in waves.iter_mut() {
                    *has_reconvened |= wave.answer_reconvene(function, layout, is_any_busy);
                    wave.pass_barrier();
                }
            }
            for wave in waves.iter_mut().filter(|wave| wave.is_runnable()) {
                wave.run(&mut shared).map_err(Error::Fault)?;
            }
        }
        self.spare.push(group);
        Ok(None)
    }
}

/// A dispatch under way, with the ids of the workgroups that have yet to start.
struct PendingGroups<'d, 'f, 'm, Ids> {
    interpreter: &'d mut Interpreter<'f>,
    launch: &'d Launch<'d>,
    memory: &'d mut Memory<'m>,
    ids: Ids,
}

impl<Ids: Iterator<Item = [u32; 3]>> Workgroups for PendingGroups<'_, '_, '_, Ids> {
    type Paused = RunningGroup;

    fn start(&mut self) -> Result<Option<RunningGroup>> {
        while let Some(id) = self.ids.next() {
            let group = self.interpreter.new_group(id);
            if let Some(paused) = self.resume(group)? {
                return Ok(Some(paused));
            }
        }
        Ok(None)
    }

    fn resume(&mut self, group: RunningGroup) -> Result<Option<RunningGroup>> {
        self.interpreter.take_turn(group, self.launch, self.memory, &mut [])
    }
}
