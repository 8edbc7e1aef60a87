//! Generated code against the rules of Windows for the stack and for registers.
#![allow(unsafe_code, reason = "these tests step through machine code")]

use std::arch::asm;
use std::cell::RefCell;
use std::ops::Range;
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::EXCEPTION_SINGLE_STEP;
use windows_sys::Win32::System::Diagnostics::Debug::*;

use super::{World, function, programs};

const TRAP_FLAG: u32 = 0x100;

/// Its store and its atomic go through routines and call Rust. With user data 0 at 1, the atomic faults.
const SCATTERED: &str = "%lane = input.b32 [lane_id]
%far = input.b32 [user_data index=0]
%square = mul.b32 %lane, %lane
%spread = and.b32 %square, 60
%low = add.b32 %spread, 0x1000
%near = pack.b64 %low, 0
%other = pack.b64 %low, %far
store [global bytes=4] true, %near, %lane
%old = atomic.b32 [global bytes=4 add] true, %other, %lane, %lane
return";

/// What the handler knows and finds while one call of generated code runs.
#[derive(Default)]
struct Walk {
    code: Range<u64>,
    /// The state that the entry has to return with.
    caller: Option<[u64; 8]>,
    was_in_code: bool,
    steps: u32,
    calls_to_rust: u32,
    deepest: u64,
    /// The offsets in the code at which unwinding went wrong, or Rust was called with a misaligned stack.
    wrong: Vec<u64>,
}

thread_local! {
    static WALK: RefCell<Walk> = RefCell::default();
}

/// The instruction and the stack pointer, and the registers that the entry saves.
fn state(context: &CONTEXT) -> [u64; 8] {
    let CONTEXT { Rip, Rsp, Rbx, Rbp, R12, R13, R14, R15, .. } = *context;
    [Rip, Rsp, Rbx, Rbp, R12, R13, R14, R15]
}

/// Goes to the caller's frame, as the system does.
///
/// # Safety
/// The context is of a frame on this thread's stack.
unsafe fn unwind(context: &mut CONTEXT) {
    let (mut base, mut data, mut frame) = (0, null_mut(), 0);
    // SAFETY: as the caller says.
    unsafe {
        let function = RtlLookupFunctionEntry(context.Rip, &mut base, null_mut());
        if function.is_null() {
            context.Rip = *(context.Rsp as *const u64);
            context.Rsp += 8;
        } else {
            RtlVirtualUnwind(
                UNW_FLAG_NHANDLER,
                base,
                context.Rip,
                function,
                context,
                &mut data,
                &mut frame,
                null_mut(),
            );
        }
    }
}

impl Walk {
    /// Checks one instruction, and says whether to go on stepping.
    fn step(&mut self, context: &CONTEXT) -> bool {
        let is_in_code = self.code.contains(&context.Rip);
        let has_left_code = std::mem::replace(&mut self.was_in_code, is_in_code) && !is_in_code;
        if !is_in_code && !has_left_code {
            return true;
        }
        let caller = *self.caller.get_or_insert_with(|| {
            let mut at_entry = state(context);
            // SAFETY: this is the entry's first instruction, so the stack pointer is at its return address.
            at_entry[0] = unsafe { *(context.Rsp as *const u64) };
            at_entry[1] += 8;
            at_entry
        });
        if context.Rip == caller[0] {
            return false;
        }
        self.steps += 1;
        self.calls_to_rust += u32::from(has_left_code);
        self.deepest = self.deepest.max(caller[1] - context.Rsp);
        let mut outer = *context;
        while outer.Rsp < caller[1] {
            // SAFETY: the frame lies below the caller's, on this thread's stack.
            unsafe { unwind(&mut outer) };
        }
        if state(&outer) != caller || has_left_code && context.Rsp % 16 != 8 {
            self.wrong.push(context.Rip.wrapping_sub(self.code.start));
        }
        true
    }
}

unsafe extern "system" fn on_step(exception: *mut EXCEPTION_POINTERS) -> i32 {
    // SAFETY: the system gives a handler both records.
    let (record, context) = unsafe { (&*(*exception).ExceptionRecord, &mut *(*exception).ContextRecord) };
    if record.ExceptionCode != EXCEPTION_SINGLE_STEP {
        return EXCEPTION_CONTINUE_SEARCH;
    }
    context.EFlags &= !TRAP_FLAG;
    if WALK.with_borrow_mut(|walk| walk.step(context)) {
        context.EFlags |= TRAP_FLAG;
    }
    EXCEPTION_CONTINUE_EXECUTION
}

#[test]
fn the_stack_unwinds_from_every_instruction() {
    // SAFETY: the handler takes only the steps that this thread asks for.
    let handler = unsafe { AddVectoredExceptionHandler(1, Some(on_step)) };
    for program in programs(&function(SCATTERED)) {
        for faults in [false, true] {
            let mut worker = program.worker();
            let mut world = World { user_data: vec![0], ..World::with_region(64) };
            // This run makes the worker's buffers, so that the next steps through no allocation.
            world.run(|launch, memory, slots| worker.run_group(launch, [0; 3], memory, slots)).unwrap();
            world.user_data[0] = faults.into();
            let code = program.code.as_ptr_range();
            WALK.set(Walk { code: code.start as u64..code.end as u64, ..Walk::default() });
            let outcome = world.run(|launch, memory, slots| {
                // SAFETY: it sets only the trap flag, which the handler clears.
                unsafe { asm!("pushfq", "or dword ptr [rsp], {}", "popfq", const TRAP_FLAG) };
                worker.run_group(launch, [0; 3], memory, slots)
            });
            let walk = WALK.take();
            assert_eq!(outcome.is_err(), faults);
            assert!(walk.steps > 100 && walk.calls_to_rust > 0, "{} {}", walk.steps, walk.calls_to_rust);
            assert!(walk.wrong.is_empty(), "{:x?} in {}", walk.wrong, program.assembly());
            // Only a frame of more than a page needs stack probes.
            assert!(walk.deepest <= 96, "{}", walk.deepest);
        }
    }
    // SAFETY: it was added above.
    unsafe { RemoveVectoredExceptionHandler(handler) };
}

#[test]
fn the_registers_that_only_windows_keeps_are_kept() {
    extern "win64" fn run() {
        for program in programs(&function(SCATTERED)) {
            let mut world = World { user_data: vec![0], ..World::with_region(64) };
            world.run(|launch, memory, slots| program.worker().run_group(launch, [0; 3], memory, slots)).unwrap();
        }
    }
    let mut kept = [0_u64; 12];
    // SAFETY: the call has its shadow space on an aligned stack, and every register that changes is declared.
    unsafe {
        asm!(
            ".irp n, 6,7,8,9,10,11,12,13,14,15", r"movq xmm\n, rsi", ".endr",
            "sub rsp, 32", "call {run}", "add rsp, 32",
            ".irp n, 6,7,8,9,10,11,12,13,14,15", r"movq qword ptr [r12 + 8 * (\n - 6)], xmm\n", ".endr",
            run = sym run,
            in("r12") kept.as_mut_ptr(),
            inout("rsi") 77_u64 => kept[10],
            inout("rdi") 77_u64 => kept[11],
            clobber_abi("sysv64"),
        );
    }
    assert_eq!(kept, [77; 12]);
}
