//! The error for a value that somebody gave and that cannot be used.

/// Its message names the value, and says what was expected. Callers only ever show it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct InvalidInput(String);

impl InvalidInput {
    pub fn new(message: impl ToString) -> Self {
        Self(message.to_string())
    }
}

impl From<&str> for InvalidInput {
    fn from(message: &str) -> Self {
        Self::new(message)
    }
}

/// Makes an [`InvalidInput`] as `format!` makes a string.
macro_rules! invalid {
    ($($message:tt)*) => {
        $crate::model::InvalidInput::new(format_args!($($message)*))
    };
}
pub(crate) use invalid;
