//! Support matrices: the GPUs and drivers that a project promises to run on, by name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use warpcc_driver::{Error, Result};

const FILE_NAME: &str = "warpcc-support.toml";

const BUILT_IN: &str = r#"
datacenter.gpus = ["T4", "A100", "A10", "L4", "H100", "B200", "B300", "RTX PRO 6000"]
geforce.gpus = ["RTX 2080", "RTX 3090", "RTX 4090", "RTX 5090"]
"#;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Matrix {
    pub gpus: Vec<String>,
    #[serde(default)]
    pub drivers: Vec<String>,
}

/// The project's own file, in `folder` or above it, comes before the built-in names.
pub fn named(name: &str, folder: &Path) -> Result<Matrix> {
    let parse = |text: &str, path: &Path| {
        toml::from_str::<BTreeMap<String, Matrix>>(text.trim_start_matches('\u{feff}'))
            .map_err(|error| Error::io("read", path, error.to_string().trim_end()))
    };
    let mut matrices = parse(BUILT_IN, Path::new("the built-in matrices"))?;
    let mut files = folder.ancestors().map(|folder| folder.join(FILE_NAME));
    if let Some(path) = files.find(|path: &PathBuf| path.exists()) {
        let text = std::fs::read_to_string(&path).map_err(|it| Error::io("read", &path, it))?;
        matrices.extend(parse(&text, &path)?);
    }
    let names = matrices.keys().cloned().collect::<Vec<_>>().join(", ");
    match matrices.remove(name) {
        Some(matrix) if matrix.gpus.is_empty() => {
            Err(Error::new(format!("the support matrix '{name}' lists no GPU")))
        }
        Some(matrix) => Ok(matrix),
        None => Err(Error::new(format!("there is no support matrix named '{name}'"))
            .hint(format!("the names are {names}"))
            .hint(format!(
                "to add it, give {FILE_NAME} a table [{name}] with gpus = [...] and drivers = [...]"
            ))),
    }
}
