//! Joins a shader to the code that it jumps to outside its own. `docs/resources.md` describes this.
//!
//! Linking goes in rounds, since the code that one round finds may hold further jumps, or return to some. Each round gives
//! another [`Shader`], with more [`Links`]. The last is the one that is translated, and its key ends in all of its links
//! and pieces, so that the key alone is enough to make it again. The loads that are left to run time are found last,
//! and kept in the same way.

use std::hash::Hash;
use std::ops::{Deref, Range};
use std::sync::Arc;

use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

#[cfg(feature = "job")]
use super::shader::OwnedSource;
use super::{Shader, guard};
use crate::cfg::reachable_range;
use crate::error::{Error, Result};
use crate::guest::code::{Code, Link, Links, Piece, Span};
use crate::guest::launch::Launch;
use crate::guest::source::Source;
use crate::limits;
use crate::resources::jumps::{Destination, Followed, JumpPlan};
use crate::resources::{GuestMemory, Key, KeyFor, Resolved};

/// How many guest instructions the linked shaders that one shader keeps may have together, and what each counts beyond its
/// own.
const KEPT_INSTRUCTIONS: u64 = 1 << 20;
const SHADER_OVERHEAD: u64 = 256;
/// How many outcomes of a round are remembered.
const KEPT_ROUNDS: usize = 4096;

/// Stands in a key for the pc of a jump into missing memory, if there is none.
const NO_JUMP: u32 = u32::MAX;

/// What a shader remembers of linking.
pub(super) struct Linker {
    /// By the hash of their `link_words`.
    shaders: quick_cache::sync::Cache<u128, Arc<Shader>, Instructions>,
    /// From the hash of a shader and of the places that it lacked, to the shader that was linked then. It is only a hint,
    /// since the code at those places may have changed.
    rounds: quick_cache::sync::Cache<u128, u128>,
}

#[derive(Clone)]
struct Instructions;

impl quick_cache::Weighter<u128, Arc<Shader>> for Instructions {
    fn weight(&self, _: &u128, shader: &Arc<Shader>) -> u64 {
        // The cache would turn a shader away that took too much of it.
        (shader.guest_instructions() as u64 + SHADER_OVERHEAD).min(KEPT_INSTRUCTIONS / 4)
    }
}

impl Default for Linker {
    fn default() -> Self {
        let mut options = quick_cache::OptionsBuilder::new();
        options.shards(1).estimated_items_capacity(64).weight_capacity(KEPT_INSTRUCTIONS);
        let options = options.build().expect("both capacities are set");
        let shaders =
            quick_cache::sync::Cache::with_options(options, Instructions, Default::default(), Default::default());
        Self { shaders, rounds: quick_cache::sync::Cache::new(KEPT_ROUNDS) }
    }
}

/// A shader together with the code that it jumps to. See [`Shader::linked`].
#[derive(Debug)]
pub struct Linked<'s> {
    root: &'s Shader,
    other: Option<Arc<Shader>>,
}

impl Linked<'_> {
    /// `None` if linking has added nothing.
    pub(super) fn other(&self) -> Option<&Shader> {
        self.other.as_deref()
    }
}

impl Deref for Linked<'_> {
    type Target = Shader;

    fn deref(&self) -> &Shader {
        self.other.as_deref().unwrap_or(self.root)
    }
}

/// A place in code, as a shader's links can name it.
#[derive(Clone, Copy, Hash)]
enum Place {
    /// In the shader's own code, wherever that lies.
    Own(u32),
    Address(u64),
}

/// A key, taken apart.
pub(super) struct KeyParts<'k> {
    /// What the linked shader's resources resolve to.
    pub resources: Key,
    link_words: &'k [u32],
    /// `None` if resolving has followed no jump.
    pub followed: Option<Followed>,
}

impl Shader {
    /// The shader together with the code that `key` says it jumps to. Its [`source`](Self::source) has that code after
    /// the shader's own, where the pcs in errors and faults point. For most shaders it is just this one.
    ///
    /// [`emit`](Self::emit) and [`compile`](Self::compile) do this themselves.
    ///
    /// # Errors
    /// If the key is another shader's, or the code in it is refused.
    pub fn linked(&self, key: &Key) -> Result<Linked<'_>> {
        let mut linked = Linked { root: self, other: None };
        if key.has_links() {
            let words = self.split_key(key)?.link_words;
            if *words != *self.link_words {
                linked.other = Some(guard("link", || self.with_links(words))?);
            }
        }
        Ok(linked)
    }

    pub(super) fn split_key<'k>(&self, key: &'k Key) -> Result<KeyParts<'k>> {
        if !key.has_links() {
            return Ok(KeyParts { resources: key.clone(), link_words: &[], followed: None });
        }
        match key.without_links().filter(|(resources, _)| resources.tag() == Some(&self.analysis.plan.tag)) {
            Some((resources, [words @ .., lost_jump])) => {
                let followed = Followed { lost_jump: Some(*lost_jump).filter(|&jump| jump != NO_JUMP) };
                Ok(KeyParts { resources, link_words: words, followed: Some(followed) })
            }
            _ => Err(Error::ForeignKey),
        }
    }

    /// Follows the jumps of one launch, and then finds the resources of the shader that results.
    pub(super) fn link(
        &self,
        key_for: KeyFor,
        launch: &Launch,
        memory: &mut impl GuestMemory,
        resolved: &mut Resolved,
    ) -> Result<()> {
        let mut read = |address, into: &mut [u8]| memory.read(address, into);
        let mut shader = Linked { root: self, other: None };
        let mut inputs = 0;
        let mut rounds = 0;
        // Until the end the key is no launch's, so that a failure leaves none that could be used.
        let outcome = loop {
            inputs |= shader.analysis.jumps.run(launch, &mut read, resolved);
            rounds += 1;
            let next =
                limits::LINK_ROUNDS.check(rounds).and_then(|()| self.next_round(&shader, launch, &mut read, resolved));
            match next {
                Ok(Some(next)) => shader.other = Some(next),
                Ok(None) => break Ok(shader.lost_jump(launch, resolved)),
                Err(error) => break Err(error),
            }
        };
        resolved.forget_key();
        let lost_jump = outcome?;
        // Each turn leaves one more load at least to run time, so there is an end.
        loop {
            shader.resolve_resources(key_for, launch, &mut read, resolved)?;
            if !shader.has_unknown_loads(key_for, resolved) {
                break;
            }
            // Which loads those are depends on the launch too.
            inputs |= shader.analysis.resolving().inputs;
            let next = self.without_unknown_loads(&shader, key_for, resolved);
            resolved.forget_key();
            shader.other = Some(next?);
        }
        resolved.add_links(shader.link_words.iter().copied().chain([lost_jump]), inputs);
        Ok(())
    }

    /// On the CPU, a shader that overwrites its descriptors just reads all of them at run time.
    fn unknown_loads<'r>(&'r self, key_for: KeyFor, resolved: &'r Resolved) -> impl Iterator<Item = u32> + 'r {
        self.analysis.resolving().unknown_loads(resolved, key_for != KeyFor::Cpu)
    }

    #[inline]
    pub(super) fn has_unknown_loads(&self, key_for: KeyFor, resolved: &Resolved) -> bool {
        resolved.may_have_unknown_loads() && self.unknown_loads(key_for, resolved).next().is_some()
    }

    /// `shader`, with those loads left to run time that it has just resolved and could not know.
    fn without_unknown_loads(&self, shader: &Self, key_for: KeyFor, resolved: &Resolved) -> Result<Arc<Self>> {
        let mut hasher = Xxh3Default::new();
        shader.hash().hash(&mut hasher);
        for pc in shader.unknown_loads(key_for, resolved) {
            pc.hash(&mut hasher);
        }
        let round = hasher.digest128();
        let linker = self.linker.get_or_init(Box::default);
        if let Some(known) = linker.rounds.get(&round).and_then(|links| linker.shaders.get(&links)) {
            return Ok(known);
        }
        let image = shader.source().image();
        let mut links = image.links.clone();
        links.left_loads.extend(shader.unknown_loads(key_for, resolved));
        links.left_loads.sort_unstable();
        links.left_loads.dedup();
        let words = link_words(Code { links: &links, ..image });
        linker.rounds.insert(round, hash_of(&words));
        self.with_links(&words)
    }

    /// The shader that has the links which `shader` lacks, or `None` if it lacks none that lead to memory.
    fn next_round(
        &self,
        shader: &Self,
        launch: &Launch,
        memory: &mut impl GuestMemory,
        room: &Resolved,
    ) -> Result<Option<Arc<Self>>> {
        let source = shader.source();
        let lacking = || lacking_links(source.image(), &shader.analysis.jumps, launch, room);
        let mut hasher = Xxh3Default::new();
        let mut lacks_any = false;
        for (jump, place) in lacking().filter(|&(_, place)| is_in_memory(place, memory)) {
            (jump, place).hash(&mut hasher);
            lacks_any = true;
        }
        if !lacks_any {
            return Ok(None);
        }
        shader.hash().hash(&mut hasher);
        let round = hasher.digest128();

        let linker = self.linker.get_or_init(Box::default);
        let hint = linker.rounds.get(&round).and_then(|links| linker.shaders.get(&links));
        let known_pieces = source.links.pieces.len();
        if let Some(hint) = hint.filter(|hint| pieces_match(hint.source().image(), known_pieces, memory)) {
            return Ok(Some(hint));
        }
        let (mut bytes, mut links) = (source.code.to_vec(), source.links.clone());
        for (jump, place) in lacking() {
            if is_in_memory(place, memory) {
                let target = add_code(&mut bytes, &mut links, place, &source, memory)?;
                links.jumps.push(Link { jump, target });
            }
        }
        links.jumps.sort_unstable();
        links.jumps.dedup();
        let words = link_words(Code { bytes: &bytes, links: &links, ignores_traps: false });
        linker.rounds.insert(round, hash_of(&words));
        self.with_links(&words).map(Some).map_err(|error| {
            // Bytes that do not decode are data, so the fault is the jump's. The nearest target before them is blamed.
            let is_data = matches!(error, Error::UnknownOpcode { .. } | Error::Truncated { .. });
            let pc = error.pc().filter(|&pc| is_data && pc as usize >= source.code.len());
            let links = links.jumps.iter().filter(|link| pc.is_some_and(|pc| link.target <= pc));
            links.max_by_key(|link| link.target).map_or(error, |link| Error::Unsupported {
                pc: link.jump,
                instruction: shader.guest.instruction(link.jump),
                reason: "its target in guest memory is not code",
            })
        })
    }

    /// The first jump that the launch may take, but none of whose addresses is in memory.
    fn lost_jump(&self, launch: &Launch, room: &Resolved) -> u32 {
        let image = self.source().image();
        let open = self.analysis.jumps.destinations(room).filter(|destination| destination.is_open);
        // Both lists are sorted by jump.
        let mut linked = open.clone().filter(|&destination| is_linked(image, destination, launch)).peekable();
        let mut lost = open.map(|destination| destination.jump).filter(|&jump| {
            while linked.next_if(|linked| linked.jump < jump).is_some() {}
            linked.peek().is_none_or(|linked| linked.jump != jump)
        });
        lost.next().unwrap_or(NO_JUMP)
    }

    fn with_links(&self, words: &[u32]) -> Result<Arc<Self>> {
        self.linker.get_or_init(Box::default).shaders.get_or_insert_with(&hash_of(words), || {
            let source = self.source();
            let (bytes, links) = read_link_words(source.image().own(), words).ok_or(Error::ForeignKey)?;
            let mut linked = Self::analyse(&Source { code: &bytes, links: &links, ..source })?;
            linked.analysis.set_tag(self.analysis.plan.tag);
            Ok(Arc::new(linked))
        })
    }
}

/// A source with the code that it jumps to in one launch, for tools that work from sources.
#[cfg(feature = "job")]
pub(crate) fn link_source(source: &Source, launch: &Launch, memory: impl GuestMemory) -> Result<Arc<OwnedSource>> {
    // The reference does not depend on the optimizer unless it has to.
    if !crate::compiler::has_unproven_jumps(source) {
        return Ok(OwnedSource::new(source));
    }
    let (shader, mut resolved) = (Shader::analyse(source)?, Resolved::default());
    shader.resolve_for_cpu(launch, memory, &mut resolved)?;
    Ok(Arc::clone(&shader.linked(resolved.key())?.guest))
}

/// Whether a shader's pieces are still in memory, and its jumps need no further link in this launch.
pub(super) fn is_up_to_date(
    image: Code,
    plan: &JumpPlan,
    launch: &Launch,
    mut memory: impl GuestMemory + Copy,
    room: &mut Resolved,
) -> bool {
    plan.run(launch, memory, room);
    let lacks_any = lacking_links(image, plan, launch, room).any(|(_, place)| is_in_memory(place, &mut memory));
    !lacks_any && pieces_match(image, 0, &mut memory)
}

/// The destinations in `room` that have no link.
fn lacking_links<'a>(
    image: Code<'a>,
    plan: &'a JumpPlan,
    launch: &'a Launch,
    room: &'a Resolved,
) -> impl Iterator<Item = (u32, Place)> + 'a {
    let lacking = plan.destinations(room).filter(move |&destination| !is_linked(image, destination, launch));
    lacking.map(move |Destination { jump, address, .. }| {
        match u32::try_from(address.wrapping_sub(launch.code_address)) {
            Ok(pc) if pc.is_multiple_of(4) && image.span(0).holds(pc, 4) => (jump, Place::Own(pc)),
            _ => (jump, Place::Address(address)),
        }
    })
}

fn is_linked(image: Code, Destination { jump, address, .. }: Destination, launch: &Launch) -> bool {
    let address_of = |pc: u32| image.links.address(pc).unwrap_or(launch.code_address.wrapping_add(pc.into()));
    image.links.targets(jump).any(|target| address_of(target) == address)
}

/// Whether an instruction could start there.
fn is_in_memory(place: Place, memory: &mut impl GuestMemory) -> bool {
    match place {
        Place::Own(_) => true,
        Place::Address(address) => {
            address.is_multiple_of(4) && address.checked_add(4).is_some() && memory.read(address, &mut [0; 4])
        }
    }
}

/// Whether memory holds the pieces from the `first` on.
fn pieces_match(image: Code, first: usize, memory: &mut impl GuestMemory) -> bool {
    const CHUNK: usize = 256;
    image.links.pieces[first..].iter().all(|piece| {
        image.bytes_of(piece.span).chunks(CHUNK).enumerate().all(|(index, known)| {
            let found = &mut [0; CHUNK][..known.len()];
            read_code(memory, piece.address.wrapping_add((CHUNK * index) as u64), found) && found == known
        })
    })
}

/// A callback may refuse a read that spans two of its mappings, so the dwords are then tried one by one.
fn read_code(memory: &mut impl GuestMemory, address: u64, into: &mut [u8]) -> bool {
    memory.read(address, into)
        || (0..).zip(into.chunks_mut(4)).all(|(index, dword)| memory.read(address.wrapping_add(4 * index), dword))
}

/// Gives the pc of a place. Unless the image has all the code that it reaches directly, that becomes a new piece.
fn add_code(
    bytes: &mut Vec<u8>,
    links: &mut Links,
    place: Place,
    source: &Source,
    memory: &mut impl GuestMemory,
) -> Result<u32> {
    let entry = match place {
        Place::Own(pc) => return Ok(pc),
        Place::Address(address) => address,
    };
    let Range { start, end } = reachable_range(entry, source.target, source.wave, |address| {
        let mut dword = [0; 4];
        memory.read(address, &mut dword).then_some(dword)
    })?;
    let size = (end - start) as u32;
    let pc_in = |piece: &Piece, address: u64| {
        piece.span.start.checked_add(address.checked_sub(piece.address)?.try_into().ok()?)
    };
    let holder = links.pieces.iter().find(|piece| pc_in(piece, start).is_some_and(|pc| piece.span.holds(pc, size)));
    if let Some(pc) = holder.and_then(|piece| pc_in(piece, entry)) {
        return Ok(pc);
    }
    // A piece starts at a whole dword of the image.
    let first = bytes.len() / 4 * 4;
    bytes.truncate(first);
    bytes.resize(first + size as usize, 0);
    links.pieces.push(Piece { span: Span { start: first as u32, end: first as u32 + size }, address: start });
    limits::LINKED_BYTES.check(bytes.len() - links.pieces[0].span.start as usize)?;
    if size == 0 || !read_code(memory, start, &mut bytes[first..]) {
        let cause =
            format!("the code at {entry:#x}, which the shader jumps to, branches across memory that is missing");
        return Err(Error::Usage { cause });
    }
    Ok(first as u32 + (entry - start) as u32)
}

fn hash_of(words: &[u32]) -> u128 {
    xxh3_128(bytemuck::cast_slice(words))
}

/// The links of an image as a key holds them: nothing if it has none, and otherwise the number of links, each link, the
/// number of loads that are left to run time, their pcs, and then each piece's address, its number of dwords and its code.
pub(super) fn link_words(image: Code) -> Box<[u32]> {
    let Links { pieces, jumps, left_loads, .. } = image.links;
    if jumps.is_empty() && left_loads.is_empty() {
        return Box::default();
    }
    let mut words = vec![jumps.len() as u32];
    words.extend(jumps.iter().flat_map(|link| [link.jump, link.target]));
    words.push(left_loads.len() as u32);
    words.extend(left_loads);
    for piece in pieces {
        let (code, _) = image.bytes_of(piece.span).as_chunks();
        words.extend([piece.address as u32, (piece.address >> 32) as u32, code.len() as u32]);
        words.extend(code.iter().copied().map(u32::from_le_bytes));
    }
    words.into()
}

/// The inverse of `link_words`. A key may have been stored and damaged, so this trusts nothing.
fn read_link_words(own: &[u8], words: &[u32]) -> Option<(Vec<u8>, Links)> {
    let (&count, rest) = words.split_first()?;
    let (jumps, rest) = rest.split_at_checked((count as usize).checked_mul(2)?)?;
    let (&count, rest) = rest.split_first()?;
    let (left_loads, mut rest) = rest.split_at_checked(count as usize).filter(|(pcs, _)| pcs.is_sorted())?;
    let jumps = jumps.as_chunks().0.iter().map(|&[jump, target]| Link { jump, target }).collect();
    let mut links = Links { jumps, left_loads: left_loads.to_vec(), ..Links::default() };
    let mut bytes = own[..own.len() / 4 * 4].to_vec();
    while let Some((&[low, high, dwords], after)) = rest.split_first_chunk() {
        let (code, after) = after.split_at_checked(dwords as usize)?;
        let start = u32::try_from(bytes.len()).ok()?;
        bytes.extend(code.iter().flat_map(|word| word.to_le_bytes()));
        let span = Span { start, end: u32::try_from(bytes.len()).ok()? };
        links.pieces.push(Piece { span, address: u64::from(high) << 32 | u64::from(low) });
        rest = after;
    }
    let is_in_image = |link: &Link| (link.target as usize) < bytes.len();
    (rest.is_empty() && links.jumps.is_sorted() && links.jumps.iter().all(is_in_image)).then_some((bytes, links))
}
