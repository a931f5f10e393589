//! Bytes in, bytes out: fatbins, cubins, PTX headers and the host objects that hold them.
//!
//! Nothing here opens a file or needs CUDA. Readers borrow their input, trust none of its sizes,
//! and give an [`Error`] with an offset for whatever is wrong.
//!
//! ```
//! use warpcc_fatbin::{Arch, Fatbin, Image, Kind, Writer};
//!
//! let ptx = b".version 7.8\n.target sm_80\n";
//! let bytes = Writer::default().write(&[Image { kind: Kind::Ptx, arch: Arch::new(80), bytes: ptx }])?;
//! let entry = Fatbin::parse(&bytes)?.entries().next().unwrap();
//! assert_eq!(entry.arch().to_string(), "sm_80");
//! assert_eq!(*entry.contents()?, *ptx);
//! # Ok::<(), warpcc_fatbin::Error>(())
//! ```

mod arch;
mod container;
mod cubin;
mod error;
mod host;
mod image;
mod module;
mod offload;
mod prune;
pub mod ptx;
mod ptx_version;
mod resources;
mod span;

pub use arch::{Arch, Suffix};
pub use container::{
    Compress, Compression, Entry, Fatbin, HostOs, Image, Kind, MAX_IMAGE_SIZE, Writer,
};
pub use cubin::{Cubin, Kernel, Release};
pub use error::{Error, Result};
pub use host::{Archive, DeviceCode, Format, Member, replace_fatbin};
pub use image::{DeviceImage, Form};
pub use module::{Container, Module};
pub use offload::{OffloadImage, OffloadImageKind, OffloadKind};
pub use prune::{Emptied, ImageName, Pruned, prune};
pub use ptx_version::PtxVersion;
pub use resources::{Resources, Spills};

/// The most modules that one file may hold. NVIDIA's largest libraries have a few thousand.
pub const MAX_MODULES: usize = 500_000;
