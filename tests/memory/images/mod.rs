//! Image instructions. The kernels find a T# in s[16:23], an S# in s[24:27], and their lane's operands from v10 on.

mod access;
mod arrays;
mod formats;
mod rules;
mod samplers;
mod sampling;
mod types;

use wavelift::job::CpuOptions;
use wavelift::{Engine, Module, Resolved, Shader, Target, WaveSize};

use crate::kernel::{Bytes, DATA, Kernel};

const OPERANDS: usize = 24;
const FOUR_FLOATS: u32 = 77;

/// Each reloads a descriptor at an offset of zero that only a lane knows.
const UNTRACE: &str = "global_load_dword v3, v63, s[0:1] offset:1020; v_readfirstlane_b32 s8, v3;";
const UNTRACE_IMAGE: &str = "s_load_dwordx8 s[16:23], s[4:5], s8;";
const UNTRACE_SAMPLER: &str = "s_load_dwordx4 s[24:27], s[4:5], s8 offset:32;";

/// A T#'s `TYPE`.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Line = 8,
    Plane,
    Volume,
    Cube,
    Lines,
    Planes,
    Multisampled,
    MultisampledPlanes,
}

impl Shape {
    fn dim(self) -> String {
        let names = ["1D", "2D", "3D", "CUBE", "1D_ARRAY", "2D_ARRAY", "2D_MSAA", "2D_MSAA_ARRAY"];
        format!("dim:SQ_RSRC_IMG_{}", names[self as usize - 8])
    }
}

/// A linear image at the start of `DATA`, whose rows have at most 256 bytes.
#[derive(Clone, Copy)]
struct Image {
    shape: Shape,
    format: u32,
    texel_bytes: u32,
    size: [u32; 3],
    /// The last level, or the base-2 logarithm of the sample count.
    last: u32,
}

impl Image {
    fn plane(format: u32, texel_bytes: u32, [width, height]: [u32; 2], last: u32) -> Self {
        Self { shape: Shape::Plane, format, texel_bytes, size: [width, height, 1], last }
    }

    fn descriptor(self) -> [u32; 8] {
        let [width, height, depth] = self.size.map(|size| size - 1);
        [
            (DATA >> 8) as u32,
            self.format << 20 | width << 30,
            width >> 2 | height << 14 | 1 << 31,
            0o7654 | self.last << 16 | (self.shape as u32) << 28,
            depth,
            self.last << 4,
            0,
            0,
        ]
    }

    fn extent(self, level: u32) -> [u32; 3] {
        let [width, height, depth] = self.size.map(|size| (size >> level).max(1));
        [width, height, if self.shape == Shape::Volume { depth } else { self.size[2] }]
    }

    /// A slice holds its levels from the smallest up. Each sample counts as a slice.
    fn offset(self, level: u32, [x, y, slice]: [u32; 3]) -> u32 {
        let last = if matches!(self.shape, Shape::Multisampled | Shape::MultisampledPlanes) { 0 } else { self.last };
        let rows_from = |first| (first..=last).map(|level| self.extent(level)[1]).sum::<u32>();
        256 * (slice * rows_from(0) + rows_from(level + 1) + y) + x * self.texel_bytes
    }

    fn floats(self, data: &Bytes, level: u32, place: [u32; 3]) -> [f32; 4] {
        [0, 4, 8, 12].map(|offset| f32::from_bits(data.dword(self.offset(level, place) + offset)))
    }
}

/// Multiples of 1/64 below 1, which blend without rounding.
fn float_data() -> Bytes {
    let mut data = Bytes::data();
    for offset in (0..data.0.len() as u32).step_by(4) {
        data.set(offset, 4, ((data.dword(offset) % 64) as f32 / 64.0).to_bits());
    }
    data
}

fn bits<const N: usize>(floats: [f32; N]) -> Vec<u32> {
    floats.map(f32::to_bits).to_vec()
}

fn kernel_on(target: Target, text: &str) -> Option<Kernel> {
    let loads = (0..OPERANDS / 4).map(|index| {
        format!("global_load_dwordx4 v[{}:{}], v2, s[4:5] offset:{};", 10 + 4 * index, 13 + 4 * index, 48 + 16 * index)
    });
    let prologue = format!(
        "s_load_dwordx8 s[16:23], s[4:5]; s_load_dwordx4 s[24:27], s[4:5], 32; v_mul_u32_u24 v2, {}, v0",
        4 * OPERANDS
    );
    Kernel::on(target, WaveSize::Wave32, &format!("{prologue}; {} {text}", String::from_iter(loads)))
}

fn kernel(text: &str) -> Option<Kernel> {
    kernel_on(Target::Gfx1030, text)
}

impl Kernel {
    fn given(&self, image: [u32; 8], sampler: [u32; 4], data: &Bytes, operands: impl Fn(u32) -> Vec<u32>) -> Self {
        let rows = (0..32).flat_map(|lane| operands(lane).into_iter().chain([0; OPERANDS]).take(OPERANDS));
        self.clone().with_data(data).with_input(&Vec::from_iter(image.into_iter().chain(sampler).chain(rows)))
    }
}

/// The module for a kernel's own key, for a renderer that offers nothing special.
fn module_for_a_renderer(kernel: &Kernel) -> Module {
    module_with_arrays(kernel, 0)
}

/// The same with room for so many descriptors of each kind.
pub fn module_with_arrays(kernel: &Kernel, room: u32) -> Module {
    let (stage, guest) = kernel.job.shaders().next().unwrap();
    let shader = Shader::analyse(&kernel.job.source(stage, guest)).unwrap();
    let mut resolved = Resolved::default();
    resolved.allow_arrays(&Default::default(), room);
    shader.resolve(&guest.launch(None), 16, &kernel.job.initial_memory().unwrap(), &mut resolved).unwrap();
    shader.emit(resolved.key(), &Default::default()).unwrap()
}

#[track_caller]
fn check_against_reference(kernel: Kernel, tolerance: f32) {
    let results = Bytes(kernel.job.run(&CpuOptions::new(Engine::Reference)).unwrap().regions[0].bytes.clone());
    assert!(results.0.iter().any(|&byte| byte != 0));
    kernel.within(tolerance).check(|lane, _| (0..4).map(|column| results.dword(1024 * lane + 4 * column)).collect());
}

#[track_caller]
fn check_vulkan_refuses(kernel: &Kernel, words: &str) {
    for (back_end, result) in kernel.run_everywhere() {
        match result {
            Err(error) => assert!(back_end == "vulkan" && error.to_string().contains(words), "{back_end}: {error}"),
            Ok(_) => assert_ne!(back_end, "vulkan"),
        }
    }
}
