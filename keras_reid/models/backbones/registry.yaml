dinov2:
  function: keras_reid.models.backbones.dinov2.dinov2
  repository: facebook/dinov2-small
  revision: ed25f3a31f01632728cabb09d1542f84ab7b0056
  sha256: ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1
  licence: Apache-2.0
  recipe: dinov2
  taps: [block4, block6, block8, block10]
  usual_taps: [block8, block10]
  fixes_size: true
resnet50:
  function: keras_reid.models.backbones.resnet.resnet50
  repository: timm/resnet50.tv_in1k
  revision: 78f3ecfdb38e06d9b8397f662e7ab8fee96026fa
  sha256: 5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888
  rank1: {CUHK01 after stage 1: 82.5}
  licence: BSD-3-Clause
  recipe: default
  taps: [layer1, layer2, layer3]
  usual_taps: [layer2, layer3]
resnet18:
  function: keras_reid.models.backbones.resnet.resnet18
  repository: timm/resnet18.tv_in1k
  revision: bbd144b3e5565108aad885f145491d11bc6ce807
  sha256: 694f673df6520a3158624e8a89af086f59923ee4cd7436fe5bc3bc71d295ad81
  rank1: {CUHK01 after stage 1: 73.9}
  licence: BSD-3-Clause
  recipe: fast
  taps: [layer1, layer2, layer3]
  usual_taps: [layer2, layer3]
mobilenetv3:
  function: keras_reid.models.backbones.mobilenet.mobilenetv3
  repository: timm/mobilenetv3_large_100.ra_in1k
  revision: 96f46a1c52932f27492dff66c72378eb99b443a7
  sha256: f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85
  rank1: {CUHK01 after stage 1: 70.8}
  licence: Apache-2.0
  recipe: fast
  taps: [blocks1, blocks2, blocks3, blocks4]
  usual_taps: [blocks2, blocks3, blocks4]
vgg16:
  function: keras_reid.models.backbones.vgg.vgg16
  repository: timm/vgg16.tv_in1k
  revision: b8d8aa2dd860af9233c8c67385a8097fd6c35d3f
  sha256: 57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8
  rank1: {CUHK01 after stage 1: 74.9}
  licence: BSD-3-Clause
  recipe: vgg16
  taps: [pool4, pool5]
  usual_taps: [pool4]
  keeps_columns: true
