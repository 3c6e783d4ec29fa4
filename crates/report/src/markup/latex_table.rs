//! Lays out tables in LaTeX with no package, for the text area of the `article` class at 10 to 12 pt.
//! Widths are in tenths of an em of the table's font.

use std::ops::Range;

use itertools::{Itertools, chain};

use super::latex_text::{CHARACTER_MACRO, escape_latex, wrap_latex};
use crate::{
    cell::Cell,
    text_table::{Row, TextTable},
};

/// A font size, the width and number of lines that a page holds in it, and the width at which row headings wrap.
struct Font {
    command: &'static str,
    page_width: usize,
    page_lines: usize,
    max_heading_width: usize,
}

const LARGE_FONT: Font = Font { command: "small", page_width: 335, page_lines: 27, max_heading_width: 130 };
const SMALL_FONT: Font = Font { command: "scriptsize", page_width: 420, page_lines: 38, max_heading_width: 110 };
/// The width of one column of a two-column page, in [`LARGE_FONT`].
const PAGE_COLUMN_WIDTH: usize = 225;
/// The width of a caption that takes the height of one line of a table.
const CAPTION_LINE_WIDTH: usize = 200;
const MAX_VALUE_WIDTH: usize = 80;
const COLUMN_PADDING: usize = 7;
/// LaTeX stops if more floats wait for a page than it has registers, so this flushes them first.
const FLUSH_FLOATS: &str = r"\expandafter\ifx\csname @freelist\endcsname\empty\clearpage\fi";

struct LatexCell {
    source: String,
    width: usize,
    line_count: usize,
}

/// Wraps the value and puts the interval below it.
fn format_cell(cell: &Cell, column: usize, font: &Font) -> LatexCell {
    let (align, max_width) = if column == 0 { ('l', font.max_heading_width) } else { ('r', MAX_VALUE_WIDTH) };
    let (value, interval) = cell.format_parts();
    let fix_signs = |text: String| if matches!(cell, Cell::Points(_)) { text.replace('-', "−") } else { text };
    let mut lines = wrap_latex(&fix_signs(value), max_width);
    for mut line in interval.into_iter().flat_map(|interval| wrap_latex(&fix_signs(interval), max_width)) {
        (line.source, line.width) = (format!(r"{{\tiny {}}}", line.source), line.width * 7 / 8);
        lines.push(line);
    }
    let mut source = lines.iter().map(|line| &line.source).join(r"\\[-0.3em]");
    if lines.len() > 1 {
        source = format!(r"\begin{{tabular}}[t]{{@{{}}{align}@{{}}}}{source}\end{{tabular}}");
    }
    let width = lines.iter().map(|line| line.width).max().unwrap_or(0) + COLUMN_PADDING;
    LatexCell { source, width, line_count: lines.len() }
}

/// Returns the formatted `rows` and the width of each column.
fn format_cells(rows: &[Row], font: &Font) -> (Vec<Vec<LatexCell>>, Vec<usize>) {
    let format_row =
        |row: &Row| row.iter().zip(0..).map(|(cell, column)| format_cell(cell, column, font)).collect_vec();
    let rows = rows.iter().map(format_row).collect_vec();
    let measure_column = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width).max();
    let widths = (0..).map_while(measure_column).collect();
    (rows, widths)
}

/// Divides the columns after the first into the fewest equal blocks that each fit `max_width` beside the first.
fn divide_columns(widths: &[usize], max_width: usize) -> Vec<Range<usize>> {
    let value_count = widths.len() - 1;
    let fits =
        |&size: &usize| widths[1..].chunks(size).all(|block| widths[0] + block.iter().sum::<usize>() <= max_width);
    let size = (1..=value_count).map(|block_count| value_count.div_ceil(block_count)).find(fits).unwrap_or(1);
    (1..widths.len()).step_by(size).map(|start| start..widths.len().min(start + size)).collect()
}

/// Returns the source and line count of the first cell of `row` and those in `columns`.
fn format_row(row: &[LatexCell], columns: &Range<usize>) -> (String, usize) {
    let cells = chain(row.first(), row.iter().take(columns.end).skip(columns.start));
    let line_count = cells.clone().map(|cell| cell.line_count).max().unwrap_or(1);
    (cells.map(|cell| &cell.source).join(" & ") + " \\\\\n", line_count)
}

/// Returns the tabulars of each page. Every tabular repeats the headings. The caption takes `used_lines` of the first.
fn divide_pages(
    rows: &[Vec<LatexCell>],
    blocks: &[Range<usize>],
    page_lines: usize,
    mut used_lines: usize,
) -> Vec<String> {
    let (mut pages, mut page) = (Vec::new(), String::new());
    for columns in blocks {
        let (headings, heading_lines) = format_row(&rows[0], columns);
        let mut body = rows[1..].iter().map(|row| format_row(row, columns)).peekable();
        loop {
            // A block starts on a new page unless all of it fits on this one.
            let block_lines = heading_lines + 1 + body.clone().map(|(_, line_count)| line_count).sum::<usize>();
            if !page.is_empty() && used_lines + block_lines > page_lines {
                pages.push(std::mem::take(&mut page));
                used_lines = 1;
            }
            used_lines += heading_lines + 1;
            let mut lines = String::new();
            while let Some((line, line_count)) =
                body.next_if(|(_, count)| lines.is_empty() || used_lines + count <= page_lines)
            {
                lines += &line;
                used_lines += line_count;
            }
            page += &format!(
                "\\par\\medskip\\begin{{tabular}}{{l{}}}\n\
                 \\hline\n{headings}\\hline\n{lines}\\hline\n\\end{{tabular}}\n",
                "r".repeat(columns.len())
            );
            if body.peek().is_none() {
                break;
            }
        }
    }
    pages.push(page);
    pages
}

impl TextTable {
    /// Formats the table as LaTeX that needs no package. A wide table becomes several tabulars under one caption, and a
    /// long one continues in further floats.
    pub fn to_latex(&self) -> String {
        let (_, widths) = format_cells(&self.rows, &LARGE_FONT);
        let total_width = widths.iter().sum::<usize>();
        let font = if total_width <= LARGE_FONT.page_width { LARGE_FONT } else { SMALL_FONT };
        let (rows, widths) = format_cells(&self.rows, &font);
        let environment = if total_width <= PAGE_COLUMN_WIDTH { "table" } else { "table*" };
        let (caption, blocks) = (escape_latex(&self.title), divide_columns(&widths, font.page_width));
        let pages = divide_pages(&rows, &blocks, font.page_lines, caption.width.div_ceil(CAPTION_LINE_WIDTH));
        let mut heading = format!("\\caption{{{}}}", caption.source);
        let format_float = |page: &String| {
            let heading = std::mem::replace(&mut heading, r"\tablename~\thetable{} (continued)\par".into());
            format!(
                "{FLUSH_FLOATS}\n\\begin{{{environment}}}\n\\centering\n{heading}\n\
                 \\{}\\setlength{{\\tabcolsep}}{{3pt}}\\renewcommand{{\\arraystretch}}{{1.3}}\n\
                 {page}\\end{{{environment}}}\n",
                font.command
            )
        };
        let floats: String = pages.iter().map(format_float).collect();
        // Only `CHARACTER_MACRO`'s calls contain non-ASCII characters.
        if floats.is_ascii() { floats } else { format!("{CHARACTER_MACRO}\n{floats}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text_table::build_row;

    #[test]
    fn long_and_wide_table_has_every_cell_once_under_one_caption() {
        let build_values = |row| build_row(format!("row{row}"), (0..20).map(|column| format!("x{row}y{column}z")));
        let latex = TextTable::new("Title".into(), build_values(0), (1..100).map(build_values)).to_latex();
        assert!(
            (1..100)
                .cartesian_product(0..20)
                .all(|(row, column)| latex.matches(&format!("x{row}y{column}z")).count() == 1)
        );
        assert_eq!(latex.matches(r"\caption").count(), 1);
        assert_eq!(latex.matches("row0 ").count(), latex.matches(r"\begin{tabular}").count());
        assert!(latex.split(r"\begin{table*}").all(|float| float.matches("\\\\\n").count() <= SMALL_FONT.page_lines));
        assert!(latex.lines().all(|line| line.matches('&').count() <= 10));
    }

    #[test]
    fn character_macro_is_defined_only_if_used() {
        let format_table =
            |name| TextTable::new("T".into(), build_row("a", ["b"]), [build_row(name, ["1 ± 2"])]).to_latex();
        assert!(format_table("休").starts_with(CHARACTER_MACRO));
        assert!(!format_table("é").contains("evofachar") && format_table("é").contains(r"\'{e} & 1 $\pm$ 2 \\"));
    }
}
