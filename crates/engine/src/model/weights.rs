//! Converts a module's weights to and from named arrays.

use std::collections::BTreeMap;

use burn::{
    module::{Module, ModuleMapper, ModuleVisitor, Param},
    tensor::Tensor,
};
use evofa_core::{Error, FloatBuffer, Result};
use serde::{Deserialize, Serialize};

use super::tensors::{download_tensor, upload_tensor};

/// A tensor's shape and row-major values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Array {
    pub shape: Vec<usize>,
    pub values: FloatBuffer,
}

/// Returns the module's weights, keyed by their dotted paths.
pub async fn save_weights(module: &impl Module) -> Result<BTreeMap<String, Array>> {
    let mut collector = WeightCollector::default();
    module.visit(&mut collector);
    // Concatenating the tensors needs only one read-back.
    let values =
        download_tensor(Tensor::cat(collector.tensors.iter().map(|(.., tensor)| tensor.clone()).collect(), 0)).await?;
    let (mut rest, mut arrays) = (&values[..], BTreeMap::new());
    for (name, shape, _) in collector.tensors {
        let array = rest.split_off(..shape.iter().product()).expect("`values` holds every tensor");
        arrays.insert(name, Array { shape, values: array.to_vec().into() });
    }
    Ok(arrays)
}

/// Replaces the module's weights with `arrays`, and fails if one is missing or has the wrong shape.
pub fn load_weights<M: Module>(module: M, arrays: &BTreeMap<String, Array>) -> Result<M> {
    let mut loader = WeightLoader { path: Vec::new(), arrays, invalid_name: None };
    let module = module.map(&mut loader);
    loader
        .invalid_name
        .map_or(Ok(module), |name| Err(Error::ModelFile(format!("`{name}` is missing or has the wrong shape"))))
}

/// Returns the name under which model files store a module's field. They call `position_encoder` `place`.
fn to_stored_name(field: &str) -> String {
    if field == "position_encoder" { "place" } else { field }.into()
}

#[derive(Default)]
struct WeightCollector {
    path: Vec<String>,
    tensors: Vec<(String, Vec<usize>, Tensor<1>)>,
}

impl ModuleVisitor for WeightCollector {
    fn enter_module(&mut self, name: &str, _: &str) {
        self.path.push(to_stored_name(name));
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.path.pop();
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        self.tensors.push((self.path.join("."), param.val().dims().into(), param.val().reshape([-1])));
    }
}

struct WeightLoader<'a> {
    path: Vec<String>,
    arrays: &'a BTreeMap<String, Array>,
    invalid_name: Option<String>,
}

impl ModuleMapper for WeightLoader<'_> {
    fn enter_module(&mut self, name: &str, _: &str) {
        self.path.push(to_stored_name(name));
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.path.pop();
    }

    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        let name = self.path.join(".");
        param.map(|initial| match self.arrays.get(&name).filter(|array| array.shape == initial.dims()) {
            Some(array) => upload_tensor(&array.values, initial.dims(), &initial.device())
                .set_require_grad(initial.is_require_grad()),
            None => {
                self.invalid_name.get_or_insert(name);
                initial
            }
        })
    }
}
