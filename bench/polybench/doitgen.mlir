// A[r, q, :] = A[r, q, :] C4, through the temporary row sum.
func.func @main(
    %A: memref<${NR}x${NQ}x${NP}xf64>,
    %C4: memref<${NP}x${NP}xf64>,
    %sum: memref<${NP}xf64>) {
  %zero = arith.constant 0.0 : f64
  affine.for %r = 0 to ${NR} {
    affine.for %q = 0 to ${NQ} {
      affine.for %p = 0 to ${NP} {
        affine.store %zero, %sum[%p] : memref<${NP}xf64>
        affine.for %s = 0 to ${NP} {
          %0 = affine.load %sum[%p] : memref<${NP}xf64>
          %1 = affine.load %A[%r, %q, %s] : memref<${NR}x${NQ}x${NP}xf64>
          %2 = affine.load %C4[%s, %p] : memref<${NP}x${NP}xf64>
          %3 = arith.mulf %1, %2 : f64
          %4 = arith.addf %0, %3 : f64
          affine.store %4, %sum[%p] : memref<${NP}xf64>
        }
      }
      affine.for %p = 0 to ${NP} {
        %5 = affine.load %sum[%p] : memref<${NP}xf64>
        affine.store %5, %A[%r, %q, %p] : memref<${NR}x${NQ}x${NP}xf64>
      }
    }
  }
  return
}
