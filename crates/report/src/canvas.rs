//! Lays a figure out from top to bottom, and wraps its text. SVG does not wrap text itself.

use svg::{Document, Node, node::element::Group};

use crate::drawing::{create_tooltip, draw_label, draw_rect, draw_text, get_class_colour, round_coord};

/// The space between text and the figure's left and right edges.
pub(crate) const PADDING: f64 = 8.0;

/// The font size and emphasis of wrapped text.
#[derive(Clone, Copy)]
pub(crate) enum TextStyle {
    Title,
    Heading,
    Strong,
    Body,
    Note,
    Warning,
}

impl TextStyle {
    fn get_font_size(self) -> f64 {
        match self {
            Self::Title => 17.0,
            Self::Heading => 14.0,
            Self::Strong | Self::Body => 13.0,
            Self::Note | Self::Warning => 12.0,
        }
    }

    fn is_bold(self) -> bool {
        !matches!(self, Self::Body | Self::Note)
    }

    /// Returns the distance between baselines.
    pub fn get_line_height(self) -> f64 {
        self.get_font_size() + 5.0
    }

    /// Estimates the width of `text` in DejaVu Sans, the widest common system font. The viewer's font is unknown.
    pub fn estimate_width(self, text: &str) -> f64 {
        let get_em_width = |c: char| match c {
            ' ' | 'i' | 'j' | 'l' | 'I' | '.' | ',' | '\'' => 0.31,
            'f' | 'r' | 't' | '(' | ')' | '-' | '/' | ':' | ';' => 0.42,
            'm' | 'w' | 'M' | 'W' | '@' | '%' => 1.0,
            'a'..='z' | '0'..='9' => 0.64,
            ..='\u{7f}' => 0.84,
            '\u{80}'..='\u{ffff}' => 1.1,
            _ => 1.3,
        };
        text.chars().map(get_em_width).sum::<f64>() * self.get_font_size() * if self.is_bold() { 1.12 } else { 1.0 }
    }

    /// Splits `text` into lines of at most `width`, at spaces, or within a word that is wider than that.
    pub fn wrap_text(self, text: &str, width: f64) -> Vec<String> {
        let (mut lines, mut line, mut line_width) = (Vec::new(), String::new(), 0.0);
        for word in text.split_ascii_whitespace() {
            let word = if line.is_empty() { word.to_owned() } else { format!(" {word}") };
            let mut needs_break = line_width + self.estimate_width(&word) > width;
            for character in word.split_inclusive(|_| true) {
                let character_width = self.estimate_width(character);
                if !line.is_empty() && (needs_break || line_width + character_width > width) {
                    lines.push(std::mem::take(&mut line));
                    line_width = 0.0;
                }
                needs_break = false;
                if character != " " || !line.is_empty() {
                    line += character;
                    line_width += character_width;
                }
            }
        }
        lines.extend((!line.is_empty()).then_some(line));
        lines
    }
}

/// A figure under construction.
pub(crate) struct Canvas {
    pub width: f64,
    /// The top of the free space.
    pub y: f64,
    content: Group,
}

impl Canvas {
    pub fn new(width: f64) -> Self {
        Self { width, y: 4.0, content: Group::new() }
    }

    /// Appends an element without advancing `y`.
    pub fn append_node(&mut self, node: impl Into<Box<dyn Node>>) {
        self.content.append(node.into());
    }

    /// Writes `text` below `y`, wrapped to `width` and anchored at `x`, and advances `y`.
    pub fn write_anchored(&mut self, text: &str, style: TextStyle, x: f64, width: f64, anchor: &str) {
        for line in style.wrap_text(text, width) {
            self.y += style.get_line_height();
            let (x, y) = (round_coord(x), round_coord(self.y - 5.0));
            let element = match style {
                TextStyle::Note => draw_label(&line, x, y, anchor),
                TextStyle::Warning => draw_text(&line, x, y, anchor).set("class", "footnote").set("fill", "#d55e00"),
                _ => draw_text(&line, x, y, anchor),
            };
            let element = element.set("font-size", style.get_font_size());
            self.append_node(if style.is_bold() { element.set("font-weight", 600) } else { element });
        }
    }

    /// Writes left-aligned `text` between `left` and the figure's right edge, and advances `y`.
    pub fn write_text(&mut self, text: &str, style: TextStyle, left: f64) {
        self.write_anchored(text, style, left, self.width - PADDING - left, "start");
    }

    /// Writes each class's colour and name from `left`, with as many in a row as fit.
    pub fn write_class_legend(&mut self, names: &[String], left: f64) {
        let mut x = f64::INFINITY;
        for (class, name) in names.iter().enumerate() {
            let (top, width) = (self.y, 18.0 + TextStyle::Body.estimate_width(name));
            if x + width > self.width - PADDING {
                x = left;
            } else {
                self.y -= TextStyle::Body.get_line_height();
            }
            self.append_node(draw_rect(x, self.y + 2.0, 12.0, 12.0, get_class_colour(class)));
            self.write_text(name, TextStyle::Body, x + 18.0);
            self.y = self.y.max(top);
            x = round_coord(x + width + 20.0);
        }
    }

    /// Returns the SVG document, with a white background and `title` as its accessible name.
    pub fn into_svg(self, title: &str) -> String {
        let height = (self.y + 6.0).ceil();
        let document = Document::new()
            .set("viewBox", (0.0, 0.0, self.width, height))
            .set("width", self.width)
            .set("height", height)
            .set("role", "img")
            .set("font-family", "system-ui, sans-serif")
            .set("font-size", 13)
            .add(create_tooltip(title))
            .add(draw_rect(0.0, 0.0, self.width, height, "#fff").set("class", "paper"));
        document.add(self.content).to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::TextStyle;

    #[test]
    fn wrapping_keeps_every_character_within_the_width() {
        assert_eq!(TextStyle::Body.wrap_text("imagined movement left", 150.0), ["imagined movement", "left"]);
        let text = format!("a {} 想像上の動き b", "W".repeat(40));
        let lines = TextStyle::Title.wrap_text(&text, 100.0);
        assert!(lines.iter().all(|line| TextStyle::Title.estimate_width(line) <= 100.0));
        assert_eq!(lines.concat().replace(' ', ""), text.replace(' ', ""));
    }
}
