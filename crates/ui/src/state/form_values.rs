//! The typed values of the form, and their conversion to and from text.

use std::collections::BTreeMap;

use evofa_core::{
    Error, Head, Result,
    flags::FormField,
    method::Method,
    session::ReadOptions,
    settings::{Backbone, DeviceChoice, FigureSettings, LabellingSettings, Protocol, Settings, TrainConfig},
    text::parse_choice,
};
use itertools::Itertools;

use super::request::Tab;

/// The text of each field by key. A key is the command line's flag name, with a prefix where two flags share one.
pub type Flags = BTreeMap<String, String>;

/// The key prefix of the read options of the recording to label.
pub const RECORDING_PREFIX: &str = "recording-";

/// The training settings that do not apply to the encoder.
pub const G2G_KEYS: [&str; 2] = ["width", "device"];

/// The fields that no settings struct declares under the same key.
const PAGE_FIELDS: &[FormField] = &[
    FormField::new::<DeviceChoice>("device", "Device", "auto runs the networks on the faster one"),
    FormField::new::<Backbone>("backbone", "Backbone", "pretrained fine-tunes the built-in encoder"),
    FormField::new::<Head>("head", "Network", ""),
    FormField::new::<Protocol>("protocol", "Protocol", ""),
    FormField::new::<String>("methods", "Methods", ""),
    FormField::new::<String>("study-methods", "Methods", ""),
];

/// Every setting of the page.
#[derive(Clone, Default, PartialEq)]
pub struct FormValues {
    pub settings: Settings,
    pub device: DeviceChoice,
    pub options: ReadOptions,
    pub recording_options: ReadOptions,
    pub labelling: LabellingSettings,
    pub train_config: TrainConfig,
    pub backbone: Backbone,
    pub head: Head,
    pub protocol: Protocol,
    /// `None` selects the protocol's default methods.
    study_methods: Option<Vec<Method>>,
    pub figure: FigureSettings,
}

impl FormValues {
    /// Parses `flags`. An invalid flag keeps its default value and is returned with its error.
    pub fn parse(flags: &Flags) -> (Self, Vec<(String, Error)>) {
        let (mut values, mut errors) = (Self::default(), Vec::new());
        for (key, text) in flags {
            match values.clone().with_flag(key, text) {
                Ok(updated) => values = updated,
                Err(error) => errors.push((key.clone(), error)),
            }
        }
        (values, errors)
    }

    fn with_flag(mut self, key: &str, text: &str) -> Result<Self> {
        let mut labelling = LabellingSettings::default();
        match key {
            "device" => self.device = parse_choice(key, text)?,
            "backbone" => self.backbone = parse_choice(key, text)?,
            "head" => self.head = parse_choice(key, text)?,
            "protocol" => self.protocol = parse_choice(key, text)?,
            "study-methods" if text == "default" => {}
            "study-methods" => self.study_methods = Some(Self::default().with_flag("methods", text)?.settings.methods),
            _ if self.settings.set_flag(key, text)? => self.settings = self.settings.validate()?,
            _ if self.options.set_flag(key, text)? => self.options.validate()?,
            _ if self.train_config.set_flag(key, text)? => self.train_config.validate()?,
            _ if self.figure.set_flag(key, text)? => self.figure.validate()?,
            // Validated alone, since a conflict between two labelling settings belongs to neither field.
            _ if labelling.set_flag(key.trim_start_matches("predict-"), text)? => {
                labelling.validate()?;
                self.labelling.set_flag(key.trim_start_matches("predict-"), text)?;
            }
            _ => {
                self.recording_options.set_flag(key.trim_start_matches(RECORDING_PREFIX), text)?;
                self.recording_options.validate()?;
            }
        }
        self.labelling.seed = self.settings.seed;
        Ok(self)
    }

    /// Returns the methods that a study runs.
    pub fn list_study_methods(&self) -> Vec<Method> {
        self.study_methods.clone().unwrap_or_else(|| self.protocol.default_methods())
    }

    /// Returns the keys and canonical texts of the settings that determine the result of `tab`.
    pub fn list_flags(&self, tab: Tab) -> Vec<(String, String)> {
        let (seed, device) = (("seed", self.settings.seed.to_string()), ("device", self.device.to_string()));
        let mut flags = match tab {
            Tab::Evaluate => [self.settings.list_flags(), vec![device]].concat(),
            Tab::Label => self.labelling.list_flags(),
            Tab::Train => {
                let network = [("backbone", self.backbone.to_string()), ("head", self.head.to_string())];
                let mut flags = [self.train_config.list_flags(), network.into(), vec![seed, device]].concat();
                flags.retain(|(name, _)| self.backbone == Backbone::G2g || !G2G_KEYS.contains(name));
                flags
            }
            Tab::Study => {
                let methods =
                    self.study_methods.as_ref().filter(|&methods| *methods != self.protocol.default_methods());
                let methods = ("study-methods", methods.map_or("default".into(), |methods| methods.iter().join(",")));
                let others = vec![("protocol", self.protocol.to_string()), methods, device];
                let mut flags = [self.settings.list_flags(), self.train_config.list_flags(), others].concat();
                flags.retain(|(name, _)| !["methods", "permutations", "target", "task", "credit"].contains(name));
                flags
            }
        };
        flags.extend(self.options.list_flags());
        let to_key = |name: &str| if (tab, name) == (Tab::Label, "shots") { "predict-shots" } else { name }.to_owned();
        let mut flags = flags.into_iter().map(|(name, text)| (to_key(name), text)).collect_vec();
        for (name, text) in self.recording_options.list_flags() {
            if tab == Tab::Label && ReadOptions::FILE_FLAGS.contains(&name) {
                flags.push((format!("{RECORDING_PREFIX}{name}"), text));
            }
        }
        flags
    }

    /// Returns the canonical text of every field.
    pub fn to_flags(&self) -> Flags {
        let mut flags = Flags::new();
        flags.extend(Tab::ALL.into_iter().flat_map(|tab| self.list_flags(tab)));
        flags.insert("axis-range".into(), self.figure.axis_range.iter().join(","));
        flags
    }
}

/// Returns the description of the field `key`.
pub fn find_field(key: &str) -> Option<FormField> {
    let find_in = |fields: &[FormField], name: &str| fields.iter().find(|field| field.name == name).copied();
    let (labelling, reading) = (LabellingSettings::FORM_FIELDS, ReadOptions::FORM_FIELDS);
    let lists =
        [PAGE_FIELDS, Settings::FORM_FIELDS, TrainConfig::FORM_FIELDS, FigureSettings::FORM_FIELDS, labelling, reading];
    let field = lists.into_iter().find_map(|fields| find_in(fields, key));
    field
        .or_else(|| find_in(labelling, key.strip_prefix("predict-")?))
        .or_else(|| find_in(reading, key.strip_prefix(RECORDING_PREFIX)?))
}

/// Returns whether `key` is a read option of the open files.
pub fn is_read_option(key: &str) -> bool {
    ReadOptions::FORM_FIELDS.iter().any(|field| field.name == key)
}

/// Returns whether `key` describes the recording to label.
pub fn is_recording_option(key: &str) -> bool {
    key.starts_with(RECORDING_PREFIX)
}

/// Formats the `flags` that differ from their defaults with their fields' labels: " (Seed 3; Shots 1,5)", or "".
pub fn describe_flags(flags: &[&Flags]) -> String {
    let defaults = FormValues::default().to_flags();
    let changed = flags.iter().copied().flatten().filter(|&(key, text)| defaults.get(key) != Some(text));
    let text = changed.filter_map(|(key, text)| Some(format!("{} {text}", find_field(key)?.label))).join("; ");
    if text.is_empty() { text } else { format!(" ({text})") }
}
