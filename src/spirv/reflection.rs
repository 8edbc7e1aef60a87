//! What a pipeline needs to know about a module, as plain data.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::PageLayout;
use crate::interface::feature::Feature;
use crate::interface::profile::FloatMode;
use crate::interface::stage::{Interface, ParameterCopy};
use crate::interface::views::{ImageView, SamplerUsage};
use crate::resources::VertexAttribute;

/// All that is needed to build a pipeline around a module, whose entry point is `main`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reflection {
    /// Whether it is plain per-thread code, which is right at any subgroup size.
    pub narrowed: bool,
    /// How it treats floats.
    pub float_mode: FloatMode,
    /// The host's workgroup size. One host workgroup is one guest workgroup, so dispatch the guest's counts.
    pub workgroup_size: [u32; 3],
    /// The subgroup size that it relies on. If the features include [`Feature::SubgroupSizeControl`], the pipeline
    /// must require that size, and full subgroups.
    pub subgroup_size: Option<u32>,
    /// The bytes of workgroup memory that it declares.
    pub shared_bytes: u32,
    /// The device features to enable.
    pub features: Vec<Feature>,
    /// The descriptor set that holds every binding.
    pub descriptor_set: u32,
    /// The descriptors to supply, by rising binding number.
    pub bindings: Vec<Binding>,
    /// The form of the [`Resource::PageTable`], if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub page_layout: Option<PageLayout>,
    /// The byte offset of the first of `push_constants`.
    pub push_constant_offset: u32,
    /// The dwords to push, in order.
    pub push_constants: Vec<RuntimeWord>,
    /// The dwords that did not fit, in the order that the [`Resource::Overflow`] buffer holds them.
    pub overflow: Vec<RuntimeWord>,
    /// The attributes to supply, if [they were asked for](crate::SpirvOptions::vertex_attributes).
    pub vertex_attributes: Vec<VertexAttribute>,
    /// The parameters that a pixel module reads at a second location, if it
    /// [was allowed to](crate::SpirvOptions::copies_parameters).
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parameter_copies: Vec<ParameterCopy>,
    /// Every assumption made.
    pub notes: Vec<Note>,
    /// The inputs and outputs of a vertex or pixel shader.
    pub interface: Interface,
}

impl Reflection {
    /// The device extensions that the features need beyond Vulkan 1.2.
    pub fn extensions(&self) -> impl Iterator<Item = &'static str> + '_ {
        let names = self.features.iter().map(|feature| feature.extension());
        let is_first = move |index, name| !self.features[..index].iter().any(|other| other.extension() == name);
        names.enumerate().filter_map(move |(index, name)| name.filter(|_| is_first(index, name)))
    }
}

/// One descriptor.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Binding {
    /// Its number in the descriptor set.
    pub binding: u32,
    /// What to bind.
    pub resource: Resource,
    /// Whether the module may write to it; for the region or the page table, to the memory that the table points at.
    pub written: bool,
}

/// What a [`Binding`] holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Resource {
    /// A storage buffer that holds [`DeviceRegion::table`].
    RegionTable,
    /// A storage buffer that holds [`Reflection::overflow`].
    Overflow,
    /// A storage buffer of 64 KiB: the global data share.
    Gds,
    /// A storage buffer: the traced buffer with this index. For an empty one, bind a null descriptor if the features
    /// include [`Feature::RobustBuffers`], and otherwise any one byte.
    Buffer(u32),
    /// A sampled or a storage image, as the view's usage says.
    Image {
        /// The index of its T# among the [resolved descriptors](crate::Resolved::descriptor).
        descriptor: u32,
        /// The view to make of that.
        view: ImageView,
    },
    /// A sampler.
    Sampler {
        /// The index of its S# among the [resolved descriptors](crate::Resolved::descriptor).
        descriptor: u32,
        /// The sampler to make of that.
        usage: SamplerUsage,
    },
    /// An array of views, for a table of T#s that the shader indexes, or for the levels of an image that it writes. A
    /// module has one only if [that is allowed](crate::Resolved::allow_arrays).
    ImageArray {
        /// Its number for [`Resolved::array_element`](crate::Resolved::array_element).
        array: u32,
        /// How many elements it has.
        length: u32,
        /// The view to make of each.
        view: ImageView,
    },
    /// The same for a table of S#s.
    SamplerArray {
        /// Its number for [`Resolved::array_element`](crate::Resolved::array_element).
        array: u32,
        /// How many elements it has.
        length: u32,
        /// The sampler to make of each.
        usage: SamplerUsage,
    },
    /// An array of storage buffers, for a table of V#s that the shader indexes. An empty one is bound as for
    /// [`Buffer`](Self::Buffer).
    BufferArray {
        /// Its number for [`Resolved::array_buffer`](crate::Resolved::array_buffer).
        array: u32,
        /// How many elements it has.
        length: u32,
    },
    /// An array of views, of any length, for T#s that could not be traced. Only the elements that the
    /// [`HeapTable`](Self::HeapTable) names are used.
    ImageHeap(ImageView),
    /// The same for samplers.
    SamplerHeap(SamplerUsage),
    /// A storage buffer that holds [`HeapEntry::table`](crate::HeapEntry::table).
    HeapTable,
    /// A storage buffer of [`HeapEntry::MISSES_BYTES`](crate::HeapEntry::MISSES_BYTES) zeros, for
    /// [`HeapEntry::misses`](crate::HeapEntry::misses) to read afterwards.
    HeapMisses,
    /// A storage buffer of [`Recording::temporary_bytes`](crate::Recording::temporary_bytes), the same in all passes of a
    /// draw.
    Temporary,
    /// A storage buffer: the guest memory of [`Recording::indices`](crate::Recording::indices).
    Indices,
    /// A storage buffer: the guest memory of [`Recording::arguments`](crate::Recording::arguments).
    Arguments,
    /// A storage buffer: the renderer's page table, as [`PageLayout`] describes it.
    PageTable,
    /// A storage buffer: the marks of that table's entries.
    PageMarks,
    /// A storage buffer of [`FaultRecord::BYTES`](crate::FaultRecord::BYTES) zeros, for
    /// [`Shader::check_fault`](crate::Shader::check_fault) to read afterwards.
    Faults,
    /// A uniform buffer: the start of a traced buffer. For an empty one, bind a null descriptor.
    UniformBuffer {
        /// The index of its [range](crate::Resolved::buffer).
        descriptor: u32,
        /// Bind no more of the range than this.
        bytes: u32,
    },
    /// A view of all whole elements of a traced buffer: a storage texel buffer if the binding is
    /// [`written`](Binding::written), and otherwise a uniform one. For an empty one, bind a null descriptor.
    TexelBuffer {
        /// The index of its [range](crate::Resolved::buffer).
        descriptor: u32,
        /// The view's `VkFormat`, which every device has for that use.
        vulkan_format: u32,
        /// The size of an element.
        element_bytes: u32,
    },
    /// A storage buffer that stands for LDS, with any contents. If it has room for fewer workgroups than a dispatch has,
    /// dispatch that many at a time, with `vkCmdDispatchBase` and a barrier between the parts.
    Lds {
        /// What each workgroup takes.
        bytes: u32,
    },
}

impl Resource {
    /// If it is a heap, the number that stands for it in a [`HeapEntry`](crate::HeapEntry). Equal heaps have the same
    /// number in all modules, and none has 0.
    pub fn heap(self) -> Option<u32> {
        match self {
            Self::SamplerHeap(usage) => Some(usage.heap()),
            Self::ImageHeap(view) => Some(view.heap()),
            _ => None,
        }
    }

    /// Whether a module writes to it for the renderer, and not for the guest.
    pub(crate) fn is_report(self) -> bool {
        matches!(self, Self::HeapMisses | Self::PageMarks | Self::Faults)
    }

    /// The index of its [range](crate::Resolved::buffer), if it is a traced buffer of any kind.
    pub fn buffer(self) -> Option<u32> {
        match self {
            Self::Buffer(descriptor)
            | Self::UniformBuffer { descriptor, .. }
            | Self::TexelBuffer { descriptor, .. } => Some(descriptor),
            _ => None,
        }
    }

    /// The view, if it is an image, or an array or a heap of images.
    pub fn view(self) -> Option<ImageView> {
        match self {
            Self::Image { view, .. } | Self::ImageArray { view, .. } | Self::ImageHeap(view) => Some(view),
            _ => None,
        }
    }
}

/// A dword that the renderer supplies with each dispatch or draw.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RuntimeWord {
    /// The user SGPR with this index.
    UserData(u32),
    /// The low half of the guest address of the code's first byte.
    CodeAddressLow,
    /// The high half of that address.
    CodeAddressHigh,
    /// The word with this index among those that resolving the shader's resources gives.
    Resolved(u32),
    /// The threads along this axis of the dispatch's last workgroup.
    LastGroupSize(u32),
    /// For 0 and 1, the halves of [`Launch::user_data_address`](crate::Launch::user_data_address). For 2 and 3, those
    /// of [`Launch::second_half_address`](crate::Launch::second_half_address).
    MergedAddress(u32),
    /// A word that only a [`Step`](crate::Step) of a draw can give.
    Draw(u32),
    /// An f32 of [`Launch::with_fixed_function`](crate::Launch::with_fixed_function): from 0 the user clip planes, and from
    /// 24 a scale and an offset for each of x, y and z.
    FixedFunction(u32),
}

/// Guest memory that a module reaches by device address.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceRegion {
    /// The guest address of its first byte.
    pub guest_address: u64,
    /// The device address of its first byte, equal to the guest address modulo 8. The buffer must hold the whole of
    /// each aligned dword that the region touches.
    pub device_address: u64,
    /// Its size in bytes.
    pub size: u32,
    /// Stores are dropped unless this is set.
    pub writable: bool,
}

impl DeviceRegion {
    /// A region of `size` bytes.
    pub fn new(guest_address: u64, device_address: u64, size: u32, writable: bool) -> Self {
        Self { guest_address, device_address, size, writable }
    }

    /// The contents of the [`Resource::RegionTable`] buffer for regions that do not overlap, in any order.
    pub fn table(regions: &[Self]) -> Vec<u32> {
        let mut sorted = regions.to_vec();
        sorted.retain(|region| region.size != 0);
        sorted.sort_unstable_by_key(|region| region.guest_address);
        if sorted.is_empty() {
            sorted.push(Self::new(0, 0, 0, false));
        }
        let mut words = vec![sorted.len() as u32, 0, 0, 0];
        for Self { guest_address: guest, device_address: device, size, writable } in sorted {
            words.extend([guest as u32, (guest >> 32) as u32, size, if writable { size } else { 0 }]);
            words.extend([device as u32, (device >> 32) as u32, 0, 0]);
        }
        words
    }
}

/// Declares [`Note`] from each one's sentence.
macro_rules! notes {
    ($($(#[$attribute:meta])* $note:ident $text:literal;)*) => {
        /// An assumption that a module makes, or a way in which it may differ from the guest. It prints as a sentence.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Note {
            $(#[doc = $text] #[serde(rename = $text)] $(#[$attribute])* $note,)*
        }

        impl fmt::Display for Note {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$note => $text,)*
                })
            }
        }
    };
}

// No module gets the notes that are hidden from the documentation. They let stored reflections open.
notes! {
    HostFloats "Denormals, fused multiply-add, minimum, maximum, division and transcendentals are the host's own.";
    SpecialFloats "The host cannot be asked to preserve signed zeros, infinities and NaNs, and is assumed to.";
    Rounding "The host cannot be asked to round to nearest, and is assumed to.";
    OutsideRegions "Outside the region table a load gives zero and a store is dropped, where the guest would fault.";
    Reconvergence "The host lacks maximal reconvergence. Its subgroups are assumed to reconverge after each branch.";
    FixedSubgroups "The subgroup size cannot be required. Subgroups are assumed to be full and of the profile's size.";
    #[doc(hidden)]
    EndedWaves "A wave may end while others wait at a barrier. The host is assumed not to wait for it.";
    #[serde(alias = "64-bit atomics in LDS take a lock, so they are indivisible only among themselves.")]
    LockedAtomics "Vulkan has no 64-bit atomics on an array of dwords, so all atomics in LDS take one lock.";
    BoundedLoops "A thread ends early once its loops have repeated as often as the options allow.";
    #[serde(alias = "A trap, or a jump to an unknown address, ends the wave silently.")]
    Trap "A trap ends the wave, and Vulkan has no way to report it.";
    Clock "The host has no clock, so the shader's clock counts its own readings.";
    Interpolation "The host interpolates, with its own rounding. The first vertex of a primitive is assumed to provoke.";
    PartialWave "Each vertex, or each quad of pixels, runs as a wave of its own whose other lanes are idle.";
    #[doc(hidden)]
    HelperStores "Helper pixels write no memory, even where the guest has them in EXEC.";
    HeapMisses "Through a descriptor that the heap table lacks, a read gives zeros and a write is dropped.";
    #[doc(hidden)]
    GatherOffsets "A gather's offsets are assumed to lie within the host's limits, which may be as narrow as -8 to 7.";
    #[doc(hidden)]
    WholeColors "A colour that the guest packs to f16 only to export it keeps its f32 precision and range.";
    OutsidePages "In a page that the page table lacks, a load gives zero and a store is dropped.";
}
