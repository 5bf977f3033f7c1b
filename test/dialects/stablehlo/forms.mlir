// RUN: lamina-opt %s | lamina-opt --print-op-generic | lamina-opt | filecheck %s

func.func @forms(%x: tensor<2x3xf32>, %n: tensor<i32>, %image: tensor<1x4x2xf32>, %filters: tensor<3x2x2xf32>) {
  // CHECK: stablehlo.constant dense<0.000000e+00> : tensor<f32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  // CHECK-NEXT: stablehlo.add %x, %x : tensor<2x3xf32>
  %a = stablehlo.add %x, %x : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  // CHECK-NEXT: stablehlo.compare GE, %x, %a, FLOAT : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xi1>
  %b = stablehlo.compare GE, %x, %a, FLOAT : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xi1>
  // CHECK-NEXT: stablehlo.select %b, %x, %a : tensor<2x3xi1>, tensor<2x3xf32>
  %c = stablehlo.select %b, %x, %a : tensor<2x3xi1>, tensor<2x3xf32>
  // CHECK-NEXT: stablehlo.slice %x [0:2, 0:3:2]
  %d = stablehlo.slice %x [0:2:1, 0:3:2] : (tensor<2x3xf32>) -> tensor<2x2xf32>
  // CHECK-NEXT: contracting_dims = [1] x [1], precision = [HIGH, DEFAULT] {my.note}
  %e = stablehlo.dot_general %x, %x, contracting_dims = [1] x [1], precision = [HIGH, DEFAULT] {my.note} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x2xf32>
  // CHECK-NEXT: dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {pad = {{\[\[}}1, 0]], reverse = [true]}
  %f = stablehlo.convolution(%image, %filters) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {pad = [[1, 0]], reverse = [true]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x4x2xf32>, tensor<3x2x2xf32>) -> tensor<1x3x2xf32>
  // CHECK-NEXT: stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
  %g = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<2x3xf32>, tensor<f32>) -> tensor<3xf32>
  // CHECK-NEXT: stablehlo.complex %g, %g : tensor<3xcomplex<f32>>
  %h = stablehlo.complex %g, %g : tensor<3xcomplex<f32>>
  // CHECK-NEXT: chlo.top_k(%g, k = 2) : tensor<3xf32> -> (tensor<2xf32>, tensor<2xi32>)
  %i:2 = chlo.top_k(%g, k = 2) : tensor<3xf32> -> (tensor<2xf32>, tensor<2xi32>)
  // CHECK-NEXT: stablehlo.while(%[[STATE:.*]] = %n) : tensor<i32> cond {
  // CHECK: } do {
  // CHECK-NEXT: stablehlo.negate %[[STATE]]
  %j = stablehlo.while(%state = %n) : tensor<i32> cond {
    %go = stablehlo.convert %state : (tensor<i32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %next = stablehlo.negate %state : tensor<i32>
    stablehlo.return %next : tensor<i32>
  }
  func.return
}
