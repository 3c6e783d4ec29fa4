//! Formats results, labels and session assignments as CSV.

use evofa_core::{
    report::{
        Findings, Labelling, Score,
        csv_headers::{EXTRA_RESULT_COLUMNS, LABELS_HEADER, RESULTS_HEADER},
    },
    text::parse_decimal,
};
use itertools::{Itertools, chain, iproduct};

/// Splits a comma-separated header into column names.
pub fn split_header(columns: &str) -> Vec<String> {
    columns.split(',').map(String::from).collect()
}

/// Formats the results with one row per score.
pub fn format_results<'a>(all_findings: impl Iterator<Item = &'a Findings>) -> String {
    format_named_results(all_findings.map(|findings| (findings.name.clone(), findings)))
}

/// Like [`format_results`], with each result's name replaced by the one paired with it.
pub(crate) fn format_named_results<'a>(results: impl Iterator<Item = (String, &'a Findings)>) -> String {
    let mut rows = vec![[split_header(RESULTS_HEADER), split_header(EXTRA_RESULT_COLUMNS)].concat()];
    let results = results.collect_vec();
    let has_unit = results.iter().flat_map(|(_, findings)| &findings.panels).any(|panel| !panel.unit.is_window());
    rows[0].extend(has_unit.then(|| "unit".into()));
    for (name, findings) in results {
        for (panel, curve) in iproduct!(&findings.panels, &findings.curves) {
            let detail = escape_formula(curve.detail.as_deref().unwrap_or_default());
            for score in findings.iter_scores(panel.split, curve.method) {
                let &Score { method, split, shots, accuracy, low, high, chance, sd, macro_f1, .. } = score;
                let keys: [&dyn ToString; _] = [&escape_formula(&name), &method, &detail, &split, &panel.claim, &shots];
                let numbers = [Some(accuracy), low, high, Some(chance), sd, Some(macro_f1)];
                let numbers = numbers.map(|number| number.map(format_decimal).unwrap_or_default());
                let void_reason = findings.find_void_reason(method, shots).unwrap_or_default();
                let extra_cells = [void_reason.into(), findings.skipped_count.to_string()];
                rows.push(
                    chain!(
                        keys.map(ToString::to_string),
                        numbers,
                        extra_cells,
                        has_unit.then(|| panel.unit.to_string())
                    )
                    .collect(),
                );
            }
        }
    }
    format_csv(rows)
}

/// Formats the labels with one row per window.
pub fn format_labels(labelling: &Labelling) -> String {
    let class_columns = labelling.classes.iter().map(|class| format!("p_{class}"));
    let header = chain!(split_header(LABELS_HEADER), class_columns, ["in_calibration".into()]).collect();
    let rows = labelling.windows.iter().map(|window| {
        let cells = [window.window.to_string(), window.start.to_string(), escape_formula(&window.label)];
        chain!(cells, window.probabilities.iter().copied().map(format_decimal), [window.in_calibration.to_string()])
            .collect()
    });
    format_csv(chain([header], rows))
}

fn format_decimal(number: f64) -> String {
    format!("{number:.6}")
}

/// Formats rows as CSV. The `csv` crate's writer links the float parser, adding 14 KB to the WebAssembly binary.
pub fn format_csv(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let quote = |cell: &String| match cell.contains([',', '"', '\n', '\r']) {
        true => format!("\"{}\"", cell.replace('"', "\"\"")),
        false => cell.clone(),
    };
    rows.into_iter().map(|row| row.iter().map(quote).join(",") + "\n").collect()
}

/// Escapes text that a spreadsheet would evaluate as a formula.
pub fn escape_formula(text: &str) -> String {
    let is_formula = (text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']))
        && (text != text.trim() || parse_decimal(text).is_none());
    if is_formula { format!("'{text}") } else { text.to_owned() }
}
