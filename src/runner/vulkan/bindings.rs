//! Gives the modules of a dispatch or draw all that their reflections ask for, and runs it.
//!
//! The heaps start empty. The modules report the descriptors that they miss, and the job runs again with those added,
//! until they miss none. So does a page table whose misses are marked.

use std::time::{Duration, Instant};

use ash::vk;

use super::arena::Arena;
use super::images::{Images, ViewRequest};
use super::session::{DescriptorContents, LAYOUT, Session, SetDescriptor};
use super::{Bound, Device, failure};
use crate::create_info::PushConstantRange;
use crate::job::Job;
use crate::runner::Run;
use crate::{Binding, Error, FaultKind, HeapEntry, Resource, Result};

/// How often a job is run to find the descriptors that it uses.
const MAX_ROUNDS: usize = 256;

/// A pipeline's modules, each with its stage.
pub type Stages<'m> = Vec<(&'m Bound, vk::ShaderStageFlags)>;

/// What a draw's plan needs beside guest memory.
#[derive(Clone, Copy, Default)]
pub struct DrawMemory {
    pub temporary_bytes: u64,
    pub arguments: [u32; 5],
}

pub struct PassBindings {
    pub layout: vk::PipelineLayout,
    set: vk::DescriptorSet,
}

pub struct PipelineBindings<'s> {
    pub session: &'s Session<'s>,
    pub arena: Arena<'s>,
    pub temporary: vk::Buffer,
    /// One for each pipeline.
    pub passes: Vec<PassBindings>,
    images: Images<'s>,
    stages: &'s [Stages<'s>],
}

impl Device {
    /// Runs the commands that `record` gives `repeat` times, each from the job's initial memory. `record` also gives
    /// the time that it took to make the pipeline.
    pub(super) fn execute(
        &self,
        job: &Job,
        stages: &[Stages],
        memory: DrawMemory,
        (repeat, compile_time): (u32, Duration),
        record: impl Fn(&PipelineBindings) -> Result<(vk::CommandBuffer, Duration)>,
    ) -> Result<Run> {
        let mut heaps: Vec<HeapEntry> = Vec::new();
        for _ in 0..MAX_ROUNDS {
            let session = Session::new(self);
            let mut bindings = PipelineBindings::new(&session, job, stages, memory, &heaps)?;
            let (work, pipeline_time) = record(&bindings)?;
            bindings.fill_page_table(work)?;
            let run_seconds = bindings.run(work, repeat)?;
            let known = heaps.len();
            for mut miss in HeapEntry::misses(&bindings.arena.misses()) {
                miss.check()?;
                miss.index = heaps.iter().filter(|entry| entry.heap == miss.heap).count() as u32;
                heaps.push(miss);
            }
            if heaps.len() == known {
                bindings.check_faults(job)?;
                let mut regions = bindings.arena.regions(job);
                if repeat > 0 {
                    bindings.images.write_back(&mut regions);
                }
                return Ok(Run {
                    regions,
                    compile_seconds: (compile_time + pipeline_time).as_secs_f64(),
                    run_seconds,
                    written_pages: bindings.arena.written_pages(),
                });
            }
        }
        Err(failure(format!("after {MAX_ROUNDS} runs the job still uses new images or samplers")))
    }
}

/// The words of each guest descriptor that a binding of images or samplers holds.
fn guest_descriptors(module: &Bound, binding: &Binding, heaps: &[HeapEntry]) -> Vec<[u32; 8]> {
    match binding.resource {
        Resource::Image { descriptor, .. } | Resource::Sampler { descriptor, .. } => {
            let words = module.resolved.descriptor(descriptor).unwrap_or_default();
            vec![std::array::from_fn(|index| words.get(index).copied().unwrap_or(0))]
        }
        Resource::ImageArray { array, length, .. } | Resource::SamplerArray { array, length, .. } => {
            (0..length).filter_map(|index| module.resolved.array_element(array, index)).collect()
        }
        heap => heaps.iter().filter(|entry| Some(entry.heap) == heap.heap()).map(|entry| entry.words).collect(),
    }
}

impl<'s> PipelineBindings<'s> {
    fn new(
        session: &'s Session<'s>,
        job: &Job,
        stages: &'s [Stages<'s>],
        memory: DrawMemory,
        heaps: &[HeapEntry],
    ) -> Result<Self> {
        let modules: Vec<&Bound> = stages.iter().flatten().map(|&(module, _)| module).collect();
        let arena = Arena::new(session, job, &modules, heaps)?;
        let mut requests = Vec::new();
        for module in &modules {
            for binding in &module.reflection.bindings {
                let Some(view) = binding.resource.view() else { continue };
                let all = guest_descriptors(module, binding, heaps);
                requests.extend(all.into_iter().map(|words| ViewRequest { words, view, written: binding.written }));
            }
        }
        let images = Images::new(session, job, &requests)?;

        let mut views = images.views.iter();
        let usage = vk::BufferUsageFlags::STORAGE_BUFFER | vk::BufferUsageFlags::INDIRECT_BUFFER;
        let (temporary, _) = session.buffer(
            memory.temporary_bytes.max(4),
            usage,
            Default::default(),
            vk::MemoryPropertyFlags::DEVICE_LOCAL,
        )?;
        let arguments = session.staging(size_of_val(&memory.arguments))?;
        arguments.bytes.copy_from_slice(bytemuck::cast_slice(&memory.arguments));
        let whole =
            |buffer| DescriptorContents::Buffer(vk::DescriptorBufferInfo { buffer, offset: 0, range: vk::WHOLE_SIZE });
        let mut descriptors: Vec<Vec<SetDescriptor>> = stages.iter().map(|_| Vec::new()).collect();
        let numbered =
            stages.iter().enumerate().flat_map(|(pass, stages)| stages.iter().map(move |stage| (pass, stage)));
        for (number, (pass, &(module, stages))) in numbered.enumerate() {
            for (index, binding) in module.reflection.bindings.iter().enumerate() {
                let guest = guest_descriptors(module, binding, heaps);
                let info = vk::DescriptorImageInfo::default();
                let infos: Vec<_> = match binding.resource {
                    Resource::Sampler { usage, .. }
                    | Resource::SamplerArray { usage, .. }
                    | Resource::SamplerHeap(usage) => {
                        let samplers = guest.iter().map(|words| Ok(info.sampler(session.sampler(&words[..4], usage)?)));
                        samplers.collect::<Result<_>>()?
                    }
                    resource if resource.view().is_some() => {
                        let own = views.by_ref().take(guest.len());
                        own.map(|&view| info.image_view(view).image_layout(LAYOUT)).collect()
                    }
                    _ => Vec::new(),
                };
                let contents = match infos[..] {
                    _ if binding.resource.heap().is_some() => DescriptorContents::Images(infos),
                    _ if binding.resource == Resource::Temporary => whole(temporary),
                    _ if binding.resource == Resource::Arguments => whole(arguments.buffer),
                    [] => arena.contents(number, module, index)?,
                    _ => DescriptorContents::Images(infos),
                };
                descriptors[pass].push(SetDescriptor::of(binding, stages, guest.len() as u32, contents));
            }
        }
        let range = |&(module, stage_flags): &(&Bound, vk::ShaderStageFlags)| {
            let PushConstantRange { offset, size, .. } = module.reflection.push_constant_range(stage_flags.as_raw());
            vk::PushConstantRange { stage_flags, offset, size }
        };
        let mut passes = Vec::new();
        for (stages, descriptors) in stages.iter().zip(&descriptors) {
            let (set_layout, set) = session.descriptor_set(descriptors)?;
            let ranges: Vec<_> = stages.iter().map(range).collect();
            let layout = session.pipeline_layout(modules[0].reflection.descriptor_set, set_layout, &ranges)?;
            passes.push(PassBindings { layout, set });
        }
        Ok(Self { session, arena, temporary, passes, images, stages })
    }

    /// Binds a pass's pipeline and descriptors, and these push constants for each of its modules.
    ///
    /// # Safety
    /// `commands` is being recorded, and the pipeline was made for that point with the pass's layout.
    pub unsafe fn bind(
        &self,
        commands: vk::CommandBuffer,
        pass: usize,
        point: vk::PipelineBindPoint,
        pipeline: vk::Pipeline,
        push_constants: &[Vec<u32>],
    ) {
        let raw = &self.session.device.raw;
        let (stages, PassBindings { layout, set }) = (&self.stages[pass], &self.passes[pass]);
        let first_set = stages[0].0.reflection.descriptor_set;
        // SAFETY: the set and the push constants match the layout.
        unsafe {
            raw.cmd_bind_pipeline(commands, point, pipeline);
            raw.cmd_bind_descriptor_sets(commands, point, *layout, first_set, &[*set], &[]);
            for (&(module, stage), words) in stages.iter().zip(push_constants).filter(|(_, words)| !words.is_empty()) {
                let offset = module.reflection.push_constant_offset;
                raw.cmd_push_constants(commands, *layout, stage, offset, bytemuck::cast_slice(words));
            }
        }
    }

    fn modules(&self) -> impl Iterator<Item = &'s Bound> + use<'s> {
        self.stages.iter().flatten().map(|&(module, _)| module)
    }

    fn transfers(&self, to_device: bool) -> Result<[vk::CommandBuffer; 2]> {
        Ok([self.arena.transfer(to_device)?, self.images.transfer(to_device)?])
    }

    /// Runs the work until it misses no page that the job has. Each round adds one at least, so there is an end.
    fn fill_page_table(&mut self, work: vk::CommandBuffer) -> Result<()> {
        if !self.modules().filter_map(|module| module.reflection.page_layout).any(|layout| layout.marks_misses) {
            return Ok(());
        }
        let [memory, images] = self.transfers(true)?;
        let round = [memory, images, work, self.arena.fetch_marks()?];
        loop {
            self.session.submit(&round)?;
            if !self.arena.map_missed_pages() {
                return Ok(());
            }
        }
    }

    /// Fails with the fault that the last run has recorded.
    fn check_faults(&self, job: &Job) -> Result<()> {
        let record = self.arena.faults();
        let check = |module: &Bound| {
            module.shader.as_ref().map_or(Ok(()), |shader| shader.check_fault(module.resolved.key(), &record))
        };
        let mut outcome = self.modules().try_for_each(check);
        // The region table has the code, so only a store can miss it.
        let is_code =
            |address: u64| job.code_regions().any(|(start, code)| address.wrapping_sub(start) < code.len() as u64);
        if let Err(Error::Fault(fault)) = &mut outcome
            && let FaultKind::Access(address) = fault.kind
            && is_code(address)
        {
            fault.kind = FaultKind::ReadOnly(address);
        }
        outcome
    }

    /// Gives the time of each run.
    fn run(&self, work: vk::CommandBuffer, repeat: u32) -> Result<Vec<f64>> {
        let uploads = self.transfers(true)?;
        let mut seconds = Vec::new();
        for _ in 0..repeat {
            self.session.submit(&uploads)?;
            let _span = tracing::info_span!("run").entered();
            let start = Instant::now();
            self.session.submit(&[work])?;
            seconds.push(start.elapsed().as_secs_f64());
        }
        if repeat > 0 {
            self.session.submit(&self.transfers(false)?)?;
        }
        Ok(seconds)
    }
}
