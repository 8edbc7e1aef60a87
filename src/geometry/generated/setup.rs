//! The pass that finds a draw's counts where only the device can: it reads indirect arguments, and assembles indices
//! that have restarts. It then writes the commands of the passes that follow.

use super::{build, compute_info, own_range, repeat, share, write_rounds};
use crate::geometry::assemble::{place_in_run, primitive_count};
use crate::geometry::layout::{self, DrawLayout, DrawWord};
use crate::geometry::reader::{DrawCounts, DrawReader};
use crate::guest::assembly::Topology;
use crate::ir::attr::{DrawBuffer, Input};
use crate::ir::{Function, Sym, Word};

pub fn setup_pass(layout: &DrawLayout) -> Function {
    build(compute_info(), layout, |reader| {
        let b = reader.b;
        let (zero, one) = (b.b32(0), b.b32(1));
        let [vertices, instances, skipped] = arguments(reader);
        let first_index =
            reader.word(DrawWord::IndexSkew).add(skipped.mul(layout.indices.map_or(0, |format| format.bytes)));
        let primitives = match layout.indices.and_then(|format| format.restart).filter(|_| layout.has_list()) {
            Some(restart) => write_list(Indices { reader, first_index, count: vertices, restart }),
            None => primitive_count(layout.flow.topology, vertices),
        };
        let counts = DrawCounts { primitives, instances, first_index };

        let is_first = b.input(Input::LocalId, 0).eq(0);
        let write = |offset: u32, dwords: &[Sym]| reader.store(is_first, b.b32(offset), dwords);
        write(layout::PRIMITIVES, &[primitives]);
        write(layout::INSTANCES, &[instances]);
        write(layout::FIRST_INDEX, &[first_index]);
        match (layout.hull, layout.last) {
            (Some(slot), _) => {
                let groups = counts.groups(slot.shape);
                write(layout::HULL_COMMAND, &[groups, one, one]);
                write(
                    layout::PLAIN_COMMAND,
                    &[groups.mul(slot.shape.primitives * u32::from(layout.host_points)), one, zero, zero],
                );
            }
            (None, Some(shape)) => write_rounds(reader, counts.groups(shape)),
            (None, None) => {
                // The host's draw gets the bases only if the shader has to take them from there.
                let mut command = [vertices, instances, skipped, zero, zero];
                if layout.has_bases {
                    for base in layout.first_base()..layout.first_base() + 2 {
                        command[base as usize] = argument(reader, base);
                    }
                }
                write(layout::PLAIN_COMMAND, &command);
            }
        }
    })
}

/// A dword of the indirect arguments.
fn argument(reader: DrawReader<'_>, index: u32) -> Sym<'_> {
    reader.load_from(DrawBuffer::Arguments, reader.b.bool(true), reader.word(DrawWord::ArgumentsSkew).add(4 * index))
}

/// The counts of vertices and instances, and how many indices are skipped, all within the draw's bounds.
fn arguments(reader: DrawReader<'_>) -> [Sym<'_>; 3] {
    let b = reader.b;
    let (most_vertices, most_instances) = (reader.word(DrawWord::Vertices), reader.word(DrawWord::Instances));
    if !reader.layout.is_indirect {
        return [most_vertices, most_instances, b.b32(0)];
    }
    let argument = |index| argument(reader, index);
    let skipped = if reader.layout.indices.is_some() { argument(2).umin(most_vertices) } else { b.b32(0) };
    [argument(0).umin(most_vertices.sub(skipped)), argument(1).umin(most_instances), skipped]
}

/// The indices of a draw with restarts.
#[derive(Clone, Copy)]
struct Indices<'b> {
    reader: DrawReader<'b>,
    first_index: Sym<'b>,
    count: Sym<'b>,
    restart: u32,
}

impl<'b> Indices<'b> {
    fn at(self, place: Sym<'b>) -> Sym<'b> {
        self.reader.index(self.first_index, place)
    }

    /// Where the run starts that the index after `place` belongs to, if the one before it starts at `run_start`.
    fn next_run_start(self, place: Sym<'b>, run_start: Sym<'b>) -> Sym<'b> {
        self.at(place).eq(self.restart).select(place.add(1), run_start)
    }

    /// Walks this thread's indices, and gives `first` plus the number of primitives that they complete. `found` is
    /// given each index's place, its run's start, whether it completes a primitive, and that one's number in the draw.
    fn walk(
        self,
        run_start: Sym<'b>,
        first: Sym<'b>,
        found: impl FnOnce(Sym<'b>, Sym<'b>, Sym<'b>, Sym<'b>),
    ) -> Sym<'b> {
        let topology = self.reader.layout.flow.topology;
        let [_, end] = repeat(own_range(self.count), [run_start, first], |place, [run_start, number]| {
            let run_start = self.next_run_start(place, run_start);
            let length = place.add(1).sub(run_start);
            let completes = primitive_count(topology, length).ne(primitive_count(topology, length.umax(1).sub(1)));
            found(place, run_start, completes, number);
            [run_start, number.add(completes.to_b32())]
        });
        end
    }
}

/// Writes the vertex indices of each primitive, and gives how many primitives there are. Each thread takes a part of
/// the indices, and learns from the earlier threads where its first run starts and how many primitives come before.
fn write_list(indices: Indices<'_>) -> Sym<'_> {
    let reader = indices.reader;
    let flow = &reader.layout.flow;
    let zero = reader.b.b32(0);
    let [last_start] =
        repeat(own_range(indices.count), [zero], |place, [start]| [indices.next_run_start(place, start)]);
    let [run_start, _] = share(0, last_start, Word::umax);
    let [first, total] = share(1, indices.walk(run_start, zero, |_, _, _, _| {}), Word::add);
    indices.walk(run_start, first, |place, run_start, completes, number| {
        let so_far = primitive_count(flow.topology, place.add(1).sub(run_start));
        let mut in_run = so_far;
        if flow.topology == Topology::TriangleStripWithAdjacency {
            // The last triangle differs from the others, and two more indices make another.
            let goes_on =
                |ahead: u32| place.add(ahead).ult(indices.count).and(indices.at(place.add(ahead)).ne(indices.restart));
            in_run = so_far.add(goes_on(1).and(goes_on(2)).to_b32());
        }
        for vertex in (0..flow.assembled_vertices).map(|vertex| reader.b.b32(vertex)) {
            let index = indices.at(run_start.add(place_in_run(flow, in_run, so_far.sub(1), vertex)));
            reader.store(completes, reader.list_offset(number, vertex), &[index]);
        }
    });
    total
}
