// RUN: lamina-opt %s -p upstream-to-nn --split-input-file --verify-diagnostics

// expected-error @below {{input 'a': the type memref<4xf32, strided<[2]>> is not supported}}
func.func @main(%a: memref<4xf32, strided<[2]>>) {
  return
}

// -----

// expected-error @below {{input 'a': the type memref<*xf32> is not supported: it must have a rank}}
func.func @main(%a: memref<*xf32>) {
  return
}

// -----

func.func @main(%a: i32) {
  // expected-error @below {{arith.trunci: the type i7 is not supported: an integer has 1, 8}}
  %b = arith.trunci %a : i32 to i7
  return
}

// -----

func.func private @elsewhere(f32)
func.func @main(%a: f32) {
  affine.for %i = 0 to 2 {
    // expected-error @below {{func.call: @elsewhere has no body}}
    func.call @elsewhere(%a) : (f32) -> ()
  }
  return
}

// -----

func.func @main(%a: i32) {
  // expected-error @below {{llvm.add: the dialect 'llvm' cannot be compiled}}
  %b = llvm.add %a, %a : i32
  return
}

// -----

memref.global "private" constant @one : memref<f32> = dense<1.0>
func.func @main(%a: f32) {
  %one = memref.get_global @one : memref<f32>
  // expected-error @below {{memref.store: it may write @one, which is constant}}
  memref.store %a, %one[] : memref<f32>
  return
}
