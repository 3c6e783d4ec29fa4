//! Numerical checks shared by the native and browser tests.

pub mod gpu;

use burn::tensor::{Device, Tensor};
use evofa_core::{
    method::Adaptation,
    random::{self, Purpose},
    session::Windows,
};
use evofa_engine::{
    fewshot::{
        batch::{NetworkBatch, compute_class_means},
        evofa::{LearningRates, SourceSnapshots, compute_gradient, gather_samples},
        mmd::Mmd,
        nearest_mean::score_by_distance,
        network_runner::NetworkRunner,
    },
    kernels::SourceSamples,
    model::{
        BatchedAdapter, Model,
        encoder::FeatureLayout,
        tensors::{download_tensor, upload_tensor},
    },
};
use serde_json::Value;

pub fn flatten_numbers(nested: &Value) -> Vec<f32> {
    match nested {
        Value::Array(items) => items.iter().flat_map(flatten_numbers).collect(),
        number => vec![number.as_f64().unwrap() as f32],
    }
}

/// Returns a JSON vector or matrix as a `[1, row_count, width]` tensor.
fn parse_tensor(nested: &Value, device: &Device) -> Tensor<3> {
    let values = flatten_numbers(nested);
    let width = nested[0].as_array().map_or(values.len(), Vec::len);
    upload_tensor(&values, [1, values.len() / width, width], device)
}

pub async fn assert_close<const D: usize>(label: &str, actual: Tensor<D>, expected: &Value, tolerance: f32) {
    let (actual, expected) = (download_tensor(actual).await.unwrap(), flatten_numbers(expected));
    assert_eq!(actual.len(), expected.len(), "{label}");
    for (actual, expected) in actual.iter().zip(expected) {
        assert!((actual - expected).abs() < tolerance, "{label}: {actual} where {expected} was expected");
    }
}

async fn assert_adapter_close(label: &str, actual: BatchedAdapter, expected: &Value) {
    for (name, tensor) in [("w1", actual.w1), ("b1", actual.b1), ("w2", actual.w2), ("b2", actual.b2)] {
        assert_close(&format!("{label} {name}"), tensor, &expected[name], 1e-4).await;
    }
}

/// Checks MMD, its gradient, the adapted adapter and the logits against PyTorch in double precision.
pub async fn check_reference_vectors(device: &Device) {
    let vectors: Value = serde_json::from_str(include_str!("../fixtures/vectors.json")).unwrap();
    let (input, expected) = (&vectors["input"], &vectors["expected"]);
    let [w1, b1, w2, b2] = ["w1", "b1", "w2", "b2"].map(|name| parse_tensor(&input["adapter"][name], device));
    let adapter = BatchedAdapter { w1, b1, w2, b2 };
    let [target, queries] = ["target_support", "target_query"].map(|name| parse_tensor(&input[name], device));
    let parse_snapshots = |name: &str, iteration: usize| -> Vec<_> {
        input[name][iteration].as_array().unwrap().iter().map(|snapshot| parse_tensor(snapshot, device)).collect()
    };

    let (first, mmd) = (parse_snapshots("source_support", 0).remove(0), Mmd::new(4, 6, device));
    let points = adapter.forward(Tensor::cat(vec![first.clone(), target.clone()], 1));
    assert_close("MMD", mmd.compute_value(points), &expected["mmd_first_snapshot_to_target"], 1e-4).await;
    assert_adapter_close("gradient", compute_gradient(&adapter, vec![first], &target, &mmd), &expected["its_gradient"])
        .await;

    let rates =
        LearningRates { inner: input["inner_rate"].as_f64().unwrap(), outer: input["outer_rate"].as_f64().unwrap() };
    let samples = (0..2).map(|i| ["source_support", "source_query"].map(|name| parse_snapshots(name, i)));
    let adapted = samples.fold(adapter.clone(), |adapter, samples| rates.run_iteration(adapter, samples, &target));
    assert_adapter_close("adapted", adapted.clone(), &expected["adapter_after_evofa"]).await;

    for (name, adapter) in [("proto_logits_before", adapter), ("proto_logits_after", adapted)] {
        let logits = score_by_distance(
            adapter.forward(queries.clone()),
            compute_class_means(adapter.forward(target.clone()), &[2; 3]),
        );
        assert_close(name, logits, &expected[name], 1e-4).await;
    }
}

/// Checks the CPU's fused iteration against the unfused one, with partial SIMD vectors and tiles and multiple blocks.
pub async fn check_fused_iteration() {
    let (rng, device) = (&mut random::create_rng(0, Purpose::Sample, [0, 0]), &Device::flex());
    for [episodes, width, snapshots, rows, shots] in [[2, 7, 1, 2, 2], [3, 33, 3, 15, 22], [1, 9, 2, 15, 201]] {
        let mut sample_normal = |shape: [usize; 3], sd: f32| {
            (0..shape.iter().product()).map(|_: usize| sd * random::sample_normal(rng)).collect::<Vec<_>>()
        };
        let shapes = [
            [1, width, width],
            [1, 1, width],
            [1, width, width],
            [1, 1, width],
            [episodes, shots, width],
            [1, 50, width],
        ];
        let inputs = shapes.map(|shape| (sample_normal(shape, 0.5), shape));
        let indices = (0..episodes * 2 * snapshots * rows).map(|index| index * 7 % 50).collect::<Vec<_>>();
        let rates = LearningRates { inner: 0.3, outer: 0.5 };
        let [w1, b1, w2, b2, target, table] =
            inputs.each_ref().map(|(values, shape)| upload_tensor(values, *shape, device));
        let (adapter, target) = (BatchedAdapter { w1, b1, w2, b2 }, target + 0.3);
        let samples =
            SourceSamples { table: table.squeeze_dim(0), indices, snapshot_count: snapshots, sample_size: rows };
        let unfused =
            (0..2).fold(adapter.clone(), |adapter, _| rates.run_iteration(adapter, gather_samples(&samples), &target));
        let fused = rates.run_evofa(adapter, [samples.clone(), samples], &target);
        for (actual, expected, (before, _)) in
            [(fused.w1, unfused.w1, &inputs[0]), (fused.b1, unfused.b1, &inputs[1]), (fused.w2, unfused.w2, &inputs[2])]
        {
            let expected = download_tensor(expected).await.unwrap();
            assert!(
                expected.iter().zip(before).any(|(after, before)| (after - before).abs() > 1e-3),
                "the weights did not change"
            );
            assert_close("fused", actual, &expected.into(), 1e-5).await;
        }
    }
}

/// A model's runner and sources, and a batch with no episodes over the embeddings of some windows.
pub struct EmbeddedWindows {
    pub runner: NetworkRunner,
    pub batch: NetworkBatch,
    pub sources: SourceSnapshots,
}

impl EmbeddedWindows {
    /// Embeds `windows`, which are on the textbook scale, on `device`.
    pub async fn new(model: &Model, windows: &Windows, device: &Device) -> Self {
        let (values, embedding) = if model.metadata.is_encoder() {
            let (encoder, layout) = (model.load_encoder(&Device::flex()), FeatureLayout::new(windows, &[]));
            let metric = encoder.unwrap().compute_metric(&layout.unwrap()).unwrap();
            (windows.values.clone(), Some(metric.compute_embedding().unwrap()))
        } else {
            (model.metadata.inputs.convert(windows).unwrap().windows.values, None)
        };
        let runner = NetworkRunner::from_model(model, device).unwrap();
        let embeddings = runner.embed_windows(&values, embedding.as_ref()).await.unwrap();
        let bypass_width = embeddings.len() / windows.window_count() - model.metadata.width;
        let batch = NetworkBatch { bypass_width, ..NetworkBatch::new(embeddings.into(), Adaptation::DEFAULT, 0) };
        Self { runner, batch, sources: SourceSnapshots::new(&model.sources, model.metadata.evofa_rate) }
    }
}
