"""Image decoding and image features."""
