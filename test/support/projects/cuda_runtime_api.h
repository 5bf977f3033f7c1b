/* Stands in for NVIDIA's header. simulated.py points each function at the simulator. */
#pragma once

#include <stddef.h>

typedef int cudaError_t;
typedef struct Handle *cudaStream_t, *cudaEvent_t, *cudaGraph_t, *cudaGraphExec_t, *cudaGraphNode_t;
typedef struct {
  unsigned x, y, z;
} dim3;
struct cudaKernelNodeParams {
  void *func;
  dim3 gridDim, blockDim;
  unsigned sharedMemBytes;
  void **kernelParams;
};
enum { cudaSuccess, cudaStreamNonBlocking, cudaEventDisableTiming };
enum { cudaFuncAttributeMaxDynamicSharedMemorySize = 8 };
enum cudaMemcpyKind {
  cudaMemcpyHostToDevice = 1, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice, cudaMemcpyDefault
};

const char *(*cudaGetErrorString)(cudaError_t);
cudaError_t (*cudaGetLastError)(void);
cudaError_t (*cudaGetDeviceCount)(int *);
cudaError_t (*cudaGetDevice)(int *);
cudaError_t (*cudaSetDevice)(int);
cudaError_t (*cudaDeviceCanAccessPeer)(int *, int, int);
cudaError_t (*cudaDeviceEnablePeerAccess)(int, unsigned);
cudaError_t (*cudaMalloc)(void **, size_t);
cudaError_t (*cudaFree)(void *);
cudaError_t (*cudaMemcpy)(void *, const void *, size_t, enum cudaMemcpyKind);
cudaError_t (*cudaMemcpyAsync)(void *, const void *, size_t, enum cudaMemcpyKind, cudaStream_t);
cudaError_t (*cudaMemcpyPeerAsync)(void *, int, const void *, int, size_t, cudaStream_t);
cudaError_t (*cudaMemsetAsync)(void *, int, size_t, cudaStream_t);
cudaError_t (*cudaFuncSetAttribute)(const void *, int, int);
cudaError_t (*cudaLaunchKernel)(const void *, dim3, dim3, void **, size_t, cudaStream_t);
cudaError_t (*cudaStreamCreateWithFlags)(cudaStream_t *, unsigned);
cudaError_t (*cudaStreamDestroy)(cudaStream_t);
cudaError_t (*cudaStreamSynchronize)(cudaStream_t);
cudaError_t (*cudaStreamWaitEvent)(cudaStream_t, cudaEvent_t, unsigned);
cudaError_t (*cudaEventCreate)(cudaEvent_t *);
cudaError_t (*cudaEventCreateWithFlags)(cudaEvent_t *, unsigned);
cudaError_t (*cudaEventDestroy)(cudaEvent_t);
cudaError_t (*cudaEventRecord)(cudaEvent_t, cudaStream_t);
cudaError_t (*cudaEventElapsedTime)(float *, cudaEvent_t, cudaEvent_t);
cudaError_t (*cudaGraphCreate)(cudaGraph_t *, unsigned);
cudaError_t (*cudaGraphDestroy)(cudaGraph_t);
cudaError_t (*cudaGraphAddKernelNode)(cudaGraphNode_t *, cudaGraph_t, const cudaGraphNode_t *, size_t,
                                      const struct cudaKernelNodeParams *);
cudaError_t (*cudaGraphAddMemcpyNode1D)(cudaGraphNode_t *, cudaGraph_t, const cudaGraphNode_t *,
                                        size_t, void *, const void *, size_t, enum cudaMemcpyKind);
cudaError_t (*cudaGraphInstantiateWithFlags)(cudaGraphExec_t *, cudaGraph_t, unsigned long long);
cudaError_t (*cudaGraphExecDestroy)(cudaGraphExec_t);
cudaError_t (*cudaGraphLaunch)(cudaGraphExec_t, cudaStream_t);
