//! Accesses through the renderer's page table, and the marks that they leave.

use wavelift::job::{Region, Run};
use wavelift::{Error, FloatMode, PageLayout, SpirvOptions};

use crate::kernel::{DATA, INPUT, Kernel, with_device};

/// Two levels, and both kinds of mark. The runner starts such a table empty.
pub fn sparse(page_bits: u32) -> PageLayout {
    let mut layout = PageLayout::new(page_bits, 40);
    layout.leaf_bits = 14;
    layout.marks_misses = true;
    layout.marks_writes = true;
    layout
}

fn run(kernel: &Kernel, layout: PageLayout) -> Option<wavelift::Result<Run>> {
    with_device(|device| {
        let mut options = SpirvOptions::new(device.profile(), FloatMode::Exact);
        options.page_table = Some(layout);
        device.run(&kernel.job, &options, 1)
    })
}

#[test]
fn accesses_of_any_size_and_alignment_run_into_the_next_page() {
    // Each lane starts one step further before the end of a page of its own.
    let text = |step: u32| {
        format!(
            "v_mul_u32_u24 v2, {}, v0; v_add_nc_u32 v2, 1024, v2
            global_load_dwordx4 v[4:7], v2, s[2:3]; global_load_ushort v8, v2, s[2:3] offset:255
            global_load_dwordx3 v[9:11], v2, s[2:3] offset:256
            global_store_dwordx4 v2, v[4:7], s[2:3] offset:512; global_store_short v2, v0, s[2:3] offset:767
            put v4, v5, v6, v7, v8, v9, v10, v11",
            1024 - step
        )
    };
    for step in [1, 4] {
        let Some(kernel) = Kernel::new(&text(step)) else { return };
        kernel.adjusted(|options| options.page_table = Some(sparse(8))).check(|lane, data| {
            let at = 1024 + (1024 - step) * lane;
            let mut row: Vec<u32> = (0..4).map(|dword| data.dword(at + 4 * dword)).collect();
            row.push(data.get(at + 255, 2) as u32);
            row.extend((0..3).map(|dword| data.dword(at + 256 + 4 * dword)));
            for (offset, &dword) in (512..).step_by(4).zip(&row[..4]) {
                data.set(at + offset, 4, dword);
            }
            data.set(at + 767, 2, lane);
            row
        });
    }
}

#[test]
fn only_the_pages_that_are_written_are_marked() {
    let text = "global_load_dword v4, v1, s[4:5]; v_mov_b32 v2, 0xffc; global_store_dwordx2 v2, v[0:1], s[2:3]
        v_mov_b32 v2, 0x5000; global_atomic_add v2, v4, s[2:3]
        s_mov_b64 exec, 0; v_mov_b32 v2, 0x8000; global_store_dword v1, v0, s[4:5]";
    let Some(kernel) = Kernel::new(text) else { return };
    let Some(run) = run(&kernel, sparse(12)) else { return };
    assert_eq!(run.unwrap().written_pages, [DATA, DATA + 0x1000, DATA + 0x5000]);
}

#[test]
fn what_the_table_lacks_reads_as_zeros() {
    // The first address has the low bits of one that is mapped, and the second access leaves the input's only page.
    let text = "v_mov_b32 v2, s2; v_or_b32 v3, s3, s6; global_load_dword v4, v[2:3], off
        v_mov_b32 v2, 0xff8; global_load_dwordx4 v[5:8], v2, s[4:5]; put v4, v5, v6, v7, v8";
    let Some(kernel) = Kernel::new(text) else { return };
    let mut kernel = kernel.with_sgprs(6, &[1 << 8]).with_input(&[9; 1024]);
    kernel.job.regions.push(Region::new("later", INPUT + 0x2000, vec![1; 4096]));
    let mut two_levels = sparse(12);
    two_levels.marks_misses = false;
    let one_level = PageLayout::new(20, 40);
    for layout in [two_levels, one_level] {
        let Some(run) = run(&kernel, layout) else { return };
        assert_eq!(
            run.unwrap().regions[0].bytes[..20],
            *bytemuck::cast_slice::<u32, u8>(&[0, 9, 9, 0, 0]),
            "{layout:?}"
        );
    }
}

#[test]
fn a_layout_that_cannot_work_is_refused() {
    let Some(kernel) = Kernel::new("global_store_dword v1, v0, s[2:3]") else { return };
    let mut too_deep = PageLayout::new(12, 40);
    too_deep.leaf_bits = u32::MAX;
    for layout in [PageLayout::new(7, 32), PageLayout::new(12, 48), PageLayout::new(u32::MAX, u32::MAX), too_deep] {
        let Some(outcome) = run(&kernel, layout) else { return };
        assert!(matches!(outcome, Err(Error::Usage { .. })), "{layout:?}");
    }
    assert!(matches!(run(&kernel, PageLayout::new(16, 32)), Some(Err(Error::Vulkan { .. }))));
}
