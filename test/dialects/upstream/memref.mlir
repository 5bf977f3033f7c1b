// RUN: lamina-opt %s | filecheck %s

// CHECK: memref.global "private" constant @table : memref<3xf32> = dense<[0.000000e+00, -0.000000e+00, 0.000000e+00]>
// CHECK: memref.alloc(%n) {e = 1 : i64, alignment = 64 : i64}
// CHECK: memref.atomic_rmw maxnumf %x, %a[%n, %n]

memref.global "private" constant @table : memref<3xf32> = dense<[0.0, -0.0, 0.0]> {alignment = 16}
memref.global @state : memref<2xi32> = uninitialized
memref.global @external : memref<f32>
func.func @buffers(%a: memref<8x8xf32>, %n: index, %x: f32, %t: tensor<8x8xf32>, %sizes: memref<1xindex>) {
  %heap = memref.alloc(%n) {alignment = 64, e = 1} : memref<?x8xf32>
  %stack = memref.alloca() : memref<8x8xf32>
  memref.copy %a, %heap {note = "copy"} : memref<8x8xf32> to memref<?x8xf32>
  %table = memref.get_global @table : memref<3xf32>
  %row = memref.subview %a[%n, 1] [1, 3] [1, 2] : memref<8x8xf32> to memref<3xf32, strided<[2], offset: ?>>
  %tile = memref.subview %a[2, 1] [%n, 3] [1, 1] : memref<8x8xf32> to memref<?x3xf32, strided<[8, 1], offset: 17>>
  %flat = memref.reinterpret_cast %a to offset: [0], sizes: [64], strides: [1] : memref<8x8xf32> to memref<64xf32>
  %open = memref.cast %a : memref<8x8xf32> to memref<?x?xf32, strided<[?, 1], offset: ?>>
  %unranked = memref.cast %a : memref<8x8xf32> to memref<*xf32>
  %rank = memref.rank %a : memref<8x8xf32>
  %size = memref.dim {note = "dim"} %heap, %n : memref<?x8xf32>
  %merged = memref.collapse_shape %heap [[0, 1]] : memref<?x8xf32> into memref<?xf32>
  %split = memref.expand_shape %merged [[0, 1]] output_shape [%n, 2] : memref<?xf32> into memref<?x2xf32>
  %reshaped = memref.reshape %a(%sizes) : (memref<8x8xf32>, memref<1xindex>) -> memref<?xf32>
  %parts:4 = memref.extract_strided_metadata %flat : memref<64xf32> -> memref<f32>, index, index, index
  %address = memref.extract_aligned_pointer_as_index %a : memref<8x8xf32> -> index
  %old = memref.atomic_rmw maxnumf %x, %a[%n, %n] : (f32, memref<8x8xf32>) -> f32
  %y = memref.alloca_scope -> f32 {
    %z = memref.load %a[%n, %n] {note = "load"} : memref<8x8xf32>
    memref.alloca_scope.return %z : f32
  }
  memref.store %y, %flat[%n] : memref<64xf32>
  memref.dealloc %heap : memref<?x8xf32>
  %view = bufferization.to_buffer %t read_only : tensor<8x8xf32> to memref<8x8xf32, strided<[?, ?], offset: ?>>
  %value = bufferization.to_tensor %row restrict writable : memref<3xf32, strided<[2], offset: ?>> to tensor<3xf32>
  %fresh = bufferization.alloc_tensor(%n) : tensor<?xf32>
  %twin = bufferization.clone %a : memref<8x8xf32> to memref<8x8xf32>
  bufferization.materialize_in_destination %t in writable %a : (tensor<8x8xf32>, memref<8x8xf32>) -> ()
  return
}
