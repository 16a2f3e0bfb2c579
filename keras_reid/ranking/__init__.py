"""CMC, mAP and re-ranking: arrays in, numbers out."""
