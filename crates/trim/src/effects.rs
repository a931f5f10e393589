//! Keeps unused declarations that instantiate templates, where the instantiation shows in the output.

use crate::graph::{EMITS, Effects, Graph, Index, Key, LINGERS, Node, ORDERS};

pub(crate) fn keep_instantiators(graph: &mut Graph) {
    let users = users(graph);
    let mut leads_to = vec![0; graph.key_count];
    let can_emit = spread(graph, &users, EMITS, &mut leads_to);
    spread(graph, &users, ORDERS, &mut leads_to);
    if spread(graph, &users, LINGERS, &mut leads_to).contains(&true) {
        for node in &mut graph.nodes {
            let mut mentions = graph.mentions[node.mentions.range()].iter();
            node.is_root |= mentions.any(|key| leads_to[key.index()] & LINGERS != 0);
        }
    }
    for node in graph.nodes.iter_mut().filter(|node| node.sets_off != 0) {
        let mentions = &graph.mentions[node.mentions.range()];
        // A template's member is declared along with its class, but its code waits for a use.
        let read = if node.is_template { &mentions[..node.declared as usize] } else { mentions };
        let sees_sibling =
            node.is_template && node.class.is_some_and(|class| can_emit[class as usize]);
        if sees_sibling || read.iter().any(|key| leads_to[key.index()] & node.sets_off != 0) {
            *(if node.is_template { &mut node.is_pinned } else { &mut node.is_root }) = true;
        }
    }
}

/// For each name that effects can travel through, the nodes that expose it.
fn users(graph: &Graph) -> Index {
    let mut is_carrier = vec![false; graph.key_count];
    graph
        .nodes
        .iter()
        .flat_map(|node| carriers(graph, node))
        .for_each(|key| is_carrier[key.index()] = true);
    let mut users = Index::new(graph.key_count, graph.mentions.len() / 4);
    for (index, node) in (0..).zip(&graph.nodes) {
        let exposed = &graph.mentions[node.mentions.range()][..node.exposed as usize];
        exposed
            .iter()
            .filter(|key| is_carrier[key.index()])
            .for_each(|key| users.add(key.index(), index));
    }
    users
}

/// The names through which code comes to use a node. A member is used through its class, and an operator through
/// the types that it needs.
fn carriers<'a>(graph: &'a Graph, node: &Node) -> &'a [Key] {
    if node.names.is_empty() || node.is_outside_member && !node.needs.is_empty() {
        &graph.needs[node.needs.range()]
    } else if node.class.is_none() {
        &graph.names[node.names.range()]
    } else {
        &[]
    }
}

/// Marks every name whose use can lead to a template with this effect, and returns the nodes that can.
fn spread(graph: &Graph, users: &Index, effect: Effects, leads_to: &mut [Effects]) -> Vec<bool> {
    let mut is_seen = vec![false; graph.nodes.len()];
    let mut pending: Vec<u32> = (0..)
        .zip(&graph.nodes)
        .filter(|(_, node)| node.effects & effect != 0)
        .map(|(index, _)| index)
        .collect();
    while let Some(index) = pending.pop() {
        if std::mem::replace(&mut is_seen[index as usize], true) {
            continue;
        }
        let node = &graph.nodes[index as usize];
        pending.extend(node.class);
        for key in carriers(graph, node) {
            if leads_to[key.index()] & effect == 0 {
                leads_to[key.index()] |= effect;
                pending.extend(users.get(key.index()).filter(|&user| !is_seen[user as usize]));
            }
        }
    }
    is_seen
}
