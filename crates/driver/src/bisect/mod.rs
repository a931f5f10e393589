//! Finds the source files and archs that one ptxas breaks and another does not.

pub(crate) mod exchange;
mod report;
mod rounds;
mod search;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::PathBuf;
use warpcc_plan::Machine;

use report::Evidence;
use rounds::Rounds;
use search::Set;
use warpcc_base::{Environment, Error, Result, is_program};
use warpcc_plan::Assembler;
use warpcc_plan::request::PtxasChoice;
use warpcc_toolkit::Version;

use crate::session::Session;
use crate::{Console, engine_settings};

pub use exchange::Pair;
pub use rounds::Bisection;

pub struct Diagnosis {
    /// Each group fails only when all of its members have the bad ptxas.
    pub groups: Vec<Vec<Culprit>>,
    pub rules_file: PathBuf,
    pub report_folder: PathBuf,
}

pub struct Culprit {
    pub pair: Pair,
    /// Those whose code differs between the two assemblers.
    pub kernels: Vec<String>,
}

impl Bisection {
    pub fn run(&self, environment: &Environment, console: &dyn Console) -> Result<Diagnosis> {
        let session = Session::new(environment, console, engine_settings(environment)?);
        let (good, good_name) = assembler(&self.good, &session)?;
        let (bad, bad_name) = assembler(&self.bad, &session)?;
        drop(session);

        let mut rounds = Rounds::open(self, [good.clone(), bad], environment, console)?;
        rounds.check_ends()?;
        let pairs = rounds.pairs().to_vec();
        let finding = search::search(pairs.len(), &mut |bad| rounds.fails(bad))?;

        let folder = environment.cwd.join(&self.folder);
        let _ = std::fs::remove_dir_all(folder.join("report"));
        let culprits: Set = finding.groups.iter().flatten().copied().collect();
        let wanted: Vec<&Pair> = culprits.iter().map(|&index| &pairs[index]).collect();
        let mut evidence: Vec<Evidence> = (1..)
            .zip(&wanted)
            .map(|(number, pair)| Evidence::new(&folder.join("report"), number, pair))
            .collect();
        // The passing round comes last, so that the build is left in working order.
        let innocents: Set = (0..pairs.len()).filter(|index| !culprits.contains(index)).collect();
        for (side, bad) in [("bad", &culprits), ("good", &innocents)] {
            let exchange = rounds.confirm(bad, &wanted, side == "bad")?;
            evidence.iter_mut().try_for_each(|evidence| evidence.take(side, &exchange))?;
        }

        let fix: BTreeSet<Pair> = finding.fix.iter().map(|&index| pairs[index].clone()).collect();
        let project =
            folder.canonicalize().ok().and_then(|folder| Some(folder.parent()?.to_owned()));
        let rules = format!("version = 1\n{}", report::rules(&fix, project.as_deref(), &good));
        report::write(&folder.join("rules.toml"), rules.as_bytes())?;
        report::write(
            &folder.join("report/README.txt"),
            summary(&good_name, &bad_name, &wanted).as_bytes(),
        )?;
        rounds.close();

        let culprit = |&index: &usize| {
            let evidence = evidence.iter().filter(|evidence| *evidence.pair == pairs[index]);
            let kernels = evidence.map(Evidence::compare).collect::<Result<Vec<_>>>()?.concat();
            Ok(Culprit { pair: pairs[index].clone(), kernels })
        };
        let groups = finding.groups.iter().map(|group| group.iter().map(culprit).collect());
        Ok(Diagnosis {
            groups: groups.collect::<Result<_>>()?,
            rules_file: self.folder.join("rules.toml"),
            report_folder: self.folder.join("report"),
        })
    }
}

/// The choice as a rule would make it, and the assembler's full name.
fn assembler(given: &OsStr, session: &Session) -> Result<(PtxasChoice, String)> {
    let is_release = given.to_str().and_then(Version::parse).is_some()
        && !session.environment.cwd.join(given).exists();
    let mut choice = if is_release {
        PtxasChoice::Release(given.to_string_lossy().into())
    } else {
        PtxasChoice::Path(given.into())
    };
    let program =
        choice.program(session.environment, |release| session.ptxas_of_release(release))?;
    if !is_program(&program) {
        return Err(Error::new(format!("there is no ptxas at {}", program.display()))
            .hint("give a path, or a release such as 12.2"));
    }
    if let PtxasChoice::Path(path) = &mut choice {
        path.clone_from(&program);
    }
    Ok((choice, Assembler { path: program, ..Assembler::default() }.name(session)?))
}

fn summary(good: &str, bad: &str, culprits: &[&Pair]) -> String {
    let culprits: String = culprits.iter().map(|pair| format!("  {pair}\n")).collect();
    format!(
        "A test passes when these are assembled by {good}\nand fails when they are assembled by {bad}:\n\n{culprits}\n\
         Each folder holds the PTX that each ptxas was given, both cubins, both commands (commands.sh)\n\
         and the kernels whose code differs (kernels.txt).\n"
    )
}
