//! Extracts the arrays from a parsed pickle, named by their paths through its dicts and lists.

use evofa_core::{Result, limits, sorting::CompactSort};
use itertools::Itertools;

use super::{
    Array, merge_scalar_lists, numpy,
    pickle::{Pickle, Value, malformed_error},
};

/// The state of a depth-first traversal of a pickle's values.
struct Traversal<'a> {
    pickle: &'a Pickle,
    arrays: Vec<(String, Array)>,
    /// Limited, since a list can contain itself, or reach another list by exponentially many paths.
    step_count: u64,
}

impl Pickle {
    /// Returns every array with its path, which starts with `name`.
    pub fn to_arrays(&self, name: &str) -> Result<Vec<(String, Array)>> {
        let mut traversal = Traversal { pickle: self, arrays: Vec::new(), step_count: 0 };
        traversal.visit_value(name.into(), self.peek()?, 0)?;
        Ok(merge_scalar_lists(traversal.arrays))
    }

    /// Converts the array, number or string at `index` to an [`Array`].
    fn decode_leaf(&self, index: usize) -> Result<Array> {
        match &self.values[index] {
            Value::Number(number) => Ok(Array::from_vec(vec![*number])),
            Value::Text(text) if text.len() <= 1000 => {
                Ok(Array::from_strings(vec![String::from_utf8_lossy(text).into()]))
            }
            &Value::Array { shape, dtype, is_fortran, axes, data } => {
                let Value::Dtype(dtype) = &self.values[dtype] else { return Err(malformed_error()) };
                let dims = shape.map_or(Ok(&[][..]), |shape| self.get_sequence(shape))?;
                let dims: String =
                    dims.iter().map(|&dim| self.get_number(dim).map(|dim| format!("{dim},"))).try_collect()?;
                // A synthetic .npy header lets the NumPy decoder handle pickled arrays too.
                let order = if is_fortran { "True" } else { "False" };
                let fields = format!("{{'descr': '{dtype}', 'fortran_order': {order}, 'shape': ({dims})}}\n");
                let header =
                    [numpy::MAGIC, b"\x01\x00", &(fields.len() as u16).to_le_bytes(), fields.as_bytes()].concat();
                let array =
                    numpy::decode_array(numpy::read_header(&mut header.into())?, self.get_bytes(data)?.clone())?;
                let Some(axes) = axes else { return Ok(array) };
                let axes = self.get_sequence(axes)?.iter().map(|&axis| self.get_number(axis).map(|axis| axis as usize));
                let axes: Vec<usize> = axes.try_collect()?;
                if !axes.iter().copied().sorted_compact().eq(0..array.shape.len()) {
                    return Err(malformed_error());
                }
                let values = array.gather_axes("", &axes, |value| value)?;
                Ok(Array { shape: axes.iter().map(|&axis| array.shape[axis]).collect(), ..Array::from_vec(values) })
            }
            _ => Ok(Array::unsupported(Vec::new(), "no array")),
        }
    }

    /// Returns the items of a list or of an object array.
    fn get_items(&self, index: usize) -> Option<&[usize]> {
        self.get_sequence(if let Value::Array { data, .. } = self.values[index] { data } else { index }).ok()
    }
}

impl Traversal<'_> {
    fn visit_value(&mut self, path: String, index: usize, depth: u64) -> Result<()> {
        let pickle = self.pickle;
        self.count_step().and(limits::NESTING.check(depth)).and(limits::ARRAYS.check(self.arrays.len()))?;
        if let Value::Dict(items) = &pickle.values[index] {
            for (&key, &value) in items.iter().tuples() {
                let key =
                    pickle.decode_leaf(key)?.to_strings("").unwrap_or_default().into_iter().next().unwrap_or_default();
                self.visit_value(if path.is_empty() { key } else { format!("{path}.{key}") }, value, depth + 1)?;
            }
        } else if let Some(items) = pickle.get_items(index) {
            // np.save wraps a dict in a single-element object array.
            if let (&[item], Value::Array { .. }) = (items, &pickle.values[index])
                && matches!(pickle.values[item], Value::Dict(_))
            {
                return self.visit_value(path, item, depth + 1);
            }
            let (mut shape, mut numbers) = (Vec::new(), Vec::new());
            if self.collect_dense(index, 0, &mut shape, &mut numbers)? {
                self.arrays.push((path, Array::from_buffer(shape, false, numbers.into())?));
                return Ok(());
            }
            (1..)
                .zip(items)
                .try_for_each(|(item, &index)| self.visit_value(format!("{path}{{{item}}}"), index, depth + 1))?;
        } else {
            self.arrays.push((path, pickle.decode_leaf(index)?));
        }
        Ok(())
    }

    /// Collects the shape and values of nested lists of numbers. Returns `false` if they are ragged or not numeric.
    fn collect_dense(
        &mut self,
        index: usize,
        axis: usize,
        shape: &mut Vec<usize>,
        numbers: &mut Vec<f64>,
    ) -> Result<bool> {
        self.count_step().and(limits::NESTING.check(axis))?;
        let Some(items) = self.pickle.get_items(index) else {
            numbers.extend(self.pickle.get_number(index));
            return Ok(axis == shape.len() && self.pickle.get_number(index).is_ok());
        };
        if axis == shape.len() && numbers.is_empty() {
            shape.push(items.len());
        }
        for &item in items {
            if shape.get(axis) != Some(&items.len()) || !self.collect_dense(item, axis + 1, shape, numbers)? {
                return Ok(false);
            }
        }
        Ok(shape.get(axis) == Some(&items.len()))
    }

    fn count_step(&mut self) -> Result<()> {
        self.step_count += 1;
        limits::PICKLED_OBJECTS.check(self.step_count)
    }
}
