//! Digests and metadata that identify the sessions and models used by a report.

use alphanumeric_sort::compare_str as compare_natural;
use evofa_core::{
    Result,
    method::Split,
    report::ModelUsed,
    session::{Order, Session, SessionInfo, UNKNOWN_SUBJECT},
    sorting::CompactSort,
};
use itertools::Itertools;
use sha2::{Digest, Sha256};

use crate::model::Model;

/// A session's metadata, preceded by the key that orders it among its subject's sessions.
pub type KeyedSessionInfo = (String, SessionInfo);

/// Returns the metadata of `sessions`, sorted by subject and numbered within each subject.
pub fn describe_sessions(sessions: &[Session], split: Split) -> Vec<SessionInfo> {
    let is_single_subject = split == Split::Session && sessions.iter().all(|session| session.subject.is_none());
    let describe = |(index, session): (usize, &Session)| match describe_session(session, [index, 0]) {
        (_, info) if is_single_subject => (index.to_string(), SessionInfo { person: UNKNOWN_SUBJECT.into(), ..info }),
        keyed => keyed,
    };
    number_sessions(sessions.iter().enumerate().map(describe).collect())
}

/// Sorts the sessions by subject and sort key, and numbers each subject's sessions from 1.
pub fn number_sessions(keyed: Vec<KeyedSessionInfo>) -> Vec<SessionInfo> {
    let keyed = keyed.into_iter().sorted_compact_by(|(a_key, a), (b_key, b)| {
        compare_natural(&a.person, &b.person).then(compare_natural(a_key, b_key))
    });
    let mut infos = keyed.map(|(_, info)| info).collect_vec();
    for sessions in infos.chunk_by_mut(|a, b| a.person == b.person) {
        // Explicit session numbers are preserved, so that a missing day does not renumber the later ones.
        if !sessions.iter().all(|info| info.session > 0) || !sessions.iter().map(|info| info.session).all_unique() {
            sessions.iter_mut().zip(1..).for_each(|(info, rank)| info.session = rank);
        }
    }
    infos
}

/// Returns the sort key and metadata of the session at `location`, which is `[file_index, part_index]`.
pub fn describe_session(session: &Session, location: [usize; 2]) -> KeyedSessionInfo {
    // A number of 1000 or more is a date.
    let number = session.session_id.as_ref().and_then(|text| text.parse().ok()).filter(|&number| number < 1000);
    let info = SessionInfo {
        name: session.name.clone(),
        person: session.subject_or_name().into(),
        was_unnamed: false,
        session: number.unwrap_or(0),
        layout: session.layout.clone(),
        windows: session.windows.window_count(),
        trial_count: (session.order != Order::Shuffled).then_some(session.trials.len()),
        classes: session.classes.clone(),
        has_private_classes: session.has_private_classes,
        repeats_classes: (0..session.classes.len()).all(|class| session.class_trials(class).count() > 1),
        digest: compute_digest(session),
        representation: session.windows.spectra.as_ref().map(|spectra| spectra.representation),
        place: location,
    };
    (session.sort_key(), info)
}

/// Returns the session's SHA-256 digest. Stored reports contain it, so it must not change; a test enforces that.
pub fn compute_digest(session: &Session) -> String {
    let Session { windows, classes, trials, order, start_times, step_seconds, .. } = session;
    let layout = (&windows.channels, &windows.bands, windows.scale, windows.seconds);
    let description = format!("{layout:?} {classes:?} {trials:?} {order:?} {start_times:?} {step_seconds}");
    let values = bytemuck::cast_slice::<f32, u8>(&windows.values);
    encode_hex(&Sha256::new().chain_update(values).chain_update(description).finalize())
}

/// Returns the record that identifies `model` in a report.
pub fn describe_model(model: &Model) -> Result<ModelUsed> {
    let (head, credit) = (model.head, model.metadata.credit.clone());
    let is_built_in = Model::load_builtin(head).is_ok_and(|builtin| builtin == *model);
    let (task, training_people) = (Some(model.metadata.task.clone()), Some(model.metadata.training_people));
    let digest = encode_hex(&Sha256::digest(model.to_bytes()?));
    let is_encoder = model.metadata.is_encoder();
    let channel_count = (!is_encoder).then_some(model.metadata.inputs.channels.len());
    let snapshot_count = Some(model.sources.shape[0]);
    Ok(ModelUsed {
        head,
        is_built_in,
        is_encoder,
        credit,
        task,
        training_people,
        channel_count,
        snapshot_count,
        digest,
    })
}

/// Returns `bytes` as lowercase hexadecimal.
pub fn encode_hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).join("")
}
