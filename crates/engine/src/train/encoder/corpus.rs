//! The sessions of an encoder's training run, grouped by montage.

use evofa_core::{
    Result, require,
    session::{Session, match_classes},
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{
    model::{InputSpace, Model, encoder::FeatureLayout},
    train::{
        corpus::{convert_sessions, fit_input_space},
        validation::create_pools,
    },
};

/// The sessions that have the same channels and bands, on the textbook scale.
#[derive(Debug, Serialize, Deserialize)]
pub struct MontageGroup {
    pub space: InputSpace,
    pub layout: FeatureLayout,
    pub training: Vec<Session>,
    pub validation: Vec<Session>,
}

/// Training and validation sessions of any montages and classes.
#[derive(Debug, Serialize, Deserialize)]
pub struct EncoderCorpus {
    /// In order of their first training session. Groups that only validate come last.
    pub groups: Vec<MontageGroup>,
    /// The encoder to fine-tune, or `None` to start from the closed-form metric.
    pub base: Option<Model>,
}

impl EncoderCorpus {
    /// Groups the sessions, and fails on one that the encoder cannot read or that is too short to split.
    pub fn new(training: &[Session], validation: &[Session], base: Option<Model>) -> Result<Self> {
        require!(!training.is_empty(), "no session is left to train on");
        let mut members: Vec<(FeatureLayout, Vec<Session>, usize)> = Vec::new();
        for (index, session) in training.iter().chain(validation).enumerate() {
            let layout = FeatureLayout::new(&session.windows, &session.band_definitions)
                .map_err(|error| error.with_context(&session.name))?;
            create_pools(session)?;
            let is_same_montage = |(other, sessions, _): &(FeatureLayout, Vec<Session>, usize)| {
                let [a, b] = [session, &sessions[0]].map(|Session { windows, .. }| (&windows.channels, &windows.bands));
                *other == layout && a == b
            };
            let group_index = members.iter().position(is_same_montage).unwrap_or_else(|| {
                members.push((layout.clone(), Vec::new(), 0));
                members.len() - 1
            });
            members[group_index].1.push(session.clone());
            members[group_index].2 += usize::from(index < training.len());
        }
        let build_group = |(layout, sessions, training_count): (FeatureLayout, Vec<Session>, usize)| {
            let mut space = fit_input_space(&sessions)?;
            let mut training = convert_sessions(&sessions, &space)?;
            space.fit_range(&training);
            Ok(MontageGroup { space, layout, validation: training.split_off(training_count), training })
        };
        Ok(Self { groups: members.into_iter().map(build_group).collect::<Result<_>>()?, base })
    }

    /// Returns the groups that have a training session.
    pub fn iter_training_groups(&self) -> impl Iterator<Item = &MontageGroup> {
        self.groups.iter().filter(|group| !group.training.is_empty())
    }
}

/// Returns the number of subjects. Data sets number theirs alike, so one name is one subject only among sessions that
/// share their classes or their channels.
pub fn count_subjects<'a>(sessions: impl Iterator<Item = &'a Session>) -> usize {
    let sessions = sessions.collect_vec();
    let is_same_subject = |a: &Session, b: &Session| {
        a.subject_or_name() == b.subject_or_name()
            && (a.windows.channels == b.windows.channels || match_classes(&a.classes, &b.classes).is_some())
    };
    let is_new = |&index: &usize| !sessions[..index].iter().any(|other| is_same_subject(sessions[index], other));
    (0..sessions.len()).filter(is_new).count()
}
