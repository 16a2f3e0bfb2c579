# Residual units in a frozen ResNet-50, with LOMO.
network: {backbone: resnet50, height: 192, width: 96, stripes: 12, parts: 6}
descriptor: {heads: true, lomo: true}
training:
  min_steps: 1000
  max_steps: 2000
  triplet: 1
  shift: 0.08
  colour: 0.2
  erase: 0.5
