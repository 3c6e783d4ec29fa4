//! Renders a study's accuracy charts, t-SNE maps and EvoFA's MMD by iteration as SVG.

use evofa_core::report::{Curve, MmdTrace, StudyReport, TsneMap, TsnePoint};
use itertools::Itertools;
use svg::node::element::Text;

use crate::{
    FigureOptions,
    canvas::{Canvas, PADDING, TextStyle},
    chart::{self, ResultView, get_line_style, write_legend},
    drawing::{GRID_COLOUR, create_tooltip, draw_marker, draw_polyline, draw_rect, get_class_colour, round_coord},
    exports::ExportFile,
    line_plot::LinePlot,
};

/// Renders each figure. The title and axis range in `options` apply to the accuracy charts.
pub fn render_study_figures(study: &StudyReport, options: &FigureOptions) -> Vec<ExportFile> {
    let mut files = Vec::new();
    for group in &study.groups {
        let Some(findings) = group.overall_findings() else { continue };
        let result = ResultView {
            findings,
            sessions: &group.people,
            settings: &study.settings,
            models: &[],
            has_subject_ids: true,
        };
        let introduction = format!("{}, session {}. ", study.protocol.title(), group.session);
        let svg = chart::render_result(&result, &introduction, options);
        files.push((format!("accuracy-session-{}.svg", group.session), svg));
    }
    if !study.maps.is_empty() {
        files.push(("tsne-class.svg".into(), render_maps(&study.maps, false, options)));
        files.push(("tsne-trial.svg".into(), render_maps(&study.maps, true, options)));
    }
    files.extend((!study.traces.is_empty()).then(|| ("mmd.svg".into(), render_traces(&study.traces, options))));
    files
}

/// Renders the t-SNE maps, coloured by class or by trial.
fn render_maps(maps: &[TsneMap], by_trial: bool, options: &FigureOptions) -> String {
    let colouring = if by_trial { "trial" } else { "class" };
    let (mut canvas, column_count) = (Canvas::new(options.get_width()), if options.is_narrow { 1 } else { 2 });
    let column_width = canvas.width / column_count as f64;
    let (size, mut row_top) = (column_width - 2.0 * PADDING, canvas.y);
    for (index, map) in maps.iter().enumerate() {
        let left = PADDING + (index % column_count) as f64 * column_width;
        row_top = if index % column_count == 0 { canvas.y } else { row_top };
        canvas.y = row_top;
        canvas.write_text(map.method.title(), TextStyle::Heading, left);
        canvas.write_text(&format!("t-SNE of the first tested session, by {colouring}"), TextStyle::Note, left);
        let top = canvas.y + 6.0;
        canvas.y = top + size + 12.0;
        canvas.append_node(draw_rect(left, top, size, size, "none").set("class", "grid").set("stroke", GRID_COLOUR));
        let [map_x, map_y] = [|point: &TsnePoint| point.x, |point: &TsnePoint| point.y].map(|coordinate| {
            let (min, max) = map.points.iter().map(coordinate).minmax().into_option().unwrap_or_default();
            move |point: &TsnePoint| 10.0 + (size - 20.0) * (coordinate(point) - min) / (max - min).max(1e-12)
        });
        let locate = |point: &TsnePoint| (round_coord(left + map_x(point)), round_coord(top + map_y(point)));
        for point in &map.points {
            let ((x, y), class) = (locate(point), map.classes.get(point.class).map_or("", String::as_str));
            let colour = get_class_colour(if by_trial { point.trial } else { point.class });
            let tooltip = format!("{class}, trial {}", point.trial + 1);
            // Trials outnumber the distinguishable colours, so each point is drawn as its trial number.
            if by_trial {
                let number = Text::new((point.trial + 1).to_string()).set("x", x).set("y", y + 3.0);
                let number = number.set("text-anchor", "middle").set("font-size", 9).set("font-weight", 700);
                canvas.append_node(number.set("fill", colour).add(create_tooltip(&tooltip)));
            } else {
                canvas.append_node(draw_marker(x, y, &tooltip).set("fill", colour).set("opacity", 0.8));
            }
        }
    }
    if !by_trial {
        canvas.write_class_legend(&maps[0].classes, PADDING);
    }
    canvas.into_svg(&format!("t-SNE coloured by {colouring}"))
}

/// Renders each method's MMD against the EvoFA iteration.
fn render_traces(traces: &[MmdTrace], options: &FigureOptions) -> String {
    let (title, mut canvas) = ("EvoFA's MMD by iteration", Canvas::new(options.get_width()));
    let (left, right) = (64.0, canvas.width - 20.0);
    let text_left = if options.is_narrow { PADDING } else { left };
    let iter_values = || traces.iter().flat_map(|trace| trace.mmd.iter().copied());
    let range = (iter_values().fold(0.0, f64::min), iter_values().fold(1e-3, f64::max));
    let last = traces[0].mmd.len() - 1;

    canvas.write_text(title, TextStyle::Heading, text_left);
    let subheading = "Squared MMD between shots and source snapshots, averaged over tested sessions";
    canvas.write_text(subheading, TextStyle::Note, text_left);
    let plot = LinePlot::draw_axes(&mut canvas, (left, right), 226.0, ("Iterations", last), range);
    for MmdTrace { method, mmd } in traces {
        let (colour, dashes) = get_line_style(*method);
        let points = mmd.iter().enumerate().map(|(iteration, &value)| plot.locate_point(iteration, value));
        canvas.append_node(draw_polyline(points, 2.2).set("stroke", colour).set("stroke-dasharray", dashes));
        for (iteration, &value) in mmd.iter().enumerate().step_by(last.div_ceil(20).max(1)) {
            let (x, y) = plot.locate_point(iteration, value);
            let tooltip = format!("{}, iteration {iteration}: {value:.4}", method.title());
            canvas.append_node(draw_marker(x, y, &tooltip).set("fill", colour));
        }
        write_legend(
            &mut canvas,
            &[Curve {
                method: *method,
                detail: None,
                saw: String::new(),
                representation: None,
                uses_frequencies: false,
            }],
            text_left,
        );
    }
    canvas.into_svg(title)
}
