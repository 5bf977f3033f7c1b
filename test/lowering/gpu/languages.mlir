// RUN: lamina-opt %s -t hip -march gfx90a | filecheck %s --check-prefixes=HIP,WIDE
// RUN: lamina-opt %s -t hip -march gfx1100 | filecheck %s --check-prefixes=HIP,NARROW
// RUN: lamina-opt %s -t hlsl | filecheck %s --check-prefix=HLSL
// RUN: not lamina-opt %s --device rocm -t cuda 2>&1 | filecheck %s --check-prefix=WRONG

// WRONG: the device 'rocm' has no code in 'cuda'

// HIP:        #include <hip/hip_runtime.h>
// HIP:        extern "C" __global__ void __launch_bounds__(128) lamina_reduce(
// HIP:          __shfl_xor({{.*}}, 16);
// WIDE:         __shfl_xor({{.*}}, 32);
// NARROW-NOT:   __shfl_xor
// HIP:        lamina_lt(

// HLSL:      #ifdef SHADER_lamina_reduce
// HLSL-NEXT: cbuffer Launch : register(b0) {
// HLSL-NEXT:   uint blocks;
// HLSL-NEXT:   uint input_0_start;
// HLSL-NEXT:   uint output_0_start;
// HLSL-NEXT: };
// HLSL-NEXT: RWByteAddressBuffer input_0 : register(u1);
// HLSL-NEXT: RWByteAddressBuffer output_0 : register(u2);
// HLSL:      [numthreads(128, 1, 1)]
// HLSL-NEXT: void lamina_reduce(
// HLSL:        input_0.Load4(
// HLSL:        exchange(thread, {{.*}}, 16)
// HLSL:      #endif
func.func @rows(%x: tensor<5000x256xf32>) -> tensor<5000xf32> {
  %y = nn.reduce %x kind "add" axes [1] : tensor<5000xf32>
  func.return %y : tensor<5000xf32>
}

// Four bools make a word, and the last one shares its word.
// HLSL: void lamina_lt(
// HLSL:   output_0.Store({{.*}} << 24);
// HLSL:   store_bytes(output_0, {{.*}}, 1, words_of_bool(
func.func @bytes(%a: tensor<41xf32>, %b: tensor<41xf32>) -> tensor<41xi1> {
  %y = nn.lt %a, %b : tensor<41xi1>
  func.return %y : tensor<41xi1>
}

// A thread's own sum of products, which CUDA and HIP fuse by name.
// HIP:      lamina_matmul(
// HIP:        fmaf(
// HLSL:     void lamina_matmul(
// HLSL-NOT:   fmaf
// HLSL:       plusf(timesf(
// HLSL-NOT:   fmaf
func.func @products(%x: tensor<1x8xf32>, %w: tensor<8x12xf32>) -> tensor<1x12xf32> {
  %y = nn.matmul %x, %w : tensor<1x12xf32>
  func.return %y : tensor<1x12xf32>
}
