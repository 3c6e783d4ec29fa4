//! Evaluation settings, which have the same names as CLI flags and as URL parameters.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString};

use crate::{
    Error, Head, Result,
    flags::{FlagEnum, FlagValue, check_range, declare_flags},
    method::{Adaptation, Method, ShotUnit, Split},
    session::ReadOptions,
    sorting::CompactSort,
    text::{parse_integer, parse_list, parse_optional_integer},
};

declare_flags! {
    /// The settings of an evaluation.
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    pub struct Settings {
        "Evaluation" {
            /// The methods to score. dbn and those listed after it run only in a study, where the protocol sets the default
            methods: Vec<Method>,
                default[Method::Calibrated, Method::NearestMean, Method::Protonet, Method::ProtonetEvofa],
                parse(parse_methods), arg(value_name = "A,B", alias = "method");
            /// Labelled windows (or trials) per class. 0 adds zero-shot calibration, if the model has the same classes
            shots: Vec<usize>, default[1, 2, 3, 5, 10, 20], range(0..=1000), arg(value_name = "1,5"),
                form(1, "Shots", "Labelled windows or trials per class");
            /// What one shot is, and what one decision is made for
            #[serde(default, skip_serializing_if = "ShotUnit::is_window")]
            unit: ShotUnit, default(ShotUnit::Window), form(2, "Unit", "Of a shot and a decision");
            /// Episodes (random draws of shots and queries) for each shot count
            episodes: usize, default(200), range(1..=100_000), arg(value_name = "N"),
                form(3, "Episodes", "Random draws for each shot count");
            /// How windows are split between shots (the support set) and queries
            split: Split, default(Split::Auto), form(4, "Split", "session needs two files of a person");
            /// EvoFA's adaptation iterations per episode
            iterations: usize, default(Adaptation::DEFAULT.iterations), range(0..=1000), arg(value_name = "N"),
                form(8, "EvoFA iterations", "Adaptation rounds per episode");
            /// EvoFA's source snapshots per iteration
            snapshots: usize, default(Adaptation::DEFAULT.snapshots), range(1..=1000), arg(value_name = "N"),
                form(9, "EvoFA snapshots", "Source samples in each round");
            /// Label permutations for the permutation test; 0 disables the test
            permutations: usize, default(199), range(0..=9999), arg(value_name = "N"),
                form(7, "Permutations", "For the test; 0 for none");
            /// Target accuracy: the report gives the calibration length that reaches it; 0 disables this analysis
            target: usize, default(80), range(0..=100), parse(parse_percent), arg(value_name = "PERCENT"),
                form(5, "Target accuracy, %", "For \"how long must I record?\"");
            /// Use only the first seconds of each class's calibration [default: all]
            calibration_seconds: Option<usize>, range(1..=1_000_000), parse(parse_optional_integer), unset("all"),
                arg(value_name = "SECONDS"), form(6, "Calibration seconds", "Of each class, from its start");
            /// Random seed. The same seed gives the same report
            seed: u32, default(0), arg(value_name = "S"), form(10, "Seed", "The same seed gives the same result");
        }
    }
}

/// The device that the user requests for the networks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, EnumIter)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[strum(serialize_all = "lowercase")]
pub enum DeviceChoice {
    /// A hardware GPU for the networks, unless it is slower than the CPU or the job would end before it starts
    #[default]
    Auto,
    /// WebGPU for the networks, even on a software adapter
    Gpu,
    Cpu,
}

impl FlagEnum for DeviceChoice {}
impl FlagEnum for Head {}
impl FlagEnum for Method {}
impl FlagEnum for ShotUnit {}
impl FlagEnum for Split {}

impl Settings {
    /// Returns whether `methods` is the default list.
    pub fn has_default_methods(&self) -> bool {
        self.methods == Self::default().methods
    }

    /// Switches every network method to `head`, so that a custom model with that head is used.
    pub fn set_head(&mut self, head: Head) {
        let methods = self.methods.iter_mut().filter(|method| method.head().is_some());
        methods.for_each(|method| *method = Method::for_head(head)[usize::from(method.runs_evofa())]);
    }

    /// Checks that every setting is in range, and returns the settings with their lists sorted and deduplicated.
    pub fn validate(mut self) -> Result<Self> {
        self.methods = self.methods.into_iter().sorted_compact().dedup().collect();
        self.shots = self.shots.into_iter().sorted_compact().dedup().collect();
        if self.methods.is_empty() {
            return Err(Error::InvalidSetting("choose at least one method".into()));
        }
        check_range("the number of shot counts", &[self.shots.len()], 1..=30)?;
        self.check_ranges()?;
        Ok(self)
    }

    /// Returns the EvoFA adaptation settings.
    pub fn adaptation(&self) -> Adaptation {
        Adaptation { iterations: self.iterations, snapshots: self.snapshots }
    }

    /// Parses settings and read options from (flag name, value) pairs, as stored in a report.
    pub fn from_flag_values(flags: impl IntoIterator<Item = (String, String)>) -> Result<(Self, ReadOptions)> {
        let (mut settings, mut options) = (Self::default(), ReadOptions::default());
        for (name, text) in flags {
            if !settings.set_flag(&name, &text)? && !options.set_flag(&name, &text)? {
                return Err(Error::InvalidSetting(format!("there is no setting named \"{name}\"")));
            }
        }
        Ok((settings.validate()?, options))
    }

    /// Returns each setting as a (flag name, value) pair that [`Self::set_flag`] accepts. The default unit is omitted,
    /// so that a report's settings equal those of a release without that flag.
    pub fn to_flag_values(&self) -> Vec<(&'static str, String)> {
        self.list_flags().into_iter().filter(|(name, _)| *name != "unit" || !self.unit.is_window()).collect()
    }
}

/// Parses a list of methods. URL decoding turns the plus sign in `protonet+evofa` into a space, which this reverses.
fn parse_methods(name: &str, text: &str) -> Result<Vec<Method>> {
    FlagValue::parse(name, &parse_list(text).join(",").replace(' ', "+"))
}

fn parse_percent(name: &str, text: &str) -> Result<usize> {
    parse_integer(name, text.trim_end_matches('%'))
}
