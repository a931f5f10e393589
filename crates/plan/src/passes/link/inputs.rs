//! The device code that goes into a link: from its files, and from the sources of the same command.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use warpcc_base::words::{file_name, word};
use warpcc_base::{Environment, Error, Result};
use warpcc_fatbin::{Arch, Fatbin, Format, Kind as ImageKind, OffloadKind, PtxVersion};

use super::contents::{Contents, for_each_object, is_thin, label};
use super::line::{Line, Name};
use super::trace::Trace;
use crate::model::{Kind, Meaning, Plan, Step};

/// Device runtimes, which hold every arch and which the device linkers treat in their own way.
const DEVICE_RUNTIMES: [&str; 3] = ["libcudadevrt.a", "libomptarget.devicertl.a", "libompdevice.a"];

#[derive(Clone, Default)]
pub struct Inputs {
    pub line: Line,
    /// Every input that was found, once, in order.
    pub files: Vec<Input>,
    /// Modules in NVIDIA's format that no input has device-linked yet.
    pub modules: Vec<Module>,
    pub offloaded: Vec<Offloaded>,
    /// The ids of the modules that some input has device-linked.
    pub linked: HashSet<String>,
    /// The linker has said which archive members it takes.
    is_certain: bool,
    /// It would say so if the plan were run.
    pub is_only_shown: bool,
    objects: Vec<Object>,
    /// The names of the objects that the link does not take.
    unused: HashSet<String>,
    /// Each file's place in `files`, by its real path.
    places: HashMap<PathBuf, usize>,
}

/// A file or an archive's member that has to do with device code.
#[derive(Clone)]
struct Object {
    name: String,
    /// Its file's place in `files`.
    file: usize,
    member: Option<PathBuf>,
    is_bitcode: bool,
    registers: bool,
    packs_images: bool,
    serves: Vec<String>,
}

#[derive(Clone)]
pub struct Input {
    pub path: PathBuf,
    pub name: Name,
    /// It is, or holds, the output of a device link.
    pub is_device_linked: bool,
    pub hidden_from_nvlink: bool,
}

#[derive(Clone)]
pub struct Module {
    /// `a.o`, `libx.a(a.o)`, or a source.
    pub name: String,
    pub id: String,
    pub file: PathBuf,
    /// Its place among the modules of `file`.
    pub index: usize,
    pub source: Option<PathBuf>,
    pub in_archive: bool,
    pub images: Vec<Image>,
}

#[derive(Clone, Copy)]
pub struct Image {
    pub kind: ImageKind,
    pub arch: Arch,
    pub ptx_version: Option<PtxVersion>,
}

/// One object's images in LLVM's format.
#[derive(Clone)]
pub struct Offloaded {
    pub name: String,
    pub kind: OffloadKind,
    pub in_archive: bool,
    /// Empty for code that fits any arch.
    pub archs: Vec<Arch>,
}

impl Inputs {
    /// Of the files that the line names, as if the link took all of each.
    pub fn of(line: Line, environment: &Environment) -> Self {
        let mut inputs = Self::default();
        for (path, name) in line.files(&line.search_path(environment), true) {
            inputs.add(path, name, &environment.cwd);
        }
        inputs.modules.retain(|module| !inputs.linked.contains(&module.id));
        Self { line, ..inputs }
    }

    pub fn assume_members_unused(&mut self) {
        let members = self.objects.iter().filter(|object| object.member.is_some());
        self.unused = members.map(|object| object.name.clone()).collect();
    }

    /// Adds the files that only the linker found, and notes what it took.
    pub fn learn(&mut self, trace: &Trace, cwd: &Path) {
        let base_name = |member: &Path| file_name(member).to_owned();
        let mut taken: HashSet<(usize, Option<OsString>)> = HashSet::new();
        // GNU ld names a thin archive, and then each member as a file by itself.
        let (mut thin_members, mut known) = (HashMap::new(), 0);
        for (path, member) in &trace.entries {
            for object in &self.objects[known..] {
                let archive = cwd.join(&self.files[object.file].path);
                let Some(member) = &object.member else { continue };
                let real = archive.parent().and_then(|it| it.join(member).canonicalize().ok());
                thin_members
                    .extend(real.map(|real| (real, (object.file, Some(base_name(member))))));
            }
            known = self.objects.len();
            let real = cwd.join(path).canonicalize().unwrap_or_default();
            let as_member = thin_members.get(&real).filter(|_| !self.places.contains_key(&real));
            match as_member.filter(|(file, _)| is_thin(&cwd.join(&self.files[*file].path))) {
                Some(object) => _ = taken.insert(object.clone()),
                None => {
                    let file = self.add(path.clone(), &Name::File(path.clone()), cwd);
                    let member = member.as_ref().map(|member| base_name(member.as_ref()));
                    taken.extend(file.map(|file| (file, member)));
                }
            }
        }
        let is_listed =
            |it: &Object| taken.contains(&(it.file, it.member.as_deref().map(base_name)));
        let hides_bitcode =
            trace.shows_lto && !self.objects.iter().any(|it| it.is_bitcode && is_listed(it));
        self.is_certain = !trace.entries.is_empty();
        let is_unused =
            |it: &&Object| self.is_certain && !is_listed(it) && !(it.is_bitcode && hides_bitcode);
        self.unused = self.objects.iter().filter(is_unused).map(|it| it.name.clone()).collect();
        self.modules.retain(|module| !self.linked.contains(&module.id));
    }

    pub fn takes(&self, name: &str) -> bool {
        !self.unused.contains(name)
    }

    /// Whether a fault in an object is a reason to refuse the link.
    pub fn requires(&self, name: &str, in_archive: bool) -> bool {
        self.takes(name) && !(self.is_only_shown && in_archive)
    }

    /// Whether the link takes a module that no shared library of its holds the device link of.
    pub fn has_modules(&self) -> bool {
        let libraries = self.taken().filter(|_| self.is_certain);
        let served: HashSet<&String> = libraries.flat_map(|object| &object.serves).collect();
        self.modules.iter().any(|module| self.takes(&module.name) && !served.contains(&module.id))
    }

    pub fn needs_device_link(&self) -> bool {
        self.has_modules() || self.offloaded.iter().any(|object| self.takes(&object.name))
    }

    pub fn needs_runtime(&self) -> bool {
        self.taken().any(|object| object.registers) || self.offloads(OffloadKind::Cuda)
    }

    /// The files from which the link takes images in LLVM's format, for any kind of GPU.
    pub fn packed_files(&self) -> impl Iterator<Item = &Path> {
        let objects = self.taken().filter(|object| object.packs_images);
        objects.map(|object| self.files[object.file].path.as_path())
    }

    fn taken(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter().filter(|object| self.takes(&object.name))
    }

    /// Returns the file's place.
    fn add(&mut self, path: PathBuf, name: &Name, cwd: &Path) -> Option<usize> {
        if DEVICE_RUNTIMES.iter().any(|name| file_name(&path) == *name) {
            return None;
        }
        let real = cwd.join(&path).canonicalize().ok()?;
        let place = *self.places.entry(real).or_insert(self.files.len());
        if place == self.files.len() {
            let name = name.clone();
            let mut input =
                Input { path, name, is_device_linked: false, hidden_from_nvlink: false };
            self.read(&mut input, cwd);
            self.files.push(input);
        }
        Some(place)
    }

    fn read(&mut self, input: &mut Input, cwd: &Path) {
        let first = self.modules.len();
        for_each_object(&cwd.join(&input.path), &mut |member, bytes| {
            let contents = Contents::of(bytes);
            let name = || label(&input.path, member);
            let in_archive = member.is_some();
            for (id, fatbin) in &contents.relocatable {
                self.modules.push(Module {
                    name: name(),
                    id: id.clone(),
                    file: input.path.clone(),
                    index: self.modules.len() - first,
                    source: None,
                    in_archive,
                    images: images(fatbin),
                });
            }
            for kind in [OffloadKind::Cuda, OffloadKind::OpenMp] {
                let mut images = contents.offload.iter().filter(|image| image.0 == kind).peekable();
                if images.peek().is_some() {
                    let archs = images.filter_map(|(_, arch)| Arch::parse(arch)).collect();
                    self.offloaded.push(Offloaded { name: name(), kind, in_archive, archs });
                }
            }
            if contents.registers || contents.packs_images || !contents.serves.is_empty() {
                self.objects.push(Object {
                    name: name(),
                    file: self.files.len(),
                    member: member.map(|member| word(member).into()),
                    is_bitcode: Format::of(bytes) == Format::Bitcode,
                    registers: contents.registers,
                    packs_images: contents.packs_images,
                    serves: contents.serves,
                });
            }
            input.is_device_linked |= !contents.linked.is_empty();
            input.hidden_from_nvlink |= contents.hidden_from_nvlink;
            self.linked.extend(contents.linked.into_iter().chain(contents.merged));
        });
    }

    pub fn offloads(&self, kind: OffloadKind) -> bool {
        self.offloaded.iter().any(|object| object.kind == kind && self.takes(&object.name))
    }

    /// Adds the code that the plan compiles on its way to the link.
    pub fn add_planned(&mut self, plan: &Plan) {
        let mut planned = Vec::new();
        for step in &plan.steps {
            let Some(source) = &step.source else { continue };
            let name = source.display().to_string();
            if let Some((kind, archs)) = step.packaged() {
                self.offloaded.push(Offloaded { name, kind, in_archive: false, archs });
            } else if let Some(file) = relocatable_object(plan, step) {
                let images = step.images().into_iter();
                let images =
                    images.map(|it| Image { kind: it.kind, arch: it.arch, ptx_version: None });
                planned.push(Module {
                    name,
                    id: file.display().to_string(),
                    file,
                    index: 0,
                    source: Some(source.clone()),
                    in_archive: false,
                    images: images.collect(),
                });
            }
        }
        self.modules.splice(..0, planned);
    }

    /// Two objects with one id cannot both be registered.
    pub fn check_ids(&self) -> Result<()> {
        let mut first = HashMap::new();
        for module in self.modules.iter().filter(|it| !it.in_archive && self.takes(&it.name)) {
            if let Some(other) = first.insert(&module.id, &module.name) {
                return Err(Error::new(format!(
                    "{other} and {} have the same module id, {}",
                    module.name, module.id
                ))
                .hint("they come from one source; compile each with warpcc, which gives it its own id"));
            }
        }
        Ok(())
    }
}

fn images(fatbin: &[u8]) -> Vec<Image> {
    let entries = Fatbin::parse(fatbin).into_iter().flat_map(|fatbin| fatbin.entries());
    entries
        .map(|entry| Image {
            kind: entry.kind(),
            arch: entry.arch(),
            ptx_version: entry.ptx_version(),
        })
        .collect()
}

/// The object that a fatbin ends up in, if the step makes a relocatable one.
fn relocatable_object(plan: &Plan, bundle: &Step) -> Option<PathBuf> {
    if bundle.kind != Kind::Bundle {
        return None;
    }
    let mut relocatable = bundle.has(Meaning::Relocatable);
    let mut last = bundle;
    while let Some(next) = plan
        .steps
        .iter()
        .find(|step| step.source == bundle.source && step.inputs().any(|file| last.writes(file)))
    {
        relocatable |= next.has(Meaning::Relocatable);
        last = next;
    }
    last.output().filter(|_| relocatable).map(Path::to_owned)
}
