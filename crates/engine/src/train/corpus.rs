//! The sessions of a training run, converted to a common input space.

use evofa_core::{
    Result, require,
    session::{Scale, Session},
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::input_map::InputMap;
use crate::model::{InputSpace, is_same_channel};

/// Training and validation sessions in a common input space.
#[derive(Debug, Serialize, Deserialize)]
pub struct Corpus {
    pub space: InputSpace,
    pub(super) input_map: InputMap,
    pub training: Vec<Session>,
    pub validation: Vec<Session>,
}

impl Corpus {
    /// Converts the sessions to the channels and bands that all of them have, and fits the input map.
    pub fn new(training: &[Session], validation: &[Session]) -> Result<Self> {
        require!(!training.is_empty(), "no session is left to train on");
        let mut space = fit_input_space(training.iter().chain(validation))?;
        let training = convert_sessions(training, &space)?;
        space.fit_range(&training);
        let validation = convert_sessions(validation, &space)?;
        Ok(Self { input_map: InputMap::fit(&training)?, space, training, validation })
    }
}

/// Returns the channels and bands that all `sessions` have, on a common scale and with an unbounded range.
pub(super) fn fit_input_space<'a>(sessions: impl IntoIterator<Item = &'a Session>) -> Result<InputSpace> {
    let all_windows = sessions.into_iter().map(|session| &session.windows).collect_vec();
    let first = all_windows[0];
    let is_shared =
        |name: &&String| all_windows.iter().all(|w| w.channels.iter().any(|other| is_same_channel(name, other)));
    let channels = first.channels.iter().filter(is_shared).cloned().collect_vec();
    let bands =
        first.bands.iter().filter(|band| all_windows.iter().all(|w| w.bands.contains(band))).cloned().collect_vec();
    require!(!channels.is_empty() && !bands.is_empty(), "the sessions have no channel or no band in common");
    let is_convertible =
        all_windows.iter().all(|w| bands.iter().all(|band| w.scale.to_textbook(band, w.seconds).is_some()));
    let scale = if is_convertible { Scale::Textbook } else { first.scale };
    Ok(InputSpace { channels, bands, scale, range: [f32::MIN, f32::MAX] })
}

/// Returns the sessions with their windows converted to `space`.
pub(super) fn convert_sessions(sessions: &[Session], space: &InputSpace) -> Result<Vec<Session>> {
    let convert = |session: &Session| {
        let inputs = space.convert_checked(&session.windows).map_err(|error| error.with_context(&session.name))?;
        Ok(Session { windows: inputs.windows, ..session.clone() })
    };
    sessions.iter().map(convert).collect()
}
