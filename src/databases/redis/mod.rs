//! Redis and Valkey.

mod agreement;
mod cluster_nodes;
mod flow;
mod port;
mod roles;
mod start_script;
#[cfg(test)]
mod tests;

pub use self::agreement::{Poll, Reply};
pub use self::cluster_nodes::{MAX_SERVERS, RedisNodes, Server, stated_as_list};
pub use self::flow::{Network, SINK, SOURCE};
pub use self::roles::{Exchange, Place, Roles};
