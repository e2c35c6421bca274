//! Worker threads with two queues. A general-purpose pool would leave a batch that the trainer is
//! waiting for behind a whole round of decoding.

use std::num::NonZeroUsize;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Receiver, Sender, bounded, select_biased, unbounded};

use crate::Error;

type Job = Box<dyn FnOnce() + Send>;

#[derive(Clone, Copy)]
pub(super) enum Priority {
    Batch,
    Decode,
}

pub(super) struct ThreadPool {
    /// By priority. Closing them ends the workers.
    queues: Mutex<Option<[Sender<Job>; 2]>>,
}

/// Stops the pool, and so everything that waits on it, and joins the threads.
pub(super) struct Threads {
    pub(super) pool: Arc<ThreadPool>,
    pub(super) handles: Vec<JoinHandle<()>>,
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.pool.stop();
        for thread in self.handles.drain(..) {
            // A panic has already been printed, and reported as `Error::Stopped`.
            let _ = thread.join();
        }
    }
}

/// The result of a job, once it has run.
pub(super) struct PendingJob<T>(Receiver<T>);

impl<T: Send + 'static> PendingJob<T> {
    /// Runs a short job on a thread of its own, which is not joined.
    pub(super) fn spawn(job: impl FnOnce() -> T + Send + 'static) -> Result<Self, Error> {
        let (sender, result) = bounded(1);
        spawn_thread(move || drop(sender.send(job()))).map(|_| Self(result))
    }

    pub(super) fn from_result(value: T) -> Self {
        let (sender, result) = bounded(1);
        // The channel is open and empty.
        let _ = sender.send(value);
        Self(result)
    }

    /// Fails if the job panicked or the pool stopped first.
    pub(super) fn wait(self) -> Result<T, Error> {
        self.0.recv().map_err(|_| Error::Stopped)
    }
}

pub(super) fn spawn_thread(work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>, Error> {
    thread::Builder::new().spawn(work).map_err(Error::Thread)
}

impl ThreadPool {
    pub(super) fn start(threads: NonZeroUsize) -> Result<(Arc<Self>, Vec<JoinHandle<()>>), Error> {
        let (batch_sender, batches) = unbounded::<Job>();
        let (decode_sender, decodes) = unbounded::<Job>();
        let spawn = |_| {
            let (batches, decodes) = (batches.clone(), decodes.clone());
            spawn_thread(move || {
                while let Ok(job) = select_biased! { recv(batches) -> job => job, recv(decodes) -> job => job } {
                    // The waiting thread detects a panic by the closed result channel.
                    let _ = panic::catch_unwind(AssertUnwindSafe(job));
                }
            })
        };
        let queues = Mutex::new(Some([batch_sender, decode_sender]));
        let workers = (0..threads.get()).map(spawn).collect::<Result<_, _>>()?;
        Ok((Arc::new(Self { queues }), workers))
    }

    pub(super) fn run<T: Send + 'static>(
        &self,
        priority: Priority,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> PendingJob<T> {
        let (sender, result) = bounded(1);
        if let Some(queues) = &*self.queues.lock().unwrap_or_else(PoisonError::into_inner) {
            // Either send fails only when the other side has been dropped.
            let _ = queues[priority as usize].send(Box::new(move || drop(sender.send(job()))));
        }
        PendingJob(result)
    }

    /// Abandons the decoding that has not begun.
    pub(super) fn stop(&self) {
        *self.queues.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }
}
