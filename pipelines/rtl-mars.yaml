# The RTL paper on MARS, for a GPU. Give data= to say where it is unpacked.
recipe: paper
data: data/mars
out: runs/rtl-mars
descriptor:
  pooling: max
training:
  epochs: [1, 1, 2, 2]
metric:
  samples: 8298
