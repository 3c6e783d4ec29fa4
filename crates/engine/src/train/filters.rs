//! Cross-subject class filters, which calibrate a new subject without labels.

use evofa_core::{
    Result,
    session::{Order, Session, match_classes},
};
use faer::Mat;
use itertools::Itertools;

use crate::{
    fewshot::metric::{RIDGE, StandardisedFeatures},
    linalg,
    model::Array,
};

/// Fits one linear filter per class on standardised features. Variation between subjects counts as noise.
///
/// Returns `None` unless there are several subjects and every session has `classes` and is in time order.
///
/// # Shapes
/// - output: `[class_count, feature_count]`
pub fn fit_filters(sessions: &[Session], classes: &[String]) -> Result<Option<Array>> {
    let orders = sessions.iter().map(|s| match_classes(classes, &s.classes).filter(|_| s.order == Order::InTime));
    let has_subjects = !sessions.iter().map(Session::subject_or_name).all_equal();
    let Some(orders) = orders.collect::<Option<Vec<_>>>().filter(|_| has_subjects) else { return Ok(None) };
    let (feature_count, session_count) = (sessions[0].windows.feature_count(), sessions.len() as f64);
    let mut noise = RIDGE * Mat::<f64>::identity(feature_count, feature_count);
    let mut contrasts = Vec::new();
    for (session, order) in sessions.iter().zip(orders) {
        let runs = session.trials.iter().map(|trial| trial.windows.clone()).collect_vec();
        let standardised = StandardisedFeatures::fit(&session.windows, &runs);
        noise += standardised.noise * ((1.0 - RIDGE) / session_count);
        let means =
            order.iter().map(|&class| session.windows.compute_mean(&session.list_class_windows(class))).collect_vec();
        let grand_mean = |feature: usize| means.iter().map(|mean| mean[feature]).sum::<f64>() / means.len() as f64;
        let compute_contrast = |class: usize, j| (means[class][j] - grand_mean(j)) * standardised.scale[j];
        contrasts.push(Mat::from_fn(means.len(), feature_count, compute_contrast));
    }
    let zeros = Mat::<f64>::zeros(classes.len(), feature_count);
    let mean_contrast = contrasts.iter().fold(zeros, |sum, contrast| sum + contrast / session_count);
    for contrast in &contrasts {
        noise += linalg::compute_scatter((contrast - &mean_contrast).as_ref()) / (session_count * classes.len() as f64);
    }
    let whitener = linalg::compute_whitener(noise.as_ref())?;
    let values = linalg::to_row_major((mean_contrast * &whitener * whitener.transpose()).as_ref());
    Ok(Some(Array { shape: vec![classes.len(), feature_count], values: values.into() }))
}
