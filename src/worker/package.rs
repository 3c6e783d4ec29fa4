//! The functions that the JavaScript package in js/ calls. Each takes files as bytes and flags as text.

use std::collections::BTreeMap;

use bytes::Bytes;
use evofa_core::{Error, Progress, Result, report::StoredReport, session::ReadOptions, settings::Settings};
use evofa_engine::{
    job::{self, WorkerPool},
    model::Model,
};
use evofa_io::{File, SessionLoader};
use evofa_report::exports::{ExportOptions, Exportable};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use serde_wasm_bindgen::{Serializer, from_value};
use wasm_bindgen::prelude::*;

use super::{files::group_by_directory, remote::spawn_cpu_pool};

#[derive(Deserialize)]
struct Request {
    files: Vec<(String, ByteBuf)>,
    flags: BTreeMap<String, String>,
    model: Option<ByteBuf>,
}

fn load_files(files: Vec<(String, ByteBuf)>, options: &ReadOptions) -> Result<SessionLoader> {
    let files = files.into_iter().map(|(name, bytes)| File::new(&name, Bytes::from(bytes.into_vec())));
    SessionLoader::new(group_by_directory(files.collect()), Vec::new(), options)
}

fn to_js_value(value: impl Serialize) -> Result<JsValue, JsError> {
    Ok(value.serialize(&Serializer::json_compatible())?)
}

/// Describes the sessions in the request's files.
#[wasm_bindgen]
pub fn inspect(request: JsValue) -> Result<JsValue, JsError> {
    let Request { files, flags, .. } = from_value(request)?;
    to_js_value(load_files(files, &Settings::from_flag_values(flags)?.1)?.inspect()?)
}

/// Evaluates the request's files, on the calling thread if `worker_count` is 0. `url` is that of this module's script.
#[wasm_bindgen]
pub async fn evaluate(
    request: JsValue,
    worker_count: usize,
    url: String,
    on_step: js_sys::Function,
) -> Result<JsValue, JsError> {
    let Request { files, flags, model } = from_value(request)?;
    let (mut settings, options) = Settings::from_flag_values(flags)?;
    let models = job::resolve_models(&mut settings, model.map(|bytes| Model::from_bytes(&bytes)).transpose()?)?;
    let sessions = load_files(files, &options)?.load_sessions()?;
    let mut on_progress = |progress| {
        if let Progress::Step { fraction, activity } = progress {
            on_step.call2(&JsValue::NULL, &fraction.into(), &activity.into()).ok();
        }
    };
    let mut pool =
        if worker_count == 0 { WorkerPool::on_current_thread() } else { spawn_cpu_pool(&url, worker_count).await? };
    let report = job::evaluate(&sessions, &models, &settings, &mut pool, &mut on_progress).await?;
    to_js_value(report.with_read_options(&options))
}

/// Returns the export files of a report from `evaluate`.
#[wasm_bindgen(js_name = exportFiles)]
pub fn export_files(report: JsValue, keeps_names: bool) -> Result<JsValue, JsError> {
    match StoredReport::parse(|| serde_wasm_bindgen::Deserializer::from(report.clone()))? {
        Some(StoredReport::Report(report)) => {
            to_js_value(report.export_files(&ExportOptions { keeps_names, ..ExportOptions::default() }))
        }
        _ => Err(Error::Invalid("that is not a report of `evaluate`".into()).into()),
    }
}
