//! Why a scan stopped.

/// The first thing wrong with a text. It is the same however the text was split into chunks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ScanError {
    pub problem: Problem,
    pub offset: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Problem {
    #[error("expected {expected}")]
    Unexpected { expected: Expected, found: u8 },
    #[error("a control character in a string must be escaped")]
    Control,
    #[error("invalid escape in a string")]
    Escape,
    #[error("invalid number")]
    Number,
    #[error("invalid UTF-8")]
    Utf8,
    #[error("the JSON ends too early")]
    Truncated,
    #[error("nested deeper than the limit of {0} levels")]
    TooDeep(u32),
    #[error("more than the limit of {0} values")]
    TooManyValues(u32),
    #[error("a key is longer than the limit of {0} characters")]
    KeyTooLong(u32),
    #[error("a string is longer than the limit of {0} characters")]
    StringTooLong(u32),
    #[error("more identifiers or unknown fields than can be tracked")]
    TooMuchToTrack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Expected {
    #[error("a value")]
    Value,
    #[error("a key in double quotes")]
    Key,
    #[error("':'")]
    Colon,
    #[error("',' or '}}'")]
    ObjectGoesOn,
    #[error("',' or ']'")]
    ArrayGoesOn,
    #[error("true, false or null")]
    Word,
    #[error("nothing after the JSON")]
    End,
}

impl Problem {
    /// Whether the text may be good JSON that is merely past a limit.
    pub fn is_limit(self) -> bool {
        matches!(
            self,
            Self::TooDeep(_)
                | Self::TooManyValues(_)
                | Self::KeyTooLong(_)
                | Self::StringTooLong(_)
                | Self::TooMuchToTrack
        )
    }
}
