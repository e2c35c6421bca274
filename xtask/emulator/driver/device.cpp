// Devices, contexts and errors.
#include "driver.h"

std::mutex driver_mutex;

struct CUctx_st {
    int reference_count;
};

static bool is_initialized;
static CUctx_st contexts[8];
static thread_local CUcontext current_context;

long get_setting(const char* name, long default_value) {
    const char* value = getenv(name);
    return value ? atol(value) : default_value;
}

CUresult get_injected_error(const std::string& function) {
    const char* failure = getenv("EMULATOR_FAILURE");
    const bool matches = failure && std::string(failure).rfind(function + "=", 0) == 0;
    return matches ? CUresult(atoi(failure + function.size() + 1)) : CUDA_SUCCESS;
}

bool has_context() { return current_context && current_context->reference_count > 0; }

static int get_device_count() { return std::min<long>(get_setting("EMULATOR_DEVICES", 1), std::size(contexts)); }

CUresult cuInit(unsigned) {
    RETURN_INJECTED_ERROR();
    std::lock_guard guard(driver_mutex);
    is_initialized = get_device_count() > 0;
    return is_initialized ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int* version) {
    *version = get_setting("EMULATOR_DRIVER", CUDA_VERSION);
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char** text) {
    static thread_local std::string description;
    description = "error " + std::to_string(error) + " of the emulator";
    *text = description.c_str();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
    std::lock_guard guard(driver_mutex);
    *count = get_device_count();
    return is_initialized ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
    std::lock_guard guard(driver_mutex);
    if (!is_initialized) return CUDA_ERROR_NOT_INITIALIZED;
    *device = ordinal;
    return ordinal >= 0 && ordinal < get_device_count() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char* name, int length, CUdevice) {
    snprintf(name, length, "Emulator, no GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
    switch (attribute) {
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = get_architecture() / 10; break;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = get_architecture() % 10; break;
        case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 2; break;
        case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: *value = 1 << 20; break;
        case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = get_max_shared_bytes(); break;
        default: return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
    RETURN_INJECTED_ERROR();
    std::lock_guard guard(driver_mutex);
    *context = &contexts[device];
    contexts[device].reference_count++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    std::lock_guard guard(driver_mutex);
    if (contexts[device].reference_count-- == 0) report_fatal_error("a context was released twice");
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    current_context = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
    LOCK_CONTEXT();
    *device = current_context - contexts;
    return CUDA_SUCCESS;
}
