//! Minimum-cost flow through a small network.
//!
//! Each edge has a capacity, and a cost for each unit that crosses it. Units go from `SOURCE` to `SINK` one at a
//! time, each by the cheapest path that still has room. A path may cross a used edge backwards, which takes that
//! edge's unit back and refunds its cost, so a later unit can correct an earlier choice.
//!
//! Say A can take X at cost 0 or Y at cost 1, B can take only X, and X and Y have room for one each. The first unit
//! goes A, X. The second goes B, X, back to A, and then Y. That leaves B with X and A with Y.

use std::collections::VecDeque;

pub const SOURCE: VertexId = VertexId(0);
pub const SINK: VertexId = VertexId(1);
/// A capacity that is never used up, and that cannot overflow when units are taken back.
const UNLIMITED: usize = usize::MAX / 2;

#[derive(Clone, Copy, PartialEq)]
pub struct VertexId(usize);

#[derive(Clone, Copy)]
pub struct EdgeId(usize);

impl EdgeId {
    /// Edges are stored in pairs: 0 and 1 are each other's reverse, as are 2 and 3.
    fn reverse(self) -> Self {
        Self(self.0 ^ 1)
    }
}

#[derive(Clone, Copy)]
struct Edge {
    to: VertexId,
    capacity_left: usize,
    cost: i64,
}

/// The cheapest known path from `SOURCE` to one vertex.
#[derive(Clone, Copy)]
struct CheapestPath {
    cost: i64,
    last_edge: EdgeId,
}

pub struct FlowNetwork {
    edges: Vec<Edge>,
    /// By vertex.
    outgoing_edges: Vec<Vec<EdgeId>>,
}

impl FlowNetwork {
    /// A network with only `SOURCE` and `SINK`.
    pub fn new() -> Self {
        Self { edges: Vec::new(), outgoing_edges: vec![Vec::new(); 2] }
    }

    fn add_vertex(&mut self) -> VertexId {
        self.outgoing_edges.push(Vec::new());
        VertexId(self.outgoing_edges.len() - 1)
    }

    /// Adds a vertex that gets one unit from `SOURCE`.
    pub fn add_supply(&mut self) -> VertexId {
        let vertex = self.add_vertex();
        self.add_edge(SOURCE, vertex, 1, 0);
        vertex
    }

    /// Adds a vertex that passes at most `limit` units on to `to`.
    pub fn add_hard_limit(&mut self, to: VertexId, limit: usize) -> VertexId {
        let vertex = self.add_vertex();
        self.add_edge(vertex, to, limit, 0);
        vertex
    }

    /// Adds a vertex that passes `limit` units on to `to` for nothing, and each further unit at the cost `penalty`.
    pub fn add_soft_limit(&mut self, to: VertexId, limit: usize, penalty: i64) -> VertexId {
        let vertex = self.add_hard_limit(to, limit);
        self.add_edge(vertex, to, UNLIMITED, penalty);
        vertex
    }

    pub fn add_edge(&mut self, from: VertexId, to: VertexId, capacity: usize, cost: i64) -> EdgeId {
        let forward = self.store_edge(from, Edge { to, capacity_left: capacity, cost });
        self.store_edge(to, Edge { to: from, capacity_left: 0, cost: -cost });
        forward
    }

    fn store_edge(&mut self, from: VertexId, edge: Edge) -> EdgeId {
        let id = EdgeId(self.edges.len());
        self.edges.push(edge);
        if let Some(outgoing) = self.outgoing_edges.get_mut(from.0) {
            outgoing.push(id);
        }
        id
    }

    /// Whether any unit crosses the edge.
    pub fn is_used(&self, edge: EdgeId) -> bool {
        self.edges.get(edge.reverse().0).is_some_and(|reverse| reverse.capacity_left > 0)
    }

    /// Sends as many units as fit.
    pub fn send_all(&mut self) {
        loop {
            let paths = self.cheapest_paths();
            if !matches!(paths.get(SINK.0), Some(Some(_))) {
                return;
            }
            self.send_one_unit(&paths);
        }
    }

    /// By vertex. None for `SOURCE`, and for a vertex that cannot be reached. Reverse edges have negative costs, so
    /// this is the Bellman-Ford algorithm with a queue, and not Dijkstra's.
    fn cheapest_paths(&self) -> Vec<Option<CheapestPath>> {
        let mut paths: Vec<Option<CheapestPath>> = vec![None; self.outgoing_edges.len()];
        let mut queue = VecDeque::from([(SOURCE, 0)]);
        while let Some((from, cost_so_far)) = queue.pop_front() {
            if matches!(paths.get(from.0), Some(Some(known)) if known.cost < cost_so_far) {
                continue;
            }
            for &id in self.outgoing_edges.get(from.0).into_iter().flatten() {
                let Some(edge) = self.edges.get(id.0) else { continue };
                if edge.capacity_left == 0 || edge.to == SOURCE {
                    continue;
                }
                let cost = cost_so_far + edge.cost;
                if let Some(path) = paths.get_mut(edge.to.0)
                    && path.is_none_or(|known| cost < known.cost)
                {
                    *path = Some(CheapestPath { cost, last_edge: id });
                    queue.push_back((edge.to, cost));
                }
            }
        }
        paths
    }

    /// Follows the cheapest path back from `SINK` to `SOURCE`, and moves one unit of each edge's capacity to its
    /// reverse.
    fn send_one_unit(&mut self, paths: &[Option<CheapestPath>]) {
        let mut vertex = SINK;
        while let Some(Some(CheapestPath { last_edge, .. })) = paths.get(vertex.0) {
            let Ok([edge, reverse]) = self.edges.get_disjoint_mut([last_edge.0, last_edge.reverse().0]) else { return };
            edge.capacity_left -= 1;
            reverse.capacity_left += 1;
            vertex = reverse.to;
        }
    }
}
