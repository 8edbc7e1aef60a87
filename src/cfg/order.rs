//! Depth-first order.

use super::{Exit, FlowNode};

const UNREACHED: u32 = u32::MAX;

/// A depth-first search from node 0.
pub(super) struct DepthFirst {
    /// The nodes that were reached, each after its descendants.
    pub postorder: Vec<u32>,
    /// For each node, the range of its descendants in `postorder`; the node itself is the last.
    spans: Vec<(u32, u32)>,
}

impl DepthFirst {
    pub fn new(nodes: &[FlowNode]) -> Self {
        let mut postorder = Vec::with_capacity(nodes.len());
        let mut spans = vec![(UNREACHED, UNREACHED); nodes.len()];
        let mut path = vec![(0u32, 0usize)];
        spans[0].0 = 0;
        while let Some((node, visited)) = path.last_mut() {
            let exit = &nodes[*node as usize].exit;
            // Later code is visited first, so that the reverse order follows the guest's layout.
            let swap = matches!(*exit, Exit::Branch { taken, not_taken, .. }
                if nodes[taken as usize].exit_pc < nodes[not_taken as usize].exit_pc);
            match exit.successor(*visited ^ usize::from(swap)) {
                Some(next) => {
                    *visited += 1;
                    if spans[next as usize].0 == UNREACHED {
                        spans[next as usize].0 = postorder.len() as u32;
                        path.push((next, 0));
                    }
                }
                None => {
                    spans[*node as usize].1 = postorder.len() as u32;
                    postorder.push(*node);
                    path.pop();
                }
            }
        }
        Self { postorder, spans }
    }

    /// Whether `node` is `ancestor` or lies below it. An edge to an ancestor closes a cycle.
    pub fn descends(&self, node: u32, ancestor: u32) -> bool {
        let (first, last) = self.spans[ancestor as usize];
        (first..=last).contains(&self.spans[node as usize].1)
    }
}

/// Puts the nodes in reverse postorder. Unreachable nodes go, and so does an empty entry that is not needed.
pub(super) fn sort(nodes: &mut Vec<FlowNode>) {
    let DepthFirst { mut postorder, spans } = DepthFirst::new(nodes);
    // Node 0 is only there to give the entry no predecessor. If nothing else leads to its successor, that one takes its
    // place.
    if let Exit::Jump(first) = nodes[0].exit {
        let leads_there = |&node: &u32| node != 0 && nodes[node as usize].exit.successors().any(|next| next == first);
        if nodes[0].instructions.is_empty() && !postorder.iter().any(leads_there) {
            postorder.pop();
        }
    }
    // A node's new number is its place in the postorder, counted from the end.
    let last = postorder.len() as u32 - 1;
    let mut sorted = Vec::with_capacity(postorder.len());
    for &index in postorder.iter().rev() {
        let mut node = std::mem::replace(&mut nodes[index as usize], FlowNode::empty(Exit::Trap, 0));
        node.exit.redirect(|next| last - spans[next as usize].1);
        sorted.push(node);
    }
    *nodes = sorted;
}
