//! Escapes, measures and wraps text for LaTeX. The result compiles in pdflatex with no package.
//! Widths are estimates for Computer Modern, in tenths of an em.

use std::mem;

use evofa_core::text::normalize_name;

/// Prints its first argument, a character, in XeLaTeX and LuaLaTeX, and its second, a substitute, in pdflatex.
pub const CHARACTER_MACRO: &str = r"\providecommand{\evofachar}[2]{\ifdefined\Umathchar#1\else#2\fi}";

/// Each entry is a character followed by the name of its command.
const TEXT_COMMANDS: &str = "\\textbackslash ~textasciitilde ^textasciicircum †dag –textendash —textemdash …dots \
    ‘textquoteleft ’textquoteright “textquotedblleft ”textquotedblright ßss æae ÆAE œoe ŒOE øo ØO łl ŁL ıi";
/// Like [`TEXT_COMMANDS`], for math mode.
const MATH_COMMANDS: &str = "±pm →rightarrow ←leftarrow ↑uparrow ↓downarrow ≥geq ≤leq ≠neq ≈approx ×times ·cdot µmu \
    αalpha βbeta γgamma δdelta εvarepsilon ζzeta ηeta θtheta ιiota κkappa λlambda μmu νnu ξxi πpi ρrho ςvarsigma \
    σsigma τtau υupsilon φphi χchi ψpsi ωomega ΓGamma ΔDelta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΦPhi ΨPsi ΩOmega";
/// Like [`TEXT_COMMANDS`], for the combining marks that LaTeX's default font encoding has.
const ACCENT_COMMANDS: &str = "\u{300}` \u{301}' \u{302}^ \u{303}~ \u{304}= \u{306}u \u{307}. \u{308}\" \u{30a}r \
    \u{30b}H \u{30c}v \u{323}d \u{327}c";

/// A piece of LaTeX and its printed width.
#[derive(Default)]
pub struct Fragment {
    pub source: String,
    pub width: usize,
}

impl Fragment {
    fn append_source(&mut self, source: &str, width: usize) {
        self.source += source;
        self.width += width;
    }
}

fn find_command(commands: &'static str, c: char) -> Option<&'static str> {
    commands.split(' ').find_map(|entry| entry.strip_prefix(c))
}

/// Returns the accent command for `cluster`, if it is an ASCII letter with one supported mark, composed or not.
fn escape_accented(cluster: &str) -> Option<String> {
    let decomposed = normalize_name(cluster);
    let &[letter @ 'a'..='z', mark] = &decomposed.chars().collect::<Vec<_>>()[..] else { return None };
    let letter = if cluster.starts_with(char::is_uppercase) { letter.to_ascii_uppercase() } else { letter };
    Some(format!("\\{}{{{letter}}}", find_command(ACCENT_COMMANDS, mark)?))
}

fn escape_character(c: char, next: Option<char>) -> Fragment {
    let width = match c {
        ' ' | '.' | ',' | ':' | '\'' | 'i' | 'j' | 'l' => 3,
        '-' | '(' | ')' | 'f' | 'r' | 's' | 't' => 4,
        'b' | 'd' | 'h' | 'n' | 'p' | 'u' => 6,
        'M' | 'W' | '—' | '…' | '→' | '←' | '%' | 'Æ' | 'Œ' => 10,
        'm' | 'w' => 8,
        'a'..='z' | '0'..='9' | '†' | '_' => 5,
        _ => 8,
    };
    let source = match (c, find_command(TEXT_COMMANDS, c), find_command(MATH_COMMANDS, c)) {
        (_, Some(name), _) => format!("\\{name}{{}}"),
        (.., Some(name)) => format!("$\\{name}$"),
        ('&' | '%' | '$' | '#' | '_' | '{' | '}', ..) => format!("\\{c}"),
        ('<' | '>' | '|', ..) => format!("${c}$"),
        ('−', ..) => "$-$".into(),
        ('"', ..) => r"\texttt{\char34}".into(),
        // After a `\\`, LaTeX would parse a bracket or an asterisk as an optional argument.
        ('[' | '*', ..) => format!("{{{c}}}"),
        // These pairs would form ligatures, such as an en dash. LuaLaTeX ignores an empty group between them.
        ('-' | '\'' | ',' | '`' | '!' | '?', ..) if next == Some(c) || next == Some('`') => format!("{c}\\/"),
        _ if c.is_control() => " ".into(),
        _ if c.is_ascii() => c.into(),
        _ => return Fragment { source: format!("\\evofachar{{{c}}}{{[U+{:04X}]}}", u32::from(c)), width: 48 },
    };
    Fragment { source, width }
}

/// Escapes `word`, divided into fragments of at most `max_width`.
fn split_word(word: &str, max_width: usize) -> Vec<Fragment> {
    let (mut fragments, mut current, mut rest) = (Vec::new(), Fragment::default(), word);
    while let Some(c) = rest.chars().next() {
        let after = &rest[c.len_utf8()..];
        let after_marks = after.trim_start_matches(|mark| ('\u{300}'..'\u{370}').contains(&mark));
        let fragment;
        (fragment, rest) = match escape_accented(&rest[..rest.len() - after_marks.len()]) {
            Some(source) => (Fragment { source, width: if c.is_uppercase() { 8 } else { 6 } }, after_marks),
            None => (escape_character(c, after.chars().next()), after),
        };
        if current.width + fragment.width > max_width {
            fragments.push(mem::take(&mut current));
        }
        current.append_source(&fragment.source, fragment.width);
    }
    fragments.push(current);
    fragments
}

/// Escapes `text` and wraps it into lines of at most `max_width`. Only a word that is wider than a line is divided.
pub fn wrap_latex(text: &str, max_width: usize) -> Vec<Fragment> {
    let mut lines: Vec<Fragment> = Vec::new();
    for word in text.split(' ') {
        for (index, fragment) in split_word(word, max_width).into_iter().enumerate() {
            match lines.last_mut().filter(|line| index == 0 && line.width + 3 + fragment.width <= max_width) {
                Some(line) => line.append_source(&format!(" {}", fragment.source), 3 + fragment.width),
                None => lines.push(fragment),
            }
        }
    }
    lines
}

/// Escapes `text` for a paragraph, with line breaks allowed inside long words such as paths.
pub fn escape_latex(text: &str) -> Fragment {
    let mut escaped = Fragment::default();
    for (word_index, word) in text.split([' ', '\n']).enumerate() {
        escaped.append_source(if word_index > 0 { " " } else { "" }, 3);
        for (index, Fragment { source, width }) in split_word(word, 120).iter().enumerate() {
            escaped.append_source(if index > 0 { r"\allowbreak{}" } else { "" }, 0);
            escaped.append_source(source, *width);
        }
    }
    escaped
}

/// Formats each line as a LaTeX comment.
pub fn format_latex_comments<'a>(lines: impl IntoIterator<Item = &'a String>) -> String {
    lines.into_iter().map(|line| format!("% {}\n", escape_latex(line).source)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn special_characters_are_escaped() {
        let cases = [
            (r"a_b\input 50%", r"a\_b\textbackslash{}input 50\%"),
            ("α≥5µV --shots", r"$\alpha$$\geq$5$\mu$V -\/-shots"),
            ("Éc\u{327}öß", r#"\'{E}\c{c}\"{o}\ss{}"#),
            ("休 ą", r"\evofachar{休}{[U+4F11]} \evofachar{ą}{[U+0105]}"),
        ];
        cases.iter().for_each(|(text, expected)| assert_eq!(escape_latex(text).source, *expected));
    }

    #[test]
    fn only_words_wider_than_a_line_are_divided() {
        let lines = wrap_latex("1 2 34 5678901", 20).into_iter().map(|line| line.source).collect::<Vec<_>>();
        assert_eq!(lines, ["1 2", "34", "5678", "901"]);
    }
}
