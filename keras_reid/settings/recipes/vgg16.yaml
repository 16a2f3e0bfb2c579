# The paper's network in the cheaper geometry, on a schedule for a CPU.
stage: 1..4
network: {backbone: vgg16, height: 128, width: 64, geometry: cheap, stripes: 7, unit: normalised, head: paper}
descriptor: {taps: [pool4], parts: stripes}
training:
  rates: [0.002, 0.002, 0.002, 0.00001]
  epochs: [8, 2, 12, 1]
  min_steps: 200
  max_steps: 1200
  triplet: 1
  shift: 0.08
  colour: 0.2
  erase: 0.5
metric: {size: 1024}
