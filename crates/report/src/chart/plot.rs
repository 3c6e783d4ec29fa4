//! Draws the axes and marks of one accuracy panel.

use evofa_core::{
    method::Method,
    report::{Claim, Score},
    text::{format_count, format_interval, format_percent},
};
use itertools::{Itertools, chain};
use svg::{
    Node,
    node::element::{Circle, Group, Path},
};

use super::{PanelView, get_line_style};
use crate::{
    axis::Axis,
    canvas::Canvas,
    drawing::{
        MUTED_COLOUR, create_tooltip, draw_grid_line, draw_label, draw_line, draw_marker, draw_rect, draw_text,
        round_coord,
    },
};

/// The space between the panel's sides and the first and last shot counts.
const INSET: f64 = 26.0;

/// The position and scales of a panel.
pub(super) struct PlotArea<'a> {
    pub view: &'a PanelView<'a>,
    pub shots: &'a [usize],
    /// The accuracy axis, in percent.
    pub axis: Axis,
    pub left: f64,
    pub right: f64,
    pub top: f64,
    pub bottom: f64,
}

impl PlotArea<'_> {
    fn map_x(&self, shots: usize) -> f64 {
        let log_scale = |shots: usize| (shots as f64).ln_1p();
        let (min, max) = [self.shots.first(), self.shots.last()].map(|end| log_scale(*end.unwrap_or(&0))).into();
        let fraction = if max > min { (log_scale(shots) - min) / (max - min) } else { 0.5 };
        round_coord(self.left + INSET + fraction * (self.right - self.left - 2.0 * INSET))
    }

    fn map_y(&self, accuracy: f64) -> f64 {
        self.axis.map_value(100.0 * accuracy, self.bottom, self.top)
    }

    /// Returns the edge that `y` lies beyond, and the outward direction: -1 at the top and 1 at the bottom.
    fn find_crossed_edge(&self, y: f64) -> Option<(f64, f64)> {
        if y < self.top { Some((self.top, -1.0)) } else { (y > self.bottom).then_some((self.bottom, 1.0)) }
    }

    /// Draws the panel, with the labels of the accuracy axis if `has_y_labels`.
    pub fn draw_panel(&self, canvas: &mut Canvas, has_y_labels: bool) {
        let PanelView { result, panel, .. } = self.view;
        self.draw_axes(canvas, has_y_labels);
        self.draw_chance_line(canvas);
        let methods = result.findings.curves.iter().map(|curve| curve.method);
        let methods = methods.filter(|&method| panel.shows_method(method)).collect_vec();
        // The methods are offset horizontally, so that their bars and subjects do not overlap.
        let gaps = self.shots.windows(2).map(|pair| self.map_x(pair[1]) - self.map_x(pair[0]));
        let spacing = ((0.8 * gaps.fold(2.0 * INSET, f64::min)).max(12.0) / methods.len() as f64).min(10.0);
        let get_offset = |index: usize| spacing * (index as f64 - (methods.len() as f64 - 1.0) / 2.0);
        for (index, &method) in methods.iter().enumerate().filter(|_| !result.findings.subject_sessions.is_empty()) {
            canvas.append_node(self.draw_subjects(method, get_offset(index), 0.5 * spacing));
        }
        for (index, &method) in methods.iter().enumerate() {
            canvas.append_node(self.draw_curve(method, get_offset(index)));
        }
    }

    fn draw_axes(&self, canvas: &mut Canvas, has_y_labels: bool) {
        let Self { left, right, top, bottom, .. } = *self;
        if self.view.panel.claim == Claim::Optimistic {
            canvas.append_node(draw_rect(left, top, right - left, bottom - top, "#e69f00").set("opacity", 0.08));
        }
        for (percent, label) in self.axis.list_ticks() {
            let y = self.axis.map_value(percent, bottom, top);
            canvas.append_node(draw_grid_line(left, right, y));
            if has_y_labels {
                canvas.append_node(draw_label(&(label + "%"), left - 4.0, y + 4.0, "end").set("font-size", 12));
            }
        }
        if has_y_labels {
            let transform = format!("translate(14 {}) rotate(-90)", top.midpoint(bottom));
            canvas.append_node(draw_label("Balanced accuracy", 0.0, 0.0, "middle").set("transform", transform));
        }
        let mut last_label_end = f64::MIN;
        for &shots in self.shots {
            let (x, label) = (self.map_x(shots), shots.to_string());
            let half_width = 2.0 + 4.2 * label.len() as f64;
            if x - half_width > last_label_end {
                last_label_end = x + half_width;
                canvas.append_node(draw_text(&label, x, bottom + 22.0, "middle"));
            }
        }
        canvas.append_node(draw_label(
            &format!("Shots (labelled {}s per class)", self.view.panel.unit),
            left.midpoint(right),
            bottom + 40.0,
            "middle",
        ));
    }

    fn draw_chance_line(&self, canvas: &mut Canvas) {
        let y = self.map_y(self.view.result.findings.chance_level());
        if self.find_crossed_edge(y).is_some() {
            return;
        }
        // Put the label in the widest gap between shot counts, where no error bar crosses it.
        let edges = chain!([self.left], self.shots.iter().map(|&shots| self.map_x(shots)), [self.right]);
        let gap = edges.tuple_windows().max_by(|(a, b), (c, d)| (b - a).total_cmp(&(d - c)));
        let label_x = gap.map_or(self.left, |(start, end)| round_coord(start.midpoint(end)));
        let label_y = if y + 14.0 > self.bottom { y - 5.0 } else { y + 13.0 };
        let line = draw_line(self.left, y, self.right, y).set("class", "chance");
        canvas.append_node(line.set("stroke", MUTED_COLOUR).set("stroke-dasharray", "2 4"));
        canvas.append_node(draw_label("chance", label_x, label_y, "middle").set("font-size", 11.5));
    }

    /// Returns the scores that get a marker. A method that ignores the shots is a horizontal line with one marker.
    fn list_marked_scores(&self, method: Method) -> Vec<&Score> {
        let mut scores = self.view.result.findings.iter_scores(self.view.panel.split, method).collect_vec();
        scores.split_off(if method.ignores_shots() { scores.len().saturating_sub(1) } else { 0 })
    }

    fn format_tooltip(&self, score: &Score, accuracy: f64) -> String {
        let mark = self.view.result.findings.get_mark(score.method, score.shots);
        format!("{}, {}: {}{mark}", score.method.title(), format_count(score.shots, "shot"), format_percent(accuracy))
    }

    /// Draws a triangle outside the panel if `y` is beyond the axis, so that it cannot be read as a value on it.
    fn draw_clipped_marker(&self, x: f64, y: f64, size: f64, tooltip: &str) -> Option<Path> {
        let (edge, direction) = self.find_crossed_edge(y)?;
        let (base, height) = (edge + 2.0 * direction, 2.0 * size * direction);
        let outline = format!("M{x} {base}h{size}l-{size} {height}l-{size} {}z", -height);
        Some(Path::new().set("d", outline).add(create_tooltip(tooltip)))
    }

    /// Draws one point per subject and shot count, spread over `jitter_width` in the subjects' order.
    fn draw_subjects(&self, method: Method, x_offset: f64, jitter_width: f64) -> Group {
        let group = Group::new().set("data-subjects-of", method.to_string());
        let mut group = group.set("fill", get_line_style(method).0).set("fill-opacity", 0.35);
        for score in self.list_marked_scores(method) {
            let subjects = self.view.result.list_subject_accuracies(score);
            for (index, (name, accuracy)) in subjects.iter().enumerate() {
                let jitter = jitter_width * ((index as f64 + 0.5) / subjects.len() as f64 - 0.5);
                let (x, y) = (round_coord(self.map_x(score.shots) + x_offset + jitter), self.map_y(*accuracy));
                let tooltip = format!("{} ({name})", self.format_tooltip(score, *accuracy));
                match self.draw_clipped_marker(x, y, 2.0, &tooltip) {
                    Some(triangle) => group.append(triangle.set("class", "subject clipped")),
                    None => {
                        let point = Circle::new().set("class", "subject").set("cx", x).set("cy", y).set("r", 1.8);
                        group.append(point.add(create_tooltip(&tooltip)));
                    }
                }
            }
        }
        group
    }

    /// Returns the path through `points`, without the parts that are beyond the axis.
    fn trace_clipped_line(&self, points: &[(f64, f64)]) -> String {
        let (mut path, mut last_end) = (String::new(), None);
        for (&start, &end) in points.iter().tuple_windows() {
            let clip = |(x, y): (f64, f64)| match self.find_crossed_edge(y) {
                Some((edge, _)) => (round_coord(x + (end.0 - start.0) * (edge - y) / (end.1 - start.1)), edge),
                None => (x, y),
            };
            if start.1.max(end.1) >= self.top && start.1.min(end.1) <= self.bottom {
                let (start, end) = (clip(start), clip(end));
                if last_end.replace(end) != Some(start) {
                    path += &format!("M{} {}", start.0, start.1);
                }
                path += &format!("L{} {}", end.0, end.1);
            }
        }
        path
    }

    /// Returns the path of an error bar. An end that is beyond the axis has an arrowhead instead of a cap.
    fn trace_interval(&self, x: f64, low: f64, high: f64) -> String {
        let ends = [self.map_y(low), self.map_y(high)];
        let trace_end = |y: f64| match self.find_crossed_edge(y) {
            Some((edge, direction)) => format!("M{x} {edge}m-3 {0}l3 {1}l3 {0}", -5.0 * direction, 5.0 * direction),
            None => format!("M{x} {y}m-2 0h4"),
        };
        let bar = self.trace_clipped_line(&ends.map(|y| (x, y)));
        if bar.is_empty() { bar } else { bar + &ends.map(trace_end).concat() }
    }

    fn draw_curve(&self, method: Method, x_offset: f64) -> Group {
        let (findings, (colour, dashes)) = (self.view.result.findings, get_line_style(method));
        let locate = |score: &Score| (round_coord(self.map_x(score.shots) + x_offset), self.map_y(score.accuracy));
        let points = findings.iter_scores(self.view.panel.split, method).map(locate).collect_vec();
        let line = Path::new().set("d", self.trace_clipped_line(&points)).set("fill", "none");
        let mut group = Group::new().set("data-method", method.to_string()).set("stroke", colour).set("fill", colour);
        group.append(line.set("stroke-width", 2.2).set("stroke-dasharray", dashes));
        for score in self.list_marked_scores(method) {
            let (x, y) = locate(score);
            if let Some((low, high)) = score.low.zip(score.high) {
                let bar = Path::new().set("class", "interval").set("d", self.trace_interval(x, low, high));
                group.append(bar.set("fill", "none").set("stroke-width", 1.2));
            }
            let mark = findings.get_mark(method, score.shots);
            if !mark.is_empty() {
                let label = draw_text(mark, x + 4.0, (y.max(self.top) + 15.0).min(self.bottom), "start");
                group.append(label.set("stroke", "none").set("class", "footnote").set("fill", colour));
            }
            let tooltip = self.format_tooltip(score, score.accuracy) + &format_interval(score.low, score.high);
            match self.draw_clipped_marker(x, y, 3.5, &tooltip) {
                Some(triangle) => group.append(triangle.set("class", "clipped")),
                None => group.append(draw_marker(x, y, &tooltip)),
            }
        }
        group
    }
}
