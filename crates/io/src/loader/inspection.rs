//! Describes the inputs and their manifest for `inspect`.

use evofa_core::{
    Result,
    report::{InspectOutput, Inspection},
    session::ManifestRow,
};

use super::SessionLoader;

impl SessionLoader {
    /// Describes the inputs, including readable files that give no session.
    pub fn inspect(&self) -> Result<InspectOutput> {
        let mut output = InspectOutput::default();
        let inspect_item = |item| {
            let mut content = InspectOutput::default();
            let feature_sets = self.load_item_features(item, Some(&mut content));
            match self.skip_if_optional(item, feature_sets.and_then(|feature_sets| self.build_sessions(feature_sets))) {
                Ok(sessions) => output.sessions.extend(sessions.iter().map(Inspection::from_session)),
                Err(error) if error.is_unusable_content() && content.recordings.len() + content.files.len() > 0 => {
                    let problem = Some(error.root_cause().to_string());
                    content.recordings.iter_mut().for_each(|recording| recording.problem.clone_from(&problem));
                    content.files.iter_mut().for_each(|file| file.problem.clone_from(&problem));
                }
                Err(error) => return Err(error),
            }
            output.recordings.append(&mut content.recordings);
            output.files.append(&mut content.files);
            Ok(vec![()])
        };
        self.collect_results((0..self.item_count()).map(inspect_item))?;
        output.manifest = self.list_rows();
        output.skipped.extend(self.inputs.manifest.describe_skipped().iter().map(ToString::to_string));
        output.skipped.extend(self.describe_failures().map(|failures| failures.to_string()));
        Ok(output)
    }

    /// Returns the manifest rows, including those of files that cannot be read until the manifest is completed.
    pub fn list_manifest(&self) -> Vec<ManifestRow> {
        for item in 0..self.item_count() {
            self.read_item(item, None).ok();
        }
        self.list_rows()
    }

    /// Returns the manifest rows, with the values of the items loaded so far. Reads nothing.
    ///
    /// Only the cells of the manifest file and of the edits have the user as their origin.
    pub fn list_editable_rows(&self) -> Vec<ManifestRow> {
        let mut rows = self.list_rows();
        rows.iter_mut().for_each(|row| self.inputs.manifest.stated.mark_stated_cells(row));
        rows
    }
}
