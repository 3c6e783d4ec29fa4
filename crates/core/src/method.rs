//! The method table and the splits, with their names in flags, URLs and reports.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoEnumIterator};

use crate::Head;

/// The implementation of a method, which also determines what it is trained on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MethodKind {
    /// Classifies the features directly, with no training before the session.
    Direct(DirectMethod),
    /// A standard baseline on raw signals, which uses at most the shots.
    Signal(SignalMethod),
    /// A few-shot network with this head, trained in advance and stored in a model file.
    Network(Head),
    /// Like `Network`, with its adapter updated by EvoFA in each episode. If the method also sees the unlabelled
    /// calibration, it is EvoFA-U, which first fits a layer to that.
    Evofa(Head),
    /// Trained on the labelled source sessions of a study, and never calibrated.
    Supervised(SupervisedMethod),
    /// Fitted on the source sessions of a study, and calibrated in each episode.
    Online(OnlineMethod),
}

/// The classifiers of [`MethodKind::Direct`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DirectMethod {
    Calibrated,
    NearestMean,
    Lda,
}

/// The classifiers of [`MethodKind::Signal`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SignalMethod {
    CspLda,
    Mdm,
    TangentLr,
    Cca,
}

/// The encoders of [`MethodKind::Supervised`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum SupervisedMethod {
    Dbn,
    Gcn,
    Dgcnn,
    G2g,
}

/// The classifiers of [`MethodKind::Online`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnlineMethod {
    Ic,
    SStm,
    MsSStm,
}

/// The data of the scored session that a method sees, besides the query.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MethodInputs {
    Nothing,
    /// The episode's labelled support windows.
    Shots,
    /// The shots, and all of the fold's support windows without their labels.
    ShotsAndUnlabelled,
    /// All of the fold's support windows with their labels.
    AllLabels,
}

/// Defines [`Method`] and its accessors from one row per method.
macro_rules! define_methods {
    ($(
        $method:ident: $name:tt, $revision:tt, $title:tt, $kind:ident($detail:expr), $inputs:ident, $baseline:expr;
    )+) => {
        /// A classification method.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(Serialize, Deserialize, Display, EnumString, EnumIter)]
        #[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
        #[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
        pub enum Method {$(
            #[serde(rename = $name)]
            #[strum(serialize = $name)]
            #[cfg_attr(feature = "cli", value(name = $name))]
            $method,
        )+}

        impl Method {
            /// Returns the display name.
            pub fn title(self) -> &'static str {
                match self { $(Self::$method => $title,)+ }
            }

            /// Returns the revision, which rises whenever the same data, settings and model give other predictions.
            pub fn revision(self) -> u32 {
                match self { $(Self::$method => $revision,)+ }
            }

            /// Returns the implementation.
            pub fn kind(self) -> MethodKind {
                match self { $(Self::$method => MethodKind::$kind($detail),)+ }
            }

            /// Returns the data of the scored session that the method sees.
            pub fn inputs(self) -> MethodInputs {
                match self { $(Self::$method => MethodInputs::$inputs,)+ }
            }

            /// Returns the method that this one is compared against.
            pub fn baseline(self) -> Option<Self> {
                use Method::*;
                match self { $(Self::$method => $baseline,)+ }
            }
        }
    };
}

// Variant: name, revision, title, kind, inputs, baseline. Reports list the methods in this order.
define_methods! {
    Calibrated: "calibrated", 3, "Calibrated prototypes", Direct(DirectMethod::Calibrated), ShotsAndUnlabelled,
        Some(NearestMean);
    NearestMean: "nearest-mean", 1, "Nearest mean", Direct(DirectMethod::NearestMean), Shots, None;
    Protonet: "protonet", 1, "ProtoNet", Network(Head::Protonet), Shots, Some(NearestMean);
    ProtonetEvofa: "protonet+evofa", 1, "ProtoNet + EvoFA", Evofa(Head::Protonet), Shots, Some(Protonet);
    ProtonetEvofaU: "protonet+evofa-u", 1, "ProtoNet + EvoFA-U", Evofa(Head::Protonet), ShotsAndUnlabelled,
        Some(Protonet);
    Matchingnet: "matchingnet", 1, "MatchingNet", Network(Head::Matchingnet), Shots, Some(NearestMean);
    MatchingnetEvofa: "matchingnet+evofa", 1, "MatchingNet + EvoFA", Evofa(Head::Matchingnet), Shots, Some(Matchingnet);
    MatchingnetEvofaU: "matchingnet+evofa-u", 1, "MatchingNet + EvoFA-U", Evofa(Head::Matchingnet), ShotsAndUnlabelled,
        Some(Matchingnet);
    Relationnet: "relationnet", 1, "RelationNet", Network(Head::Relationnet), Shots, Some(NearestMean);
    RelationnetEvofa: "relationnet+evofa", 1, "RelationNet + EvoFA", Evofa(Head::Relationnet), Shots, Some(Relationnet);
    RelationnetEvofaU: "relationnet+evofa-u", 1, "RelationNet + EvoFA-U", Evofa(Head::Relationnet), ShotsAndUnlabelled,
        Some(Relationnet);
    Lda: "lda", 1, "LDA, all labels", Direct(DirectMethod::Lda), AllLabels, None;
    CspLda: "csp-lda", 1, "CSP + LDA", Signal(SignalMethod::CspLda), Shots, Some(Calibrated);
    Mdm: "mdm", 1, "MDM", Signal(SignalMethod::Mdm), Shots, Some(Calibrated);
    TangentLr: "tangent-lr", 1, "Tangent space + LR", Signal(SignalMethod::TangentLr), Shots, Some(Calibrated);
    Cca: "cca", 1, "CCA", Signal(SignalMethod::Cca), Nothing, Some(Calibrated);
    Dbn: "dbn", 1, "DBN", Supervised(SupervisedMethod::Dbn), Nothing, None;
    Gcn: "gcn", 1, "GCN", Supervised(SupervisedMethod::Gcn), Nothing, None;
    Dgcnn: "dgcnn", 1, "DGCNN", Supervised(SupervisedMethod::Dgcnn), Nothing, None;
    G2g: "g2g", 1, "G2G", Supervised(SupervisedMethod::G2g), Nothing, None;
    Ic: "ic", 1, "IC", Online(OnlineMethod::Ic), Shots, None;
    SStm: "s-stm", 1, "S-STM", Online(OnlineMethod::SStm), ShotsAndUnlabelled, None;
    MsSStm: "ms-s-stm", 1, "MS-S-STM", Online(OnlineMethod::MsSStm), ShotsAndUnlabelled, None;
}

impl Method {
    /// Returns the methods that use `head`: without EvoFA, then with the paper's.
    pub fn for_head(head: Head) -> [Self; 2] {
        let find_method = |kind| Self::iter().find(|method| method.kind() == kind).expect("each head has both rows");
        [MethodKind::Network(head), MethodKind::Evofa(head)].map(find_method)
    }

    /// Returns the head of the few-shot network that the method runs, if any.
    pub fn head(self) -> Option<Head> {
        match self.kind() {
            MethodKind::Network(head) | MethodKind::Evofa(head) => Some(head),
            MethodKind::Direct(_) | MethodKind::Signal(_) | MethodKind::Supervised(_) | MethodKind::Online(_) => None,
        }
    }

    /// Returns whether the method updates the adapter with EvoFA.
    pub fn runs_evofa(self) -> bool {
        matches!(self.kind(), MethodKind::Evofa(_))
    }

    /// Returns whether the method is EvoFA-U, which also adapts to the unlabelled calibration.
    pub fn is_evofa_u(self) -> bool {
        self.runs_evofa() && self.fits_calibration()
    }

    /// Returns whether the method is one of the baselines on raw signals.
    pub fn needs_signals(self) -> bool {
        matches!(self.kind(), MethodKind::Signal(_))
    }

    /// Returns whether the method is one of the supervised baselines.
    pub fn is_supervised(self) -> bool {
        matches!(self.kind(), MethodKind::Supervised(_))
    }

    /// Returns whether the method is trained from scratch on source sessions, and so runs only in a study.
    pub fn needs_study(self) -> bool {
        matches!(self.kind(), MethodKind::Supervised(_) | MethodKind::Online(_))
    }

    /// Returns whether the method's predictions are independent of the shots.
    pub fn ignores_shots(self) -> bool {
        matches!(self.inputs(), MethodInputs::Nothing | MethodInputs::AllLabels)
    }

    /// Returns whether the method is fitted on all of a fold's support, which in the window split includes the queries.
    pub fn fits_calibration(self) -> bool {
        matches!(self.inputs(), MethodInputs::ShotsAndUnlabelled | MethodInputs::AllLabels)
    }
}

/// A way to divide a session's windows into support and query sets.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, Display, EnumString, EnumIter,
)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Split {
    /// `trial` if every class has two trials, else `time`; with `window` beside it
    Auto,
    /// Queries come from trials that gave no shots
    Trial,
    /// Shots come from one session, queries from the same subject's next session
    Session,
    /// Shots come from each class's first trial, queries from the later ones
    Online,
    /// Shots come from each trial's first half, queries from its second
    Time,
    /// Shots and queries come from one pool, as in the EvoFA paper; optimistic
    Window,
}

/// The data that make up one shot, and that one decision is made for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, Display, EnumString, EnumIter)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ShotUnit {
    #[default]
    Window,
    Trial,
}

impl ShotUnit {
    /// Returns whether this is the default, which reports omit.
    pub fn is_window(&self) -> bool {
        *self == Self::Window
    }
}

/// The features that a method derives from a raw recording.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, Display, EnumString, EnumIter)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Representation {
    /// calibrated weights all four; the other methods use entropy
    Auto,
    /// Differential entropy by channel and band, as in a feature file
    #[default]
    Entropy,
    /// Each band's covariance, in tangent space
    Covariance,
    /// The power from 8 to 31 Hz of blindly separated sources
    Sources,
    /// The amplitude at each frequency, through spatial filters
    Spectrum,
}

impl Representation {
    /// Returns whether this is one representation with spatial filters, which are fitted on a fold's support.
    pub fn is_single_spatial(self) -> bool {
        !matches!(self, Self::Auto | Self::Entropy)
    }
}

/// Returns the number of queries that an episode has per class.
pub fn count_queries_per_class(class_count: usize) -> usize {
    if class_count < 5 { 10 } else { 5 }
}

/// EvoFA's iteration and snapshot counts per episode.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Adaptation {
    pub iterations: usize,
    pub snapshots: usize,
}

impl Adaptation {
    /// The default iteration and snapshot counts.
    pub const DEFAULT: Self = Self { iterations: 3, snapshots: 12 };

    /// Limits `snapshots` to the `snapshot_count` that a model stores.
    pub fn limit_snapshots(self, snapshot_count: usize) -> Self {
        Self { snapshots: self.snapshots.min(snapshot_count), ..self }
    }
}
