//! A close loses nothing: lingering, limits, async destructors, groups, servers and teardown.

#[path = "../common/mod.rs"]
mod common;
#[path = "../tcp/peers.rs"]
mod peers;

mod deadlines;
mod dropping;
mod events;
mod groups;
mod limits;
mod lingering;
mod on_close;
mod server;
mod shutdown_under_load;
mod stalemates;
mod teardown;
mod truthfully;
