"""Pretraining of the networks in `stationcast.models.pretrained`. See docs/pretrained.md."""
