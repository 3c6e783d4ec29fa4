//! The whitening map and the linear guide, both fitted on the training windows without labels.
//!
//! The *guide* is a projection onto the principal whitened directions. An auxiliary loss keeps the network near it.

use evofa_core::{Result, session::Session};
use faer::Mat;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::linalg;

/// The fraction of the noise covariance that is replaced by a scaled identity.
const SHRINKAGE: f64 = 0.05;
/// Directions are ranked by the variance of a moving average of this many windows, which suppresses brief artefacts.
const SMOOTHING_WINDOWS: usize = 10;

/// The mean, whitening matrix and principal directions of the training windows.
#[derive(Debug, Serialize, Deserialize)]
pub struct InputMap {
    pub centre: Vec<f32>,
    /// `[feature_count, feature_count]`. Whitens the window-to-window noise; its output has a root mean square of 1.
    pub whitener: Vec<f32>,
    /// `[feature_count, feature_count]`. Projects onto the whitened directions, in order of decreasing variance.
    /// Column-major, as is `covariance`.
    directions: Vec<f64>,
    /// The training windows' covariance.
    covariance: Vec<f64>,
}

impl InputMap {
    /// Fits the map on all windows of `sessions`.
    pub fn fit(sessions: &[Session]) -> Result<Self> {
        let feature_count = sessions[0].windows.feature_count();
        let window_count = sessions.iter().map(|session| session.windows.window_count()).sum::<usize>() as f64;
        let mut centre = vec![0.0; feature_count];
        for row in sessions.iter().flat_map(|session| session.windows.values.chunks(feature_count)) {
            centre.iter_mut().zip(row).for_each(|(mean, &value)| *mean += f64::from(value) / window_count);
        }

        // The noise and signal scatter matrices need no normalisation, since both maps are rescaled.
        let [mut covariance, mut noise, mut signal] = [(); 3].map(|()| Mat::<f64>::zeros(feature_count, feature_count));
        for Session { windows, trials, .. } in sessions {
            // Classification is within a session, so differences between session means are not signal.
            let session_mean = windows.compute_mean(&(0..windows.window_count()).collect_vec());
            for trial in trials.iter().map(|trial| &trial.windows) {
                let (length, span) = (trial.len(), SMOOTHING_WINDOWS.min(trial.len()));
                let rows = Mat::from_fn(length, feature_count, |i, j| f64::from(windows.row(trial[i])[j]) - centre[j]);
                covariance += linalg::compute_scatter(rows.as_ref()) / window_count;
                noise += linalg::compute_scatter((rows.subrows(1, length - 1) - rows.subrows(0, length - 1)).as_ref());
                let moving_mean = |i, j| rows.col(j).subrows(i, span).sum() / span as f64 + centre[j] - session_mean[j];
                signal += linalg::compute_scatter(Mat::from_fn(length + 1 - span, feature_count, moving_mean).as_ref());
            }
        }
        let ridge = SHRINKAGE * linalg::compute_trace(noise.as_ref()) / feature_count as f64;
        let shrunk = (1.0 - SHRINKAGE) * noise + ridge * Mat::<f64>::identity(feature_count, feature_count);
        let whitener = linalg::compute_inverse_sqrt(shrunk.as_ref())?;
        let decompose = |scatter: &Mat<f64>| linalg::compute_eigen((&whitener * scatter * &whitener).as_ref());
        let (eigenvalues, mut directions) = decompose(&signal)?;
        if eigenvalues[feature_count - 1] < 1e-12 * eigenvalues[0] {
            // With few windows some eigenvalues tie at zero, and rounding errors would decide their order.
            (_, directions) = decompose(&(signal + &covariance))?;
        }
        let centre = centre.iter().map(|&mean| mean as f32).collect_vec();
        let [directions, flat_covariance] = [&(&whitener * directions), &covariance].map(to_column_major);
        Ok(Self { centre, directions, whitener: scale_to_unit_rms(whitener, &covariance), covariance: flat_covariance })
    }

    /// Returns the projection onto the top `width` whitened directions, scaled to a root mean square output of 1.
    ///
    /// # Shapes
    /// - output: `[feature_count, width]`
    pub fn compute_guide(&self, width: usize) -> Vec<f32> {
        let feature_count = self.centre.len();
        let get_entry = |i, j| if j < feature_count { self.directions[j * feature_count + i] } else { 0.0 };
        let covariance = Mat::from_fn(feature_count, feature_count, |i, j| self.covariance[j * feature_count + i]);
        scale_to_unit_rms(Mat::from_fn(feature_count, width, get_entry), &covariance)
    }
}

fn scale_to_unit_rms(map: Mat<f64>, covariance: &Mat<f64>) -> Vec<f32> {
    let mean_square = linalg::compute_trace((map.transpose() * covariance * &map).as_ref()) / map.ncols() as f64;
    linalg::to_row_major((map / mean_square.sqrt()).as_ref())
}

fn to_column_major(matrix: &Mat<f64>) -> Vec<f64> {
    (0..matrix.ncols()).flat_map(|j| matrix.col_as_slice(j)).copied().collect()
}
