//! Primitives that wait to be drawn, sorted by the tiles that they touch.

use super::coverage::ScreenTriangle;
use super::tile::TILE;
use super::triangle::Planes;
use crate::job::Rectangle;

/// Tiles are drawn once they have this many entries between them, or the primitives have this many dwords.
const MOST_ENTRIES: usize = 1 << 16;
const MOST_WORDS: usize = 1 << 22;

/// What all pixels of a primitive have in common.
#[derive(Clone, Copy)]
pub struct Primitive {
    pub planes: Planes,
    pub is_front: bool,
    pub depth_range: [f32; 2],
    pub scissor: Rectangle,
    /// Where its dwords for the pixel shader start in [`Bins::words`].
    pub words: usize,
}

/// A triangle of a primitive's fan, in one tile.
#[derive(Clone, Copy)]
pub struct Entry {
    /// The tile's layer, row and column.
    tile: [u16; 3],
    piece: u32,
}

#[derive(Default)]
pub struct Bins {
    pub primitives: Vec<Primitive>,
    pub words: Vec<u32>,
    /// Each with the index of its primitive.
    pieces: Vec<(ScreenTriangle, u32)>,
    entries: Vec<Entry>,
}

/// One of a tile's triangles.
pub struct Binned<'b> {
    pub triangle: &'b ScreenTriangle,
    pub primitive: u32,
    /// The pixels of the tile that it may cover.
    pub pixels: Rectangle,
}

fn square(row: u32, column: u32) -> Rectangle {
    Rectangle::new(column * TILE, row * TILE, TILE, TILE)
}

impl Bins {
    /// The primitive's words have been added.
    pub fn add(&mut self, primitive: Primitive, pieces: &[ScreenTriangle], layer: u32) {
        for piece in pieces {
            let pixels = piece.bounds.intersection(primitive.scissor);
            for row in pixels.y / TILE..pixels.rows().end.div_ceil(TILE) {
                for column in pixels.x / TILE..pixels.columns().end.div_ceil(TILE) {
                    if piece.touches(square(row, column).intersection(pixels)) {
                        let tile = [layer as u16, row as u16, column as u16];
                        self.entries.push(Entry { tile, piece: self.pieces.len() as u32 });
                    }
                }
            }
            self.pieces.push((*piece, self.primitives.len() as u32));
        }
        self.primitives.push(primitive);
    }

    pub fn is_full(&self) -> bool {
        self.entries.len().max(self.pieces.len()) >= MOST_ENTRIES || self.words.len() >= MOST_WORDS
    }

    /// Brings the entries of each tile together, in the order of their primitives.
    pub fn sort(&mut self) {
        self.entries.sort_by_key(|Entry { tile: [layer, row, column], .. }| {
            u64::from(*layer) << 32 | u64::from(*row) << 16 | u64::from(*column)
        });
    }

    /// The entries of each tile, once they are sorted.
    pub fn tiles(&self) -> impl Iterator<Item = &[Entry]> {
        self.entries.chunk_by(|a, b| a.tile == b.tile)
    }

    pub fn get(&self, entry: Entry) -> Binned<'_> {
        let (triangle, primitive) = &self.pieces[entry.piece as usize];
        let scissor = self.primitives[*primitive as usize].scissor;
        let pixels = entry.square().intersection(triangle.bounds).intersection(scissor);
        Binned { triangle, primitive: *primitive, pixels }
    }

    pub fn clear(&mut self) {
        self.primitives.clear();
        self.words.clear();
        self.pieces.clear();
        self.entries.clear();
    }
}

impl Entry {
    pub fn layer(self) -> u32 {
        self.tile[0].into()
    }

    pub fn square(self) -> Rectangle {
        square(self.tile[1].into(), self.tile[2].into())
    }
}
