# Fine-tune the shipped preset on your own cameras, and serve it if it is better.
#   keras_reid pipeline pipelines/finetune.yaml data=my_cameras/
model: resnet50-cuhk01
data: my_cameras
out: runs/finetune-pipeline
serving: saved_models/cameras
