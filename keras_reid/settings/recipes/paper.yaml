# Khan and Bremond (WACV 2019) as printed. Meant for a GPU.
stage: 1..4
network: {backbone: vgg16, height: 128, width: 64, geometry: paper, stripes: 7, unit: paper, head: paper}
descriptor: {taps: [pool4], sub_models: stripes, frames: 0}
training:
  optimiser: sgd
  rates: [0.1, 0.1, 0.01, 0.001]
  epochs: [10, 10, 20, 20]
  people: 64
  images: 2
  flip: false
  keep_worse: true
metric: {size: 0, whiten: 0, normalise: false}
