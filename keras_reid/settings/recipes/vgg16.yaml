# The paper's network in the cheaper geometry, on a schedule for a CPU.
stage: 1..4
network: {backbone: vgg16, height: 128, width: 64, geometry: cheap, stripes: 7, unit: normalised, head: cosine}
descriptor: {taps: [pool4], sub_models: stripes}
training:
  epochs: [4, 1, 16, 1]
  min_steps: 1000
  max_steps: 1500
  triplet: 1
  shift: 0.08
  colour: 0.2
  erase: 0.5
metric: {size: 0, whiten: 0, normalise: false}
