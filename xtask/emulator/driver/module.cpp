// Modules and launches. An image is checked as a driver would check it; the code that runs is the
// same source, compiled for the same tier into a library next to this one.
#include <dlfcn.h>
#include <elf.h>
#include <string.h>

#include <filesystem>
#include <list>

#include "driver.h"

struct CUmod_st {
    void* library;
    std::list<CUfunc_st> kernels;
};

// Validates `image`, and sets `target` to the compute capability that it was compiled for.
static CUresult check_image(const char* image, long& target) {
    const long driver = get_setting("EMULATOR_DRIVER", CUDA_VERSION);
    if (memcmp(image, ELFMAG, SELFMAG) == 0) {
        Elf64_Ehdr header;
        memcpy(&header, image, sizeof header);
        target = (header.e_ident[EI_ABIVERSION] >= 8 ? header.e_flags >> 8 : header.e_flags) & 0xff;
        if (target / 10 != get_architecture() / 10 || target > get_architecture()) return CUDA_ERROR_NO_BINARY_FOR_GPU;
        return driver / 1000 < CUDA_VERSION / 1000 ? CUDA_ERROR_INVALID_IMAGE : CUDA_SUCCESS;
    }
    const char* label = ".target sm_";
    const char* line = strstr(image, label);
    if (!line || (target = atol(line + strlen(label))) > get_architecture()) return CUDA_ERROR_INVALID_PTX;
    return driver < CUDA_VERSION ? CUDA_ERROR_UNSUPPORTED_PTX_VERSION : CUDA_SUCCESS;
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned, CUjit_option*, void**) {
    RETURN_INJECTED_ERROR();
    LOCK_CONTEXT();
    long target;
    if (const CUresult result = check_image(static_cast<const char*>(image), target)) return result;
    const std::string tier = target >= 90 ? "90" : target >= 80 ? "80" : "75";
    Dl_info self;
    dladdr(reinterpret_cast<void*>(run_grid), &self);
    void* library = dlopen(std::filesystem::path(self.dli_fname).replace_filename("sm_" + tier + ".so").c_str(), RTLD_NOW);
    if (!library) report_fatal_error("%s", dlerror());
    *module = new CUmod_st{library, {}};
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
    LOCK_CONTEXT();
    delete module;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
    LOCK_CONTEXT();
    const auto find_symbol = [&](const std::string& symbol) { return dlsym(module->library, symbol.c_str()); };
    CUfunc_st kernel = {};
    kernel.name = name;
    kernel.run = reinterpret_cast<decltype(kernel.run)>(find_symbol(name));
    if (!kernel.run) return CUDA_ERROR_NOT_FOUND;
    kernel.poison_shared_memory = reinterpret_cast<void (*)()>(find_symbol("poison_shared_memory"));
    kernel.argument_size = *static_cast<size_t*>(find_symbol(kernel.name + "_argument_size"));
    kernel.max_threads = *static_cast<uint32_t*>(find_symbol(kernel.name + "_max_threads"));
    kernel.max_shared_bytes = 48 * 1024;
    *function = &module->kernels.emplace_back(kernel);
    return CUDA_SUCCESS;
}

// Static shared memory counts too, which is not modeled.
CUresult cuFuncSetAttribute(CUfunction kernel, CUfunction_attribute attribute, int value) {
    LOCK_CONTEXT();
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_ERROR_NOT_SUPPORTED;
    if (unsigned(value) > get_max_shared_bytes()) return CUDA_ERROR_INVALID_VALUE;
    kernel->max_shared_bytes = value;
    return CUDA_SUCCESS;
}

CUresult prepare_launch(Launch& launch, const CUDA_KERNEL_NODE_PARAMS_v1& description) {
    const auto [kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, parameters, extra] = description;
    const auto is_within = [](unsigned value, unsigned limit) { return value >= 1 && value <= limit; };
    if (!is_within(grid_x, INT32_MAX) || !is_within(grid_y, 65535) || !is_within(grid_z, 65535) ||
        !is_within(block_x, kernel->max_threads) || shared_bytes > kernel->max_shared_bytes || kernel->argument_size > 4096)
        return CUDA_ERROR_INVALID_VALUE;
    // Legal, but not modeled.
    if (block_x % 32 != 0 || block_y != 1 || block_z != 1 || extra) return CUDA_ERROR_NOT_SUPPORTED;
    const char* argument = static_cast<const char*>(parameters[0]);
    launch = {kernel, {argument, argument + kernel->argument_size}, {grid_x, grid_y, grid_z}, block_x, shared_bytes};
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream,
                        void** parameters, void** extra) {
    LOCK_CONTEXT();
    Launch launch;
    const CUresult result =
        prepare_launch(launch, {kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, parameters, extra});
    return result ? result : enqueue(stream, [=](uint64_t sequence_number) { run_grid(launch, sequence_number); });
}
