//! A cache of SPIR-V modules and of the plans of draws, in memory and on disk.
//!
//! An entry's id on disk is a 128-bit hash of all that decides the module: the shader's code and registers, the key, the options
//! and the revision of this library. None of those holds an address, so ids survive a restart.

mod disk;
pub(crate) mod entry;
mod request;
#[cfg(test)]
mod tests;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::{Assembly, DrawPlan, DrawShaders, Error, Key, Module, Result, Shader, Source, SpirvOptions};
use disk::Disk;
use request::Request;

/// Modules and plans that have been made before. Any number of threads may share one, and any number of processes its folder.
pub struct Cache {
    memory: quick_cache::sync::Cache<Request<Key>, Kept, ModuleBytes>,
    disk: Option<Disk>,
    memory_hits: AtomicU64,
    disk_hits: AtomicU64,
    misses: AtomicU64,
}

/// Where a [`Cache`] has found the modules that it was asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheStatistics {
    /// In memory.
    pub memory_hits: u64,
    /// On disk.
    pub disk_hits: u64,
    /// Nowhere, so that it had to emit them.
    pub misses: u64,
}

impl Cache {
    /// A cache that keeps about `memory_bytes` of modules in memory, and nothing on disk.
    pub fn new(memory_bytes: u64) -> Self {
        let expected_modules = (memory_bytes >> 14).clamp(1, 1 << 16) as usize;
        // Shards would split the limit between them, and each would refuse a large module.
        let mut options = quick_cache::OptionsBuilder::new();
        options.shards(1).estimated_items_capacity(expected_modules).weight_capacity(memory_bytes);
        let options = options.build().expect("both capacities are set");
        Self {
            memory: quick_cache::sync::Cache::with_options(
                options,
                ModuleBytes,
                Default::default(),
                Default::default(),
            ),
            disk: None,
            memory_hits: AtomicU64::new(0),
            disk_hits: AtomicU64::new(0),
            misses: AtomicU64::new(0),
        }
    }

    /// Also keeps up to `disk_bytes` of modules in `folder`, and deletes those that were used least recently to make
    /// room. Other files there are left alone. Each further process that writes to the folder may pass the limit by an
    /// eighth.
    ///
    /// # Errors
    /// If the folder cannot be created or listed. Later failures to read or write are only logged.
    pub fn with_folder(self, folder: impl AsRef<Path>, disk_bytes: u64) -> Result<Self> {
        let folder = folder.as_ref();
        match Disk::open(folder, disk_bytes) {
            Ok(disk) => Ok(Self { disk: Some(disk), ..self }),
            Err(error) => Err(Error::Io { path: folder.to_owned(), cause: error.to_string() }),
        }
    }

    /// What [`Shader::analyse`] gives, without analysing a source that the folder has seen. Such a shader resolves, and finds
    /// its modules and plans here, as any other. It is analysed by the first call that has to translate it.
    ///
    /// A shader with jumps that resolving follows is always analysed. Shaders are not kept in memory, or counted.
    ///
    /// # Errors
    /// As for [`Shader::analyse`]. Errors are not cached.
    pub fn shader(&self, source: &Source) -> Result<Shader> {
        let Some(disk) = &self.disk else { return Shader::analyse(source) };
        if let Some(shader) = Shader::from_stored(source, |id| entry::decode_shader(id, &disk.read(id)?)) {
            return Ok(shader);
        }
        let shader = Shader::analyse(source)?;
        if let Some(json) = shader.to_stored() {
            disk.write(shader.hash(), &entry::encode_shader(shader.hash(), &json));
        }
        Ok(shader)
    }

    /// What [`Shader::emit`] gives, without emitting it twice. A hit in memory allocates nothing. Threads that ask for
    /// one module at once wait for the first of them.
    ///
    /// # Errors
    /// As for [`Shader::emit`]. Errors are not cached.
    pub fn module(&self, shader: &Shader, key: &Key, options: &SpirvOptions) -> Result<Arc<Module>> {
        // A new format of a target must not make a new vertex module, nor new clipping a new pixel module.
        let fixed_function = options.fixed_function.for_stage(shader.source().stage);
        let request = Request {
            shaders: [Some((shader.hash(), key)), None, None],
            assembly: None,
            options: SpirvOptions { fixed_function, ..options.clone() },
        };
        let decode = |id, bytes: &[u8]| {
            let module = Module { origin: Some(shader.linked(key).ok()?.origin(key)), ..entry::decode(id, bytes)? };
            Some(Kept::Module(Arc::new(module)))
        };
        match self.find(&request, decode, || Ok(Kept::Module(Arc::new(shader.emit(key, options)?))))? {
            Kept::Module(module) => Ok(module),
            Kept::Plan(_) => shader.emit(key, options).map(Arc::new),
        }
    }

    /// What [`DrawPlan::new`] gives, on the same terms. A plan counts as one module.
    ///
    /// # Errors
    /// As for [`DrawPlan::new`]. Errors are not cached.
    pub fn plan(&self, shaders: &DrawShaders, assembly: &Assembly, options: &SpirvOptions) -> Result<Arc<DrawPlan>> {
        let places = [shaders.hull, Some(shaders.vertex), shaders.pixel];
        let places = places.map(|place| place.map(|(shader, key)| (shader.hash(), key)));
        // A plan has rings of its own, so the address of the guest's does not matter.
        let request =
            Request { shaders: places, assembly: Some((assembly.flow, assembly.indices)), options: options.clone() };
        let decode = |id, bytes: &[u8]| Some(Kept::Plan(Arc::new(entry::decode_plan(id, bytes, shaders)?)));
        let make = || DrawPlan::new(shaders, assembly, options).map(Arc::new);
        match self.find(&request, decode, || make().map(Kept::Plan))? {
            Kept::Plan(plan) => Ok(plan),
            Kept::Module(_) => make(),
        }
    }

    /// Looks in memory and then on disk, and makes what is in neither.
    fn find(
        &self,
        request: &Request<&Key>,
        decode: impl FnOnce(u128, &[u8]) -> Option<Kept>,
        make: impl FnOnce() -> Result<Kept>,
    ) -> Result<Kept> {
        let mut counter = &self.memory_hits;
        if let Some(kept) = self.memory.get(request) {
            counter.fetch_add(1, Relaxed);
            return Ok(kept);
        }
        let kept = self.memory.get_or_insert_with(&request.to_owned(), || {
            let id = request.id();
            if let Some(kept) = self.disk.as_ref().and_then(|disk| decode(id, &disk.read(id)?)) {
                counter = &self.disk_hits;
                return Ok(kept);
            }
            counter = &self.misses;
            let kept = make()?;
            match (&self.disk, &kept) {
                (Some(disk), Kept::Module(module)) => disk.write(id, &entry::encode(id, module)),
                (Some(disk), Kept::Plan(plan)) => disk.write(id, &entry::encode_plan(id, plan)),
                (None, _) => {}
            }
            Ok(kept)
        });
        counter.fetch_add(1, Relaxed);
        kept
    }

    /// The counts since it was made.
    pub fn statistics(&self) -> CacheStatistics {
        CacheStatistics {
            memory_hits: self.memory_hits.load(Relaxed),
            disk_hits: self.disk_hits.load(Relaxed),
            misses: self.misses.load(Relaxed),
        }
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").field("statistics", &self.statistics()).finish_non_exhaustive()
    }
}

/// What a request has given.
#[derive(Clone)]
enum Kept {
    Module(Arc<Module>),
    Plan(Arc<DrawPlan>),
}

#[derive(Clone)]
struct ModuleBytes;

impl quick_cache::Weighter<Request<Key>, Kept> for ModuleBytes {
    fn weight(&self, request: &Request<Key>, kept: &Kept) -> u64 {
        let bytes = |module: &Module| {
            (size_of::<Module>() + 4 * module.words.capacity() + size_of_val(&module.reflection.bindings[..])) as u64
        };
        let keys = request.shaders.iter().flatten().map(|(_, key)| size_of_val(key.words()));
        let own = (size_of_val(request) + keys.sum::<usize>()) as u64;
        own + match kept {
            Kept::Module(module) => bytes(module),
            Kept::Plan(plan) => plan.modules().map(|own| bytes(&own.module)).sum(),
        }
    }
}
