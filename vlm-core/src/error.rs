/// A model that cannot be built, or an input that does not fit one.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is out of range, or contradicts another.
    #[error("`{field}` {problem}")]
    Config {
        /// The setting's name.
        field: &'static str,
        /// What is wrong, worded to follow the name.
        problem: String,
    },
    /// An input's sizes are not the ones that the receiver takes.
    #[error("{0}")]
    Shape(String),
}

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Checks that every named size is at least 1.
    ///
    /// # Errors
    ///
    /// [`Error::Config`], naming the first size that is zero.
    pub fn unless_positive(sizes: &[(&'static str, usize)]) -> Result<()> {
        match sizes.iter().find(|(_, size)| *size == 0) {
            Some(&(field, _)) => Err(Self::Config { field, problem: "must be at least 1".into() }),
            None => Ok(()),
        }
    }
}
