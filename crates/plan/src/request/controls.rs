//! What the user controls beyond the bare compilers: the images, the PTX version and the ptxas.

use std::path::{Path, PathBuf};

use warpcc_base::{Environment, Result};
use warpcc_fatbin::{Arch, PtxVersion};

use super::{PtxasChoice, Setting, rules};

#[derive(Clone, Debug, Default)]
pub struct Controls {
    pub images: Vec<ImageFlag>,
    pub ptx_version: Option<PtxVersion>,
    /// Each for one arch, or for all.
    pub ptxas: Vec<(Option<Arch>, PtxasChoice)>,
    pub rules_file: Option<PathBuf>,
    /// Those of the bisection that this compile is part of.
    pub bisection_rules: Option<PathBuf>,
    /// Whether one of them came from a flag that the compiler lacks.
    pub has_own_flag: bool,
    rules: Vec<rules::Rule>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Sass,
    Ptx,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageFlag {
    pub form: Form,
    pub include: bool,
    /// None for `all`.
    pub arch: Option<Arch>,
}

impl Controls {
    pub fn load_rules(&mut self, environment: &Environment) -> Result<()> {
        for file in self.rules_file.iter().chain(&self.bisection_rules) {
            self.rules.extend(rules::load(file, &environment.cwd)?);
        }
        Ok(())
    }

    pub fn are_beyond_compiler(&self) -> bool {
        self.has_own_flag || !self.rules.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.images.is_empty()
            && self.ptx_version.is_none()
            && self.ptxas.is_empty()
            && self.rules.is_empty()
    }

    /// Whether the last flag that covers one of `archs` includes this form, if any flag does.
    pub fn includes(&self, form: Form, archs: &[Arch]) -> Option<bool> {
        let covers = |flag: &&ImageFlag| {
            flag.form == form && flag.arch.is_none_or(|arch| archs.contains(&arch))
        };
        self.images.iter().rfind(covers).map(|flag| flag.include)
    }

    /// A flag for one arch beats one for all, and a rule beats both. Among equals the last wins.
    pub fn setting(
        &self,
        source: Option<&Path>,
        archs: &[Arch],
        environment: &Environment,
    ) -> Setting {
        let for_arch =
            self.ptxas.iter().rfind(|(arch, _)| arch.is_some_and(|arch| archs.contains(&arch)));
        let flag = for_arch.or_else(|| self.ptxas.iter().rfind(|(arch, _)| arch.is_none()));
        let mut setting = Setting {
            ptxas: flag.map(|(_, choice)| choice.clone()),
            ptxas_flags: Vec::new(),
            ptx_version: self.ptx_version,
        };
        let source = source.map(|source| environment.cwd.join(source));
        for rule in self.rules.iter().filter(|rule| rule.covers(source.as_deref(), archs)) {
            setting.ptxas = rule.setting.ptxas.clone().or(setting.ptxas);
            setting.ptxas_flags.extend_from_slice(&rule.setting.ptxas_flags);
            setting.ptx_version = rule.setting.ptx_version.or(setting.ptx_version);
        }
        setting
    }

    /// Whether a rule names this source, which is absolute.
    pub fn singles_out(&self, source: &Path, archs: &[Arch]) -> bool {
        self.rules.iter().any(|rule| rule.singles_out(source, archs))
    }
}
