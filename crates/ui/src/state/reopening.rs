//! Reopens dropped reports and saved studies: displays them and restores their settings for a rerun.

use evofa_core::{
    Result,
    report::{StoredReport, collect_settings},
    session::SessionInfo,
    settings::Protocol,
    worker::ManifestEdit,
};
use leptos::prelude::*;

use super::{
    form_values::{Flags, FormValues},
    page::{Page, ask_user},
    request::{Request, Tab},
};

impl Page {
    /// Displays the last of `documents` and returns its tab. Multiple reports are also added to the comparison.
    pub(super) fn reopen_reports(self, documents: Vec<StoredReport>, edits: Vec<ManifestEdit>) -> Result<Option<Tab>> {
        let reports = Vec::from_iter(documents.iter().filter_map(|document| match document {
            StoredReport::Report(report) => Some(report),
            _ => None,
        }));
        for report in reports.iter().filter(|_| reports.len() > 1) {
            self.comparison.add_results(report, report.overall_indices(), None)?;
        }
        let Some(document) = documents.into_iter().next_back() else { return Ok(None) };
        let (evaluation, study) = (self.evaluation, self.study);
        let is_study = matches!(document, StoredReport::Study(_) | StoredReport::UnfinishedStudy(_));
        if is_study && study.job.runner.is_running() && !ask_user("A study is running. Stop it and open this one?") {
            return Ok(None);
        }
        edits.into_iter().for_each(|edit| self.workspace.set_edit(edit, true));
        match document {
            StoredReport::Report(report) => {
                let request = self.restore_settings(Tab::Evaluate, report.settings.clone(), &report.reading)?;
                evaluation.reopened.set(Some(report.to_rerun_record()));
                evaluation.show_report(request.to_outcome(*report));
            }
            StoredReport::Labels(labels) => {
                let smooth = Some(("smooth", labels.smooth.to_string())).filter(|_| labels.smooth > 1);
                let flags = collect_settings(smooth.into_iter().chain([("method", labels.method.to_string())]));
                let request = self.restore_settings(Tab::Label, flags, &Flags::new())?;
                self.labelling.result.set(Some(request.to_outcome(labels)));
            }
            StoredReport::Study(report) => {
                let request =
                    self.restore_study(report.protocol, &report.settings, &report.reading, &report.sessions)?;
                study.reopened.set(Some(report.to_rerun_record()));
                study.show_report(request.to_outcome(report));
            }
            StoredReport::UnfinishedStudy(saved) => {
                self.restore_study(saved.protocol, &saved.settings, &saved.reading, &saved.sessions)?;
                study.units.update(|units| units.insert_saved(&saved));
                study.is_resuming.set(true);
            }
        }
        Ok(Some(self.active_tab.get_untracked()))
    }

    /// Shows `tab` with the given settings and no files, and returns its request.
    fn restore_settings(self, tab: Tab, mut flags: Flags, read_flags: &Flags) -> Result<Request> {
        flags.extend(read_flags.clone());
        FormValues::parse(&flags).1.into_iter().next().map_or(Ok(()), |(_, error)| Err(error))?;
        let (job, mut files) = (self.get_job(tab), self.workspace.files.get_untracked());
        (files.source, files.recording) = (None, Vec::new());
        // A report does not depend on the device setting.
        flags.insert("device".into(), self.workspace.form.get_text("device"));
        job.cancel_job();
        self.workspace.restore_request(Request { tab, flags, files });
        self.initial_flags.set_value(read_flags.clone());
        self.active_tab.set(tab);
        Ok(job.get_request())
    }

    fn restore_study(
        self,
        protocol: Protocol,
        settings: &Flags,
        read_flags: &Flags,
        sessions: &[SessionInfo],
    ) -> Result<Request> {
        let mut flags = settings.clone();
        // The online protocol implies its split, which must not persist into other runs.
        flags.retain(|name, _| protocol != Protocol::Online || name != "split");
        let methods = flags.remove("methods").map(|methods| ("study-methods".into(), methods));
        flags.extend(methods.into_iter().chain([("protocol".into(), protocol.to_string())]));
        let request = self.restore_settings(Tab::Study, flags, read_flags)?;
        self.workspace.reopened_sessions.set_value(sessions.to_vec());
        self.study.reopened.set(None);
        self.study.is_resuming.set(false);
        Ok(request)
    }

    /// Stops comparing the runs of `tab` with a reopened report, and applying its read options to new files.
    pub fn dismiss_report(self, tab: Tab) {
        self.initial_flags.set_value(Flags::new());
        if tab == Tab::Evaluate {
            return self.evaluation.reopened.set(None);
        }
        self.workspace.reopened_sessions.set_value(Vec::new());
        self.study.reopened.set(None);
        self.study.is_resuming.set(false);
    }
}
