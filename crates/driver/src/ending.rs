//! How a compile ends.

use warpcc_action::Command;
use warpcc_exec::follow::Launch;

pub enum Ending {
    Status(i32),
    /// The process becomes this command.
    Exec(Command),
    /// The same, with none of its own surroundings.
    Restart(Launch),
}
