//! Computes a study's network diagnostics: EvoFA's MMD by iteration, and t-SNE maps of the embeddings.

use burn::tensor::{Device, Tensor};
use evofa_core::{
    Result,
    method::{Adaptation, Method},
    report::{Findings, MmdTrace, TsneMap, TsnePoint},
    session::Session,
    settings::Settings,
};
use evofa_eval::{episode::ClassPools, split, tsne};
use itertools::{Itertools, izip};

use crate::{
    fewshot::{
        batch::Batch,
        evofa::{SourceSnapshots, gather_samples},
        mmd::Mmd,
    },
    job::trained_models::TrainedModels,
    model::{BatchedAdapter, Model, tensors::download_tensor},
};

const MAP_WINDOW_COUNT: usize = 400;
const TRACE_EPISODE_COUNT: usize = 10;

/// Returns the MMD traces and, if `with_maps`, the t-SNE maps. These are not scores, so shots come from any trial.
pub async fn compute_diagnostics(
    session: &Session,
    findings: &Findings,
    trained: &TrainedModels,
    settings: &Settings,
    with_maps: bool,
) -> Result<(Vec<MmdTrace>, Vec<TsneMap>)> {
    let (subsampled, mut traces, mut embeddings) = (session.subsample(MAP_WINDOW_COUNT), Vec::new(), Vec::new());
    if let Some((&method, supervised)) = trained.supervised.last_key_value() {
        let rows =
            supervised.embeddings.chunks(supervised.embeddings.len() / session.windows.window_count()).collect_vec();
        let indices = session.subsample_indices(MAP_WINDOW_COUNT);
        embeddings.push((method, indices.iter().flat_map(|&window| rows[window]).copied().collect()));
    }
    for method in
        findings.curves.iter().map(|curve| curve.method).filter(|method| method.runs_evofa() && !method.is_evofa_u())
    {
        let Some(model) = method.head().and_then(|head| trained.models.get(head)) else { continue };
        let (mmd, adapted) =
            trace_adaptation(model, &subsampled, findings.headline_shots().unwrap_or(1).max(1), settings).await?;
        if traces.is_empty() {
            embeddings.push((method, adapted));
        }
        traces.push(MmdTrace { method, mmd });
    }
    let build_map = |(method, values): (Method, Vec<f32>)| {
        let rows = values.chunks(values.len() / subsampled.windows.window_count()).collect_vec();
        let coordinates = izip!(tsne::compute_embedding(&rows, settings.seed.into()), subsampled.list_window_trials());
        let build_point =
            |([x, y], trial): ([f64; 2], usize)| TsnePoint { x, y, trial, class: subsampled.trials[trial].class };
        TsneMap { method, classes: session.classes.clone(), points: coordinates.map(build_point).collect() }
    };
    Ok((traces, embeddings.into_iter().filter(|_| with_maps).map(build_map).collect()))
}

/// Returns the MMD between shots and sources before each iteration and after the last, and the session's embeddings
/// as adapted in the first episode.
///
/// # Shapes
/// - output: `[iteration_count + 1]` and `[window_count, width]`
async fn trace_adaptation(
    model: &Model,
    session: &Session,
    shots: usize,
    settings: &Settings,
) -> Result<(Vec<f64>, Vec<f32>)> {
    let device = &Device::flex();
    let (network, sources) =
        (model.load_network(device)?, SourceSnapshots::new(&model.sources, model.metadata.evofa_rate));
    let embeddings = network.embed_windows(&model.metadata.inputs.convert(&session.windows)?.windows.values, device);
    let (pools, seed) =
        (ClassPools::new(&split::split_by_window(session), session.classes.len()), u64::from(settings.seed));
    let shots = shots.min(pools.find_max_shots().0).max(1);
    let episodes = (0..TRACE_EPISODE_COUNT).map(|index| pools.sample_episode(index, shots, seed)).collect_vec();
    let (batch, adaptation) = (Batch(&episodes), settings.adaptation());
    let target = batch.gather_support(&embeddings);

    // One extra, fixed sample is used throughout, so that the trace shows the adapter's updates, not sampling noise.
    let samples = sources.draw_samples(batch, Adaptation { iterations: 1, ..adaptation }, !seed);
    let probes = samples.flat_map(|samples| gather_samples(&samples)[1].clone()).collect_vec();
    let mmd = Mmd::new(probes[0].dims()[1], target.dims()[1], device);
    let compute_mmd = |adapter: &BatchedAdapter| {
        let points = probes.iter().map(|probe| adapter.forward(Tensor::cat(vec![probe.clone(), target.clone()], 1)));
        Tensor::cat(points.map(|points| mmd.compute_value(points)).collect(), 0).mean()
    };
    let mut adapter = network.adapter.to_batched();
    let mut values = vec![compute_mmd(&adapter)];
    for samples in sources.draw_samples(batch, adaptation, seed) {
        adapter = sources.rates.run_evofa(adapter, [samples], &target);
        values.push(compute_mmd(&adapter));
    }
    let adapted = download_tensor(adapter.forward(embeddings.unsqueeze()).narrow(0, 0, 1)).await?;
    Ok((download_tensor(Tensor::cat(values, 0)).await?.into_iter().map(f64::from).collect(), adapted))
}
