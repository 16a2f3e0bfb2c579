# The most accuracy for a few CPU-minutes.
network: {backbone: resnet50, height: 192, width: 96}
descriptor: {lomo: true}
training:
  min_steps: 200
  max_steps: 1600
  triplet: 1
  shift: 0.08
  colour: 0.2
  erase: 0.5
