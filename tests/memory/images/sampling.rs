//! Samples and gathers, against the texturing equations of the Vulkan specification.

use std::array::from_fn;
use std::fmt::Write;

use half::f16;
use wavelift::job::Work;
use wavelift::{Stage, Target};

use super::*;
use crate::kernel::mnemonics;

const DEPTH: u32 = 22;

const REPEAT: u32 = 0;
const MIRROR: u32 = 1;
const EDGE: u32 = 2;
const MIRROR_ONCE: u32 = 3;
const BORDER: u32 = 6;
const MIRROR_ONCE_BORDER: u32 = 7;

#[derive(Clone, Copy)]
struct Sampler {
    wrap: u32,
    is_linear: bool,
    /// None, nearest or linear.
    mips: u32,
    /// Transparent black, opaque black or white.
    border: u32,
    /// Bits for less, equal and greater.
    passes: u32,
}

const TRILINEAR: Sampler = Sampler { wrap: REPEAT, is_linear: true, mips: 2, border: 0, passes: 1 };

impl Sampler {
    fn descriptor(self) -> [u32; 4] {
        let filters = (u32::from(self.is_linear) * 5) << 20 | self.mips << 26;
        [(self.wrap * 0o111) | self.passes << 12, 0xfff << 12, filters, self.border << 30]
    }

    /// `None` in the border.
    fn wrap(self, index: i32, size: i32) -> Option<u32> {
        let mirror = |index: i32| if index < 0 { -1 - index } else { index };
        let index = match self.wrap {
            REPEAT => index.rem_euclid(size),
            MIRROR => size - 1 - mirror(index.rem_euclid(2 * size) - size),
            EDGE => index.clamp(0, size - 1),
            MIRROR_ONCE => mirror(index).min(size - 1),
            MIRROR_ONCE_BORDER => mirror(index),
            _ => index,
        };
        (0..size).contains(&index).then_some(index as u32)
    }
}

/// One lane's sample.
#[derive(Clone, Copy)]
struct Lookup<'d> {
    image: Image,
    sampler: Sampler,
    data: &'d Bytes,
    coordinates: &'d [f32],
    layer: u32,
    offset: [i32; 3],
    comparand: Option<f32>,
}

impl<'d> Lookup<'d> {
    fn new(image: Image, sampler: Sampler, data: &'d Bytes, coordinates: &'d [f32]) -> Self {
        Self { image, sampler, data, coordinates, layer: 0, offset: [0; 3], comparand: None }
    }

    /// The texel at one corner of the footprint, and its weight.
    fn corner(self, level: u32, steps: [i32; 3]) -> ([f32; 4], f32) {
        let (mut place, mut weight) = ([Some(0), Some(0), Some(self.layer)], 1.0);
        for (axis, coordinate) in self.coordinates.iter().enumerate() {
            let size = self.image.extent(level)[axis];
            let at =
                coordinate * size as f32 + self.offset[axis] as f32 - if self.sampler.is_linear { 0.5 } else { 0.0 };
            let fraction = if self.sampler.is_linear { at - at.floor() } else { 0.0 };
            weight *= if steps[axis] == 1 { fraction } else { 1.0 - fraction };
            place[axis] = self.sampler.wrap(at.floor() as i32 + steps[axis], size as i32);
        }
        let texel = match place {
            [Some(x), Some(y), Some(z)] => self.image.floats(self.data, level, [x, y, z]),
            _ => [[0.0; 4], [0.0, 0.0, 0.0, 1.0], [1.0; 4]][self.sampler.border as usize],
        };
        let compare = |comparand: f32| (self.sampler.passes >> (comparand.total_cmp(&texel[0]) as i32 + 1) & 1) as f32;
        (self.comparand.map_or(texel, |comparand| [compare(comparand); 4]), weight)
    }

    fn in_level(self, level: u32) -> [f32; 4] {
        let corners = (0..1 << self.coordinates.len()).map(|bits| self.corner(level, from_fn(|axis| bits >> axis & 1)));
        corners.fold([0.0; 4], |sum, (texel, weight)| from_fn(|channel| sum[channel] + weight * texel[channel]))
    }

    fn sample(self, lod: f32) -> [f32; 4] {
        let lod = [0.0, lod.round(), lod][self.sampler.mips as usize].clamp(0.0, self.image.last as f32);
        let [near, far] = [lod.floor(), lod.ceil()].map(|level| self.in_level(level as u32));
        from_fn(|channel| near[channel] + (far[channel] - near[channel]) * lod.fract())
    }

    fn gather(self, lod: f32, channel: usize) -> [f32; 4] {
        let level = (lod.round() as u32).min(self.image.last);
        [[0, 1, 0], [1, 1, 0], [1, 0, 0], [0, 0, 0]].map(|steps| self.corner(level, steps).0[channel])
    }
}

fn halves(low: f32, high: f32) -> u32 {
    u32::from(f16::from_f32(low).to_bits()) | u32::from(f16::from_f32(high).to_bits()) << 16
}

/// From -1 to 2, and never on the edge or the centre of a texel.
fn coordinate(seed: u32) -> f32 {
    (2 * fastrand::Rng::with_seed(seed.into()).u32(..96) + 1) as f32 / 64.0 - 1.0
}

/// Every operand that an opcode may take, for a plane of 16 × 16 texels. Each source of the level gives another one.
struct Operands {
    offset: [i32; 3],
    bias: f32,
    comparand: f32,
    gradient_lod: f32,
    quad_lod: f32,
    coordinates: [f32; 2],
    level: f32,
    least: f32,
}

impl Operands {
    fn of(lane: u32) -> Self {
        let quad = lane / 4;
        let step = (1 << (quad % 3)) as f32 / 16.0;
        Self {
            offset: [lane as i32 % 5 - 2, 3 - lane as i32 % 7, 0],
            bias: (quad / 3) as f32 - 1.0,
            comparand: (2 * (lane * 13 % 64) + 1) as f32 / 128.0,
            gradient_lod: ((quad + 1) % 4) as f32,
            quad_lod: (quad % 3) as f32,
            coordinates: [0, 1].map(|axis| coordinate(2 * quad + axis) + step * (lane >> axis & 1) as f32),
            level: (quad % 4) as f32 + 0.25,
            least: (quad % 2) as f32 + 0.25,
        }
    }

    /// From v10 on.
    fn registers(&self) -> Vec<u32> {
        let ([x, y, _], [u, v]) = (self.offset.map(|offset| offset as u32 & 63), self.coordinates);
        let slope = self.gradient_lod.exp2() / 16.0;
        let floats = bits([self.bias, self.comparand, slope, 0.0, 0.0, slope / 2.0, u, v, self.level, self.least]);
        let packed = [halves(slope, 0.0), halves(0.0, slope / 2.0), halves(u, v), halves(self.level, 0.0)];
        [&[x | y << 8], &floats[..], &packed].concat()
    }
}

/// An opcode, understood from the parts of its name.
#[derive(Clone, Copy)]
struct Name<'n>(&'n str);

impl Name<'_> {
    fn has(self, part: &str) -> bool {
        self.0.split('_').any(|own| own == part)
    }

    fn has_gradients(self) -> bool {
        self.has("d") || self.has("cd")
    }

    fn text(self) -> String {
        let parts: [(bool, &[u32]); 7] = [
            (self.has("o"), &[10]),
            (self.has("b"), &[11]),
            (self.has("c"), &[12]),
            (self.has_gradients(), if self.has("g16") { &[21, 22] } else { &[13, 14, 15, 16] }),
            (true, &[17, 18]),
            (self.has("l"), &[19]),
            (self.has("cl"), &[20]),
        ];
        let sources: Vec<u32> = parts.iter().filter(|part| part.0).flat_map(|part| part.1).copied().collect();
        let mut text: String = (40..).zip(&sources).map(|(to, from)| format!("v_mov_b32 v{to}, v{from};")).collect();
        let (dmask, results) = match (self.has("gather4"), self.has("c")) {
            (false, true) => (1, "v4"),
            (true, true) => (1, "v[4:7]"),
            (true, false) => (4, "v[4:7]"),
            (false, false) => (15, "v[4:7]"),
        };
        let (last, dim) = (39 + sources.len(), Shape::Plane.dim());
        // A comparison sees the same bytes as an image of depth.
        let reformat = format!("s_xor_b32 s17, s17, {};", if self.has("c") { (FOUR_FLOATS ^ DEPTH) << 20 } else { 0 });
        let instruction = format!("{} {results}, v[40:{last}], s[16:23], s[24:27] dmask:{dmask} {dim}", self.0);
        writeln!(text, "{reformat} {instruction}; {reformat}").unwrap();
        text + if results == "v4" { "put v4;" } else { "put v4, v5, v6, v7;" }
    }

    fn result(self, lookup: Lookup, given: &Operands) -> Vec<u32> {
        let offset = if self.has("o") { given.offset } else { [0; 3] };
        let image = if self.has("c") { Image { format: DEPTH, texel_bytes: 4, ..lookup.image } } else { lookup.image };
        let lookup = Lookup { image, offset, comparand: self.has("c").then_some(given.comparand), ..lookup };
        let lod = match () {
            () if self.has("lz") => 0.0,
            () if self.has("l") => given.level,
            () if self.has_gradients() => given.gradient_lod,
            () => given.quad_lod + if self.has("b") { given.bias } else { 0.0 },
        };
        let lod = if self.has("cl") { lod.max(given.least) } else { lod };
        match (self.has("gather4"), self.has("c")) {
            (true, _) => bits(lookup.gather(lod, 2)),
            (false, true) => bits([lookup.sample(lod)[0]]),
            (false, false) => bits(lookup.sample(lod)),
        }
    }
}

fn pyramid() -> Image {
    Image::plane(FOUR_FLOATS, 16, [16, 16], 4)
}

#[track_caller]
fn check_names(kernel: &Kernel, names: &[Name]) {
    let given = kernel
        .given(pyramid().descriptor(), TRILINEAR.descriptor(), &float_data(), |lane| Operands::of(lane).registers());
    given.within(1e-5).check(|lane, data| {
        let operands = Operands::of(lane);
        let lookup = Lookup::new(pyramid(), TRILINEAR, data, &operands.coordinates);
        names.iter().flat_map(|name| name.result(lookup, &operands)).collect()
    });
}

fn names() -> Vec<Name<'static>> {
    mnemonics().map(Name).filter(|name| name.has("image") && (name.has("sample") || name.has("gather4"))).collect()
}

#[test]
fn every_sample_and_gather_opcode() {
    assert_eq!(names().len(), 80);
    for names in names().chunks(4) {
        let Some(kernel) = kernel(&names.iter().map(|name| name.text()).collect::<String>()) else { return };
        println!("{:?}", Vec::from_iter(names.iter().map(|name| name.0)));
        check_names(&kernel, names);
    }
}

#[test]
fn the_ps5s_adjusting_opcodes_are_the_plain_ones_with_a_note() {
    let is_implicit = |name: &Name| name.has("sample") && !(name.has_gradients() || name.has("l") || name.has("lz"));
    let names: Vec<_> = names().into_iter().filter(is_implicit).collect();
    assert_eq!(names.len(), 16);
    for names in names.chunks(4) {
        let text: String = names.iter().map(|name| name.text()).collect();
        let Some(mut kernel) = kernel_on(Target::Gfx1013, &text) else { return };
        let Work::Dispatch(dispatch) = &mut kernel.job.work else { unreachable!() };
        // Bit 0 of an image instruction is bit 7 of its opcode.
        let instructions = dispatch.shader.code.chunks_mut(4).filter(|word| word[3] >> 2 == 0b11_1100);
        assert_eq!(instructions.map(|word| word[0] |= 1).count(), 4);
        check_names(&kernel, names);

        let (_, guest) = kernel.job.shaders().next().unwrap();
        let shader = wavelift::Shader::analyse(&kernel.job.source(Stage::Compute, guest)).unwrap();
        let module = shader.emit(&Default::default(), &Default::default()).unwrap();
        assert!(module.assumptions.iter().any(|text| text.contains("adjustment is undocumented")));
    }
}

#[test]
fn levels_of_detail_and_16_bit_operands() {
    let rest = format!("s[16:23], s[24:27] dmask:{{}} {}", Shape::Plane.dim());
    let [one, two, all] = ["1", "3", "15"].map(|dmask| rest.replace("{}", dmask));
    let text = format!(
        "image_get_lod v[4:5], v[17:18], {two}; put v4, v5
        image_sample_l v[4:7], v[23:24], {all} a16; put v4, v5, v6, v7
        image_gather4_lz v[4:5], v[17:18], {one} d16; put v4, v5"
    );
    let Some(kernel) = kernel(&text) else { return };
    let given = kernel
        .given(pyramid().descriptor(), TRILINEAR.descriptor(), &float_data(), |lane| Operands::of(lane).registers());
    given.check(|lane, data| {
        let Operands { coordinates, quad_lod, level, .. } = Operands::of(lane);
        let lookup = Lookup::new(pyramid(), TRILINEAR, data, &coordinates);
        let [a, b, c, d] = lookup.gather(0.0, 0);
        [bits([quad_lod; 2]), bits(lookup.sample(level)), vec![halves(a, b), halves(c, d)]].concat()
    });
}

#[test]
fn every_wrap_mode_filter_border_and_comparison() {
    let names = [Name("image_sample_l"), Name("image_sample_c_lz")];
    let Some(kernel) = kernel(&names.map(Name::text).concat()) else { return };
    let modes = [REPEAT, MIRROR, EDGE, MIRROR_ONCE, BORDER, BORDER, BORDER, MIRROR_ONCE_BORDER];
    for (index, wrap) in (0..).zip(modes.repeat(2)) {
        let sampler = Sampler { wrap, is_linear: index < 8, mips: index % 3, border: index % 3, passes: index % 8 };
        let operands = |lane| Operands { coordinates: [coordinate(lane), coordinate(32 + lane)], ..Operands::of(lane) };
        let given = kernel
            .given(pyramid().descriptor(), sampler.descriptor(), &float_data(), |lane| operands(lane).registers());
        println!("sampler {index}");
        given.within(1e-5).check(|lane, data| {
            let operands = operands(lane);
            let lookup = Lookup::new(pyramid(), sampler, data, &operands.coordinates);
            names.iter().flat_map(|name| name.result(lookup, &operands)).collect()
        });
    }
}

/// The CPU leaves the level of detail out where no lane minifies.
#[test]
fn a_magnified_sample_keeps_its_samplers_bias_and_least_level() {
    let name = Name("image_sample_d");
    let Some(kernel) = kernel(&name.text()) else { return };
    for (mips, bias, least) in [(2, 0.0, 0.0), (2, 2.0, 0.0), (2, -1.0, 1.25), (1, 0.0, 1.25f32)] {
        let sampler = Sampler { mips, ..TRILINEAR };
        let mut words = sampler.descriptor();
        words[1] |= (256.0 * least) as u32;
        words[2] |= (256.0 * bias) as i32 as u32 & 0x3fff;
        // Only the last quad minifies.
        let lod = |lane: u32| if lane < 28 { -((lane / 4 % 4) as f32) } else { 3.0 };
        let operands = |lane| Operands { gradient_lod: lod(lane), ..Operands::of(lane) };
        let given = kernel.given(pyramid().descriptor(), words, &float_data(), |lane| operands(lane).registers());
        given.within(1e-5).check(|lane, data| {
            let coordinates = operands(lane).coordinates;
            bits(Lookup::new(pyramid(), sampler, data, &coordinates).sample((lod(lane) + bias).max(least)))
        });
    }
}

#[test]
fn every_shape() {
    use Shape::*;
    let shapes = [
        (Line, [8, 1, 1], 1),
        (Lines, [8, 1, 3], 1),
        (Planes, [8, 4, 3], 2),
        (Volume, [8, 4, 4], 3),
        (Cube, [8, 8, 12], 2),
    ];
    for (shape, size, axes) in shapes {
        let (image, has_layers) = (Image { shape, size, last: 2, ..pyramid() }, !matches!(shape, Line | Volume));
        let last = 10 + axes + u32::from(has_layers);
        let text = format!("image_sample_l v[4:7], v[10:{last}], s[16:23], s[24:27] dmask:15 {}", shape.dim());
        let Some(kernel) = kernel(&(text + "; put v4, v5, v6, v7")) else { return };
        let level = |lane: u32| (lane / 4 % 4) as f32 / 2.0;
        // A cube's footprints stay on their faces.
        let along = |seed| {
            if shape == Cube {
                (coordinate(seed) * 16.0).floor().rem_euclid(8.0) / 16.0 + 0.25
            } else {
                coordinate(seed)
            }
        };
        let coordinates = |lane| Vec::from_iter((0..axes).map(|axis| along(3 * lane + axis)));
        let operands = |lane: u32| {
            let (origin, slice) = (if shape == Cube { 1.0 } else { 0.0 }, lane % size[2]);
            let layer = has_layers.then_some(if shape == Cube { slice / 6 * 8 + slice % 6 } else { slice } as f32);
            coordinates(lane).iter().map(|at| at + origin).chain(layer).chain([level(lane)]).map(f32::to_bits).collect()
        };
        println!("{}", shape.dim());
        kernel.given(image.descriptor(), TRILINEAR.descriptor(), &float_data(), operands).within(1e-5).check(
            |lane, data| {
                let coordinates = coordinates(lane);
                let lookup = Lookup { layer: lane % size[2], ..Lookup::new(image, TRILINEAR, data, &coordinates) };
                bits(lookup.sample(level(lane)))
            },
        );
    }
}

#[test]
fn descriptors_that_cannot_be_traced_come_from_the_heap() {
    let name = Name("image_sample_l");
    // The offset is a zero that a lane loads.
    let reload = "global_load_dword v3, v63, s[0:1] offset:1020
        v_readfirstlane_b32 s8, v3; s_load_dwordx8 s[16:23], s[4:5], s8; s_load_dwordx4 s[24:27], s[4:5], s8 offset:32;";
    let Some(kernel) = kernel(&(reload.to_owned() + &name.text())) else { return };
    check_names(&kernel, &[name]);
}

#[test]
fn a_cube_that_is_not_square_is_sampled_alike_or_refused() {
    let image = Image { shape: Shape::Cube, size: [4, 8, 6], last: 0, ..pyramid() };
    let text = format!("image_sample_lz v[4:7], v[10:12], s[16:23], s[24:27] dmask:15 {}", image.shape.dim());
    let Some(kernel) = kernel(&(text + "; put v4, v5, v6, v7")) else { return };
    let place = |lane: u32| [lane % 4, lane / 4].map(|step| 0.25 + step as f32 / 16.0);
    let operands = |lane: u32| bits([place(lane)[0] + 1.0, place(lane)[1] + 1.0, (lane % 6) as f32]);
    let results = kernel.given(image.descriptor(), TRILINEAR.descriptor(), &float_data(), operands).run_everywhere();
    for (back_end, result) in &results {
        match result {
            Err(error) if *back_end == "vulkan" => assert!(error.to_string().contains("used as a cube"), "{error}"),
            _ => assert!(result.is_ok() && *result == results[0].1, "{back_end}"),
        }
    }
}

#[test]
fn a_cube_is_sampled_in_the_direction_that_its_coordinates_came_from() {
    let image = Image { shape: Shape::Cube, size: [8, 8, 12], last: 0, ..pyramid() };
    let sampler = Sampler { is_linear: false, ..TRILINEAR }.descriptor();
    let operands = |lane: u32| {
        let [x, y, z] = [0, 1, 2].map(|axis| coordinate(3 * lane + axis) - 0.5 + (axis + 1) as f32 / 509.0);
        bits([x, y, z, lane as f32 / 16.0])
    };
    // Only the first is the usual code. In the others the place is not the direction's, or the layer has a fraction.
    let variants = [("1.5", "v_rndne_f32"), ("1.25", "v_rndne_f32"), ("1.5", "v_mov_b32")];
    let mut sizes = Vec::new();
    for (centre, rounding) in variants {
        let text = format!(
            "v_cubema_f32 v3, v10, v11, v12; v_cubesc_f32 v4, v10, v11, v12; v_cubetc_f32 v5, v10, v11, v12
            v_cubeid_f32 v6, v10, v11, v12; v_rcp_f32 v3, |v3|; {rounding} v13, v13
            v_fmaak_f32 v4, v4, v3, {centre}; v_mul_f32 v5, v5, v3; v_add_f32 v5, 1.5, v5; v_fmamk_f32 v6, v13, 8.0, v6
            image_sample_lz v[4:7], v[4:6], s[16:23], s[24:27] dmask:15 {}; put v4, v5, v6, v7",
            image.shape.dim()
        );
        let Some(kernel) = kernel(&text) else { return };
        let given = kernel.given(image.descriptor(), sampler, &float_data(), operands);
        sizes.push(module_for_a_renderer(&given).words.len());
        check_against_reference(given, 0.0);
    }
    assert!(sizes[0] + 200 < sizes[1].min(sizes[2]), "{sizes:?}");
}
