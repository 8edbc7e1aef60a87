//! Makes a graph reducible, by giving each loop with several entries a dispatcher as its one header.
//!
//! Loops are found from the inside out, and collapsed into their headers as in Tarjan's test of reducibility (1974). An
//! edge into a loop's body from outside the header's subtree is a second entry. A reducible graph is left as it is.

use hashbrown::HashMap;

use super::order::Search;
use super::{Exit, MAX_EDGES, Node, check_limit};
use crate::error::Result;

const NONE: u32 = u32::MAX;

/// A successor slot of a node, linked into a list of the edges with one target.
#[derive(Clone, Copy)]
struct Edge {
    from: u32,
    slot: u32,
    next: u32,
}

#[derive(Clone, Copy)]
struct Vertex {
    /// The first of the edges that come back to this node.
    back_edges: u32,
    /// The first of the other edges into this node, or into its loop once that is collapsed.
    entries: u32,
    /// The header that this node was collapsed into, or itself.
    parent: u32,
}

/// Node 0 must have no predecessor.
pub(super) fn make_reducible(nodes: &mut Vec<Node>) -> Result<()> {
    let search = Search::new(nodes);
    let mut vertices: Vec<_> =
        (0..nodes.len() as u32).map(|parent| Vertex { back_edges: NONE, entries: NONE, parent }).collect();
    let mut edges = Vec::with_capacity(2 * nodes.len());
    for &from in &search.postorder {
        for (slot, to) in (0..).zip(nodes[from as usize].exit.successors()) {
            let vertex = &mut vertices[to as usize];
            let list = if search.descends(from, to) { &mut vertex.back_edges } else { &mut vertex.entries };
            edges.push(Edge { from, slot, next: std::mem::replace(list, edges.len() as u32) });
        }
    }
    let (mut pending, mut side_entries) = (Vec::new(), Vec::new());
    for &header in &search.postorder {
        let back_edges = vertices[header as usize].back_edges;
        pending.extend(list(&edges, back_edges).map(|edge| edge.from));
        while let Some(node) = pending.pop() {
            let member = find(&mut vertices, node);
            if member == header {
                continue;
            }
            vertices[member as usize].parent = header;
            for edge in list(&edges, vertices[member as usize].entries) {
                if search.descends(edge.from, header) { pending.push(edge.from) } else { side_entries.push(edge) }
            }
        }
        if side_entries.is_empty() {
            continue;
        }
        let entries = &mut vertices[header as usize].entries;
        for edge in side_entries.drain(..) {
            edges.push(Edge { next: std::mem::replace(entries, edges.len() as u32), ..edge });
        }
        check_limit(edges.len(), MAX_EDGES, "control-flow edges")?;
        add_dispatcher(nodes, header, [list(&edges, *entries), list(&edges, back_edges)]);
    }
    Ok(())
}

fn list(edges: &[Edge], first: u32) -> impl Iterator<Item = Edge> {
    std::iter::successors(edges.get(first as usize), |edge| edges.get(edge.next as usize)).copied()
}

/// The header of the outermost collapsed loop around `node`.
fn find(vertices: &mut [Vertex], mut node: u32) -> u32 {
    while vertices[node as usize].parent != node {
        let grandparent = vertices[vertices[node as usize].parent as usize].parent;
        vertices[node as usize].parent = grandparent;
        node = grandparent;
    }
    node
}

/// Sends a loop's entries and back edges through a new dispatcher. The two groups share no node that sets the selector,
/// since that node would be a second entry.
fn add_dispatcher(nodes: &mut Vec<Node>, header: u32, groups: [impl Iterator<Item = Edge>; 2]) {
    let (dispatcher, pc) = (nodes.len() as u32, nodes[header as usize].exit_pc);
    nodes.push(Node::empty(Exit::Trap, pc));
    let (mut destinations, mut selectors) = (Vec::new(), HashMap::new());
    for group in groups {
        let mut setters = HashMap::new();
        for edge in group {
            let fresh = nodes.len() as u32;
            let Some(slot) = nodes[edge.from as usize].exit.successor_mut(edge.slot as usize) else { continue };
            let destination = *slot;
            *slot = *setters.entry(destination).or_insert(fresh);
            if *slot == fresh {
                let selector = *selectors.entry(destination).or_insert_with(|| {
                    destinations.push(destination);
                    destinations.len() as u32 - 1
                });
                nodes.push(Node { set_selector: Some(selector), ..Node::empty(Exit::Jump(dispatcher), pc) });
            }
        }
    }
    nodes[dispatcher as usize].exit = Exit::Dispatch(destinations);
}
