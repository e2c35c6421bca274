//! Ranks that are MPI's processes. A build without the `mpi` feature has `no_mpi.rs` instead.
#![allow(unsafe_code)]

use std::convert::Infallible;
use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use mpi::collective::SystemOperation;
use mpi::datatype::{Partition, PartitionMut};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};
use mpi::{Count, Threading};

use crate::{Collective, LaunchError, Ranks};

/// The number of floats in one all-reduce. MPI counts in 32 bits, and makes copies of this size.
const ALL_REDUCE_CHUNK_LEN: usize = 1 << 20;
/// MPI spins while it waits. After this long a rank sleeps instead, and leaves its core to the loader.
const SPIN_DURATION: Duration = Duration::from_micros(200);
const POLL_INTERVAL: Duration = Duration::from_micros(100);

/// Calls `body` with this process's rank and the name of its host. `processes` is the value of `variable`.
pub(crate) fn run<T>(
    processes: usize,
    variable: &'static str,
    body: impl FnOnce(Ranks, &str) -> T,
) -> Result<T, LaunchError> {
    let (universe, threading) =
        mpi::initialize_with_threading(Threading::Multiple).ok_or(LaunchError::AlreadyInitialized)?;
    if threading != Threading::Multiple {
        return Err(LaunchError::ThreadingUnsupported);
    }
    let communicator = universe.world();
    let world_size = communicator.size() as usize;
    if world_size != processes {
        return Err(LaunchError::WorldSizeMismatch { processes, variable, world_size });
    }
    let (lifetime_guard, all_dropped) = channel();
    let host = mpi::environment::processor_name()?;
    let result = body(Ranks::new(MpiGroup::boxed(communicator, lifetime_guard)), &host);
    // The loaders' threads may still be shutting down, and MPI must outlive them.
    let Err(_) = all_dropped.recv();
    Ok(result)
}

/// Aborts all ranks, if they are MPI's.
pub(crate) fn abort() {
    if mpi::environment::is_initialized() {
        SimpleCommunicator::world().abort(1);
    }
}

struct MpiGroup {
    communicator: SimpleCommunicator,
    send_buffer: Vec<f32>,
    /// Dropped last.
    lifetime_guard: Sender<Infallible>,
}

// SAFETY: with MPI_THREAD_MULTIPLE, any thread may use a communicator.
unsafe impl Send for MpiGroup {}

impl MpiGroup {
    fn boxed(communicator: SimpleCommunicator, lifetime_guard: Sender<Infallible>) -> Box<dyn Collective> {
        Box::new(Self { communicator, send_buffer: Vec::new(), lifetime_guard })
    }

    /// Every call of `Ranks` starts with this, so a rank waits for the others here.
    fn exchange_lengths(&self, sent: &[Count]) -> Vec<Count> {
        let (mut received, start) = (vec![0; sent.len()], Instant::now());
        mpi::request::scope(|scope| {
            let mut request = self.communicator.immediate_all_to_all_into(scope, sent, &mut received[..]);
            while let Err(unfinished) = request.test() {
                request = unfinished;
                if start.elapsed() > SPIN_DURATION {
                    thread::sleep(POLL_INTERVAL);
                }
            }
        });
        received
    }
}

impl Collective for MpiGroup {
    fn get_rank_and_world_size(&self) -> (usize, usize) {
        let [rank, world_size] = [self.communicator.rank(), self.communicator.size()];
        (rank as usize, world_size as usize)
    }

    fn all_to_all(&mut self, messages: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
        let to_count = |message: &Vec<u8>| Count::try_from(message.len()).expect(COUNT_OVERFLOW_MESSAGE);
        let sent_lengths: Vec<_> = messages.iter().map(to_count).collect();
        let lengths = self.exchange_lengths(&sent_lengths);
        let (sent, mut received) = (messages.concat(), vec![0_u8; lengths.iter().map(|&n| n as usize).sum()]);
        self.communicator.all_to_all_varcount_into(
            &Partition::new(&sent[..], &sent_lengths[..], compute_offsets(&sent_lengths)),
            &mut PartitionMut::new(&mut received[..], &lengths[..], compute_offsets(&lengths)),
        );
        let mut rest = received.as_slice();
        let take_message = |&length: &Count| rest.split_off(..length as usize).unwrap_or_default().to_vec();
        lengths.iter().map(take_message).collect()
    }

    fn all_reduce_sum(&mut self, values: &mut [f32]) {
        for sums in values.chunks_mut(ALL_REDUCE_CHUNK_LEN) {
            sums.clone_into(&mut self.send_buffer);
            self.communicator.all_reduce_into(&self.send_buffer[..], sums, SystemOperation::sum());
        }
    }

    fn duplicate(&mut self) -> Box<dyn Collective> {
        Self::boxed(self.communicator.duplicate(), self.lifetime_guard.clone())
    }
}

const COUNT_OVERFLOW_MESSAGE: &str = "a rank's shard of a shuffle buffer is below 2 GB";

fn compute_offsets(lengths: &[Count]) -> Vec<Count> {
    let advance =
        |end: &mut Count, &length| Some(std::mem::replace(end, end.checked_add(length).expect(COUNT_OVERFLOW_MESSAGE)));
    lengths.iter().scan(0, advance).collect()
}
