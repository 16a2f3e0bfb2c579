# Train on the synthetic demo network, and serve the model.
stage: 1..4
training.max_steps: 240
out: runs/demo-pipeline
