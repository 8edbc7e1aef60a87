//! Tells Windows how to unwind generated code, so that debuggers, profilers and the host's exception handlers can walk
//! the stack through it. The tables have the format of Microsoft's "x64 exception handling".

use iced_x86::Register;
use windows_sys::Win32::System::Diagnostics::Debug::{RtlAddFunctionTable, RtlDeleteFunctionTable};

use super::code_pages::CodePages;
use crate::error::{Error, Result};
use crate::x86::emit::{CALLEE_SAVED, StackFrame, StackFrames};

const VERSION: u8 = 1;
const PUSH_NONVOL: u8 = 0;
const SET_FPREG: u8 = 3;

/// An `UNWIND_INFO`. Each of its codes has the offset behind its instruction, and the last instruction comes first.
fn unwind_info(frame: StackFrame) -> Vec<u8> {
    let mut codes = Vec::new();
    let mut prolog_bytes = 0;
    let mut frame_register = 0;
    if let StackFrame::Aligned = frame {
        // `mov r12, rsp`
        prolog_bytes = 3;
        frame_register = 12;
        codes.push([prolog_bytes, SET_FPREG]);
    } else {
        for register in CALLEE_SAVED.map(|register| register as u8 - Register::RAX as u8) {
            if let StackFrame::Entry = frame {
                // The upper eight registers need a prefix.
                prolog_bytes += if register < 8 { 1 } else { 2 };
            }
            codes.insert(0, [prolog_bytes, register << 4 | PUSH_NONVOL]);
        }
    }
    let mut info = vec![VERSION, prolog_bytes, codes.len() as u8, frame_register];
    info.extend(codes.into_iter().flatten());
    info.resize(info.len().next_multiple_of(4), 0);
    info
}

/// Code pages that end in their unwind tables, which are registered for as long as the pages live.
pub struct UnwindableCode {
    pages: CodePages,
    code_bytes: usize,
    table_offset: usize,
}

impl UnwindableCode {
    pub fn new(mut bytes: Vec<u8>, frames: &StackFrames) -> Result<Self> {
        let code_bytes = bytes.len();
        bytes.resize(code_bytes.next_multiple_of(4), 0);
        // A `RUNTIME_FUNCTION` is three offsets: its start, its end and its `UNWIND_INFO`.
        let mut table = Vec::new();
        for (code, frame) in frames {
            table.extend([code.start, code.end, bytes.len() as u32]);
            bytes.extend(unwind_info(*frame));
        }
        let table_offset = bytes.len();
        bytes.extend_from_slice(bytemuck::cast_slice(&table));
        let pages = CodePages::new(&bytes)?;
        let base = pages.as_ptr().expose_provenance() as u64;
        // SAFETY: the table is aligned, describes this code, and stays in place until `drop` has removed it.
        if !unsafe { RtlAddFunctionTable(pages[table_offset..].as_ptr().cast(), frames.len() as u32, base) } {
            return Err(Error::Host { action: "register unwind tables", cause: "there is not enough memory".into() });
        }
        Ok(Self { pages, code_bytes, table_offset })
    }
}

impl std::ops::Deref for UnwindableCode {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.pages[..self.code_bytes]
    }
}

impl Drop for UnwindableCode {
    fn drop(&mut self) {
        // SAFETY: `new` has added this table, and its pages are freed only after this.
        unsafe { RtlDeleteFunctionTable(self.pages[self.table_offset..].as_ptr().cast()) };
    }
}
