//! The job engine's settings, from the environment.

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use warpcc_base::{Environment, Error, Result};
use warpcc_engine::{ClusterSettings, TeamSettings};
use warpcc_exec::{CacheSettings, Settings};

const DEFAULT_CACHE_SIZE: u64 = 10 << 30;

/// Programs whose use of the environment is known, by the name of the file that links lead to.
#[rustfmt::skip]
const KNOWN_PROGRAMS: &[&str] = &[
    "nvcc", "cudafe++", "cicc", "ptxas", "fatbinary", "nvlink", "bin2c",
    "clang", "clang++", "clang-1*", "clang-2*", "clang-3*", "clang-offload-*",
    "gcc", "g++", "c++", "cc", "cpp", "gcc-1*", "g++-1*", "cc1", "cc1plus", "as",
    "*-linux-gnu-gcc*", "*-linux-gnu-g++*", "*-linux-gnu-c++", "*-linux-gnu-cc", "*-linux-gnu-cpp*",
    "*-linux-gnu-as",
];

/// Those of them that do the work themselves, unlike the drivers, which run whatever they are told to.
#[rustfmt::skip]
const COMPILERS: &[&str] =
    &["cudafe++", "cicc", "ptxas", "fatbinary", "nvlink", "clang*", "cc1", "cc1plus", "as", "*-as"];

/// What counts even where the engine sees no `getenv`. It minds `PATH` and `PWD` itself.
#[rustfmt::skip]
const VARIABLES: &[&str] = &[
    // The loader, the C library and the shell that nvcc calls.
    "LD_*", "GLIBC_TUNABLES", "GCONV_PATH", "LOCPATH", "NLSPATH", "LANG", "LANGUAGE", "LC_*",
    "OUTPUT_CHARSET", "POSIXLY_CORRECT", "BASH_ENV",
    // gcc and clang.
    "CPATH", "*_INCLUDE_PATH", "COMPILER_PATH", "LIBRARY_PATH", "LPATH", "SOURCE_DATE_EPOCH",
    "DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES", "GCC_*", "G++_ROOT", "BINUTILS_ROOT", "COLLECT_*",
    "GNUTARGET", "TERM_URLS", "CCC_*", "CC_PRINT_*", "CC_LOG_*", "CLANG_*", "LLVM*", "FORCE_CLANG_*",
    "RC_DEBUG_*", "AS_SECURE_LOG_FILE", "CXX_MODULE_MAPPER", "DEB_BUILD_OPTIONS", "DEB_GCC_*", "NO_COLOR",
    // nvcc, its profile and its tools.
    "NVCC_*", "CUDAFE_*", "CICC_*", "PTXAS_*", "OPENCC_*", "OCG_*", "NVLINK_*", "NVASM_*",
    "NVDISASM_*", "NVVM*", "LIBNVVM_*", "EDG_*", "USR_INCLUDE", "NOCOLOR", "INCLUDES",
    "SYSTEM_INCLUDES", "LIBRARIES", "DUMP_KNOBS_TO_FILE", "compiler-bindir",
];

pub fn engine_settings(environment: &Environment) -> Result<Settings> {
    ClusterSettings::of(&environment.vars).map_err(|it| Error::new(it.message).hint(it.hint))?;
    let path = |name| environment.var(name).map(|path| environment.cwd.join(path));
    team_settings(environment)?;
    Ok(Settings {
        env: environment.vars.clone(),
        cwd: environment.cwd.clone(),
        temp_dir: environment.temp_dir(),
        jobs: environment.var("WARPCC_JOBS").map(job_count).transpose()?,
        memory: size(environment, "WARPCC_MEMORY")?,
        budget_dir: path("WARPCC_BUDGET_DIR").or_else(|| default_budget_dir(environment)),
        cache: if cache_is_on(environment)? { cache_settings(environment)? } else { None },
        trace: path("WARPCC_TRACE"),
        known_programs: KNOWN_PROGRAMS,
        compilers: COMPILERS,
        variables: VARIABLES,
        warnings: Default::default(),
    })
}

/// Where the cache is, even if it is switched off. `None` for a user with no home folder.
pub fn cache_settings(environment: &Environment) -> Result<Option<CacheSettings>> {
    let max_size = size(environment, "WARPCC_CACHE_SIZE")?.unwrap_or(DEFAULT_CACHE_SIZE);
    let chosen = environment.var("WARPCC_CACHE_DIR").map(|dir| environment.cwd.join(dir));
    Ok(chosen.or_else(|| environment.cache_home()).map(|dir| CacheSettings { dir, max_size }))
}

/// `None` if no team cache is set.
pub fn team_settings(environment: &Environment) -> Result<Option<TeamSettings>> {
    TeamSettings::of(&environment.vars, &environment.cwd)
        .map_err(|invalid| Error::new(invalid.message).hint(invalid.hint))
}

/// Not under `TMPDIR` or `HOME`: builds change those, and machines share them. /var/tmp keeps the
/// jobs' remembered costs over a restart.
fn default_budget_dir(environment: &Environment) -> Option<PathBuf> {
    let shared = ["/var/tmp", "/tmp"].map(Path::new);
    own_folder_in(&shared, rustix::process::geteuid().as_raw())
        .or_else(|| Some(environment.cache_home()?.join("budget")))
}

/// Anyone can take the name first, which must not leave this user's builds without a budget.
fn own_folder_in(parents: &[&Path], user: u32) -> Option<PathBuf> {
    parents.iter().find_map(|&parent| {
        let path = parent.join(format!("warpcc-budget-{user}"));
        let is_usable = match path.symlink_metadata() {
            Ok(folder) => folder.is_dir() && folder.uid() == user && folder.mode() & 0o022 == 0,
            Err(_) => true,
        };
        let is_writable = || rustix::fs::access(parent, rustix::fs::Access::WRITE_OK).is_ok();
        (is_usable && is_writable()).then_some(path)
    })
}

fn invalid(name: &str, value: &OsStr, expected: &str) -> Error {
    Error::new(format!("{name} is '{}', which is not {expected}", value.display()))
}

fn cache_is_on(environment: &Environment) -> Result<bool> {
    let Some(value) = environment.var("WARPCC_CACHE") else { return Ok(true) };
    match value.to_ascii_lowercase().to_str() {
        Some("on" | "1" | "true" | "yes") => Ok(true),
        Some("off" | "0" | "false" | "no") => Ok(false),
        _ => Err(invalid("WARPCC_CACHE", value, "'on' or 'off'")
            .hint("to choose the cache's folder, set WARPCC_CACHE_DIR")),
    }
}

fn job_count(value: &OsStr) -> Result<usize> {
    let count = value.to_str().and_then(|text| text.trim().parse().ok());
    count.filter(|&count| count > 0).ok_or_else(|| {
        invalid("WARPCC_JOBS", value, "a number of jobs")
            .hint("give a whole number from 1 up, or unset it to use every core")
    })
}

fn size(environment: &Environment, name: &str) -> Result<Option<u64>> {
    let parse = |value: &OsStr| {
        value.to_str().and_then(parse_size).ok_or_else(|| {
            invalid(name, value, "a size")
                .hint("give a number and one of the units B, K, M, G or T, such as 500M or 1.5G")
        })
    };
    environment.var(name).map(parse).transpose()
}

/// A unit is required: other tools take a bare `10` for anything from bytes to gigabytes.
fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_uppercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let power = match unit {
        "B" => 0,
        "K" | "KB" | "KIB" => 1,
        "M" | "MB" | "MIB" => 2,
        "G" | "GB" | "GIB" => 3,
        "T" | "TB" | "TIB" => 4,
        _ => return None,
    };
    let bytes = number.trim().parse::<f64>().ok()? * 1024f64.powi(power);
    (bytes >= 1.0).then_some(bytes as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(vars: &[(&str, &str)]) -> Result<Settings> {
        let vars = vars.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        engine_settings(&Environment { vars, cwd: "/project".into(), ..Environment::default() })
    }

    #[test]
    fn the_cache_is_on_by_default() {
        let cache = settings(&[("HOME", "/home/me")]).unwrap().cache.unwrap();
        assert_eq!((cache.dir, cache.max_size), ("/home/me/.cache/warpcc".into(), 10 << 30));
        assert!(settings(&[("HOME", "/h"), ("WARPCC_CACHE", "off")]).unwrap().cache.is_none());
    }

    #[test]
    fn a_budget_folder_that_is_not_the_users_alone_is_passed_over() {
        use std::os::unix::fs::{PermissionsExt, symlink};
        let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let parents = [folders[0].path(), folders[1].path()];
        let choice = |user| own_folder_in(&parents, user).unwrap();
        let me = rustix::process::geteuid().as_raw();
        let [mine, theirs] = [me, me + 1].map(choice);
        for (user, path, mode, parent) in
            [(me, &mine, 0o700, 0), (me, &mine, 0o777, 1), (me + 1, &theirs, 0o700, 1)]
        {
            std::fs::create_dir(path).unwrap();
            std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
            assert!(choice(user).starts_with(parents[parent]));
            std::fs::remove_dir(path).unwrap();
        }
        symlink(parents[1], mine).unwrap();
        assert!(choice(me).starts_with(parents[1]));
    }

    #[test]
    fn sizes_take_units() {
        for (text, bytes) in [("1.5G", 3 << 29), ("500 mb", 500 << 20), ("2KiB", 2048), ("7B", 7)] {
            assert_eq!(settings(&[("WARPCC_MEMORY", text)]).unwrap().memory, Some(bytes));
        }
    }

    #[test]
    fn bad_values_name_the_variable_and_the_way_out() {
        let sizes = ["10", "-1G", "0M", "G", "1X", "é"].map(|size| ("WARPCC_CACHE_SIZE", size));
        let others = [("WARPCC_JOBS", "0"), ("WARPCC_JOBS", "many"), ("WARPCC_CACHE", "/dir")];
        for (name, value) in sizes.into_iter().chain(others) {
            let error = settings(&[(name, value)]).unwrap_err();
            assert!(error.message.starts_with(&format!("{name} is '{value}'")), "{error}");
            assert_eq!(error.hints.len(), 1);
        }
    }
}
