//! The online protocol's baselines (Li et al., 2019): IC, S-STM and MS-S-STM. Each solves a small problem per episode,
//! so they use `faer` and not tensors. Each query is classified independently.

pub mod stm;
pub mod svm;

use evofa_core::{
    Result,
    method::OnlineMethod,
    session::{Session, Windows},
};
use evofa_eval::episode::Episode;
use faer::Mat;
use itertools::Itertools;

use self::{stm::SourceDomain, svm::Svm};

/// Adjacent windows are nearly identical, so a source session is subsampled evenly to about this many.
const SOURCE_WINDOWS: usize = 300;
const UNLABELLED_WINDOWS: usize = 60;
const MAX_VOTING_SOURCES: usize = 7;

/// A fitted IC, S-STM or MS-S-STM classifier.
pub struct OnlineBaseline {
    method: OnlineMethod,
    /// `centre` and `scale` standardise features by the sources' windows, to a squared norm of about 1.
    centre: Vec<f64>,
    scale: Vec<f64>,
    /// Empty for IC, one for S-STM, and one per subject for MS-S-STM.
    sources: Vec<SourceDomain>,
}

impl OnlineBaseline {
    /// Fits `method` on source sessions, which must have the target's features and class order.
    pub fn fit(method: OnlineMethod, sessions: &[Session]) -> Self {
        let subsampled = sessions.iter().map(|session| session.subsample(SOURCE_WINDOWS)).collect_vec();
        let rows =
            || subsampled.iter().flat_map(|session| session.windows.values.chunks(session.windows.feature_count()));
        let (width, count) = (sessions[0].windows.feature_count(), rows().count() as f64);
        let average = |f: &dyn Fn(usize, f64) -> f64| {
            (0..width).map(|j| rows().map(|row| f(j, row[j].into())).sum::<f64>() / count).collect_vec()
        };
        let centre = average(&|_, value| value);
        let variances = average(&|j, value| (value - centre[j]).powi(2));
        let to_scale = |variance: f64| if variance > 1e-20 { (variance * width as f64).sqrt().recip() } else { 0.0 };
        let scale = variances.into_iter().map(to_scale).collect();
        let mut baseline = Self { method, centre, scale, sources: Vec::new() };

        let groups = match method {
            OnlineMethod::SStm => vec![subsampled.iter().collect_vec()],
            OnlineMethod::MsSStm => subsampled.iter().map(|session| vec![session]).collect(),
            OnlineMethod::Ic => Vec::new(),
        };
        let fit_source = |group: Vec<&Session>| {
            let windows = group.into_iter().flat_map(|Session { trials, windows, .. }| {
                trials.iter().flat_map(|trial| trial.windows.iter().map(|&window| (windows.row(window), trial.class)))
            });
            let (rows, labels): (Vec<_>, Vec<_>) = windows.unzip();
            SourceDomain::fit(&baseline.standardise_rows(&rows), &labels, sessions[0].classes.len())
        };
        baseline.sources = groups.into_iter().map(fit_source).collect();
        baseline
    }

    fn standardise_rows(&self, rows: &[&[f32]]) -> Mat<f64> {
        Mat::from_fn(self.centre.len(), rows.len(), |j, i| (f64::from(rows[i][j]) - self.centre[j]) * self.scale[j])
    }

    /// Returns each query's predicted class. `calibration` lists the support windows of the episode's fold.
    pub fn predict(&self, windows: &Windows, calibration: &[usize], episode: &Episode) -> Result<Vec<usize>> {
        let gather =
            |indices: &[usize]| self.standardise_rows(&indices.iter().map(|&window| windows.row(window)).collect_vec());
        let (shots, labels, queries) = (gather(&episode.support), episode.support_labels(), gather(&episode.queries));
        if self.method == OnlineMethod::Ic {
            // Centred on the shots, or the regularised bias would have to absorb the subject's offset.
            let mean = &shots * faer::Col::<f64>::full(labels.len(), (labels.len() as f64).recip());
            let centre =
                |points: &Mat<f64>| Mat::from_fn(points.nrows(), points.ncols(), |j, i| points[(j, i)] - mean[j]);
            let decisions = Svm::fit(&centre(&shots), &labels, episode.shots.len()).predict(centre(&queries).as_ref());
            return Ok(decisions.into_iter().map(|(class, _)| class).collect());
        }
        let unlabelled =
            gather(&calibration.iter().copied().step_by(calibration.len().div_ceil(UNLABELLED_WINDOWS)).collect_vec());
        // A source's weight is its accuracy on the unmapped shots, smoothed so that no weight is zero.
        let compute_weight = |source: &SourceDomain| {
            let predictions = source.svm.predict(shots.as_ref());
            let correct_count = predictions.iter().zip(&labels).filter(|((class, _), label)| class == *label).count();
            (correct_count as f64 + 0.5) / labels.len() as f64
        };
        let mut votes = vec![vec![0.0; episode.shots.len()]; episode.queries.len()];
        let weighted = self.sources.iter().map(|source| (source, compute_weight(source)));
        for (source, weight) in weighted.sorted_by(|a, b| b.1.total_cmp(&a.1)).take(MAX_VOTING_SOURCES) {
            let classes = source.predict(&shots, &labels, &unlabelled, &queries)?;
            votes.iter_mut().zip(classes).for_each(|(votes, class)| votes[class] += weight);
        }
        Ok(votes.iter().filter_map(|votes| votes.iter().position_min_by(|a, b| b.total_cmp(a))).collect())
    }
}
