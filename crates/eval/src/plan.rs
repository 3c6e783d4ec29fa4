//! Plans which splits can validly be scored on a session, and records a warning for each that cannot.

use std::cell::OnceCell;

use evofa_core::{
    Error, Result,
    method::{Method, MethodKind, ShotUnit, Split},
    report::{Claim, Curve, Panel},
    require,
    session::{Design, Independence, Order, Session, TrialOrder, UNKNOWN_SUBJECT},
    settings::ValidatedSettings,
    text::{format_count, format_list},
};
use itertools::Itertools;

use crate::{
    episode::ClassPools,
    interval::MIN_TRIALS,
    rows::RowLayout,
    split::{self, Fold},
};

/// The calibration lengths to evaluate, in seconds per class.
const CALIBRATION_SECONDS: [f64; 9] = [1.0, 2.0, 5.0, 10.0, 20.0, 60.0, 120.0, 300.0, 900.0];

/// The splits, methods and shot counts to score on one session.
pub struct SessionPlan<'a> {
    pub session: &'a Session,
    pub settings: &'a ValidatedSettings,
    pub design: Design,
    pub rows: RowLayout<'a>,
    /// The first is the headline split, whose accuracy the report quotes unless it is optimistic.
    pub splits: Vec<SplitPlan>,
    pub methods: MethodPlan,
    pub warnings: Vec<String>,
    /// The entries of `warnings` that concern interpolated channels.
    pub interpolation_warnings: Vec<String>,
    /// The channels that a model needs and the session lacks.
    pub interpolated_channels: Vec<String>,
    /// The cache of [`Self::get_permutations`].
    pub(crate) permutations: OnceCell<Vec<Vec<u8>>>,
}

/// The methods that can run on a session.
#[derive(Default)]
pub struct MethodPlan {
    pub curves: Vec<Curve>,
    /// Whether `calibrated` runs and has a model's filters for the session's classes.
    pub allows_zero_shots: bool,
    /// Whether any model in use was trained on this session, or `None` if no model is in use.
    pub was_trained_on: Option<bool>,
}

/// One split of the session, with its folds and feasible shot counts.
pub struct SplitPlan {
    pub panel: Panel,
    pub folds: Vec<Fold>,
    pub pools: ClassPools,
    pub shots: Vec<usize>,
}

/// One split, method and shot count to score: a point on an accuracy curve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ShotPlan {
    /// An index into [`SessionPlan::splits`].
    pub split_index: usize,
    pub method: Method,
    pub shots: usize,
}

impl<'a> SessionPlan<'a> {
    /// Plans the splits of `session`, with no methods yet. Returns an error if no split and shot count is feasible.
    pub fn new(session: &'a Session, settings: &'a ValidatedSettings) -> Result<Self> {
        let (splits, methods, warnings, interpolation_warnings, interpolated_channels, permutations) =
            Default::default();
        let design = Design::from_session(session);
        let mut plan = Self {
            session,
            settings,
            design,
            rows: RowLayout::new(session, settings.unit),
            splits,
            methods,
            warnings,
            interpolation_warnings,
            interpolated_channels,
            permutations,
        };
        if settings.split == Split::Session && session.subject.as_deref() == Some(UNKNOWN_SUBJECT) {
            let warning = "The files do not say whose they are, so all are taken as one person's, in the order given. \
                           Names such as sub-01_ses-2.csv keep people apart.";
            plan.warnings.push(warning.into());
        }
        plan.warnings.extend(plan.rows.describe_cropping());
        let splits = plan.select_splits()?;
        plan.add_splits(&splits)?;
        Ok(plan)
    }

    /// Sets the methods, and removes the splits and shot counts that none uses. Returns an error if nothing remains.
    pub fn set_methods(&mut self, methods: MethodPlan) -> Result<()> {
        self.methods = methods;
        let used = self.iter_shot_plans().map(|shot_plan| (shot_plan.split_index, shot_plan.shots)).collect_vec();
        for (index, split) in self.splits.iter_mut().enumerate() {
            split.shots.retain(|&shots| used.contains(&(index, shots)));
        }
        self.splits.retain(|split| !split.shots.is_empty());
        let reasons = self.warnings.join(" ");
        require!(!self.splits.is_empty(), "nothing is left to score. {}", reasons.trim_end_matches('.'));
        Ok(())
    }

    /// Returns the methods that run.
    pub fn iter_methods(&self) -> impl Iterator<Item = Method> {
        self.methods.curves.iter().map(|curve| curve.method)
    }

    /// Returns every combination of split, method and shot count to score.
    pub fn iter_shot_plans(&self) -> impl Iterator<Item = ShotPlan> {
        let pairs = self.iter_methods().cartesian_product(self.splits.iter().enumerate());
        let allowed = pairs.filter(|(method, (_, split))| split.panel.shows_method(*method));
        let shot_plans = allowed.flat_map(|(method, (split_index, split))| {
            split.shots.iter().map(move |&shots| ShotPlan { split_index, method, shots })
        });
        shot_plans
            .filter(|plan| plan.shots > 0 || (plan.method == Method::Calibrated && self.methods.allows_zero_shots))
    }

    /// Returns the method and the calibration lengths to evaluate, in seconds per class.
    ///
    /// The last length is the longest that every class has.
    pub fn list_lengths(&self) -> Option<(Method, Vec<f64>)> {
        let SplitPlan { panel, folds, .. } = &self.splits[0];
        let method = self.iter_methods().find(|method| matches!(method.kind(), MethodKind::Direct(_)))?;
        let max_seconds = folds.iter().flat_map(|fold| fold.sum_support_seconds(self.session)).reduce(f64::min)?;
        let min_seconds = self.session.compute_duration(self.rows.shot_length);
        let shorter =
            CALIBRATION_SECONDS.into_iter().filter(|seconds| (min_seconds..0.8 * max_seconds).contains(seconds));
        let can_truncate = panel.claim != Claim::Optimistic && self.session.order == Order::InTime;
        let can_truncate = can_truncate && max_seconds + 1e-6 >= min_seconds;
        (can_truncate && self.settings.target > 0).then(|| (method, shorter.chain([max_seconds]).collect()))
    }

    /// Returns the class that has only one trial, if dropping it would allow trials to be held out.
    pub(crate) fn find_single_trial_class(&self) -> Option<String> {
        match *self.design.single_trial_classes {
            [class] if self.session.classes.len() > 2 => Some(self.session.classes[class].clone()),
            _ => None,
        }
    }

    /// Returns the splits that the design, the unit and the representation all allow.
    fn select_splits(&mut self) -> Result<Vec<Split>> {
        let mut splits = self.select_design_splits()?;
        let spectra = self.session.windows.spectra.as_ref();
        if self.settings.unit == ShotUnit::Trial {
            splits.retain(|split| !matches!(split, Split::Time | Split::Window));
            let reason = match self.settings.split {
                Split::Auto => "every class needs two trials or more".into(),
                split => format!("the {split} split divides a trial between shots and queries"),
            };
            require!(!splits.is_empty(), "the unit cannot be `trial`: {reason}");
            require!(self.session.order != Order::Shuffled, "the unit cannot be `trial`: the trials are not known");
        } else if let Some(spectra) = spectra.filter(|spectra| spectra.representation.is_single_spatial()) {
            splits.retain(|&split| split != Split::Window);
            let name = spectra.representation;
            require!(
                !splits.is_empty(),
                "in the window split, the representation `{name}` would be fitted on the queries"
            );
        }
        Ok(splits)
    }

    fn select_design_splits(&mut self) -> Result<Vec<Split>> {
        let (session, design) = (self.session, &self.design);
        let class_names = format_list(design.single_trial_classes.iter().map(|&class| session.quote_class(class)));
        let trial_error = match session.order {
            Order::Shuffled => Some("the rows look shuffled and are not grouped into trials".to_owned()),
            _ => (!class_names.is_empty()).then(|| format!("there is only one recording of {class_names}")),
        };
        let time_error = (session.order != Order::InTime).then_some("the rows are not in time order");
        if let Some(reason) = time_error.filter(|_| self.settings.calibration_seconds.is_some()) {
            return Err(Error::Invalid(format!("the first seconds of the calibration cannot be taken: {reason}")));
        }
        match (self.settings.split, &trial_error, time_error) {
            (Split::Trial | Split::Online, Some(reason), _) => {
                Err(Error::Invalid(format!("trials cannot be held out: {reason}")))
            }
            (Split::Time, _, Some(reason)) => Err(Error::Invalid(format!("the time split cannot be made: {reason}"))),
            (Split::Auto, None, _) => Ok(vec![Split::Trial, Split::Window]),
            (Split::Auto, Some(reason), Some(_)) => {
                let advice = "Add a `trial` column, or keep the rows in time order.";
                self.warnings.push(format!("No held-out score can be had: {reason}. {advice}"));
                Ok(vec![Split::Window])
            }
            (Split::Auto, Some(reason), None) if design.is_smoothed => {
                self.warnings.push(format!(
                    "No headline: {reason} and the features look smoothed, so even meaningless labels would score near \
                     100%. Record three trials or more of each class, in mixed order."
                ));
                Ok(vec![Split::Window])
            }
            (Split::Auto, Some(_), None) => Ok(vec![Split::Time, Split::Window]),
            (requested, ..) => Ok(vec![requested]),
        }
    }

    fn add_splits(&mut self, splits: &[Split]) -> Result<()> {
        let (session, unit) = (self.session, self.settings.unit);
        let mut shortfalls = Vec::new();
        for &split in splits {
            let folds = match split {
                Split::Trial => self.truncate_folds(split::split_by_trial(session)),
                Split::Session => self.truncate_folds(split::split_by_session(session)),
                Split::Online => self.truncate_folds(split::split_by_first_trial(session)),
                Split::Time => self.truncate_folds(split::split_by_time(session)),
                Split::Window | Split::Auto => split::split_by_window(session),
            };
            if split == Split::Window && self.settings.calibration_seconds.is_some() {
                self.warnings
                    .push("The window split draws on the whole session: its calibration cannot be cut short.".into());
            }
            let pools = self.rows.build_pools(&folds);
            let (max_shots, class) = pools.find_max_shots();
            let (shots, infeasible): (Vec<_>, Vec<_>) =
                self.settings.shots.iter().partition(|&&shots| shots.max(1) <= max_shots);
            if !infeasible.is_empty() {
                let requested = format_list(&infeasible) + if infeasible == [1] { " shot" } else { " shots" };
                let limit = format!("{} allows {}", session.quote_class(class), format_count(max_shots, "shot"));
                let has_lost_copies = split != Split::Window && split::count_duplicates(session) > 0;
                let is_truncated = unit == ShotUnit::Trial && self.settings.calibration_seconds.is_some();
                let cause = match (is_truncated, has_lost_copies) {
                    (true, _) => " (only whole trials within --calibration-seconds count)",
                    (_, true) => " (a copy of a query cannot be a shot)",
                    _ => "",
                };
                shortfalls.push(format!("too few {unit}s for {requested} in the {split} split: {limit}{cause}"));
            }
            if !shots.is_empty() {
                self.splits.push(SplitPlan { panel: self.build_panel(split, folds.len()), folds, pools, shots });
            }
        }
        require!(!self.splits.is_empty(), "{}", shortfalls[0]);
        self.warnings.extend(shortfalls.iter().map(|shortfall| format!("Left out, with {shortfall}.")));
        Ok(())
    }

    /// Truncates each fold's calibration to `settings.calibration_seconds`, if that is set.
    pub(crate) fn truncate_folds(&self, folds: Vec<Fold>) -> Vec<Fold> {
        let Some(seconds) = self.settings.calibration_seconds else { return folds };
        folds.iter().map(|fold| fold.truncate_support(self.session, seconds as f64)).collect()
    }

    fn build_panel(&self, split: Split, fold_count: usize) -> Panel {
        let design = &self.design;
        let same_trials = Some("shots and queries come from the same trials".to_owned());
        let (claim, no_interval) = match split {
            Split::Window | Split::Auto => (Claim::Optimistic, same_trials),
            Split::Time => (if design.is_smoothed { Claim::Optimistic } else { Claim::Recordings }, same_trials),
            _ if self.session.order == Order::Shuffled => (Claim::Classes, Some("the trials are not known".into())),
            _ if design.shuffle.is_none() => {
                let reason = match self.session.trial_order == TrialOrder::Unknown {
                    true => "the order of the trials is unknown",
                    false => "class follows the order of the trials",
                };
                (if design.is_confounded { Claim::Recordings } else { Claim::Classes }, Some(reason.into()))
            }
            _ if self.session.independence != Independence::Supported => {
                (Claim::Classes, Some("the trials may not be independent".into()))
            }
            _ if design.min_trial_count < MIN_TRIALS + usize::from(split == Split::Online) => {
                (Claim::Classes, Some("a class has fewer than three trials to score".into()))
            }
            _ if self.settings.episodes < fold_count => {
                (Claim::Classes, Some(format!("it takes {fold_count} episodes to hold out every trial")))
            }
            _ => (Claim::Classes, None),
        };
        let (fold_count, unit) = (Some(fold_count), self.settings.unit);
        Panel { split, claim, interval_over: "trials".into(), no_interval, fold_count, unit }
    }
}
