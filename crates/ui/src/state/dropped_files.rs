//! Separates the reports in a drop, and the files exported with them, from data files.

use evofa_core::{
    Error, Result, limits,
    report::{StoredReport, csv_headers},
    session::paths,
    worker::UserFile,
};
use wasm_bindgen_futures::JsFuture;

fn may_be_report(file: &UserFile) -> bool {
    match file.0.name().split_once('/') {
        None => paths::extension(&file.0.name()) == "json",
        Some((_, relative_path)) => ["report.json", "labels.json"].contains(&relative_path),
    }
}

/// Returns the stored reports and the data files. A directory with any data is data, even if it has a report.
pub async fn partition_files(files: Vec<UserFile>) -> Result<(Vec<StoredReport>, Vec<UserFile>)> {
    if !files.iter().any(may_be_report) {
        return Ok((Vec::new(), files));
    }
    let get_directory = |file: &UserFile| Some(file.0.name().split_once('/')?.0.to_owned());
    let (mut reports, mut others) = (Vec::new(), Vec::new());
    for group in files.chunk_by(|a, b| get_directory(a).is_some() && get_directory(a) == get_directory(b)) {
        let (previous_count, has_data) = (reports.len(), contains_data(group).await);
        for file in group.iter().filter(|file| !has_data && may_be_report(file)) {
            reports.extend(read_report(file).await.map_err(|error| error.with_context(&file.0.name()))?);
        }
        if reports.len() == previous_count {
            others.push((group, !has_data && is_export_path(&group[0].0.name())));
        }
    }
    others.retain(|&(_, is_export)| reports.is_empty() || !is_export);
    Ok((reports, others.into_iter().flat_map(|(files, _)| files).cloned().collect()))
}

/// Parses a stored report, or returns `None` if `file` is other JSON.
pub async fn read_report(file: &UserFile) -> Result<Option<StoredReport>> {
    limits::REPORT_BYTES.check(file.0.size() as u64)?;
    let json = js_sys::JSON::parse(&read_text(&file.0).await).map_err(|_| Error::Truncated("it is not JSON".into()))?;
    StoredReport::parse(|| serde_wasm_bindgen::Deserializer::from(json.clone()))
}

async fn contains_data(files: &[UserFile]) -> bool {
    for file in files.iter().filter(|file| paths::rank_extension(&file.0.name()).is_some()) {
        let Ok(header) = file.0.slice_with_i32_and_i32(0, csv_headers::HEADER_BYTES as i32) else { return true };
        if !csv_headers::is_evofa_table(&read_text(&header).await) {
            return true;
        }
    }
    false
}

fn is_export_path(path: &str) -> bool {
    ["svg", "png", "html", "tex", "md", "csv"].contains(&paths::extension(path).as_str())
        || path == "episodes.json"
        || path.starts_with("units/")
}

async fn read_text(blob: &web_sys::Blob) -> String {
    JsFuture::from(blob.text()).await.ok().and_then(|text| text.as_string()).unwrap_or_default()
}
