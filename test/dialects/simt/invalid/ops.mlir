// RUN: not lamina-opt %s --split-input-file -march sm_80 -t cuda 2>&1 | filecheck %s

// CHECK: simt.index: no operand gives v1
simt.kernel @k(%x: memref<?xf32>) blocks 1 threads 32 flops 0 {
  %t = simt.thread : i32
  %i = simt.index %t value v0 + v1 : i32
}

// -----

// CHECK: simt.load: cannot move 3 elements at once
simt.kernel @k(%x: memref<?xf32>) blocks 1 threads 32 flops 0 {
  %t = simt.thread : i32
  %a, %b, %c = simt.load %x, %t : f32, f32, f32
}

// -----

// CHECK: simt.store: the values must have the array's element type
simt.kernel @k(%x: memref<?xf32>) blocks 1 threads 32 flops 0 {
  %t = simt.thread : i32
  simt.store %x, %t, %t
}

// -----

// CHECK: simt.alloc: must be in shared or private memory
simt.kernel @k(%x: memref<?xf32>) blocks 1 threads 32 flops 0 {
  %t = simt.thread : i32
  %a = simt.alloc : memref<4xf32>
}

// -----

// CHECK: simt.copy_async: copies from global to shared memory
simt.kernel @k(%x: memref<?xf32>) blocks 1 threads 32 flops 0 {
  %t = simt.thread : i32
  %yes = nn.constant true : i1
  simt.copy_async %x, %t, %x, %t, %yes bytes 16
}

// -----

// CHECK: simt.load_matrices: layout must be rows
simt.kernel @k(%x: memref<?xf32>) blocks 1 threads 32 flops 0 {
  %t = simt.thread : i32
  %s = simt.alloc : memref<128xf32, "shared">
  %a, %b, %c, %d = simt.load_matrices %s, %t layout "columns" : f32, f32, f32, f32
}

// -----

// CHECK: simt.mma: takes six of ui32 and four of f32
simt.kernel @k(%x: memref<?xf32>) blocks 1 threads 32 flops 0 {
  %t = simt.thread : i32
  %a, %b, %c, %d = simt.mma %t element "f16" : f32, f32, f32, f32
}

// -----

// CHECK: arith.addi: CUDA has no such operation
simt.kernel @k(%x: memref<?xf32>) blocks 1 threads 32 flops 0 {
  %t = simt.thread : i32
  %a = arith.addi %t, %t : i32
}
