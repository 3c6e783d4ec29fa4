//! Displays training progress as SVG curves and a status line.

use evofa_core::{settings::TrainStep, text::format_percent};
use itertools::Itertools;

use crate::{
    canvas::{Canvas, TextStyle},
    drawing::{NARROW_WIDTH, WIDTH, draw_marker, draw_polyline},
    line_plot::LinePlot,
};

const LINE_COLOUR: &str = "#0072b2";
const PLOT_HEIGHT: f64 = 174.0;

/// Formats the status line with the estimated remaining time. `seconds` is the time that `steps` took.
pub fn format_status(steps: &[TrainStep], episode_count: usize, seconds: f64, is_running: bool) -> String {
    if steps.is_empty() {
        return "Reading the sessions.".into();
    }
    let best = steps.iter().filter_map(|step| step.validation_accuracy).reduce(f64::max);
    let best = best.map_or(String::new(), |best| {
        format!(" Best on validation: {}; those weights are kept.", format_percent(best))
    });
    let remaining = match seconds / steps.len() as f64 * (episode_count - steps.len()) as f64 {
        _ if !is_running => String::new(),
        remaining @ ..90.0 => format!(" About {remaining:.0} s left."),
        remaining => format!(" About {:.0} minutes left.", remaining / 60.0),
    };
    format!("Episode {} of {episode_count}.{remaining}{best}", steps.len())
}

/// Renders the training loss and validation accuracy curves.
pub fn render_svg(steps: &[TrainStep], episode_count: usize) -> String {
    render_at_width(steps, episode_count, WIDTH)
}

/// Like [`render_svg`], in one column for a phone.
pub fn render_narrow_svg(steps: &[TrainStep], episode_count: usize) -> String {
    render_at_width(steps, episode_count, NARROW_WIDTH)
}

fn render_at_width(steps: &[TrainStep], episode_count: usize, width: f64) -> String {
    let compute_mean = |chunk: &[TrainStep]| {
        let total_loss: f64 = chunk.iter().map(|step| f64::from(step.loss)).sum();
        (chunk[chunk.len() - 1].episode, total_loss / chunk.len() as f64)
    };
    let losses = steps.chunks(episode_count.div_ceil(150).max(1)).map(compute_mean).collect_vec();
    let accuracies =
        steps.iter().filter_map(|step| Some((step.episode, 100.0 * step.validation_accuracy?))).collect_vec();
    let max_loss = losses.iter().map(|(_, loss)| *loss).filter(|loss| loss.is_finite()).fold(1.0, f64::max);
    let (mut canvas, is_narrow) = (Canvas::new(width), width < WIDTH);
    let (top, panel_width) = (canvas.y, if is_narrow { width } else { width / 2.0 });
    let panels = [("Training loss", losses, max_loss), ("Validation accuracy, %", accuracies, 100.0)];
    for (index, (title, points, y_max)) in panels.into_iter().enumerate() {
        let offset = if is_narrow { 0.0 } else { index as f64 * panel_width };
        canvas.y = if is_narrow { canvas.y } else { top };
        canvas.write_text(title, TextStyle::Strong, offset + 54.0);
        let x_range = (offset + 54.0, offset + panel_width - 26.0);
        let plot = LinePlot::draw_axes(&mut canvas, x_range, PLOT_HEIGHT, ("Episode", episode_count), (0.0, y_max));
        for &(episode, value) in points.iter().rev().step_by(points.len().div_ceil(20).max(1)) {
            let ((x, y), tooltip) =
                (plot.locate_point(episode, value), format!("{title} at episode {episode}: {value:.2}"));
            canvas.append_node(draw_marker(x, y, &tooltip).set("fill", LINE_COLOUR));
        }
        let coordinates = points.iter().map(|&(episode, value)| plot.locate_point(episode, value));
        canvas.append_node(draw_polyline(coordinates, 2.0).set("stroke", LINE_COLOUR));
    }
    canvas.into_svg("Training curves")
}
