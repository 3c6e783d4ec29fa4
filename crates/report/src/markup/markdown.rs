//! Formats tables as Markdown.

use itertools::Itertools;

use crate::text_table::{Row, TextTable};

/// Escapes Markdown syntax and replaces line breaks with spaces.
pub fn escape_markdown(text: &str) -> String {
    let escape = |c: char| match c {
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '$' | '~' => format!("\\{c}"),
        '\n' | '\r' => " ".into(),
        _ => c.into(),
    };
    text.chars().map(escape).collect()
}

impl TextTable {
    /// Formats the table as Markdown, with its title as a heading.
    pub fn to_markdown(&self) -> String {
        let format_row = |row: &Row| row.iter().map(|cell| escape_markdown(&cell.to_string())).join(" | ");
        let mut lines = self.rows.iter().map(|row| format!("| {} |\n", format_row(row)));
        let (headings, alignment) = (lines.next().unwrap_or_default(), "---:|".repeat(self.rows[0].len() - 1));
        format!("## {}\n\n{headings}|---|{alignment}\n{}", escape_markdown(&self.title), lines.join(""))
    }
}

#[cfg(test)]
mod tests {
    use crate::text_table::{TextTable, build_row};

    #[test]
    fn user_text_is_escaped() {
        let table = TextTable::new("50%".into(), build_row("<b>|", ["x"]), [build_row(r"a_b\input", ["1 ± 2"])]);
        assert_eq!(table.to_markdown(), "## 50%\n\n| \\<b\\>\\| | x |\n|---|---:|\n| a\\_b\\\\input | 1 ± 2 |\n");
    }
}
