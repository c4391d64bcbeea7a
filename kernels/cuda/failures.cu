/* CUDA's error codes as sentences with a cure. */
#include "kernels/cuda/card.cuh"

/* CUDA writes 12.4 as 12040. */
#define VERSION_PARTS(version) (version) / 1000, (version) % 1000 / 10

static status explain_driver(error *error)
{
    int version = 0;
    if (cudaDriverGetVersion(&version) != cudaSuccess || version == 0)
        return FAIL(error, "This machine has no NVIDIA driver. Install it to use an NVIDIA card, or pass --gpu off.");
    return FAIL(error,
                "The NVIDIA driver is too old: it runs CUDA %d.%d, and this sluice was built with CUDA %d.%d. "
                "Update the driver, build sluice with an older CUDA Toolkit, or pass --gpu off.",
                VERSION_PARTS(version), VERSION_PARTS(CUDART_VERSION));
}

static status explain_architecture(unsigned card, error *error)
{
    int major = 0, minor = 0;
    cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, (int)card);
    cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, (int)card);
    return FAIL(error,
                "This sluice has no code for GPU %u, whose compute capability is %d.%d. Build it with "
                "`make CUDA_ARCHS=%d%d` and a CUDA Toolkit that supports that card, or pass --gpu off.",
                card, major, minor, major, minor);
}

static const char *cure_for(cudaError_t failure)
{
    switch (failure) {
    case cudaErrorMemoryAllocation:
        return "Close other programs that use the card, lower --vram";
    case cudaErrorDevicesUnavailable:
        return "Close the program that holds the card";
    case cudaErrorSystemDriverMismatch:
        return "Restart the machine to finish the driver's update";
    case cudaErrorLaunchTimeout:
        return "The display's watchdog stopped a long computation. Lower --batch";
    case cudaErrorIllegalAddress:
    case cudaErrorMisalignedAddress:
    case cudaErrorInvalidConfiguration:
    case cudaErrorInvalidValue:
        return "This is probably a bug in sluice; please report it. Start sluice again";
    default:
        return "Check the card with nvidia-smi and start sluice again";
    }
}

status cuda_explain(cudaError_t failure, unsigned card, error *error)
{
    switch (failure) {
    case cudaErrorInsufficientDriver:
    case cudaErrorUnsupportedPtxVersion:
    case cudaErrorCallRequiresNewerDriver:
        return explain_driver(error);
    case cudaErrorStubLibrary:
        return FAIL(error, "The CUDA Toolkit's stub was loaded in place of the NVIDIA driver. "
                           "Take its stubs folder out of LD_LIBRARY_PATH, or pass --gpu off.");
    case cudaErrorNoDevice:
        return FAIL(error, "The NVIDIA driver shows no card. "
                           "Check nvidia-smi and CUDA_VISIBLE_DEVICES, or pass --gpu off.");
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction:
        return explain_architecture(card, error);
    default:
        return FAIL(error, "GPU %u failed: %s (%s). %s, or pass --gpu off.", card, cudaGetErrorString(failure),
                    cudaGetErrorName(failure), cure_for(failure));
    }
}
