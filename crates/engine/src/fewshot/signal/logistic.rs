//! Logistic regression with scikit-learn's default penalty: C = 1, and none on the intercept.

use evofa_core::Result;
use evofa_eval::episode::expand_labels;
use faer::{ColRef, Mat, linalg::solvers::Solve};
use itertools::{Itertools, iproduct};

use crate::linalg;

const MAX_ITERATIONS: usize = 50;
/// Newton's method stops when it expects to lower the loss by less than this.
const TOLERANCE: f64 = 1e-8;
/// Adding a constant to all intercepts changes nothing, so they need a slight penalty to have a unique solution.
const INTERCEPT_PENALTY: f64 = 1e-6;

/// A fitted multinomial model.
pub struct LogisticRegression {
    /// `[features, classes]`
    weights: Mat<f64>,
    intercepts: Vec<f64>,
}

impl LogisticRegression {
    /// Fits `rows`, of which `shots[class]` consecutive ones belong to each class.
    pub fn fit(rows: &[Vec<f64>], shots: &[usize]) -> Result<Self> {
        // The weights lie in the span of the rows, which has far fewer dimensions than a tangent space.
        let features = Mat::from_fn(rows[0].len(), rows.len(), |feature, row| rows[row][feature]);
        let basis = linalg::find_spanned_directions(&features)?.1;
        let (rank, labels, class_count) = (basis.ncols(), expand_labels(shots), shots.len());
        let mut inputs = features.transpose() * &basis;
        inputs.resize_with(rows.len(), rank + 1, |_, _| 1.0);
        // scikit-learn gives two classes one weight vector, which is the difference between the two here.
        let penalty = if class_count == 2 { 2.0 } else { 1.0 };
        let penalties = (0..=rank).map(|index| if index < rank { penalty } else { INTERCEPT_PENALTY }).collect_vec();
        let compute_loss = |weights: &Mat<f64>| {
            let probabilities = compute_softmax(&inputs * weights);
            let penalised = linalg::scale_rows(weights.clone(), &penalties);
            let likelihood =
                labels.iter().enumerate().map(|(row, &label)| probabilities[(row, label)].ln()).sum::<f64>();
            (
                0.5 * linalg::compute_trace((weights.transpose() * &penalised).as_ref()) - likelihood,
                probabilities,
                penalised,
            )
        };
        let (mut weights, size) = (Mat::zeros(rank + 1, class_count), (rank + 1) * class_count);
        for _ in 0..MAX_ITERATIONS {
            let (loss, probabilities, penalised) = compute_loss(&weights);
            let errors = Mat::from_fn(rows.len(), class_count, |row, class| {
                probabilities[(row, class)] - f64::from(labels[row] == class)
            });
            let gradient = inputs.transpose() * errors + penalised;
            let gradient = Mat::from_fn(size, 1, |index, _| gradient[(index % (rank + 1), index / (rank + 1))]);
            let mut hessian = Mat::from_fn(size, size, |i, j| if i == j { penalties[i % (rank + 1)] } else { 0.0 });
            for (a, b) in iproduct!(0..class_count, 0..class_count).filter(|(a, b)| a >= b) {
                let curvatures =
                    probabilities.row_iter().map(|row| row[a] * (f64::from(a == b) - row[b])).collect_vec();
                let mut block = hessian.submatrix_mut(a * (rank + 1), b * (rank + 1), rank + 1, rank + 1);
                block += inputs.transpose() * linalg::scale_rows(inputs.clone(), &curvatures);
            }
            let step = linalg::factor_cholesky(hessian.as_ref())?.solve(&gradient);
            if (gradient.transpose() * &step)[(0, 0)] < TOLERANCE {
                break;
            }
            let step = Mat::from_fn(rank + 1, class_count, |index, class| step[(class * (rank + 1) + index, 0)]);
            let mut candidates = (0..30).map(|halvings| &weights - &step * 0.5_f64.powi(halvings));
            let Some(improved) = candidates.find(|candidate| compute_loss(candidate).0 < loss) else { break };
            weights = improved;
        }
        Ok(Self { intercepts: weights.row(rank).iter().copied().collect(), weights: basis * weights.subrows(0, rank) })
    }

    /// Returns each class's logit for `row`.
    pub fn compute_logits(&self, row: &[f64]) -> Vec<f64> {
        let products = self.weights.transpose() * ColRef::from_slice(row);
        products.iter().zip(&self.intercepts).map(|(product, intercept)| product + intercept).collect()
    }
}

fn compute_softmax(mut logits: Mat<f64>) -> Mat<f64> {
    for mut row in logits.row_iter_mut() {
        let max = row.as_ref().iter().copied().fold(f64::MIN, f64::max);
        row.as_mut().iter_mut().for_each(|logit| *logit = (*logit - max).exp());
        row *= row.as_ref().sum().recip();
    }
    logits
}
