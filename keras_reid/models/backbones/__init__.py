"""The pretrained networks: a file for each family, and an entry in registry.yaml for each network."""
