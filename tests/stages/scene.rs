//! A small draw job from assembly, and ways to run it everywhere.

use std::fmt::Write as _;
use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use wavelift::Engine;

use crate::common::{output_of, tools, wavelift};

/// The width and height of every target.
pub const SIZE: usize = 8;

/// What a colour target's dwords hold before the draw.
pub const BLANK: u32 = 0x4479_c000;

/// Loads a [`Corner`] into v[8:23], given its index in v0 and the table's address in s[0:1].
pub const FETCH: &str = "
    v_lshlrev_b32 v1, 6, v0
    global_load_dwordx4 v[8:11], v1, s[0:1]
    global_load_dwordx4 v[12:15], v1, s[0:1] offset:16
    global_load_dwordx4 v[16:19], v1, s[0:1] offset:32
    global_load_dwordx4 v[20:23], v1, s[0:1] offset:48
    s_waitcnt vmcnt(0)
";

pub const EXPORT: &str = "
    exp pos0 v8, v9, v10, v11
    exp pos1 v12, v13, v14, v15 done
    exp param0 v16, v17, v18, v19
    exp param1 v20, v21, v22, v23
";

/// `pos0`, `pos1`, `param0` and `param1`.
pub type Corner = [[f32; 4]; 4];

/// A corner at a point of the target, in pixels.
pub fn corner(x: f32, y: f32, depth: f32, w: f32, parameter: [f32; 4]) -> Corner {
    let clip = |pixels: f32| (2.0 * pixels / SIZE as f32 - 1.0) * w;
    [[clip(x), clip(y), depth * w, w], [0.0; 4], parameter, [0.0; 4]]
}

/// Both shaders have the corners' address in s[0:1], and that of 64 zeroed bytes, `counters`, in s[2:3].
#[derive(Clone)]
pub struct Scene {
    pub vertex: String,
    pub pixel: String,
    pub wave_size: u32,
    pub registers: Vec<(&'static str, u32)>,
    pub corners: Vec<Corner>,
    /// The draw has indices unless this is empty.
    pub indices: Vec<u32>,
    /// How many vertices are drawn, if not all corners or indices.
    pub vertices: Option<usize>,
    /// The vertex shader's user SGPRs from s4 on, and further lines for its table.
    pub more_user_data: Vec<u32>,
    pub vertex_keys: &'static str,
    /// The format of each colour target.
    pub colors: Vec<&'static str>,
    /// Each way in which it runs on Vulkan.
    pub vulkan_flags: &'static [&'static str],
    /// Why lavapipe refuses it, if it does.
    pub lavapipe_lacks: Option<&'static str>,
}

/// What a draw left in memory. Depths start at 0.5.
pub struct Frame {
    backend: &'static str,
    folder: TempDir,
}

impl Scene {
    /// One clockwise triangle over the whole target, at depth 0.25. `param0` is the pixel's x and y, then 3 and 4.
    pub fn new(pixel: &str) -> Self {
        let corners = [[0.0, 0.0], [16.0, 0.0], [0.0, 16.0]].map(|[x, y]| corner(x, y, 0.25, 1.0, [x, y, 3.0, 4.0]));
        let registers = vec![
            ("SPI_SHADER_PGM_RSRC1_VS", 0x2c000f),
            ("SPI_SHADER_PGM_RSRC1_GS", 0x2c000f),
            ("SPI_SHADER_PGM_RSRC1_PS", 0x2c000f),
            ("SPI_SHADER_PGM_RSRC2_VS", 8),
            ("SPI_SHADER_PGM_RSRC2_GS", 8),
            ("SPI_SHADER_PGM_RSRC2_PS", 8),
            ("SPI_PS_INPUT_ENA", 2),
            ("SPI_PS_INPUT_ADDR", 2),
            ("SPI_SHADER_COL_FORMAT", 9),
        ];
        Self {
            vertex: format!("{FETCH}{EXPORT}"),
            pixel: pixel.into(),
            wave_size: 64,
            registers,
            corners: corners.to_vec(),
            indices: Vec::new(),
            vertices: None,
            more_user_data: Vec::new(),
            vertex_keys: "",
            colors: vec!["rgba32_float"],
            vulkan_flags: &["vulkan"],
            lavapipe_lacks: None,
        }
    }

    pub fn set(mut self, register: &'static str, value: u32) -> Self {
        self.registers.retain(|&(name, _)| name != register);
        self.registers.push((register, value));
        self
    }

    pub fn inputs(self, bits: u32) -> Self {
        self.set("SPI_PS_INPUT_ENA", bits).set("SPI_PS_INPUT_ADDR", bits)
    }

    /// The job's folder, unless the assembler is missing.
    pub fn save(&self) -> Option<TempDir> {
        if !tools::have_program("llvm-mc-22") {
            return None;
        }
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();
        let mut text = "format = 1\ntarget = 'gfx1030'\n".to_owned();
        for (stage, code, address) in [("vertex", &self.vertex, 0x10_0000), ("pixel", &self.pixel, 0x20_0000)] {
            let path = |suffix: &str| folder.path().join(format!("{stage}.{suffix}"));
            fs::write(path("s"), format!("{code}\ns_endpgm\n")).unwrap();
            let mut assemble = Command::new("llvm-mc-22");
            assemble.args(["-triple=amdgcn", "-mcpu=gfx1030", "-filetype=obj"]);
            assemble.arg(format!("-mattr=+wavefrontsize{}", self.wave_size)).arg(path("s")).arg("-o").arg(path("o"));
            output_of(&mut assemble).unwrap();
            output_of(Command::new("llvm-objcopy-22").args(["-Obinary", "-j.text"]).arg(path("o")).arg(path("bin")))
                .unwrap();
            let (more, keys) =
                if stage == "vertex" { (&self.more_user_data[..], self.vertex_keys) } else { (&[][..], "") };
            let user_data = [&[0x1000, 0, 0x8000, 0], more].concat();
            let rest = format!("wave_size = {}\nuser_data = {user_data:?}\n{keys}", self.wave_size);
            writeln!(text, "[{stage}]\ncode = '{stage}.bin'\naddress = {address}\n{rest}").unwrap();
        }
        text += "[registers]\n";
        self.registers.iter().for_each(|(name, value)| writeln!(text, "{name} = {value}").unwrap());
        let colors =
            self.colors.iter().enumerate().map(|(n, format)| format!("{{memory='color{n}',format='{format}'}}"));
        let colors = colors.collect::<Vec<_>>().join(",");
        let count = if self.indices.is_empty() { self.corners.len() } else { self.indices.len() };
        let count = self.vertices.unwrap_or(count);
        writeln!(
            text,
            "[draw]\nvertices = {count}\nwidth = {SIZE}\nheight = {SIZE}\ndepth = 'depth'\ncolor = [{colors}]"
        )
        .unwrap();
        if !self.indices.is_empty() {
            let index_type = self.registers.iter().find(|(name, _)| *name == "VGT_INDEX_TYPE").map_or(0, |it| it.1);
            let bytes = |index: &u32| index.to_le_bytes().into_iter().take([2, 4, 1][index_type as usize]);
            write("indices", &self.indices.iter().flat_map(bytes).collect::<Vec<_>>());
            text += "indices = 'indices'\n[[memory]]\nname = 'indices'\naddress = 0x7004\nfile = 'indices'\n";
        }

        let mut region = |name: &str, address: usize, dwords: Vec<u32>| {
            write(name, &dwords.iter().flat_map(|dword| dword.to_le_bytes()).collect::<Vec<_>>());
            writeln!(text, "[[memory]]\nname = '{name}'\naddress = {address}\nfile = '{name}'").unwrap();
        };
        region("corners", 0x1000, self.corners.iter().flatten().flatten().map(|value| value.to_bits()).collect());
        region("counters", 0x8000, vec![0; 16]);
        region("depth", 0x9000, vec![0.5f32.to_bits(); SIZE * SIZE]);
        for index in 0..self.colors.len() {
            region(&format!("color{index}"), 0xa000 + 0x1000 * index, vec![BLANK; 4 * SIZE * SIZE]);
        }
        write("job.toml", text.as_bytes());
        Some(folder)
    }

    /// Draws it on every back end, and validates its SPIR-V for a desktop host.
    pub fn frames(&self) -> Vec<Frame> {
        let Some(job) = self.save() else { return Vec::new() };
        let mut backends = vec!["interp", "interp --optimized"];
        for (engine, flags) in [(Engine::Avx512, "cpu --isa avx512"), (Engine::Avx2, "cpu --isa avx2")] {
            if engine.is_supported() { backends.push(flags) } else { tools::skip(engine.name()) }
        }
        if tools::have_vulkan() {
            backends.extend(self.vulkan_flags);
        }
        let run = |backend| {
            let folder = tempfile::tempdir().unwrap();
            let mut command = wavelift("run", job.path(), &format!("--backend {backend} --out"));
            match (output_of(command.arg(folder.path())), self.lavapipe_lacks) {
                (Err(error), Some(lack)) if backend == "vulkan" && error.contains(lack) => None,
                (Err(error), _) => panic!("{backend}: {error}"),
                (Ok(_), _) => Some(Frame { backend, folder }),
            }
        };
        let frames = backends.into_iter().filter_map(run).collect();
        self.reflections();
        frames
    }

    /// The reflection of the vertex and of the pixel shader, whose modules are valid.
    pub fn reflections(&self) -> Option<[Value; 2]> {
        let (job, folder) = (self.save()?, tempfile::tempdir().unwrap());
        output_of(wavelift("convert", job.path(), "--out").arg(folder.path())).unwrap();
        let files: Vec<_> =
            walkdir::WalkDir::new(folder.path()).into_iter().map(|file| file.unwrap().into_path()).collect();
        Some(["vertex", "pixel"].map(|stage| {
            let reflections = files.iter().filter(|file| file.extension().is_some_and(|suffix| suffix == "json"));
            let mut parsed =
                reflections.map(|file| (file, serde_json::from_slice::<Value>(&fs::read(file).unwrap()).unwrap()));
            let (file, reflection) = parsed.find(|(_, reflection)| reflection["stage"] == stage).unwrap();
            if tools::have_program("spirv-val") {
                output_of(
                    Command::new("spirv-val").args(["--target-env", "vulkan1.2"]).arg(file.with_extension("spv")),
                )
                .unwrap();
            }
            reflection
        }))
    }

    /// Checks colour target 0 on every back end. `None` stands for a pixel that is not drawn.
    #[track_caller]
    pub fn expect(&self, color: impl Fn(f32, f32) -> Option<[f32; 4]>) {
        for frame in self.frames() {
            frame.expect("color0", |x, y| color(x, y).unwrap_or([f32::from_bits(BLANK); 4]));
        }
    }

    #[track_caller]
    pub fn expect_refusal(&self, words: &str) {
        let Some(job) = self.save() else { return };
        let error = output_of(&mut wavelift("run", job.path(), "--backend interp")).unwrap_err();
        assert!(error.contains(words), "{error}");
    }
}

impl Frame {
    pub fn dwords(&self, region: &str) -> Vec<u32> {
        let bytes = fs::read(self.folder.path().join(format!("{region}.bin"))).unwrap();
        bytes.as_chunks().0.iter().map(|&dword| u32::from_le_bytes(dword)).collect()
    }

    /// Checks a target against a function of the pixel's centre. Integers are passed as the floats with their bits.
    #[track_caller]
    pub fn expect<const N: usize>(&self, region: &str, value: impl Fn(f32, f32) -> [f32; N]) {
        for (index, got) in self.dwords(region).as_chunks::<N>().0.iter().enumerate() {
            let [x, y] = [index % SIZE, index / SIZE].map(|axis| axis as f32 + 0.5);
            let (got, want) = (got.map(f32::from_bits), value(x, y));
            let close = |(got, want): (&f32, f32)| {
                got.to_bits() == want.to_bits()
                    || !want.is_subnormal() && (got - want).abs() <= 2e-5 * want.abs().max(1.0)
            };
            assert!(
                got.iter().zip(want).all(close),
                "{}: {region} at ({x}, {y}) is {got:?}, not {want:?}",
                self.backend
            );
        }
    }

    #[track_caller]
    pub fn expect_counters(&self, want: &[u32]) {
        assert_eq!(&self.dwords("counters")[..want.len()], want, "{}", self.backend);
    }
}
