use std::fs;
use std::path::PathBuf;
use std::thread;

use tempfile::tempdir;

use super::*;
use crate::{FloatMode, Launch, Memory, Profile, Register, Registers, Resolved, Source, Stage, Target, WaveSize};

const PLENTY: u64 = 64 << 20;

/// Stores `value` through the V# in s[0:3].
fn shader_with(value: u32, more: &[(Register, u32)]) -> Shader {
    shader_from(&Cache::new(0), value, more)
}

fn shader_from(cache: &Cache, value: u32, more: &[(Register, u32)]) -> Shader {
    let code = [0x7e02_02ff, value, 0xe070_2000, 0x8000_0100, 0xbf81_0000];
    let base = [(Register::ComputePgmRsrc2, 4 << 1), (Register::ComputeNumThreadX, 64)];
    let registers: Registers = base.iter().chain(more).copied().collect();
    let source =
        Source::new(bytemuck::cast_slice(&code), Target::Gfx1030, Stage::Compute, WaveSize::Wave64, &registers);
    cache.shader(&source).unwrap()
}

fn key(shader: &Shader, address: u32, stride: u32) -> Key {
    let (launch, mut resolved) = (Launch::new(&[address, stride << 16, 64, 0x1101_4fac], 0), Resolved::default());
    shader.resolve(&launch, 16, &Memory::new(), &mut resolved).unwrap();
    resolved.key().clone()
}

fn get(cache: &Cache, value: u32) -> Arc<Module> {
    let shader = shader_with(value, &[]);
    cache.module(&shader, &key(&shader, 0x1000, 4), &SpirvOptions::default()).unwrap()
}

fn open(folder: &Path, limit: u64) -> Cache {
    Cache::new(PLENTY).with_folder(folder, limit).unwrap()
}

/// Hits in memory, hits on disk, and misses.
fn counts(cache: &Cache) -> [u64; 3] {
    let CacheStatistics { memory_hits, disk_hits, misses } = cache.statistics();
    [memory_hits, disk_hits, misses]
}

fn files(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn bytes_in(folder: &Path) -> u64 {
    files(folder).iter().map(|file| file.metadata().unwrap().len()).sum()
}

#[test]
fn only_what_changes_the_module_makes_a_miss() {
    let (cache, options, shader) = (Cache::new(PLENTY), SpirvOptions::default(), shader_with(1, &[]));
    let first = cache.module(&shader, &key(&shader, 0x1000, 4), &options).unwrap();
    let with_pixel_state = shader_with(1, &[(Register::SpiPsInputEna, 2)]);
    assert!(Arc::ptr_eq(&first, &cache.module(&with_pixel_state, &key(&shader, 0x7000, 4), &options).unwrap()));
    assert_eq!(counts(&cache), [1, 0, 1]);

    for (shader, stride, options) in [
        (&shader_with(2, &[]), 4, &options),
        (&shader_with(1, &[(Register::ComputeNumThreadX, 32)]), 4, &options),
        (&shader, 8, &options),
        (&shader, 4, &SpirvOptions::new(Profile::AMD, FloatMode::Host)),
        (&shader, 4, &SpirvOptions::new(Profile::DESKTOP, FloatMode::Exact)),
        (&shader, 4, &SpirvOptions { first_binding: 3, ..options.clone() }),
    ] {
        let key = &key(shader, 0x1000, stride);
        assert_eq!(*cache.module(shader, key, options).unwrap(), shader.emit(key, options).unwrap());
    }
    assert_eq!(counts(&cache), [1, 0, 7]);
}

#[test]
fn a_module_survives_a_restart() {
    let folder = tempdir().unwrap();
    let module = get(&open(folder.path(), PLENTY), 1);
    let cache = open(folder.path(), PLENTY);
    assert_eq!([get(&cache, 1), get(&cache, 1)], [module.clone(), module]);
    assert_eq!(counts(&cache), [1, 1, 0]);
}

#[test]
fn a_hit_on_disk_needs_no_analysis() {
    let (folder, options) = (tempdir().unwrap(), SpirvOptions::default());
    let cache = open(folder.path(), PLENTY);
    let first = shader_from(&cache, 1, &[]);
    let module = cache.module(&first, &key(&first, 0x1000, 4), &options).unwrap();

    let cache = open(folder.path(), PLENTY);
    let again = shader_from(&cache, 1, &[]);
    assert_eq!(cache.module(&again, &key(&again, 0x2000, 4), &options).unwrap(), module);
    assert_eq!((again.hash(), again.guest_instructions(), again.runs_in_groups()), (first.hash(), 3, false));
    assert!(!again.is_analysed());

    let other = key(&again, 0x2000, 8);
    assert_eq!(*cache.module(&again, &other, &options).unwrap(), first.emit(&other, &options).unwrap());
    assert!(again.is_analysed() && shader_from(&cache, 2, &[]).is_analysed());
}

#[test]
fn a_stored_key_gives_its_module_or_none() {
    let (cache, options, shader) = (Cache::new(PLENTY), SpirvOptions::default(), shader_with(1, &[]));
    let stored = key(&shader, 0x1000, 4).words().to_vec();
    let early = cache.module(&shader_with(1, &[]), &Key::from_words(&stored), &options).unwrap();
    assert!(Arc::ptr_eq(&early, &get(&cache, 1)));
    // Another version gives the same shader another hash, of which a key's second and third word are a part.
    for word in [1, 2] {
        let mut foreign = stored.clone();
        foreign[word] ^= 1;
        assert_eq!(cache.module(&shader, &Key::from_words(&foreign), &options), Err(Error::ForeignKey));
    }
    for length in 1..stored.len() {
        assert_eq!(cache.module(&shader, &Key::from_words(&stored[..length]), &options), Err(Error::ForeignKey));
    }
}

#[test]
fn every_truncation_and_changed_byte_is_a_miss() {
    // An entry's id stands for its origin.
    let module = Module { origin: None, ..Module::clone(&get(&Cache::new(PLENTY), 1)) };
    let bytes = entry::encode(7, &module);
    assert_eq!(entry::decode(7, &bytes).as_ref(), Some(&module));
    assert_eq!(entry::decode(8, &bytes), None);
    for index in 0..bytes.len() {
        assert_eq!(entry::decode(7, &bytes[..index]), None);
        let mut changed = bytes.clone();
        changed[index] ^= 1 << (index % 8);
        assert_eq!(entry::decode(7, &changed), None);
        // With a right checksum the damage reaches the parser, which may accept it but not panic.
        entry::decode(7, &entry::seal(&changed[16..]));
    }
    let mut next_format = bytes[16..].to_vec();
    next_format[7] += 1;
    assert_eq!(entry::decode(7, &entry::seal(&next_format)), None);
}

#[test]
fn a_damaged_file_is_replaced() {
    let folder = tempdir().unwrap();
    let module = get(&open(folder.path(), PLENTY), 1);
    let [file] = &files(folder.path())[..] else { panic!("there should be one file") };
    fs::write(file, &fs::read(file).unwrap()[..100]).unwrap();
    for want in [[0, 0, 1], [0, 1, 0]] {
        let cache = open(folder.path(), PLENTY);
        assert_eq!((get(&cache, 1), counts(&cache)), (module.clone(), want));
    }
}

#[test]
fn the_folder_stays_under_its_limit_and_keeps_what_is_used() {
    let folder = tempdir().unwrap();
    get(&open(folder.path(), PLENTY), 1000);
    let limit = 10 * bytes_in(folder.path());
    let (foreign, unfinished) = (folder.path().join("notes.txt"), folder.path().join(".tmpKILLED.wavelift"));
    fs::write(&foreign, "").unwrap();
    fs::write(&unfinished, "half an entry").unwrap();
    let cache = open(folder.path(), limit);
    for value in 1001..1040 {
        // File systems round times, so all that is there is made plainly older than the next use.
        for file in files(folder.path()).iter().map(|file| fs::File::options().write(true).open(file).unwrap()) {
            file.set_modified(file.metadata().unwrap().modified().unwrap() - std::time::Duration::from_secs(10))
                .unwrap();
        }
        let restarted = open(folder.path(), limit);
        get(&restarted, 1000);
        assert_eq!(counts(&restarted), [0, 1, 0]);
        get(&cache, value);
        assert!(bytes_in(folder.path()) <= limit);
    }
    assert!(bytes_in(folder.path()) > limit / 2 && foreign.exists() && !unfinished.exists());
}

#[test]
fn memory_stays_under_its_limit() {
    let cache = Cache::new(16 << 10);
    let modules: Vec<_> = (0..200).map(|value| Arc::downgrade(&get(&cache, value))).collect();
    let kept: usize = modules.iter().filter_map(|module| module.upgrade()).map(|module| 4 * module.words.len()).sum();
    assert!((1..=16 << 10).contains(&kept), "{kept}");
}

#[test]
fn threads_emit_each_module_once() {
    let cache = Cache::new(PLENTY);
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| (0..20).for_each(|value| drop(get(&cache, value))));
        }
    });
    assert_eq!(counts(&cache), [140, 0, 20]);
}

/// Caches share nothing but the folder, so each stands for a process. The limit makes them delete each other's files.
#[test]
fn caches_share_a_folder() {
    let (folder, alone) = (tempdir().unwrap(), Cache::new(PLENTY));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let cache = Cache::new(0).with_folder(folder.path(), 16 << 10).unwrap();
                (0..100).for_each(|turn| assert_eq!(get(&cache, turn / 3 % 15), get(&alone, turn / 3 % 15)));
                assert_eq!(counts(&cache)[1] + counts(&cache)[2], 100);
            });
        }
    });
}

#[test]
fn a_folder_that_fails_later_does_not_stop_the_work() {
    let parent = tempdir().unwrap();
    let folder = parent.path().join("cache");
    let cache = open(&folder, PLENTY);
    fs::remove_dir(&folder).unwrap();
    fs::write(&folder, "").unwrap();
    assert_eq!(get(&cache, 1), get(&Cache::new(PLENTY), 1));
    assert!(matches!(Cache::new(0).with_folder(&folder, PLENTY), Err(Error::Io { path, .. }) if path == folder));
}

#[cfg(feature = "job")]
#[test]
fn a_plan_is_kept_whole_wherever_its_rings_lie() {
    use crate::job::{Job, Work};
    let mut job = Job::load(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders/stages/tess-geometry-w64")).unwrap();
    let prepare = |(stage, guest)| {
        let (shader, mut resolved) = (Shader::analyse(&job.source(stage, guest)).unwrap(), Resolved::default());
        shader.resolve(&job.launch(stage, guest, None), 16, &job.initial_memory().unwrap(), &mut resolved).unwrap();
        (shader, resolved.key().clone())
    };
    let prepared: Vec<_> = job.shaders().map(prepare).collect();
    let [hull, vertex, pixel] = [0, 1, 2].map(|index| (&prepared[index].0, &prepared[index].1));
    let shaders = DrawShaders { hull: Some(hull), vertex, pixel: Some(pixel) };
    let mut options = SpirvOptions::default();
    options.draw.best_way = crate::Way::Compute;
    let plan = |cache: &Cache, job: &Job, options: &SpirvOptions| {
        let Work::Draw(draw) = &job.work else { unreachable!() };
        cache.plan(&shaders, &job.assembly(draw).unwrap().0, options).unwrap()
    };

    let folder = tempdir().unwrap();
    let cache = open(folder.path(), PLENTY);
    let first = plan(&cache, &job, &options);
    job.registers.set(Register::VgtTfMemoryBase, 0x1234);
    assert!(Arc::ptr_eq(&first, &plan(&cache, &job, &options)));
    let restarted = open(folder.path(), PLENTY);
    assert!(first == plan(&restarted, &job, &options));
    options.draw.indirect = true;
    assert!(first != plan(&restarted, &job, &options));
    assert_eq!([counts(&cache), counts(&restarted)], [[1, 0, 1], [0, 1, 1]]);
}
