//! Submits a batch's dispatches in command buffers of bounded duration, and verifies that each of them ran.

use std::{
    ops::Range,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicU32, Ordering},
    },
};

use cubecl::{prelude::*, server::Handle};
use evofa_core::{Error, Result};
use web_time::Instant;

use crate::kernels::rate::update_rate;

/// The number of threads in a workgroup.
pub const WORKGROUP_SIZE: usize = 128;
/// WebGPU's default limit on the workgroups of a dispatch.
const MAX_WORKGROUPS: usize = 65_535;
/// WebGPU's default limit on the size of a buffer.
pub const MAX_BUFFER_BYTES: usize = 128 << 20;
/// The planned duration of a submission. It stays under 100 ms at half of the measured rate.
const SUBMISSION_SECONDS: f64 = 0.04;
/// CubeCL submits automatically after 32 tasks, and that submission would not increment the sentinel.
const MAX_DISPATCHES: usize = 20;
/// Multiply-adds per second assumed before any measurement: the rate of a software adapter.
const INITIAL_RATE: f64 = 1e9;

/// For each [`Workload`], the measured multiply-adds per second of the device and of one workgroup. A process opens at
/// most one GPU.
static RATES: Mutex<[[f64; 2]; 3]> = Mutex::new([[INITIAL_RATE; 2]; 3]);
static BATCH_COUNT: AtomicU32 = AtomicU32::new(1);

/// A kind of work whose throughput is measured separately.
#[derive(Clone, Copy)]
pub enum Workload {
    Backbone,
    Episodes,
    /// Operations that Burn has already dispatched.
    Tensor,
}

/// A GPU buffer and its size.
#[derive(Clone)]
pub struct Buffer {
    pub handle: Handle,
    byte_count: usize,
}

impl Buffer {
    /// Returns the buffer as a kernel argument. The kernels are unchecked, and never read its length.
    pub fn bind(&self) -> BufferArg {
        // SAFETY: the buffer holds this many 32-bit scalars.
        unsafe { BufferArg::from_raw_parts(self.handle.clone(), self.byte_count / 4) }
    }
}

/// Groups the dispatches of one batch into submissions.
pub struct Queue {
    client: Client,
    workload: Workload,
    /// The maximum multiply-adds of one submission: in total, and per workgroup.
    budgets: [f64; 2],
    /// A counter that each submission increments last. Metal reports a command buffer that its watchdog killed as
    /// completed.
    sentinel: Buffer,
    nonce: u32,
    submission_count: u32,
    pending_operations: f64,
    pending_dispatches: usize,
    /// The batch's multiply-adds: in total, and along its critical path.
    total_operations: [f64; 2],
    start: Instant,
}

impl Queue {
    /// Starts a batch, with budgets from the measured rates of `workload`.
    pub fn new(client: &Client, workload: Workload) -> Self {
        Self {
            client: client.clone(),
            workload,
            budgets: RATES.lock().unwrap_or_else(PoisonError::into_inner)[workload as usize]
                .map(|rate| rate * SUBMISSION_SECONDS),
            sentinel: Buffer { handle: client.empty(4), byte_count: 4 },
            // No earlier batch can have left this value in a reused buffer.
            nonce: BATCH_COUNT.fetch_add(1, Ordering::Relaxed).wrapping_mul(0x9E37_79B9),
            submission_count: 0,
            pending_operations: 0.0,
            pending_dispatches: 0,
            total_operations: [0.0; 2],
            start: Instant::now(),
        }
    }

    /// Submits the pending dispatches, then uploads `values`.
    pub fn upload_values<T: bytemuck::Pod>(&mut self, values: &[T]) -> Result<Buffer> {
        // An upload makes CubeCL submit what is pending.
        if self.pending_dispatches > 0 {
            self.submit_pending()?;
        }
        upload_values(&self.client, values)
    }

    /// Allocates an uninitialised buffer of `value_count` 32-bit values.
    pub fn allocate_values(&self, value_count: usize) -> Result<Buffer> {
        let byte_count = check_buffer_size(value_count.saturating_mul(4))?;
        Ok(Buffer { handle: self.client.empty(byte_count), byte_count })
    }

    /// Returns how many of `count` sequential units of work fit in one submission, at least 1. `operations` is one
    /// unit's multiply-adds: in total, and in its longest workgroup.
    pub fn plan_submission_size(&mut self, count: usize, operations: [f64; 2]) -> usize {
        self.total_operations[1] += count as f64 * operations[1];
        ((self.budgets[0] / operations[0]).min(self.budgets[1] / operations[1]) as usize).max(1)
    }

    /// Calls `launch` with workgroup ranges that fit in a submission. `operations` is the multiply-adds per workgroup.
    pub fn dispatch_workgroups(
        &mut self,
        workgroup_count: usize,
        operations: f64,
        launch: impl Fn(&Client, CubeCount, Range<usize>),
    ) -> Result<()> {
        let range_size = ((self.budgets[0] / operations) as usize).clamp(1, MAX_WORKGROUPS);
        for first in (0..workgroup_count).step_by(range_size) {
            let range = first..workgroup_count.min(first + range_size);
            let range_operations = range.len() as f64 * operations;
            let is_full = self.pending_operations + range_operations > self.budgets[0]
                || self.pending_dispatches == MAX_DISPATCHES;
            if is_full && self.pending_dispatches > 0 {
                self.submit_pending()?;
            }
            launch(&self.client, CubeCount::Static(range.len() as u32, 1, 1), range);
            self.pending_dispatches += 1;
            self.pending_operations += range_operations;
            self.total_operations[0] += range_operations;
        }
        Ok(())
    }

    /// As [`Self::dispatch_workgroups`], for a kernel whose threads are independent.
    pub fn dispatch_threads(
        &mut self,
        thread_count: usize,
        operations: usize,
        launch: impl Fn(&Client, CubeCount, ThreadRangeLaunch),
    ) -> Result<()> {
        let workgroup_operations = operations as f64 * WORKGROUP_SIZE as f64;
        self.dispatch_workgroups(thread_count.div_ceil(WORKGROUP_SIZE), workgroup_operations, |client, grid, range| {
            launch(client, grid, ThreadRangeLaunch::new(range.start * WORKGROUP_SIZE, thread_count))
        })
    }

    /// Submits the pending dispatches.
    pub fn submit_pending(&mut self) -> Result<()> {
        self.increment_sentinel();
        self.client.flush().map_err(to_device_error)
    }

    fn increment_sentinel(&mut self) {
        let (grid, workgroup) = (CubeCount::new_single(), CubeDim::new_single());
        // SAFETY: the kernel touches the first value, which exists.
        unsafe {
            count_submission::launch_unchecked(
                &self.client,
                grid,
                workgroup,
                self.sentinel.bind(),
                self.nonce,
                self.submission_count,
            );
        }
        self.submission_count += 1;
        (self.pending_operations, self.pending_dispatches) = (0.0, 0);
    }

    /// Ends the batch: reads `values` back, verifies the sentinel and updates the measured rates.
    pub async fn read_values(mut self, values: Handle) -> Result<Vec<f32>> {
        self.increment_sentinel();
        let bytes = self.client.read_async(vec![values, self.sentinel.handle]).await.map_err(to_device_error)?;
        let (sentinel, expected) =
            (bytemuck::pod_read_unaligned::<u32>(&bytes[1][..4]), self.nonce.wrapping_add(self.submission_count));
        if sentinel != expected {
            return Err(Error::Device(format!(
                "a submission did not complete: the sentinel is {sentinel}, expected {expected}"
            )));
        }
        let (seconds, mut rates) =
            (self.start.elapsed().as_secs_f64(), RATES.lock().unwrap_or_else(PoisonError::into_inner));
        for (rate, operations) in rates[self.workload as usize].iter_mut().zip(self.total_operations) {
            *rate = update_rate(*rate, operations, seconds);
        }
        Ok(bytes[0].as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
    }
}

/// Uploads `values` to a new buffer.
pub fn upload_values<T: bytemuck::Pod>(client: &Client, values: &[T]) -> Result<Buffer> {
    let byte_count = check_buffer_size(size_of_val(values))?;
    Ok(Buffer { handle: client.create_from_slice(bytemuck::cast_slice(values)), byte_count })
}

fn check_buffer_size(byte_count: usize) -> Result<usize> {
    let error = || Error::Device(format!("a buffer needs {byte_count} bytes, and WebGPU allows {MAX_BUFFER_BYTES}"));
    (byte_count <= MAX_BUFFER_BYTES).then_some(byte_count).ok_or_else(error)
}

fn to_device_error(error: impl std::fmt::Display) -> Error {
    Error::Device(error.to_string())
}

/// Returns the dimensions of a workgroup.
pub fn get_workgroup_shape() -> CubeDim {
    CubeDim::new_1d(WORKGROUP_SIZE as u32)
}

/// The thread indices of one dispatch, `first..end`.
#[derive(CubeLaunch, CubeType)]
pub struct ThreadRange {
    pub first: usize,
    pub end: usize,
}

/// Increments the sentinel. The first submission also writes the nonce, since an upload would flush Burn's pending work
/// in a separate submission.
#[cube(launch_unchecked)]
fn count_submission(sentinel: &mut [u32], nonce: u32, earlier_count: u32) {
    sentinel[0] = select(earlier_count == 0, nonce, sentinel[0]) + 1;
}
