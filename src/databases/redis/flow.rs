//! The cheapest flow through a small network.

use std::collections::VecDeque;

pub const SOURCE: usize = 0;
pub const SINK: usize = 1;

#[derive(Clone, Copy)]
struct Edge {
    to: usize,
    room: usize,
    cost: i64,
}

/// Each edge is followed by its reverse.
pub struct Network {
    edges: Vec<Edge>,
    leaving: Vec<Vec<usize>>,
}

impl Network {
    pub fn new() -> Self {
        Self { edges: Vec::new(), leaving: vec![Vec::new(); 2] }
    }

    pub fn vertex(&mut self) -> usize {
        self.leaving.push(Vec::new());
        self.leaving.len() - 1
    }

    pub fn edge(&mut self, from: usize, to: usize, room: usize, cost: i64) -> usize {
        for (from, edge) in [(from, Edge { to, room, cost }), (to, Edge { to: from, room: 0, cost: -cost })] {
            self.leaving.get_mut(from).into_iter().for_each(|leaving| leaving.push(self.edges.len()));
            self.edges.push(edge);
        }
        self.edges.len() - 2
    }

    pub fn is_used(&self, edge: usize) -> bool {
        self.edges.get(edge + 1).is_some_and(|reverse| reverse.room > 0)
    }

    /// Sends as many units as fit, each by the cheapest way, and returns how many.
    pub fn fill(&mut self) -> usize {
        std::iter::from_fn(|| self.send_one()).count()
    }

    fn send_one(&mut self) -> Option<()> {
        // By vertex: the cost of reaching it, and the edge that does.
        let mut best: Vec<Option<(i64, usize)>> = vec![None; self.leaving.len()];
        let mut queue = VecDeque::from([(SOURCE, 0)]);
        while let Some((from, so_far)) = queue.pop_front() {
            if best.get(from)?.is_some_and(|(known, _)| known < so_far) {
                continue;
            }
            for &at in self.leaving.get(from)? {
                let Edge { to, room, cost } = *self.edges.get(at)?;
                let known = best.get_mut(to)?;
                if room > 0 && to != SOURCE && known.is_none_or(|(known, _)| so_far + cost < known) {
                    *known = Some((so_far + cost, at));
                    queue.push_back((to, so_far + cost));
                }
            }
        }
        let mut vertex = SINK;
        while vertex != SOURCE {
            let (_, at) = (*best.get(vertex)?)?;
            self.edges.get_mut(at)?.room -= 1;
            let reverse = self.edges.get_mut(at ^ 1)?;
            (reverse.room, vertex) = (reverse.room + 1, reverse.to);
        }
        Some(())
    }
}
