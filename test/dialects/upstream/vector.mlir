// RUN: lamina-opt %s | filecheck %s

// CHECK: vector.multi_reduction <add>, %outer, %v [1]
// CHECK: vector.transfer_write %v, %a[%n, %n], %mask {note = "write"}
// CHECK: vector.print punctuation <newline>

#matvec = {indexing_maps = [affine_map<(m, k) -> (m, k)>, affine_map<(m, k) -> (k)>, affine_map<(m, k) -> (m)>], iterator_types = ["parallel", "reduction"]}
func.func @vectors(%a: memref<?x?xf32>, %t: tensor<8xf32>, %n: index, %x: f32) {
  %v = vector.splat %x : vector<4xf32>
  %steps = vector.step : vector<4xindex>
  %pair = vector.from_elements %x, %x : vector<2xf32>
  %mask = vector.constant_mask [3] : vector<4xi1>
  %open = vector.create_mask %n, %n : vector<4x2xi1>
  %outer = vector.outerproduct %v, %pair : vector<4xf32>, vector<2xf32>
  %scaled = vector.outerproduct %v, %x, %v {kind = #vector.kind<maximumf>} : vector<4xf32>, f32
  %turned = vector.transpose %outer, [1, 0] : vector<4x2xf32> to vector<2x4xf32>
  %flat = vector.shape_cast %outer : vector<4x2xf32> to vector<8xf32>
  %rows = vector.multi_reduction <add>, %outer, %v [1] : vector<4x2xf32> to vector<4xf32>
  %peak = vector.reduction <maxnumf>, %v, %x : vector<4xf32> into f32
  %product = vector.contract #matvec %outer, %pair, %v {note = "contract"} : vector<4x2xf32>, vector<2xf32> into vector<4xf32>
  %part = vector.extract_strided_slice %flat {offsets = [2], sizes = [2], strides = [1]} : vector<8xf32> to vector<2xf32>
  %whole = vector.insert_strided_slice %part, %turned {offsets = [1, 2], strides = [1]} : vector<2xf32> into vector<2x4xf32>
  %row = vector.extract %turned[%n] : vector<4xf32> from vector<2x4xf32>
  %set = vector.insert %x, %turned[1, %n] : f32 into vector<2x4xf32>
  %wide = vector.broadcast %v : vector<4xf32> to vector<3x4xf32>
  %mixed = vector.shuffle %v, %pair [0, 5] : vector<4xf32>, vector<2xf32>
  %gathered = vector.gather %a[%n, %n] [%steps], %mask, %v : memref<?x?xf32>, vector<4xindex>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.scatter %a[%n, %n] [%steps], %mask, %v : memref<?x?xf32>, vector<4xindex>, vector<4xi1>, vector<4xf32>
  %loaded = vector.maskedload %a[%n, %n], %mask, %v : memref<?x?xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.store %v, %a[%n, %n] : memref<?x?xf32>, vector<4xf32>
  %read = vector.transfer_read %a[%n, %n], %x, %open {in_bounds = [true, false], note = "read", permutation_map = affine_map<(i, j) -> (j, i)>} : memref<?x?xf32>, vector<2x4xf32>
  vector.transfer_write %v, %a[%n, %n], %mask {note = "write"} : vector<4xf32>, memref<?x?xf32>
  vector.print punctuation <newline>
  %written = vector.transfer_write %v, %t[%n] {in_bounds = [true]} : vector<4xf32>, tensor<8xf32>
  vector.print %x : f32 punctuation <comma>
  vector.print str "done"
  return
}
