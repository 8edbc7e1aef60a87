//! Writes the dispatch or draw that an emulator is about to run as a job, with the memory that it reaches.
//!
//! That memory is found by running the job on a copy. Whenever it faults for want of an address that the emulator has,
//! the memory around that address joins the copy and the job starts again. The pieces grow as the faults add up, so
//! there are few runs however scattered the accesses are.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::api::guard;
use crate::guest::registers::RegisterScope;
use crate::guest::registers::fields::depth_control;
use crate::job::state::{COLOR_STRIDE, DrawState, Role, TargetImage};
use crate::job::{ColorFormat, ColorTarget, DEPTH_PIXEL_SIZE, Dispatch, Draw, Job, Region, Shader, Work};
use crate::runner::CpuOptions;
use crate::{
    Engine, Error, FaultKind, GuestMemory, IndexFormat, Launch, Register, Registers, Resolved, Result, Source, Stage,
    limits,
};

/// The size of the first pieces of memory, and how many faults double it.
const FIRST_PIECE: u64 = 64 << 10;
const FAULTS_PER_DOUBLING: u64 = 8;

/// Targets and indices lie from here on, far above the guest's 48 bits.
const TARGETS: u64 = 0x7000 << 48;
const TARGET_STRIDE: u64 = 1 << 40;

/// Two values of `ZFUNC`.
const GREATER: u32 = 4;
const GREATER_OR_EQUAL: u32 = 6;

/// How long the runs may take together if the launch has no deadline.
const TIMEOUT: Duration = Duration::from_secs(10);

/// What a captured draw is, apart from its shaders.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct DrawShape {
    /// The number of vertices or indices in each instance.
    pub vertices: u32,
    /// The number of instances.
    pub instances: u32,
    /// Whether it is drawn to the guest's own targets, as the registers describe them and with what they hold now. If
    /// not, `colors` and `depth` describe cleared ones with one sample.
    pub guest_targets: bool,
    /// The width and height of the area that is drawn to. With the guest's targets, zeros stand for all that they share.
    pub size: [u32; 2],
    /// The colour targets, from `mrt0` up. They start as zeros.
    pub colors: Vec<ColorFormat>,
    /// Whether there is a depth target. It starts as 1.0, or as 0.0 if only greater depths pass.
    pub depth: bool,
    /// How many layers that area has. With the guest's targets, 0 stands for all that they share.
    pub layers: u32,
    /// The guest address of the first index, if the draw has indices.
    pub index_address: Option<u64>,
    /// Registers that the shaders' sources lack, such as those of the topology, the indices, the rings, the
    /// viewports, the tests, blending and the targets.
    /// [`Shader::source`](crate::Shader::source) has only those that matter to its shader.
    pub registers: Registers,
}

impl DrawShape {
    /// One instance, drawn to one target of 8-bit colour.
    pub fn new(vertices: u32, size: [u32; 2]) -> Self {
        Self {
            vertices,
            instances: 1,
            guest_targets: false,
            size,
            colors: vec![ColorFormat::Rgba8Unorm],
            depth: false,
            layers: 1,
            index_address: None,
            registers: Registers::new(),
        }
    }

    /// One instance, drawn to the guest's own targets. `registers` may be all that the emulator has.
    pub fn with_guest_targets(vertices: u32, registers: &Registers) -> Self {
        let registers = registers.iter().filter(|(register, _)| register.scope() == RegisterScope::Draw).collect();
        Self { guest_targets: true, colors: Vec::new(), layers: 0, registers, ..Self::new(vertices, [0, 0]) }
    }

    /// The cleared targets: the colours in order, and then the depth.
    fn cleared_targets(&self, registers: &Registers) -> Result<Vec<(String, Vec<u8>)>> {
        let [width, height] = self.size;
        limits::TARGET_EXTENT.check(width.max(height))?;
        limits::TARGET_LAYERS.check(self.layers)?;
        limits::COLOR_TARGETS.check(self.colors.len())?;
        let pixels = width as usize * height as usize * self.layers as usize;
        let depth_size = if self.depth { DEPTH_PIXEL_SIZE } else { 0 };
        let color_size: usize = self.colors.iter().map(|format| format.pixel_size()).sum();
        limits::CAPTURED_BYTES.check(pixels * (color_size + depth_size))?;
        let cleared = |(n, format): (u32, &ColorFormat)| (format!("target{n}"), vec![0; pixels * format.pixel_size()]);
        let is_reversed =
            matches!(depth_control::ZFUNC.of(registers.get(Register::DbDepthControl)), GREATER | GREATER_OR_EQUAL);
        let far: [u8; DEPTH_PIXEL_SIZE] = if is_reversed { 0f32 } else { 1f32 }.to_le_bytes();
        let depth = self.depth.then(|| ("depth".to_owned(), far.repeat(pixels)));
        Ok((0..).zip(&self.colors).map(cleared).chain(depth).collect())
    }
}

/// A shader, and what it is started with.
type Started<'s> = (&'s Source<'s>, &'s Launch<'s>);

impl Job {
    /// Writes a dispatch into `folder` as a job, with the part of guest memory that it reaches, and returns that job.
    ///
    /// Guest memory is only read. A shader that is refused, faults or never ends is captured all the same. Finding its
    /// memory takes until the launch's deadline at most, or 10 seconds if it has none.
    ///
    /// # Errors
    /// As for [`save`](Self::save), and if the source is not a compute shader or reaches more memory than the limit.
    pub fn capture_dispatch(
        (source, launch): (&Source, &Launch),
        groups: [u32; 3],
        memory: impl GuestMemory,
        folder: impl AsRef<Path>,
    ) -> Result<Self> {
        let work = Work::Dispatch(Dispatch::new(shader(Stage::Compute, source, launch)?, groups));
        let registers = crate::guest::grid::with_partial_size(registers(source).collect(), launch.threads);
        Self::new(source.target, work, registers).capture(launch, memory, folder.as_ref())
    }

    /// Like [`capture_dispatch`](Self::capture_dispatch), for a draw. The deadline is that of the pixel shader's launch.
    ///
    /// # Errors
    /// As for [`capture_dispatch`](Self::capture_dispatch), and if an index or a target is outside guest memory.
    pub fn capture_draw(
        vertex: (&Source, &Launch),
        pixel: (&Source, &Launch),
        shape: &DrawShape,
        memory: impl GuestMemory,
        folder: impl AsRef<Path>,
    ) -> Result<Self> {
        Self::capture_stages(None, vertex, Some(pixel), shape, memory, folder)
    }

    /// Like [`capture_draw`](Self::capture_draw), for a draw of patches. `vertex` is its domain shader.
    ///
    /// # Errors
    /// As for [`capture_draw`](Self::capture_draw).
    pub fn capture_patches(
        hull: (&Source, &Launch),
        vertex: (&Source, &Launch),
        pixel: (&Source, &Launch),
        shape: &DrawShape,
        memory: impl GuestMemory,
        folder: impl AsRef<Path>,
    ) -> Result<Self> {
        Self::capture_stages(Some(hull), vertex, Some(pixel), shape, memory, folder)
    }

    /// Like [`capture_draw`](Self::capture_draw), for a draw with any stages. Without a pixel shader, the deadline is that
    /// of the vertex shader's launch.
    ///
    /// # Errors
    /// As for [`capture_draw`](Self::capture_draw).
    pub fn capture_stages(
        hull: Option<(&Source, &Launch)>,
        vertex: (&Source, &Launch),
        pixel: Option<(&Source, &Launch)>,
        shape: &DrawShape,
        mut memory: impl GuestMemory,
        folder: impl AsRef<Path>,
    ) -> Result<Self> {
        let target = vertex.0.target;
        let sources = hull.into_iter().chain([vertex]).chain(pixel).map(|(source, _)| source);
        let mut registers: Registers = sources.flat_map(registers).collect();
        for started in hull.into_iter().chain([vertex]) {
            add_draw_registers(&mut registers, started)?;
        }
        let is_kept = |&(register, _): &(Register, u32)| shape.guest_targets || !describes_targets(register);
        let registers: Registers = registers.iter().chain(shape.registers.iter()).filter(is_kept).collect();

        let (mut own_regions, mut guest_regions) = (Vec::new(), Vec::new());
        let mut area = [shape.size[0], shape.size[1], shape.layers];
        if shape.guest_targets {
            let images = TargetImage::all(target, &registers)?;
            for (axis, extent) in area.iter_mut().enumerate().filter(|(_, extent)| **extent == 0) {
                *extent = images.iter().map(|image| image.extent[axis]).min().unwrap_or((axis == 2).into());
            }
            guest_regions = copy_targets(images, &mut memory)?;
        } else {
            own_regions = shape.cleared_targets(&registers)?;
        }
        let colors = shape.colors.iter().enumerate().map(|(region, &format)| ColorTarget { region, format });
        let mut draw = Draw {
            hull: hull.map(|(source, launch)| shader(Stage::Hull, source, launch)).transpose()?,
            vertex: shader(Stage::Vertex, vertex.0, vertex.1)?,
            pixel: pixel.map_or(Ok(Shader::none()), |(source, launch)| shader(Stage::Pixel, source, launch))?,
            vertices: shape.vertices,
            indices: None,
            instances: shape.instances,
            width: area[0],
            height: area[1],
            layers: area[2],
            rectangle: None,
            colors: colors.filter(|_| !shape.guest_targets).collect(),
            depth: (shape.depth && !shape.guest_targets).then_some(shape.colors.len()),
        };
        if let Some(address) = shape.index_address {
            draw.indices = Some(own_regions.len());
            own_regions.push(("indices".to_owned(), copy_indices(address, shape.vertices, &registers, &mut memory)?));
        }
        let mut job = Self::new(target, Work::Draw(draw), registers);
        join_overlapping_code(&mut job.work);
        for (n, (name, bytes)) in (0..).zip(own_regions) {
            job.regions.push(Region::new(name, TARGETS + n * TARGET_STRIDE, bytes));
        }
        job.regions.extend(guest_regions);
        job.capture(pixel.unwrap_or(vertex).1, memory, folder.as_ref())
    }

    fn capture(mut self, launch: &Launch, memory: impl GuestMemory, folder: &Path) -> Result<Self> {
        guard("capture", || {
            let deadline = launch.deadline.unwrap_or_else(|| Instant::now() + TIMEOUT);
            let targets = self.regions.len();
            let taken = self.code_regions().chain(self.regions.iter().map(|region| (region.address, &*region.bytes)));
            let taken = taken.map(|(address, bytes)| (address, address.saturating_add(bytes.len() as u64)));
            let mut copy = Copy { memory, taken: taken.collect(), pieces: BTreeMap::new(), bytes: 0, faults: 0 };
            self.copy_descriptors(&mut copy)?;
            let registers = self.registers.clone();
            self.drop_refused_state();
            loop {
                self.regions.truncate(targets);
                self.regions.extend(copy.regions());
                let timeout = deadline.saturating_duration_since(Instant::now());
                match self.run(&CpuOptions { timeout, ..CpuOptions::new(Engine::best()) }) {
                    Err(Error::Fault(fault)) => match fault.kind {
                        FaultKind::Access(address) if copy.add(address)? => {}
                        FaultKind::Cancelled => break tracing::warn!("the capture may lack memory: {fault}"),
                        _ => break,
                    },
                    _ => break,
                }
            }
            self.registers = registers;
            self.save(folder)
        })?;
        Ok(self)
    }

    /// Makes a draw run whose state cannot be replayed, so that whoever edits its registers has the memory that it needs.
    fn drop_refused_state(&mut self) {
        let Work::Draw(draw) = &self.work else { return };
        while let Err(Error::Register { register, .. }) = DrawState::new(self, draw)
            && let Some(refused) = Register::from_name(register).filter(|&register| self.registers.is_set(register))
        {
            let value = self.registers.get(refused);
            self.registers = self.registers.iter().filter(|&(register, _)| register != refused).collect();
            if refused.without_refused(value) != value {
                self.registers.set(refused, refused.without_refused(value));
            }
        }
    }

    /// Resolving also reads descriptors on paths that the run does not take, and they decide the key.
    fn copy_descriptors(&self, copy: &mut Copy<impl GuestMemory>) -> Result<()> {
        let addresses = RefCell::new(Vec::new());
        for (stage, shader) in self.shaders() {
            if let Ok(analysed) = crate::Shader::analyse(&self.source(stage, shader)) {
                let read = |address: u64, into: &mut [u8]| {
                    addresses.borrow_mut().extend([address, address.saturating_add(into.len() as u64 - 1)]);
                    copy.memory.read(address, into)
                };
                // Code that it jumps to may be refused, and is captured all the same.
                _ = analysed.resolve_for_cpu(&self.launch(stage, shader, None), read, &mut Resolved::default());
            } else {
                // It cannot run, so keep what its user SGPRs may point at for whoever mends it.
                let pairs = shader.user_data.windows(2);
                addresses.borrow_mut().extend(pairs.map(|pair| u64::from(pair[1] & 0xffff) << 32 | u64::from(pair[0])));
            }
        }
        addresses.into_inner().into_iter().try_for_each(|address| copy.add(address).map(drop))
    }
}

fn shader(stage: Stage, source: &Source, launch: &Launch) -> Result<Shader> {
    if source.stage != stage {
        let cause = format!("this is a {} shader, not a {} one", source.stage.name(), stage.name());
        return Err(Error::Usage { cause });
    }
    limits::CODE_BYTES.check(source.code.len())?;
    let used = launch.user_data.iter().rposition(|&word| word != 0).map_or(0, |last| last + 2);
    let user_data = launch.user_data.iter().copied().take(used).collect();
    Ok(Shader {
        entry: source.entry,
        user_data,
        distinct_pointers: source.distinct_pointers,
        draw_sgprs: source.draw_sgprs,
        ..Shader::new(source.image().own().to_vec(), launch.code_address, source.wave)
    })
}

fn registers(source: &Source) -> impl Iterator<Item = (Register, u32)> {
    source.registers.iter().filter(|(register, _)| register.matters_to(source.stage))
}

/// Adds the registers that belong to no shader: those of the draw, and those that hold the addresses of a launch.
fn add_draw_registers(registers: &mut Registers, (source, launch): Started) -> Result<()> {
    for (register, value) in source.registers.iter().filter(|(register, _)| register.scope() == RegisterScope::Draw) {
        registers.set(register, value);
    }
    launch.store_addresses(source.stage, registers)
}

/// Whether it says that the guest has a target, or how many samples those have.
fn describes_targets(register: Register) -> bool {
    let is_color_info =
        (0..limits::COLOR_TARGETS.most as u32).any(|n| register == Register::CbColor0Info.plus(COLOR_STRIDE * n));
    is_color_info || matches!(register, Register::DbZInfo | Register::DbStencilInfo | Register::PaScAaConfig)
}

/// A region for each target, with what it holds now. Targets that are parts of one image share theirs.
fn copy_targets(mut images: Vec<TargetImage>, memory: &mut impl GuestMemory) -> Result<Vec<Region>> {
    images.sort_by_key(|image| image.layout.address());
    let mut ranges: Vec<(Role, Range<u64>)> = Vec::new();
    for image in &images {
        let addresses = image.addresses();
        match ranges.last_mut() {
            Some((_, last)) if addresses.start < last.end => last.end = last.end.max(addresses.end),
            _ => ranges.push((image.role, addresses)),
        }
    }
    limits::CAPTURED_BYTES.check(ranges.iter().map(|(_, range)| range.end - range.start).sum::<u64>())?;
    let mut regions = Vec::new();
    for (role, Range { start, end }) in ranges {
        let mut bytes = vec![0; (end - start) as usize];
        if !read_across_mappings(memory, start, &mut bytes) {
            return Err(Error::Usage {
                cause: format!("`{role}`, at {start:#x}..{end:#x}, is not all in guest memory"),
            });
        }
        regions.push(Region::new(role.to_string(), start, bytes));
    }
    Ok(regions)
}

/// The draw's indices. A job needs them at the start of a region, so they get one of their own.
fn copy_indices(address: u64, count: u32, registers: &Registers, memory: &mut impl GuestMemory) -> Result<Vec<u8>> {
    let size = u64::from(count) * u64::from(IndexFormat::new(registers)?.bytes);
    limits::CAPTURED_BYTES.check(size)?;
    let mut bytes = vec![0; size as usize];
    if !read_across_mappings(memory, address, &mut bytes) {
        return Err(Error::Usage { cause: format!("the {count} indices at {address:#x} are not all in guest memory") });
    }
    // No region may be empty.
    bytes.resize(bytes.len().max(1), 0);
    Ok(bytes)
}

/// Says whether all of `into` could be read. A callback may refuse a read that spans two of its mappings.
fn read_across_mappings(memory: &mut impl GuestMemory, start: u64, into: &mut [u8]) -> bool {
    (0..).step_by(PAGE as usize).zip(into.chunks_mut(PAGE as usize)).all(|(offset, page)| {
        let address = start.wrapping_add(offset);
        memory.read(address, page)
            || (0..).zip(page.chunks_mut(1)).all(|(offset, byte)| memory.read(address.wrapping_add(offset), byte))
    })
}

/// An emulator that does not know where a shader ends passes more than the shader, and a job's files may not overlap.
fn join_overlapping_code(work: &mut Work) {
    let mut shaders = work.shaders_mut();
    shaders.sort_by_key(|shader| shader.address);
    for index in 1..shaders.len() {
        let (before, next) = (&shaders[index - 1], &shaders[index]);
        let (start, offset) = (before.address, next.address - before.address);
        let Some(rest) = before.code.get(offset as usize..).filter(|rest| !rest.is_empty()) else { continue };
        let joined = [&before.code[..], next.code.get(rest.len()..).unwrap_or_default()].concat();
        shaders[index].address = start;
        shaders[index].entry = shaders[index].entry.saturating_add(offset as u32);
        for shader in shaders[..=index].iter_mut().filter(|shader| shader.address == start) {
            shader.code.clone_from(&joined);
        }
    }
}

/// The part of guest memory that has been copied.
struct Copy<M> {
    memory: M,
    /// The start and end of each piece, code file and target.
    taken: BTreeMap<u64, u64>,
    pieces: BTreeMap<u64, Vec<u8>>,
    bytes: u64,
    faults: u64,
}

impl<M: GuestMemory> Copy<M> {
    /// Copies the memory around an address, and says whether that was new and could be read.
    fn add(&mut self, address: u64) -> Result<bool> {
        let below = self.taken.range(..=address).next_back().map_or(0, |(_, &end)| end);
        let above = self.taken.range(address..).next().map_or(TARGETS, |(&start, _)| start.min(TARGETS));
        if !(below..above).contains(&address) || !self.memory.read(address, &mut [0]) {
            return Ok(false);
        }
        let size = FIRST_PIECE << (self.faults / FAULTS_PER_DOUBLING).min(12);
        let first = address - address % size;
        let start = address - self.readable(address - first.max(below), |done, step| address - done - step);
        let end = address + self.readable((first + size).min(above) - address, |done, _| address + done);
        (self.bytes, self.faults) = (self.bytes + (end - start), self.faults + 1);
        limits::CAPTURED_BYTES.check(self.bytes)?;
        let mut bytes = vec![0; (end - start) as usize];
        read_across_mappings(&mut self.memory, start, &mut bytes);
        self.taken.insert(start, end);
        self.pieces.insert(start, bytes);
        Ok(true)
    }

    /// How many of `most` bytes in one direction can be read. `place` gives the address of `step` bytes past `done`.
    fn readable(&mut self, most: u64, place: impl Fn(u64, u64) -> u64) -> u64 {
        let (mut done, mut step, mut page) = (0, PAGE, [0; PAGE as usize]);
        while done < most && step > 0 {
            step = step.min(most - done);
            let is_readable = self.memory.read(place(done, step), &mut page[..step as usize]);
            (done, step) = if is_readable { (done + step, (2 * step).min(PAGE)) } else { (done, step / 2) };
        }
        done
    }

    /// Adjacent pieces make one region, since a Vulkan buffer cannot span two.
    fn regions(&self) -> Vec<Region> {
        let mut regions: Vec<Region> = Vec::new();
        for (&address, bytes) in &self.pieces {
            match regions.last_mut() {
                Some(last) if last.address + last.bytes.len() as u64 == address => last.bytes.extend(bytes),
                _ => regions.push(Region::new(format!("at-{address:x}"), address, bytes.clone())),
            }
        }
        regions
    }
}

const PAGE: u64 = 4096;
