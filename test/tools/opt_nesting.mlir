// RUN: lamina-opt %s --pass-pipeline='builtin.module(func.func(cse,canonicalize))' | filecheck %s --check-prefix=OUTER
// RUN: lamina-opt %s -p 'func.func( cse )' | filecheck %s --check-prefix=OUTER
// RUN: lamina-opt %s -pass-pipeline 'builtin.module(builtin.module(func.func(cse)))' | filecheck %s --check-prefix=INNER
// RUN: lamina-opt %s -p 'builtin.module(builtin.module(cse))' | filecheck %s --check-prefix=INNER
// RUN: lamina-opt %s -p 'any(any(cse))' | filecheck %s --check-prefix=BOTH
// RUN: lamina-opt %s -cse | filecheck %s --check-prefix=BOTH
// RUN: lamina-opt %s --dce -p 'func.func(cse,nn-fuse{level=1 operand-tiles})' --nn-fuse='level=0 patterns=0' --dump-pass-pipeline 2>&1 >/dev/null | filecheck %s --check-prefix=DUMP

// DUMP:      Pass Manager with 4 passes:
// DUMP-NEXT: builtin.module(dce,func.func(cse,nn-fuse{level=1 operand_tiles=true}),nn-fuse{level=0 patterns=false})

// OUTER:      memref.global
// OUTER:      module @inner
// OUTER:      arith.addf %a, %b
// OUTER:      func.func @outer
// OUTER:      arith.addf %a, %a
// OUTER:      memref.global

// INNER: arith.addf %a, %a
// INNER: arith.addf %a, %b

// BOTH-COUNT-2: arith.addf %a, %a

memref.global "private" constant @first : memref<1xf32> = dense<1.0>

builtin.module @inner {
  func.func @inner(%x: f32) -> f32 {
    %a = arith.negf %x : f32
    %b = arith.negf %x : f32
    %sum = arith.addf %a, %b : f32
    func.return %sum : f32
  }
}

func.func @outer(%x: f32) -> (f32, memref<1xf32>) {
  %a = arith.negf %x : f32
  %b = arith.negf %x : f32
  %sum = arith.addf %a, %b : f32
  %last = memref.get_global @last : memref<1xf32>
  func.return %sum, %last : f32, memref<1xf32>
}

memref.global "private" constant @last : memref<1xf32> = dense<1.0>
