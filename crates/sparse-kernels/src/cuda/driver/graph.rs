//! Replays lists of launches that recur as CUDA graphs, each with one call.

use std::collections::VecDeque;
use std::ptr;

use cust::sys;

use super::{Gpu, LaunchList};
use crate::Error;

/// A run repeats one list for each staging slot and each momentum buffer, and one for each slot that unpacks.
const CAPACITY: usize = 16;

/// A graph is used only for a list that equals its own, byte for byte, so it cannot be stale.
#[derive(Default)]
pub(in crate::cuda) struct GraphCache {
    /// The oldest first. A list gets its graph when it comes for the second time.
    entries: VecDeque<(LaunchList, Option<Graph>)>,
}

impl GraphCache {
    /// As [`Gpu::run`].
    pub(in crate::cuda) fn run(&mut self, gpu: &Gpu, list: LaunchList) -> Result<(), Error> {
        let Some((_, graph)) = self.entries.iter_mut().find(|(known, _)| *known == list) else {
            gpu.run(&list)?;
            if self.entries.len() == CAPACITY {
                self.entries.pop_front();
            }
            self.entries.push_back((list, None));
            return Ok(());
        };
        let graph = match graph {
            Some(graph) => graph,
            None => graph.insert(Graph::new(gpu, &list)?),
        };
        // SAFETY: both handles are alive, and the launches are those of `list`.
        gpu.call("launch a graph", || unsafe { sys::cuGraphLaunch(graph.executable, gpu.0.compute) })
    }
}

struct Graph {
    gpu: Gpu,
    definition: sys::CUgraph,
    executable: sys::CUgraphExec,
}

// SAFETY: it owns its handles, and makes their context current before each call.
unsafe impl Send for Graph {}

impl Graph {
    fn new(gpu: &Gpu, list: &LaunchList) -> Result<Self, Error> {
        let mut graph = Self { gpu: gpu.clone(), definition: ptr::null_mut(), executable: ptr::null_mut() };
        // SAFETY: `definition` can hold a handle.
        gpu.call("create a graph", || unsafe { sys::cuGraphCreate(&mut graph.definition, 0) })?;
        let mut nodes = Vec::new();
        for launch in &list.launches {
            let dependencies: Vec<_> = launch.dependencies.iter().map(|&index| nodes[index]).collect();
            let first = dependencies.first().map_or(ptr::null(), |_| dependencies.as_ptr());
            let node = nodes.push_mut(ptr::null_mut());
            // SAFETY: the driver copies the description and the dependencies, which are nodes of this graph.
            launch.submit(gpu, |description| unsafe {
                sys::cuGraphAddKernelNode(node, graph.definition, first, dependencies.len(), description)
            })?;
        }
        // SAFETY: `executable` can hold a handle.
        gpu.call("instantiate a graph", || unsafe {
            sys::cuGraphInstantiateWithFlags(&mut graph.executable, graph.definition, 0)
        })?;
        Ok(graph)
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if !self.executable.is_null() {
            // SAFETY: nothing uses the handle after this.
            self.gpu.free(|| unsafe { sys::cuGraphExecDestroy(self.executable) });
        }
        if !self.definition.is_null() {
            // SAFETY: as above.
            self.gpu.free(|| unsafe { sys::cuGraphDestroy(self.definition) });
        }
    }
}
