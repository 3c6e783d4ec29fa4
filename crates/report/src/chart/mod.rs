//! Renders accuracy against shot count as SVG, with one panel per split.

mod caption;
mod plot;
mod result;

pub(crate) use caption::describe_result;
use evofa_core::{
    method::Method,
    report::{Curve, Panel, Report, Score},
    session::paths::SAMPLE_NAME,
    sorting::CompactSort,
};
use itertools::{Itertools, chain};
use plot::PlotArea;
pub(crate) use result::ResultView;

use crate::{
    FigureOptions,
    axis::Axis,
    canvas::{Canvas, PADDING, TextStyle},
    drawing::draw_line,
};

const MARGIN: f64 = 60.0;
const GUTTER: f64 = 20.0;
const PLOT_HEIGHT: f64 = 280.0;
/// Keeps the marks off the ends of a fitted axis, and its range above 0. In percentage points.
const AXIS_PADDING: f64 = 0.2;

/// Returns the method's Okabe-Ito colour and a dash pattern that distinguishes it in greyscale.
pub(crate) fn get_line_style(method: Method) -> (&'static str, &'static str) {
    match method {
        Method::Calibrated => ("#009e73", "none"),
        Method::Lda => ("#cc79a7", "10 3 2 3"),
        Method::NearestMean => ("#7d8794", "none"),
        Method::Protonet => ("#0072b2", "none"),
        Method::ProtonetEvofa => ("#d55e00", "6 4"),
        Method::ProtonetEvofaU => ("#d55e00", "1.5 3"),
        Method::Matchingnet => ("#56b4e9", "none"),
        Method::MatchingnetEvofa => ("#56b4e9", "6 4"),
        Method::MatchingnetEvofaU => ("#56b4e9", "1.5 3"),
        Method::Relationnet => ("#e69f00", "none"),
        Method::RelationnetEvofa => ("#e69f00", "6 4"),
        Method::RelationnetEvofaU => ("#e69f00", "1.5 3"),
        Method::CspLda => ("#8a63d2", "none"),
        Method::Mdm => ("#8c6d46", "none"),
        Method::TangentLr => ("#8a63d2", "6 4"),
        Method::Cca => ("#8c6d46", "6 4"),
        Method::Dbn | Method::Ic => ("#8c6d46", "2 3"),
        Method::Gcn | Method::SStm => ("#8a63d2", "2 3"),
        Method::Dgcnn | Method::MsSStm => ("#8a63d2", "10 3 2 3"),
        Method::G2g => ("#8c6d46", "10 3 2 3"),
    }
}

/// One panel of a figure.
pub(crate) struct PanelView<'a> {
    pub result: &'a ResultView<'a>,
    pub panel: &'a Panel,
    pub heading: String,
    pub subheading: String,
}

impl PanelView<'_> {
    fn list_scores(&self) -> Vec<&Score> {
        self.result.findings.results.iter().filter(|score| score.split == self.panel.split).collect()
    }

    /// Returns every accuracy that the panel marks: the scores, their bounds and their subjects' values.
    fn list_values(&self) -> Vec<f64> {
        let mut values = Vec::new();
        for score in self.list_scores() {
            values.extend([Some(score.accuracy), score.low, score.high].into_iter().flatten());
            values.extend(self.result.list_subject_accuracies(score).iter().map(|(_, accuracy)| accuracy));
        }
        values
    }
}

/// Renders the result at `index` in [`Report::findings`], which may be partial. Returns "" if there is none.
pub fn render_svg(report: &Report, index: usize, options: &FigureOptions) -> String {
    let Some(findings) = report.findings().nth(index).filter(|findings| !findings.panels.is_empty()) else {
        return String::new();
    };
    // A title replaces a session's name, but simulated data must not be mistaken for a recording.
    let shows_name = findings.read.is_some() && (options.settings.title.is_none() || findings.name == SAMPLE_NAME);
    let introduction = if shows_name { format!("{}. ", findings.name) } else { String::new() };
    render_result(&ResultView::new(report, findings), &introduction, options)
}

/// Renders one panel for each split of `result`. Its description in the caption starts with `introduction`.
pub(crate) fn render_result(result: &ResultView, introduction: &str, options: &FigureOptions) -> String {
    let views = result.findings.panels.iter().map(|panel| PanelView {
        result,
        panel,
        heading: panel.title().into(),
        subheading: panel.subtitle().into(),
    });
    let (name, description) = (&result.findings.name, introduction.to_owned() + &describe_result(result));
    let name = format!("Accuracy against shots: {name}");
    render_panels(&name, &views.collect_vec(), &result.list_legend_curves(), &[description], options)
}

/// Returns the accuracy axis in percent: the range in `options` if that is valid, or else one that fits every mark.
fn select_axis(views: &[PanelView], options: &FigureOptions) -> Axis {
    if let ([low, high], Ok(())) = (&options.settings.axis_range[..], options.settings.validate()) {
        return Axis::new(*low, *high, 0.0);
    }
    let values = views.iter().flat_map(|view| chain(view.list_values(), [view.result.findings.chance_level()]));
    let (min, max) = values.fold((1.0, 0.0), |(min, max), value| (value.min(min), value.max(max)));
    Axis::new((100.0 * min - AXIS_PADDING).max(0.0), (100.0 * max + AXIS_PADDING).min(100.0), 1.0).round_ends()
}

/// Renders the panels with shared axis ranges, then `legend` and a caption that ends with `descriptions`.
pub(crate) fn render_panels(
    name: &str,
    views: &[PanelView],
    legend: &[Curve],
    descriptions: &[String],
    options: &FigureOptions,
) -> String {
    let (mut canvas, title) = (Canvas::new(options.get_width()), options.settings.title.as_deref());
    let text_left = if options.is_narrow { PADDING } else { MARGIN };
    if let Some(title) = title {
        canvas.write_text(title, TextStyle::Title, text_left);
        canvas.y += 8.0;
    }
    let column_count = if options.is_narrow { 1 } else { views.len().clamp(1, 2) };
    let panel_width = (canvas.width - MARGIN - PADDING + GUTTER) / column_count as f64 - GUTTER;
    let get_offset = |column: usize| column as f64 * (panel_width + GUTTER);
    let axis = select_axis(views, options);
    let shots =
        views.iter().flat_map(|view| &view.result.findings.shots).copied().sorted_compact().dedup().collect_vec();
    for row in views.chunks(column_count) {
        // Writes each panel's texts side by side, and advances to below the tallest.
        let write_texts = |canvas: &mut Canvas, list_texts: fn(&PanelView) -> Vec<(String, TextStyle)>| {
            let (top, mut bottom) = (canvas.y, canvas.y);
            for (column, view) in row.iter().enumerate() {
                canvas.y = top;
                let (left, width) = (text_left + get_offset(column), panel_width + MARGIN - text_left);
                for (text, style) in list_texts(view) {
                    canvas.write_anchored(&text, style, left, width, "start");
                }
                bottom = bottom.max(canvas.y);
            }
            canvas.y = bottom + 12.0;
        };
        write_texts(&mut canvas, |view| {
            vec![(view.heading.clone(), TextStyle::Heading), (view.subheading.clone(), TextStyle::Note)]
        });
        let (top, bottom) = (canvas.y, canvas.y + PLOT_HEIGHT);
        for (column, view) in row.iter().enumerate() {
            let left = MARGIN + get_offset(column);
            let plot = PlotArea { view, shots: &shots, axis, left, right: left + panel_width, top, bottom };
            plot.draw_panel(&mut canvas, column == 0);
        }
        canvas.y = bottom + 48.0;
        write_texts(&mut canvas, |PanelView { result, panel, .. }| {
            let footnotes = result.findings.list_footnotes().into_iter().map(|text| (text, TextStyle::Warning));
            chain([(panel.describe_intervals(result.findings), TextStyle::Note)], footnotes).collect()
        });
    }
    write_legend(&mut canvas, legend, text_left);
    canvas.y += 8.0;
    for paragraph in chain([&caption::describe_marks(views, &axis)], descriptions) {
        canvas.write_text(paragraph, TextStyle::Note, text_left);
        canvas.y += 3.0;
    }
    canvas.into_svg(title.unwrap_or(name))
}

/// Writes each curve's line style, title and detail. The detail goes below the title if there is no room beside it.
pub(crate) fn write_legend(canvas: &mut Canvas, curves: &[Curve], left: f64) {
    let (title_left, detail_left) = (left + 36.0, left + 215.0);
    for curve in curves {
        let ((colour, dashes), top) = (get_line_style(curve.method), canvas.y);
        let swatch = draw_line(left, top + 9.0, left + 26.0, top + 9.0).set("stroke", colour);
        canvas.append_node(swatch.set("stroke-dasharray", dashes).set("stroke-width", 2.6));
        canvas.write_text(curve.method.title(), TextStyle::Strong, title_left);
        let (detail, title_bottom) = (curve.detail.as_deref().unwrap_or_default(), canvas.y);
        if 2.0 * detail_left < canvas.width {
            canvas.y = top + 1.0;
            canvas.write_text(detail, TextStyle::Note, detail_left);
        } else {
            canvas.write_text(detail, TextStyle::Note, title_left);
        }
        canvas.y = canvas.y.max(title_bottom) + 2.0;
    }
}
