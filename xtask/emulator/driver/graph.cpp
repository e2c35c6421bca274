// Graphs of kernels. A replay runs the nodes in a different order than they were added, as far as
// their dependencies allow, which exposes a missing one.
#include <algorithm>
#include <list>

#include "driver.h"

struct CUgraphNode_st {
    Launch launch;
    std::vector<size_t> dependencies;
    size_t index;
    CUgraph graph;
};

struct CUgraph_st {
    std::list<CUgraphNode_st> nodes;
};

struct CUgraphExec_st {
    std::vector<CUgraphNode_st> nodes;
};

CUresult cuGraphCreate(CUgraph* graph, unsigned) {
    LOCK_CONTEXT();
    *graph = new CUgraph_st;
    return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS_v1* description) {
    LOCK_CONTEXT();
    CUgraphNode_st added = {{}, {}, graph->nodes.size(), graph};
    if (const CUresult result = prepare_launch(added.launch, *description)) return result;
    for (size_t i = 0; i < count; i++) {
        const bool is_repeated = std::count(dependencies, dependencies + i, dependencies[i]) > 0;
        if (dependencies[i]->graph != graph || is_repeated) return CUDA_ERROR_INVALID_VALUE;
        added.dependencies.push_back(dependencies[i]->index);
    }
    *node = &graph->nodes.emplace_back(added);
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
    LOCK_CONTEXT();
    *executable = new CUgraphExec_st{{graph->nodes.begin(), graph->nodes.end()}};
    return CUDA_SUCCESS;
}

// Always takes the last node that is ready, so a side branch runs as late as it may.
static void run_nodes(const std::vector<CUgraphNode_st>& nodes, uint64_t sequence_number) {
    std::vector<bool> finished(nodes.size());
    const auto is_finished = [&](size_t index) -> bool { return finished[index]; };
    const auto is_ready = [&](const CUgraphNode_st& node) {
        return !finished[node.index] && std::all_of(node.dependencies.begin(), node.dependencies.end(), is_finished);
    };
    for (size_t i = 0; i < nodes.size(); i++) {
        const CUgraphNode_st& node = *std::find_if(nodes.rbegin(), nodes.rend(), is_ready);
        run_grid(node.launch, sequence_number * nodes.size() + i);
        finished[node.index] = true;
    }
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    RETURN_INJECTED_ERROR();
    LOCK_CONTEXT();
    return enqueue(stream, [nodes = executable->nodes](uint64_t sequence_number) { run_nodes(nodes, sequence_number); });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    LOCK_CONTEXT();
    delete executable;
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    LOCK_CONTEXT();
    delete graph;
    return CUDA_SUCCESS;
}
