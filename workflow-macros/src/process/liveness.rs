//! Which variables are needed where, and so how each must be kept.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::flow::{Flow, NodeId, Op};
use super::ir::{Hole, Program, SegmentId, VarId, VarKind};

#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    /// It lives and dies in one segment.
    No,
    /// It goes from one segment to another, but never across a wait.
    Passing,
    Saved,
}

pub struct Plan {
    pub keep: Vec<Keep>,
    /// The variables that are live at each segment's entry and each stop, in order of declaration.
    live: HashMap<NodeId, Vec<VarId>>,
    /// These segments may take a part out of a variable that is needed later. They work on a copy, and
    /// the variable is saved whole where it is bound.
    pub copies: HashSet<(SegmentId, VarId)>,
}

impl Plan {
    pub fn live(&self, node: NodeId) -> &[VarId] {
        &self.live[&node]
    }
}

pub fn analyse(program: &Program) -> Plan {
    let flow = &program.flow;
    let mut stops: BTreeSet<_> = program.sites.iter().map(|site| site.node).collect();
    stops.extend(
        program.holes.iter().filter_map(|hole| if let Hole::Stop { node, .. } = hole { Some(*node) } else { None }),
    );
    let points = stops.iter().copied().chain(program.segments.iter().map(|segment| segment.entry));
    let mut plan =
        Plan { keep: Vec::new(), live: points.map(|node| (node, Vec::new())).collect(), copies: HashSet::new() };

    let mut uses = vec![Vec::new(); program.vars.len()];
    for (id, node) in flow.nodes.iter().enumerate() {
        if let (Op::Use(var), true) = (node.op, node.is_reachable) {
            uses[var].push(id);
        }
    }
    for (id, (var, uses)) in program.vars.iter().zip(uses).enumerate() {
        let live = live_range(flow, id, uses);
        let mut keep = Keep::No;
        for node in &live {
            if let Some(vars) = plan.live.get_mut(node) {
                vars.push(id);
                keep = if stops.contains(node) || keep == Keep::Saved { Keep::Saved } else { Keep::Passing };
            }
        }
        if keep != Keep::No && !var.facts.is_mut {
            for &(segment, node) in &var.partial_moves {
                let is_needed_later = flow.nodes[node].next.iter().any(|next| live.contains(next));
                if is_needed_later && !plan.copies.contains(&(segment, id)) && !repeats(flow, &live, node) {
                    plan.copies.insert((segment, id));
                    keep = Keep::Saved;
                }
            }
        }
        let always_saved = (var.facts.is_encoded && var.facts.is_used) || var.kind == VarKind::Items;
        let is_loaded_argument = var.kind == VarKind::Argument && keep != Keep::No;
        plan.keep.push(if always_saved || is_loaded_argument { Keep::Saved } else { keep });
    }
    plan
}

/// The nodes before which the variable is live.
fn live_range(flow: &Flow, var: VarId, mut pending: Vec<NodeId>) -> HashSet<NodeId> {
    let mut live: HashSet<_> = pending.iter().copied().collect();
    while let Some(node) = pending.pop() {
        for &previous in &flow.nodes[node].previous {
            if flow.is_reachable(previous) && flow.nodes[previous].op != Op::Define(var) && live.insert(previous) {
                pending.push(previous);
            }
        }
    }
    live
}

/// Whether the use can run twice on one value. Then it moves nothing, or the body would not compile.
fn repeats(flow: &Flow, live: &HashSet<NodeId>, start: NodeId) -> bool {
    let (mut seen, mut pending) = (HashSet::new(), vec![start]);
    while let Some(node) = pending.pop() {
        for &next in &flow.nodes[node].next {
            if next == start {
                return true;
            }
            if live.contains(&next) && seen.insert(next) {
                pending.push(next);
            }
        }
    }
    false
}
