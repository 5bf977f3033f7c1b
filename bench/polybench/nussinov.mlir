// table[i, j] is the most pairs in a folding of bases i to j. Bases pair if they sum to 3.
func.func @main(%seq: memref<${N}xi8>, %table: memref<${N}x${N}xi32>) {
  %three = arith.constant 3 : i32
  %one = arith.constant 1 : i32
  %zero = arith.constant 0 : i32
  affine.for %ri = 0 to ${N} {
    affine.for %j = affine_map<(ri) -> (${N} - ri)>(%ri) to ${N} {
      affine.if affine_set<(j) : (j - 1 >= 0)>(%j) {
        %0 = affine.load %table[${N - 1} - %ri, %j] : memref<${N}x${N}xi32>
        %1 = affine.load %table[${N - 1} - %ri, %j - 1] : memref<${N}x${N}xi32>
        %2 = arith.maxsi %0, %1 : i32
        affine.store %2, %table[${N - 1} - %ri, %j] : memref<${N}x${N}xi32>
      }
      affine.if affine_set<(ri) : (ri - 1 >= 0)>(%ri) {
        %3 = affine.load %table[${N - 1} - %ri, %j] : memref<${N}x${N}xi32>
        %4 = affine.load %table[${N} - %ri, %j] : memref<${N}x${N}xi32>
        %5 = arith.maxsi %3, %4 : i32
        affine.store %5, %table[${N - 1} - %ri, %j] : memref<${N}x${N}xi32>
      }
      affine.if affine_set<(j, ri) : (j - 1 >= 0, ri - 1 >= 0)>(%j, %ri) {
        affine.if affine_set<(j, ri) : (j + ri - ${N + 1} >= 0)>(%j, %ri) {
          %6 = affine.load %table[${N - 1} - %ri, %j] : memref<${N}x${N}xi32>
          %7 = affine.load %table[${N} - %ri, %j - 1] : memref<${N}x${N}xi32>
          %8 = affine.load %seq[${N - 1} - %ri] : memref<${N}xi8>
          %9 = arith.extsi %8 : i8 to i32
          %10 = affine.load %seq[%j] : memref<${N}xi8>
          %11 = arith.extsi %10 : i8 to i32
          %12 = arith.addi %9, %11 : i32
          %13 = arith.cmpi eq, %12, %three : i32
          %14 = arith.select %13, %one, %zero : i32
          %15 = arith.addi %7, %14 : i32
          %16 = arith.maxsi %6, %15 : i32
          affine.store %16, %table[${N - 1} - %ri, %j] : memref<${N}x${N}xi32>
        } else {
          %17 = affine.load %table[${N - 1} - %ri, %j] : memref<${N}x${N}xi32>
          %18 = affine.load %table[${N} - %ri, %j - 1] : memref<${N}x${N}xi32>
          %19 = arith.maxsi %17, %18 : i32
          affine.store %19, %table[${N - 1} - %ri, %j] : memref<${N}x${N}xi32>
        }
      }
      affine.for %k = affine_map<(ri) -> (${N} - ri)>(%ri) to affine_map<(j) -> (j)>(%j) {
        %20 = affine.load %table[${N - 1} - %ri, %j] : memref<${N}x${N}xi32>
        %21 = affine.load %table[${N - 1} - %ri, %k] : memref<${N}x${N}xi32>
        %22 = affine.load %table[%k + 1, %j] : memref<${N}x${N}xi32>
        %23 = arith.addi %21, %22 : i32
        %24 = arith.maxsi %20, %23 : i32
        affine.store %24, %table[${N - 1} - %ri, %j] : memref<${N}x${N}xi32>
      }
    }
  }
  return
}
