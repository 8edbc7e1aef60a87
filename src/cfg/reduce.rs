//! Makes a graph reducible, by giving each loop with several entries a dispatcher as its one header.
//!
//! Loops are found from the inside out, and collapsed into their headers as in Tarjan's test of reducibility (1974). An
//! edge into a loop's body from outside the header's subtree is a second entry. A reducible graph is left as it is.
//!
//! An edge that enters many nested loops passes a dispatcher for each, which can take quadratic space. Then each
//! irreducible component becomes a single loop instead.

use hashbrown::HashMap;

use super::order::DepthFirst;
use super::{Exit, FlowNode, find};

const NONE: u32 = u32::MAX;

/// Node 0 must have no predecessor.
pub(super) fn make_reducible(nodes: &mut Vec<FlowNode>) {
    let search = DepthFirst::new(nodes);
    let mut graph = Predecessors::new(nodes, &search);
    // Each side entry adds an edge for every loop that it enters. The budget allows one for each edge of the graph.
    let budget = 2 * graph.edges.len();
    let mut parents: Vec<u32> = (0..nodes.len() as u32).collect();
    let mut pending = Vec::new();
    let mut side_entries = Vec::new();
    let mut irreducible = Vec::new();
    // In postorder an inner loop's header comes before that of the loop around it.
    for &header in &search.postorder {
        // The body is what reaches a back edge without passing the header. An inner loop counts as its header alone.
        pending.extend(graph.back_edges(header).map(|edge| edge.from));
        while let Some(node) = pending.pop() {
            let member = find(&mut parents, node);
            if member == header {
                continue;
            }
            parents[member as usize] = header;
            for edge in graph.entries(member) {
                if search.descends(edge.from, header) {
                    pending.push(edge.from);
                } else {
                    side_entries.push(edge);
                }
            }
        }
        if !side_entries.is_empty() {
            irreducible.push(header);
        }
        // A side entry will pass this loop's dispatcher, so outer loops must see it as an edge to the header.
        for edge in side_entries.drain(..).take(budget - graph.edges.len()) {
            graph.add(edge.from, edge.slot, header, false);
        }
    }
    // With the budget spent some side entries were dropped, and the loops that were found cannot be trusted.
    if graph.edges.len() == budget {
        return flatten_components(nodes, &search, &irreducible);
    }
    for header in irreducible {
        add_dispatcher(nodes, header, [graph.entries(header), graph.back_edges(header)]);
    }
}

/// A successor slot of a node, linked into a list of the edges with one target.
#[derive(Clone, Copy)]
struct InEdge {
    from: u32,
    slot: u32,
    next: u32,
}

struct Predecessors {
    edges: Vec<InEdge>,
    /// For each node, the first of its entries and the first of its back edges.
    lists: Vec<[u32; 2]>,
}

impl Predecessors {
    fn new(nodes: &[FlowNode], search: &DepthFirst) -> Self {
        let mut graph = Self { edges: Vec::with_capacity(2 * nodes.len()), lists: vec![[NONE; 2]; nodes.len()] };
        for &from in &search.postorder {
            for (slot, to) in (0..).zip(nodes[from as usize].exit.successors()) {
                graph.add(from, slot, to, search.descends(from, to));
            }
        }
        graph
    }

    fn add(&mut self, from: u32, slot: u32, to: u32, back: bool) {
        let first = &mut self.lists[to as usize][usize::from(back)];
        let next = *first;
        *first = self.edges.len() as u32;
        self.edges.push(InEdge { from, slot, next });
    }

    /// The edges into a node, or into its loop once that is collapsed, that do not close a cycle.
    fn entries(&self, node: u32) -> EdgeList<'_> {
        EdgeList { edges: &self.edges, next: self.lists[node as usize][0] }
    }

    fn back_edges(&self, node: u32) -> EdgeList<'_> {
        EdgeList { edges: &self.edges, next: self.lists[node as usize][1] }
    }
}

struct EdgeList<'a> {
    edges: &'a [InEdge],
    next: u32,
}

impl Iterator for EdgeList<'_> {
    type Item = InEdge;

    fn next(&mut self) -> Option<InEdge> {
        let edge = *self.edges.get(self.next as usize)?;
        self.next = edge.next;
        Some(edge)
    }
}

/// Routes all entries and back edges of each strongly connected component that has one of `headers` through one
/// dispatcher. The components are Kosaraju's.
fn flatten_components(nodes: &mut Vec<FlowNode>, search: &DepthFirst, headers: &[u32]) {
    let graph = Predecessors::new(nodes, search);
    let mut is_header = vec![false; nodes.len()];
    for &header in headers {
        is_header[header as usize] = true;
    }
    let mut component = vec![NONE; nodes.len()];
    // In reverse postorder, a root's component is all that reaches it and that no earlier root has taken.
    for &root in search.postorder.iter().rev() {
        let mut pending = vec![root];
        let mut entries = Vec::new();
        let mut back_edges = Vec::new();
        let mut irreducible = false;
        while let Some(node) = pending.pop() {
            if component[node as usize] != NONE {
                continue;
            }
            component[node as usize] = root;
            irreducible |= is_header[node as usize];
            back_edges.extend(graph.back_edges(node));
            entries.extend(graph.entries(node).filter(|edge| ![NONE, root].contains(&component[edge.from as usize])));
            pending.extend(graph.entries(node).chain(graph.back_edges(node)).map(|edge| edge.from));
        }
        if irreducible {
            add_dispatcher(nodes, root, [entries.into_iter(), back_edges.into_iter()]);
        }
    }
}

/// Sends a loop's entries and back edges through a new dispatcher. The two groups share no node that sets the selector,
/// since that node would be a second entry.
fn add_dispatcher(nodes: &mut Vec<FlowNode>, header: u32, groups: [impl Iterator<Item = InEdge>; 2]) {
    let dispatcher = nodes.len() as u32;
    let pc = nodes[header as usize].exit_pc;
    nodes.push(FlowNode::empty(Exit::Trap, pc));
    let mut destinations = Vec::new();
    let mut selectors = HashMap::new();
    for group in groups {
        let mut setters = HashMap::new();
        // Each edge goes instead to a node that sets the selector to its destination's number. Edges to one destination
        // share that node, which is made for the first of them.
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
                nodes.push(FlowNode { set_selector: Some(selector), ..FlowNode::empty(Exit::Jump(dispatcher), pc) });
            }
        }
    }
    nodes[dispatcher as usize].exit = Exit::Dispatch(destinations);
}
