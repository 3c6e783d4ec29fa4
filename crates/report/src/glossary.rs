//! The glossary shown in the web UI and the HTML report.

/// Returns the terms and their definitions, with those on the chart axes first. If `covers_trials` is false, they
/// assume that a shot is a window.
pub fn list_terms(covers_trials: bool) -> [(&'static str, &'static str); 10] {
    TERMS.map(|(term, definition)| match term {
        "Shot" if covers_trials => (term, "One labelled window of each class, or one whole trial if that is the unit."),
        "Balanced accuracy" if covers_trials => {
            (term, "The share of queries classified rightly, with every class counting alike.")
        }
        "Query" if covers_trials => {
            (term, "A window or trial that a method must classify. It never sees a query's label.")
        }
        _ => (term, definition),
    })
}

const TERMS: [(&str, &str); 10] = [
    ("Shot", "One labelled window of each class. With 5 shots, a method is told the class of 5 windows of each."),
    ("Window", "A short stretch of EEG, as a rule one second, as one number for each channel and band."),
    ("Balanced accuracy", "The share of windows classified rightly, with every class counting alike."),
    ("Trial", "One unbroken recording with one label, such as a film clip. Its windows are near copies of each other."),
    ("Query", "A window that a method must classify. It never sees a query's label."),
    ("Episode", "One random draw of shots and queries. Every method gets the same episodes."),
    ("Split", "The rule for where shots and queries come from. If they share a trial, scores are optimistic."),
    ("Calibration", "The part of the session that the shots are drawn from."),
    ("95% interval", "How far the score might move with other trials or people. More episodes do not narrow it."),
    ("EvoFA", "A step that adapts a trained network to the shots before it classifies the queries."),
];
