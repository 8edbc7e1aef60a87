//! Holds assembly against Vulkan's lists of vertices, and the tessellator against the rules that Vulkan gives it.

use std::collections::{HashMap, HashSet};

use super::assemble::{place_in_run, primitive_count};
use super::integer::{divide, divide_by, known};
use super::tessellate::Patch;
use crate::guest::assembly::{PrimitiveFlow, PrimitiveKind, Topology};
use crate::guest::registers::{Register, Registers};
use crate::guest::tessellation::{Domain, Spacing, Tessellation};

const SPACINGS: [Spacing; 3] = [Spacing::Integer, Spacing::FractionalOdd, Spacing::FractionalEven];
const ONE: i64 = 1 << 16;

#[test]
fn division_is_exact() {
    for divisor in (1..70).chain([255, 4097]) {
        for dividend in [0, 1, divisor - 1, divisor, 999_999, divisor * 1000 - 1, u32::MAX - 1, u32::MAX] {
            let expected = [dividend / divisor, dividend % divisor].map(u64::from);
            let (quotient, rest) = divide_by(known(dividend), divisor);
            assert_eq!([quotient.bits, rest.bits], expected, "{dividend} / {divisor}");
            if dividend < 1 << 24 {
                let (quotient, rest) = divide(known(dividend), known(divisor));
                assert_eq!([quotient.bits, rest.bits], expected, "{dividend} / {divisor}");
            }
        }
    }
}

fn assembled(topology: Topology, assembled_vertices: u32, length: u32) -> Vec<Vec<u64>> {
    let flow = PrimitiveFlow {
        topology,
        assembled_vertices,
        tessellation: None,
        drawn: PrimitiveKind::Triangles,
        needs_area: true,
    };
    let count = primitive_count(topology, known(length));
    let place = |primitive, vertex| place_in_run(&flow, count, known(primitive), known(vertex)).bits;
    let vertices = |primitive| (0..assembled_vertices).map(|vertex| place(primitive, vertex)).collect();
    (0..count.bits as u32).map(vertices).collect()
}

#[test]
fn each_topology_has_its_vertices() {
    use Topology::*;
    assert_eq!(assembled(LineList, 2, 5), [[0, 1], [2, 3]]);
    assert_eq!(assembled(LineStrip, 2, 3), [[0, 1], [1, 2]]);
    assert_eq!(assembled(TriangleStrip, 3, 5), [[0, 1, 2], [1, 3, 2], [2, 3, 4]]);
    assert_eq!(assembled(TriangleFan, 3, 4), [[1, 2, 0], [2, 3, 0]]);
    assert_eq!(assembled(LineStripWithAdjacency, 4, 5), [[0, 1, 2, 3], [1, 2, 3, 4]]);
    assert_eq!(assembled(LineListWithAdjacency, 2, 9), [[1, 2], [5, 6]]);
    assert_eq!(assembled(TriangleListWithAdjacency, 3, 12), [[0, 2, 4], [6, 8, 10]]);
    assert_eq!(assembled(TriangleStripWithAdjacency, 6, 7), [[0, 1, 2, 5, 4, 3]]);
    let strip = [[0, 1, 2, 6, 4, 3], [2, 5, 6, 8, 4, 0], [4, 2, 6, 9, 8, 7]];
    assert_eq!(assembled(TriangleStripWithAdjacency, 6, 10), strip);
    assert_eq!(assembled(PatchList(5), 5, 11), [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]);
    assert!(assembled(TriangleStrip, 3, 1).is_empty());
}

/// Each primitive's vertices, in 16 fraction bits.
fn tessellated(state: Tessellation, factors: &[f32]) -> Vec<Vec<[i64; 2]>> {
    let factors: Vec<_> = factors.iter().map(|factor| known(factor.to_bits())).collect();
    let patch = Patch::new(state, &factors);
    let place = |primitive, vertex| {
        let coordinates = patch.coordinates(known(primitive), known(vertex));
        coordinates.map(|axis| (f32::from_bits(axis.bits as u32) * ONE as f32) as i64)
    };
    let vertices = |primitive| (0..state.primitives.vertices()).map(|vertex| place(primitive, vertex)).collect();
    (0..patch.primitive_count().bits as u32).map(vertices).collect()
}

fn segments(spacing: Spacing, factor: f32) -> usize {
    match spacing {
        Spacing::Integer => factor.clamp(1.0, 64.0).ceil() as usize,
        Spacing::FractionalOdd => factor.clamp(1.0, 63.0).ceil() as usize | 1,
        Spacing::FractionalEven => (factor.clamp(2.0, 64.0).ceil() as usize).next_multiple_of(2),
    }
}

/// Checks that the triangles cover the domain once, and gives the edges that only one of them has.
fn border_of(state: Tessellation, triangles: &[Vec<[i64; 2]>]) -> Vec<[[i64; 2]; 2]> {
    let mut total = 0;
    let mut edges: HashMap<[[i64; 2]; 2], i32> = HashMap::new();
    for triangle in triangles {
        let [a, b, c] = triangle[..] else { panic!("{triangle:?}") };
        let area = (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]);
        let area = if state.is_clockwise { area } else { -area };
        // Rounding may turn a sliver over.
        assert!(area > -2 * ONE, "{triangle:?} is wound the wrong way");
        total += area;
        for [from, to] in [[a, b], [b, c], [c, a]].into_iter().filter(|[from, to]| from != to) {
            *edges.entry([from.min(to), from.max(to)]).or_default() += if from < to { 1 } else { -1 };
        }
    }
    assert_eq!(total, if state.domain == Domain::Quad { 2 * ONE * ONE } else { ONE * ONE });
    edges.into_iter().filter(|&(_, uses)| uses != 0).map(|(edge, _)| edge).collect()
}

#[test]
fn triangles_cover_the_domain_with_no_crack_and_points_are_their_vertices() {
    let choices = [0.5, 1.0, 1.0, 1.25, 2.0, 2.5, 3.0, 4.0, 5.75, 7.0, 10.5];
    let mut seed = 1u32;
    for round in 0..180 {
        let domain = [Domain::Triangle, Domain::Quad][round % 2];
        let spacing = SPACINGS[round % 3];
        let state = Tessellation { domain, spacing, primitives: PrimitiveKind::Triangles, is_clockwise: round % 5 < 3 };
        let mut factors = Vec::new();
        for _ in 0..state.factors() {
            seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            factors.push(match round {
                0..6 => 1.0,
                6 | 7 => 99.0,
                _ => choices[(seed >> 16) as usize % choices.len()],
            });
        }
        let triangles = tessellated(state, &factors);
        let border = border_of(state, &triangles);
        let sides: [fn([i64; 2]) -> bool; 4] = match domain {
            Domain::Quad => [|[u, _]| u == 0, |[_, v]| v == 0, |[u, _]| u == ONE, |[_, v]| v == ONE],
            _ => [|[u, _]| u == 0, |[_, v]| v == 0, |[u, v]| u + v == ONE, |_| false],
        };
        let expected: Vec<_> = factors[..state.edges() as usize].iter().map(|&it| segments(spacing, it)).collect();
        for (is_on_side, expected) in sides.into_iter().zip(&expected) {
            let found = border.iter().filter(|ends| ends.iter().all(|&end| is_on_side(end))).count();
            assert_eq!(found, *expected, "{state:?} {factors:?}");
        }
        assert_eq!(border.len(), expected.iter().sum::<usize>(), "{state:?} {factors:?}");

        let points = tessellated(Tessellation { primitives: PrimitiveKind::Points, ..state }, &factors);
        let distinct = |primitives: &[Vec<[i64; 2]>]| primitives.iter().flatten().copied().collect::<HashSet<_>>();
        assert_eq!(distinct(&points), distinct(&triangles), "{state:?} {factors:?}");
    }
}

#[test]
fn a_line_has_equal_segments_but_for_two_shorter_ones_that_mirror_each_other() {
    for spacing in SPACINGS {
        let state =
            Tessellation { domain: Domain::Isolines, spacing, primitives: PrimitiveKind::Lines, is_clockwise: false };
        for factor in (4..260).map(|quarters| quarters as f32 / 4.0) {
            let lines = tessellated(state, &[factor, 1.0]);
            assert_eq!(lines.len(), segments(spacing, factor));
            let lengths: Vec<i64> = lines.iter().map(|line| line[1][0] - line[0][0]).collect();
            assert!(lengths.iter().eq(lengths.iter().rev()), "{spacing:?} {factor}");
            assert_eq!(lengths.iter().sum::<i64>(), ONE);
            let longest = lengths.iter().max().unwrap();
            let shorter = lengths.iter().filter(|&&length| length < longest - 3).count();
            assert!(shorter == 0 || shorter == 2 && spacing != Spacing::Integer, "{spacing:?} {factor}: {lengths:?}");
        }
        let heights: HashSet<i64> = tessellated(state, &[1.0, 3.5]).iter().map(|line| line[0][1]).collect();
        assert_eq!(heights, HashSet::from([0, ONE / 4, ONE / 2, 3 * ONE / 4]));
    }
}

#[test]
fn an_edge_factor_that_is_not_above_zero_drops_the_patch() {
    let state = Tessellation {
        domain: Domain::Triangle,
        spacing: Spacing::Integer,
        primitives: PrimitiveKind::Triangles,
        is_clockwise: true,
    };
    for factor in [0.0, -0.0, -1.0, f32::NAN, f32::NEG_INFINITY] {
        assert!(tessellated(state, &[1.0, factor, 1.0, 1.0]).is_empty());
        assert_eq!(tessellated(state, &[1.0, 1.0, 1.0, factor]).len(), 1);
    }
    assert_eq!(tessellated(state, &[f32::INFINITY; 4]).len(), 6144);
}

#[test]
fn only_filled_triangles_are_dropped_for_having_no_area() {
    let needs_area = |primitive_type: u32, other: (Register, u32)| {
        let mut registers = Registers::new();
        registers.set(Register::VgtPrimitiveType, primitive_type).set(other.0, other.1);
        PrimitiveFlow::new(&registers).unwrap().needs_area
    };
    let (points, triangles) = (1, 4);
    assert!(needs_area(triangles, (Register::PaSuScModeCntl, 0)));
    assert!(!needs_area(points, (Register::PaSuScModeCntl, 0)));
    assert!(!needs_area(triangles, (Register::PaSuScModeCntl, 1 << 3)));
    assert!(!needs_area(triangles, (Register::PaScConservativeRasterizationCntl, 1)));
}
