// RUN: not lamina-opt %s --split-input-file 2>&1 | filecheck %s

// CHECK: simd.load: the element types must match
simd.kernel @k(%task: i64, %x: memref<?xf32>) tasks 1 scratch_bytes 64 flops 0 {
  %v = simd.load %x, %task : vector<8xi32>
}

// -----

// CHECK: simd.convert: sext cannot give i32 from i64
simd.kernel @k(%task: i64) tasks 1 scratch_bytes 64 flops 0 {
  %v = simd.convert %task kind "sext" : i32
}

// -----

// CHECK: simd.compare: the predicate must be one of eq, ne, slt, sle, ult, ule
simd.kernel @k(%task: i64) tasks 1 scratch_bytes 64 flops 0 {
  %v = simd.compare %task, %task predicate "olt" : i1
}

// -----

// CHECK: simd.call: there is no function 'exit' of 1 operands
simd.kernel @k(%task: i64) tasks 1 scratch_bytes 64 flops 0 {
  %x = arith.constant 1.0 : f32
  %v = simd.call %x callee "exit" : f32
}
