//! Evaluation settings that have passed validation.

use std::ops::Deref;

use super::Settings;
use crate::Result;

/// [`Settings`] that are in range, with their lists sorted and deduplicated. They cannot be modified.
#[derive(Clone, Debug, PartialEq)]
pub struct ValidatedSettings(Settings);

impl ValidatedSettings {
    /// Validates `settings` with [`Settings::validate`].
    pub fn new(settings: &Settings) -> Result<Self> {
        settings.clone().validate().map(Self)
    }
}

impl Deref for ValidatedSettings {
    type Target = Settings;

    fn deref(&self) -> &Settings {
        &self.0
    }
}
