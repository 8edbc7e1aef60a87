//! Checks a job file against itself and the lengths of the files that it names. No file is read and no region is
//! allocated here, so a job past a limit is refused at once.

use std::io;

use hashbrown::HashMap;
use toml::Spanned;

use super::schema::{DrawTable, ExpectTable, JobFile, MemoryTable, Problem, ShaderTable, unknown};
use super::state::TargetImage;
use super::{
    ColorTarget, DEPTH_PIXEL_SIZE, Dispatch, Draw, ElementType, Expectation, Job, Rectangle, Region, Shader, Work,
};
use crate::guest::registers::fields::num_thread::NUM_THREAD_FULL;
use crate::limits::{CODE_BYTES, COLOR_TARGETS, NAME_BYTES, REGION_BYTES, REGIONS, TARGET_EXTENT, THREADS, USER_SGPRS};
use crate::limits::{Limit, TARGET_LAYERS};
use crate::{IndexFormat, Register, Registers, Stage};

/// A valid job whose code, regions and expectations are still empty, and what belongs in each of them.
pub(super) struct Plan<'a> {
    pub job: Job,
    /// For the shaders in pipeline order, then the regions, then the expectations.
    pub contents: Vec<InitialBytes<'a>>,
}

/// `length` bytes from `file`, then zeros up to `size`.
#[derive(Clone, Copy)]
pub(super) struct InitialBytes<'a> {
    pub file: Option<&'a Spanned<String>>,
    pub length: u64,
    pub size: u64,
}

/// Gives the length of a file that the job names.
pub(super) type FileLength<'a> = &'a dyn Fn(&str) -> io::Result<u64>;

/// Returns a [`Problem`] at `$place` unless the condition holds.
macro_rules! require {
    ($condition:expr, $place:expr, $($cause:tt)+) => {
        if !$condition {
            return Err(Problem::at($place, format!($($cause)+)));
        }
    };
}

pub(super) fn validate<'a>(file: &'a JobFile, file_length: FileLength<'a>) -> Result<Plan<'a>, Problem> {
    let mut validator = Validator {
        tables: &file.memory,
        file_length,
        code: Vec::new(),
        code_files: Vec::new(),
        memory: Vec::new(),
        expected: Vec::new(),
        indices: HashMap::new(),
        extents: Vec::new(),
    };
    let registers = registers(file)?;
    let regions = validator.regions()?;
    let work = validator.work(file, &registers)?;
    validator.check_overlaps()?;
    let images = match work {
        Work::Draw(_) => TargetImage::all(file.target, &registers).ok(),
        Work::Dispatch(_) => Some(Vec::new()),
    };
    let expectations = validator.expectations(&file.expect, &work, images.as_deref())?;
    let job = Job { target: file.target, work, registers, regions, expectations };
    Ok(Plan { job, contents: [validator.code, validator.memory, validator.expected].concat() })
}

fn registers(file: &JobFile) -> Result<Registers, Problem> {
    let mut registers = Registers::new();
    let mut threads = 1;
    for (key, value) in &file.registers {
        let register = key.register;
        require!(!registers.is_set(register), value, "register `{register}` is given twice");
        registers.set(register, *value.get_ref());
        if matches!(register, Register::ComputeNumThreadX | Register::ComputeNumThreadY | Register::ComputeNumThreadZ) {
            threads *= u64::from(NUM_THREAD_FULL.of(*value.get_ref()).max(1));
            require!(
                THREADS.allows(threads),
                value,
                "`{register}` takes the workgroup over the limit of {} threads",
                THREADS.most
            );
        }
    }
    Ok(registers)
}

/// The addresses that a region or a code file takes.
struct AddressRange<'a> {
    what: String,
    start: &'a Spanned<u64>,
    end: u64,
}

struct Validator<'a> {
    tables: &'a [MemoryTable],
    file_length: FileLength<'a>,
    code: Vec<InitialBytes<'a>>,
    /// The name and address of each code file so far.
    code_files: Vec<(&'a String, u64)>,
    memory: Vec<InitialBytes<'a>>,
    expected: Vec<InitialBytes<'a>>,
    /// Regions by their names in lower case.
    indices: HashMap<String, usize>,
    extents: Vec<AddressRange<'a>>,
}

impl<'a> Validator<'a> {
    fn whole_file(&self, file: &'a Spanned<String>) -> Result<InitialBytes<'a>, Problem> {
        let length = (self.file_length)(file.get_ref()).map_err(|error| unreadable(file, &error))?;
        Ok(InitialBytes { file: Some(file), length, size: length })
    }

    fn place(&mut self, what: String, start: &'a Spanned<u64>, size: u64) -> Result<(), Problem> {
        let Some(end) = start.get_ref().checked_add(size) else {
            return Err(Problem::at(start, format!("{what} wraps around the end of the address space")));
        };
        self.extents.push(AddressRange { what, start, end });
        Ok(())
    }

    fn check_overlaps(&mut self) -> Result<(), Problem> {
        self.extents.sort_by_key(|extent| *extent.start.get_ref());
        let Some(pair) = self.extents.windows(2).find(|pair| pair[0].end > *pair[1].start.get_ref()) else {
            return Ok(());
        };
        let mut pair = [&pair[0], &pair[1]];
        pair.sort_by_key(|extent| extent.start.span().start);
        let [earlier, later] =
            pair.map(|AddressRange { what, start, end }| format!("{what} ({:#x}..{end:#x})", start.get_ref()));
        Err(Problem::at(pair[1].start, format!("{later} overlaps {earlier}")))
    }

    fn regions(&mut self) -> Result<Vec<Region>, Problem> {
        if let Some(extra) = self.tables.get(REGIONS.most as usize) {
            return Err(Problem::at(&extra.name, REGIONS.error().to_string()));
        }
        let mut regions = Vec::with_capacity(self.tables.len());
        let mut total = 0u64;
        for (index, table) in self.tables.iter().enumerate() {
            let name = table.name.get_ref();
            check_name(&table.name)?;
            let is_new = self.indices.insert(name.to_lowercase(), index).is_none();
            require!(is_new, &table.name, "duplicate region name `{name}` (letter case does not set names apart)");

            let contents = self.region_contents(table)?;
            total = total.saturating_add(contents.size);
            if !REGION_BYTES.allows(total) {
                let cause = format!("region `{name}` takes the job over the limit of {} GiB", REGION_BYTES.most >> 30);
                let place = table.size.as_ref().map_or(table.name.span(), Spanned::span);
                return Err(Problem { offset: Some(place.start), cause });
            }
            self.place(format!("region `{name}`"), &table.address, contents.size)?;
            self.memory.push(contents);
            regions.push(Region::new(name, *table.address.get_ref(), Vec::new()));
        }
        Ok(regions)
    }

    fn region_contents(&self, table: &'a MemoryTable) -> Result<InitialBytes<'a>, Problem> {
        let name = table.name.get_ref();
        require!(
            table.file.is_some() || table.size.is_some(),
            &table.name,
            "region `{name}` needs a `file` or a `size`"
        );
        let file = table.file.as_ref().map(|file| self.whole_file(file)).transpose()?;
        let mut contents = file.unwrap_or(InitialBytes { file: None, length: 0, size: 0 });
        if let Some(place) = &table.size {
            let (length, size) = (contents.length, *place.get_ref());
            require!(
                length <= size,
                place,
                "the file of region `{name}` has {length} bytes, more than its size of {size}"
            );
            contents.size = size;
        }
        require!(contents.size != 0, &table.name, "region `{name}` is empty");
        Ok(contents)
    }

    /// The index and the size of the region with this name.
    fn region(&self, name: &Spanned<String>) -> Result<(usize, u64), Problem> {
        match self.indices.get(&name.get_ref().to_lowercase()) {
            Some(&index) => Ok((index, self.memory[index].size)),
            None => {
                let names = self.tables.iter().map(|table| table.name.get_ref().as_str());
                Err(Problem::at(name, unknown("region", name.get_ref(), names)))
            }
        }
    }

    fn work(&mut self, file: &'a JobFile, registers: &Registers) -> Result<Work, Problem> {
        match (&file.compute, &file.dispatch, &file.vertex, &file.pixel, &file.draw) {
            (Some(compute), Some(dispatch), None, None, None) if file.hull.is_none() => {
                let shader = self.shader(Stage::Compute, compute.get_ref())?;
                Ok(Work::Dispatch(Dispatch { shader, groups: dispatch.get_ref().groups.0 }))
            }
            (None, None, Some(vertex), pixel, Some(draw)) => {
                let [hull, pixel] = [&file.hull, pixel].map(|table| table.as_ref().map(Spanned::get_ref));
                self.draw(vertex.get_ref(), [hull, pixel], draw.get_ref(), registers).map(Work::Draw)
            }
            (compute, dispatch, vertex, pixel, draw) => {
                let mut tables = [
                    compute.as_ref().map(|table| (table.span().start, "[compute]")),
                    dispatch.as_ref().map(|table| (table.span().start, "[dispatch]")),
                    file.hull.as_ref().map(|table| (table.span().start, "[hull]")),
                    vertex.as_ref().map(|table| (table.span().start, "[vertex]")),
                    pixel.as_ref().map(|table| (table.span().start, "[pixel]")),
                    draw.as_ref().map(|table| (table.span().start, "[draw]")),
                ];
                tables.sort();
                let (offsets, names): (Vec<_>, Vec<_>) = tables.into_iter().flatten().unzip();
                let found = if names.is_empty() { "none of them".to_owned() } else { names.join(", ") };
                let rule = "a job needs either [compute] and [dispatch], or [vertex] and [draw]";
                Err(Problem { offset: offsets.last().copied(), cause: format!("{rule}; this one has {found}") })
            }
        }
    }

    fn shader(&mut self, stage: Stage, table: &'a ShaderTable) -> Result<Shader, Problem> {
        let contents = self.whole_file(&table.code)?;
        let (length, address) = (contents.length, *table.address.get_ref());
        require!(CODE_BYTES.allows(length), &table.code, "the code is over the limit of {} MiB", CODE_BYTES.most >> 20);
        require!(length >= 4, &table.code, "the code has {length} bytes, too few for an instruction");
        require!(address.is_multiple_of(4), &table.address, "the code's address {address:#x} is not a multiple of 4");
        let mut shader = Shader::new(Vec::new(), address, table.wave_size.0);
        shader.distinct_pointers = table.distinct_pointers;
        shader.draw_sgprs = table.draw_sgprs;
        if let Some(place) = &table.entry {
            let entry = *place.get_ref();
            require!(entry.is_multiple_of(4), place, "`entry` {entry:#x} is not a multiple of 4");
            require!(u64::from(entry) + 4 <= length, place, "`entry` {entry:#x} is past the {length} bytes of code");
            shader.entry = entry;
        }
        if let Some(words) = &table.user_data {
            let count = words.get_ref().len();
            require!(
                USER_SGPRS.allows(count),
                words,
                "`user_data` has {count} words, over the limit of {}",
                USER_SGPRS.most
            );
            shader.user_data.clone_from(words.get_ref());
        }
        // One file with several entries takes its addresses once.
        if !self.code_files.contains(&(table.code.get_ref(), address)) {
            self.code_files.push((table.code.get_ref(), address));
            self.place(format!("the {} code", stage.name()), &table.address, length)?;
        }
        self.code.push(contents);
        Ok(shader)
    }

    fn pixel_shader(&mut self, table: Option<&'a ShaderTable>) -> Result<Shader, Problem> {
        if let Some(table) = table {
            return self.shader(Stage::Pixel, table);
        }
        self.code.push(InitialBytes { file: None, length: 0, size: 0 });
        Ok(Shader::none())
    }

    fn draw(
        &mut self,
        vertex: &'a ShaderTable,
        [hull, pixel]: [Option<&'a ShaderTable>; 2],
        table: &DrawTable,
        registers: &Registers,
    ) -> Result<Draw, Problem> {
        let mut draw = Draw {
            hull: hull.map(|hull| self.shader(Stage::Hull, hull)).transpose()?,
            vertex: self.shader(Stage::Vertex, vertex)?,
            pixel: self.pixel_shader(pixel)?,
            vertices: table.vertices,
            indices: table.indices.as_ref().map(|name| self.indices(name, table.vertices, registers)).transpose()?,
            instances: table.instances.unwrap_or(1),
            width: within("width", &table.width, TARGET_EXTENT)?,
            height: within("height", &table.height, TARGET_EXTENT)?,
            layers: table.layers.as_ref().map_or(Ok(1), |layers| within("layers", layers, TARGET_LAYERS))?,
            rectangle: table.rectangle.as_ref().map(|it| Rectangle::new(it.x, it.y, it.width, it.height)),
            colors: Vec::new(),
            depth: None,
        };
        for color in &table.color {
            let has_room = COLOR_TARGETS.allows(draw.colors.len() + 1);
            require!(has_room, &color.memory, "{}", COLOR_TARGETS.error());
            let region = self.target(&draw, &color.memory, color.format.pixel_size())?;
            draw.colors.push(ColorTarget { region, format: color.format });
        }
        draw.depth = table.depth.as_ref().map(|name| self.target(&draw, name, DEPTH_PIXEL_SIZE)).transpose()?;
        Ok(draw)
    }

    /// The region that starts with `count` indices.
    fn indices(&self, place: &Spanned<String>, count: u32, registers: &Registers) -> Result<usize, Problem> {
        let (region, size) = self.region(place)?;
        let format = IndexFormat::new(registers).map_err(|error| Problem::at(place, error.to_string()))?;
        let (name, needed) = (place.get_ref(), u64::from(count) * u64::from(format.bytes));
        require!(
            size >= needed,
            place,
            "region `{name}` is too small: it has {size} bytes, and {count} indices need {needed}"
        );
        Ok(region)
    }

    fn target(&self, draw: &Draw, place: &Spanned<String>, pixel_size: usize) -> Result<usize, Problem> {
        let (region, size) = self.region(place)?;
        let (name, Draw { width, height, .. }) = (place.get_ref(), draw);
        require!(packed_pixel_size(draw, region).is_none(), place, "region `{name}` is already a target");
        let needed = u64::from(width * height) * u64::from(draw.layers) * pixel_size as u64;
        let layers = if draw.layers == 1 { String::new() } else { format!("x{}", draw.layers) };
        require!(
            size >= needed,
            place,
            "region `{name}` is too small: it has {size} bytes, and this {width}x{height}{layers} target needs {needed}"
        );
        Ok(region)
    }

    /// `images` are the targets that the registers describe, unless those are refused.
    fn expectations(
        &mut self,
        tables: &'a [ExpectTable],
        work: &Work,
        images: Option<&[TargetImage]>,
    ) -> Result<Vec<Expectation>, Problem> {
        let mut expectations = Vec::with_capacity(tables.len());
        let mut total = 0;
        for table in tables {
            let (region, size) = self.region(&table.memory)?;
            let contents = self.whole_file(&table.file)?;
            let (name, length, element) = (table.memory.get_ref(), contents.length, table.element);
            require!(
                length == size,
                &table.file,
                "the expected file has {length} bytes, but region `{name}` has {size}"
            );
            total += size;
            require!(
                REGION_BYTES.allows(total),
                &table.file,
                "the expectations are over the limit of {} GiB",
                REGION_BYTES.most >> 30
            );
            require!(
                size.is_multiple_of(element.size() as u64),
                &table.memory,
                "the {size} bytes of region `{name}` are not a whole number of {element}"
            );
            let start = *self.tables[region].address.get_ref();
            let mut held =
                images.unwrap_or_default().iter().filter(|it| (start..start + size).contains(&it.layout.address()));
            let pixel_size = match work {
                Work::Draw(draw) => packed_pixel_size(draw, region).or(held.next().map(|image| image.format.bytes())),
                Work::Dispatch(_) => None,
            };
            let fits_pixel = pixel_size.is_none_or(|size| size >= element.size());
            require!(fits_pixel, &table.memory, "a pixel of target `{name}` is smaller than one {element}");
            let may_be_target = pixel_size.is_some() || images.is_none();
            let has_channels = may_be_target || element != ElementType::Channel;
            require!(has_channels, &table.memory, "only a target has channels, and region `{name}` is not one");
            let outliers = table.outliers.as_ref().filter(|count| *count.get_ref() != 0);
            if let Some(place) = outliers {
                require!(may_be_target, place, "`outliers` counts pixels, and region `{name}` is not a target");
            }
            self.expected.push(contents);
            expectations.push(Expectation {
                region,
                bytes: Vec::new(),
                element,
                abs: table.abs.0,
                rel: table.rel.0,
                outliers: outliers.map_or(0, |count| *count.get_ref()),
            });
        }
        Ok(expectations)
    }
}

/// The bytes in one pixel of the packed target that `region` holds, if it holds one.
fn packed_pixel_size(draw: &Draw, region: usize) -> Option<usize> {
    let color = draw.colors.iter().find(|color| color.region == region);
    color.map(|color| color.format.pixel_size()).or((draw.depth == Some(region)).then_some(DEPTH_PIXEL_SIZE))
}

pub(super) fn unreadable(file: &Spanned<String>, error: &io::Error) -> Problem {
    Problem::at(file, format!("cannot read `{}`: {error}", file.get_ref()))
}

fn within(key: &str, place: &Spanned<u32>, limit: Limit) -> Result<u32, Problem> {
    let extent = *place.get_ref();
    require!(extent != 0 && limit.allows(extent), place, "`{key}` is {extent}, outside 1 to {}", limit.most);
    Ok(extent)
}

/// A region is written out as `NAME.bin`, so its name must be one plain file name.
fn check_name(place: &Spanned<String>) -> Result<(), Problem> {
    let name = place.get_ref();
    require!(!name.is_empty(), place, "a region's name is empty");
    require!(NAME_BYTES.allows(name.len()), place, "a region's name is over the limit of {} bytes", NAME_BYTES.most);
    match name.chars().find(|&c| c.is_control() || r#"/\:*?"<>|"#.contains(c)) {
        Some(c) => {
            Err(Problem::at(place, format!("region name {name:?} becomes a file name, so it cannot hold {c:?}")))
        }
        None => Ok(()),
    }
}
