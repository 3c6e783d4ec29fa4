//! Reads and writes a study's sessions.csv, which assigns sessions to subjects and which the user may edit.

use std::{fs, path::Path};

use evofa_core::{
    Error, Result, report::csv_headers::ASSIGNMENTS_HEADER, require, session::SessionInfo, text::format_count,
};
use evofa_report::spreadsheet::{escape_formula, format_csv, split_header};
use itertools::{Itertools, chain};

use super::{files, output};

/// Applies the user's `corrections` file, if any, to `sessions`, and writes the result to `output_path`.
pub fn sync_assignments(sessions: &mut [SessionInfo], corrections: Option<&Path>, output_path: &Path) -> Result<()> {
    output::check_replaceable([output_path.into()])?;
    let add_path = |path: &Path, error: Error| error.with_context(&path.to_string_lossy());
    let (mut stored, mut absent_rows) = (sessions.to_vec(), Vec::new());
    if fs::metadata(output_path).is_ok_and(|file| file.len() > 0) {
        absent_rows = apply_corrections(&mut stored, output_path).map_err(|error| add_path(output_path, error))?;
    }
    if let Some(path) = corrections {
        let unknown_rows = apply_corrections(sessions, path).map_err(|error| add_path(path, error))?;
        if let Some(row) = unknown_rows.iter().find(|row| !absent_rows.contains(row)) {
            return Err(files::build_error(path, &format!("there is no session named {}", row[0])));
        }
    } else if stored != sessions {
        // Edits that the user forgot to pass with --sessions must be neither overwritten nor ignored.
        let message = "it differs from what the files say; pass it with --sessions to use it, or delete it";
        return Err(files::build_error(output_path, &message));
    }
    // Rows for files that are absent from this run are preserved, since they may have been edited.
    let to_row =
        |info: &SessionInfo| vec![escape_formula(&info.name), escape_formula(&info.person), info.session.to_string()];
    let rows = sessions.iter().map(to_row);
    files::write_file(output_path, format_csv(chain!([split_header(ASSIGNMENTS_HEADER)], rows, absent_rows)).as_bytes())
}

/// Applies the CSV at `path` to `sessions`, and returns the rows that match no session.
fn apply_corrections(sessions: &mut [SessionInfo], path: &Path) -> Result<Vec<Vec<String>>> {
    let (bytes, mut unknown_rows) = (files::read_file(path)?, Vec::new());
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let delimiter = text.chars().find(|c| matches!(c, ',' | ';' | '\t')).unwrap_or(',');
    let mut reader =
        csv::ReaderBuilder::new().delimiter(delimiter as u8).trim(csv::Trim::All).from_reader(text.as_bytes());
    let headers = reader.headers().map(|headers| headers.iter().map(str::to_lowercase).join(",")).unwrap_or_default();
    require!(headers == ASSIGNMENTS_HEADER, "its columns must be name, person and session");
    for row in reader.records() {
        let row = row.map_err(|error| Error::Invalid(error.to_string()))?;
        if row.iter().all(str::is_empty) {
            continue;
        }
        let info =
            sessions.iter_mut().find(|info| [&info.name, &escape_formula(&info.name)].contains(&&row[0].to_owned()));
        let Some(info) = info else {
            unknown_rows.push(row.iter().map(String::from).collect());
            continue;
        };
        let number = row[2].parse().ok().filter(|&number| number > 0 && !row[1].is_empty());
        info.session =
            number.ok_or_else(|| Error::Invalid(format!("{} needs a person, and a session from 1 up", info.name)))?;
        if row[1] != escape_formula(&info.person) {
            info.person = row[1].into();
        }
    }
    Ok(unknown_rows)
}

/// Returns a list of each subject's sessions, for the terminal.
pub fn format_assignments(sessions: &[SessionInfo]) -> String {
    let mut text = format_count(sessions.len(), "session");
    text += ". To correct who is who, edit sessions.csv and pass it with --sessions.";
    for subject in sessions.iter().map(|info| &info.person).unique() {
        let infos = sessions.iter().filter(|info| info.person == *subject).sorted_by_key(|info| info.session);
        let entries = infos.map(|info| format!("{} = {}", info.session, info.name)).join(", ");
        text += &format!("\n  person {subject}: {entries}");
    }
    text
}
