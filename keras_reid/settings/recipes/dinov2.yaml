# A vision transformer, whose upper blocks are trained in stage 4.
stage: 1..4
network: {backbone: dinov2, height: 168, width: 70, stripes: 6, parts: 3}
descriptor: {heads: true}
training:
  rates: [3e-3, 2e-3, 2e-3, 7e-5]
  added_rate: 2e-3
  layer_decay: 0.85
  frozen: 6  # the patches, the positions and four blocks
  epochs: [4, 0.3, 0.7, 24]
  min_steps: 600
  max_steps: 2000
  triplet: 1
  shift: 0.08
  colour: 0.2
  erase: 0.5
