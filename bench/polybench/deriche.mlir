// Deriche's smoothing: recursive filters both ways along rows, then along columns.
func.func @main(
    %alpha: f32,
    %image: memref<${W}x${H}xf32>,
    %out: memref<${W}x${H}xf32>,
    %y1: memref<${W}x${H}xf32>,
    %y2: memref<${W}x${H}xf32>) {
  %two = arith.constant 2.0 : f32
  %one = arith.constant 1.0 : f32
  %zero = arith.constant 0.0 : f32
  %0 = arith.negf %alpha : f32
  %e = math.exp %0 : f32
  %1 = arith.negf %two : f32
  %2 = arith.mulf %1, %alpha : f32
  %e2 = math.exp %2 : f32
  %rest = arith.subf %one, %e : f32
  %3 = arith.mulf %rest, %rest : f32
  %4 = arith.mulf %two, %alpha : f32
  %5 = arith.mulf %4, %e : f32
  %6 = arith.addf %one, %5 : f32
  %7 = arith.mulf %two, %alpha : f32
  %8 = math.exp %7 : f32
  %9 = arith.subf %6, %8 : f32
  %k = arith.divf %3, %9 : f32
  %10 = arith.mulf %k, %e : f32
  %11 = arith.subf %alpha, %one : f32
  %a2 = arith.mulf %10, %11 : f32
  %12 = arith.mulf %k, %e : f32
  %13 = arith.addf %alpha, %one : f32
  %a3 = arith.mulf %12, %13 : f32
  %14 = arith.negf %k : f32
  %a4 = arith.mulf %14, %e2 : f32
  %15 = arith.negf %alpha : f32
  %b1 = math.powf %two, %15 : f32
  %b2 = arith.negf %e2 : f32
  affine.for %i = 0 to ${W} {
    %16:3 = affine.for %j = 0 to ${H} iter_args(%xm1 = %zero, %ym1 = %zero, %ym2 = %zero) -> (f32, f32, f32) {
      %x = affine.load %image[%i, %j] : memref<${W}x${H}xf32>
      %17 = arith.mulf %k, %x : f32
      %18 = arith.mulf %a2, %xm1 : f32
      %19 = arith.addf %17, %18 : f32
      %20 = arith.mulf %b1, %ym1 : f32
      %21 = arith.addf %19, %20 : f32
      %22 = arith.mulf %b2, %ym2 : f32
      %y = arith.addf %21, %22 : f32
      affine.store %y, %y1[%i, %j] : memref<${W}x${H}xf32>
      affine.yield %x, %y, %ym1 : f32, f32, f32
    }
  }
  affine.for %i = 0 to ${W} {
    %23:4 = affine.for %rj = 0 to ${H} iter_args(%xp1 = %zero, %xp2 = %zero, %yp1 = %zero, %yp2 = %zero) -> (f32, f32, f32, f32) {
      %24 = arith.mulf %a3, %xp1 : f32
      %25 = arith.mulf %a4, %xp2 : f32
      %26 = arith.addf %24, %25 : f32
      %27 = arith.mulf %b1, %yp1 : f32
      %28 = arith.addf %26, %27 : f32
      %29 = arith.mulf %b2, %yp2 : f32
      %y = arith.addf %28, %29 : f32
      affine.store %y, %y2[%i, ${H - 1} - %rj] : memref<${W}x${H}xf32>
      %30 = affine.load %image[%i, ${H - 1} - %rj] : memref<${W}x${H}xf32>
      affine.yield %30, %xp1, %y, %yp1 : f32, f32, f32, f32
    }
  }
  affine.for %i = 0 to ${W} {
    affine.for %j = 0 to ${H} {
      %31 = affine.load %y1[%i, %j] : memref<${W}x${H}xf32>
      %32 = affine.load %y2[%i, %j] : memref<${W}x${H}xf32>
      %33 = arith.addf %31, %32 : f32
      affine.store %33, %out[%i, %j] : memref<${W}x${H}xf32>
    }
  }
  affine.for %j = 0 to ${H} {
    %34:3 = affine.for %i = 0 to ${W} iter_args(%xm1 = %zero, %ym1 = %zero, %ym2 = %zero) -> (f32, f32, f32) {
      %x = affine.load %out[%i, %j] : memref<${W}x${H}xf32>
      %35 = arith.mulf %k, %x : f32
      %36 = arith.mulf %a2, %xm1 : f32
      %37 = arith.addf %35, %36 : f32
      %38 = arith.mulf %b1, %ym1 : f32
      %39 = arith.addf %37, %38 : f32
      %40 = arith.mulf %b2, %ym2 : f32
      %y = arith.addf %39, %40 : f32
      affine.store %y, %y1[%i, %j] : memref<${W}x${H}xf32>
      affine.yield %x, %y, %ym1 : f32, f32, f32
    }
  }
  affine.for %j = 0 to ${H} {
    %41:4 = affine.for %ri = 0 to ${W} iter_args(%xp1 = %zero, %xp2 = %zero, %yp1 = %zero, %yp2 = %zero) -> (f32, f32, f32, f32) {
      %42 = arith.mulf %a3, %xp1 : f32
      %43 = arith.mulf %a4, %xp2 : f32
      %44 = arith.addf %42, %43 : f32
      %45 = arith.mulf %b1, %yp1 : f32
      %46 = arith.addf %44, %45 : f32
      %47 = arith.mulf %b2, %yp2 : f32
      %y = arith.addf %46, %47 : f32
      affine.store %y, %y2[${W - 1} - %ri, %j] : memref<${W}x${H}xf32>
      %48 = affine.load %out[${W - 1} - %ri, %j] : memref<${W}x${H}xf32>
      affine.yield %48, %xp1, %y, %yp1 : f32, f32, f32, f32
    }
  }
  affine.for %i = 0 to ${W} {
    affine.for %j = 0 to ${H} {
      %49 = affine.load %y1[%i, %j] : memref<${W}x${H}xf32>
      %50 = affine.load %y2[%i, %j] : memref<${W}x${H}xf32>
      %51 = arith.addf %49, %50 : f32
      affine.store %51, %out[%i, %j] : memref<${W}x${H}xf32>
    }
  }
  return
}
