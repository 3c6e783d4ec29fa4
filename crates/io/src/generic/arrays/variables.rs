//! Groups a container's numbered arrays into variables, and looks them up by name.

use evofa_core::{Error, Result, limits, question::Question, report::VariableSummary, sorting::CompactSort};
use itertools::{Itertools, chain};

use crate::containers::{Array, summarise_array};

/// One array, or a group such as `trial1`, `trial2`, … (named `trial*`) or the items of a cell array.
pub struct Variable {
    pub name: String,
    pub members: Vec<Array>,
}

/// The variables of a container.
pub struct Variables {
    pub all: Vec<Variable>,
    /// The original arrays, so that the user can still select one member of a group.
    ungrouped: Vec<(String, Array)>,
}

/// Returns `path` with its last number replaced by `*`, and that number.
fn parse_group_name(path: &str) -> Option<(String, u64)> {
    let end = path.rfind(|c: char| c.is_ascii_digit())? + 1;
    let start = path[..end].trim_end_matches(|c: char| c.is_ascii_digit()).len();
    let name = format!("{}*{}", &path[..start], &path[end..]);
    Some((name.strip_suffix("{*}").or(name.strip_suffix(".*")).unwrap_or(&name).into(), path[start..end].parse().ok()?))
}

impl Variables {
    /// Groups the `leaves` whose paths differ only in their last number.
    pub fn new(leaves: Vec<(String, Array)>) -> Self {
        let group_key = |(index, (path, _)): (usize, &(String, Array))| {
            parse_group_name(path).map_or((path.clone(), (0, index)), |(name, n)| (name, (n, index)))
        };
        let groups = leaves.iter().enumerate().map(group_key).into_group_map();
        let groups = groups.into_iter().sorted_compact_by_key(|(_, members)| members[0].1);
        let to_variable = |(name, members): (String, Vec<(u64, usize)>)| Variable {
            name: if let [(_, index)] = members[..] { leaves[index].0.clone() } else { name },
            members: members.iter().sorted_compact().map(|&(_, index)| leaves[index].1.clone()).collect(),
        };
        Self { all: groups.map(to_variable).collect(), ungrouped: leaves }
    }

    /// Returns the variable or group member called `name`.
    pub fn get(&self, name: &str) -> Option<Variable> {
        let find_leaf = || self.ungrouped.iter().find(|(path, _)| path == name).map(|(_, array)| vec![array.clone()]);
        let members = self.all.iter().find(|variable| variable.name == name).map(|variable| variable.members.clone());
        Some(Variable { name: name.into(), members: members.or_else(find_leaf)? })
    }

    /// Returns the only variable whose base name is among the space-separated `names`.
    pub fn find_unique(&self, names: &str) -> Option<&Variable> {
        let is_match = |variable: &&Variable| names.split(' ').contains(&variable.base_name().as_str());
        self.all.iter().filter(is_match).exactly_one().ok()
    }

    /// Returns an error that asks for a value of `flag`, with a preview of the variables.
    pub fn ask_for_flag(&self, flag: &str, text: &str, candidates: impl IntoIterator<Item = impl ToString>) -> Error {
        let to_row = |variable: &Variable| {
            let mut row = summarise_array(&variable.name, &variable.members[0]).to_row();
            if variable.members.len() > 1 {
                row[1] = format!("{} × {}", variable.members.len(), row[1]);
            }
            row
        };
        let preview = chain([VariableSummary::HEADINGS.map(String::from).into()], self.all.iter().take(50).map(to_row));
        Question::new(flag, text).with_options(candidates).with_preview(preview.collect()).into()
    }
}

impl Variable {
    /// Returns the last path component in lower case: `label` for `Data.Label`.
    pub fn base_name(&self) -> String {
        self.name.rsplit('.').next().unwrap_or_default().trim_end_matches('*').to_lowercase()
    }

    /// Returns whether every member is numeric and has at least two dimensions above 1.
    pub fn could_be_data(&self) -> bool {
        let is_matrix = |member: &Array| member.element_count() > 0 && member.squeezed_shape().len() > 1;
        self.members.iter().all(|member| member.is_numeric() && is_matrix(member))
    }

    /// Returns the elements of a vector as strings, or the class indices of a one-hot matrix.
    pub fn to_entries(&self) -> Option<Vec<String>> {
        let read_entries = |member: &Array| {
            limits::ARRAYS.check(member.element_count() as u64 / 100).ok()?;
            let [rows, columns] = member.squeezed_shape()[..] else {
                return (member.squeezed_shape().len() < 2).then(|| member.to_strings("").ok())?;
            };
            let numbers = (columns as u64 <= limits::CLASSES.max && rows > 0 && columns > 0)
                .then(|| member.to_f64_vec("").ok())??;
            let decode_one_hot = |row: &[f64]| {
                row.iter().positions(|&value| value != 0.0).exactly_one().ok().filter(|&index| row[index] == 1.0)
            };
            numbers.chunks(columns).map(|row| Some(decode_one_hot(row)?.to_string())).collect()
        };
        let entries = self.members.iter().map(read_entries).collect::<Option<Vec<_>>>()?.concat();
        Some(entries.into_iter().map(|entry| if entry == "NaN" { String::new() } else { entry }).collect())
    }

    /// Returns the column with the 1-based `number`, or `None` if this is not a matrix with that column.
    pub fn read_column(&self, number: usize) -> Result<Option<Vec<String>>> {
        let [member] = &self.members[..] else { return Ok(None) };
        let ([_, column_count], 1..) = (&member.shape[..], number) else { return Ok(None) };
        let to_texts =
            |values: Vec<f64>| values.iter().skip(number - 1).step_by(*column_count).map(f64::to_string).collect();
        (number <= *column_count).then(|| member.to_f64_vec(&self.name).map(to_texts)).transpose()
    }
}
