// A libcuda.so.1 with no GPU, and the calls of the CUDA runtime and of cuBLAS that would need one.
//
// Device memory is host memory. A stream is a queue that runs only when it is waited for, so a missing wait shows as
// a wrong result. Kernels and products are handed to execution.py. The file is built against NVIDIA's headers, so the
// compiler checks each signature. settings.py describes the SIMULATED_CUDA_* variables.
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <vector>

using Work = std::vector<std::function<void()>>;
using Clock = std::chrono::steady_clock;

// The types that NVIDIA's headers leave opaque.
struct CUstream_st {
  Work queue;
  CUgraph_st* capture = nullptr;
  bool capture_is_broken = false;
};
struct CUgraph_st { Work work; };
struct CUgraphExec_st { Work work; };
struct CUevent_st {
  cudaStream_t stream = nullptr;
  bool has_happened = false;
  Clock::time_point time;
};
struct CUmod_st { int number; };
struct CUfunc_st { int module, parameter_count; };
struct cublasContext {
  cudaStream_t stream = nullptr;
  cublasMath_t math_mode = CUBLAS_DEFAULT_MATH;
};

// These three are declared again in execution.py.
struct Matrix {
  const void* address;
  long long leading_dimension, stride, is_transposed;
};
struct Product {
  long long data_type, m, n, k, batch;
  Matrix a, b, c;
  const void* bias = nullptr;
  long long has_relu = false;
};
struct Callbacks {
  int (*load_module)(const char* path, const void* image);  // the module's number, or -1
  int (*count_parameters)(int module, const char* name);    // -1 if it has no such function
  int (*run_kernel)(int module, void** arguments, unsigned blocks_x, unsigned blocks_y, unsigned threads);  // 0 if well
  int (*multiply)(const Product* product);                                                                  // the same
};

namespace {

constexpr size_t ALIGNMENT = 256;
constexpr int L2_CACHE_BYTES = 1 << 14;  // small, since timing reads through it again and again
constexpr int POISON = 0xff;  // NaN in every float type

Callbacks callbacks;
CUstream_st default_stream;
std::map<const char*, size_t> allocations;
size_t allocated_bytes;
cudaError_t fault;  // after a kernel's fault, every call in the process fails

long setting(const char* name, long otherwise) {
  const char* value = getenv((std::string("SIMULATED_CUDA_") + name).c_str());
  return value ? atol(value) : otherwise;
}

size_t total_bytes() { return size_t(setting("MEMORY_MIB", 4096)) << 20; }
size_t free_bytes() { return total_bytes() - std::min(total_bytes(), allocated_bytes); }

// What a call that needs a context fails with, if it does.
cudaError_t context_status() { return fault ? fault : cudaError_t(setting("CONTEXT_STATUS", cudaSuccess)); }

bool is_default(cudaStream_t stream) { return !stream || stream == cudaStreamLegacy || stream == cudaStreamPerThread; }
CUstream_st& state_of(cudaStream_t stream) { return is_default(stream) ? default_stream : *stream; }

void submit(cudaStream_t stream, std::function<void()> task) {
  CUstream_st& state = state_of(stream);
  (state.capture ? state.capture->work : state.queue).push_back(task);
}

cudaError_t wait_for(cudaStream_t stream) {
  CUstream_st& state = state_of(stream);
  if (state.capture) {
    state.capture_is_broken = true;
    return cudaErrorStreamCaptureUnsupported;
  }
  Work work;
  work.swap(state.queue);
  for (auto& task : work)
    if (!fault) task();
  return fault;
}

bool is_on_device(const void* address, size_t size = 0) {
  auto after = allocations.upper_bound(static_cast<const char*>(address));
  if (after == allocations.begin()) return false;
  auto [start, length] = *std::prev(after);
  return static_cast<const char*>(address) + size <= start + length;
}

CUresult load_module(CUmodule* module, const char* path, const void* image) {
  if (fault) return CUresult(fault);
  if (long status = setting("MODULE_STATUS", CUDA_SUCCESS)) return CUresult(status);
  int number = callbacks.load_module(path, image);
  if (number < 0) return CUDA_ERROR_INVALID_IMAGE;
  *module = new CUmod_st{number};
  return CUDA_SUCCESS;
}

}  // namespace

extern "C" {

void simulation_set_callbacks(const Callbacks* given) { callbacks = *given; }

// The driver API.

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }

CUresult cuDriverGetVersion(int* version) {
  *version = setting("DRIVER_VERSION", CUDA_VERSION);
  return CUDA_SUCCESS;
}

// NVIDIA's own libraries ask for undocumented tables, so any call of theirs that is not redirected fails here.
CUresult cuGetExportTable(const void** table, const CUuuid*) {
  *table = nullptr;
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuGetProcAddress(const char* name, void** function, int, cuuint64_t, CUdriverProcAddressQueryResult* found) {
  *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), name);
  if (found) *found = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = reinterpret_cast<CUcontext>(&default_stream);  // it is only ever compared with null
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  switch (error) {
    case CUDA_ERROR_INVALID_VALUE: *name = "CUDA_ERROR_INVALID_VALUE"; break;
    case CUDA_ERROR_INVALID_IMAGE: *name = "CUDA_ERROR_INVALID_IMAGE"; break;
    case CUDA_ERROR_NOT_FOUND: *name = "CUDA_ERROR_NOT_FOUND"; break;
    case CUDA_ERROR_ILLEGAL_ADDRESS: *name = "CUDA_ERROR_ILLEGAL_ADDRESS"; break;
    default: *name = "CUDA_ERROR_UNKNOWN";
  }
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult, const char** text) {
  *text = "from the simulated driver";
  return CUDA_SUCCESS;
}

CUresult cuModuleLoad(CUmodule* module, const char* path) { return load_module(module, path, nullptr); }
CUresult cuModuleLoadData(CUmodule* module, const void* image) { return load_module(module, nullptr, image); }
CUresult cuModuleUnload(CUmodule) { return CUresult(fault); }

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  int parameter_count = callbacks.count_parameters(module->number, name);
  if (parameter_count < 0) return CUDA_ERROR_NOT_FOUND;
  *function = new CUfunc_st{module->number, parameter_count};
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z, unsigned threads,
                        unsigned threads_y, unsigned threads_z, unsigned, CUstream stream, void** parameters, void**) {
  if (fault) return CUresult(fault);
  bool grid_fits = blocks_x && blocks_x <= 0x7fffffff && blocks_y && blocks_y <= 65535 && blocks_z == 1;
  bool block_fits = threads && threads <= 1024 && threads_y == 1 && threads_z == 1;
  if (!grid_fits || !block_fits) return CUDA_ERROR_INVALID_VALUE;
  std::vector<void*> arguments;  // every parameter of a generated kernel is a pointer
  for (int n = 0; n < function->parameter_count; ++n) arguments.push_back(*static_cast<void**>(parameters[n]));
  submit(stream, [=]() mutable {
    bool has_stray_pointer = std::any_of(arguments.begin(), arguments.end(), [](void* pointer) {
      return pointer && !is_on_device(pointer);
    });
    if (has_stray_pointer || setting("KERNELS_FAULT", 0) ||
        callbacks.run_kernel(function->module, arguments.data(), blocks_x, blocks_y, threads))
      fault = cudaErrorIllegalAddress;
  });
  return CUDA_SUCCESS;
}

// The runtime API: the device.

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 0;
  if (long status = setting("INIT_STATUS", cudaSuccess)) return cudaError_t(status);
  const char* visible = getenv("CUDA_VISIBLE_DEVICES");
  if (visible && visible[0] != '0') return cudaErrorNoDevice;
  *count = 1;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) { return device ? cudaErrorInvalidDevice : cudaSuccess; }
cudaError_t cudaGetLastError() { return fault; }
cudaError_t cudaDriverGetVersion(int* version) { return cudaError_t(cuDriverGetVersion(version)); }

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  // The caller may have been built with older headers, in which the structure ends sooner.
  memset(properties, 0, offsetof(cudaDeviceProp, reservedSharedMemPerBlock));
  strcpy(properties->name, "Simulated GPU");
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  long capability = setting("CAPABILITY", 90);
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: *value = capability / 10; break;
    case cudaDevAttrComputeCapabilityMinor: *value = capability % 10; break;
    case cudaDevAttrL2CacheSize: *value = L2_CACHE_BYTES; break;
    default: *value = 0;
  }
  return cudaSuccess;
}

// The runtime API: memory.

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *free = free_bytes();
  *total = total_bytes();
  return context_status();
}

cudaError_t cudaMalloc(void** address, size_t size) {
  if (cudaError_t status = context_status()) return status;
  if (size > free_bytes()) return cudaErrorMemoryAllocation;
  *address = aligned_alloc(ALIGNMENT, (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT);
  memset(*address, POISON, size);
  allocations[static_cast<char*>(*address)] = size;
  allocated_bytes += size;
  return cudaSuccess;
}

cudaError_t cudaFree(void* address) {
  if (fault || !address) return fault;
  auto allocation = allocations.find(static_cast<char*>(address));
  if (allocation == allocations.end()) return cudaErrorInvalidValue;
  allocated_bytes -= allocation->second;
  allocations.erase(allocation);
  free(address);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t size, cudaMemcpyKind kind, cudaStream_t stream) {
  if (fault) return fault;
  if (kind == cudaMemcpyHostToDevice && !is_on_device(target, size)) return cudaErrorInvalidValue;
  if (kind == cudaMemcpyDeviceToHost && !is_on_device(source, size)) return cudaErrorInvalidValue;
  submit(stream, [=] { memcpy(target, source, size); });
  return state_of(stream).capture ? cudaSuccess : wait_for(stream);  // a copy of pageable memory waits
}

// The runtime API: streams and graphs.

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  *stream = new CUstream_st;
  return context_status();
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int) {
  return cudaStreamCreateWithFlags(stream, flags);
}

cudaError_t cudaStreamDestroy(cudaStream_t) { return fault; }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return wait_for(stream); }

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  *status = state_of(stream).capture ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return fault;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  if (fault) return fault;
  if (is_default(stream) || stream->capture) return cudaErrorIllegalState;
  stream->capture = new CUgraph_st;
  stream->capture_is_broken = false;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  CUstream_st& state = state_of(stream);
  if (!state.capture) return cudaErrorIllegalState;
  *graph = state.capture;
  state.capture = nullptr;
  return state.capture_is_broken ? cudaErrorStreamCaptureInvalidated : fault;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long) {
  *executable = new CUgraphExec_st{graph->work};
  return fault;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags) {
  return cudaGraphInstantiate(executable, graph, flags);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  if (fault) return fault;
  for (auto& task : executable->work) submit(stream, task);
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return fault;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return fault;
}

// The runtime API: events.

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  *event = new CUevent_st;
  return fault;
}

cudaError_t cudaEventDestroy(cudaEvent_t) { return fault; }  // kept, since a queue may still refer to it

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  if (fault) return fault;
  event->stream = stream;
  event->has_happened = false;
  submit(stream, [=] {
    event->time = Clock::now();
    event->has_happened = true;
  });
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) { return wait_for(event->stream); }

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  if (fault) return fault;
  if (!start->has_happened || !end->has_happened) return cudaErrorNotReady;
  *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count();
  return cudaSuccess;
}

// cuBLAS.

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  *handle = new cublasContext;
  return cublasStatus_t(setting("CUBLAS_STATUS", CUBLAS_STATUS_SUCCESS));
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t, void* workspace, size_t size) {
  bool is_usable = reinterpret_cast<size_t>(workspace) % ALIGNMENT == 0 && is_on_device(workspace, size);
  return is_usable ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  handle->math_mode = mode;
  return CUBLAS_STATUS_SUCCESS;
}

// Only c = a @ b, summed in full precision, is supported. So a caller that lets cuBLAS round more is refused.
cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t transpose_a,
                                          cublasOperation_t transpose_b, int m, int n, int k, const void* alpha,
                                          const void* a, cudaDataType type_a, int lda, long long stride_a,
                                          const void* b, cudaDataType type_b, int ldb, long long stride_b,
                                          const void* beta, void* c, cudaDataType type_c, int ldc, long long stride_c,
                                          int batch, cublasComputeType_t compute_type, cublasGemmAlgo_t algorithm) {
  if (fault) return CUBLAS_STATUS_EXECUTION_FAILED;
  if (lda < std::max(1, transpose_a ? k : m) || ldb < std::max(1, transpose_b ? n : k) || ldc < std::max(1, m))
    return CUBLAS_STATUS_INVALID_VALUE;
  bool is_double = type_a == CUDA_R_64F;
  auto scalar = [=](const void* at) { return is_double ? *(const double*)at : *(const float*)at; };
  bool is_plain = type_a == type_b && type_a == type_c && scalar(alpha) == 1 && scalar(beta) == 0;
  bool is_precise = compute_type == (is_double ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F) &&
                    handle->math_mode == CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
  if (!is_plain || !is_precise || algorithm != CUBLAS_GEMM_DEFAULT) return CUBLAS_STATUS_NOT_SUPPORTED;
  Product product{type_a, m, n, k, batch, {a, lda, stride_a, transpose_a}, {b, ldb, stride_b, transpose_b},
                  {c, ldc, stride_c, false}};
  submit(handle->stream, [=] {
    bool has_stray_pointer = !is_on_device(a) || !is_on_device(b) || !is_on_device(c);
    if (has_stray_pointer || callbacks.multiply(&product)) fault = cudaErrorIllegalAddress;
  });
  return CUBLAS_STATUS_SUCCESS;
}

#include "cublas_lt.h"

}  // extern "C"
