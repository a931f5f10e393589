//! GPU architecture names. An arch is a number and a suffix, so that new GPUs need no new release.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Suffix {
    None,
    /// `a`: runs on exactly this arch.
    Specific,
    /// `f`: runs on this arch and later ones of its family.
    Family,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch {
    pub number: u32,
    pub suffix: Suffix,
}

impl Arch {
    pub const fn new(number: u32) -> Self {
        Self { number, suffix: Suffix::None }
    }

    /// Reads `90a`, `sm_90a`, `compute_90a` or `lto_90a`.
    pub fn parse(name: &str) -> Option<Self> {
        let id = ["sm_", "compute_", "lto_"]
            .iter()
            .find_map(|prefix| name.strip_prefix(prefix))
            .unwrap_or(name);
        let digits = id.bytes().take_while(u8::is_ascii_digit).count();
        let suffix = match &id[digits..] {
            "" => Suffix::None,
            "a" => Suffix::Specific,
            "f" => Suffix::Family,
            _ => return None,
        };
        let number = id[..digits].parse().ok().filter(|number| *number >= 10)?;
        Some(Self { number, suffix })
    }

    /// The name without a prefix: `90a`.
    pub fn id(self) -> String {
        let suffix = match self.suffix {
            Suffix::None => "",
            Suffix::Specific => "a",
            Suffix::Family => "f",
        };
        format!("{}{suffix}", self.number)
    }

    pub fn major(self) -> u32 {
        self.number / 10
    }

    pub fn minor(self) -> u32 {
        self.number % 10
    }

    /// NVIDIA promises no binary compatibility for these.
    pub fn is_tegra(self) -> bool {
        [32, 53, 62, 72, 87, 88, 101].contains(&self.number)
    }

    /// Whether code for this arch can become, or as machine code already is, code for `gpu`.
    pub fn runs_on(self, gpu: Self, is_machine_code: bool) -> bool {
        let is_older = self.number < gpu.number;
        let is_same_family = is_older && self.major() == gpu.major() && !self.is_tegra();
        self.number == gpu.number
            || match self.suffix {
                Suffix::Specific => false,
                Suffix::Family => is_same_family && !gpu.is_tegra(),
                Suffix::None if is_machine_code => is_same_family,
                Suffix::None => is_older,
            }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("sm_{}", self.id()))
    }
}
