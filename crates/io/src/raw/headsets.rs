//! Detects the column layouts of text files from OpenBCI, BrainFlow, OpenViBE, Mind Monitor, Emotiv and muse-lsl.

use evofa_core::{
    Result, require,
    session::{BANDS, Event, EventRole, montage},
};
use itertools::{Itertools, iproduct};

use crate::{
    containers::table::{Table, parse_float},
    tables::columns::{is_known_header, is_wrapping_counter},
};

const MUSE_CHANNELS: [&str; 4] = ["TP9", "AF7", "AF8", "TP10"];

/// The column count, EEG channel count and sample rate of BrainFlow's boards: Cyton, Cyton with Daisy, Ganglion, Muse.
const BRAINFLOW_BOARDS: [(usize, usize, f64); 5] =
    [(24, 8, 250.0), (32, 16, 125.0), (15, 4, 200.0), (7, 4, 256.0), (8, 4, 256.0)];
/// OpenViBE's stimulation codes that end a trial, a run or the experiment.
const OPENVIBE_ENDS: [&str; 6] = ["800", "1010", "32770", "32772", "32774", "32780"];
/// OpenViBE's codes that announce a trial, show the cross or feedback, beep, or mark a baseline or training.
const OPENVIBE_CUES: [&str; 13] =
    ["768", "781", "782", "785", "786", "897", "898", "32769", "32771", "32773", "32775", "32776", "33282"];

/// The roles of the columns in a text recording.
#[derive(Default)]
pub struct ColumnLayout {
    pub name: &'static str,
    pub signals: Vec<usize>,
    /// The sample rate that the file states.
    pub rate: Option<f64>,
    /// The device's default rate, used unless the timestamps contradict it.
    pub default_rate: Option<f64>,
    /// The time column, if no header identifies it.
    pub time: Option<usize>,
    /// The marker column, which may lie past the header's last column.
    pub marker: Option<usize>,
    /// Mind Monitor's band power columns, in channel-major order.
    pub band_powers: Vec<usize>,
}

impl ColumnLayout {
    /// Creates the layout called `name`, with a `marker` column and no signals yet.
    pub fn new(name: &'static str, marker: Option<usize>) -> Self {
        Self { name, marker, ..Self::default() }
    }
}

/// Returns the layout of the first headset format that matches `table`.
pub fn detect_layout(table: &Table) -> Option<ColumnLayout> {
    [detect_openbci, detect_brainflow, detect_openvibe, detect_mind_monitor, detect_emotiv, detect_muse]
        .into_iter()
        .find_map(|detect| detect(table))
}

/// Detects a table in `text`, including one in a headset's own dialect.
pub fn find_table(text: &str) -> Option<Table<'_>> {
    find_labelled_table(text).or_else(|| Table::detect(text, is_known_header))
}

/// Parses an older EmotivPRO file, which names its columns in one `labels:` cell of the first line.
fn find_labelled_table(text: &str) -> Option<Table<'_>> {
    let first_line =
        text[..text.floor_char_boundary(1 << 14)].lines().next().filter(|line| line.contains("sampling:"))?;
    let names = first_line.split(',').find_map(|cell| cell.trim().strip_prefix("labels:"))?;
    Some(Table::with_names(text, names.split_whitespace().map(String::from).collect()))
}

/// Rejects OpenBCI rows whose decimal commas cannot be distinguished from the delimiters.
pub fn check_decimal_marks(table: &Table, layout: &ColumnLayout) -> Result<()> {
    let cells = || table.sample.iter().flatten();
    let is_fraction =
        |cell: &str| cell.len() > 1 && cell.starts_with('0') && cell.bytes().all(|byte| byte.is_ascii_digit());
    require!(
        layout.name != "OpenBCI"
            || cells().any(|cell| parse_float(cell).is_some_and(|n| n.fract() != 0.0))
            || !cells().any(is_fraction),
        "its numbers have decimal commas, and commas also separate its columns; record again with a decimal point"
    );
    Ok(())
}

/// Splits an OpenViBE event into one event per code. Simultaneous codes are joined with colons.
pub fn split_openvibe_event(event: &Event) -> impl Iterator<Item = Event> {
    event.label.split(':').map(|code| {
        let role = match code {
            _ if OPENVIBE_ENDS.contains(&code) => EventRole::End,
            _ if OPENVIBE_CUES.contains(&code) => EventRole::Other,
            _ => EventRole::Label,
        };
        Event { role, ..Event::from_class(event.onset, event.duration, code) }
    })
}

/// BrainFlow files have no header, a packet counter first, and a Unix time and a marker last.
fn detect_brainflow(table: &Table) -> Option<ColumnLayout> {
    let width = table.names.len();
    let &(_, channel_count, rate) = BRAINFLOW_BOARDS.iter().find(|board| board.0 == width && !table.has_header)?;
    let list_numbers = |column| table.sample_cells(column).filter_map(parse_float).collect_vec();
    let counter = list_numbers(0).into_iter().dedup().collect_vec();
    (is_wrapping_counter(&counter) && list_numbers(width - 2).first() > Some(&1e9)).then(|| ColumnLayout {
        signals: (1..=channel_count).collect(),
        default_rate: Some(rate),
        time: Some(width - 2),
        ..ColumnLayout::new("BrainFlow", Some(width - 1))
    })
}

fn detect_openvibe(table: &Table) -> Option<ColumnLayout> {
    let (rate, marker) =
        (table.names.first()?.strip_prefix("Time:")?.strip_suffix("Hz")?, table.find_column("Event Id")?);
    let rate = parse_float(rate).filter(|&rate| rate > 0.0);
    Some(ColumnLayout { signals: (2..marker).collect(), rate, ..ColumnLayout::new("OpenViBE", Some(marker)) })
}

/// Returns the positive number that follows `key` in the lines above the header.
fn find_setting(table: &Table, key: &str) -> Option<f64> {
    let lines = table.preamble.join("\n").to_lowercase();
    let rest = lines.split_once(key)?.1.trim_start_matches([' ', '=', ':']);
    parse_float(rest.split(|c: char| !c.is_ascii_digit() && c != '.').next()?).filter(|&number| number > 0.0)
}

fn detect_openbci(table: &Table) -> Option<ColumnLayout> {
    let exg_columns = table.names.iter().positions(|name| name.starts_with("EXG Channel")).collect_vec();
    if exg_columns.is_empty() && !table.preamble.iter().any(|line| line.starts_with("%OpenBCI")) {
        return None;
    }
    let rate = find_setting(table, "sample rate");
    // Older files do not state the count. Only the Ganglion samples at 200 Hz.
    let count = find_setting(table, "number of channels").unwrap_or(match table.names.len() {
        _ if rate == Some(200.0) => 4.0,
        20..=23 => 16.0,
        _ => 8.0,
    });
    let signals =
        if exg_columns.is_empty() { (1..table.names.len()).take(count as usize).collect() } else { exg_columns };
    Some(ColumnLayout { signals, rate, ..ColumnLayout::new("OpenBCI", table.find_column("Marker Channel")) })
}

fn detect_mind_monitor(table: &Table) -> Option<ColumnLayout> {
    let signals =
        MUSE_CHANNELS.iter().map(|channel| table.find_column(&format!("RAW_{channel}"))).collect::<Option<_>>()?;
    let band_names = iproduct!(MUSE_CHANNELS, BANDS).map(|(channel, (band, _))| format!("{band}_{channel}"));
    let band_powers = band_names.map(|name| table.find_column(&name)).collect::<Option<_>>().unwrap_or_default();
    Some(ColumnLayout { signals, band_powers, ..ColumnLayout::new("Mind Monitor", table.find_column("Elements")) })
}

fn detect_emotiv(table: &Table) -> Option<ColumnLayout> {
    let is_legacy = table.preamble.iter().any(|line| line.contains("labels:"));
    let is_signal = |name: &String| (is_legacy || name.starts_with("EEG.")) && montage::is_on_scalp(name);
    let signals = table.names.iter().positions(is_signal).collect_vec();
    let rate = find_setting(table, "rate:eeg_").or_else(|| find_setting(table, "sampling:"));
    let marker = table.find_column("MarkerValueInt").or(table.find_column("MARKER"));
    (!signals.is_empty()).then(|| ColumnLayout { signals, rate, ..ColumnLayout::new("Emotiv", marker) })
}

fn detect_muse(table: &Table) -> Option<ColumnLayout> {
    let electrode_count = table.names.iter().filter(|name| montage::is_on_scalp(name)).count();
    table.find_column("timestamps").filter(|_| electrode_count == MUSE_CHANNELS.len())?;
    let signals = MUSE_CHANNELS.iter().map(|channel| table.find_column(channel)).collect::<Option<_>>()?;
    let marker = table.names.iter().position(|name| name.to_lowercase().starts_with("marker"));
    let layout = ColumnLayout::new("muse-lsl", marker.or(Some(table.names.len())));
    Some(ColumnLayout { signals, default_rate: Some(256.0), ..layout })
}
