//! A file of named arrays, independent of its format.

use evofa_core::{Result, limits, report::VariableSummary};

use super::{Array, array::ArrayData};

/// A top-level variable of a container. Listing these does not decompress any data.
pub struct RootEntry {
    pub name: String,
    /// Empty if the shape is unknown until the variable is decoded.
    pub shape: Vec<usize>,
    decode: Box<Decoder>,
}

/// A callback that receives each array with its path, such as `EEG.event(3).type` or `trials{2}`.
pub type Visitor<'a> = dyn FnMut(String, Array) -> Result<()> + 'a;

/// Decodes the arrays of one variable, whose name it receives.
type Decoder = dyn Fn(String, &mut Visitor) -> Result<()>;

/// A file that holds named arrays.
pub struct Container {
    /// The format's name for display.
    pub format_name: &'static str,
    pub roots: Vec<RootEntry>,
}

impl RootEntry {
    /// Creates a variable that `decode` reads on demand.
    pub fn new(name: String, shape: Vec<usize>, decode: impl Fn(String, &mut Visitor) -> Result<()> + 'static) -> Self {
        Self { name, shape, decode: Box::new(decode) }
    }

    /// Decodes the variable's arrays and passes them to `visitor` one at a time.
    pub fn visit_arrays(&self, visitor: &mut Visitor) -> Result<()> {
        (self.decode)(self.name.clone(), visitor)
    }
}

impl Container {
    /// Creates a container with one root for each of the decoded `arrays`.
    pub fn from_arrays(format_name: &'static str, arrays: Vec<(String, Array)>) -> Self {
        let to_root = |(name, array): (String, Array)| {
            RootEntry::new(name, array.shape.clone(), move |name, visitor| visitor(name, array.clone()))
        };
        Self { format_name, roots: arrays.into_iter().map(to_root).collect() }
    }

    /// Returns whether a top-level variable is called `name`.
    pub fn has_root(&self, name: &str) -> bool {
        self.roots.iter().any(|root| root.name == name)
    }

    /// Reads the top-level array called `name`. A list of strings or scalars counts as one array.
    pub fn read_array(&self, name: &str) -> Result<Option<Array>> {
        let arrays = merge_scalar_lists(self.read_leaves(|root| root == name)?);
        Ok(arrays.into_iter().find(|(path, _)| path == name).map(|(_, array)| array))
    }

    /// Reads all arrays under the selected roots, with each list item as a separate array.
    pub fn read_leaves(&self, is_selected: impl Fn(&str) -> bool) -> Result<Vec<(String, Array)>> {
        let (mut leaves, mut byte_count) = (Vec::new(), 0);
        for root in self.roots.iter().filter(|root| is_selected(&root.name)) {
            root.visit_arrays(&mut |path, array| {
                byte_count += array.as_buffer("").map_or(0, |buffer| buffer.bytes.len() as u64);
                leaves.push((path, array));
                limits::ARRAYS.check(leaves.len()).and(limits::UNPACKED_BYTES.check(byte_count))
            })?;
        }
        Ok(leaves)
    }
}

/// Returns the list that contains the item at `path`: `trials` for `trials{2}`.
fn get_parent_list(path: &str) -> Option<&str> {
    Some(path.strip_suffix('}')?.rsplit_once('{')?.0)
}

/// Merges each list of scalars or single strings into one array.
pub fn merge_scalar_lists(leaves: Vec<(String, Array)>) -> Vec<(String, Array)> {
    let merge = |items: &[(String, Array)]| {
        let name = get_parent_list(&items[0].0).filter(|_| items.iter().all(|(_, item)| item.element_count() == 1))?;
        let read_texts = || items.iter().map(|(_, item)| item.to_strings("").ok()?.pop()).collect::<Option<_>>();
        let numbers: Option<_> = items.iter().map(|(_, item)| item.to_scalar()).collect();
        let array = numbers.map(Array::from_vec).or_else(|| read_texts().map(Array::from_strings))?;
        Some(vec![(name.to_owned(), array)])
    };
    let lists =
        leaves.chunk_by(|(a, _), (b, _)| get_parent_list(a).is_some() && get_parent_list(a) == get_parent_list(b));
    lists.flat_map(|items| merge(items).unwrap_or_else(|| items.to_vec())).collect()
}

/// Summarises an array for `inspect`, in enough detail to compare it with another reader's result.
pub fn summarise_array(name: &str, array: &Array) -> VariableSummary {
    let mut summary = VariableSummary { name: name.into(), shape: array.shape.clone(), ..VariableSummary::default() };
    match &array.values {
        ArrayData::Unsupported(description) => summary.kind = format!("skipped: {description}"),
        ArrayData::Text(text) => (summary.kind, summary.text) = ("text".into(), text.iter().take(3).cloned().collect()),
        ArrayData::Numeric(buffer) => {
            let (mut block, mut sum) = (vec![0.0; 4096.min(buffer.element_count())], 0.0);
            for start in (0..buffer.element_count()).step_by(4096) {
                let block = &mut block[..4096.min(buffer.element_count() - start)];
                buffer.decode_into(start, 1, block);
                sum += block.iter().sum::<f64>();
            }
            summary.first = vec![0.0; buffer.element_count().min(3)];
            buffer.decode_into(0, 1, &mut summary.first);
            (summary.kind, summary.sum, summary.column_major) =
                (buffer.element_type.to_string(), Some(sum), array.column_major);
        }
    }
    summary
}
