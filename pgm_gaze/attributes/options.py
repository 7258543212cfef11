"""Options of the attribute models. This module imports nothing heavy, so `--help` can use it."""

from collections.abc import Collection, Mapping

from pgm_gaze.exceptions import InputError

METHODS = {
    "latent": "a mixture of templates, on features pooled by predicted gaze",
    "st": "a single gaze template",
    "mt": "multiple gaze templates, one per cluster of positive images",
    "stp": "a single template, predicted for each image",
    "mtp": "multiple templates, predicted for each image",
    "wi": "the whole image",
    "dd": "data-driven: the cells that an L1-regularized SVM selects",
    "us": "unsupervised saliency, from a free-viewing fixation model",
    "r": "a random template",
    "re": "an ensemble of random templates",
    "se": "spatial extent, from chains of patches",
    "centre": "latent, with a centre prior instead of gaze",
}
MIXTURE_METHODS = "latent", "centre"
PREDICTED_MASK_METHODS = "stp", "mtp"
GAZE_REQUIRED_METHODS = "st", "mt", *PREDICTED_MASK_METHODS
FEATURES = "hog-gist", "sift", "fc6", "dino"
DEEP_FEATURES = "fc6", "dino"
TEMPLATE_RULES = "any", "mass"
GAZE_OPTIONS = "drop_first", "weight_by_duration"  # of `read_attributes`, not of the estimator
GRID_SIZE = 15  # cells per side
CELL_COUNT = GRID_SIZE**2
IMAGE_SIZE = 210  # pixels per side of the square that every image is resized to
BATCH_SIZE = 128  # images per prediction batch


def list_methods_using(name: str, options: Mapping[str, object]) -> Collection[str]:
    """List the methods on which an option has an effect.

    Parameters
    ----------
    name : str
        A parameter of `AttributeClassifier`, or one of `GAZE_OPTIONS`.
    options : mapping
        The options by name. The effect of some depends on ``template_rule`` and ``template_blur``.

    Returns
    -------
    collection of str
    """
    templates = "latent", *GAZE_REQUIRED_METHODS, "r", "re"  # "r" and "re" copy their sizes
    uses_mass = options.get("template_rule") == "mass"
    return {
        "clusters": (*MIXTURE_METHODS, "mt", "mtp", "re"),
        "chains": ("se",),
        "marginals": (*MIXTURE_METHODS, *PREDICTED_MASK_METHODS),
        "template_mass": (*templates, "centre") if uses_mass else ("centre",),
        "weight_by_duration": templates
        if uses_mass or options.get("template_blur")
        else ("latent",),
        **dict.fromkeys(("template_rule", "template_blur", "drop_first"), templates),
    }.get(name, METHODS)


def check_options_apply(methods: Collection[str], options: Mapping[str, object]) -> None:
    """Raise InputError if an option has no effect on any of `methods`.

    Parameters
    ----------
    methods : collection of str
    options : mapping
        The options by name. None and False mean that an option was not specified.
    """
    for name, value in options.items():
        users = list_methods_using(name, options)
        if value is not None and value is not False and set(methods).isdisjoint(users):
            needs_mass = set(methods) & set(list_methods_using(name, {"template_rule": "mass"}))
            remedy = "set template_rule='mass'" if needs_mass else f"use {', '.join(users)}"
            raise InputError(
                f"{name}={value!r} has no effect with method={','.join(methods)}; "
                f"remove it, or {remedy}"
            )
