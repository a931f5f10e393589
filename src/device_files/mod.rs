//! Opens the files that `inspect` and `check` are given, down to each member's device code.

mod limit;
mod location;
mod mapping;
mod wheel;

use std::borrow::Cow;
use std::cell::RefCell;
use std::path::Path;

use warpcc_driver::{Error, Result};
use warpcc_fatbin::{Archive, Compression, DeviceCode, DeviceImage, Format};

use self::limit::Budget;
pub use self::location::Location;
pub use self::mapping::map;

/// One object, library or bare image.
pub struct Unit<'u, 'p> {
    pub location: &'u Location<'p>,
    pub code: DeviceCode<'u>,
    budget: &'u Budget,
    /// The offset and the contents of the last pack of images that was expanded.
    pack: RefCell<Option<(usize, Vec<u8>)>>,
}

impl Unit<'_, '_> {
    pub fn expand<'i>(&self, image: &DeviceImage<'i>) -> Result<Cow<'i, [u8]>> {
        let damaged = |error| self.location.damaged(error);
        if let Some((entry, pack)) = image.entry.and_then(|entry| Some((entry, entry.pack()?))) {
            let mut last = self.pack.borrow_mut();
            let contents = match last.take().filter(|(offset, _)| *offset == pack.offset()) {
                Some((_, contents)) => contents,
                None => {
                    let contents = pack.contents().map_err(damaged)?.into_owned();
                    self.budget.spend(pack.full_size(), self.location, pack.offset() as u64)?;
                    contents
                }
            };
            let (_, contents) = last.insert((pack.offset(), contents));
            return Ok(entry.contents_in(contents).map_err(damaged)?.to_vec().into());
        }
        let contents = image.contents().map_err(damaged)?;
        if image.compression != Compression::None {
            self.budget.spend(image.full_size, self.location, image.offset as u64)?;
        }
        Ok(contents)
    }

    /// The warning for an object whose device code, if any, is inside IR.
    pub fn unseen_code(&self) -> Option<Error> {
        (self.code.host_lto && self.code.is_empty()).then(|| {
            let warning =
                self.location.error("this is IR for LTO, and device code in it is unseen");
            warning.hint("give the linked program or library instead")
        })
    }
}

/// Calls `visit` on the file at `path`, or on each of its members.
pub fn walk<'p>(path: &'p Path, visit: &mut dyn FnMut(Unit<'_, 'p>) -> Result<()>) -> Result<()> {
    let (bytes, location) = (map(path)?, Location::of(path));
    let mut walker = Walker { budget: &Budget::for_size(bytes.len()), visit };
    if wheel::has_magic(&bytes) {
        let budget = walker.budget;
        return wheel::walk(&bytes, &location, budget, |inner, bytes| walker.file(inner, bytes));
    }
    if Format::of(&bytes) == Format::Other {
        return Err(location.error("unknown file format (at offset 0x0)").hint(
            "give a fatbin, cubin, PTX file, ELF object, archive, executable, shared library or wheel",
        ));
    }
    walker.file(&location, &bytes)
}

struct Walker<'w, 'p> {
    budget: &'w Budget,
    visit: &'w mut dyn FnMut(Unit<'_, 'p>) -> Result<()>,
}

impl<'p> Walker<'_, 'p> {
    fn file(&mut self, location: &Location<'p>, bytes: &[u8]) -> Result<()> {
        if !Archive::has_magic(bytes) {
            return self.unit(location, DeviceCode::scan(bytes));
        }
        for member in Archive::parse_whole(bytes).map_err(|error| location.damaged(error))?.members
        {
            let inner = location.enter(member.name);
            match member.scan() {
                Some(code) => self.unit(&inner, code)?,
                None if location.members.is_empty() => {
                    let bytes =
                        map(&member.path(location.file)).map_err(|error| inner.error(error))?;
                    if b"\x7fELF".starts_with(&bytes) {
                        return Err(inner.damaged("the member's file is empty or cut short"));
                    }
                    self.unit(&inner, DeviceCode::scan(&bytes))?;
                }
                None => {
                    return Err(location.error("a thin archive in a wheel has lost its members"));
                }
            }
        }
        Ok(())
    }

    fn unit(
        &mut self,
        location: &Location<'p>,
        code: warpcc_fatbin::Result<DeviceCode<'_>>,
    ) -> Result<()> {
        let code = code.map_err(|error| location.damaged(error))?;
        (self.visit)(Unit { location, code, budget: self.budget, pack: RefCell::default() })
    }
}
