"""From pixels to tracklet descriptors."""
