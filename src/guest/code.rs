//! A shader's code, with the pieces elsewhere in guest memory that it jumps to.
//!
//! The pieces are laid after the shader's own code in one image, and a pc is an offset in that image. The own code may lie
//! at any address, but each piece has one.

/// Code at a known guest address.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Piece {
    pub span: Span,
    pub address: u64,
}

/// The pcs of the shader's own code, or of one piece. Within a span, pcs are as far apart as their addresses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

/// A place that a computed jump has been found to go to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Link {
    pub jump: u32,
    pub target: u32,
}

/// What resolving has found out about the jumps whose addresses do not follow from the code alone, and about
/// the loads whose results it cannot know.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Links {
    /// In the order of their pcs, with no gaps.
    pub pieces: Vec<Piece>,
    /// Sorted.
    pub jumps: Vec<Link>,
    /// Whether a jump with no link gets no targets. Otherwise it may go to anything in the code that looks like a function.
    pub rules_out_guesses: bool,
    /// The pcs of the loads that are left to run time, sorted.
    pub left_loads: Vec<u32>,
}

/// An image, and how it is put together.
#[derive(Debug, Clone, Copy)]
pub struct Code<'c> {
    pub bytes: &'c [u8],
    pub links: &'c Links,
    /// Whether there is known to be no trap handler, so that `s_trap` does nothing.
    pub ignores_traps: bool,
}

impl Links {
    pub const NONE: &'static Self =
        &Self { pieces: Vec::new(), jumps: Vec::new(), rules_out_guesses: false, left_loads: Vec::new() };

    /// The piece that holds a pc, unless the shader's own code does.
    pub fn piece(&self, pc: u32) -> Option<&Piece> {
        self.pieces[..self.pieces.partition_point(|piece| piece.span.start <= pc)].last()
    }

    /// The guest address of a pc, unless it is in the shader's own code.
    pub fn address(&self, pc: u32) -> Option<u64> {
        self.piece(pc).map(|piece| piece.address.wrapping_add((pc - piece.span.start).into()))
    }

    /// Where the jump at a pc may go, in order.
    pub fn targets(&self, jump: u32) -> impl ExactSizeIterator<Item = u32> {
        let rest = &self.jumps[self.jumps.partition_point(|link| link.jump < jump)..];
        rest[..rest.partition_point(|link| link.jump == jump)].iter().map(|link| link.target)
    }
}

impl Span {
    /// Whether it has all of the `bytes` from `pc` on. For no bytes, its end counts too.
    #[inline]
    pub fn holds(self, pc: u32, bytes: u32) -> bool {
        self.start <= pc && u64::from(pc) + u64::from(bytes) <= u64::from(self.end)
    }
}

impl<'c> Code<'c> {
    pub fn own(self) -> &'c [u8] {
        self.links.pieces.first().map_or(self.bytes, |first| &self.bytes[..first.span.start as usize])
    }

    /// The span that holds a pc.
    #[inline]
    pub fn span(self, pc: u32) -> Span {
        self.links.piece(pc).map_or(Span { start: 0, end: self.own().len() as u32 }, |piece| piece.span)
    }

    pub fn bytes_of(self, Span { start, end }: Span) -> &'c [u8] {
        &self.bytes[start as usize..end as usize]
    }
}

impl<'c, Bytes: AsRef<[u8]> + ?Sized> From<&'c Bytes> for Code<'c> {
    fn from(bytes: &'c Bytes) -> Self {
        Self { bytes: bytes.as_ref(), links: Links::NONE, ignores_traps: false }
    }
}
