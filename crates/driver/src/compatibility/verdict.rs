//! Chooses a module's image as the driver would, and says whether that image works.

use warpcc_fatbin::{Arch, Compression, DeviceImage, Form, PtxVersion, Release};

use super::Driver;

const FIRST_WITH_TILES: Release = Release::new(13, 1);

/// What matters of one image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Candidate {
    pub form: Form,
    /// `None` for bitcode that fits any arch.
    pub arch: Option<Arch>,
    pub ptx_version: Option<PtxVersion>,
    pub compression: Compression,
    /// For a cubin, the release that assembled it, if that is known. For Tile IR, its version.
    pub toolkit: Option<Release>,
}

/// Who gets the module next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stage {
    Driver,
    /// A device link or OpenMP's runtime, either of which can also compile IR.
    Linker,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Outcome {
    NothingToRun,
    MachineCode,
    CompilesIr,
    CompilesPtx,
    Unknown,
    Fails,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Verdict {
    pub outcome: Outcome,
    pub reason: String,
    pub hint: Option<String>,
}

impl Verdict {
    pub fn blank() -> Self {
        Self::new(Outcome::NothingToRun, "it holds no code and no data".to_owned())
    }

    fn new(outcome: Outcome, reason: String) -> Self {
        Self { outcome, reason, hint: None }
    }

    fn fails(reason: String, hint: String) -> Self {
        Self { outcome: Outcome::Fails, reason, hint: Some(hint) }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Machine {
    pub gpu: Arch,
    /// `None` stands for a driver that suits both the GPU and the code.
    pub driver: Option<Driver>,
}

impl From<&DeviceImage<'_>> for Candidate {
    fn from(image: &DeviceImage<'_>) -> Self {
        let &DeviceImage { form, arch, ptx_version, compression, .. } = image;
        let toolkit = image.entry.and_then(|entry| entry.tile_version());
        Self { form, arch, ptx_version, compression, toolkit }
    }
}

impl Candidate {
    /// Whether the image's arch allows it on `gpu`, whatever the driver.
    pub fn fits(&self, gpu: Arch) -> bool {
        let Some(arch) = self.arch else { return self.form == Form::Bitcode };
        arch.runs_on(gpu, self.form == Form::Cubin)
    }

    fn name(&self) -> String {
        let id = self.arch.map_or("generic".to_owned(), Arch::id);
        match self.form {
            Form::Cubin => format!("sm_{id}"),
            Form::Ptx => format!("compute_{id}"),
            Form::Nvvm => format!("lto_{id}"),
            Form::Tile => format!("Tile IR for compute_{id}"),
            form => format!(
                "{form} for {}",
                self.arch.map_or("any arch".to_owned(), |arch| arch.to_string())
            ),
        }
    }
}

impl Machine {
    pub fn judge(&self, images: &[Candidate], stage: Stage) -> Verdict {
        if let Some(verdict) = self.driver.and_then(|driver| self.unsupported_gpu(driver)) {
            return verdict;
        }
        let best = |forms: &[Form]| {
            let fitting = images.iter().filter(|it| forms.contains(&it.form) && it.fits(self.gpu));
            fitting.max_by_key(|image| image.arch)
        };
        let ir = best(&[Form::Nvvm, Form::Bitcode]).filter(|_| stage == Stage::Linker);
        match (best(&[Form::Cubin]), best(&[Form::Ptx]), ir) {
            (Some(cubin), ..) => self.with_compression(cubin, self.load(cubin)),
            (None, Some(ptx), _) => self.with_compression(ptx, self.compile(ptx)),
            (None, None, Some(ir)) => {
                Verdict::new(Outcome::CompilesIr, format!("{} is still to be compiled", ir.name()))
            }
            (None, None, None) => best(&[Form::Tile])
                .map_or_else(|| self.nothing_fits(images), |tile| self.compile_tile(tile)),
        }
    }

    /// Where a device link made nothing for the GPU, the driver links that link's `inputs` again.
    pub fn judge_device_linked<'a>(
        &self,
        images: &[Candidate],
        inputs: impl Iterator<Item = &'a [Candidate]>,
    ) -> Verdict {
        let direct = self.judge(images, Stage::Driver);
        let is_usable =
            |it: &Candidate| matches!(it.form, Form::Cubin | Form::Ptx) && it.fits(self.gpu);
        if images.iter().any(is_usable) {
            return direct;
        }
        let verdicts = inputs.map(|input| self.judge(input, Stage::Driver));
        match verdicts.max_by_key(|verdict| verdict.outcome) {
            Some(worst) => Verdict {
                reason: format!("the driver must redo the device link: {}", worst.reason),
                ..worst
            },
            None => direct,
        }
    }

    /// Whether the driver supports the GPU at all.
    pub fn exists(&self) -> bool {
        self.driver.is_none_or(|driver| self.unsupported_gpu(driver).is_none())
    }

    /// The first driver of the table under which `passes` holds for this GPU.
    pub fn oldest_driver(gpu: Arch, passes: impl Fn(Self) -> bool) -> Option<Driver> {
        Driver::known().find(|driver| passes(Self { gpu, driver: Some(*driver) }))
    }

    fn unsupported_gpu(&self, driver: Driver) -> Option<Verdict> {
        let gpu = self.gpu;
        let hint = match (Driver::first_for_gpu(gpu), Driver::last_for_gpu(gpu)) {
            (_, Some(last)) if driver > last => format!("the last driver for it is {last}"),
            (Some(first), _) if driver < first => format!("it needs driver {first} or later"),
            (None, _) if !driver.is_beyond_table() => {
                format!("no driver up to {} lists that arch", Driver::newest_known())
            }
            _ => return None,
        };
        Some(Verdict::fails(format!("driver {driver} does not support {gpu} GPUs"), hint))
    }

    /// An image that the driver cannot expand fails. Any other fault is named too, to save a round.
    fn with_compression(&self, image: &Candidate, verdict: Verdict) -> Verdict {
        let is_zstd = image.compression == Compression::Zstd;
        let Some(driver) = self.driver.filter(|driver| is_zstd && !driver.reads_zstd()) else {
            return verdict;
        };
        let name = image.name();
        let reason = format!("{name} is compressed with zstd, which driver {driver} cannot read");
        let hint = "for drivers before 12.4, build with nvcc's --no-compress";
        match (verdict.outcome, verdict.hint) {
            (Outcome::Fails, Some(other)) => Verdict::fails(
                format!("{}; also, {reason}", verdict.reason),
                format!("{other}; {hint}"),
            ),
            _ => Verdict::fails(reason, hint.to_owned()),
        }
    }

    fn load(&self, cubin: &Candidate) -> Verdict {
        let (name, gpu) = (cubin.name(), self.gpu);
        if let (Some(driver), Some(toolkit)) = (self.driver, cubin.toolkit)
            && toolkit.major > driver.release().major
        {
            let reason =
                format!("{name} was assembled by CUDA {toolkit}, a later major release than");
            if !driver.is_release_known() {
                return Verdict::new(Outcome::Unknown, format!("{reason} warpcc knows"));
            }
            let (old, new) = (driver.release().major, toolkit.major);
            let hint = format!("build with a CUDA {old} toolkit, or use driver {new}.0 or later");
            return Verdict::fails(format!("{reason} driver {driver}"), hint);
        }
        if cubin.arch.is_some_and(|arch| arch.number == gpu.number) {
            return Verdict::new(Outcome::MachineCode, format!("{name} is for this GPU"));
        }
        if gpu.is_tegra() {
            let reason = format!("NVIDIA does not promise that {name} runs on a Tegra GPU");
            return Verdict {
                hint: Some(self.add_arch()),
                ..Verdict::new(Outcome::Unknown, reason)
            };
        }
        Verdict::new(
            Outcome::MachineCode,
            format!("{name} also runs on later GPUs of its major version"),
        )
    }

    fn compile(&self, ptx: &Candidate) -> Verdict {
        let name = ptx.name();
        let Some(version) = ptx.ptx_version else {
            return Verdict::new(Outcome::Unknown, format!("{name} gives no PTX version"));
        };
        let Some(driver) = self.driver.filter(|driver| version > driver.highest_ptx()) else {
            let reason = format!("no machine code fits, and {name} (PTX {version}) does");
            return Verdict::new(Outcome::CompilesPtx, reason);
        };
        let highest = driver.highest_ptx();
        let reason = format!("no machine code fits, {name} is PTX {version}, and driver {driver}");
        if driver.is_beyond_table() {
            let reason = format!("{reason} is only known to take up to {highest}");
            return Verdict::new(Outcome::Unknown, reason);
        }
        // The toolkit that wrote it would make machine code, and link a runtime, as unusable.
        let hint = match Driver::first_for_ptx(version) {
            Some(first) if first.release().major > driver.release().major => {
                let old = driver.release();
                format!("build with CUDA {old} or older, or use driver {first} or later")
            }
            _ => {
                format!("{}, or build through warpcc with --ptx-version={highest}", self.add_arch())
            }
        };
        Verdict::fails(format!("{reason} takes up to {highest} (\"unsupported toolchain\")"), hint)
    }

    fn compile_tile(&self, tile: &Candidate) -> Verdict {
        let (name, version) = (tile.name(), tile.toolkit.unwrap_or(FIRST_WITH_TILES));
        match self.driver {
            Some(driver) if driver.release() < FIRST_WITH_TILES => Verdict::fails(
                format!("only {name} fits, and driver {driver} cannot compile Tile IR"),
                format!("use driver {version} or later"),
            ),
            Some(driver) if driver.release() < version => Verdict::new(
                Outcome::Unknown,
                format!("{name} is version {version}, which driver {driver} may not take"),
            ),
            _ => Verdict::new(
                Outcome::CompilesIr,
                format!("no machine code fits, and {name} (version {version}) does"),
            ),
        }
    }

    fn nothing_fits(&self, images: &[Candidate]) -> Verdict {
        let unknown = |it: &&Candidate| matches!(it.form, Form::Unknown(_)) && it.fits(self.gpu);
        if let Some(image) = images.iter().find(unknown) {
            let reason =
                format!("only {} could fit, and warpcc does not know that kind", image.name());
            return Verdict {
                hint: Some(self.add_arch()),
                ..Verdict::new(Outcome::Unknown, reason)
            };
        }
        let names: Vec<_> = images.iter().map(Candidate::name).collect();
        let held = if names.is_empty() { "nothing".to_owned() } else { names.join(", ") };
        let gpu = self.gpu;
        let reason =
            format!("it holds {held}, so nothing runs on {gpu} (\"no kernel image is available\")");
        Verdict::fails(reason, self.add_arch())
    }

    fn add_arch(&self) -> String {
        let id = self.gpu.id();
        format!(
            "add -gencode arch=compute_{id},code=sm_{id} (nvcc) or --offload-arch=sm_{id} (clang)"
        )
    }
}
