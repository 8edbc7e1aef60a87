//! The reference interpreter. It runs whole waves, one instruction at a time across all lanes, on one thread.

mod access;
mod image;
mod probe;
#[cfg(test)]
pub mod watch;
mod wave;

pub use probe::Probe;
#[cfg(feature = "job")]
pub use probe::{Executed, Next, Watcher};

use crate::error::{Error, Result};
use crate::ir::Function;
use crate::launch::{GDS_BYTES, Launch, Row};
use crate::limits;
use crate::memory::Memory;
use wave::{Layout, Shared, Wave};

/// Where the clock starts under `Probe::backwards`, so that both of its halves differ.
const BACKWARDS_CLOCK: u64 = 0x1234_5678_9abc;

/// Refuses a function whose values would take more memory than a host can be expected to spare.
pub fn check_size(function: &Function) -> Result<()> {
    let cells =
        Layout::new(function, function.info.wave.lanes() as usize).cells as u64 * u64::from(function.info.waves());
    limits::INTERPRETER_BYTES.check(cells * size_of::<u64>() as u64)
}

/// Runs the workgroups or waves of one dispatch or draw.
pub struct Interpreter<'f> {
    function: &'f Function,
    layout: Layout,
    waves: Vec<Wave>,
    lds: Vec<u8>,
    gds: Vec<u8>,
    clock: u64,
    probe: Probe,
}

impl<'f> Interpreter<'f> {
    pub fn new(function: &'f Function) -> Self {
        Self::in_runs_of(function, function.info.wave.lanes() as usize)
    }

    /// Runs `lanes` lanes together. Only a narrowed function may have fewer than its wave.
    pub fn in_runs_of(function: &'f Function, lanes: usize) -> Self {
        let layout = Layout::new(function, lanes);
        let firsts = (0..function.info.threads()).step_by(lanes);
        let waves = firsts.map(|first_thread| Wave::new(function, &layout, first_thread)).collect();
        let lds = vec![0; function.info.lds_bytes as usize];
        Self { function, layout, waves, lds, gds: vec![0; GDS_BYTES], clock: 0, probe: Probe::default() }
    }

    pub fn with_probe(mut self, probe: &Probe) -> Self {
        if probe.backwards {
            self.waves.reverse();
            self.clock = BACKWARDS_CLOCK;
        }
        Self { probe: probe.clone(), ..self }
    }

    /// Runs every workgroup, x fastest.
    pub fn dispatch(&mut self, launch: &Launch, groups: [u32; 3], memory: &mut Memory) -> Result<()> {
        if groups.contains(&0) {
            return Ok(());
        }
        for z in 0..groups[2] {
            for y in 0..groups[1] {
                for x in 0..groups[0] {
                    let mirrored = [groups[0] - 1 - x, groups[1] - 1 - y, groups[2] - 1 - z];
                    self.run_group(launch, if self.probe.backwards { mirrored } else { [x, y, z] }, memory, &mut [])?;
                }
            }
        }
        Ok(())
    }

    /// Runs one workgroup, or one vertex or pixel wave with its input and output `slots`.
    pub fn run_group(
        &mut self,
        launch: &Launch,
        group: [u32; 3],
        memory: &mut Memory,
        slots: &mut [Row],
    ) -> Result<()> {
        let Self { function, layout, waves, lds, gds, clock, probe } = self;
        lds.fill(0);
        waves.iter_mut().for_each(Wave::restart);
        let mut shared = Shared { function, layout, launch, group, memory, lds, gds, slots, clock, probe };
        // Each turn takes every wave to its next barrier, or lets the others run while it waits in a loop.
        while waves.iter().any(|wave| !wave.has_ended()) {
            if waves.iter().all(|wave| !wave.is_runnable()) {
                waves.iter_mut().for_each(Wave::pass_barrier);
            }
            for wave in waves.iter_mut().filter(|wave| wave.is_runnable()) {
                wave.run(&mut shared).map_err(Error::Fault)?;
            }
        }
        Ok(())
    }
}
