/// No model is near this size, and products of two sizes stay far from overflowing.
const MAX_SIZE: usize = 1 << 24;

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
    /// An input is missing, or is of the wrong kind.
    #[error("{0}")]
    Input(String),
    /// Parts cannot work together. The message gives the reason and a remedy.
    #[error("{0}")]
    Refused(String),
    /// A device is unknown, absent, or not in this build.
    #[error("{0}")]
    Device(String),
    /// One part of a composed model failed.
    #[error("{part}: {cause}")]
    Part {
        /// The part, such as `the vision encoder`.
        part: String,
        /// Its own error.
        cause: Box<Error>,
    },
}

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Checks that every named size is from 1 to 2²⁴.
    ///
    /// # Errors
    ///
    /// [`Error::Config`], naming the first size that is not.
    pub fn check_sizes(sizes: &[(&'static str, usize)]) -> Result<()> {
        sizes.iter().try_for_each(|&(field, size)| Self::check_range(field, size, 1..=MAX_SIZE))
    }

    /// Checks that a setting lies in `range`.
    ///
    /// # Errors
    ///
    /// [`Error::Config`], if it does not.
    pub fn check_range<T: PartialOrd + std::fmt::Display>(
        field: &'static str,
        value: T,
        range: std::ops::RangeInclusive<T>,
    ) -> Result<()> {
        if range.contains(&value) {
            return Ok(());
        }
        Err(Self::Config {
            field,
            problem: format!("is {value}, and must be from {} to {}", range.start(), range.end()),
        })
    }

    /// For `map_err`, to name the part that failed.
    pub fn in_part(part: impl std::fmt::Display) -> impl Fn(Self) -> Self {
        move |cause| Self::Part { part: part.to_string(), cause: cause.into() }
    }

    /// The error without the names of the parts that it passed through.
    pub fn root(&self) -> &Self {
        match self {
            Self::Part { cause, .. } => cause.root(),
            _ => self,
        }
    }
}
