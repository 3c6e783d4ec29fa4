//! The parent's side of a Web Worker that executes tasks.

use std::rc::Rc;

use evofa_core::{
    Error, Result,
    worker::{WorkerChannel, WorkerRole, engine_error},
};
use evofa_engine::job::{Task, TaskExecutor, TaskOutput, Worker, WorkerPool};
use futures::{
    FutureExt, StreamExt,
    channel::{mpsc, oneshot},
    future::{LocalBoxFuture, try_join_all},
};
use serde_bytes::ByteBuf;
use wasm_bindgen::JsValue;

use super::tasks::{decode_message, encode_message};

/// Each worker holds a copy of the session, and a laptop gains little from more workers.
const MAX_CPU_WORKERS: usize = 8;

/// A handle to an executor. Dropping it terminates the worker once its tasks are done.
struct RemoteWorker {
    channel: Rc<WorkerChannel>,
    output_senders: mpsc::UnboundedSender<oneshot::Sender<Result<ByteBuf>>>,
}

/// Starts `worker_count` CPU workers, clamped to `1..=MAX_CPU_WORKERS`, from the engine script at `url`.
pub async fn spawn_cpu_pool(url: &str, worker_count: usize) -> Result<WorkerPool> {
    let workers = (0..worker_count.clamp(1, MAX_CPU_WORKERS)).map(|_| spawn_worker(url, Some(wasm_bindgen::module())));
    Ok(WorkerPool::new(try_join_all(workers).await?))
}

/// Starts an executor from the engine script at `url`. `module` is its compiled WebAssembly, if available.
pub async fn spawn_worker(url: &str, module: Option<JsValue>) -> Result<Worker> {
    let channel = Rc::new(WorkerChannel::spawn(url, WorkerRole::Executor, module).await?);
    let (output_senders, mut senders) = mpsc::unbounded::<oneshot::Sender<_>>();
    let worker = RemoteWorker { channel: channel.clone(), output_senders };
    wasm_bindgen_futures::spawn_local(async move {
        let mut output = Ok(ByteBuf::new());
        while let Some(sender) = senders.next().await {
            // A failed worker may never respond, so its error is reused for all later tasks.
            if !matches!(output, Err(Error::Device(_))) {
                output = channel.receive().await;
            }
            let failure = output.as_ref().map(|_| ByteBuf::new()).map_err(Error::clone);
            sender.send(std::mem::replace(&mut output, failure)).ok();
        }
    });
    Ok(Rc::new(worker))
}

impl TaskExecutor for RemoteWorker {
    fn submit_task(&self, task: Task) -> LocalBoxFuture<'static, Result<TaskOutput>> {
        let (sender, output) = oneshot::channel();
        let sent = encode_message(task).and_then(|bytes| self.channel.send(bytes));
        let sent = sent.inspect(|()| drop(self.output_senders.unbounded_send(sender)));
        async move {
            sent?;
            decode_message(output.await.map_err(|_| engine_error("it closed"))??)
        }
        .boxed_local()
    }
}
