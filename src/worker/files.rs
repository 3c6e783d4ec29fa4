//! Reads the user's files inside a worker.

use std::{
    ops::Range,
    sync::{Mutex, PoisonError},
};

use bytes::Bytes;
use evofa_core::{Error, Result, session::paths, worker::UserFile};
use evofa_io::{ByteSource, File, InputFile};
use itertools::Itertools;
use js_sys::{ArrayBuffer, Reflect, Uint8Array};
use wasm_bindgen::prelude::*;

const CHUNK_BYTES: usize = 1 << 24;
const STREAM_BUFFER_BYTES: u32 = 1 << 21;
/// Files with a larger total size are not prefetched, but read on demand.
const MAX_PREFETCH_BYTES: u64 = 1 << 29;

/// A file that is read on demand.
struct BrowserFile {
    handle: web_sys::File,
    /// The file's content, if it was prefetched. The first full read takes it.
    prefetched: Mutex<Option<Bytes>>,
}

#[wasm_bindgen]
extern "C" {
    type FileReaderSync;

    #[wasm_bindgen(constructor)]
    fn new() -> FileReaderSync;

    #[wasm_bindgen(method, catch, js_name = readAsArrayBuffer)]
    fn read(this: &FileReaderSync, blob: &web_sys::Blob) -> Result<ArrayBuffer, JsValue>;

    type StreamingBlob;
    type ReadableStream;
    type StreamReader;

    #[wasm_bindgen(method)]
    fn stream(this: &StreamingBlob) -> ReadableStream;

    #[wasm_bindgen(method, catch, js_name = getReader)]
    fn get_reader(this: &ReadableStream, options: &JsValue) -> Result<StreamReader, JsValue>;

    #[wasm_bindgen(method, catch, js_name = read)]
    async fn read_into(this: &StreamReader, buffer: &Uint8Array) -> Result<JsValue, JsValue>;
}

impl ByteSource for BrowserFile {
    fn size(&self) -> u64 {
        self.handle.size() as u64
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let is_whole = range == (0..self.size());
        if let Some(bytes) = self.prefetched.lock().unwrap_or_else(PoisonError::into_inner).take_if(|_| is_whole) {
            return Ok(bytes);
        }
        let (reader, mut bytes, length) = (FileReaderSync::new(), Vec::new(), (range.end - range.start) as usize);
        let memory_error = |_| Error::Invalid(format!("the browser has too little memory for its {length} bytes"));
        bytes.try_reserve_exact(length).map_err(memory_error)?;
        let read_error =
            || Error::Invalid("it cannot be read: it is a folder, or has changed since it was chosen".into());
        let chunks = bytes.spare_capacity_mut()[..length].chunks_mut(CHUNK_BYTES);
        for (chunk, start) in chunks.zip(range.step_by(CHUNK_BYTES)) {
            let blob = self.handle.slice_with_f64_and_f64(start as f64, start as f64 + chunk.len() as f64);
            let buffer = blob.and_then(|blob| reader.read(&blob)).ok();
            let buffer = buffer.filter(|buffer| buffer.byte_length() as usize == chunk.len()).ok_or_else(read_error)?;
            Uint8Array::new(&buffer).copy_to_uninit(chunk);
        }
        // SAFETY: every chunk of the first `length` bytes was just initialised.
        unsafe { bytes.set_len(length) };
        Ok(bytes.into())
    }
}

/// Streams the file through one reused buffer, which is twice as fast as reading on demand and leaves no second
/// copy for the garbage collector.
async fn prefetch_file(handle: &web_sys::File) -> Option<Bytes> {
    let options = js_sys::JSON::parse(r#"{"mode": "byob"}"#).ok()?;
    let reader = handle.unchecked_ref::<StreamingBlob>().stream().get_reader(&options).ok()?;
    let (mut bytes, mut buffer, size) = (Vec::new(), ArrayBuffer::new(STREAM_BUFFER_BYTES), handle.size() as usize);
    bytes.try_reserve_exact(size).ok()?;
    while bytes.len() < size {
        let filled = Reflect::get(&reader.read_into(&Uint8Array::new(&buffer)).await.ok()?, &"value".into()).ok()?;
        let filled = filled.dyn_into::<Uint8Array>().ok().filter(|filled| filled.length() > 0)?;
        let written = filled.copy_to_uninit(bytes.spare_capacity_mut().get_mut(..filled.length() as usize)?).len();
        // SAFETY: `written` more bytes were just initialised.
        unsafe { bytes.set_len(bytes.len() + written) };
        buffer = filled.buffer();
    }
    Some(bytes.into())
}

/// Returns a file that is read from `handle` on demand, apart from a first full read of the `prefetched` bytes.
pub fn open_file(handle: &web_sys::File, prefetched: Option<Bytes>) -> File {
    File::new(&handle.name(), BrowserFile { handle: handle.clone(), prefetched: Mutex::new(prefetched) })
}

/// Prefetches `handles` and returns them as inputs. A file from a dropped directory has its path as its name.
pub async fn prefetch_inputs(handles: &[UserFile]) -> Vec<InputFile> {
    let total_bytes: u64 = handles.iter().map(|handle| handle.0.size() as u64).sum();
    let mut files = Vec::new();
    for UserFile(handle) in handles {
        let name = handle.name();
        // Directories and archives are not prefetched, since only some of their files may be needed.
        let is_prefetched =
            total_bytes <= MAX_PREFETCH_BYTES && !name.contains('/') && paths::extension(&name) != "zip";
        let bytes = if is_prefetched { prefetch_file(handle).await } else { None };
        files.push(open_file(handle, bytes));
    }
    group_by_directory(files)
}

/// Groups `files` by top-level directory.
pub fn group_by_directory(files: Vec<File>) -> Vec<InputFile> {
    let by_directory = files.into_iter().chunk_by(|file| Some(file.path.split_once('/')?.0.to_owned()));
    let inputs = by_directory.into_iter().flat_map(|(directory, files)| match directory {
        Some(directory) => vec![InputFile::Directory(directory, files.collect())],
        None => files.map(InputFile::File).collect(),
    });
    inputs.collect()
}
