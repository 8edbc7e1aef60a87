//! What an emulator pays on every dispatch or draw: resolving, finding modules, and starting. Prints nanoseconds as JSON.

use std::hint::black_box;
use std::time::Instant;

use wavelift::job::Job;
use wavelift::{Cache, Engine, Launch, Memory, Register, Registers, Resolved, Shader, Source, SpirvOptions};
use wavelift::{Stage, Target, WaveSize};

const CODE_ADDRESS: u64 = 0x2000_0000;
/// Memory has this many regions, of a page each. The first holds the root table, and the next four a table each.
const REGIONS: u64 = 8;
const PAGE: usize = 4096;
const END: u32 = 0xbf81_0000;

fn region_address(region: u64) -> u64 {
    0x1_0000_0000 + (region << 20)
}

/// 64 dwords.
fn descriptor(address: u64) -> [u32; 4] {
    [address as u32, (address >> 32) as u32 | 4 << 16, 64, 0x1101_4fac]
}

fn analyse(words: &[u32]) -> wavelift::Result<Shader> {
    let mut registers = Registers::new();
    registers.set(Register::ComputePgmRsrc2, 5 << 1 | 1 << 7).set(Register::ComputeNumThreadX, 64);
    let code = bytemuck::cast_slice(words);
    Shader::analyse(&Source::new(code, Target::Gfx1030, Stage::Compute, WaveSize::Wave64, &registers))
}

/// The mean time of a call, in the fastest of many batches.
fn nanoseconds(mut call: impl FnMut() -> wavelift::Result<()>) -> wavelift::Result<f64> {
    const BATCH: u32 = 1000;
    (0..200).try_fold(f64::INFINITY, |best, _| {
        let start = Instant::now();
        (0..BATCH).try_for_each(|_| call())?;
        Ok(best.min(1e9 * start.elapsed().as_secs_f64() / f64::from(BATCH)))
    })
}

/// s[0:1] points to four pointers, and each of those to four descriptors.
fn resolve(memory: &Memory) -> wavelift::Result<f64> {
    let mut code = Vec::new();
    for table in 0..4 {
        code.extend([0xf404_0200, 0xfa00_0000 | (8 * table)]); // s_load_dwordx2 s[8:9], s[0:1], 8 * table
        for entry in 0..4 {
            code.extend([0xf408_0404, 0xfa00_0000 | (16 * entry)]); // s_load_dwordx4 s[16:19], s[8:9], 16 * entry
            code.extend([0xe070_2000, 0x8004_0000]); // buffer_store_dword v0, v0, s[16:19], 0 idxen
        }
    }
    code.push(END);
    let (shader, root, mut resolved) = (analyse(&code)?, region_address(0), Resolved::default());
    let launch = Launch::new(&[root as u32, (root >> 32) as u32], CODE_ADDRESS);
    let time = nanoseconds(|| shader.resolve(black_box(&launch), 64, memory, black_box(&mut resolved)))?;
    assert_eq!((0..).map_while(|index| resolved.buffer(index)).filter(|range| range.size == 256).count(), 16);
    Ok(time)
}

/// s[0:3] is the buffer, s4 the value and s5 the workgroup's id.
fn dispatch(memory: &mut Memory) -> wavelift::Result<f64> {
    #[rustfmt::skip]
    let shader = analyse(&[
        0xd543_0000, 0x0401_8005, // v_mad_u32_u24 v0, s5, 64, v0
        0x7e02_0204,              // v_mov_b32 v1, s4
        0xe070_2000, 0x8000_0100, // buffer_store_dword v1, v0, s[0:3], 0 idxen
        END,
    ])?;
    let launch = Launch::new(&[&descriptor(region_address(REGIONS - 1))[..], &[7]].concat(), CODE_ADDRESS);
    let mut resolved = Resolved::default();
    shader.resolve_for_cpu(&launch, &*memory, &mut resolved)?;
    let program = shader.compile(resolved.key(), Engine::best())?;
    nanoseconds(|| program.dispatch(black_box(&launch), [1, 1, 1], memory, 1))
}

/// Resolving, the cache's hit and the push constants of a job's pixel shader, and of the vertex shader that is linked to it.
fn draw(name: &str) -> wavelift::Result<f64> {
    let job = Job::load(format!("{}/shaders/{name}", env!("CARGO_MANIFEST_DIR")))?;
    let (memory, cache) = (job.initial_memory()?, Cache::new(64 << 20));
    let mut stages = Vec::new();
    for (stage, guest) in job.shaders() {
        stages.push((Shader::analyse(&job.source(stage, guest))?, job.launch(stage, guest, None), Resolved::default()));
    }
    let defaults = SpirvOptions::default();
    let time = nanoseconds(|| {
        let mut options = black_box(&defaults).clone();
        for (shader, launch, resolved) in stages.iter_mut().rev() {
            shader.resolve(black_box(launch), 64, &memory, resolved)?;
            let module = cache.module(shader, resolved.key(), &options)?;
            let words = module.push_constants(launch, resolved).chain(module.overflow(launch, resolved));
            black_box(words.fold(0, u32::wrapping_add));
            if matches!(module.stage, Stage::Pixel) {
                options.link_to(&module.reflection);
                options.place_after(&module.reflection);
            }
        }
        Ok(())
    })?;
    assert_eq!(cache.statistics().misses, 2);
    Ok(time)
}

fn main() -> wavelift::Result<()> {
    let mut pages = vec![[0_u32; PAGE / 4]; REGIONS as usize];
    for table in 0..4 {
        let address = region_address(1 + table as u64);
        pages[0][2 * table..][..2].copy_from_slice(&[address as u32, (address >> 32) as u32]);
        for entry in 0..4 {
            let buffer = region_address(5) + 256 * (4 * table + entry) as u64;
            pages[1 + table][4 * entry..][..4].copy_from_slice(&descriptor(buffer));
        }
    }
    let mut memory = Memory::new();
    for (region, page) in (0..).zip(&mut pages) {
        memory.map(region_address(region), bytemuck::cast_slice_mut(page))?;
    }
    let (resolve, dispatch) = (resolve(&memory)?, dispatch(&mut memory)?);
    assert_eq!(pages[REGIONS as usize - 1][..64], [7; 64]);
    let (draw, fetching) = (draw("aco/pbr-w64")?, draw("asm/table-fetch-w64")?);
    let times = serde_json::json!({ "resolve": resolve, "dispatch": dispatch, "draw": draw, "fetching": fetching });
    println!("{times}");
    Ok(())
}
