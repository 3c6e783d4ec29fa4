//! Canonical correlation analysis for SSVEP (Lin et al., 2006), computed on the windows' Fourier coefficients.

use std::{
    cell::RefCell,
    collections::{HashMap, hash_map::Entry},
    f64::consts::TAU,
};

use burn::tensor::Tensor;
use evofa_core::{
    Error, Result, require,
    session::{Session, Spectra, Windows},
};
use faer::{Mat, c64};
use itertools::Itertools;

use super::score_episodes;
use crate::{
    fewshot::{
        Classifier,
        batch::Batch,
        frequencies::{HARMONICS, parse_frequency},
    },
    linalg,
    representation::{gather_coefficients, get_spectra},
};

/// Scores a query by its largest canonical correlation with sinusoids at each class's frequency.
pub struct Cca {
    /// For each class, its harmonics that lie within the bands.
    references: Vec<Vec<Reference>>,
    /// A query's logits do not depend on its episode.
    cache: RefCell<HashMap<usize, Vec<f64>>>,
}

/// A sinusoid's frequency in Hz, and the coefficients of its cosine and sine in a window that starts at time 0.
struct Reference {
    hertz: f64,
    coefficients: Vec<[c64; 2]>,
}

/// Fails unless each class's name states a frequency that `spectra` contains.
pub fn check_class_names(session: &Session, spectra: &Spectra) -> Result<()> {
    for (class, name) in session.classes.iter().enumerate() {
        let (hertz, name) = (parse_frequency(name), session.quote_class(class));
        let text = format!("the name of {name} states no frequency, such as 13 Hz; --merge-classes renames it");
        let hertz = hertz.ok_or(Error::Invalid(text))?;
        require!(spectra.contains_frequency(hertz), "{hertz} Hz lies outside --bands or --band-pass");
    }
    Ok(())
}

impl Cca {
    /// Creates the references for the classes' `frequencies` in Hz.
    pub fn new(spectra: &Spectra, frequencies: &[f64]) -> Self {
        let create_references = |hertz: &f64| {
            let harmonics = HARMONICS.iter().map(|multiple| hertz * multiple);
            harmonics
                .filter(|&hertz| spectra.contains_frequency(hertz))
                .map(|hertz| Reference::new(spectra, hertz))
                .collect()
        };
        Self { references: frequencies.iter().map(create_references).collect(), cache: RefCell::default() }
    }

    fn score_row(&self, spectra: &Spectra, row: usize) -> Result<Vec<f64>> {
        let windows = spectra.list_windows(row);
        let weighted = windows.iter().map(|&window| (window, 1.0)).collect_vec();
        let signals = gather_coefficients(spectra, &weighted, &(0..spectra.frequencies.len()));
        let (signals, width) = (signals.as_ref(), 2 * spectra.frequencies.len());
        let signals =
            orthonormalise(Mat::from_fn(signals.ncols(), signals.nrows(), |i, j| f64::from(signals[(j, i)])))?;
        let score_class = |harmonics: &Vec<Reference>| {
            let get_entry = |sample: usize, column: usize| {
                let Reference { hertz, coefficients } = &harmonics[column / 2];
                // The phase continues from window to window, so that a whole trial adds up coherently.
                let seconds = spectra.starts[windows[sample / width]] - spectra.starts[windows[0]];
                let phase = TAU * (hertz * seconds - 0.25 * (column % 2) as f64);
                let [cosine, sine] = coefficients[sample % width / 2];
                let coefficient = cosine * phase.cos() - sine * phase.sin();
                if sample.is_multiple_of(2) { coefficient.re } else { coefficient.im }
            };
            let references = orthonormalise(Mat::from_fn(signals.nrows(), 2 * harmonics.len(), get_entry))?;
            let products = linalg::compute_scatter((signals.transpose() * references).as_ref());
            Ok(linalg::compute_eigen(products.as_ref())?.0[0].sqrt())
        };
        self.references.iter().map(score_class).collect()
    }
}

impl Reference {
    fn new(spectra: &Spectra, hertz: f64) -> Self {
        let max_cycles = spectra.frequencies.last().unwrap_or(&0.0).max(hertz) * spectra.seconds;
        let sample_count = 8 * max_cycles.ceil() as usize;
        let transform = |bin_hertz: &f64| {
            (0..sample_count).fold([c64::ZERO; 2], |[cosine, sine], sample| {
                let position = sample as f64 / sample_count as f64;
                let radians_per_hertz = TAU * position * spectra.seconds;
                let kernel = c64::from_polar(Spectra::compute_taper(position), -radians_per_hertz * bin_hertz);
                let phase = radians_per_hertz * hertz;
                [cosine + kernel * phase.cos(), sine + kernel * phase.sin()]
            })
        };
        Self { hertz, coefficients: spectra.frequencies.iter().map(transform).collect() }
    }
}

/// Returns an orthonormal basis of the columns' span.
fn orthonormalise(columns: Mat<f64>) -> Result<Mat<f64>> {
    Ok(&columns * linalg::compute_reduced_whitener(&linalg::compute_scatter(columns.as_ref()))?)
}

impl Classifier for Cca {
    fn compute_logits(&self, batch: Batch, _: &Windows, queries: &Windows) -> Result<Tensor<3>> {
        let (spectra, mut cache) = (get_spectra(queries)?, self.cache.borrow_mut());
        let mut find_logits = |&row: &usize| {
            Ok(match cache.entry(row) {
                Entry::Occupied(entry) => entry.get().clone(),
                Entry::Vacant(entry) => entry.insert(self.score_row(spectra, row)?).clone(),
            })
        };
        score_episodes(batch, &mut |_, rows| rows.iter().map(&mut find_logits).collect())
    }
}
