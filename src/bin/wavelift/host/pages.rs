//! The flags that describe a page table.

use wavelift::job::Job;
use wavelift::{PageLayout, Profile};

/// The console's pages have 16 KiB.
const PAGE_BITS: &str = "14";
/// A larger table would take too long to upload for each run, and gets two levels.
const MOST_BYTES_TO_RUN: u64 = 8 << 20;

/// The page table that a module is written for.
#[derive(clap::Args)]
pub struct PageChoices {
    /// The logarithm of a page's size. For a job with higher addresses, this rises with --address-bits
    #[arg(long, value_name = "N", default_value = PAGE_BITS)]
    page_bits: u32,
    /// The logarithm of the address space that the page table covers, or more if a job needs that
    #[arg(long, value_name = "N", default_value = "40")]
    address_bits: u32,
    /// The logarithm of the pages in a leaf, or 0 for one level [default: 0, if the device can bind that]
    #[arg(long, value_name = "N")]
    leaf_bits: Option<u32>,
    /// Mark the pages that the shader misses or writes
    #[arg(long)]
    page_marks: bool,
}

impl PageChoices {
    pub fn layout(&self, profile: &Profile) -> PageLayout {
        let mut layout = within(PageLayout::new(self.page_bits, self.address_bits), profile.max_storage_range.into());
        layout.leaf_bits = self.leaf_bits.unwrap_or(layout.leaf_bits);
        layout.marks_misses = self.page_marks;
        layout.marks_writes = self.page_marks;
        layout
    }
}

/// The page table that a job runs with.
#[derive(clap::Args)]
pub struct RunPages {
    /// For vulkan: reach addresses through a page table that starts empty, and fill it from the misses
    #[arg(long)]
    page_table: bool,
    /// The logarithm of that table's page size
    #[arg(long, value_name = "N", default_value = PAGE_BITS, requires = "page_table")]
    page_bits: u32,
}

impl RunPages {
    pub fn layout(&self, job: &Job) -> Option<PageLayout> {
        let mut layout = within(PageLayout::new(self.page_bits, address_bits_of(job)), MOST_BYTES_TO_RUN);
        layout.marks_misses = true;
        layout.marks_writes = true;
        self.page_table.then_some(layout)
    }
}

/// Gives a table two levels of about one size, if one level would take more bytes.
fn within(mut layout: PageLayout, most_bytes: u64) -> PageLayout {
    if layout.top_entries() > most_bytes / 8 {
        layout.leaf_bits = layout.top_entries().ilog2() / 2;
    }
    layout
}

/// The size of an address space that holds a job, with room for the last entry, which has to stay empty.
fn address_bits_of(job: &Job) -> u32 {
    let code = job.shaders().map(|(_, shader)| (shader.address, shader.code.len()));
    let extents = code.chain(job.regions.iter().map(|region| (region.address, region.bytes.len())));
    let end = extents.map(|(address, bytes)| address.saturating_add(bytes as u64)).max().unwrap_or(0);
    (u64::BITS - end.saturating_add(1 << 30).leading_zeros()).clamp(32, 48)
}

/// Makes a table cover a job's memory, with larger pages and no more entries.
pub fn cover(layout: &mut PageLayout, job: &Job) {
    let more = address_bits_of(job).saturating_sub(layout.address_bits);
    layout.address_bits += more;
    layout.page_bits = layout.page_bits.saturating_add(more);
}
