//! A Web Worker that executes tasks. Tasks and outputs are sent as postcard bytes, since creating a JavaScript
//! value for each window index of an episode would cost more than classifying it.

use evofa_core::{
    Result,
    worker::{WorkerChannel, engine_error},
};
use evofa_engine::job::{Task, TaskOutput};
use serde::{Serialize, de::DeserializeOwned};
use serde_bytes::ByteBuf;

/// Runs the parent's tasks in order, until the worker is terminated.
pub async fn execute_tasks(
    parent: WorkerChannel,
    mut execute_task: impl AsyncFnMut(Task) -> Result<TaskOutput>,
) -> Result<()> {
    loop {
        let task = decode_message(parent.receive().await?)?;
        WorkerChannel::send_to_parent(execute_task(task).await.and_then(encode_message));
    }
}

/// Serialises `message` with postcard.
pub fn encode_message(message: impl Serialize) -> Result<ByteBuf> {
    postcard::to_allocvec(&message).map(ByteBuf::from).map_err(|error| engine_error(&error.to_string()))
}

/// Deserialises a postcard message.
pub fn decode_message<T: DeserializeOwned>(bytes: ByteBuf) -> Result<T> {
    postcard::from_bytes(&bytes).map_err(|error| engine_error(&error.to_string()))
}
