//! A typed message channel between a Web Worker and its parent.

use std::cell::RefCell;

use futures::{Stream, StreamExt, channel::mpsc, future::poll_fn};
use gloo::{
    events::EventListener,
    file::{Blob, ObjectUrl},
};
use js_sys::{Array, Promise};
use serde::{Serialize, de::DeserializeOwned};
use wasm_bindgen::prelude::*;
use web_sys::{DedicatedWorkerGlobalScope, ErrorEvent, EventTarget, MessageEvent, Worker, WorkerOptions, WorkerType};

use super::WorkerRole;
use crate::{Error, Result};

#[wasm_bindgen]
extern "C" {
    /// The Web Locks API is available only in secure contexts (HTTPS or loopback).
    #[wasm_bindgen(catch, js_namespace = ["navigator", "locks"], js_name = request)]
    fn request_lock(name: &str, when_granted: JsValue) -> Result<JsValue, JsValue>;
}

/// One end of the channel. Dropping the parent's end terminates the worker.
///
/// Every message is a `Result`, so either side can send an error instead of the expected message.
pub struct WorkerChannel {
    /// `None` on the worker's end.
    worker: Option<Worker>,
    /// Yields each message, or the cause of the worker's failure.
    receiver: RefCell<mpsc::UnboundedReceiver<Result<JsValue, String>>>,
    error_sender: mpsc::UnboundedSender<Result<JsValue, String>>,
    _listeners: [EventListener; 2],
}

impl WorkerChannel {
    /// Starts a worker from the engine script at `script_url`. `module` is its compiled WebAssembly, if available.
    pub async fn spawn(script_url: &str, role: WorkerRole, module: Option<JsValue>) -> Result<Self> {
        // A worker created from a blob inherits the page's content security policy; one loaded by URL would not.
        let url = ObjectUrl::from(Blob::new_with_options(include_str!("bootstrap.js"), Some("text/javascript")));
        let options = WorkerOptions::new();
        options.set_type(WorkerType::Module);
        let worker = Worker::new_with_options(&url, &options).map_err(from_js_error)?;
        let role = serde_wasm_bindgen::to_value(&role).map_err(|error| from_js_error(error.into()))?;
        let arguments = Array::of3(&script_url.into(), &role, &module.unwrap_or_default());
        worker.post_message(&arguments).map_err(from_js_error)?;
        let channel = Self::from_target(&worker.clone(), Some(worker));
        let holds_lock = channel.receive_value().await.map_err(|cause| {
            engine_error(&format!("it could not be loaded; check the connection, or reload the page ({cause})"))
        })?;
        // Messages sent before the worker's handshake would be lost.
        channel.receive::<()>().await?;
        if holds_lock.is_truthy() {
            channel.watch_for_exit(&url);
        }
        Ok(channel)
    }

    /// Reports an error once the worker releases `lock_name`. A worker that the browser terminates fires no event.
    fn watch_for_exit(&self, lock_name: &str) {
        let error_sender = self.error_sender.clone();
        let report_exit = move || error_sender.unbounded_send(Err("a worker ended".into())).is_ok();
        if let Ok(request) = request_lock(lock_name, Closure::once_into_js(report_exit)) {
            // A refused request is not an exit. This marks its rejection as handled.
            drop(Promise::all_settled(&Array::of1(&request)));
        }
    }

    /// Opens the channel from inside a worker and sends the handshake.
    pub fn connect_to_parent() -> Self {
        let channel = Self::from_target(&worker_scope(), None);
        Self::send_to_parent(Ok(()));
        channel
    }

    fn from_target(target: &EventTarget, worker: Option<Worker>) -> Self {
        let (sender, receiver) = mpsc::unbounded();
        let (error_sender, event_sender) = (sender.clone(), sender.clone());
        let on_message = EventListener::new(target, "message", move |event| {
            sender.unbounded_send(Ok(event.unchecked_ref::<MessageEvent>().data())).ok();
        });
        let on_error = EventListener::new(target, "error", move |event| {
            let cause =
                event.dyn_ref::<ErrorEvent>().map_or("the browser refused a worker".into(), ErrorEvent::message);
            event_sender.unbounded_send(Err(cause)).ok();
        });
        Self { worker, receiver: receiver.into(), error_sender, _listeners: [on_message, on_error] }
    }

    /// Sends `message` to the other end.
    pub fn send(&self, message: impl Serialize) -> Result<()> {
        post_message(self.worker.as_ref(), Ok(message))
    }

    /// Sends `message` from a worker to its parent, or the resulting error if that fails.
    pub fn send_to_parent(message: Result<impl Serialize>) {
        if let Err(error) = post_message(None, message) {
            post_message(None, Err::<(), _>(error)).ok();
        }
    }

    /// Returns whether a message is waiting.
    pub fn has_message(&self) -> bool {
        self.receiver.borrow().size_hint().0 > 0
    }

    /// Waits for the next message. Only one call may be pending at a time.
    pub async fn receive<T: DeserializeOwned>(&self) -> Result<T> {
        let message = self.receive_value().await.map_err(|cause| engine_error(&cause))?;
        serde_wasm_bindgen::from_value(message).map_err(|error| engine_error(&error.to_string()))?
    }

    async fn receive_value(&self) -> Result<JsValue, String> {
        let message = poll_fn(|context| self.receiver.borrow_mut().poll_next_unpin(context)).await;
        message.ok_or("it closed")?
    }
}

impl Drop for WorkerChannel {
    fn drop(&mut self) {
        if let Some(worker) = &self.worker {
            worker.terminate();
        }
    }
}

fn post_message(worker: Option<&Worker>, message: Result<impl Serialize>) -> Result<()> {
    let serializer = serde_wasm_bindgen::Serializer::new().serialize_large_number_types_as_bigints(true);
    let message = message.serialize(&serializer).map_err(|error| engine_error(&error.to_string()))?;
    let sent = worker.map_or_else(|| worker_scope().post_message(&message), |worker| worker.post_message(&message));
    sent.map_err(from_js_error)
}

/// Returns the global object of the current worker.
pub fn worker_scope() -> DedicatedWorkerGlobalScope {
    js_sys::global().unchecked_into()
}

/// Returns the error for a worker that stopped because of `cause`.
pub fn engine_error(cause: &str) -> Error {
    Error::Device(format!("the engine stopped: {cause}"))
}

fn from_js_error(cause: JsValue) -> Error {
    engine_error(&String::from(js_sys::Object::from(cause).to_string()))
}
