// RUN: lamina-opt %s | lamina-opt -march sm_80 -t cuda | filecheck %s
// RUN: not lamina-opt %s --device cpu 2>&1 | filecheck %s --check-prefix=CPU

// CPU: the module has a simt.kernel, which is only for a GPU

// CHECK-LABEL: __launch_bounds__(64) lamina_every_operation(
// CHECK-NEXT:    const f16* __restrict__ input_0,
// CHECK-NEXT:    float* __restrict__ output_0,
// CHECK-NEXT:    long long* status,
// CHECK-NEXT:    long long n_extent) {
simt.kernel @every_operation(%x: memref<?xf16>, %y: memref<?xf32>) blocks n threads 64 flops 0 {
  // CHECK-NEXT: __shared__ __align__(16) f16 tile_0[512];
  %tile = simt.alloc : memref<512xf16, "shared">
  %block = simt.block : i32
  %thread = simt.thread : i32
  // CHECK:      const int own_0 = thread_0 * 8;
  %own = simt.index %thread value v0 * 8 : i32
  // CHECK-NEXT: const long long far_0 = (long long)block_0 * 512 + (long long)own_0;
  %far = simt.index %block, %own value v0 * 512 + v1 : i64
  %yes = nn.constant true : i1
  // CHECK-NEXT: copy_async_16(&tile_0[own_0], &input_0[far_0], true);
  simt.copy_async %tile, %own, %x, %far, %yes bytes 16
  simt.commit
  // CHECK:      wait_for_copies<0>();
  simt.wait pending 0
  // CHECK-NEXT: __syncthreads();
  simt.barrier
  // CHECK-NEXT: load_matrix_columns(&tile_0[own_0]);
  %a, %b, %c, %d = simt.load_matrices %tile, %own layout "columns" : ui32, ui32, ui32, ui32
  // CHECK-NEXT: const Pack<f16, 2> low_0 = *(const Pack<f16, 2>*)&tile_0[own_0];
  %low, %high = simt.load %tile, %own : f16, f16
  // CHECK-NEXT: const f16 sum_0 = to_f16(from_f16(low_0.at[0]) + from_f16(low_0.at[1]));
  %sum = nn.add %low, %high : f16
  %wide = nn.cast %sum : f32
  // CHECK:      __shfl_xor_sync(0xffffffffu, wide_0, 4);
  %z = simt.shuffle %wide mask 4 : f32
  // CHECK-NEXT: mma_f16(
  %p, %q, %r, %s = simt.mma %a, %b, %c, %d, %a, %b, %z, %z, %z, %z element "f16" : f32, f32, f32, f32
  // CHECK-NEXT: store_pack(&output_0[far_0], Pack<float, 4>
  simt.store %y, %far, %p, %q, %r, %s
  %extent = simt.index value n : i64
  // CHECK:      report_index(status, far_0, extent_0);
  simt.report %far, %extent
}

// CHECK-LABEL: lamina_large_tiles_are_dynamic(
// CHECK:         extern __shared__ __align__(16) unsigned char arena[];
// CHECK-NEXT:    signed char* const small_0 = (signed char*)(arena + 0);
// CHECK-NEXT:    float* const large_0 = (float*)(arena + 16);
simt.kernel @large_tiles_are_dynamic() blocks 1 threads 32 flops 0 {
  %small = simt.alloc : memref<3xi8, "shared">
  %large = simt.alloc : memref<20000xf32, "shared">
}
