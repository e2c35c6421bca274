//! Ranks that are threads of one process, and communicate through channels.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, ScopedJoinHandle};

use crate::{Collective, Ranks};

enum Message {
    Bytes(Vec<u8>),
    Values(Arc<[f32]>),
    Group(ThreadCollective),
}

struct ThreadCollective {
    rank: usize,
    senders: Vec<Sender<Message>>,
    receivers: Vec<Receiver<Message>>,
}

/// NCCL's start-up needs more than Rust's default of 2 MiB.
const STACK_BYTES: usize = 16 << 20;
const SAME_CALLS_INVARIANT: &str = "all ranks make the same calls";

impl Ranks {
    /// The only rank of a run on one device.
    pub fn single_process() -> Self {
        Self::new(Box::new(ThreadCollective::create_group(1).remove(0)))
    }

    /// Runs `world_size` ranks, each on its own thread, and returns their results in rank order.
    pub fn on_threads<T: Send>(world_size: usize, run: impl Fn(Self) -> T + Sync) -> Vec<T> {
        thread::scope(|scope| {
            let spawn = |collective| {
                let builder = thread::Builder::new().stack_size(STACK_BYTES);
                let spawned = builder.spawn_scoped(scope, || run(Self::new(Box::new(collective))));
                spawned.expect("the system can start a thread for each rank")
            };
            let threads: Vec<_> = ThreadCollective::create_group(world_size).into_iter().map(spawn).collect();
            let results = threads.into_iter().map(ScopedJoinHandle::join);
            results.map(|result| result.unwrap_or_else(|panic| resume_unwind(panic))).collect()
        })
    }
}

impl ThreadCollective {
    fn create_group(world_size: usize) -> Vec<Self> {
        let unconnected = |rank| Self { rank, senders: Vec::new(), receivers: Vec::new() };
        let mut group: Vec<Self> = (0..world_size).map(unconnected).collect();
        for source in 0..world_size {
            for destination in 0..world_size {
                let (sender, receiver) = channel();
                group[source].senders.push(sender);
                group[destination].receivers.push(receiver);
            }
        }
        group
    }

    fn send(&self, messages: impl Iterator<Item = Message>) {
        for (sender, message) in self.senders.iter().zip(messages) {
            sender.send(message).expect(SAME_CALLS_INVARIANT);
        }
    }
}

impl Collective for ThreadCollective {
    fn get_rank_and_world_size(&self) -> (usize, usize) {
        (self.rank, self.senders.len())
    }

    fn all_to_all(&mut self, messages: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
        self.send(messages.into_iter().map(Message::Bytes));
        let receive = |receiver: &Receiver<Message>| match receiver.recv() {
            Ok(Message::Bytes(bytes)) => bytes,
            _ => unreachable!("{SAME_CALLS_INVARIANT}"),
        };
        self.receivers.iter().map(receive).collect()
    }

    fn all_reduce_sum(&mut self, values: &mut [f32]) {
        self.send(std::iter::repeat(Arc::from(&*values)).map(Message::Values));
        values.fill(0.0);
        for receiver in &self.receivers {
            let Ok(Message::Values(terms)) = receiver.recv() else { unreachable!("{SAME_CALLS_INVARIANT}") };
            for (sum, term) in values.iter_mut().zip(&*terms) {
                *sum += term;
            }
        }
    }

    fn duplicate(&mut self) -> Box<dyn Collective> {
        if self.rank == 0 {
            self.send(Self::create_group(self.senders.len()).into_iter().map(Message::Group));
        }
        match self.receivers[0].recv() {
            Ok(Message::Group(collective)) => Box::new(collective),
            _ => unreachable!("{SAME_CALLS_INVARIANT}"),
        }
    }
}
