//! Every size, space and form of address, in and around the edges of memory.

use std::fmt::Write;

use fastrand::Rng;

use super::{World, agree, compare};
use crate::error::{Error, FaultKind};
use crate::ir::attr::{AtomicOp, BlockFormat};

/// Two adjacent regions across a multiple of 2^32, a read-only one after them, and one far away.
const START: u64 = 0x1_ffff_f000;
const REGIONS: [(u64, usize, bool); 4] =
    [(START, 0x2002, true), (START + 0x2002, 0x7fe, true), (START + 0x2800, 0x800, false), (64, 64, true)];

/// Defines `%index` from user data 2, and `%mask`.
fn index_and_mask(text: &mut String, rng: &mut Rng, bytes: u32) {
    *text += "%first = input.b32 [user_data index=2]\n%lane = input.b32 [lane_id]\n%noise = read_slot.b32\n";
    let stride = [0, 1, 1, bytes, bytes, 4, 16, 20, u32::MAX][rng.usize(..9)];
    writeln!(text, "%step = mul.b32 %lane, {stride}\n%small = and.b32 %first, 60").unwrap();
    *text += [
        "%index = add.b32 %first, %step\n",
        "%index = add.b32 %small, %step\n",
        "%sum = add.b32 %first, %step\n%index = smax.b32 %sum, 0x80000000\n",
        "%spread = and.b32 %noise, 63\n%index = add.b32 %first, %spread\n",
    ][rng.usize(..4)];
    *text += [
        "%mask = eq.bool 0, 0\n",
        "%mask = ult.bool %lane, 64\n",
        "%mask = ult.bool %lane, 21\n",
        "%mask = slt.bool %noise, 0\n",
        "%mask = ult.bool %first, 100\n",
    ][rng.usize(..5)];
}

/// A load whose dwords go to slots, a store, or an atomic.
fn access(text: &mut String, rng: &mut Rng, space: &str, bytes: u32) {
    let dwords = bytes.div_ceil(4);
    for slot in 1..5 {
        writeln!(text, "%data{slot} = read_slot.b32 [index={slot}]").unwrap();
    }
    let kind = rng.u8(..3);
    let attr = format!("{space} bytes={bytes}");
    if kind == 0 && matches!(bytes, 4 | 8) {
        // The float atomics would show the payloads of NaNs, which both sides compute alike.
        let name = AtomicOp::NAMES[rng.usize(1..AtomicOp::NAMES.len())];
        *text += "%c = pack.b64 %data1, %data2\n%d = pack.b64 %data3, %data4\n";
        match bytes {
            4 => writeln!(text, "%old = atomic.b32 [{attr} {name}] %mask, %address, %data1, %data2"),
            _ => writeln!(text, "%both = atomic.b64 [{attr} {name}] %mask, %address, %c, %d\n%old = hi.b32 %both"),
        }
        .unwrap();
        *text += ["write_slot true, %old\n", ""][usize::from(rng.u8(..3) == 0)];
    } else if kind == 1 {
        let data: String = (1..=dwords).map(|slot| format!(", %data{slot}")).collect();
        writeln!(text, "store [{attr}] %mask, %address{data}").unwrap();
    } else if bytes <= 4 {
        writeln!(text, "%got = load.b32 [{attr}] %mask, %address\nwrite_slot true, %got").unwrap();
    } else {
        writeln!(text, "%got = load.tuple [{attr}] %mask, %address").unwrap();
        for dword in 0..dwords {
            writeln!(
                text,
                "%got{dword} = extract.b32 [index={dword}] %got\nwrite_slot [index={dword}] true, %got{dword}"
            )
            .unwrap();
        }
    }
}

fn world(rng: &mut Rng, base: u64, first: u32) -> World {
    let region =
        |(address, bytes, writable)| (address, std::iter::repeat_with(|| rng.u8(..)).take(bytes).collect(), writable);
    let regions = REGIONS.map(region).into();
    let slots = (0..6).map(|_| std::array::from_fn(|_| rng.u32(..))).collect();
    World { user_data: vec![base as u32, (base >> 32) as u32, first], slots, regions }
}

#[test]
fn global_accesses_agree() {
    let mut rng = Rng::with_seed(3);
    let mut faults = [0; 2];
    for _ in 0..900 {
        let bytes = [1, 2, 4, 4, 8, 12, 16][rng.usize(..7)];
        let shift = [0, 0, 0, 2, 4, 5][rng.usize(..6)];
        let signed = rng.bool();
        // The lanes of quads are not expected to lie side by side.
        let mut text = String::from(["", "", "shader pixel\n"][rng.usize(..3)]);
        text += "%low = input.b32 [user_data]\n%high = input.b32 [user_data index=1]\n";
        index_and_mask(&mut text, &mut rng, bytes);
        writeln!(text, "%sign = {}.b32 %index, 31\n%wide = pack.b64 %index, %sign", if signed { "sar" } else { "shr" })
            .unwrap();
        text = if signed { text } else { text.replace("%index, %sign", "%index, 0") };
        writeln!(
            text,
            "%base = pack.b64 %low, %high\n%offset = shl.b64 %wide, {shift}\n%near = add.b64 %base, %offset"
        )
        .unwrap();
        text += ["%address = add.b64 %near, 12L\n", "%address = sub.b64 %near, -12L\n"][usize::from(rng.u8(..4) == 0)];
        access(&mut text, &mut rng, "global", bytes);
        let mut case = |_| {
            let first = [0, 8, 0x7fff_fff8, 0xffff_fff8, 0x9000_0000][rng.usize(..5)];
            let target =
                START + [0, 0x100, 0xfc0, 0x1f80, 0x2700, 0x2f00][rng.usize(..6)] + [0, 0, 0, 1, 0xc0][rng.usize(..5)];
            let extended = if signed { i64::from(first as i32) as u64 } else { first.into() };
            world(&mut rng, target.wrapping_sub(12).wrapping_sub(extended << shift), first)
        };
        let worlds: Vec<World> = (0..8).map(&mut case).collect();
        for outcome in compare(&(text + "return"), &worlds, World::eq) {
            faults[usize::from(outcome.is_err())] += 1;
        }
    }
    assert!(faults.iter().all(|&count| count > 1000), "{faults:?}");
}

#[test]
fn on_chip_accesses_agree() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..600 {
        let bytes = [1, 2, 4, 4, 8, 12, 16][rng.usize(..7)];
        let space = ["lds", "gds", "scratch"][rng.usize(..3)];
        let mut text = String::from("shader lds=512 scratch=32\n%five = read_slot.b32 [index=5]\n");
        index_and_mask(&mut text, &mut rng, bytes);
        let step = if space == "scratch" { 0 } else { 4 };
        writeln!(text, "%own = mul.b32 %lane, {step}").unwrap();
        let rows: &[u32] = if space == "scratch" { &[0, 4, 8, 12, 16, 20, 24, 28] } else { &[0, 256] };
        for row in rows {
            writeln!(text, "%at{row} = add.b32 %own, {row}\n%fill{row} = add.b32 %five, {row}").unwrap();
            writeln!(text, "store [{space} bytes=4] true, %at{row}, %fill{row}").unwrap();
        }
        text += "wave_sync\n%address = add.b32 %index, 0\n";
        access(&mut text, &mut rng, space, bytes);
        text += "wave_sync\n";
        for (slot, row) in (6..).zip(rows) {
            writeln!(
                text,
                "%end{row} = load.b32 [{space} bytes=4] true, %at{row}\nwrite_slot [index={slot}] true, %end{row}"
            )
            .unwrap();
        }
        let mut worlds = [0, 3, 4, 28, 30, 260, 500, 0xfff0, 0xffff_fff8].map(|first| world(&mut rng, 0, first));
        for world in &mut worlds {
            world.slots.resize(14, [0; 64]);
        }
        compare(&(text + "return"), &worlds, World::eq);
    }
}

#[test]
fn lds_atomics_with_no_branch_agree() {
    let mut rng = Rng::with_seed(5);
    for name in ["add", "sub", "and", "or", "xor"].repeat(12) {
        let mut text = String::from("shader lds=256\n%data = read_slot.b32 [index=1]\n");
        index_and_mask(&mut text, &mut rng, 4);
        text += "%own = shl.b32 %lane, 2\nstore [lds bytes=4] true, %own, %noise\nwave_sync\n";
        let operand = ["%data", "77"][rng.usize(..2)];
        let is_read = rng.bool();
        writeln!(text, "%old = atomic.b32 [lds bytes=4 {name}] %mask, %index, {operand}, 0").unwrap();
        text += if is_read { "write_slot [index=1] true, %old\n" } else { "" };
        text += "wave_sync\n%end = load.b32 [lds bytes=4] true, %own\nwrite_slot true, %end\nreturn";
        compare(&text, &[0, 3, 200, 0xffff_fff8].map(|first| world(&mut rng, 0, first)), World::eq);
    }
}

#[test]
fn copies_of_rows_agree() {
    let mut rng = Rng::with_seed(6);
    for (from, to, mask) in [(16, 16, "true"), (16, 16, "%some"), (16, 32, "%some"), (48, 16, "true"), (32, 48, "true")]
    {
        let mut text = String::from("%lane = input.b32 [lane_id]\n%some = ult.bool %lane, 37\n");
        for (name, pitch, start) in [("from", from, START), ("to", to, START + 0x1000)] {
            writeln!(text, "%{name}32 = mul.b32 %lane, {pitch}\n%{name}64 = pack.b64 %{name}32, 0").unwrap();
            writeln!(text, "%{name} = add.b64 %{name}64, {start:#x}L").unwrap();
        }
        writeln!(text, "%row = load.tuple [global bytes=16] {mask}, %from").unwrap();
        for dword in 0..4 {
            writeln!(text, "%d{dword} = extract.b32 [index={dword}] %row").unwrap();
        }
        writeln!(text, "store [global bytes=16] {mask}, %to, %d0, %d1, %d2, %d3\nreturn").unwrap();
        assert!(compare(&text, &[world(&mut rng, 0, 0)], World::eq)[0].is_ok());
    }
}

#[test]
fn texels_of_compressed_blocks_agree() {
    let mut rng = Rng::with_seed(7);
    for format in BlockFormat::NAMES {
        let mut text: String = (0..5).map(|slot| format!("%w{slot} = read_slot.b32 [index={slot}]\n")).collect();
        writeln!(text, "%texel = block_texel.tuple [{format}] %w0, %w1, %w2, %w3, %w4").unwrap();
        for dword in 0..3 {
            writeln!(
                text,
                "%d{dword} = extract.b32 [index={dword}] %texel\nwrite_slot [index={dword}] true, %d{dword}"
            )
            .unwrap();
        }
        // There are more blocks than a thread keeps, and lanes share them in runs of any length.
        let worlds = Vec::from_iter((0..40).map(|_| {
            let mut world = world(&mut rng, 0, 0);
            for lane in (1..64).filter(|_| rng.bool()) {
                world.slots[..4].iter_mut().for_each(|row| row[lane] = row[lane - 1]);
            }
            world
        }));
        assert!(compare(&(text + "return"), &worlds, World::eq).iter().all(Result::is_ok));
    }
}

#[test]
fn a_fault_names_its_pc_thread_and_address() {
    let text = "shader wave=32 x=96
        %x = input.b32 [local_id]
        %wide = pack.b64 %x, 0
        %offset = shl.b64 %wide, 2
        %address = add.b64 %offset, 0x1000L
        store [global bytes=4] true, %address, %x @0x28
        return";
    let Err(Error::Fault(fault)) = agree(text, World::with_region(4 * 75 + 2)) else { panic!("no fault") };
    assert_eq!((fault.kind, fault.pc, fault.thread), (FaultKind::Access(0x1000 + 4 * 75 + 2), 0x28, 75));
}

#[test]
fn loads_that_sink_keep_their_order_and_stay_before_stores() {
    let text = "%a = load.b32 [global bytes=4] true, 0x10L @4\n%b = load.b32 [global bytes=4] true, 0x20L @8
        %c = add.b32 %b, 1\n%d = add.b32 %c, %a\nwrite_slot true, %d\nreturn";
    let Err(Error::Fault(fault)) = agree(text, World::default()) else { panic!("no fault") };
    assert_eq!(fault.pc, 4);

    let text = "shader x=1\n%old = load.b32 [global bytes=4] true, 0x1000L\nstore [global bytes=4] true, 0x1000L, 5
        %sum = add.b32 %old, 1\nwrite_slot true, %sum\nreturn";
    let world = World { slots: vec![[0; 64]], ..World::with_region(4) };
    let first_lane = |a: &World, b: &World| a.slots[0][0] == b.slots[0][0];
    assert_eq!(compare(text, &[world], first_lane).remove(0).unwrap().slots[0][0], 1);
}

#[test]
fn missing_slots_read_zero_and_drop_writes() {
    let text = "write_slot [index=1] true, 7\n%a = read_slot.b32 [index=1]\nwrite_slot true, %a\nreturn";
    assert_eq!(agree(text, World { slots: vec![[9; 64]], ..World::default() }).unwrap().slots, [[0; 64]]);
}
