//! The ops that see other lanes.

use super::*;

const CROSS_LANE: &str = "%lane = input.b32 [lane_id]
    %wave = input.b32 [wave_index]
    %user = input.b32 [user_data index=6]
    %rare = ult.bool %x, 0x8000000
    %half = slt.bool %x, 0
    %never = eq.bool %x, 1
    %some = any.bool %rare
    %none = any_local.bool %never
    %a = select.b32 %some, %wave, 77
    %b = select.b32 %none, 1, %lane
    %c = ballot.b32 %half
    %d = ballot.b32 [index=1] %half
    %bit = lane_bit.bool %d, %c
    %e = select.b32 %bit, 3, 4
    %f = read_lane.b32 %x, %user
    %g = read_lane.b32 %x, 61
    %h = read_first.b32 %rare, %x
    %i = read_first.b32 %never, %x
    %j = write_lane.b32 %x, %c, %user
    %k = write_lane.b32 %x, 5, 19
    %l = shuffle.b32 %x, %x
    %before = sub.b32 %lane, 3
    %m = shuffle.b32 %x, %before
    %wide = pack.b64 %lane, %x
    %moved = shuffle.b64 %wide, %before
    %n = hi.b32 %moved
    %o = quad_shuffle.b32 [index=0x1b] %x
    %p = quad_shuffle.b32 [index=0xaa] %x
    %q = quad_shuffle.b32 [index=0x93] %x
    %near = quad_any.bool %rare
    %theirs = shuffle.bool %near, %x
    %r = select.b32 %theirs, 1, 2
    %s = input.b32 [local_id index=2]";

fn cross_lane(wave: u32) -> Function {
    let names: Vec<_> = ('a'..='s').map(|name| format!("%{name}")).collect();
    kernel(&format!("wave={wave}"), 100, CROSS_LANE, &names.iter().map(String::as_str).collect::<Vec<_>>())
}

#[test]
fn cross_lane_ops_match_the_interpreter() {
    let Some(device) = device() else { return };
    for wave in [32, 64] {
        check(&cross_lane(wave), &exact(device.profile()), &region(&random_dwords(2000)));
    }
}

#[test]
fn cross_lane_ops_are_valid_at_every_subgroup_size() {
    if !have_program("spirv-val") {
        return;
    }
    for (wave, size) in [32, 64].into_iter().flat_map(|wave| [4, 8, 16, 32, 64, 128].map(|size| (wave, size))) {
        let module = validated(&cross_lane(wave), &exact(Profile::DESKTOP.with_subgroup_size(size)));
        assert_eq!(module.reflection.subgroup_size, Some(size));
        assert_eq!(module.reflection.workgroup_size, [100_u32.div_ceil(wave) * size, 1, 1]);
    }
}

#[test]
fn a_shuffle_by_a_fixed_pattern_reads_only_the_copies_that_it_needs() {
    let body = "%lane = input.b32 [lane_id]\n%other = xor.b32 %lane, 17\n%y = shuffle.b32 %x, %other";
    let module = emit(kernel("wave=64", 64, body, &["%y"]), &exact(Profile::LAVAPIPE)).unwrap();
    assert_eq!(text(&module).matches("OpGroupNonUniformShuffle").count(), 8);
}

#[test]
fn a_barrier_does_not_wait_for_waves_that_have_ended() {
    let Some(device) = device() else { return };
    let body = "%wave = input.b32 [wave_index]
        store [lds bytes=4] %live, %at, %x
        %ends = eq.bool %wave, 0
        branch %ends, early, rest
    early:
        return
    rest:
        barrier
        barrier
        barrier
        %other = xor.b32 %at, 0x7c
        %y = load.b32 [lds bytes=4] %live, %other";
    check(&kernel("wave=32 lds=384", 96, body, &["%y"]), &exact(device.profile()), &region(&random_dwords(192)));
}

#[test]
fn waves_meet_at_barriers_in_loops_of_different_lengths() {
    let Some(device) = device() else { return };
    // Wave n goes round 2n + 1 times, and each time takes what the next wave has left.
    let body = "%wave = input.b32 [wave_index]
        %last = shl.b32 %wave, 1
        %other = xor.b32 %at, 0x80
        jump start
    start:
        jump loop
    loop:
        %turn = phi.b32 start:0, again:%next
        %sum = phi.b32 start:%x, again:%y
        store [lds bytes=4] %live, %at, %sum
        barrier
        %seen = load.b32 [lds bytes=4] %live, %other
        %y = add.b32 %sum, %seen
        %odd = eq.bool %wave, 1
        branch %odd, own, shared
    own:
        barrier
        jump again
    shared:
        barrier
        jump again
    again:
        %next = add.b32 %turn, 1
        %more = ult.bool %turn, %last
        branch %more, loop, done
    done:";
    for form in ["wave=32 lds=512", "wave=32 lds=512 narrowed"] {
        check(&kernel(form, 128, body, &["%y"]), &exact(device.profile()), &region(&random_dwords(256)));
    }
}
