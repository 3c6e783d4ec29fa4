//! Tests of the figure and export options that only the web UI uses. tests/files/test_figures.py has the others.

use evofa_core::{
    report::{Findings, Report, StoredReport},
    settings::{FigureSettings, TrainStep},
};
use evofa_report::{
    Comparison, ExportOptions, FigureOptions, chart, exports::Exportable, scalp, study::render_study_figures, timeline,
    training_progress,
};
use itertools::Itertools;

fn load_stored(name: &str) -> StoredReport {
    let path = format!("{}/../../tests/fixtures/stored/{name}", env!("CARGO_MANIFEST_DIR"));
    let document: serde_json::Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    StoredReport::parse(|| &document).unwrap().unwrap()
}

fn load_report() -> Report {
    let StoredReport::Report(report) = load_stored("0.2.0/report.json") else { panic!("expected a report") };
    *report
}

/// Returns the lines of text in `svg`, joined with spaces.
fn extract_text(svg: &str) -> String {
    svg.split("<text").skip(1).map(|element| element.split(['>', '<']).nth(1).unwrap().trim()).join(" ")
}

#[test]
fn selected_result_has_the_tables_and_the_title() {
    let (report, figure) = (load_report(), FigureSettings { title: Some("Pilot".into()), ..Default::default() });
    let files = report.export_files(&ExportOptions { keeps_names: true, figure, selected_index: Some(2) });
    let titled = files.iter().filter(|(_, content)| content.contains("Pilot")).map(|(name, _)| name);
    assert_eq!(titled.collect_vec(), ["report.html", "accuracy-2.svg"]);
    let (_, latex) = files.iter().find(|(name, _)| name == "tables.tex").unwrap();
    let is_included = report.findings().map(|findings| latex.contains(&findings.name));
    assert_eq!(is_included.collect_vec(), [false, false, true, false]);
}

#[test]
fn narrow_figures_have_one_column_and_the_same_caption() {
    let (report, options) = (load_report(), FigureOptions { is_narrow: true, ..Default::default() });
    let StoredReport::Study(study) = load_stored("0.1.0/study.json") else { panic!("expected a study") };
    let StoredReport::Labels(labels) = load_stored("0.1.0/labels.json") else { panic!("expected labels") };
    let mut comparison = Comparison::default();
    comparison.add_results(&report, 0..3).unwrap();
    let steps = [TrainStep { episode: 1, loss: 1.3, validation_accuracy: Some(0.5) }];
    let mut figures = vec![
        chart::render_svg(&report, 0, &options),
        comparison.render_svg(&options),
        timeline::render_narrow_svg(&labels),
        training_progress::render_narrow_svg(&steps, 1500),
    ];
    figures.extend(render_study_figures(&study, &options).into_iter().map(|(_, svg)| svg));
    for svg in &figures {
        assert!(svg.contains("viewBox=\"0 0 360 "));
        let mut coordinates = svg.split(" x=\"").skip(1).map(|rest| rest.split('"').next().unwrap());
        assert!(coordinates.all(|x| x.parse::<f64>().unwrap() < 360.0));
    }
    let extract_caption = |svg: &str| extract_text(svg).split_once("Points:").unwrap().1.to_owned();
    assert_eq!(extract_caption(&figures[0]), extract_caption(&chart::render_svg(&report, 0, &Default::default())));
    assert!(extract_text(&figures[3]).contains("0.0 0.2 0.4 0.6 0.8 1.0 1.2 1.4 0 500 1000 1500"));
}

#[test]
fn partial_report_is_rendered() {
    let session = Findings { results: Vec::new(), tests: Vec::new(), ..load_report().sessions.remove(0) };
    let report = Report { sessions: vec![session, Findings::default()], ..Report::default() };
    let figures = [0, 1, 2].map(|index| chart::render_svg(&report, index, &FigureOptions::default()));
    assert!(figures[0].contains("class=\"chance\"") && !figures[0].contains("episodes"));
    assert!(!figures[0].contains("NaN") && figures[1..] == ["", ""]);
}

#[test]
fn earlier_mean_has_no_subject_points_unless_they_reproduce_it() {
    let mut report = load_report();
    assert_eq!(std::mem::take(&mut report.summary.as_mut().unwrap().subject_sessions), [[0], [1], [2]]);
    report.sessions.pop();
    let document = serde_json::json!(report);
    let Ok(Some(StoredReport::Report(report))) = StoredReport::parse(|| &document) else { panic!("expected a report") };
    assert!(!chart::render_svg(&report, 0, &FigureOptions::default()).contains("class=\"subject\""));
}

#[test]
fn scalp_maps_have_whole_class_names() {
    let mut inspection = load_report().sessions.remove(0).read.unwrap();
    inspection.classes =
        ["left", "right"].map(|side| format!("imagined movement of the hand and the foot on the {side}")).into();
    inspection.class_means = vec![vec![0.0], vec![1.0]];
    let text = extract_text(&scalp::render_svg(&inspection).unwrap());
    assert!(inspection.classes.iter().all(|name| text.contains(name)), "{text}");
}

#[test]
fn renamed_entry_is_still_a_duplicate() {
    let (report, mut comparison) = (load_report(), Comparison::default());
    comparison.add_results(&report, [1]).unwrap();
    comparison.0[0].label = Some("Pilot".into());
    comparison.add_results(&report, [1]).unwrap();
    assert_eq!(comparison.0.iter().map(|entry| comparison.describe_entry(entry)).collect_vec(), ["Pilot"]);
}

#[test]
fn long_lists_and_switches_are_described_in_words() {
    let (mut report, mut comparison) = (load_report(), Comparison::default());
    let flags =
        [("labels", "a,b,".repeat(28) + "a"), ("labels", "a,b,".repeat(28) + "b"), ("drop-missing", "true".into())];
    for (name, value) in flags {
        report.reading = [(name.to_owned(), value)].into();
        comparison.add_results(&report, [0]).unwrap();
    }
    let labels = comparison.0.iter().map(|entry| comparison.describe_entry(entry).replace("Mean of 3 people; ", ""));
    let expected = ["Each file's class: custom list 1", "Each file's class: custom list 2", "Leave out missing values"];
    assert_eq!(labels.collect_vec(), expected);
}

#[test]
fn methods_paragraph_omits_revisions_that_the_report_does_not_record() {
    let files = load_report().export_files(&ExportOptions::default());
    let (_, html) = files.iter().find(|(name, _)| name == "report.html").unwrap();
    assert!(html.contains("<h2>Methods</h2>") && !html.contains("revision"));
}
