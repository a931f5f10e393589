//! Why an action that was sent away has no result from there.

use warpcc_action::{ActionResult, Error};
use warpcc_remote::grpc::Status;

pub enum Setback {
    /// It would not give the same result there.
    Stays(String),
    /// The guess at its files was wrong.
    Lacks(String),
    /// Most likely the source has an error, which is for a run here to tell.
    Failed,
    Server(warpcc_remote::Error),
    Stopped,
    /// An idle core here was quicker, for this reason.
    Overtaken(Box<Result<ActionResult, Error>>, &'static str),
}

impl Setback {
    pub fn stays(why: impl ToString) -> Self {
        Self::Stays(why.to_string())
    }
}

impl From<Status> for Setback {
    fn from(status: Status) -> Self {
        Self::Server(status.into())
    }
}
