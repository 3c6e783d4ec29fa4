//! Renders a recording's predicted labels and probabilities over time as SVG.

use evofa_core::{
    report::{LabelledWindow, Labelling},
    text::format_percent,
};
use itertools::Itertools;
use svg::node::element::Path;

use crate::{
    canvas::{Canvas, PADDING},
    drawing::{
        MUTED_COLOUR, NARROW_WIDTH, WIDTH, create_tooltip, draw_label, draw_rect, draw_text, get_class_colour,
        round_coord,
    },
};

const LEFT: f64 = 84.0;
const TOP: f64 = 62.0;
const HEIGHT: f64 = 170.0;
/// Longer recordings average several windows per column.
const MAX_COLUMNS: usize = 760;
const MAX_TOOLTIPS: usize = 100;

/// Renders the labels, stacked probabilities and calibration windows of `labelling`.
pub fn render_svg(labelling: &Labelling) -> String {
    render_at_width(labelling, WIDTH)
}

/// Like [`render_svg`], for a phone.
pub fn render_narrow_svg(labelling: &Labelling) -> String {
    render_at_width(labelling, NARROW_WIDTH)
}

fn render_at_width(labelling: &Labelling, width: f64) -> String {
    let (classes, window_count) = (&labelling.classes, labelling.windows.len());
    let (mut canvas, plot_width) = (Canvas::new(width), width - LEFT - PADDING);
    for (text, y) in [("Label", 42.0), ("Probability", TOP + HEIGHT / 2.0), ("1", TOP + 8.0), ("0", TOP + HEIGHT)] {
        canvas.append_node(draw_label(text, LEFT - 8.0, y, "end"));
    }
    canvas.append_node(draw_label("Window, and its start", LEFT + plot_width / 2.0, TOP + HEIGHT + 38.0, "middle"));

    let map_x = |window: usize| round_coord(LEFT + plot_width * window as f64 / window_count as f64);
    let columns = labelling.windows.chunks(window_count.div_ceil(MAX_COLUMNS)).collect_vec();
    // Draws one bar per column as a single path. A bar rises from `base` by `height` times the mean of `get_value`.
    let draw_bars = |base: f64, height: f64, fill: &str, get_value: &dyn Fn(&LabelledWindow) -> f64| {
        let steps = columns.iter().map(|column| {
            let mean = column.iter().map(get_value).sum::<f64>() / column.len() as f64;
            format!("V{}H{}", round_coord(base - height * mean), map_x(column[column.len() - 1].window))
        });
        Path::new().set("d", format!("M{LEFT} {base}{}V{base}z", steps.format(""))).set("fill", fill)
    };
    for class in (0..classes.len()).rev() {
        let colour = get_class_colour(class);
        canvas.append_node(draw_bars(48.0, 22.0, colour, &|window| classes[..=class].contains(&window.label).into()));
        canvas.append_node(draw_bars(TOP + HEIGHT, HEIGHT, colour, &|window| {
            window.probabilities[..=class].iter().sum()
        }));
    }
    if labelling.windows.iter().any(|window| window.in_calibration) {
        canvas.append_node(draw_label("Calibration", LEFT - 8.0, 18.0, "end"));
        canvas.append_node(draw_bars(17.0, 6.0, MUTED_COLOUR, &|window| window.in_calibration.into()));
    }
    for chunk in labelling.windows.chunks(window_count.div_ceil(MAX_TOOLTIPS)) {
        let (first, last) = (chunk[0].window, chunk[chunk.len() - 1].window);
        let compute_mean =
            |class: usize| chunk.iter().map(|window| window.probabilities[class]).sum::<f64>() / chunk.len() as f64;
        let means =
            classes.iter().enumerate().map(|(class, name)| format!("{name} {}", format_percent(compute_mean(class))));
        let tooltip = format!("Windows {first} to {last}, mean probability: {}", means.format(", "));
        let left = map_x(first.saturating_sub(1));
        let hover_area = draw_rect(left, TOP, map_x(last) - left, HEIGHT, MUTED_COLOUR).set("opacity", 0);
        canvas.append_node(hover_area.add(create_tooltip(&tooltip)));
    }
    let tick_step = if width < WIDTH { 4 } else { 1 };
    let ticks = (0..5).step_by(tick_step).map(|tick| (tick, tick * (window_count - 1) / 4));
    for (tick, index) in ticks.unique_by(|(_, index)| *index) {
        let LabelledWindow { window, start, .. } = labelling.windows[index];
        let anchor = ["start", "middle", "middle", "middle", "end"][tick];
        canvas.append_node(draw_text(&format!("{window} ({start:.0} s)"), map_x(index), TOP + HEIGHT + 17.0, anchor));
    }
    canvas.y = TOP + HEIGHT + 50.0;
    canvas.write_class_legend(classes, LEFT);
    canvas.into_svg(&format!("Predicted labels: {}", labelling.name))
}
