//! SMEM.

use wavelift::{Target, WaveSize};

use crate::kernel::{Bytes, Kernel, RAW, descriptor};

#[test]
fn loads_drop_the_low_bits_of_each_part() {
    let text = "s_add_u32 s20, s2, 67; s_mov_b32 s21, s3
        s_load_dword s22, s[20:21], s6 offset:7
        s_load_dwordx2 s[24:25], s[20:21], -8
        s_load_dwordx16 s[32:47], s[2:3], 0x100
        puts s22, s24, s25, s32, s37, s42, s47";
    let Some(kernel) = Kernel::new(text) else { return };
    kernel
        .with_sgprs(6, &[19])
        .check(|_, data| [64 + 16 + 4, 56, 60, 256, 276, 296, 316].map(|at| data.dword(at)).into());
}

#[test]
fn buffer_loads_check_each_dword() {
    let text = "s_buffer_load_dwordx8 s[24:31], s[8:11], 16; puts s24, s25, s26, s27, s28, s29, s30, s31
        s_buffer_load_dwordx4 s[24:27], s[8:11], s6 offset:4; puts s24, s25, s26, s27";
    let Some(kernel) = Kernel::new(text) else { return };
    // The scalar unit ignores word 3, and the base's low bits.
    for (base, stride, records, word3, soffset) in [
        (64, 0, 48, RAW, 28),
        (64, 0, 36, 0, 20),
        (70, 0, 38, RAW, 23),
        (64, 12, 3, RAW, 24),
        (64, 0, 0, RAW, 0),
        (64, 0, 256, RAW, u32::MAX),
        (64, 1024, 1 << 22, RAW, 1000),
    ] {
        let size = u64::from(records) * u64::from(stride).max(1);
        let kernel = kernel.clone().with_sgprs(6, &[soffset]).with_sgprs(8, &descriptor(base, stride, records, word3));
        kernel.check(|_, data| {
            let offsets = (0..8).map(|n| 16 + 4 * n).chain((0..4).map(|n| u64::from(soffset & !3) + 4 + 4 * n));
            offsets.map(|at| if at + 4 <= size { data.dword((base & !3) + at as u32) } else { 0 }).collect()
        });
    }
}

#[test]
fn stores_and_atomics_happen_once_whatever_exec_is() {
    let text = "s_mov_b32 s20, 11; s_mov_b32 s21, 22; s_mov_b32 s22, 5; s_mov_b32 s23, 7; s_mov_b32 s26, 1
        s_mov_b64 exec, 0
        s_store_dwordx2 s[20:21], s[2:3], 8
        s_atomic_add s22, s[2:3], 8 glc
        s_buffer_atomic_sub s23, s[8:11], 12 glc
        s_buffer_store_dwordx2 s[20:21], s[8:11], 28
        s_mov_b32 s24, 99; s_mov_b32 s25, 16; s_atomic_cmpswap s[24:25], s[2:3], 8 glc
        s_scratch_store_dword s20, s[2:3], s26 offset:4
        s_load_dwordx2 s[28:29], s[2:3], 8
        s_mov_b64 s[30:31], -1; s_atomic_add_x2 s[30:31], s[2:3], 8 glc
        s_get_waveid_in_workgroup s32
        s_mov_b64 exec, -1
        puts s22, s23, s24, s28, s29, s30, s31, s32";
    let Some(kernel) = Kernel::on(Target::Gfx1013, WaveSize::Wave64, text) else { return };
    kernel.with_sgprs(8, &descriptor(0, 0, 32, RAW)).check(|_, data: &mut Bytes| {
        [(8, 98u32), (12, 15), (28, 11), (68, 11)].into_iter().for_each(|(at, value)| data.set(at, 4, value));
        vec![11, 22, 16, 99, 15, 99, 15, 0]
    });
}

#[test]
fn clocks_never_run_backwards() {
    let text = "s_memtime s[20:21]; s_memtime s[22:23]
        v_cmp_le_u64 vcc_lo, s[20:21], s[22:23]; v_cndmask_b32 v2, 0, 1, vcc_lo; put v2";
    let Some(kernel) = Kernel::new(text) else { return };
    kernel.check(|_, _| vec![1]);
}
