"""Option values of the importance models, which `--help` imports without loading the models."""

EDGES = ("none", "correlation", "probability", "image")
GRAPHS = ("sparse", "dense")
NODES = ("both", "semantic", "location")
THRESHOLD = 1 / 3
LEARNED = "learned"  # the value of --edges that selects `MentionCRF`
PRETRAINED_MODELS = ("clipart", "coco")
