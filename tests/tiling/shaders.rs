//! Shaders that load from tiled images.

use std::collections::HashMap;

use wavelift::job::{CpuOptions, Dispatch, Job, Region, Shader, Work};
use wavelift::vulkan::Device;
use wavelift::{Engine, FloatMode, Register, Registers, Resolved, SpirvOptions, WaveSize};

use crate::common::{check_all, job_path, load, output_of, prepare, tools, wavelift};
use crate::{ADDRESS, Image, Point, vectors};

const ROWS: u64 = 0x1000;

/// Each lane loads the element at the four coordinates in its row of `ROWS`, and puts it there. The T# is in s[0:7].
fn loader(kind: u32) -> Option<Vec<u8>> {
    let (dim, opcode, last) = [
        ("1D", "image_load_mip_pck", 5),
        ("2D", "image_load_mip_pck", 6),
        ("3D", "image_load_mip_pck", 7),
        ("CUBE", "image_load_mip_pck", 7),
        ("1D_ARRAY", "image_load_mip_pck", 6),
        ("2D_ARRAY", "image_load_mip_pck", 7),
        ("2D_MSAA", "image_load_pck", 6),
        ("2D_MSAA_ARRAY", "image_load_pck", 7),
    ][kind as usize];
    let text = format!(
        "v_lshlrev_b32 v0, 4, v0
        global_load_dwordx4 v[4:7], v0, s[8:9]
        {opcode} v[8:11], v[4:{last}], s[0:7] dmask:15 dim:SQ_RSRC_IMG_{dim}
        global_store_dwordx4 v0, v[8:11], s[8:9]
        s_endpgm"
    );
    tools::assemble(&text, "gfx1013", 32)
}

/// What a point's element holds.
fn element(image: &Image, point: &Point) -> Vec<u8> {
    let mut bytes = vec![0; image.bytes as usize];
    fastrand::Rng::with_seed(point.offset).fill(&mut bytes);
    bytes
}

/// A job whose only image memory is the elements of the points, so that any other offset is a fault.
fn job(image: &Image, code: &[u8]) -> Job {
    let mut shader = Shader::new(code.to_vec(), 0x10_0000, WaveSize::Wave32);
    shader.user_data = [&image.descriptor()[..], &[ROWS as u32, 0]].concat();
    let mut registers = Registers::default();
    registers.set(Register::ComputePgmRsrc1, 0xc_0003).set(Register::ComputePgmRsrc2, 10 << 1);
    registers.set(Register::ComputeNumThreadX, image.points.len() as u32);
    let mut job = Job::new(image.target, Work::Dispatch(Dispatch::new(shader, [1, 1, 1])), registers);
    let mut rows = Vec::new();
    for point in &image.points {
        let mut row = vec![point.element[0]];
        row.extend((image.dimensions > 1).then_some(point.element[1]));
        row.extend((image.dimensions > 2 || image.extent[2] > 1).then_some(point.element[2]));
        row.push(if image.samples > 1 { point.sample } else { point.level });
        row.resize(4, 0);
        rows.extend(row);
        if job.regions.iter().all(|region| region.address != ADDRESS + point.offset) {
            job.regions.push(Region::new(point.offset.to_string(), ADDRESS + point.offset, element(image, point)));
        }
    }
    job.regions.insert(0, Region::new("rows", ROWS, bytemuck::cast_slice(&rows).to_vec()));
    job
}

fn engines() -> impl Iterator<Item = Engine> {
    [Engine::Reference, Engine::Avx2, Engine::Avx512].into_iter().filter(|engine| engine.is_supported())
}

/// Compressed formats cannot be read packed. The jobs of the corpus have them.
#[test]
fn every_offset_that_a_shader_loads_from_is_that_of_addrlib() {
    let Some(loaders) = (0..8).map(loader).collect::<Option<Vec<_>>>() else { return };
    for image in vectors().iter().filter(|image| image.side == 1) {
        let job = job(image, &loaders[image.kind() as usize]);
        for engine in engines() {
            let run = job.run(&CpuOptions::new(engine)).unwrap_or_else(|error| panic!("{error}: {image:?}"));
            for (point, row) in image.points.iter().zip(run.regions[0].bytes.chunks(16)) {
                assert_eq!(row[..image.bytes as usize], element(image, point), "{engine:?}: {point:?} of {image:?}");
            }
        }
    }
}

/// An image whose first texel is loaded.
fn small_image(mode: u32) -> Image {
    let first = Point { level: 0, element: [0; 3], sample: 0, offset: 0 };
    Image { points: vec![first], ..Image::plane(mode, 4, [40, 40]) }
}

#[test]
fn the_mode_is_no_part_of_a_key() {
    let Some(code) = loader(1) else { return };
    let mut modes_of_keys = HashMap::<_, Vec<u32>>::new();
    for mode in [0, 1, 2, 5, 6, 9, 10, 17, 18, 21, 22, 24, 25, 26, 27] {
        let job = job(&small_image(mode), &code);
        let (shader, launch, for_device) = prepare(&job).remove(0);
        let mut for_cpu = Resolved::default();
        shader.resolve_for_cpu(&launch, &job.initial_memory().unwrap(), &mut for_cpu).unwrap();
        modes_of_keys.entry([for_device.key().clone(), for_cpu.key().clone()]).or_default().push(mode);
    }
    assert_eq!(modes_of_keys.len(), 1, "{modes_of_keys:?}");
}

#[test]
fn an_image_that_cannot_be_read_rightly_is_refused_by_name_everywhere() {
    let Some(code) = loader(1) else { return };
    let device = tools::have_vulkan().then(|| Device::open().unwrap());
    let huge = Image { bytes: 16, levels: 2, extent: [16384, 16384, 1], ..small_image(9) };
    for (image, word_6, cause) in
        [(small_image(28), 0, "SW_MODE 28"), (small_image(27), 1 << 21, "COMPRESSION_EN"), (huge, 0, "4 GiB")]
    {
        let mut job = job(&image, &code);
        let Work::Dispatch(dispatch) = &mut job.work else { unreachable!() };
        dispatch.shader.user_data[6] = word_6;
        let mut errors = Vec::from_iter(engines().map(|engine| job.run(&CpuOptions::new(engine)).err()));
        if let Some(device) = &device {
            errors.push(device.run(&job, &SpirvOptions::new(device.profile(), FloatMode::Exact), 1).err());
        }
        for error in errors {
            assert!(error.as_ref().is_some_and(|error| error.to_string().contains(cause)), "{cause}: {error:?}");
        }
    }
}

/// If a store can reach the table that a later descriptor is read from, the key leaves that load to run time, and
/// is longer for naming it.
#[test]
fn resolving_knows_exactly_what_a_store_to_a_tiled_image_can_reach() {
    let text = "image_store v0, v[0:1], s[0:7] dmask:1 dim:SQ_RSRC_IMG_2D
        s_waitcnt_vscnt null, 0
        s_load_dwordx4 s[12:15], s[8:9], 0
        buffer_store_dword v0, off, s[12:15], 0
        s_endpgm";
    let Some(code) = tools::assemble(text, "gfx1013", 32) else { return };
    // The pipe XOR makes the T#'s address later than the image's.
    let image = Image { pipe_xor: 0xcf, levels: 8, extent: [140, 100, 1], ..small_image(27) };
    let key_length = |table: u64| {
        let mut job = job(&image, &code);
        let Work::Dispatch(dispatch) = &mut job.work else { unreachable!() };
        dispatch.shader.user_data[8..].copy_from_slice(&[table as u32, (table >> 32) as u32]);
        prepare(&job)[0].2.key().words().len()
    };
    let end = ADDRESS + 0x4_0000;
    let [before, first, last, after] = [ADDRESS - 16, ADDRESS, end - 16, end].map(key_length);
    assert!(before == after && first == last && first > before, "{before}, {first}, {last}, {after}");
}

#[test]
fn a_capture_keeps_its_tiled_images_and_can_be_verified_and_traced() {
    check_all(&["tiled/render-targets-w32".into(), "tiled/stores-w32".into()], |name| {
        let job = load(name);
        let Work::Dispatch(dispatch) = &job.work else { unreachable!() };
        let (stage, shader) = job.shaders().next().unwrap();
        let folder = tempfile::tempdir().unwrap();
        let work = (&job.source(stage, shader), &shader.launch(None));
        Job::capture_dispatch(work, dispatch.groups, &job.initial_memory().unwrap(), &folder).unwrap();
        let replayed = Job::load(&folder).unwrap().run(&CpuOptions::new(Engine::best())).unwrap().regions;
        for expected in &job.expectations {
            let own = &job.regions[expected.region];
            for ((address, &want), &old) in (own.address..).zip(&expected.bytes).zip(&own.bytes) {
                let byte = |region: &Region| region.bytes.get(address.checked_sub(region.address)? as usize).copied();
                assert_eq!(replayed.iter().find_map(byte).unwrap_or(old), want, "{address:#x} of {name}");
            }
        }
        output_of(&mut wavelift("verify", folder.path(), ""))?;
        let [own, captured] = [&job_path(name), folder.path()].map(|job| output_of(&mut wavelift("trace", job, "")));
        assert!(own.as_ref().is_ok_and(|trace| trace.contains("image_load")), "{own:?}");
        assert_eq!(own, captured);
        Ok(())
    });
}
