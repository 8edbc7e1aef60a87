//! The ranges that resolving proves from the code, the words that it knows and the launch's counts.

use wavelift::{Launch, Resolved, Shader, SpirvOptions};

use crate::kernel::{CODE, DATA, Kernel, RAW, descriptor};

/// Word 3 of a V# that checks only the index, and of one that checks nothing.
const INDEXED: u32 = RAW & 0x1fff_ffff;
const UNCHECKED: u32 = RAW & 0x2fff_ffff;
const NO_BOUND: u64 = 0xffff_0000;

/// `code` puts a result in v4, with the V# in s[8:11], 100 in s12, the workgroup's id in s16, and a table at s[4:5].
fn kernel(code: &str, words: [u32; 4]) -> Option<Kernel> {
    let kernel = Kernel::new(&format!("{code}; s_waitcnt vmcnt(0) lgkmcnt(0); put v4"))?;
    Some(kernel.with_sgprs(8, &words).with_sgprs(12, &[100]).with_input(&[&words[..], &[48]].concat()))
}

fn analyse(kernel: &Kernel) -> (Shader, Launch<'static>) {
    let (stage, shader) = kernel.job.shaders().next().unwrap();
    (Shader::analyse(&kernel.job.source(stage, shader)).unwrap(), Launch::new(&shader.user_data, CODE))
}

fn resolve(kernel: &Kernel, shader: &Shader, launch: &Launch) -> Resolved {
    let mut resolved = Resolved::default();
    shader.resolve(launch, 16, &kernel.job.initial_memory().unwrap(), &mut resolved).unwrap();
    resolved
}

/// Checks the first byte that ten workgroups reach and the end of their range, and that the range is enough.
#[track_caller]
fn expect(code: &str, words: [u32; 4], wanted: [u64; 2]) {
    let Some(kernel) = kernel(code, words) else { return };
    let (shader, launch) = analyse(&kernel);
    let resolved = resolve(&kernel, &shader, &launch.with_workgroups([10, 1, 1]));
    let range = (0..).map_while(|index| resolved.buffer(index)).find(|range| range.address == DATA).unwrap();
    assert_eq!([range.unreached, range.size], wanted);
    let runs = kernel.run_everywhere();
    for (backend, regions) in &runs {
        assert!(regions.as_ref().unwrap() == runs[0].1.as_ref().unwrap(), "{backend} differs");
    }
}

#[test]
fn a_range_ends_where_the_code_and_the_counts_do() {
    let endless = descriptor(0, 0, u32::MAX, RAW);
    expect("s_buffer_load_dwordx2 s[20:21], s[8:11], 72; s_waitcnt lgkmcnt(0); v_mov_b32 v4, s21", endless, [64, 80]);
    expect("buffer_load_dword v4, v1, s[8:11], s12 offen offset:8", endless, [96, 100 + 8 + 128]);
    let by_thread = "v_lshl_add_u32 v2, s16, 5, v0; buffer_load_dword v4, v2, s[8:11], 0 idxen";
    expect(by_thread, descriptor(0, 12, 1, UNCHECKED), [0, 319 * 12 + 4]);
    expect(by_thread, descriptor(0, 12, 200, INDEXED), [0, 199 * 12 + 4]);
}

#[test]
fn masks_and_comparisons_bound_what_comes_from_memory() {
    let load = "global_load_dword v2, v1, s[2:3]; s_waitcnt vmcnt(0); v_mov_b32 v4, 0";
    let words = descriptor(0, 8, 1, UNCHECKED);
    expect(&format!("{load}; v_and_b32 v2, 15, v2; buffer_load_dword v4, v2, s[8:11], 0 idxen"), words, [0, 124]);
    let guarded = "v_lshrrev_b32 v2, 24, v2; v_cmpx_gt_u32 s12, v2; buffer_load_dword v4, v2, s[8:11], 0 idxen";
    expect(&format!("{load}; {guarded}; s_mov_b32 exec_lo, -1"), words, [0, 99 * 8 + 4]);
}

#[test]
fn a_word_from_the_table_of_descriptors_counts_and_other_memory_does_not() {
    let code = |pointer: &str| {
        format!(
            "s_load_dwordx4 s[20:23], s[4:5], 0; s_load_dword s24, {pointer}, 16; s_waitcnt lgkmcnt(0)
             buffer_load_dword v4, v0, s[20:23], s24 idxen"
        )
    };
    let words = descriptor(0, 64, 20, INDEXED);
    expect(&code("s[4:5]"), words, [48, 19 * 64 + 52]);
    // The GPU may still write that word, so nothing is taken from it.
    expect(&code("s[0:1]"), words, [0, NO_BOUND]);
}

#[test]
fn a_swizzled_buffer_ends_with_its_last_group_of_records() {
    let mut words = descriptor(0, 16, 20, INDEXED);
    words[1] |= 1 << 31;
    expect("buffer_load_dwordx2 v[3:4], v0, s[8:11], 0 idxen offset:8", words, [64, (2 * 16 + 17) * 8]);
}

#[test]
fn an_offset_that_may_wrap_has_no_bound() {
    let code = "v_sub_nc_u32 v2, v1, s12; buffer_load_dword v4, v2, s[8:11], 0 offen";
    expect(code, descriptor(0, 0, 4000, RAW), [0, 4000]);
}

#[test]
fn counts_change_no_key_and_belong_to_the_launch() {
    let code = "v_lshl_add_u32 v2, s16, 5, v0; buffer_load_dword v4, v2, s[8:11], 0 idxen";
    let Some(kernel) = kernel(code, descriptor(0, 4, 5000, INDEXED)) else { return };
    let (shader, launch) = analyse(&kernel);
    let [few, many] = [1, 90].map(|groups| launch.with_workgroups([groups, 1, 1]));
    let resolved = resolve(&kernel, &shader, &few);
    assert_eq!(resolved.key(), resolve(&kernel, &shader, &many).key());
    let module = shader.emit(resolved.key(), &SpirvOptions::default()).unwrap();
    module.check(&few, &resolved).unwrap();
    assert!(module.check(&many, &resolved).unwrap_err().to_string().contains("another launch"));
}
