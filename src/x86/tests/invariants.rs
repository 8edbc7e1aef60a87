//! Code that a thread runs once for a dispatch.

use std::fmt::Write;

use super::{World, agree, function, programs};
use crate::error::{Error, FaultKind};
use crate::x86::layout::MOST_SECTIONS;
use crate::x86::{Isa, build_lir};

const POINTER: &str = "%low = input.b32 [user_data]\n%pointer = pack.b64 %low, 0\n";

fn world(pointer: u32) -> World {
    World { user_data: vec![pointer], slots: vec![[0; 64]; 4], ..World::with_region(4096) }
}

#[test]
fn a_load_faults_only_in_a_wave_that_reaches_it() {
    let text = |wave: u32| {
        format!(
            "shader wave=32 x=128\n{POINTER}%wave = input.b32 [wave_index]
            %reads = eq.bool %wave, {wave}\nbranch %reads, read, end
            read:\n%got = load.b32 [global bytes=4] true, %pointer @0x10\nwrite_slot true, %got\njump end
            end:\nreturn"
        )
    };
    assert!(agree(&text(4), world(0x20)).is_ok());
    let Err(Error::Fault(fault)) = agree(&text(2), world(0x20)) else { panic!("no fault") };
    assert_eq!((fault.kind, fault.pc, fault.thread), (FaultKind::Access(0x20), 0x10, 64));
}

#[test]
fn a_load_faults_in_its_turn() {
    let text = format!(
        "{POINTER}%first = load.b32 [global bytes=4] true, 0x1000L\n%lane = input.b32 [lane_id]\n%own = pack.b64 %lane, 0
        %second = load.b32 [global bytes=1] true, %own @8\n%third = load.b32 [global bytes=4] true, %pointer @12
        %sum = add.b32 %third, %first\n%all = add.b32 %sum, %second\nwrite_slot true, %all\nreturn"
    );
    let Err(Error::Fault(fault)) = agree(&text, world(0x20)) else { panic!("no fault") };
    assert_eq!(fault.pc, 8);
}

#[test]
fn a_load_that_a_store_may_reach_is_made_each_time() {
    let text = format!(
        "{POINTER}jump again
        again:\n%old = load.b32 [global bytes=4] true, %pointer\n%new = add.b32 %old, 1\nwave_sync
        store [global bytes=4] true, 0x1000L, %new\nwave_sync\n%goes_on = ult.bool %new, 5\nbranch %goes_on, again, end
        end:\nreturn"
    );
    assert_eq!(agree(&text, world(0x1000)).unwrap().dword(0), 5);
}

#[test]
fn the_next_dispatch_sees_new_memory_and_user_data() {
    let text = format!(
        "{POINTER}%got = load.b32 [global bytes=4] true, %pointer\n%sum = add.b32 %got, %low\nwrite_slot true, %sum\nreturn"
    );
    for program in programs(&function(&text)) {
        let mut world = world(0);
        for (pointer, stored) in [(0x1000, 1), (0x1000, 2), (0x1004, 3)] {
            world.user_data[0] = pointer;
            world.regions[0].1[pointer as usize - 0x1000] = stored;
            world.run(|launch, memory, slots| program.worker().run_group(launch, [0; 3], memory, slots)).unwrap();
            assert_eq!(world.slots[0], [pointer + u32::from(stored); 64]);
        }
    }
}

#[test]
fn loads_past_the_last_section_are_ordinary_code() {
    let mut text =
        format!("shader wave=32 x=64 lds=256\n{POINTER}%lane = input.b32 [lane_id]\n%sum0 = add.b32 %lane, 0\n");
    let count = MOST_SECTIONS + 20;
    for index in 0..count {
        let next = index + 1;
        writeln!(
            text,
            "%at{index} = add.b64 %pointer, {}L\n%got{index} = load.b32 [global bytes=4] true, %at{index}
            %sum{next} = add.b32 %sum{index}, %got{index}\nstore [lds bytes=4] true, 0, %got{index}",
            4 * index
        )
        .unwrap();
    }
    writeln!(text, "write_slot true, %sum{count}\nreturn").unwrap();
    let mut world = world(0x1000);
    world.regions[0].1.iter_mut().step_by(4).for_each(|byte| *byte = 1);
    assert_eq!(agree(&text, world).unwrap().slots[1][3], count as u32 + 3);
}

#[test]
fn a_chain_of_selects_among_invariants_becomes_a_lookup() {
    // The keys repeat and leave gaps. With 31 as its mask, the index is too large for a table.
    for (mask, is_lookup) in [(3, true), (7, true), (15, true), (31, false)] {
        let mut text = format!("{POINTER}%lane = input.b32 [lane_id]\n%mixed = mul.b32 %lane, 11\n");
        writeln!(text, "%index = and.b32 %mixed, {mask}\n%chosen0 = load.b32 [global bytes=4] true, %pointer").unwrap();
        for (link, key) in (1..).zip([1, 2, 9, 3, 2, 7, 8, 15, 0]) {
            writeln!(text, "%is{link} = eq.bool %index, {key}\n%entry{link} = mul.b32 %low, {}", 3 * link).unwrap();
            writeln!(text, "%chosen{link} = select.b32 %is{link}, %entry{link}, %chosen{}", link - 1).unwrap();
        }
        text += "write_slot true, %chosen9\nreturn";
        let mut world = world(0x1000);
        world.regions[0].1.fill(0x5a);
        agree(&text, world).unwrap();
        let lir = build_lir(&function(&text), Isa::Avx2, Some(1)).unwrap();
        assert_eq!(lir.to_string().contains("vpermd"), is_lookup, "{lir}");
    }
}
