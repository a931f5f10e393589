//! Where the history is. Trails are notes in the cache, so they are bounded and evicted with it.

use std::path::Path;

use warpcc_base::{Environment, Error, Result};
use warpcc_engine::Engine;
use warpcc_history::{Compile, Log, Trail};

use crate::settings::{cache_settings, engine_settings};

/// It is kept even while the cache is off. `None` for a user with no home folder.
pub fn log(environment: &Environment) -> Result<Option<Log>> {
    Ok(cache_settings(environment)?.map(|cache| Log::in_cache(&cache.dir)))
}

pub fn clear(environment: &Environment) -> Result<()> {
    let Some(log) = log(environment)?.filter(|log| log.folder().exists()) else { return Ok(()) };
    std::fs::remove_dir_all(log.folder()).map_err(|error| Error::io("remove", log.folder(), error))
}

pub(super) fn note_name(kind: &str, compile: &Compile) -> String {
    format!("{kind} {:?} {:?}", compile.output_path(), compile.source_path())
}

fn engine(environment: &Environment) -> Result<Engine> {
    let mut settings = engine_settings(environment)?;
    settings.cache = cache_settings(environment)?;
    Ok(Engine::new(settings))
}

pub fn trail(compile: &Compile, environment: &Environment) -> Result<Option<Trail>> {
    Ok(engine(environment)?.cache().and_then(|cache| cache.note(&note_name("trail", compile))))
}

/// The last object that this compile's command made and that differs from `file`.
pub fn previous_object(
    compile: &Compile,
    file: &Path,
    environment: &Environment,
) -> Result<Vec<u8>> {
    let now = std::fs::read(file).map_err(|error| Error::io("read", file, error))?;
    let (engine, file) = (engine(environment)?, file.display());
    for name in trail(compile, environment)?.unwrap_or_default().objects {
        match engine.cache().and_then(|cache| cache.output(&name)) {
            Some(object) if object == now => {}
            Some(object) => return Ok(object),
            None => {
                return Err(Error::new(format!("the previous build of {file} has left the cache")));
            }
        }
    }
    Err(Error::new(format!("no earlier, different build of {file} is remembered"))
        .hint("build it through warpcc with the cache on, before and after the change"))
}
