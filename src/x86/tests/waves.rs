//! Wave ops, barriers, loops and dispatch.

use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::{World, agree, compare, function, programs};
use crate::error::{Error, FaultKind};
use crate::guest::launch::Launch;
use crate::guest::memory::Memory;

/// Defines `%x`, and `%own`, the address of its dword in the region.
const OWN_DWORD: &str =
    "%x = input.b32 [local_id]\n%wide = pack.b64 %x, 0\n%offset = shl.b64 %wide, 2\n%own = add.b64 %offset, 0x1000L";

#[test]
fn lane_ops_agree() {
    let mut rng = Rng::with_seed(5);
    let bodies = [
        "%r = ballot.b32 %m",
        "%r = ballot.b32 [index=1] %m",
        "%n = any.bool %m\n%r = select.b32 %n, %a, %b",
        "%r = read_lane.b32 %a, %u",
        "%r = read_lane.b32 %a, 35",
        "%r = read_first.b32 %m, %b",
        "%r = shuffle.b32 %a, %b",
        "%l = input.b32 [lane_id]\n%p = xor.b32 %l, 15\n%r = shuffle.b32 %a, %p",
        "%l = input.b32 [lane_id]\n%p = add.b32 %l, 0xfffffffd\n%r = shuffle.b32 %a, %p",
        "%l = input.b32 [lane_id]\n%k = shr.b32 %l, 4\n%p = xor.b32 %l, %k\n%r = shuffle.b32 %a, %p",
        "%n = shuffle.bool %m, %b\n%r = select.b32 %n, %a, %b",
        "%d = pack.b64 %a, %b\n%s = shuffle.b64 %d, %a\n%t = quad_shuffle.b64 [index=0x1e] %s\n%r = hi.b32 %t",
        "%n = quad_any.bool %m\n%r = select.b32 %n, %a, %b",
        "%n = lane_bit.bool %u, 0x12345678\n%r = select.b32 %n, %a, %b",
        "%n = lane_bit.bool %a, %b\n%r = select.b32 %n, %a, %b",
        "%r = write_lane.b32 %a, 5, %u",
        "%t = clock.b64\n%l = lo.b32 %t\n%f = read_lane.b32 %l, 0\n%r = sub.b32 %l, %f",
    ];
    for (body, wave) in bodies.iter().flat_map(|body| [(body, 32), (body, 64)]) {
        // The loop runs one op again and again, so that slices overtake each other at it.
        let text = format!(
            "shader wave={wave} x={wave}
            entry:
            %start = read_slot.b32\n%b = read_slot.b32 [index=1]\n%u = input.b32 [user_data]
            jump loop
            loop:
            %a = phi.b32 entry: %start, loop: %sum
            %i = phi.b32 entry: 0, loop: %next
            %m = ult.bool %a, %u
            {body}
            %sum = add.b32 %a, %r\n%next = add.b32 %i, 1\n%more = ult.bool %next, 3
            branch %more, loop, done
            done:
            write_slot true, %sum
            return"
        );
        let worlds = [0, 0x0400_0021, 0x9000_0005].map(|limit| {
            let slots = (0..2).map(|_| std::array::from_fn(|_| rng.u32(..))).collect();
            World { user_data: vec![limit], slots, regions: Vec::new() }
        });
        compare(&text, &worlds, World::eq);
    }
}

#[test]
fn a_barrier_waits_for_the_waves_that_have_not_ended() {
    for ending in ["%stays = ult.bool %wave, 9", "%stays = ult.bool %wave, 3"] {
        let text = format!(
            "shader wave=32 x=128 lds=512
            entry:
            {OWN_DWORD}\n%wave = input.b32 [wave_index]\n%at = shl.b32 %x, 2\n%other = sub.b32 380, %at\n{ending}
            branch %stays, loop, done
            loop:
            %value = phi.b32 entry: %x, loop: %sum
            %i = phi.b32 entry: 0, loop: %next
            store [lds bytes=4] true, %at, %value
            barrier
            %seen = load.b32 [lds bytes=4] true, %other
            barrier
            %first = read_lane.b32 %seen, 3\n%sum = add.b32 %seen, %first\n%next = add.b32 %i, 1
            store [global bytes=4] true, %own, %sum
            %more = ult.bool %next, 5
            branch %more, loop, done
            done:
            return"
        );
        assert_ne!(agree(&text, World::with_region(512)).unwrap().dword(0), 0);
    }
}

#[test]
fn a_wave_that_spins_lets_the_others_run() {
    // The waves pass a token backwards, then meet at a barrier.
    let text = format!(
        "shader wave=64 x=192 lds=4
        entry:
        {OWN_DWORD}\n%wave = input.b32 [wave_index]\n%turn = sub.b32 2, %wave\n%lane = input.b32 [lane_id]
        jump spin
        spin:
        %token = load.b32 [lds bytes=4] true, 0
        %mine = eq.bool %token, %turn\n%go = any.bool %mine
        branch %go, pass, spin
        pass:
        %next = add.b32 %turn, 1\n%leader = eq.bool %lane, 0
        wave_sync
        store [lds bytes=4] %leader, 0, %next
        barrier
        %last = load.b32 [lds bytes=4] true, 0\n%sum = add.b32 %last, %x
        store [global bytes=4] true, %own, %sum
        return"
    );
    assert_eq!(agree(&text, World::with_region(768)).unwrap().dword(190), 193);
}

#[test]
fn switches_and_traps_agree() {
    let text = "entry:\n%u = input.b32 [user_data]\nswitch %u, 4, 9, other, four, done
        four:\njump done
        done:\n%r = phi.b32 entry: 1, four: 2\nwrite_slot true, %r\nreturn
        other:\ntrap [jump] @0x10";
    let worlds = [4, 9, 5].map(|case| World { user_data: vec![case], slots: vec![[0; 64]], regions: Vec::new() });
    let outcomes: Vec<_> =
        compare(text, &worlds, World::eq).into_iter().map(|world| world.map(|world| world.slots[0][0]).ok()).collect();
    assert_eq!(outcomes, [Some(2), Some(1), None]);
}

#[test]
fn threads_share_the_groups_and_long_loops_resume() {
    // Each thread counts to 3,000, which uses up the budget in the middle of a run of groups.
    let text = "shader wave=32 x=64 narrowed
        entry:
        %x = input.b32 [local_id]\n%y = input.b32 [group_id index=1]\n%g = input.b32 [group_id]
        jump loop
        loop:
        %i = phi.b32 entry: 0, loop: %next
        %v = phi.b32 entry: %x, loop: %w
        %next = add.b32 %i, 1\n%w = add.b32 %v, %g\n%more = ult.bool %next, 3000
        branch %more, loop, done
        done:
        %sum = add.b32 %w, %y
        %old = atomic.b32 [global bytes=4 add] true, 0x1000L, %sum, 0
        return";
    let each = (0..150).flat_map(|g| (0..3).flat_map(move |y| (0..64).map(move |x| x + 3000 * g + y)));
    let expected = each.fold(0, u32::wrapping_add);
    for (program, threads) in programs(&function(text)).iter().zip([1, 3].into_iter().cycle()) {
        let mut world = World::with_region(4);
        world.run(|launch, memory, _| program.dispatch(launch, [150, 3, 1], memory, threads)).unwrap();
        world.run(|launch, memory, _| program.dispatch(launch, [0, 3, 1], memory, threads)).unwrap();
        assert_eq!(world.dword(0), expected);
    }
}

#[test]
fn endless_work_stops_and_leaves_the_program_usable() {
    let text = "entry:\n%u = input.b32 [user_data]\n%spins = eq.bool %u, 1\njump loop\nloop:\nbranch %spins, loop, done @0x8\ndone:\nreturn";
    for program in programs(&function(text)) {
        let kind = |launch: Launch, groups| match program.dispatch(&launch, groups, &mut Memory::new(), 2) {
            Err(Error::Fault(fault)) => Some(fault.kind),
            _ => None,
        };
        let deadline = Some(Instant::now() + Duration::from_millis(5));
        assert_eq!(kind(Launch { deadline, ..Launch::new(&[1], 0) }, [2; 3]), Some(FaultKind::Cancelled));
        let cancel = Some(&AtomicBool::new(true));
        assert_eq!(kind(Launch { cancel, ..Launch::new(&[0], 0) }, [u32::MAX; 3]), Some(FaultKind::Cancelled));
        assert_eq!(program.dispatch(&Launch::new(&[0], 0), [2; 3], &mut Memory::new(), 2), Ok(()));
    }
}

#[test]
fn slices_that_disagree_still_end() {
    let text = "shader wave=64 x=128
        entry:
        %lane = input.b32 [lane_id]\n%m = ult.bool %lane, 8\n%some = any_local.bool %m
        branch %some, few, rest
        few:\n%bits = ballot.b32 %m\nwave_sync\nwave_sync\nreturn
        rest:\nbarrier\nbarrier\nwave_sync\nreturn";
    for program in programs(&function(text)) {
        assert_eq!(program.dispatch(&Launch::new(&[], 0), [3, 1, 1], &mut Memory::new(), 1), Ok(()));
    }
}
