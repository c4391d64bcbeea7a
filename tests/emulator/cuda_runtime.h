/* Stands in for as much of CUDA as kernels/cuda uses, so that a C++ compiler can build it for the CPU: see
 * mk/emulator.mk. There are two small cards, and all that is queued on them is done at once. */
#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "tests/emulator/threads.h"

#define CUDART_VERSION 12000

typedef enum {
    cudaSuccess,
    cudaErrorCallRequiresNewerDriver,
    cudaErrorDevicesUnavailable,
    cudaErrorIllegalAddress,
    cudaErrorInsufficientDriver,
    cudaErrorInvalidConfiguration,
    cudaErrorInvalidDeviceFunction,
    cudaErrorInvalidValue,
    cudaErrorLaunchTimeout,
    cudaErrorMemoryAllocation,
    cudaErrorMisalignedAddress,
    cudaErrorNoDevice,
    cudaErrorNoKernelImageForDevice,
    cudaErrorNotReady,
    cudaErrorStubLibrary,
    cudaErrorSystemDriverMismatch,
    cudaErrorUnsupportedPtxVersion,
} cudaError_t;

typedef enum { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice } cudaMemcpyKind;

enum { cudaStreamNonBlocking, cudaEventDisableTiming, cudaHostRegisterPortable };
enum { cudaDevAttrComputeCapabilityMajor, cudaDevAttrComputeCapabilityMinor };

typedef struct emulated_stream *cudaStream_t;
typedef struct emulated_event *cudaEvent_t;

typedef struct {
    char name[256];
    int multiProcessorCount;
} cudaDeviceProp;

cudaError_t cudaGetDeviceCount(int *count);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int card);
cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes);

/* The memory starts as NaN, and is followed, after up to 255 bytes, by a page that faults. */
cudaError_t cudaMalloc(void **memory, size_t bytes);
cudaError_t cudaFree(void *memory);
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind direction, cudaStream_t stream);
cudaError_t cudaMemsetAsync(void *to, int byte, size_t bytes, cudaStream_t stream);
cudaError_t cudaHostRegister(void *host, size_t bytes, unsigned flags);
cudaError_t cudaHostUnregister(void *host);

#ifdef __cplusplus
}

#include "tests/emulator/intrinsics.cuh"

struct cudaFuncAttributes {
};

#define DOES_NOTHING(function)                                          \
    template <typename... Arguments> cudaError_t function(Arguments...) \
    {                                                                   \
        return cudaSuccess;                                             \
    }

DOES_NOTHING(cudaDeviceGetAttribute)
DOES_NOTHING(cudaDriverGetVersion)
DOES_NOTHING(cudaEventCreateWithFlags)
DOES_NOTHING(cudaEventDestroy)
DOES_NOTHING(cudaEventQuery)
DOES_NOTHING(cudaEventRecord)
DOES_NOTHING(cudaEventSynchronize)
DOES_NOTHING(cudaFuncGetAttributes)
DOES_NOTHING(cudaSetDevice)
DOES_NOTHING(cudaStreamCreateWithFlags)
DOES_NOTHING(cudaStreamDestroy)
DOES_NOTHING(cudaStreamSynchronize)
DOES_NOTHING(cudaStreamWaitEvent)

inline const char *cudaGetErrorName(cudaError_t)
{
    return "emulated";
}

inline const char *cudaGetErrorString(cudaError_t failure)
{
    return failure == cudaErrorInvalidConfiguration ? "invalid grid" : "invalid argument";
}

template <typename Work>
cudaError_t cudaLaunchKernel(void (*kernel)(Work), unsigned block_count, unsigned thread_count, void **arguments,
                             size_t, cudaStream_t)
{
    if (block_count == 0 || block_count > INT32_MAX || thread_count == 0 || thread_count > EMULATED_THREAD_LIMIT)
        return cudaErrorInvalidConfiguration;
    auto call = [&] { kernel(*(const Work *)arguments[0]); };
    emulate_grid(
        block_count, thread_count, [](const void *context) { (*(const decltype(call) *)context)(); }, &call);
    return cudaSuccess;
}
#endif
