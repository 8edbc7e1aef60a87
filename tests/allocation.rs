//! What the library allocates, as a counting allocator sees it on the test's own thread.
#![cfg(feature = "cli")]
#![allow(unsafe_code, reason = "an allocator cannot be written without it")]

mod common;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use common::{assembly, corpus, draw_shaders, jobs_in, load, prepare};
use wavelift::{
    Cache, Engine, Key, Recording, Register, Registers, Resolved, Shader, Source, SpirvOptions, Stage, Target, WaveSize,
};

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
    static LIVE_BYTES: Cell<isize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: the system's allocator does the work, and counting neither allocates nor unwinds.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        LIVE_BYTES.set(LIVE_BYTES.get() + layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.set(LIVE_BYTES.get() - layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_draw_whose_module_is_cached_allocates_nothing() {
    let (cache, options) = (Cache::new(1 << 30), SpirvOptions::default());
    for name in corpus() {
        let job = load(&name);
        let memory = job.initial_memory().unwrap();
        for (stage, guest) in job.shaders() {
            let (shader, mut launch) = (Shader::analyse(&job.source(stage, guest)).unwrap(), guest.launch(None));
            launch.threads = Some([100, 1, 1]);
            let mut resolved = Resolved::default();
            let mut allocations_in_a_draw = || {
                let before = ALLOCATIONS.get();
                shader.resolve(&launch, 16, |_, _: &mut [u8]| false, &mut resolved).unwrap();
                shader.resolve(&launch, 16, &memory, &mut resolved).unwrap();
                let module = cache.module(&shader, resolved.key(), &options).unwrap();
                let words = module.push_constants(&launch, &resolved).chain(module.overflow(&launch, &resolved));
                std::hint::black_box(words.fold(0, u32::wrapping_add));
                ALLOCATIONS.get() - before
            };
            allocations_in_a_draw();
            assert_eq!(allocations_in_a_draw(), 0, "{name}");
        }
    }
}

#[test]
fn a_linked_draw_of_shaders_from_the_disk_allocates_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::new(1 << 30).with_folder(folder.path(), 1 << 30).unwrap();
    for name in ["aco/pbr-w64", "asm/table-fetch-w64"] {
        let job = load(name);
        let memory = job.initial_memory().unwrap();
        let stages = job.shaders().zip(prepare(&job)).map(|((stage, guest), (_, launch, wanted))| {
            cache.shader(&job.source(stage, guest)).unwrap();
            (cache.shader(&job.source(stage, guest)).unwrap(), launch, wanted)
        });
        let stages = Vec::from_iter(stages);
        let (mut resolved, mut for_worker) = (Resolved::default(), Resolved::default());
        let mut allocations_in_a_draw = || {
            let before = ALLOCATIONS.get();
            let mut options = SpirvOptions::default();
            for (shader, launch, wanted) in stages.iter().rev() {
                shader.resolve(launch, 16, &memory, &mut resolved).unwrap();
                for_worker.clone_from(&resolved);
                assert_eq!((for_worker.key(), for_worker.words()), (wanted.key(), wanted.words()), "{name}");
                let module = cache.module(shader, for_worker.key(), &options).unwrap();
                assert_eq!(module.push_constants(launch, &for_worker).len(), module.reflection.push_constants.len());
                options.link_to(&module.reflection);
                options.place_after(&module.reflection);
            }
            ALLOCATIONS.get() - before
        };
        allocations_in_a_draw();
        assert_eq!(allocations_in_a_draw(), 0, "{name}");
    }
}

#[test]
fn a_draw_whose_plan_is_cached_allocates_nothing() {
    let (cache, options) = (Cache::new(1 << 30), SpirvOptions::default());
    for name in jobs_in(&["stages"]).into_iter().filter(|name| name.ends_with("w64")) {
        let job = load(&name);
        let (prepared, (assembly, call)) = (prepare(&job), assembly(&job));
        let mut recording = Recording::default();
        let mut allocations_in_a_draw = || {
            let before = ALLOCATIONS.get();
            let plan = cache.plan(&draw_shaders(&prepared), &assembly, &options).unwrap();
            plan.record(&call, 16, &mut recording).unwrap();
            for step in &recording.steps {
                for module in plan.passes[step.pass].modules.iter().map(|own| &own.module) {
                    let (_, launch, resolved) = prepared.iter().find(|it| it.0.source().stage == module.stage).unwrap();
                    std::hint::black_box(step.push_constants(module, launch, resolved).fold(0, u32::wrapping_add));
                }
            }
            ALLOCATIONS.get() - before
        };
        allocations_in_a_draw();
        assert_eq!(allocations_in_a_draw(), 0, "{name}");
    }
}

/// Gives `use_shader` a new shader `count` times, and checks that no more memory is live than after the first tenth.
fn expect_flat_memory(count: u32, mut use_shader: impl FnMut(&Shader)) {
    let registers = Registers::from_iter([(Register::ComputePgmRsrc2, 2 << 1), (Register::ComputeNumThreadX, 64)]);
    let mut settled = 0;
    for value in 0..count {
        // v_mov_b32 v1, value; global_store_byte v0, v1, s[0:1]; s_endpgm
        let code = [0x7e02_02ff, value, 0xdc60_8000, 0x0000_0100, 0xbf81_0000];
        let code = bytemuck::cast_slice(&code);
        use_shader(
            &Shader::analyse(&Source::new(code, Target::Gfx1030, Stage::Compute, WaveSize::Wave64, &registers))
                .unwrap(),
        );
        if value < count / 10 {
            settled = settled.max(LIVE_BYTES.get());
        }
    }
    assert!(ALLOCATIONS.get() > count.into(), "the allocator counts nothing");
    assert!(LIVE_BYTES.get() <= settled, "{settled} bytes grew to {}", LIVE_BYTES.get());
}

#[test]
fn a_hundred_thousand_conversions_leave_memory_flat() {
    expect_flat_memory(100_000, |shader| drop(shader.emit(&Key::default(), &SpirvOptions::default()).unwrap()));
}

#[test]
fn compiling_for_the_cpu_leaves_memory_flat() {
    expect_flat_memory(2_000, |shader| drop(shader.compile(&Key::default(), Engine::best()).unwrap()));
}
