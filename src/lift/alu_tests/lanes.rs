//! Instructions that read other lanes, under a full and a partial EXEC.

use super::{Lane, lift_all, run};
use crate::{Target, WaveSize};

const OLD: u32 = 0xdead;

/// v1 of a lane.
fn source(lane: u32) -> u32 {
    1000 + lane
}

/// Runs each case, and gives `check` EXEC and every lane's v0.
fn for_each_exec<T>(cases: &[(String, T)], check: impl Fn(&T, u64, &[u32]) -> bool) {
    for wave in [WaveSize::Wave32, WaveSize::Wave64] {
        for exec in [u64::MAX, 0x9b3d_e5a7_6cf1_d2b4].map(|exec| exec >> (64 - wave.lanes())) {
            let set_exec = format!("s_mov_b32 exec_lo, {:#x}; s_mov_b32 exec_hi, {:#x}", exec as u32, exec >> 32);
            let bodies: Vec<String> = cases.iter().map(|(code, _)| format!("{set_exec}; {code}")).collect();
            let lanes: Vec<Lane> = (0..wave.lanes()).map(|lane| [OLD, source(lane), 0, 0, 0, 0, 0, 0]).collect();
            for (function, (code, case)) in lift_all(Target::Gfx1030, wave, &bodies).iter().zip(cases) {
                let results: Vec<u32> = run(function, &lanes).iter().map(|lane| lane[0]).collect();
                assert!(check(case, exec, &results), "{code} under {exec:#x}: {results:?}");
            }
        }
    }
}

fn is_on(mask: u64, lane: u32) -> bool {
    mask >> lane & 1 != 0
}

/// The column that a column of a row reads, counted from the start of that row.
type Column = fn(i32) -> i32;

struct ExchangeCase {
    column: Column,
    leaves_row: bool,
    fetch_inactive: bool,
    reads_zero: bool,
    written: u64,
}

#[test]
fn dpp_and_permlane_follow_their_patterns() {
    let patterns: [(&str, Column); 11] = [
        ("quad_perm:[2,0,3,3]", |n| n & !3 | [2, 0, 3, 3][n as usize % 4]),
        ("quad_perm:[0,1,2,3]", |n| n),
        ("row_shl:3", |n| n + 3),
        ("row_shr:1", |n| n - 1),
        ("row_shr:15", |n| n - 15),
        ("row_ror:5", |n| (n + 11) % 16),
        ("row_mirror", |n| 15 - n),
        ("row_half_mirror", |n| n / 8 * 8 + 7 - n % 8),
        ("row_share:9", |_| 9),
        ("row_xmask:2", |n| n ^ 2),
        ("row_xmask:13", |n| n ^ 13),
    ];
    let mut cases = Vec::new();
    for (fetch_inactive, reads_zero) in [(false, false), (false, true), (true, false), (true, true)] {
        let (fi, bound) = (u8::from(fetch_inactive), u8::from(reads_zero));
        let plain = |column| ExchangeCase { column, leaves_row: false, fetch_inactive, reads_zero, written: u64::MAX };
        for (index, (control, column)) in patterns.into_iter().enumerate() {
            let (masks, written) = [("", u64::MAX), ("row_mask:0x6 bank_mask:0xb", 0x0000_f0ff_f0ff_0000)][index % 2];
            let bound = if reads_zero { "bound_ctrl:1" } else { "" };
            cases.push((
                format!("v_mov_b32 v0, v1 {control} {masks} {bound} fi:{fi}"),
                ExchangeCase { written, ..plain(column) },
            ));
        }
        let selects: Column = |n| (0x0f1e_2d3c_8765_4399_u64 >> (4 * n) & 15) as i32;
        for (name, leaves_row) in [("v_permlane16_b32", false), ("v_permlanex16_b32", true)] {
            let code = format!("s_mov_b32 s4, 0x87654399; {name} v0, v1, s4, 0x0f1e2d3c op_sel:[{fi},{bound}]");
            cases.push((code, ExchangeCase { leaves_row, ..plain(selects) }));
        }
        let eights = plain(|n| n & 8 | [7, 0, 0, 5, 4, 1, 2, 6][n as usize % 8]);
        cases.push((
            format!("v_mov_b32 v0, v1 dpp8:[7,0,0,5,4,1,2,6] fi:{fi}"),
            ExchangeCase { reads_zero: true, ..eights },
        ));
    }
    for_each_exec(&cases, |case, exec, results| {
        (0..).zip(results).all(|(lane, &got): (u32, _)| {
            let row = (lane / 16) ^ u32::from(case.leaves_row);
            let from = u32::try_from((case.column)(lane as i32 % 16)).ok().filter(|&column| column < 16);
            let from = from.map(|column| 16 * row + column).filter(|&from| case.fetch_inactive || is_on(exec, from));
            let new = from.map_or(if case.reads_zero { 0 } else { OLD }, source);
            got == if is_on(exec & case.written, lane) { new } else { OLD }
        })
    });
}

#[test]
fn lane_reads_writes_and_counts() {
    /// v0, given EXEC, the lane and the wave size.
    type LaneModel = fn(u64, u32, u32) -> u32;
    fn masked(exec: u64, lane: u32, value: u32) -> u32 {
        if is_on(exec, lane) { value } else { OLD }
    }
    let cases: [(&str, LaneModel); 8] = [
        ("v_readlane_b32 s4, v1, 35; v_mov_b32 v0, s4", |exec, lane, size| masked(exec, lane, source(35 % size))),
        ("v_readfirstlane_b32 s4, v1; v_mov_b32 v0, s4", |exec, lane, _| {
            masked(exec, lane, source(exec.trailing_zeros()))
        }),
        ("s_mov_b64 exec, 0; v_readfirstlane_b32 s4, v1; s_mov_b64 exec, -1; v_mov_b32 v0, s4", |_, _, _| source(0)),
        ("v_writelane_b32 v0, 7, 35", |_, lane, size| if lane == 35 % size { 7 } else { OLD }),
        ("v_mbcnt_lo_u32_b32 v0, -1, 0; v_mbcnt_hi_u32_b32 v0, -1, v0", |exec, lane, _| masked(exec, lane, lane)),
        ("v_mbcnt_hi_u32_b32 v0, -1, 5", |exec, lane, _| masked(exec, lane, 5 + lane.saturating_sub(32))),
        ("v_mbcnt_lo_u32_b32 v0, exec_lo, 3; v_mbcnt_hi_u32_b32 v0, exec_hi, v0", |exec, lane, _| {
            masked(exec, lane, 3 + (exec & ((1 << lane) - 1)).count_ones())
        }),
        ("s_mov_b32 exec_lo, 0x1030; s_mov_b32 exec_hi, 0; s_wqm_b64 exec, exec; v_mov_b32 v0, 1", |_, lane, _| {
            masked(0xf0f0, lane, 1)
        }),
    ];
    for_each_exec(&cases.map(|(code, model)| (code.to_owned(), model)), |model, exec, results| {
        (0..).zip(results).all(|(lane, &got)| got == model(exec, lane, results.len() as u32))
    });
}
