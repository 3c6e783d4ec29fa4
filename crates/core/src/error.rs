//! The error type of every evofa crate. Messages address the user who supplied the file or setting.

use serde::{Deserialize, Serialize};

use crate::question::Question;

/// A result whose error type defaults to [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any failure of reading, evaluation or training.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Error {
    #[error("the file is empty")]
    Empty,
    #[error("the file is cut short or damaged ({0}); copy or download it again")]
    Truncated(String),
    #[error(
        "{0}; evofa reads EEG features and recordings: tables, Parquet, MAT, NumPy, EDF, BDF, GDF, FIF, XDF, BrainVision and EEGLAB"
    )]
    UnsupportedFormat(String),
    #[error("this is SEED's label file, not a session; its labels are built in, so give a file such as 1_20131027.mat")]
    SeedLabelFile,
    #[error("no labels: {0}")]
    NoLabels(String),
    #[error("too few labelled trials: {0}")]
    TooFewTrials(String),
    /// The file is valid, but has no data to compute windows from.
    #[error("{0}")]
    NoFeatures(String),
    #[error("{0}")]
    Question(Box<Question>),
    #[error("{0}")]
    Invalid(String),
    #[error("too many {quantity}: {actual}, and the limit is {limit}")]
    LimitExceeded { quantity: String, actual: u64, limit: u64 },
    #[error("{0}")]
    InvalidSetting(String),
    #[error("not a usable model file: {0}")]
    ModelFile(String),
    #[error("{0}")]
    Device(String),
    #[error("the training run was lost when its worker stopped; start it again")]
    TrainingLost,
    #[error("{name}: {cause}")]
    WithContext { name: String, cause: Box<Error> },
    /// The cause lies in the recording to label rather than the calibration, so its question is about that file's flag.
    #[error("{0}")]
    InRecording(Box<Error>),
}

impl From<Question> for Error {
    fn from(question: Question) -> Self {
        Self::Question(Box::new(question))
    }
}

impl Error {
    /// Prefixes the error with the `name` of the file or session that caused it.
    pub fn with_context(self, name: &str) -> Self {
        Self::WithContext { name: name.to_owned(), cause: Box::new(self) }
    }

    /// Returns the innermost error, without context.
    pub fn root_cause(&self) -> &Self {
        if let Self::WithContext { cause, .. } | Self::InRecording(cause) = self { cause.root_cause() } else { self }
    }

    /// Returns whether the file was parsed successfully, but gives no session.
    pub fn is_unusable_content(&self) -> bool {
        matches!(self.root_cause(), Self::Question(_) | Self::NoLabels(_) | Self::TooFewTrials(_) | Self::NoFeatures(_))
    }
}

/// Returns [`Error::Invalid`] with a formatted message unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let is_satisfied: bool = $condition;
        if !is_satisfied {
            return Err($crate::Error::Invalid(format!($($message)+)));
        }
    };
}
