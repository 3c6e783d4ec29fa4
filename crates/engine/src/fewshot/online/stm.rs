//! Style transfer mapping (Li et al., 2019): an affine map from a new subject's windows to a source's class centres,
//! where the source's classifier applies. It uses the shots, the unlabelled calibration windows and the source data.

use evofa_core::Result;
use faer::{Mat, MatRef};
use itertools::Itertools;

use super::svm::Svm;
use crate::linalg;

const CENTRES_PER_CLASS: usize = 15;
const K_MEANS_ITERATIONS: usize = 8;
/// The weight of a confidently pseudo-labelled calibration window. A shot has weight 1.
const CONFIDENT_WEIGHT: f64 = 0.5;

/// A classifier and cluster centres for one subject, or for several pooled. Matrices have one column per window.
pub struct SourceDomain {
    pub svm: Svm,
    /// For each class, `[features, centres]`.
    centres: Vec<Mat<f64>>,
}

/// The map x ↦ Ax + b that minimises Σ f·‖As + b − t‖² + β‖A − I‖² + γ‖b‖². It is solved in its dual form, whose size
/// is the number of windows s and not of features.
pub struct StyleMap {
    anchors: Mat<f64>,
    /// `[features, anchors]`
    coefficients: Mat<f64>,
    beta: f64,
    gamma: f64,
}

impl StyleMap {
    /// Fits the map from the columns of `inputs` to those of `targets`, with one weight per column.
    pub fn fit(inputs: Mat<f64>, targets: &Mat<f64>, weights: &[f64]) -> Result<Self> {
        let diagonal =
            |j: usize| weights.iter().enumerate().map(|(i, f)| f * inputs[(j, i)] * targets[(j, i)]).sum::<f64>().abs();
        let beta = (0.2 * (0..inputs.nrows()).map(diagonal).sum::<f64>() / inputs.nrows() as f64).max(1e-9);
        let mut map =
            Self { coefficients: targets - &inputs, anchors: inputs, beta, gamma: 2.0 * weights.iter().sum::<f64>() };
        let mut system = map.compute_kernel(map.anchors.as_ref());
        weights.iter().enumerate().for_each(|(i, weight)| system[(i, i)] += weight.recip());
        let whitener = linalg::compute_whitener(system.as_ref())?;
        map.coefficients = map.coefficients * &whitener * whitener.transpose();
        Ok(map)
    }

    /// Maps each column of `points`.
    pub fn apply(&self, points: MatRef<f64>) -> Mat<f64> {
        points + &self.coefficients * self.compute_kernel(points)
    }

    fn compute_kernel(&self, points: MatRef<f64>) -> Mat<f64> {
        let products = self.anchors.transpose() * points;
        Mat::from_fn(products.nrows(), products.ncols(), |i, j| products[(i, j)] / self.beta + self.gamma.recip())
    }
}

impl SourceDomain {
    /// Fits the SVM and each class's k-means centres on the columns of `points`.
    pub fn fit(points: &Mat<f64>, labels: &[usize], class_count: usize) -> Self {
        let list_members = |class| labels.iter().positions(|&label| label == class).collect_vec();
        let fit_centres = |class| fit_k_means(&select_columns(points.as_ref(), &list_members(class)));
        Self { svm: Svm::fit(points, labels, class_count), centres: (0..class_count).map(fit_centres).collect() }
    }

    /// Returns each query's predicted class. It fits the map on the shots, pseudo-labels the more confident half of the
    /// unlabelled windows, and refits on both.
    pub fn predict(
        &self,
        shots: &Mat<f64>,
        labels: &[usize],
        unlabelled: &Mat<f64>,
        queries: &Mat<f64>,
    ) -> Result<Vec<usize>> {
        let mut weights = vec![1.0; labels.len()];
        let initial = StyleMap::fit(shots.clone(), &self.find_targets(shots, labels), &weights)?;
        let predictions = self.svm.predict(initial.apply(unlabelled.as_ref()).as_ref());
        let by_margin = (0..predictions.len()).sorted_by(|&a, &b| predictions[b].1.total_cmp(&predictions[a].1));
        let confident = by_margin.take(predictions.len() / 2).collect_vec();

        let points = faer::concat![[shots, select_columns(unlabelled.as_ref(), &confident)]];
        let labels = labels.iter().copied().chain(confident.iter().map(|&window| predictions[window].0)).collect_vec();
        weights.resize(labels.len(), CONFIDENT_WEIGHT);
        let refitted = StyleMap::fit(points.clone(), &self.find_targets(&points, &labels), &weights)?;
        Ok(self.svm.predict(refitted.apply(queries.as_ref()).as_ref()).into_iter().map(|(class, _)| class).collect())
    }

    /// Returns, for each window, the nearest centre of its class.
    fn find_targets(&self, points: &Mat<f64>, labels: &[usize]) -> Mat<f64> {
        let nearest = self.centres.iter().map(|centres| find_nearest(centres, points)).collect_vec();
        Mat::from_fn(points.nrows(), labels.len(), |j, i| self.centres[labels[i]][(j, nearest[labels[i]][i])])
    }
}

fn select_columns(points: MatRef<f64>, indices: &[usize]) -> Mat<f64> {
    Mat::from_fn(points.nrows(), indices.len(), |j, i| points[(j, indices[i])])
}

fn find_nearest(centres: &Mat<f64>, points: &Mat<f64>) -> Vec<usize> {
    let (products, norms) =
        (centres.transpose() * points, centres.col_iter().map(|c| c.squared_norm_l2()).collect_vec());
    let argmin = |products: faer::ColRef<f64>| {
        norms.iter().zip(products.iter()).map(|(n, p)| n - 2.0 * p).position_min_by(f64::total_cmp)
    };
    products.col_iter().filter_map(argmin).collect()
}

/// Returns k-means centres by Lloyd's algorithm, initialised with evenly spaced windows.
fn fit_k_means(points: &Mat<f64>) -> Mat<f64> {
    let count = CENTRES_PER_CLASS.min(points.ncols());
    let mut centres =
        select_columns(points.as_ref(), &(0..count).map(|centre| centre * points.ncols() / count).collect_vec());
    for _ in 0..K_MEANS_ITERATIONS {
        for (centre, members) in find_nearest(&centres, points).into_iter().zip(0..).into_group_map() {
            let mean = select_columns(points.as_ref(), &members)
                * faer::Col::<f64>::full(members.len(), (members.len() as f64).recip());
            centres.col_mut(centre).copy_from(mean);
        }
    }
    centres
}
