// RUN: lamina-opt %s -p 'te-limit-schedules{vectorize=false}' | filecheck %s --check-prefix=SCALAR
// RUN: lamina-opt %s -p 'te-limit-schedules{unroll=12}' | filecheck %s --check-prefix=UNROLL

// SCALAR: #te.nest<axes {{\[\[}}0], [1]] tile [2, 2] loops {{\[\[}}0, 1], [1, 1]]>
// Four accumulators, three times.
// UNROLL: tile [2, 16] {{.*}} lanes 8 unroll 3>
te.kernel @on_cpu(%x: tensor<9x5x32xf32>) {
  %y = te.stage nest #te.nest<axes [[0], [1]] tile [2, 16] loops [[0, 1], [1, 1]] lanes 8> {
    %sum = te.reduce kind "add" axes [r0] extents [9] {
      %v = te.load %x[r0, i0, i1] : f32
      te.yield %v
    } : f32
    te.yield %sum
  } : tensor<5x32xf32>
  te.yield %y
}

// SCALAR: threads {{\[\[}}0, 4]] serial {{\[\[}}0, 1]] unrolled [] vector 1>
// UNROLL: threads {{\[\[}}0, 4]] serial [] unrolled [] vector 4>
te.kernel @on_gpu(%x: tensor<400xf32>) {
  %y = te.stage {
    %v = te.load %x[i0] : f32
    te.yield %v
  } attributes {simt.schedule = #simt.schedule<bound axes [[0]] blocks [[0, 128]] threads [[0, 4]] serial [] unrolled [] vector 4>} : tensor<400xf32>
  te.yield %y
}
