//! Drawing primitives for the SVG figures. The web UI restyles them through their CSS classes.

use evofa_core::settings::FigureSettings;
use itertools::Itertools;
use svg::node::element::{Circle, Line, Polyline, Rectangle, Text, Title};

/// The width of a figure, in pixels.
pub(crate) const WIDTH: f64 = 860.0;
/// The width of a figure on a phone.
pub(crate) const NARROW_WIDTH: f64 = 360.0;
/// The colour of primary text.
pub(crate) const TEXT_COLOUR: &str = "#1c2530";
/// The colour of secondary text and lines.
pub(crate) const MUTED_COLOUR: &str = "#56616e";
/// The colour of grid lines and frames.
pub(crate) const GRID_COLOUR: &str = "#e2e6eb";

/// The user's settings for a figure, and its layout.
#[derive(Clone, Default, PartialEq)]
pub struct FigureOptions {
    pub settings: FigureSettings,
    /// Whether to lay the figure out in one column, for a phone.
    pub is_narrow: bool,
}

impl FigureOptions {
    pub(crate) fn get_width(&self) -> f64 {
        if self.is_narrow { NARROW_WIDTH } else { WIDTH }
    }
}

/// Returns a colour from the colour-blind-safe Okabe-Ito palette, whose yellow is darkened for a white background.
pub fn get_class_colour(class: usize) -> &'static str {
    ["#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#0072b2", "#d55e00", "#7d8794", "#b8a800"][class % 8]
}

/// Creates a `<title>` element, which browsers show as a tooltip.
pub(crate) fn create_tooltip(text: &str) -> Title {
    Title::new(sanitise_text(text))
}

/// Draws a marker with a tooltip, and a wide transparent stroke that enlarges its hover area.
pub(crate) fn draw_marker(x: f64, y: f64, tooltip: &str) -> Circle {
    let circle = Circle::new().set("stroke", "#000").set("stroke-width", 9).set("stroke-opacity", 0);
    circle.set("cx", x).set("cy", y).set("r", 3.2).add(create_tooltip(tooltip))
}

/// Replaces the characters that XML cannot represent with spaces.
fn sanitise_text(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ")
}

/// Draws a filled rectangle.
pub(crate) fn draw_rect(x: f64, y: f64, width: f64, height: f64, fill: &str) -> Rectangle {
    Rectangle::new().set("x", x).set("y", y).set("width", width).set("height", height).set("fill", fill)
}

/// Rounds a coordinate to one decimal place.
pub(crate) fn round_coord(coordinate: f64) -> f64 {
    (10.0 * coordinate).round() / 10.0
}

/// Draws a line with no stroke set.
pub(crate) fn draw_line(x1: f64, y1: f64, x2: f64, y2: f64) -> Line {
    Line::new().set("x1", x1).set("y1", y1).set("x2", x2).set("y2", y2)
}

/// Draws text in the primary colour.
pub(crate) fn draw_text(text: &str, x: f64, y: f64, anchor: &str) -> Text {
    let text = Text::new(sanitise_text(text)).set("class", "ink").set("fill", TEXT_COLOUR);
    text.set("x", x).set("y", y).set("text-anchor", anchor)
}

/// Draws text in the secondary colour.
pub(crate) fn draw_label(text: &str, x: f64, y: f64, anchor: &str) -> Text {
    draw_text(text, x, y, anchor).set("class", "muted").set("fill", MUTED_COLOUR)
}

/// Draws a horizontal grid line.
pub(crate) fn draw_grid_line(left: f64, right: f64, y: f64) -> Line {
    draw_line(left, y, right, y).set("class", "grid").set("stroke", GRID_COLOUR)
}

/// Draws an unfilled line through `points`, with no stroke colour set.
pub(crate) fn draw_polyline(points: impl Iterator<Item = (f64, f64)>, stroke_width: f64) -> Polyline {
    let points = points.map(|(x, y)| format!("{x},{y}")).join(" ");
    Polyline::new().set("points", points).set("fill", "none").set("stroke-width", stroke_width)
}
