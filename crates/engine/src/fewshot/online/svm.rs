//! A linear one-vs-rest support vector machine, with squared hinge loss and C = 1.
//! It is solved by dual coordinate descent (Hsieh et al., 2008), which needs no kernel matrix.

use evofa_core::random::{self, Purpose};
use faer::{Mat, MatRef};
use itertools::Itertools;
use rand::seq::SliceRandom;

const MAX_EPOCHS: usize = 200;
const TOLERANCE: f64 = 1e-3;

/// A linear one-vs-rest classifier.
pub struct Svm {
    /// `[classes, features]`
    weights: Mat<f64>,
    biases: Vec<f64>,
}

impl Svm {
    /// Fits one hyperplane per class on `points`, `[features, windows]`.
    pub fn fit(points: &Mat<f64>, labels: &[usize], class_count: usize) -> Self {
        let (class_weights, biases): (Vec<_>, _) =
            (0..class_count).map(|class| fit_hyperplane(points, labels, class)).unzip();
        Self { weights: Mat::from_fn(class_count, points.nrows(), |class, j| class_weights[class][j]), biases }
    }

    /// Returns the decision values.
    ///
    /// # Shapes
    /// - points: `[features, windows]`
    /// - output: `[classes, windows]`
    pub fn compute_scores(&self, points: MatRef<f64>) -> Mat<f64> {
        let products = &self.weights * points;
        Mat::from_fn(products.nrows(), products.ncols(), |class, window| products[(class, window)] + self.biases[class])
    }

    /// Returns each window's predicted class, and its margin over the second best.
    pub fn predict(&self, points: MatRef<f64>) -> Vec<(usize, f64)> {
        let find_best = |scores: faer::ColRef<f64>| {
            let ranked = scores.iter().enumerate().sorted_by(|a, b| b.1.total_cmp(a.1)).collect_vec();
            (ranked[0].0, ranked[0].1 - ranked[1].1)
        };
        self.compute_scores(points).col_iter().map(find_best).collect()
    }
}

fn fit_hyperplane(points: &Mat<f64>, labels: &[usize], class: usize) -> (faer::Col<f64>, f64) {
    let (mut weights, mut bias, mut duals) = (faer::Col::<f64>::zeros(points.nrows()), 0.0, vec![0.0; labels.len()]);
    // 1.5 is 1 for the bias's constant feature, plus 1/(2C) for the squared loss.
    let hessian_diagonal = points.col_iter().map(|point| point.squared_norm_l2() + 1.5).collect_vec();
    let (mut order, rng) =
        ((0..labels.len()).collect_vec(), &mut random::create_rng(0, Purpose::CoordinateDescent, [class, 0]));
    for _ in 0..MAX_EPOCHS {
        order.shuffle(rng);
        let mut max_gradient: f64 = 0.0;
        for &window in &order {
            let (point, sign) = (points.col(window), if labels[window] == class { 1.0 } else { -1.0 });
            let gradient = sign * (weights.transpose() * point + bias) - 1.0 + duals[window] / 2.0;
            let step = f64::max(-gradient / hessian_diagonal[window], -duals[window]);
            if step != 0.0 {
                duals[window] += step;
                faer::zip!(&mut weights, point).for_each(|faer::unzip!(weight, value)| *weight += sign * step * *value);
                bias += sign * step;
                max_gradient = max_gradient.max(step.abs() * hessian_diagonal[window]);
            }
        }
        if max_gradient < TOLERANCE {
            break;
        }
    }
    (weights, bias)
}
