// RUN: lamina-opt %s | filecheck %s

// CHECK: arith.select %less, %i, %i : vector<4xi1>, vector<4xi32>
// CHECK: arith.constant -0.000000e+00 : f32
// CHECK: arith.constant 0xff800000 : f32
// CHECK: dense<[0.000000e+00, -0.000000e+00]>
// CHECK: dense<0xfc00> : tensor<2xf16>
// CHECK: dense<0x7fc00000> : tensor<200xf32>
// CHECK: dense<[0x7f800000, 0x4B800000, -1.500000e+00, 0x4CEB79A3]>

func.func @shaped(%f: vector<4xf32>, %i: vector<4xi32>, %t: tensor<?xf32>, %c: i1, %n: index) {
  %less = arith.cmpf olt, %f, %f fastmath<nnan> {note = "cmpf"} : vector<4xf32>
  %same = arith.cmpi eq, %i, %i : vector<4xi32>
  %never = arith.cmpf false, %t, %t : tensor<?xf32>
  %lanes = arith.select %less, %i, %i : vector<4xi1>, vector<4xi32>
  %whole = arith.select %c, %t, %t {note = "select"} : tensor<?xf32>
  %float = arith.sitofp %i : vector<4xi32> to vector<4xf64>
  %integer = arith.fptoui %t : tensor<?xf32> to tensor<?xi8>
  %wide = arith.extsi %less : vector<4xi1> to vector<4xi64>
  %narrow = arith.trunci %i overflow<nsw> : vector<4xi32> to vector<4xi8>
  %half = arith.truncf %f toward_zero fastmath<fast> : vector<4xf32> to vector<4xbf16>
  %double = arith.extf %f : vector<4xf32> to vector<4xf64>
  %indices = arith.index_cast %i : vector<4xi32> to vector<4xindex>
  %unsigned = arith.index_castui %n : index to i16
  %rest = arith.remf %f, %f : vector<4xf32>
  %nan = math.isnan %t : tensor<?xf32>
  %tail = math.erfc %f fastmath<afn> : vector<4xf32>
  %poison = ub.poison : vector<4xf32>
  %zero = arith.constant -0.0 : f32
  %low = arith.constant 0xFF800000 : f32
  %large = arith.constant 1.0e30 : f64
  %zeros = arith.constant dense<[0.0, -0.0]> : vector<2xf32>
  %lows = arith.constant dense<0xFC00> : tensor<2xf16>
  %nans = arith.constant dense<0x7FC00000> : tensor<200xf32>
  %mixed = arith.constant dense<[0x7F800000, 16777217.0, -1.5, 123456792.0]> : tensor<4xf32>
  return
}
