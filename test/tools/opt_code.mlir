// RUN: lamina-opt %s -mcpu=haswell -t llvm | filecheck %s --check-prefix=LLVM
// RUN: lamina-opt %s -mcpu=haswell -O2 | lamina-opt -t asm -o %t.s
// RUN: filecheck %s --check-prefix=ASM < %t.s
// RUN: lamina-opt %s -O0 -p lamina-fuse | filecheck %s --check-prefix=O0
// RUN: lamina-opt --list-passes | filecheck %s --check-prefix=LIST

func.func @main(%x: tensor<37x64xf32>) -> tensor<37x64xf32> {
  %square = nn.mul %x, %x : tensor<37x64xf32>
  %root = nn.sqrt %square : tensor<37x64xf32>
  func.return %root : tensor<37x64xf32>
}

// LLVM: target triple = "x86_64
// LLVM: fmul {{.*}}<8 x float>

// ASM: vsqrtps {{.*}}%ymm

// O0:         lamina.stage = "fuse"
// O0-COUNT-2: nn.group

// LIST:      nn-fuse{level=2 reductions=true
// LIST-NEXT: Groups operations into kernels
// LIST:      lamina-fuse
// LIST:      canonicalize
