//! Generates a paragraph for a paper's methods section, with its references.

mod analysis;
mod classifiers;
mod data;
mod design;
mod phrases;
mod statistics;

use std::collections::BTreeSet;

pub use analysis::Analysis;

use crate::citations::Citation;

/// A methods paragraph and the references that it cites.
#[derive(Default)]
pub struct MethodsText {
    pub sentences: Vec<String>,
    pub citations: BTreeSet<Citation>,
}

impl MethodsText {
    /// Generates the paragraph for `analysis`.
    pub fn new(analysis: &Analysis) -> Self {
        let mut text = Self::default();
        text.describe_data(analysis);
        text.describe_design(analysis);
        text.describe_classifiers(analysis);
        text.describe_statistics(analysis);
        text
    }

    fn add_sentence(&mut self, sentence: String) {
        if !self.sentences.contains(&sentence) {
            self.sentences.push(sentence);
        }
    }

    fn add_citation(&mut self, citation: Citation) -> String {
        self.citations.insert(citation);
        format!("({}, {})", citation.authors, citation.year)
    }
}
