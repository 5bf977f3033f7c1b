// RUN: lamina-opt %s -p cse,canonicalize,dce | filecheck %s

// CHECK-LABEL: @tensors_have_no_effects
// CHECK-NEXT: %first = linalg.matmul
// CHECK-NEXT: return %first, %first
func.func @tensors_have_no_effects(%a: tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2x2xf32>) {
  %first = linalg.matmul ins(%a, %a : tensor<2x2xf32>, tensor<2x2xf32>) outs(%a : tensor<2x2xf32>)
  %second = linalg.matmul ins(%a, %a : tensor<2x2xf32>, tensor<2x2xf32>) outs(%a : tensor<2x2xf32>)
  %unused = linalg.exp ins(%a : tensor<2x2xf32>) outs(%a : tensor<2x2xf32>)
  return %first, %second : tensor<2x2xf32>, tensor<2x2xf32>
}

// CHECK-LABEL: @a_write_separates_two_reads
// CHECK-NEXT: %x = affine.load
// CHECK-NEXT: linalg.fill
// CHECK-NEXT: %z = affine.load
// CHECK-NEXT: return %x, %x, %z
func.func @a_write_separates_two_reads(%m: memref<2xf32>, %v: f32) -> (f32, f32, f32) {
  %x = affine.load %m[0] : memref<2xf32>
  %y = affine.load %m[0] : memref<2xf32>
  linalg.fill ins(%v : f32) outs(%m : memref<2xf32>)
  %z = affine.load %m[0] : memref<2xf32>
  return %x, %y, %z : f32, f32, f32
}

// CHECK-LABEL: @regions_that_differ_in_a_type_stay
// CHECK: return %half, %brain
func.func @regions_that_differ_in_a_type_stay(%a: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %half = linalg.map ins(%a : tensor<2xf32>) outs(%a : tensor<2xf32>) (%x: f32) {
    %y = arith.truncf %x : f32 to f16
    %z = arith.extf %y : f16 to f32
    linalg.yield %z : f32
  }
  %brain = linalg.map ins(%a : tensor<2xf32>) outs(%a : tensor<2xf32>) (%x: f32) {
    %y = arith.truncf %x : f32 to bf16
    %z = arith.extf %y : bf16 to f32
    linalg.yield %z : f32
  }
  return %half, %brain : tensor<2xf32>, tensor<2xf32>
}

// CHECK-LABEL: @only_a_scalar_comparison_folds
// CHECK-NEXT: arith.constant true
// CHECK-NEXT: arith.cmpi eq, %v, %v
func.func @only_a_scalar_comparison_folds(%x: i32, %v: vector<2xi32>) -> (i1, vector<2xi1>) {
  %scalar = arith.cmpi eq, %x, %x : i32
  %lanes = arith.cmpi eq, %v, %v : vector<2xi32>
  return %scalar, %lanes : i1, vector<2xi1>
}
