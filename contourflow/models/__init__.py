"""Pretrained networks: how they are downloaded, built and run."""
