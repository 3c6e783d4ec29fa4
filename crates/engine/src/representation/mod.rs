//! Features that are derived from the windows' spectra through spatial filters (docs/representations.md). The filters
//! are fitted on a fold's support without its labels.

mod bands;
mod combined;
mod covariance;
mod sources;
mod spectrum;

pub use bands::{compute_scatter, gather_coefficients};
pub use combined::{CombinedFeatures, CombinedMap, Direction};
use evofa_core::{
    Error, Result,
    method::{Method, MethodKind, Representation},
    session::{Spectra, Windows},
};

use self::{bands::BandCovariances, covariance::TangentMap, sources::SourceMap, spectrum::SpectrumMap};

/// A fitted map from windows to features. A window's features depend on no other window.
pub trait FeatureMap {
    /// Returns the features of the window `indices`, in that order.
    fn map_windows(&self, windows: &Windows, indices: &[usize]) -> Result<Windows>;

    /// Returns features with the same rows as `windows`, including appended means. Only the rows made of the window
    /// `indices`, which must be in ascending order, are valid.
    fn map_rows(&self, windows: &Windows, indices: &[usize]) -> Result<Windows> {
        let (spectra, features) = (get_spectra(windows)?, self.map_windows(windows, indices)?);
        let width = features.feature_count();
        let mut values = vec![0.0; spectra.starts.len() * width];
        for (&window, row) in indices.iter().zip(features.values.chunks(width)) {
            values[window * width..][..width].copy_from_slice(row);
        }
        Ok(Windows { values: values.into(), ..features }.append_means(&spectra.groups))
    }
}

/// Returns the spectra of `windows`, or an error if there are none.
pub fn get_spectra(windows: &Windows) -> Result<&Spectra> {
    let to_error =
        || Error::Invalid("raw signals are needed, and a feature file or `--representation entropy` has none".into());
    windows.spectra.as_ref().ok_or_else(to_error)
}

/// Returns the representation that `method` uses on `windows`. It is `Auto` only if the method combines them.
pub fn select_representation(method: Method, windows: &Windows) -> Representation {
    match windows.spectra.as_ref().map(|spectra| spectra.representation) {
        Some(Representation::Auto) if method == Method::Calibrated => Representation::Auto,
        Some(single) if single.is_single_spatial() && matches!(method.kind(), MethodKind::Direct(_)) => single,
        _ => Representation::Entropy,
    }
}

/// Returns sentences, after a space, to add to the description of a method's inputs. Band entropy needs none.
pub fn describe_representation(representation: Representation, has_frequencies: bool) -> String {
    match representation {
        Representation::Entropy => String::new(),
        Representation::Auto if has_frequencies => {
            describe_representation(representation, false) + " It also uses the frequencies that the class names state."
        }
        Representation::Auto => {
            " The shots weight band entropy, covariances, source power and narrow-band spectra.".into()
        }
        single => format!(" The representation is `{single}`."),
    }
}

/// Fails unless `spectra` has the frequencies that `representation` needs.
pub fn check_frequencies(representation: Representation, spectra: &Spectra) -> Result<()> {
    let requirement = match representation {
        Representation::Sources if sources::list_bins(spectra).is_empty() => "a band between 8 and 31 Hz",
        Representation::Spectrum if spectrum::list_cells(spectra).is_empty() => "a band of five frequency bins or more",
        _ => return Ok(()),
    };
    Err(Error::Invalid(format!("the representation `{representation}` needs {requirement}")))
}

/// Fits one spatial `representation` on `runs`, each a list of consecutive window indices.
pub fn fit_map(representation: Representation, windows: &Windows, runs: &[Vec<usize>]) -> Result<Box<dyn FeatureMap>> {
    let spectra = get_spectra(windows)?;
    check_frequencies(representation, spectra)?;
    let covariances = BandCovariances::new(spectra, runs);
    Ok(match representation {
        Representation::Covariance => Box::new(TangentMap::fit(&covariances)?),
        Representation::Sources => Box::new(SourceMap::fit(&covariances)?),
        Representation::Spectrum => Box::new(SpectrumMap::fit(&covariances)?),
        Representation::Auto | Representation::Entropy => unreachable!("`{representation}` has no single map"),
    })
}
