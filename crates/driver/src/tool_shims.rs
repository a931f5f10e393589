//! warpcc under the names `ptxas` and `fatbinary`, where other programs call those.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use warpcc_action::Command;
use warpcc_base::words::{Word, Words, file_name};
use warpcc_base::{Environment, Error, Result};
use warpcc_plan::model::Image;
use warpcc_plan::{LinkPtxas, builtin};
use warpcc_toolkit::shims::Shim;
use warpcc_toolkit::{Toolkit, Wish};

/// The command to become, if warpcc was started through a link with one of those names.
pub fn command(
    name: &OsStr,
    args: &[OsString],
    environment: &Environment,
) -> Result<Option<Command>> {
    let real = match file_name(Path::new(name)).to_str() {
        Some("fatbinary") => fatbinary(name.as_ref(), args, environment)?,
        Some("ptxas") => ptxas(args, environment)?,
        _ => return Ok(None),
    };
    environment.refuse_loop(&real.program).map(|()| Some(real))
}

/// CMake and older clangs name images in a way that CUDA 13 refuses.
fn fatbinary(link: &Path, args: &[OsString], environment: &Environment) -> Result<Command> {
    let shim = Shim::of(link, environment);
    let toolkit = match shim.map(|shim| shim.toolkit(environment)).transpose()?.flatten() {
        Some(toolkit) => toolkit,
        None => Toolkit::select_present(Wish::default(), environment)?,
    };
    Ok(Command::new(&toolkit.tool("fatbinary")?, args.iter().map(|arg| Image::respelled(arg))))
}

/// Sets the version of a linker wrapper's temporary PTX, and gives the command that assembles it.
fn ptxas(args: &[OsString], environment: &Environment) -> Result<Command> {
    let arch = ["--gpu-name", "-arch"].iter().find_map(|flag| args.value(flag)?.to_str());
    let choice = arch.and_then(|arch| LinkPtxas::read(arch, environment)).ok_or_else(|| {
        Error::new(format!("no ptxas was chosen for {}", arch.unwrap_or("this call")))
            .hint("this ptxas serves only the links that warpcc runs")
    })?;
    let is_ptx = |arg: &&OsString| {
        !arg.begins("-") && Path::new(arg).extension().is_some_and(|it| it == "s" || it == "ptx")
    };
    if let Some(((header, ptx), rewrite)) =
        choice.header.zip(args.iter().find(is_ptx)).zip(builtin("ptx-header"))
    {
        let step = rewrite.step(header, ptx.as_ref(), [Path::new(ptx)]);
        (rewrite.run)(&step.words()).map_err(Error::new)?;
    }
    Ok(Command::new(choice.program.as_ref(), args.iter().chain(&choice.flags)))
}
