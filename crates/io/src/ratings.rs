//! Converts ratings to two classes at a threshold, which is always reported.

use evofa_core::{
    Error, Result, limits,
    question::{Choice, Question},
    session::{ReadOptions, UnvalidatedFeatures, paths::matches_keyword},
    text::format_list,
};
use itertools::Itertools;

use crate::{containers::table::parse_float, generic::naming::LABEL_NAMES};

/// Non-integer labels with more distinct values than this are ratings.
const MAX_FRACTIONAL_CLASSES: usize = 9;
/// Words that name a rating, and so cannot be a subject's name.
const RATING_WORDS: &str = "valence arousal dominance liking familiarity workload stress fatigue attention engagement \
    difficulty effort emotion pain rating ratings score scores";

/// A threshold that divides one rating into low and high.
pub struct RatingThreshold {
    pub rating: String,
    threshold: f64,
    pub choices: Vec<Choice>,
}

impl RatingThreshold {
    /// Returns the threshold for the rating that `options` selects, and that rating's index in `ratings`.
    pub fn from_options(ratings: &[&str], default_threshold: f64, options: &ReadOptions) -> Result<(Self, usize)> {
        let index = find_rating_index(ratings, options)?;
        let mut threshold = Self::new(ratings[index], options.threshold.unwrap_or(default_threshold));
        threshold.choices.insert(0, Choice::new("rating", ratings[index]).with_options(ratings));
        Ok((threshold, index))
    }

    fn new(rating: &str, threshold: f64) -> Self {
        Self { rating: rating.into(), threshold, choices: vec![Choice::new("threshold", threshold)] }
    }

    /// Returns the names of the low and high classes.
    pub fn class_names(&self) -> Vec<String> {
        ["low", "high"].map(|level| format!("{level} {}", self.rating)).into()
    }

    /// Returns the class name of `rating`, or an empty string for NaN.
    pub fn classify(&self, rating: f64) -> String {
        if rating.is_nan() { String::new() } else { self.class_names().swap_remove((rating > self.threshold).into()) }
    }

    /// Formats the note that reports the threshold.
    pub fn format_note(&self) -> String {
        format!("A rating of {} above {1} is high; exactly {1}, or less, is low.", self.rating, self.threshold)
    }
}

/// Returns the index in `ratings` of `--rating`, which defaults to the first.
pub fn find_rating_index(ratings: &[&str], options: &ReadOptions) -> Result<usize> {
    let Some(requested) = &options.rating else { return Ok(0) };
    let to_error = || Error::Invalid(format!("it has no rating \"{requested}\"; it has {}", format_list(ratings)));
    ratings.iter().position(|rating| rating.eq_ignore_ascii_case(requested)).ok_or_else(to_error)
}

/// Returns the name of the rating in `column` for class names and notes. Exports keep those, and a column or an array
/// can be named after its subject.
fn to_public_name(column: &str) -> String {
    let words = column.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).collect_vec();
    let is_rating = |word: &&str| matches_keyword(RATING_WORDS, word);
    let is_generic = |word: &&str| matches_keyword(LABEL_NAMES, word) || ["column", "data"].contains(word);
    // A longer number could be a date or a patient number.
    let has_short_numbers = column.chars().filter(char::is_ascii_digit).count() <= 2;
    match has_short_numbers && words.iter().all(|word| is_rating(word) || is_generic(word)) {
        true => column.into(),
        false => words.into_iter().find(is_rating).unwrap_or("rating").into(),
    }
}

/// Applies `--threshold` to the labels. Without it, records a question if the labels are ratings.
pub fn apply_threshold(features: &mut UnvalidatedFeatures, column: &str, options: &ReadOptions) -> Result<()> {
    let Some(labels) = &mut features.labels else { return Ok(()) };
    let values = labels.iter().dedup().filter(|label| !label.is_empty()).unique().map(|label| parse_float(label));
    match (values.collect::<Option<Vec<f64>>>(), options.threshold) {
        (Some(_), Some(threshold)) => {
            let rating = RatingThreshold::new(&to_public_name(column), threshold);
            labels.iter_mut().for_each(|label| *label = rating.classify(parse_float(label).unwrap_or(f64::NAN)));
            (features.classes, features.single_class_error) = (rating.class_names(), None);
            features.diagnostics.add_note(rating.format_note());
            features.choices.extend(rating.choices);
        }
        (None, Some(_)) => return Err(Error::Invalid(format!("`{column}` holds text, which no threshold can divide"))),
        (Some(values), None) => {
            let has_fractions = values.iter().any(|value| value.fract() != 0.0);
            if values.len() > if has_fractions { MAX_FRACTIONAL_CLASSES } else { limits::CLASSES.max as usize } {
                let (min, max) = values.iter().minmax().into_option().unwrap_or((&0.0, &0.0));
                let count = values.len();
                let text = format!(
                    "`{column}` has {count} values from {min} to {max}, so they are ratings and not classes. Give the \
                     threshold above which a rating is high"
                );
                features.label_error = Some(Question::new("threshold", text).into());
            }
        }
        (None, None) => {}
    }
    Ok(())
}
