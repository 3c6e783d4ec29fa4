//! Labels each window of a recording, after calibrating on another recording or on its first trials.

mod calibration;
mod comparison;
mod reading;
mod session_choice;
mod shared_flags;

use evofa_core::{
    Error, Head, Result,
    diagnostic::Severity,
    limits,
    method::{Method, Representation},
    report::{LabelledWindow, Labelling},
    require,
    session::{Band, ReadOptions, Windows},
    settings::{LabellingMethod, LabellingSettings},
};
use evofa_eval::episode::Episode;
use evofa_io::SessionLoader;
use itertools::{Itertools, chain, iproduct};

pub use self::shared_flags::assign_shared_flags;
use self::{
    calibration::{CalibrationData, calibrate_with_labels, calibrate_zero_shot},
    comparison::{compare_recordings, list_starts},
    reading::{check_average_reference, check_overrides, describe_reading},
    session_choice::select_session,
};
use super::{Task, WorkerPool, encoder_cache::EncoderCache, engine::expect_output};
use crate::{
    fewshot::{Calibration, frequencies::list_frequencies},
    model::Model,
    representation::{describe_representation, get_spectra, select_representation},
};

/// Calibrates on a session of `calibration`, and returns the label and class probabilities of each window of another.
///
/// `open_recording` returns the loader of that recording, given its options: the [`ReadOptions::FILE_FLAGS`] of
/// `recording_options`, and the other flags of `options`, so that its windows match the calibration's. An error in
/// reading it is an [`Error::InRecording`]. `custom_model` replaces the built-in model at 0 shots, and an encoder
/// also gives the prior. No GPU is used.
pub async fn predict(
    calibration: &SessionLoader,
    open_recording: impl AsyncFnOnce(&ReadOptions) -> Result<SessionLoader>,
    options: &ReadOptions,
    recording_options: &ReadOptions,
    custom_model: Option<Model>,
    settings: &LabellingSettings,
    pool: &WorkerPool,
) -> Result<Labelling> {
    let (recording_options, is_zero_shot) =
        (options.with_file_flags_from(recording_options), settings.shots == Some(0));
    let mark_recording = |error| Error::InRecording(Box::new(error));
    settings.validate()?;
    options.validate()?;
    recording_options.validate().map_err(mark_recording)?;
    let model = &custom_model.map_or_else(|| Model::load_builtin(Head::Protonet), Ok)?;
    let features =
        select_session(calibration.load_all_features()?, "calibration", &settings.calibration_session, !is_zero_shot)?;
    let recording_options = &features.derive_unlabelled_options(&recording_options);
    let feature_sets = open_recording(recording_options).await.and_then(|loader| loader.load_all_features());
    let recording =
        select_session(feature_sets.map_err(mark_recording)?, "recording", &settings.recording_session, false)?;
    check_overrides([&features, &recording], options)?;
    check_average_reference([&features, &recording], options)?;
    let reading = vec![
        describe_reading("calibration", &features, options)?,
        describe_reading("recording", &recording, recording_options)?,
    ];
    let method = match settings.method {
        LabellingMethod::Calibrated => Method::Calibrated,
        LabellingMethod::Lda => Method::Lda,
    };
    if !recording.is_computed {
        features.check_signal_options(options).map_err(|error| error.with_context(&features.name))?;
    }
    let encoder = EncoderCache::new([model])?;
    let originals = [(features.clone(), options), (recording.clone(), recording_options)];
    let raw_calibration = features.is_computed.then(|| features.clone());
    let mut data = match is_zero_shot {
        true => calibrate_zero_shot(features.into_unlabelled(options)?, model, settings),
        false => calibrate_with_labels(features, options, method, settings)?,
    };
    limits::FITTED_FEATURES.check(data.windows.feature_count() as u64)?;
    let recording = recording.into_unlabelled(recording_options).map_err(mark_recording)?;
    let add_name = |error: Error| error.with_context(&recording.name);
    Band::check_same_edges(&data.band_definitions, &recording.band_definitions).map_err(add_name)?;
    let calibration_indices = data.calibration.runs.concat();
    let raw_calibration = raw_calibration.map(|features| features.into_unlabelled(options)).transpose()?;
    let starts = raw_calibration.map(|raw| list_starts(&raw, &data.windows, &calibration_indices)).unwrap_or_default();
    let mut windows = data.windows.remove_channels(&recording.bad_channels)?;
    if is_zero_shot {
        // The filters have one weight per feature, so they are selected after channels are removed.
        let filters = model.select_filters(&data.classes, &windows);
        data.calibration.filters =
            Some(filters.map_err(|error| Error::Invalid(format!("0 shots cannot be used: {error}")))?);
    }
    let prior = encoder.find_prior(&windows, &data.band_definitions)?;
    let comparison = compare_recordings(&windows, &calibration_indices, &starts, &recording).map_err(add_name)?;
    let mut queries = recording.windows.select_features(&windows.channels, &windows.bands)?;
    let representation = match is_zero_shot {
        true => Representation::Entropy,
        false => align_spectra(method, &mut windows, &mut queries).map_err(add_name)?,
    };
    if let Some(requested) = options.representation.filter(|requested| requested.is_single_spatial()) {
        require!(requested == representation, "the representation `{requested}` needs shots from a raw calibration");
    }
    let frequencies = list_frequencies(&data.classes, windows.spectra.as_ref());
    data.description += &describe_representation(representation, !frequencies.is_empty());
    data.calibration =
        Calibration { representation, frequencies, ..data.calibration }.with_prior(method, prior.as_ref());
    let used_models = chain(is_zero_shot.then_some(model), data.calibration.prior.as_ref().map(|_| &encoder.model));
    let was_trained_on = iproduct!(used_models, &originals).any(|(model, (features, options))| {
        let sessions = features.clone().into_labelled_sessions(options);
        sessions.iter().flatten().any(|session| model.was_trained_on(session))
    });

    let flags = recording.diagnostics.0.iter().filter(|diagnostic| diagnostic.severity != Severity::Note);
    data.warnings.extend(flags.map(|flag| flag.text.clone()).chain(comparison.warnings));
    if was_trained_on {
        data.warnings
            .push("The model was trained on this session, so its labels are better than a new person's.".into());
    }

    let episode = Episode::new(0, &data.support, (0..queries.window_count()).collect());
    let task =
        Task::EstimateProbabilities { method, calibration: data.calibration, episode, queries: Box::new(queries) };
    pool.cpu_workers[0].submit_task(Task::UseSession(windows)).await?;
    let estimates = expect_output(pool.cpu_workers[0].submit_task(task).await?.try_as_values());
    let (classes, smooth) = (data.classes, settings.smooth.unwrap_or(1));
    let probabilities = smooth_probabilities(&estimates.chunks(classes.len()).collect_vec(), &recording.runs, smooth);
    let label_window = |(index, probabilities): (usize, Vec<f64>)| LabelledWindow {
        window: recording.positions[index].index + 1,
        start: recording.start_times[index],
        label: classes[probabilities.iter().position_min_by(|a, b| b.total_cmp(a)).unwrap_or(0)].clone(),
        probabilities,
        in_calibration: comparison.in_calibration[index],
    };
    let windows = probabilities.into_iter().enumerate().map(label_window).collect_vec();
    if comparison.is_shifted && windows.iter().map(|window| &window.label).all_equal() {
        let warning = "Every window got one label, and the recording lies far outside the calibration. Check its gain, \
                       unit and electrodes.";
        data.warnings.push(warning.into());
    }
    let CalibrationData { name: calibration, description: saw, has_private_classes, warnings, .. } = data;
    let (format, name) = (Labelling::FORMAT, recording.name);
    Ok(Labelling {
        format,
        name,
        calibration,
        method,
        saw,
        smooth,
        classes,
        has_private_classes,
        reading,
        warnings,
        windows,
    })
}

/// Returns the representation that both inputs allow, and reduces their spectra to the frequencies that they share.
fn align_spectra(method: Method, calibration: &mut Windows, queries: &mut Windows) -> Result<Representation> {
    let representation = select_representation(method, calibration);
    if representation == Representation::Entropy
        || (representation == Representation::Auto && queries.spectra.is_none())
    {
        return Ok(Representation::Entropy);
    }
    let (first, second) = (get_spectra(calibration)?, get_spectra(queries)?);
    (calibration.spectra, queries.spectra) =
        (Some(first.intersect_frequencies(second)), Some(second.intersect_frequencies(first)));
    Ok(representation)
}

/// Returns each window's mean over the last `span` windows of its run. Later windows have no effect.
///
/// # Shapes
/// - rows: `[window_count, class_count]`
/// - output: `[window_count, class_count]`
fn smooth_probabilities(rows: &[&[f32]], runs: &[Vec<usize>], span: usize) -> Vec<Vec<f64>> {
    let mut means = vec![Vec::new(); rows.len()];
    for run in runs {
        for (index, &window) in run.iter().enumerate() {
            let history = &run[(index + 1).saturating_sub(span)..=index];
            let compute_mean =
                |class: usize| history.iter().map(|&w| f64::from(rows[w][class])).sum::<f64>() / history.len() as f64;
            means[window] = (0..rows[0].len()).map(compute_mean).collect();
        }
    }
    means
}
