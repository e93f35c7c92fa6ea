//! The exit codes. Scripts depend on them, so a number never changes its meaning.

use std::process::ExitCode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    Failure = 1,
    /// The code that clap exits with.
    Usage = 2,
    Stalled = 3,
    AwaitingApproval = 4,
    TimedOut = 5,
    CannotFinish = 6,
    Unwell = 7,
}

impl Exit {
    pub const MEANINGS: &[(Self, &str)] = &[
        (Self::Success, "done; from wait, the rollout has finished"),
        (Self::Failure, "it failed, and one line on standard error says why"),
        (Self::Usage, "the command line is wrong"),
        (Self::Stalled, "from wait: a rollout has stalled"),
        (Self::AwaitingApproval, "from wait: a rollout awaits approval, and its canaries are up"),
        (Self::TimedOut, "from wait: --timeout has passed"),
        (Self::CannotFinish, "from plan: the rollout cannot finish, or the change would be refused"),
        (Self::Unwell, "from doctor: a check has failed"),
    ];
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}
