//! Formats tables as Markdown and LaTeX. Every cell is escaped, so user input is never interpreted as markup.

mod latex_table;
mod latex_text;
mod markdown;

pub(crate) use latex_text::format_latex_comments;
pub use markdown::escape_markdown;
