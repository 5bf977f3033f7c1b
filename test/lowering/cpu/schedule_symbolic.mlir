// RUN: lamina-opt %s -mcpu=haswell -p nn-fuse,nn-to-te,te-inline,te-schedule | filecheck %s

// Tasks divide the rows alone. Each block of columns would compute its row's statistics again.
// CHECK: te.kernel @softmax
// CHECK: loops {{\[\[}}0, {{[0-9]+}}], {{.*}} parallel 1 lanes 8>
func.func @main(%x: tensor<?x?xf32, #nn.indices<[rows, columns]>>) -> tensor<?x?xf32, #nn.indices<[rows, columns]>> {
  %y = nn.softmax %x axis 1 : tensor<?x?xf32, #nn.indices<[rows, columns]>>
  func.return %y : tensor<?x?xf32, #nn.indices<[rows, columns]>>
}
