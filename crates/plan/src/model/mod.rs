//! What a plan is made of. Passes work on these types, and never on how a flag is spelled.

mod arg;
mod effects;
mod images;
mod names;
mod plan;
mod spellings;
mod step;
mod titles;

pub use arg::{Arg, Meaning, Piece};
pub use effects::Effects;
pub use images::Image;
pub use names::{Names, plain_name};
pub use plan::{Delivery, Plan, Round, Sequel};
pub use spellings::Syntax;
pub use step::{Builtin, Kind, Program, Resume, Reuse, Step};
