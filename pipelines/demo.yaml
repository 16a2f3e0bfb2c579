# Train on the synthetic demo network, and serve the model.
stage: 1..4
out: runs/demo-pipeline
