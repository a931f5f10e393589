//! Real servers on loopback, each with a port and a folder of its own, and stopped when dropped.

mod buildbox;
mod buildgrid;
mod minio;
mod nginx;
mod process;
mod proxy;

pub use buildbox::BuildBox;
pub use buildgrid::BuildGrid;
pub use minio::Minio;
pub use nginx::Nginx;
pub use process::{Server, free_port};
pub use proxy::{Mischief, Proxy};
