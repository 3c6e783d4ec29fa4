//! A pool of buffers that are reused without zeroing, which would take 5% of the run time.

use std::{
    cell::RefCell,
    ops::{Deref, DerefMut},
};

/// Exceeds the number of buffers that a training step holds at once.
const MAX_FREE_BUFFERS: usize = 16;

thread_local! {
    static FREE_BUFFERS: RefCell<Vec<Vec<f32>>> = RefCell::default();
}

/// A pooled buffer whose initial values are unspecified.
pub struct Scratch(Vec<f32>);

impl Scratch {
    /// Takes a buffer of `length` values from the pool, or allocates one.
    pub fn new(length: usize) -> Self {
        let reused = FREE_BUFFERS
            .with_borrow_mut(|pool| Some(pool.remove(pool.iter().rposition(|buffer| buffer.len() == length)?)));
        Self(reused.unwrap_or_else(|| vec![0.0; length]))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        FREE_BUFFERS.with_borrow_mut(|pool| {
            pool.push(std::mem::take(&mut self.0));
            pool.drain(..pool.len().saturating_sub(MAX_FREE_BUFFERS));
        });
    }
}

impl Deref for Scratch {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.0
    }
}

impl DerefMut for Scratch {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.0
    }
}
