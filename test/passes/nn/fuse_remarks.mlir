// RUN: lamina-opt %s -p nn-fuse --remarks --verify-diagnostics -o /dev/null

func.func @around_a_product(%x: tensor<64x512xf32>, %w: tensor<512x512xf32>) -> tensor<64xf32> {
  // expected-remark @below {{not fused: its reader needs it in memory}}
  %a = nn.exp %x : tensor<64x512xf32>
  %b = nn.matmul %a, %w : tensor<64x512xf32>
  // expected-remark @below {{not fused: it stays with its product}}
  %c = nn.tanh %b : tensor<64x512xf32>
  %d = nn.reduce %c kind "add" axes [1] : tensor<64xf32>
  func.return %d : tensor<64xf32>
}

func.func @two_readers(%x: tensor<5x7xf32>) -> (tensor<5xf32>, tensor<7xf32>) {
  // expected-remark @below {{not fused: 2 kernels read it}}
  %a = nn.exp %x : tensor<5x7xf32>
  %rows = nn.reduce %a kind "add" axes [1] : tensor<5xf32>
  %columns = nn.reduce %a kind "add" axes [0] : tensor<7xf32>
  func.return %rows, %columns : tensor<5xf32>, tensor<7xf32>
}
