//! Real tools, sandboxes and object comparison for warpcc's tests. It uses none of warpcc's own
//! crates, so that a fault in them cannot hide itself.
//!
//! ```no_run
//! use warpcc_testkit::Sandbox;
//!
//! let sandbox = Sandbox::new();
//! sandbox.write("k.cu", "__global__ void k(int* p) { *p = 1; }");
//! sandbox.ok("nvcc -arch=sm_80 -c k.cu -o bare.o");
//! sandbox.ok("warpcc nvcc -arch=sm_80 -c k.cu -o ours.o");
//! sandbox.assert_same_code("bare.o", "ours.o");
//! assert_eq!(sandbox.images("ours.o"), ["ptx sm_80", "sass sm_80"]);
//! sandbox.fails("warpcc nvcc -arch=sm_1 -c k.cu").stderr_has("sm_1");
//! ```

mod command;
mod compare;
pub mod generator;
mod runtime;
mod sandbox;
pub mod servers;
pub mod tools;

pub use command::{Cmd, Ran};
pub use compare::{Image, differences, read_images};
pub use runtime::stand_in_runtime;
pub use sandbox::Sandbox;
