//! Detects the format of a file from its content and dispatches to its reader.

use std::io::Cursor;

use bytes::Bytes;
use evofa_core::{
    Error, Result,
    question::Question,
    report::FileSummary,
    require,
    session::{ReadOptions, paths},
};
use itertools::Itertools;

use crate::{
    containers::{
        self, Container, numpy, parquet,
        table::{self, Table},
        xlsx, zip,
    },
    content::FileContent,
    context::ReadContext,
    datasets::{self, bnci, seed_v},
    generic::{arrays, feature_table, npz_reader},
    raw::{bids, brainvision, edf, eeglab, fif, gdf, headsets::find_table, text, xdf},
    summaries::summarise_events,
};

/// The magic bytes of unsupported formats, each with its error message.
const UNSUPPORTED_FORMATS: [(&[u8], &str); 11] = [
    (b"<!doctype html", "this is a web page; a report opens from its report.json"),
    (b"<svg", "this is a picture"),
    (b"{\"format\"", "this is a list of episodes, for other tools"),
    (b"{\n  \"format\"", "this is a report, to be dropped on the page or given to --rerun or `evofa compare`"),
    (b"\x89PNG", "this is a picture"),
    (b"\xff\xd8\xff", "this is a picture"),
    (b"%PDF", "this is a PDF document"),
    (b"\x1f\x8b", "this is a gzip archive, to be unpacked first"),
    (b"Rar!", "this is a RAR archive, to be unpacked first"),
    (b"7z\xbc\xaf", "this is a 7-Zip archive, to be unpacked first"),
    (b"\xd0\xcf\x11\xe0", "this is an old Office file, to be saved as .xlsx"),
];

/// Reads a file, detecting its format from its content rather than its name.
pub fn read_file(context: &mut ReadContext) -> Result<FileContent> {
    let bytes = context.file.read_all()?;
    if bytes.trim_ascii().is_empty() {
        Err(Error::Empty)
    } else if paths::extension(&context.file.path) == "cnt" || bytes.starts_with(b"Version 3.0") {
        let text = "Neuroscan .cnt recordings are not read. For SEED-V, give the files in its EEG_DE_features folder; \
                    export any other as EDF";
        Err(Error::Invalid(text.into()))
    } else if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"PK\x05\x06") {
        read_archive(bytes, context)
    } else if parquet::is_parquet(&bytes) {
        read_table(&Table::from_parquet(&bytes)?, context)
    } else if fif::is_fif(&bytes) {
        fif::read(&bytes, context).map(FileContent::from)
    } else if bytes.starts_with(xdf::MAGIC) {
        xdf::read(&bytes, context.options).map(FileContent::from)
    } else if bytes.starts_with(gdf::MAGIC) {
        gdf::read(&bytes, context.options).map(FileContent::from)
    } else if edf::is_edf(&bytes) {
        edf::read(&bytes, context.options).map(FileContent::from)
    } else if brainvision::is_header(&bytes) {
        brainvision::read(&bytes, context).map(FileContent::from)
    } else if let Some(container) = containers::open(&bytes)? {
        read_container(&container, context)
    } else if let Some((_, message)) = UNSUPPORTED_FORMATS.iter().find(|(magic, _)| bytes.starts_with(magic)) {
        Err(Error::UnsupportedFormat((*message).into()))
    } else {
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        let text = table::repair_decimal_commas(text);
        let is_binary = text[..text.floor_char_boundary(1 << 16)].contains('\0');
        let cause = match is_binary || is_malformed {
            true => "this is a binary file of an unknown kind",
            false => "this text has no header with feature columns such as Fp1_alpha, and no numbers",
        };
        let table = (!is_binary).then(|| find_table(&text)).flatten().ok_or(Error::UnsupportedFormat(cause.into()))?;
        require!(!is_malformed, "the text is not UTF-8; save the table again as \"CSV UTF-8\"");
        read_table(&table, context)
    }
}

fn read_archive(bytes: Bytes, context: &mut ReadContext) -> Result<FileContent> {
    let zip = zip::open(Cursor::new(bytes.clone()))?;
    if zip.index_for_name("xl/workbook.xml").is_some() {
        return read_workbook(&bytes, context);
    }
    let container = numpy::open_archive(&zip);
    if container.roots.is_empty() {
        let cause = "this archive holds no arrays or sheets (a zip of files must be named .zip)";
        return Err(Error::UnsupportedFormat(cause.into()));
    }
    seed_v::read(&container, &zip)?.map_or_else(|| read_container(&container, context), |features| Ok(features.into()))
}

/// Reads the arrays of `container`: as a known layout unless `--variable` or `--axes` is set, else as the user's own.
pub fn read_container(container: &Container, context: &mut ReadContext) -> Result<FileContent> {
    let detects_layout = context.options.variable.is_none() && context.options.axes.is_empty();
    if detects_layout {
        if eeglab::is_eeglab(container, &context.file.path) {
            return eeglab::read(container, context).map(FileContent::from);
        }
        if let Some(content) = datasets::read(container, context)? {
            return Ok(content);
        }
        if let Some(features) = npz_reader::read(container, context.options)? {
            return Ok(features.into());
        }
    }
    let leaves = container.read_leaves(|_| true)?;
    if let Some(content) = bnci::read(&leaves, &context.file.path)?.filter(|_| detects_layout) {
        return Ok(content);
    }
    if let Some(summaries) = &mut context.summaries {
        let variables =
            leaves.iter().take(1000).map(|(name, array)| containers::summarise_array(name, array)).collect();
        summaries.push(FileSummary { layout: container.format_name.into(), variables, ..FileSummary::default() });
    }
    arrays::read(leaves, container.format_name, context.options)
}

fn read_workbook(bytes: &Bytes, context: &mut ReadContext) -> Result<FileContent> {
    let (sheets, requested) = (xlsx::read_sheets(bytes)?, context.options.variable.as_ref());
    let tables = sheets.iter().filter_map(|(name, text)| Some((name, find_table(text)?))).collect_vec();
    let has_data = tables.iter().any(|(_, table)| is_data_table(table));
    let is_selected =
        |(name, table): &&(&String, Table)| requested.map_or(!has_data || is_data_table(table), |sheet| sheet == *name);
    match tables.iter().filter(is_selected).exactly_one() {
        Ok((_, table)) => read_table(table, context),
        _ if tables.is_empty() => {
            Err(Error::UnsupportedFormat("this workbook has no sheet with a table of numbers".into()))
        }
        _ => {
            let preview =
                tables.iter().map(|(name, table)| vec![(*name).clone(), table.names.iter().take(8).join(", ")]);
            let preview = [vec!["Sheet".into(), "First columns".into()]].into_iter().chain(preview).collect();
            let question = Question::new("variable", "it is not known which sheet holds the data");
            Err(question.with_options(tables.iter().map(|(name, _)| name)).with_preview(preview).into())
        }
    }
}

/// Returns whether `table` holds signals or features, rather than a list of participants, stimuli or channels.
pub fn is_data_table(table: &Table) -> bool {
    text::is_recording(table, &ReadOptions::default()) || feature_table::is_feature_table(table)
}

fn read_table(table: &Table, context: &mut ReadContext) -> Result<FileContent> {
    if bids::is_event_table(table) {
        let events = bids::read_events(table, context.options)?;
        let (layout, columns, events) = ("BIDS events".into(), table.names.clone(), summarise_events(&events));
        if let Some(summaries) = &mut context.summaries {
            summaries.push(FileSummary { layout, columns, events, ..FileSummary::default() });
        }
        Err(Error::NoFeatures("this is a list of events; give it together with its recording".into()))
    } else if text::is_recording(table, context.options) {
        text::read(table, context.options).map(FileContent::Signals)
    } else {
        feature_table::read(table, context.options).map(FileContent::from)
    }
}
