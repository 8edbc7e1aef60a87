//! One thread's block of memory, and running workgroups in it.
//!
//! Its windows only ever point into the regions that its `stamp` stands for, its own LDS, and `gds`.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};

use super::callout::{Environment, serve};
use super::decoded_blocks::DecodedBlocks;
use crate::error::{Error, Fault, FaultKind, Result};
use crate::guest::launch::{Launch, Row};
use crate::guest::regions::RegionTable;
use crate::ir::attr::{Float, Round};
use crate::isa::tiling;
use crate::x86::NativeProgram;
use crate::x86::layout::{Context, HostWindow, SliceFrame, Status};
use crate::x86::slicing::ThreadAxis;

/// About how many instructions loops run before the other waves get a turn and the deadline is checked.
const BUDGET: i32 = 1 << 19;

/// Zeros that start at a cache line, and are reached only through raw pointers. They come from the heap, since a mapping
/// for each program would use up those of the process.
struct RawBytes {
    start: usize,
    length: usize,
    _owner: Vec<u8>,
}

impl RawBytes {
    fn new(length: usize) -> Result<Self> {
        // The last line is whole, so that no other thread's data shares it.
        let mut owner = bytemuck::try_zeroed_vec::<u8>(length + 128).map_err(|()| Error::Host {
            action: "allocate memory for a shader",
            cause: format!("the heap has no {length} bytes"),
        })?;
        Ok(Self { start: owner.as_mut_ptr().expose_provenance().next_multiple_of(64), length, _owner: owner })
    }

    fn as_mut_ptr(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.start)
    }
}

/// What a run of workgroups works with.
pub struct RunInputs<'t> {
    pub program: &'t NativeProgram,
    pub launch: &'t Launch<'t>,
    pub regions: &'t RegionTable,
    pub slots: &'t mut [Row],
    /// For waves of quads, the group that has the first lanes of `slots`, and the rows in each block of them.
    pub first_wave: u32,
    pub block_rows: usize,
    /// Set when another thread has failed.
    pub abandoned: &'t AtomicBool,
}

impl RunInputs<'_> {
    /// Whether the slots have every row that `count` groups from `first` on reach without a check.
    fn has_blocks_for(&self, first: u32, count: u32) -> bool {
        let waves = first.wrapping_sub(self.first_wave) as usize + count as usize;
        let blocks = (waves * self.program.slicing.info.wave.lanes() as usize).div_ceil(64);
        let fits = blocks * self.block_rows <= self.slots.len() && size_of_val(self.slots) <= i32::MAX as usize;
        self.program.block_rows == 0 || (self.program.block_rows <= self.block_rows && fits)
    }
}

pub struct ThreadMemory {
    memory: RawBytes,
    /// The offset of the first frame, and the distance to each next one.
    first_frame: usize,
    frame_stride: usize,
    /// That of the regions which were attached last.
    stamp: u64,
    gds: usize,
    /// In a group that is paused, the frames that are to run before the next barrier.
    queue: VecDeque<usize>,
    decoded: DecodedBlocks,
}

/// MXCSR with every exception masked.
fn control_word(mode: Float) -> u32 {
    let round = match mode.round {
        Round::NearestEven => 0,
        Round::Down => 1,
        Round::Up => 2,
        Round::Zero => 3,
    };
    0x1f80 | round << 13 | if mode.flush { 0x8040 } else { 0 }
}

impl ThreadMemory {
    pub fn new(program: &NativeProgram) -> Result<Self> {
        let slicing = program.slicing;
        let scratch = slicing.scratch_offset(0).unsigned_abs() as usize;
        let start = slicing.kept_offset(program.sites.len()) as usize + program.kept_bytes.next_multiple_of(64);
        // An odd number of cache lines spreads the frames over the cache's sets.
        let lines = (scratch + program.frame_bytes).div_ceil(64) + 1;
        let frame_stride = 64 * (lines | 1);
        let memory = RawBytes::new(start + frame_stride * slicing.slices as usize)?;
        let mut block = Self {
            memory,
            first_frame: start + scratch.next_multiple_of(64),
            frame_stride,
            stamp: 0,
            gds: 0,
            queue: VecDeque::new(),
            decoded: DecodedBlocks::default(),
        };
        let first_frame = block.frame_address(0);
        let context = block.context();
        context.modes = std::array::from_fn(|attr| control_word(Float::from_attr(attr as u32)));
        context.first_frame = first_frame;
        context.callout = serve as *const () as usize;
        context.tile_table = tiling::TABLE.as_ptr().expose_provenance();
        for slice in 0..slicing.slices {
            let next_in_team = block.frame_address(slice - slice % slicing.team + (slice + 1) % slicing.team);
            let frame = block.frame(slice);
            let first = slice * slicing.lanes();
            frame.next_in_team = next_in_team;
            frame.first_thread = first;
            frame.exchange = slicing.exchange_offset(slicing.id(ThreadAxis::Wave, first)) as u32;
            for (row, axis) in frame.ids.0.iter_mut().zip(ThreadAxis::ALL) {
                for (id, thread) in row.iter_mut().zip(first..first + slicing.lanes()) {
                    *id = slicing.id(axis, thread);
                }
            }
        }
        block.close_ring(program);
        Ok(block)
    }

    pub fn bytes(&self) -> usize {
        self.memory.length
    }

    fn context(&mut self) -> &mut Context {
        // SAFETY: the block starts with a context, for which any bits are valid. No generated code is running in it.
        unsafe { &mut *self.memory.as_mut_ptr().cast() }
    }

    fn frame_address(&self, slice: u32) -> usize {
        self.memory.as_mut_ptr().expose_provenance() + self.first_frame + slice as usize * self.frame_stride
    }

    fn frame(&mut self, slice: u32) -> &mut SliceFrame {
        let offset = self.first_frame + slice as usize * self.frame_stride;
        assert!(offset + size_of::<SliceFrame>() <= self.memory.length);
        // SAFETY: it is inside the block and aligned, and any bits are valid. No generated code is running in it.
        unsafe { &mut *self.memory.as_mut_ptr().add(offset).cast() }
    }

    /// Links each frame to the next, so that slices pass barriers among themselves without returning to Rust.
    fn close_ring(&mut self, program: &NativeProgram) {
        let slices = program.slicing.slices;
        for slice in 0..slices {
            self.frame(slice).next = self.frame_address((slice + 1) % slices);
        }
    }

    /// Says which memory the next runs use, and closes the windows if it is not the same as before.
    pub fn attach(&mut self, program: &NativeProgram, regions: &RegionTable, gds: usize) {
        if self.stamp != regions.stamp() || self.gds != gds {
            self.stamp = regions.stamp();
            self.gds = gds;
            let windows = program.slicing.window_offset(0) as usize;
            // SAFETY: the block was made for this program, so it has a window for each site.
            unsafe { self.memory.as_mut_ptr().add(windows).cast::<HostWindow>().write_bytes(0, program.sites.len()) };
        }
    }

    /// Says which launch the next runs belong to. The invariant code will run again, so memory may have changed too.
    pub fn begin(&mut self, launch: &Launch) {
        let context = self.context();
        context.user_data = launch.user_data;
        context.code_address = launch.code_address;
        context.merged_addresses = launch.merged_addresses();
        context.group_words = launch.group_words;
        context.grid_threads = launch.threads.unwrap_or([u32::MAX; 3]);
        context.sections_done.fill(0);
    }

    /// Runs `count` groups along x from `first` on, until a loop runs out of budget. Its group is then paused, and this
    /// gives how many have not started. Only `resume` may follow until that group has ended.
    ///
    /// # Safety
    /// The block was made for the task's program, and the task's memory is valid and was attached last.
    pub unsafe fn start(&mut self, task: &mut RunInputs, first: [u32; 3], count: u32) -> Result<Option<u32>> {
        assert!(task.has_blocks_for(first[0], count), "the rows of a wave of quads are missing");
        let context = self.context();
        context.slots = task.slots.as_mut_ptr().expose_provenance();
        context.slot_count = task.slots.len() as u32;
        context.first_wave = task.first_wave;
        context.block_bytes = (task.block_rows * size_of::<Row>()) as u32;
        context.group = first;
        context.groups_left = count;
        // SAFETY: as the caller says.
        let Some(suspended) = (unsafe { self.enter(task, 0)? }) else { return Ok(None) };

        // It may be waiting for another wave, so from now on each team returns to Rust at a barrier, and those that
        // have not reached it take turns.
        let size = task.program.slicing.team;
        let teams = task.program.slicing.slices / size;
        let leave = self.memory.as_mut_ptr().expose_provenance() + std::mem::offset_of!(Context, leave);
        for team in 1..=teams {
            self.frame(team * size - 1).next = leave;
        }
        self.queue.clear();
        for team in self.slice_of(suspended) / size + 1..teams {
            self.queue.push_back(self.frame_address(team * size));
        }
        self.queue.push_back(suspended);
        // The code is to return when the paused group ends, so the groups behind it go back to the caller.
        let context = self.context();
        let not_started = context.groups_left - 1;
        context.groups_left = 1;
        Ok(Some(not_started))
    }

    /// Runs the paused group until each team's budget has run out once. Says whether it has ended. After an error the
    /// block is of no more use.
    ///
    /// # Safety
    /// As for `start`, with the same task.
    pub unsafe fn resume(&mut self, task: &RunInputs) -> Result<bool> {
        let size = task.program.slicing.team;
        let teams = task.program.slicing.slices / size;
        let mut budgets = teams;
        while self.context().live > 0 {
            if budgets == 0 {
                return Ok(false);
            }
            let Some(frame) = self.queue.pop_front() else {
                // Every team has reached the barrier or ended, so all may go on.
                for team in 0..teams {
                    self.queue.push_back(self.frame_address(team * size));
                }
                continue;
            };
            // SAFETY: as the caller says, and this is a frame of the running group.
            if let Some(suspended) = unsafe { self.enter(task, frame)? } {
                self.queue.push_back(suspended);
                budgets -= 1;
            }
        }
        self.close_ring(task.program);
        Ok(true)
    }

    fn slice_of(&self, frame: usize) -> u32 {
        ((frame - self.frame_address(0)) / self.frame_stride) as u32
    }

    /// Continues a slice, or for 0 starts a group. Gives the frame of the slice that ran out of budget, if one did.
    ///
    /// # Safety
    /// As for `start`, and `frame` is 0 or belongs to a group that has started.
    unsafe fn enter(&mut self, task: &RunInputs, frame: usize) -> Result<Option<usize>> {
        let mut environment = Environment {
            program: task.program,
            regions: task.regions.spans(),
            gds: self.gds,
            decoded: &mut self.decoded,
            fault: None,
        };
        let context = self.memory.as_mut_ptr().cast::<Context>();
        // SAFETY: the code was generated with this signature and for this block, and the processor has its instructions
        // (`NativeProgram::block`). docs/x86.md argues that it stays inside its memory.
        let status = unsafe {
            if (*context).budget <= 0 {
                (*context).budget = BUDGET;
            }
            (*context).environment = (&raw mut environment).expose_provenance();
            let entry: extern "sysv64" fn(*mut Context, usize) -> Status =
                std::mem::transmute(&raw const task.program.code[task.program.entry]);
            entry(context, frame)
        };
        if let Some(fault) = environment.fault {
            return Err(Error::Fault(fault));
        }
        let &mut Context { pc, frame, group, .. } = self.context();
        let kind = match status {
            Status::Finished | Status::TeamDone | Status::Faulted => return Ok(None),
            Status::OutOfBudget if task.launch.should_stop() || task.abandoned.load(Ordering::Relaxed) => {
                FaultKind::Cancelled
            }
            Status::OutOfBudget => return Ok(Some(frame)),
            Status::Exception => FaultKind::Trap,
            Status::BadJump => FaultKind::Jump,
        };
        let slicing = task.program.slicing;
        let thread = self.frame(self.slice_of(frame)).first_thread;
        Err(Error::Fault(Fault::new(kind, pc, group, thread - slicing.id(ThreadAxis::Lane, thread))))
    }
}
