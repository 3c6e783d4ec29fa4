//! The manifest that a user supplies as a CSV file.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use evofa_core::{
    Error, Result, require,
    session::{Field, ManifestRow, Origin, ReadOptions, SessionRole, paths},
    text::normalize_name,
};
use itertools::Itertools;

use crate::{
    File,
    containers::table::{Row, Table, normalize_category, parse_float},
};

const HEADER_BYTES: u64 = 1024;
/// Flags that cannot be set per file: they compare files with each other, or have a dedicated column.
const SHARED_FLAGS: [&str; 2] = ["person", "labels"];

/// A parsed manifest file.
#[derive(Default)]
pub struct UserManifest {
    /// Each listed file's row and its parts' rows, as far as the manifest has them.
    entries: Vec<Vec<ManifestRow>>,
    pub has_use_column: bool,
    /// Entry indices by the components of the path as written.
    by_path: HashMap<Vec<String>, usize>,
    /// Entry indices by the components of the path resolved against the manifest's directory.
    by_resolved_path: HashMap<Vec<String>, usize>,
    /// Entry indices by each suffix of the path's components.
    by_suffix: HashMap<Vec<String>, Vec<usize>>,
}

/// The meaning of a manifest column.
enum Column {
    Path,
    Part,
    /// An index into [`ManifestRow::FIELD_NAMES`].
    Field(usize),
    Flag(String),
    /// The row numbers that R and pandas write.
    Unnamed,
}

fn parse_header(header: &str) -> Option<Column> {
    let flag = header.trim().to_lowercase().replace(['_', ' '], "-");
    let field_index = ManifestRow::FIELD_NAMES.iter().position(|name| name.replace('_', "-") == flag);
    match flag.as_str() {
        "path" => Some(Column::Path),
        "part" => Some(Column::Part),
        "" => Some(Column::Unnamed),
        _ if field_index.is_some() => field_index.map(Column::Field),
        _ if SHARED_FLAGS.contains(&flag.as_str()) => None,
        _ => ReadOptions::default().set_flag(&flag, "").is_ok_and(|is_flag| is_flag).then_some(Column::Flag(flag)),
    }
}

fn find_table(text: &str) -> Option<Table<'_>> {
    Table::detect(text, |header| !header.is_empty() && parse_header(header).is_some())
}

/// Returns whether `file` is a table with a `path` column and no columns other than a manifest's.
pub fn is_manifest(file: &File) -> bool {
    let has_manifest_columns = |table: Table| {
        let are_known = table.names.iter().all(|name| parse_header(name).is_some());
        are_known && table.names.len() > 1 && table.find_column("path").is_some()
    };
    let has_header =
        |prefix: Bytes| find_table(&encoding_rs::UTF_8.decode(&prefix).0).is_some_and(has_manifest_columns);
    ["csv", "tsv"].contains(&paths::extension(&file.path).as_str())
        && file.read_prefix(HEADER_BYTES).is_ok_and(has_header)
}

fn split_path(path: &str) -> Vec<String> {
    let mut components = Vec::new();
    for component in path.split(['/', '\\']).map(str::trim).filter(|component| !matches!(*component, "" | ".")) {
        if component == ".." {
            components.pop();
        } else {
            components.push(normalize_name(component));
        }
    }
    components
}

impl UserManifest {
    /// Parses a manifest file.
    pub fn read(file: &File) -> Result<Self> {
        let bytes = file.read_all()?;
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        require!(!is_malformed, "the text is not UTF-8; save the manifest again as \"CSV UTF-8\"");
        let expected = format!("`path`, and any of part, {} or a reading flag", ManifestRow::FIELD_NAMES.join(", "));
        let table = find_table(&text).filter(|table| table.find_column("path").is_some());
        let table = table.ok_or_else(|| Error::Invalid(format!("a manifest needs the columns {expected}")))?;
        let to_error = |name| Error::Invalid(format!("unknown column `{name}`; expected {expected}"));
        let columns: Vec<_> =
            table.names.iter().map(|name| parse_header(name).ok_or_else(|| to_error(name))).try_collect()?;
        let mut manifest = Self { has_use_column: table.find_column("use").is_some(), ..Self::default() };
        table.for_each_row(|cells| {
            let add_line = |error: Error| error.with_context(&format!("line {}", cells.line_number()));
            manifest.add_row(parse_row(&cells, &columns).map_err(add_line)?, paths::parent_directory(&file.path))
        })?;
        Ok(manifest)
    }

    fn add_row(&mut self, row: ManifestRow, directory: &str) -> Result<()> {
        let components = split_path(&row.path);
        let index = *self.by_path.entry(components.clone()).or_insert(self.entries.len());
        if index == self.entries.len() {
            for start in 0..components.len() {
                self.by_suffix.entry(components[start..].into()).or_default().push(index);
            }
            self.by_resolved_path.entry(split_path(&format!("{directory}{}", row.path))).or_insert(index);
            self.entries.push(Vec::new());
        }
        let is_new = self.entries[index].iter().all(|other| other.part != row.part);
        require!(is_new, "{} is listed twice", format_row_name(&row));
        self.entries[index].push(row);
        Ok(())
    }

    /// Returns the rows whose path equals `path`, or else shares its trailing components.
    pub fn find_rows(&self, path: &str) -> Result<&[ManifestRow]> {
        let components = split_path(path);
        if let Some(&index) = self.by_resolved_path.get(&components).or_else(|| self.by_path.get(&components)) {
            return Ok(&self.entries[index]);
        }
        let shorter = (1..components.len()).filter_map(|start| self.by_path.get(&components[start..]));
        let matches = shorter.chain(self.by_suffix.get(&components).into_iter().flatten());
        let to_error =
            |_| Error::Invalid(format!("several rows of the manifest match {path}; give their paths in full"));
        Ok(matches.at_most_one().map_err(to_error)?.map_or(&[], |&index| &self.entries[index]))
    }

    /// Returns the first of [`Self::find_rows`].
    pub fn find_row(&self, path: &str) -> Result<Option<&ManifestRow>> {
        Ok(self.find_rows(path)?.first())
    }

    /// Returns the `paths` that have no row and no edit. Fails if a row also matches none of `files`, which suggests a typo.
    pub fn find_unlisted_paths<'a>(
        &self,
        paths: &[&'a str],
        edited_paths: &HashSet<String>,
        files: &[File],
    ) -> Result<Vec<&'a str>> {
        if self.entries.is_empty() {
            return Ok(Vec::new());
        }
        let rows: Vec<_> = paths.iter().map(|path| self.find_row(path)).try_collect()?;
        if let Some(ManifestRow { path, .. }) = rows.iter().flatten().duplicates_by(|row| &row.path).next() {
            return Err(Error::Invalid(format!("the manifest's {path} matches several files; give its path in full")));
        }
        let unlisted = paths.iter().zip(&rows).filter(|(path, row)| row.is_none() && !edited_paths.contains(**path));
        let unlisted = unlisted.map(|(path, _)| *path).collect_vec();
        let used_paths: HashSet<_> =
            files.iter().filter_map(|file| Some(&self.find_row(&file.path).ok()??.path)).collect();
        let unused = self.entries.iter().map(|rows| &rows[0].path).filter(|path| !used_paths.contains(path)).min();
        if let Some((path, unused)) = unlisted.first().zip(unused) {
            let text = format!("the manifest lists {unused}, which is not among the files, and lacks {path}");
            return Err(Error::Invalid(text));
        }
        Ok(unlisted)
    }
}

/// Returns the row's path, with its part if it has one.
pub fn format_row_name(row: &ManifestRow) -> String {
    row.part.map_or_else(|| row.path.clone(), |part| format!("{} (part {part})", row.path))
}

/// Removes the apostrophe that evofa's CSV files put before text that a spreadsheet would evaluate.
fn unescape_formula(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| rest.starts_with(['=', '+', '-', '@'])).unwrap_or(text)
}

fn parse_row(cells: &Row, columns: &[Column]) -> Result<ManifestRow> {
    cells.check_width(0)?;
    let mut row = ManifestRow::default();
    for (index, column) in columns.iter().enumerate() {
        let text = unescape_formula(cells.cell(index));
        match column {
            _ if normalize_category(text).is_empty() => {}
            Column::Path => row.path = text.into(),
            Column::Part => {
                let to_error = |_| Error::Invalid(format!("part is \"{text}\", expected a whole number from 1 up"));
                row.part = Some(normalize_category(text).parse().map_err(to_error)?);
            }
            Column::Field(field) => *row.get_fields_mut()[*field] = Some(Field::new(text, Origin::User)),
            Column::Flag(flag) => row.options.push((flag.clone(), text.into())),
            Column::Unnamed => {}
        }
    }
    require!(!row.path.is_empty(), "the path is missing");
    normalize_row(&mut row).map(|()| row)
}

/// Normalises and validates the values that the user stated in `row`. It is idempotent.
pub fn normalize_row(row: &mut ManifestRow) -> Result<()> {
    for field in row.get_fields_mut().into_iter().flatten() {
        field.value = normalize_category(unescape_formula(&field.value)).into();
    }
    if let Some(Field { value, .. }) = &mut row.role {
        let to_error = |_| Error::Invalid(format!("use is \"{value}\", expected train, validate or skip"));
        *value = value.to_lowercase().parse::<SessionRole>().map_err(to_error)?.to_string();
    }
    if let Some(text) = Field::get_value(&row.sample_rate) {
        require!(parse_float(text).is_some(), "sample_rate is \"{text}\", expected a number in Hz");
        row.options.retain(|(flag, _)| flag != "sample-rate");
        row.options.push(("sample-rate".into(), text.into()));
    }
    let has_file_values =
        !row.options.is_empty() || [&row.run, &row.class, &row.order].into_iter().any(Option::is_some);
    require!(row.part != Some(0), "part is 0, expected a whole number from 1 up");
    require!(row.part.is_none() || !has_file_values, "a row with a part can set only subject, session and use");
    ReadOptions::default().with_overrides(&row.options)?.validate()
}
