// RUN: lamina-opt %s -p 'nn-autodiff,nn-apply-optimizer{learning_rate=0.5},nn-canonicalize' | filecheck %s
// RUN: lamina-opt %s -p 'nn-autodiff,nn-apply-optimizer{optimizer=Adam}' | filecheck %s --check-prefix=ADAM
// RUN: lamina-opt %s -p 'nn-autodiff,nn-apply-optimizer{max_grad_norm=2.0 accumulation_steps=4}' | filecheck %s --check-prefix=CLIP
// RUN: not lamina-opt %s -p nn-apply-optimizer 2>&1 | filecheck %s --check-prefix=EARLY

// The weight is held as the model reads it, so that no step transposes it.
// CHECK:      nn.name = "lamina.learning_rate", nn.state = #nn.data<f32[] 0.5>
// CHECK-SAME: %[[W:[0-9]+]]: tensor<2x1xf32> {nn.name = "w", nn.state = #nn.data<f32[1, 2] [1.0, 2.0]>, nn.axes = #nn.indices<[1, 0]>})
// CHECK-NOT:  w.grad
// CHECK:      nn.matmul %x, %[[W]]
// CHECK:      nn.sub %[[W]], %{{.*}} loc("w.update")
// ADAM:       "lamina.mean.w", nn.state = #nn.data<f32[] 0.0>, nn.axes
// ADAM-SAME:  "lamina.square.w"
// CLIP:       "lamina.pending"
// CLIP-SAME:  "lamina.accumulated.w", nn.state = #nn.data<f32[] 0.0>, nn.axes
// CLIP:       nn.sqrt %{{.*}} loc("gradient_norm")
// CLIP:       %[[NEW:[0-9]+]] = nn.sub %[[OLD:[0-9]+]], %{{.*}} loc("w.update")
// CLIP:       nn.select %{{[0-9]+}}, %[[NEW]], %[[OLD]]
// EARLY:      weight 'w' needs a default, and an output 'w.grad'
func.func @main(
    %x: tensor<5x2xf32>,
    %w: tensor<1x2xf32> {nn.default = #nn.data<f32[1, 2] [1.0, 2.0]>, nn.trainable}) -> tensor<5x1xf32> {
  %t = nn.transpose %w perm [1, 0] : tensor<2x1xf32>
  %y = nn.matmul %x, %t : tensor<5x1xf32>
  func.return %y : tensor<5x1xf32>
}
