//! Path helpers, and inference of a file's subject, session and class from its path.

use std::collections::HashMap;

use itertools::{Itertools, chain};

use crate::text::normalize_name;

/// The name of the built-in simulated session.
pub const SAMPLE_NAME: &str = "Simulated sample";

/// Data file extensions, grouped in descending order of preference within a directory.
const EXTENSION_GROUPS: [&str; 3] =
    ["npz mat csv tsv parquet pq", "edf bdf gdf xdf fif vhdr set pkl pickle npy dat h5 hdf5", "txt xlsx cnt"];
const SUBJECT_PREFIXES: [&str; 7] = ["s", "p", "sub", "subj", "subject", "person", "participant"];
const SESSION_WORDS: &str = "d day ses sess session visit v week run block t time exp pre post before after baseline \
followup train test retest morning evening";
/// BIDS entities that may follow a subject's or session's label.
const ENTITY_KEYS: &str = "sub ses task acq run desc rec eeg";
/// Class names made of these words and numbers cannot be a subject's name.
const CONDITION_WORDS: &str = "rest resting baseline task idle active control target nontarget non eyes eye open opened \
closed close eo ec left right up down hand hands foot feet fist tongue imagery imagined motor move movement happy sad \
neutral fear anger angry disgust surprise positive negative calm busy relax relaxed relaxing concentrating focus focused \
stress stressed bored boring funny horror low medium high easy hard difficult math maths arithmetic stroop reading music \
meditation sleep awake drowsy alert back nback go nogo stop blink on off yes no class condition trial take run pre post";

/// Infers the subject from an explicit code or a dated file name.
pub fn infer_subject(path: &str) -> Option<String> {
    parse_explicit_subject(path).or_else(|| parse_dated_subject(path))
}

/// Returns the prefix, without session words, of a name that ends in a date (SEED) or `_123` (SEED-V).
pub fn parse_dated_subject(path: &str) -> Option<String> {
    let (prefix, _) = file_stem(path)
        .rsplit_once('_')
        .filter(|&(_, suffix)| suffix == "123" || (suffix.len() == 8 && is_number(suffix)))?;
    let is_session = |word: &str| matches_keyword(SESSION_WORDS, word) && word.len() > 1;
    Some(prefix.split('_').filter(|word| !is_session(word)).join("_")).filter(|subject| !subject.is_empty())
}

/// Parses an explicit subject code such as `sub-ann` or `S01`.
pub fn parse_explicit_subject(path: &str) -> Option<String> {
    let find_code = |part: &str| match part.split(['_', '-', '.', ' ']).collect_vec()[..] {
        // A single letter followed by a separator and a number is too common to count as a code.
        [word, number, ..]
            if word.len() > 1 && is_number(number) && SUBJECT_PREFIXES.contains(&word.to_lowercase().as_str()) =>
        {
            Some(format!("{word}{number}"))
        }
        [word, ..] => (parse_subject_code(word).is_some() || is_lettered_code(word)).then(|| word.to_owned()),
        [] => None,
    };
    let directory_codes =
        parent_directory(path).split(['/', '\\']).filter_map(find_code).filter(|word| !is_paradigm(word));
    parse_entity(path, "sub").or_else(|| chain(directory_codes, find_code(file_name(path))).last())
}

/// Returns whether `word` is a code such as `subjecta`.
fn is_lettered_code(word: &str) -> bool {
    let word = word.to_lowercase();
    let suffix = ["subject", "participant"].iter().find_map(|prefix| word.strip_prefix(prefix));
    suffix.is_some_and(|suffix| suffix.len() == 1 && suffix != "s")
}

/// Returns whether the first run of letters in `value` is in the space-separated `words`, so `day2` matches `day`.
pub fn matches_keyword(words: &str, value: &str) -> bool {
    let first = value.split(|c: char| !c.is_alphabetic()).find(|letters| !letters.is_empty()).unwrap_or_default();
    words.split(' ').any(|word| word.eq_ignore_ascii_case(first))
}

/// Returns whether `value` starts with a word such as `day` or `visit`.
pub fn is_session_word(value: &str) -> bool {
    matches_keyword(SESSION_WORDS, value)
}

/// Returns whether `name` has only numbers, single letters and common words for experimental conditions.
pub fn is_condition(name: &str) -> bool {
    let mut words = name.split(|c: char| !c.is_alphabetic());
    words.all(|word| word.len() < 2 || matches_keyword(CONDITION_WORDS, word))
}

/// Returns whether `word` is a paradigm name that resembles a subject code.
pub fn is_paradigm(word: &str) -> bool {
    word.eq_ignore_ascii_case("p300")
}

/// Splits a subject code such as `S01` into its lower-case letters and its digits.
pub fn parse_subject_code(word: &str) -> Option<(String, &str)> {
    let (letters, digits) = word.split_at(word.find(|c: char| c.is_ascii_digit())?);
    let letters = letters.to_lowercase();
    (is_number(digits) && SUBJECT_PREFIXES.contains(&letters.as_str())).then_some((letters, digits))
}

/// Returns one key for all spellings of a subject, such as `S01`, `s1`, `subject1` and `01`.
pub fn normalize_subject(subject: &str) -> String {
    let compact = subject.replace(['-', '_', ' '], "");
    match parse_subject_code(&compact).or_else(|| is_number(subject).then(|| ("s".into(), subject))) {
        Some((letters, digits)) => format!("{}{}", &letters[..1], digits.trim_start_matches('0')),
        None => normalize_name(subject),
    }
}

/// Replaces each subject's name with its first spelling.
pub fn unify_subjects<'a>(subjects: impl IntoIterator<Item = &'a mut String>) {
    let mut spellings = HashMap::new();
    for subject in subjects {
        subject.clone_from(spellings.entry(normalize_subject(subject)).or_insert_with(|| subject.clone()));
    }
}

/// Returns a session sort key under which `pre` precedes `post`, and `train` precedes `test`.
pub fn to_time_key(name: &str) -> String {
    let to_key = |run: String| match run.to_lowercase().as_str() {
        "pre" | "before" | "train" => "!".into(),
        _ => run,
    };
    name.chars().chunk_by(|c| c.is_alphabetic()).into_iter().map(|(_, run)| to_key(run.collect())).collect()
}

/// Returns whether `text` is a non-empty string of ASCII digits.
pub fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Parses a BIDS entity from the file name, else the directories. `-` may replace `_`, as in `sub-01-ses-2`.
pub fn parse_entity(path: &str, key: &str) -> Option<String> {
    path.rsplit(['/', '\\', '_', '.', ' ']).find_map(|part| {
        let mut words = part.split('-').skip_while(|word| !word.eq_ignore_ascii_case(key)).skip(1);
        let mut label = words.next().filter(|label| !label.is_empty())?.to_owned();
        // A session label may be a hyphenated date. A subject label ends at its number.
        for word in words.take_while(|word| !matches_keyword(ENTITY_KEYS, word) && !is_session_word(word)) {
            if key == "sub" && label.ends_with(|c: char| c.is_ascii_digit()) {
                break;
            }
            label = format!("{label}-{word}");
        }
        Some(label)
    })
}

/// Returns the last component of `path`.
pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// Returns the directory of `path`, including the trailing separator.
pub fn parent_directory(path: &str) -> &str {
    &path[..path.len() - file_name(path).len()]
}

/// Splits the file name into its stem and extension. The `.gz` of a compressed FIF file is part of neither.
fn split_extension(path: &str) -> (&str, &str) {
    let name = file_name(path);
    let name = name.strip_suffix(".gz").filter(|name| name.ends_with(".fif")).unwrap_or(name);
    name.rsplit_once('.').unwrap_or((name, ""))
}

/// Returns the file name without its extension.
pub fn file_stem(path: &str) -> &str {
    split_extension(path).0
}

/// Returns the extension in lower case.
pub fn extension(path: &str) -> String {
    split_extension(path).1.to_lowercase()
}

/// Returns the preference rank of a data file's extension, lowest first, or `None` for other files.
pub fn rank_extension(path: &str) -> Option<usize> {
    let extension = extension(path);
    EXTENSION_GROUPS.iter().position(|group| group.split(' ').any(|candidate| candidate == extension))
}

/// Derives a class for each path from the words in which the paths differ: `rest_1` and `task_2` give `rest` and
/// `task`. Numbers are used only if no word differs.
pub fn derive_class_names(paths: &[&str]) -> Vec<String> {
    let split_parts = |path: &str| {
        let path = format!("{}{}", parent_directory(path), file_stem(path));
        let runs = path.chars().chunk_by(|c| (c.is_ascii_digit(), c.is_alphanumeric() || !c.is_ascii()));
        runs.into_iter().filter(|((_, is_part), _)| *is_part).map(|(_, run)| run.collect()).collect()
    };
    let parts: Vec<Vec<String>> = paths.iter().map(|path| split_parts(path)).collect();
    // A shared part must occur in the first path, so only its parts are candidates.
    let is_in_all =
        |part: &String| parts.iter().all(|path_parts| path_parts.iter().any(|other| other.to_lowercase() == *part));
    let shared = parts.iter().take(1).flatten().map(|part| part.to_lowercase()).filter(is_in_all).collect_vec();
    let is_shared = |part: &String| shared.contains(&part.to_lowercase());
    let join_words = |parts: &Vec<String>| parts.iter().filter(|part| !is_number(part) && !is_shared(part)).join(" ");
    let words = parts.iter().map(join_words).collect_vec();
    if words.iter().all(|words| !words.is_empty()) {
        return words;
    }
    let is_constant = |(index, part)| parts.iter().all(|other| other.get(index) == Some(part));
    let constant = parts[0].iter().enumerate().map(is_constant).collect_vec();
    let differs = |&(index, _): &(usize, &String)| constant.get(index) != Some(&true);
    let join_differing = |parts: &Vec<String>| parts.iter().enumerate().filter(differs).map(|(_, part)| part).join(" ");
    let names = parts.iter().map(join_differing).zip(paths);
    names.map(|(name, path)| if name.is_empty() { file_stem(path).into() } else { name }).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn class_names_are_differing_path_parts() {
        let paths = ["ann_rest_1.edf", "ann_rest_2.edf", "ann_task_1.edf"];
        assert_eq!(super::derive_class_names(&paths), ["rest", "rest", "task"]);
        assert_eq!(super::derive_class_names(&["d/happy/1.csv", "d/sad/1.csv"]), ["happy", "sad"]);
        assert_eq!(super::derive_class_names(&["Subject1_1.edf", "Subject1_2.edf"]), ["1", "2"]);
    }

    #[test]
    fn subject_spellings_are_unified() {
        let mut subjects = ["S01", "s1", "01", "Subject001", "S10", "P01", "Ann", "ann"].map(String::from);
        super::unify_subjects(&mut subjects);
        assert_eq!(subjects, ["S01", "S01", "S01", "S01", "S10", "P01", "Ann", "Ann"]);
    }

    #[test]
    fn subject_is_inferred_from_common_paths() {
        for (path, expected) in [
            ("sub-01_ses-2.npz", Some("01")),
            ("data/sub-01/day1.csv", Some("01")),
            ("ann_lee_20131027.mat", Some("ann_lee")),
            ("7_123.npz", Some("7")),
            ("S01_day1.csv", Some("S01")),
            ("Subject31_1.edf", Some("Subject31")),
            ("Subject3/rest.csv", Some("Subject3")),
            ("P300/ann.csv", None),
            ("P300/P300.csv", Some("P300")),
            ("sub-01-ses-2.npz", Some("01")),
            ("sub-ann-lee-day2.npz", Some("ann-lee")),
            ("Subject_03_rest.csv", Some("Subject03")),
            ("S01_pre_20240301.npz", Some("S01")),
            ("S01/pre_20240301.npz", Some("S01")),
            ("ann_post_20240301.npz", Some("ann")),
            ("subjecta-relaxed-1.csv", Some("subjecta")),
            ("ann/pre_20240301.npz", None),
            ("day1.csv", None),
            ("session2.csv", None),
        ] {
            assert_eq!(super::infer_subject(path).as_deref(), expected, "{path}");
        }
    }
}
