//! Compiles the host side round an empty fatbin while the device passes run, and puts the real one
//! into the object afterwards.

use std::ffi::OsString;
use std::path::Path;
use warpcc_base::words::Word;

use warpcc_action::{Outcome, is_work};
use warpcc_base::Result;
use warpcc_base::words::contains;
use warpcc_fatbin::DeviceCode;

use super::shortcut::Shortcut;
use crate::builtins::io::{self, read, split, write_output};
use crate::context::Context;
use crate::model::{Builtin, Kind, Meaning, Piece, Plan, Step};

pub const SHORTCUT: Shortcut = Shortcut { apply, builtins: &[EMBED] };

const EMBED: Builtin = Builtin { name: "embed-fatbin", run: embed };
const EMPTY: &str = "empty fatbin";

fn apply(plan: &mut Plan, _: &Context) -> Result<()> {
    let is_early = |host: &usize| bundle_of(plan, &plan.steps[*host]).is_some();
    let hosts: Vec<usize> = (0..plan.steps.len()).rev().filter(is_early).collect();
    if hosts.is_empty() {
        return Ok(());
    }
    let plain = plan.clone();
    hosts.into_iter().for_each(|host| _ = separate(plan, host));
    plan.then(move |round, context| {
        let is_own = |step: &Step| [EMPTY, EMBED.name].contains(&&*step.name);
        if !round.steps().any(|(step, it)| is_own(step) && matches!(it.outcome, Outcome::Failed(_)))
        {
            return Ok(None);
        }
        context.machine.memory().inspect(|it| it.count("host passes redone with their fatbin"));
        round.void("compiled again, since the fatbin could not be put in afterwards", |_| true);
        Ok(Some(plain.clone()))
    });
    Ok(())
}

fn bundle_of(plan: &Plan, host: &Step) -> Option<usize> {
    let is_elf = host.has(Meaning::EmitObject)
        && host.value(Meaning::Triple).is_none_or(|triple| triple.has("linux"));
    let suits = host.kind == Kind::HostCompile
        && host.source.is_some()
        && host.output().is_some_and(is_work)
        && !(host.effects.needs_fatbin || host.in_order);
    let producers =
        host.inputs().filter(|_| suits && is_elf).filter_map(|file| plan.producer(file));
    let mut bundles = producers.filter(|&index| plan.steps[index].kind == Kind::Bundle);
    // Tile kernels give an object a second fatbin.
    bundles.next().filter(|_| bundles.next().is_none())
}

/// The host pass keeps its input's name, and the real fatbin gets a new one.
fn separate(plan: &mut Plan, host: usize) -> Option<()> {
    let bundle = bundle_of(plan, &plan.steps[host])?;
    let object = plan.steps[host].output()?.to_owned();
    let fatbin = plan.names().fresh(&object, ".fatbin");
    let real = &mut plan.steps[bundle];
    let mut empty = real.clone().named(EMPTY);
    empty.set_images(&[]);
    real.remove(Meaning::EmbeddedFatbin);
    if !real.change(Meaning::Output, Piece::output(&fatbin)) {
        real.push(Meaning::Output, Piece::output(&fatbin));
    }
    let embed = |without: &Path, with: &Path| EMBED.step([""; 0], with, [without, &fatbin]);
    plan.filter_output(host, &object, ".host.o", embed);
    plan.steps.insert(host, empty);
    Some(())
}

fn embed(args: &[OsString]) -> io::Outcome {
    let (options, [object, fatbin]) = split(args) else {
        return Err("expected an object and a fatbin".into());
    };
    let object = read(object)?;
    if contains(&object, ".gnu.lto_") || contains(&object, ".llvm.lto") {
        return Err("the object holds a second copy of its code, for the linker".into());
    }
    let code = DeviceCode::scan(&object).map_err(|error| error.to_string())?;
    let mut fatbins = code.plain.iter().chain(&code.relocatable).peekable();
    // clang embeds nothing where there is no kernel or variable to register.
    if fatbins.peek().is_none() {
        return write_output(options, object.clone());
    }
    // So a fatbin that such a source includes, as a device link's stub does, would pass for the empty one.
    if fatbins.any(|old| old.entries().next().is_some())
        || contains(&object, "__cudaPrelinkedFatbins")
    {
        return Err("the object holds a fatbin of the source's own".into());
    }
    let whole = warpcc_fatbin::replace_fatbin(&object, &read(fatbin)?);
    write_output(options, whole.map_err(|error| error.to_string())?)
}
