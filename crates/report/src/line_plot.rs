//! The axes of a plot of a value against a step count, such as episodes or iterations.

use crate::{
    axis::Axis,
    canvas::Canvas,
    drawing::{draw_grid_line, draw_label},
};

/// The scales of a plot whose axes have been drawn.
pub(crate) struct LinePlot {
    x_axis: Axis,
    y_axis: Axis,
    left: f64,
    right: f64,
    top: f64,
    bottom: f64,
}

impl LinePlot {
    /// Draws axes that cover steps 0 to `last_step` and values `min` to `max`, and advances `canvas.y` to below them.
    pub fn draw_axes(
        canvas: &mut Canvas,
        (left, right): (f64, f64),
        height: f64,
        (x_label, last_step): (&str, usize),
        (min, max): (f64, f64),
    ) -> Self {
        let last_step = last_step.max(1) as f64;
        // Ticks are whole steps, and far enough apart for their labels.
        let x_axis = Axis::new(0.0, last_step, (60.0 * last_step / (right - left)).max(1.0));
        let (y_axis, top) = (Axis::new(min, max, 0.0).round_ends(), canvas.y + 12.0);
        let bottom = top + height;
        for (value, label) in y_axis.list_ticks() {
            let y = y_axis.map_value(value, bottom, top);
            canvas.append_node(draw_grid_line(left, right, y));
            canvas.append_node(draw_label(&label, left - 6.0, y + 4.0, "end"));
        }
        for (step, label) in x_axis.list_ticks() {
            canvas.append_node(draw_label(&label, x_axis.map_value(step, left, right), bottom + 18.0, "middle"));
        }
        canvas.append_node(draw_label(x_label, left.midpoint(right), bottom + 36.0, "middle"));
        canvas.y = bottom + 46.0;
        Self { x_axis, y_axis, left, right, top, bottom }
    }

    /// Returns the coordinates of `value` at `step`.
    pub fn locate_point(&self, step: usize, value: f64) -> (f64, f64) {
        (self.x_axis.map_value(step as f64, self.left, self.right), self.y_axis.map_value(value, self.bottom, self.top))
    }
}
