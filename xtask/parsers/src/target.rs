//! A parser under test, and the result of checking an input.

/// A parser under test.
pub struct Target {
    /// The name of its fuzz target.
    pub name: &'static str,
    /// Parses an input and uses the result. Panics if an invariant is violated, and returns the parser's error.
    pub check: fn(&[u8]) -> CheckResult,
    /// Inputs that the parser accepts.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// What mutations may insert besides numbers, separated by spaces.
    pub(crate) words: &'static str,
}

/// Whether a parser accepted its input.
pub type CheckResult = Result<(), Rejection>;

/// A parser's error as the user would see it, since formatting it must not panic either.
#[derive(Debug)]
pub struct Rejection(pub String);

impl<E: std::error::Error> From<E> for Rejection {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}
