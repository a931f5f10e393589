//! A toolkit that has been found.

use std::fmt;
use std::path::PathBuf;

use warpcc_base::{Error, Result, is_program};

use crate::Release;

/// Where the parts of one toolkit are, whatever its layout. Paths are absolute.
#[derive(Clone, Debug)]
pub struct Toolkit {
    pub root: PathBuf,
    pub release: Release,
    pub layout: Layout,
    /// The folder that holds `cuda_runtime.h`.
    pub include_dir: PathBuf,
    /// Thrust, CUB and libcu++, where they are not directly in `include_dir`.
    pub cccl_dir: Option<PathBuf>,
    pub library_dir: PathBuf,
    pub libdevice_dir: PathBuf,
    pub tool_dirs: Vec<PathBuf>,
}

/// Receives lines about a download in progress.
pub type Notify<'a> = &'a dyn Fn(&str);

impl Toolkit {
    /// `nvcc`, `ptxas`, `fatbinary`, `nvlink`, `cicc` and so on. The error says where to get it.
    pub fn tool(&self, name: &str) -> Result<PathBuf> {
        self.find_tool(name).ok_or_else(|| {
            let message = format!("CUDA {} at {} has no {name}", self.release, self.root.display());
            Error::new(message).hint(self.layout.source_of(name))
        })
    }

    pub(crate) fn find_tool(&self, name: &str) -> Option<PathBuf> {
        self.tool_dirs.iter().map(|dir| dir.join(name)).find(|path| is_program(path))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Nvidia,
    /// Spread over `/usr`; the root is `/usr/lib/nvidia-cuda-toolkit`.
    Debian,
    Conda,
    /// `nvidia/cu13`: one tree, with `lib` for `lib64` and only versioned library names.
    Wheel,
    /// `nvidia/cuda_nvcc`, `nvidia/cuda_runtime` and so on, up to CUDA 12.
    SplitWheels,
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Nvidia => "NVIDIA's layout",
            Self::Debian => "Debian's layout",
            Self::Conda => "conda's layout",
            Self::Wheel => "pip's layout",
            Self::SplitWheels => "pip's split layout",
        })
    }
}

pub(super) const WITHOUT_NVCC: &str = "the CUDA 11 and 12 wheels have no nvcc, cicc, fatbinary \
    or nvlink; they work with clang++, and for nvcc use --toolkit=13.0, conda-forge's cuda-nvcc \
    or NVIDIA's installer";

impl Layout {
    /// How to get a tool, header or library that a toolkit of this layout lacks.
    pub(super) fn source_of(self, part: &str) -> String {
        let (wheel, conda) = match part {
            "cuda_runtime.h" => ("nvidia-cuda-runtime", "cuda-cudart-dev"),
            "libcudart_static.a" => ("nvidia-cuda-runtime", "cuda-cudart-static"),
            "crt/host_config.h" => ("nvidia-cuda-crt", "cuda-crt"),
            "thrust" => ("nvidia-cuda-cccl", "cuda-cccl"),
            "cicc" | "libdevice" => ("nvidia-nvvm", "cuda-nvvm"),
            "cuobjdump" => ("nvidia-cuda-cuobjdump", "cuda-cuobjdump"),
            "nvdisasm" => ("nvidia-cuda-nvdisasm", "cuda-nvdisasm"),
            _ => ("nvidia-cuda-nvcc", "cuda-nvcc"),
        };
        match (self, part) {
            (Self::Nvidia, _) => "add it with NVIDIA's installer or packages".into(),
            (Self::Debian, _) => {
                "install the packages nvidia-cuda-toolkit and nvidia-cuda-dev".into()
            }
            (Self::Conda, _) => format!("install the conda package {conda}"),
            (Self::Wheel, _) => format!("install the wheel {wheel} of the same release"),
            (Self::SplitWheels, "libcudart_static.a") => "link with -lcudart instead".into(),
            (Self::SplitWheels, "cuda_runtime.h" | "thrust") => {
                format!("install the wheel {wheel}-cu12 (or -cu11) of the same release")
            }
            (Self::SplitWheels, "ptxas" | "libdevice" | "crt/host_config.h") => {
                "install the wheel nvidia-cuda-nvcc-cu12 (or -cu11) of the same release".into()
            }
            (Self::SplitWheels, _) => WITHOUT_NVCC.into(),
        }
    }
}
