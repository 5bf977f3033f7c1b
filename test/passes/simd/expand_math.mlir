// RUN: lamina-opt %s -p simd-expand-math | filecheck %s
// RUN: lamina-opt %s -mcpu=znver4 -p simd-expand-math | filecheck %s --check-prefix=AVX512
// RUN: lamina-opt %s -mcpu=haswell -p simd-expand-math | filecheck %s --check-prefix=AVX2

// AVX512: simd.ldexp {{.*}} : vector<8xf32>
// AVX2-NOT: simd.ldexp

// CHECK-LABEL: @float32_becomes_a_polynomial
// CHECK-NOT: math.exp
// CHECK: simd.muladd {{.*}} : vector<8xf32>
// CHECK-NOT: math.exp
simd.kernel @float32_becomes_a_polynomial(%task: i64, %x: memref<?xf32>, %y: memref<?xf32>) tasks 1 scratch_bytes 64 flops 8 {
  %v = simd.load %x, %task : vector<8xf32>
  %e = math.exp %v : vector<8xf32>
  simd.store %e, %y, %task
}

// CHECK-LABEL: @float64_keeps_the_library
// CHECK: math.exp
simd.kernel @float64_keeps_the_library(%task: i64, %x: memref<?xf64>, %y: memref<?xf64>) tasks 1 scratch_bytes 64 flops 1 {
  %v = simd.load %x, %task : f64
  %e = math.exp %v : f64
  simd.store %e, %y, %task
}
