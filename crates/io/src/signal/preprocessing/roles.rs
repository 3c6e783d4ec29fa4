//! Decides which channels become features, which are interpolated, and which form the reference.

use evofa_core::{
    Error, Result,
    diagnostic::Diagnostics,
    require,
    session::{ReadOptions, SessionFaults, Signal, SignalKind, Unit, montage},
    text::{format_count, format_list},
};
use itertools::Itertools;

use super::flags::{AVERAGE_KEYWORD, BADS_KEYWORD, contains_keyword};

/// The roles of a recording's channels, as indices among all of its channels.
#[derive(Default)]
pub struct ChannelRoles {
    pub features: Vec<usize>,
    /// Selected channels that are not features because they are bad, dead or the sole reference.
    pub removed: Vec<usize>,
    pub interpolated: Vec<usize>,
    /// The channels from which `interpolated` are computed.
    pub sources: Vec<usize>,
    /// The channels whose mean is subtracted from every feature channel.
    pub reference: Vec<usize>,
}

/// All channels of a recording, and the faults that screening found in its session.
struct ChannelTable<'a> {
    names: &'a [String],
    signals: &'a [&'a Signal],
    faults: &'a [&'a SessionFaults],
}

impl ChannelRoles {
    /// Assigns the roles. `eeg_indices` are the EEG channels among `signals`, which have `names`.
    pub fn assign(
        eeg_indices: &[usize],
        names: &[String],
        signals: &[&Signal],
        faults: &[&SessionFaults],
        options: &ReadOptions,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        let table = ChannelTable { names, signals, faults };
        let picked = table.find_channels("pick-channels", &options.pick_channels, eeg_indices)?;
        let dropped_names = options.list_dropped_channels(names);
        // Drop channels before feature extraction, so that a dropped channel cannot cause window rejection.
        let is_selected = |index: &usize| {
            (picked.is_empty() || picked.contains(index)) && !montage::contains_channel(&dropped_names, &names[*index])
        };
        let mut roles = Self { features: eeg_indices.iter().copied().filter(is_selected).collect(), ..Self::default() };
        roles.assign_interpolation(&table, options, diagnostics)?;
        require!(!roles.features.is_empty(), "every channel is left out");
        roles.assign_reference(&table, options, diagnostics)?;
        require!(!roles.features.is_empty(), "its only channel is the reference, which leaves no signal");
        Ok(roles)
    }

    /// Finds the channels to interpolate, and removes the other faulty ones.
    fn assign_interpolation(
        &mut self,
        table: &ChannelTable,
        options: &ReadOptions,
        diagnostics: &mut Diagnostics,
    ) -> Result<()> {
        let named = options.interpolate.iter().filter(|name| !name.eq_ignore_ascii_case(BADS_KEYWORD));
        let named = table.find_channels("interpolate", named, &self.features)?;
        // Screening leaves marked channels out, and thereby collects those of all files of the session.
        let includes_marked = contains_keyword(&options.interpolate, BADS_KEYWORD) && !options.screening.is_running;
        let is_interpolated = |index: &usize| named.contains(index) || (includes_marked && table.is_marked(*index));
        self.interpolated = self.features.iter().copied().filter(is_interpolated).collect();
        let is_faulty = |index| table.is_marked(index) || table.is_dead(index) || table.is_constant(index);
        self.removed = self.features.extract_if(.., |index| !is_interpolated(index) && is_faulty(*index)).collect();
        let marked = self.removed.iter().filter(|&&index| table.signals[index].kind == Some(SignalKind::Bad));
        if let marked @ [_, ..] = &marked.copied().collect_vec()[..] {
            diagnostics
                .add_flag(format!("Left out, as marked bad in its channels file: {}.", table.format_names(marked)));
        }
        if !self.interpolated.is_empty() {
            self.sources = self.features.iter().copied().filter(|index| !is_interpolated(index)).collect();
            let (targets, count) =
                (table.format_names(&self.interpolated), format_count(self.sources.len(), "channel"));
            diagnostics.add_flag(format!("Interpolated by spherical splines from {count}: {targets}."));
        }
        Ok(())
    }

    fn assign_reference(
        &mut self,
        table: &ChannelTable,
        options: &ReadOptions,
        diagnostics: &mut Diagnostics,
    ) -> Result<()> {
        let is_average = contains_keyword(&options.reference, AVERAGE_KEYWORD);
        let reference = if is_average { self.features.clone() } else { self.find_named_reference(table, options)? };
        if options.screening.is_running {
            let unselected = reference.into_iter().filter(|index| !self.features.contains(index)).collect_vec();
            self.features.extend(unselected.into_iter().filter(|_| options.screening.includes_references));
            return Ok(());
        }
        match reference[..] {
            [] => {}
            [index] if self.features.contains(&index) => {
                self.features.retain(|&feature| feature != index);
                self.removed.push(index);
                let name = table.format_names(&reference);
                diagnostics
                    .add_note(format!("The signals are re-referenced to {name}, which is then zero and left out."));
            }
            [_] => {
                diagnostics.add_note(format!("The signals are re-referenced to {}.", table.format_names(&reference)))
            }
            _ => {
                let channels =
                    if is_average { format_count(reference.len(), "channel") } else { table.format_names(&reference) };
                diagnostics.add_note(format!("The signals are re-referenced to the mean of {channels}."));
            }
        }
        self.reference = reference;
        Ok(())
    }

    /// Returns the channels that `--reference` names. One may be constant, as a stored recording reference is.
    fn find_named_reference(&self, table: &ChannelTable, options: &ReadOptions) -> Result<Vec<usize>> {
        let reference = table.find_channels("reference", &options.reference, &(0..table.names.len()).collect_vec())?;
        let rate = table.signals[self.features[0]].sample_rate;
        for &index in reference.iter().filter(|index| !self.interpolated.contains(index)) {
            let (name, Signal { sample_rate, unit, .. }) = (&table.names[index], table.signals[index]);
            require!(
                *sample_rate == rate,
                "the reference {name} is sampled at {sample_rate} Hz, and the EEG at {rate} Hz"
            );
            require!(*unit != Unit::Other, "the reference {name} is not stored as a voltage");
            let is_unusable = !options.screening.is_running && table.is_marked(index);
            require!(!is_unusable, "the reference {name} is marked bad; choose another, or add it to --interpolate");
            require!(!table.is_dead(index), "the reference {name} is flat in part of the session; choose another");
        }
        Ok(reference)
    }
}

impl ChannelTable<'_> {
    /// Returns the distinct `candidates` that `requested` names. The error for an unknown name mentions `flag`.
    fn find_channels<'a>(
        &self,
        flag: &str,
        requested: impl IntoIterator<Item = &'a String>,
        candidates: &[usize],
    ) -> Result<Vec<usize>> {
        let find_channel = |name: &String| {
            let position = montage::locate_electrode(name);
            // Earlobes and mastoids have no canonical spelling, so "A1" matches "EEG A1-REF" by its position.
            let has_position =
                |index: &&usize| position.is_some() && montage::locate_electrode(&self.names[**index]) == position;
            let has_name = |index: &&usize| self.is_listed(**index, std::slice::from_ref(name));
            candidates.iter().find(has_name).or_else(|| candidates.iter().find(has_position)).copied().ok_or_else(
                || {
                    Error::Invalid(format!(
                        "--{flag} names {name}, which is not among {}",
                        self.format_names(candidates)
                    ))
                },
            )
        };
        requested.into_iter().map(find_channel).process_results(|indices| indices.unique().collect())
    }

    fn is_listed(&self, index: usize, names: &[String]) -> bool {
        montage::contains_channel(names, &self.names[index])
    }

    /// Returns whether any file of the session marks the channel bad.
    fn is_marked(&self, index: usize) -> bool {
        self.signals[index].kind == Some(SignalKind::Bad)
            || self.faults.iter().any(|faults| self.is_listed(index, &faults.marked_channels))
    }

    fn is_dead(&self, index: usize) -> bool {
        self.faults.iter().any(|faults| self.is_listed(index, &faults.dead_channels))
    }

    fn is_constant(&self, index: usize) -> bool {
        self.faults.iter().any(|faults| self.is_listed(index, &faults.constant_channels))
    }

    fn format_names(&self, indices: &[usize]) -> String {
        format_list(indices.iter().map(|&index| standardise_name(&self.names[index])))
    }
}

/// Returns the standard spelling of an electrode's name, and any other name unchanged.
pub fn standardise_name(name: &str) -> String {
    montage::to_standard_name(name).unwrap_or_else(|| name.into())
}
