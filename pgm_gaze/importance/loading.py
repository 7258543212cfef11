"""Load an importance model of either class."""

from pgm_gaze.importance.base import restore_graph_builder
from pgm_gaze.importance.crf.model import ImportanceCRF
from pgm_gaze.importance.mentions.model import MentionCRF
from pgm_gaze.importance.options import PRETRAINED_MODELS
from pgm_gaze.importance.structure import GraphBuilder
from pgm_gaze.io.model_files import open_model, resolve_model_path
from pgm_gaze.io.text_files import PathLike


def load_importance(
    path: PathLike = "clipart", graph: GraphBuilder | None = None
) -> ImportanceCRF | MentionCRF:
    """Load a pretrained importance model, or one that `save` wrote.

    Parameters
    ----------
    path : {"clipart", "coco"} or path-like, default "clipart"
    graph : callable, optional
        The function that the model was fitted with, if any. A file stores no code.

    Returns
    -------
    ImportanceCRF or MentionCRF
        Fitted.

    Examples
    --------
    >>> type(load_importance("coco")).__name__
    'MentionCRF'
    """
    kinds: dict[str, type[ImportanceCRF | MentionCRF]] = {
        model.MODEL_KIND: model for model in (ImportanceCRF, MentionCRF)
    }
    with (
        resolve_model_path(path, "importance", PRETRAINED_MODELS) as file,
        open_model(file, *kinds) as (header, arrays),
    ):
        return kinds[header["kind"]].from_stored(restore_graph_builder(path, header, graph), arrays)
