//! Loads, stores and atomics in every space.

use super::*;
use crate::ir::attr::AtomicOp;

const THREADS: u32 = 32;

/// The bytes that each thread writes into. Being odd, it gives every alignment.
const STRIDE: u32 = 17;

/// Where in the first region the global and buffer accesses go, after the rows of results.
const HEAP: u32 = 8 << 10;

/// Code that defines `name` as the address of byte `offset` of a space.
fn address(space: &str, name: &str, offset: &str) -> String {
    match space {
        "global" => format!("{name}w = pack.b64 {offset}, 0\n{name} = add.b64 {name}w, %base\n"),
        "buffer" => format!("{name} = add.b32 {offset}, {HEAP}\n"),
        "gds" => format!("{name} = add.b32 {offset}, 65000\n"),
        _ => format!("{name} = add.b32 {offset}, 0\n"),
    }
}

/// Defines `%base`, which the compiler cannot know, and clears LDS and scratch.
fn prologue(space: &str) -> String {
    let base = BASE + u64::from(HEAP) - u64::from(user_data(0));
    let mut text = format!(
        "%u = input.b32 [user_data]\n%high = shr.b32 %u, 9\n%skew = pack.b64 %u, %high\n%base = add.b64 %skew, {base}L\n"
    );
    match space {
        "lds" => text += "%own = shl.b32 %id, 4\nstore [lds bytes=16] true, %own, %x, 1, 2, 3\nwave_sync\n",
        "scratch" => {
            for part in 0..4 {
                writeln!(text, "store [scratch bytes=16] true, {}, %x, 1, 2, 3", 16 * part).unwrap();
            }
        }
        _ => {}
    }
    text
}

/// One region, or with `split` three that meet at odd addresses.
fn regions(split: bool) -> Vec<Region> {
    let mut regions = region(&random_dwords(HEAP as usize / 4 + 256));
    for start in [HEAP + 131, HEAP + 130].into_iter().filter(|_| split) {
        let bytes = regions[0].bytes.split_off(start as usize);
        regions.insert(1, Region::new("more", BASE + u64::from(start), bytes));
    }
    regions
}

/// Stores at each thread's place, and loads across its neighbour's. The last threads are past the end of the spaces
/// that the interpreter checks.
fn transfers(space: &str, bytes: u32, stride: u32, form: &str) -> Function {
    let data = ["%x", "%id", "%at", "0x11223344"][..bytes.div_ceil(4) as usize].join(", ");
    let mut text = prologue(space);
    let stride = if space == "scratch" { stride / 4 } else { stride };
    writeln!(text, "%place = mul.b32 %id, {stride}\n%later = add.b32 %place, {}", if stride % 4 == 0 { 4 } else { 1 })
        .unwrap();
    text += &(address(space, "%to", "%place") + &address(space, "%from", "%later"));
    let ty = if bytes > 4 { "tuple" } else { "b32" };
    let sync = "wave_sync";
    writeln!(text, "%most = ult.bool %x, 0xe0000000\nstore [{space} bytes={bytes}] %most, %to, {data}\n{sync}")
        .unwrap();
    writeln!(text, "%other = slt.bool 0x90000000, %x\n%v = load.{ty} [{space} bytes={bytes}] %other, %from").unwrap();
    let parts = if bytes > 4 { &["%v0", "%v1", "%v2", "%v3"][..bytes as usize / 4] } else { &["%v"] };
    for (index, part) in parts.iter().enumerate().filter(|_| bytes > 4) {
        writeln!(text, "{part} = extract.b32 [index={index}] %v").unwrap();
    }
    kernel(&format!("wave=32 lds=512 scratch=64 {form}"), THREADS, &text, parts)
}

fn check_transfers(space: &str) {
    let Some(device) = device() else { return };
    for (profile, sizes) in [(device.profile(), &[1, 2, 4, 12, 16][..]), (bare(device.profile()), &[1, 2, 8])] {
        for (&bytes, stride) in sizes.iter().flat_map(|bytes| [STRIDE, 16].map(|stride| (bytes, stride))) {
            let function = transfers(space, bytes, stride, "");
            check(&function, &exact(profile), &regions(space == "global"));
            validated(&function, &exact(profile.with_subgroup_size(64)));
        }
    }
}

#[test]
fn global_transfers_at_any_alignment_and_across_regions() {
    check_transfers("global");
}

#[test]
fn buffer_transfers() {
    check_transfers("buffer");
}

#[test]
fn lds_transfers() {
    check_transfers("lds");
}

#[test]
fn gds_transfers() {
    check_transfers("gds");
}

#[test]
fn scratch_transfers() {
    check_transfers("scratch");
}

#[test]
fn threads_write_neighbouring_bytes() {
    let Some(device) = device() else { return };
    for space in ["global", "buffer"] {
        let body = prologue(space) + &address(space, "%to", "%id") + &format!("store [{space} bytes=1] true, %to, %x");
        for profile in [device.profile(), bare(device.profile())] {
            check(&kernel("narrowed", 256, &body, &[]), &exact(profile), &regions(false));
        }
    }
}

#[test]
fn every_atomic_in_every_space() {
    let Some(device) = device() else { return };
    for (space, bytes) in ["global", "buffer", "lds", "scratch"].into_iter().flat_map(|space| [(space, 4), (space, 8)])
    {
        let mut text = prologue(space).replace("wave_sync\n", "");
        text += if space == "scratch" { "%place = and.b32 %x, 63\n" } else { "%place = shl.b32 %id, 4\n" };
        text += &address(space, "%to", "%place");
        // Clearing this bit keeps floats from being NaNs, whose payloads may differ.
        text += "%c4 = and.b32 %x, 0xbfffffff\n%d4 = shr.b32 %x, 3\n%c8 = pack.b64 %d4, %c4\n%d8 = pack.b64 %c4, %d4\n";
        let mut names = Vec::new();
        for (index, op) in AtomicOp::NAMES.iter().enumerate().skip(1) {
            let ty = 8 * bytes;
            let [c, d] = if index % 2 == 0 { ["c", "d"] } else { ["d", "c"] };
            writeln!(
                text,
                "%old{index} = atomic.b{ty} [{space} bytes={bytes} {op}] true, %to, %{c}{bytes}, %{d}{bytes}"
            )
            .unwrap();
            if bytes == 8 {
                writeln!(text, "%high{index} = hi.b32 %old{index}").unwrap();
            }
            names.push(format!("%{}{index}", if bytes == 8 { "high" } else { "old" }));
        }
        let function = kernel(
            "narrowed wave=32 lds=512 scratch=64",
            THREADS,
            &text,
            &names.iter().map(String::as_str).collect::<Vec<_>>(),
        );
        check(&function, &exact(device.profile()), &regions(false));
    }
}

#[test]
fn contended_atomics_lose_no_update() {
    let Some(device) = device() else { return };
    let body = "store [lds bytes=8] true, 0, 0, 0
        barrier
        %a = atomic.b64 [lds bytes=8 add] %live, 0, 0x1f0000001L, 0L
        %b = atomic.b32 [gds bytes=4 increment] %live, 0, 1000, 0
        barrier
        %sum = load.tuple [lds bytes=8] true, 0
        %high = extract.b32 [index=1] %sum
        %count = load.b32 [gds bytes=4] true, 0";
    for form in ["narrowed", ""] {
        let function = kernel(&format!("lds=8 wave=32 {form}"), 90, body, &["%high", "%count"]);
        check(&function, &exact(device.profile()), &region(&random_dwords(270)));
    }
}

#[test]
fn nothing_outside_a_region_or_buffer_is_read_or_written() {
    let Some(device) = device() else { return };
    let text = format!(
        "shader x=1 narrowed
        %edge = load.tuple [global bytes=8] true, {last}L
        %far = load.b32 [global bytes=4] true, 0xfffffffffffffffeL
        %code = atomic.b32 [global bytes=4 add] true, 0x1000L, 5, 0
        store [global bytes=4] true, 0x1000L, 6
        %kept = load.b32 [global bytes=4] true, 0x1000L
        %end = load.tuple [buffer bytes=8] true, 36
        %wrapped = load.tuple [buffer bytes=16] true, 0xfffffffc
        store [buffer bytes=4 binding=1] true, 4, 7
        %empty = load.b32 [buffer bytes=4 binding=1] true, 0
        %a = extract.b32 %edge\n%b = extract.b32 [index=1] %edge
        %c = extract.b32 %end\n%d = extract.b32 [index=1] %end\n%e = extract.b32 [index=1] %wrapped
        store [buffer bytes=16] true, 0, %a, %b, %c, %d
        store [buffer bytes=16] true, 16, %e, %far, %kept, %empty
        store [buffer bytes=16] true, 0xfffffffc, 1, 1, 1, 1
        store [global bytes=8] true, {last}L, 2, 3
        store [buffer bytes=16] true, 40, 4, 4, 4, 4
        return",
        last = BASE + 36
    );
    let mut memory = region(&[9; 10]);
    memory.push(Region::new("next", BASE + 44, vec![0; 12]));
    for profile in [device.profile(), bare(device.profile())] {
        let output = on_device(&parse(&text).unwrap(), &exact(profile), 1, &memory);
        assert_eq!(output, [9, 0, 9, 0, 0, 0, 0, 0, 9, 2, 0, 0, 0]);
    }
}

#[test]
fn a_uniform_load_far_from_its_base_reads_nothing() {
    let Some(device) = device() else { return };
    let body = "%far = add.b64 %base, 0x400000000000L\n%l = load.b32 [global bytes=4] true, %far";
    let function = kernel("narrowed", 1, &(prologue("global") + body), &["%l"]);
    assert_eq!(on_device(&function, &exact(device.profile()), 1, &region(&[9; 4096]))[..2], [9, 0]);
}

#[test]
fn accesses_under_one_mask_share_an_if() {
    let Some(device) = device() else { return };
    let body = "%m = slt.bool %x, 0
        %from = add.b32 %at, 1024
        %y = load.b32 [buffer bytes=4] %m, %from
        %everywhere = xor.b32 %x, 5
        %z = mul.b32 %y, %everywhere
        %after = add.b32 %y, 1
        store [buffer bytes=4] %m, %from, %z
        store [buffer bytes=4] %m, %at, %y
        %kept = select.b32 %m, %z, %everywhere";
    let function = kernel("narrowed", 64, body, &["%kept", "%after"]);
    let options = exact(device.profile());
    check(&function, &options, &region(&random_dwords(320)));
    assert_eq!(text(&emit(function, &exact(Profile::DESKTOP)).unwrap()).matches("OpSelectionMerge").count(), 1);
}
