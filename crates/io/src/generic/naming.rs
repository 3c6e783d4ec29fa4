//! Names of channels and bands, and heuristics that the generic readers share.

use evofa_core::{
    diagnostic::Diagnostics,
    session::{Band, Scale, UNNAMED_BAND, UnvalidatedFeatures},
    text::generate_names,
};
use itertools::Itertools;

use crate::datasets::{seed, split_names};

/// Conventional names of the label variable, separated by spaces.
pub const LABEL_NAMES: &str = "label labels y class";

/// Formats the question about the labels, for when the column or variable `name` has only one value.
pub fn format_constant_labels(name: &str, noun: &str) -> String {
    format!("`{name}` gives only one class, and two are needed, so it is not known which {noun} holds the labels")
}

/// Infers the channels and bands of flat features from `channels` or the feature count, or else keeps `column_names`.
pub fn infer_feature_layout(features: &mut UnvalidatedFeatures, column_names: Vec<String>, channels: Vec<String>) {
    let count = column_names.len();
    if !channels.is_empty() && count > channels.len() && count.is_multiple_of(channels.len()) {
        features.bands = generate_band_names(count / channels.len(), &mut features.diagnostics);
        (features.channels, features.is_flat) = (channels, true);
    } else if count == 310 {
        features.diagnostics.add_note("The 310 features are taken as SEED's 62 channels in five bands.");
        (features.channels, features.bands, features.is_flat) =
            (split_names(seed::CHANNELS), Band::list_standard_names(), true);
    } else {
        features.diagnostics.add_note(format!(
            "Each row is taken as a window of {count} features, whose channels and bands are not known. If the rows \
             are raw samples, give their rate."
        ));
        (features.channels, features.bands, features.scale) =
            (column_names, vec![UNNAMED_BAND.into()], Some(Scale::Other));
    }
}

/// Returns names for `count` unnamed bands.
pub fn generate_band_names(count: usize, diagnostics: &mut Diagnostics) -> Vec<String> {
    if count != Band::list_standard().len() {
        return generate_names("band", count);
    }
    diagnostics.add_note("The five bands have no names, so they are taken as delta to gamma.");
    Band::list_standard_names()
}

/// Returns whether `values` group the windows more finely than `labels` do, as trial IDs would.
pub fn could_be_trials(values: &[String], labels: &[String]) -> bool {
    let group_count = values.iter().unique().count();
    group_count > labels.iter().unique().count()
        && 2 * group_count <= values.len()
        && values.iter().zip(labels).unique().count() == group_count
}
