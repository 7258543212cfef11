"""The model that every solver takes: its constructors and conversions."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pgm_gaze._utils.array_types import Floats
from pgm_gaze.exceptions import InputError
from pgm_gaze.graph.arrays import freeze_arrays
from pgm_gaze.graph.base import BaseFactorGraph
from pgm_gaze.graph.checks import NestedArray, count_axes
from pgm_gaze.graph.formats.pgmpy_models import read_pgmpy, write_pgmpy
from pgm_gaze.graph.general import Factor, build_factor_arrays, concatenate_graphs
from pgm_gaze.graph.grid import Grid, build_grid
from pgm_gaze.graph.pairwise import (
    EdgeArgument,
    build_batch_arrays,
    build_pairwise_arrays,
    resolve_edge_names,
    scale_shared_table,
)
from pgm_gaze.graph.states import check_indices_unambiguous

if TYPE_CHECKING:
    import networkx as nx
    from pgmpy.models import DiscreteMarkovNetwork


class FactorGraph(BaseFactorGraph):
    """An immutable discrete graphical model, or a batch of them. Build one with a class method.

    The score of a labelling is a sum of log-potentials: higher is likelier, and -inf forbids.
    A batch supports ``len(batch)``, iteration, and ``batch[key]`` for an index, a slice or an
    array. Invalid input raises `InputError`.

    Attributes
    ----------
    is_batch : bool
        Whether labels and results have a leading axis for the graphs.
    names : tuple or None
        Variable names, which all graphs of a batch share.
    state_names : dict
        State names, keyed by variable name. A variable with unnamed states has no entry.
    """

    @classmethod
    def pairwise(
        cls,
        unary: NestedArray,
        edges: NestedArray,
        tables: NestedArray,
        *,
        edge_weights: ArrayLike | None = None,
        sizes: ArrayLike | None = None,
        names: Iterable[Hashable] | None = None,
    ) -> Self:
        """Build a graph of unary and pairwise factors.

        A leading axis on `unary`, or a list of arrays with any numbers of rows, makes a batch.
        The other arguments are then either per graph too, or shared by all graphs.

        Parameters
        ----------
        unary : array-like of shape (n, k)
            The score of each state of each variable. For one graph with mixed cardinalities,
            a list of rows; `tables` is then a list too.
        edges : array-like of shape (m, 2)
            Pairs of variable indices or names. Repeated and reversed edges are summed.
        tables : array-like of shape (m, k, k) or (k, k)
            ``tables[e, a, b]`` scores state a of ``edges[e, 0]`` with state b of ``edges[e, 1]``.
            A single table is shared by all edges and stored once.
        edge_weights : float or array-like of shape (m,), optional
            Edge e has the table ``edge_weights[e] * tables``, where `tables` has shape (k, k).
            A Potts table (0 on the diagonal, one nonzero value elsewhere) takes one number for
            each edge; any other is stored once for each distinct weight, by ascending weight.
            Weights must be finite, and positive if the table has -inf.
        sizes : array-like of shape (n_graphs,), optional
            The number of variables in each graph, if the arrays hold a concatenated batch.
            `edges` then indexes variables across the batch and is sorted by graph.
        names : iterable of hashable, optional
            A distinct name for each variable of a graph.

        Returns
        -------
        FactorGraph

        Examples
        --------
        >>> import pgm_gaze as pg
        >>> unary, edges, table = [[0, 1], [0, 0], [2, 0]], [(0, 1), (1, 2)], [[1, 0], [0, 1]]
        >>> pg.FactorGraph.pairwise(unary, edges, table).score([1, 1, 0])
        4.0
        >>> pg.FactorGraph.pairwise(unary, edges, table, edge_weights=[0.5, 3]).score([1, 1, 0])
        3.5
        >>> len(pg.FactorGraph.pairwise([unary] * 5, edges, table))
        5
        """
        if edge_weights is not None:
            graph = cls._build_pairwise(unary, edges, edge_weights, "edge_weights", sizes, names)
            return graph._replace_data(scale_shared_table(graph.arrays, tables))
        is_row_list = isinstance(unary, list | tuple) and count_axes(unary) == 2 and sizes is None
        if not is_row_list or len(set(map(np.size, unary))) == 1:
            return cls._build_pairwise(unary, edges, tables, "tables", sizes, names)
        if len(edges) != len(tables):
            raise InputError(f"edges has {len(edges)} entries, but tables has {len(tables)}")
        names = None if names is None else tuple(names)
        factors = [*zip(resolve_edge_names(edges, names), tables, strict=True), *enumerate(unary)]
        return cls(build_factor_arrays(list(map(np.size, unary)), factors), False, names)

    @classmethod
    def potts(
        cls,
        unary: NestedArray,
        edges: NestedArray,
        costs: ArrayLike,
        *,
        sizes: ArrayLike | None = None,
        names: Iterable[Hashable] | None = None,
    ) -> Self:
        """Build a Potts model, which stores one number for each edge.

        Parameters
        ----------
        unary : array-like of shape (n, k)
        edges : array-like of shape (m, 2)
        costs : float or array-like of shape (m,)
            Subtracted from the score where an edge's labels differ. `inf` forces equal labels.
        sizes, names : optional
            As for `pairwise`, which also describes batches.

        Returns
        -------
        FactorGraph

        Examples
        --------
        >>> import pgm_gaze as pg
        >>> pg.FactorGraph.potts([[0, 1], [2, 0]], [(0, 1)], 0.5).score([1, 0])
        2.5
        """
        return cls._build_pairwise(unary, edges, costs, "costs", sizes, names)

    @classmethod
    def _build_pairwise(
        cls,
        unary: NestedArray,
        edges: NestedArray,
        edge_values: ArrayLike,
        argument: EdgeArgument,
        sizes: ArrayLike | None,
        names: Iterable[Hashable] | None,
    ) -> Self:
        names = None if names is None else tuple(names)
        edges = resolve_edge_names(edges, names)
        if sizes is None and count_axes(unary) == 3:
            return cls(build_batch_arrays(unary, edges, edge_values, argument), True, names)
        model = build_pairwise_arrays(unary, edges, edge_values, argument, sizes)
        return cls(model, sizes is not None, names)

    @classmethod
    def grid(cls, unary: ArrayLike, right: ArrayLike, down: ArrayLike) -> Self:
        """Build a four-connected grid with Potts edges. Its results have the image's shape.

        Parameters
        ----------
        unary : array-like of shape (h, w, k) or (n_graphs, h, w, k)
            The score of each state of each pixel. A leading axis makes a batch.
        right : float or array-like of shape (h, w - 1) or (n_graphs, h, w - 1)
            The cost of a label that differs from that of the pixel to its right.
        down : float or array-like of shape (h - 1, w) or (n_graphs, h - 1, w)
            The cost of a label that differs from that of the pixel below it.

        Returns
        -------
        FactorGraph

        Examples
        --------
        >>> import numpy as np
        >>> import pgm_gaze as pg
        >>> pg.FactorGraph.grid(np.zeros((2, 2, 3)), right=1, down=10).score([[0, 1], [0, 2]])
        -12.0
        """
        return cls(build_grid(unary, right, down), count_axes(unary) == 4)

    @classmethod
    def from_factors(
        cls, cardinalities: ArrayLike | Mapping[Any, int], factors: Iterable[Factor]
    ) -> Self:
        """Build a graph from factors of any arity.

        Parameters
        ----------
        cardinalities : array-like of shape (n,), or mapping
            The number of states of each variable. The keys of a mapping name the variables,
            and scopes then consist of those names.
        factors : iterable of (scope, table)
            A table has one axis for each variable of its scope. A pair may also be a stack:
            scopes of shape (m, arity), with either m tables or one table that is stored once.

        Returns
        -------
        FactorGraph

        Examples
        --------
        >>> import pgm_gaze as pg
        >>> factors = [(["rain"], [0, -1]), (["rain", "road"], [[0, -2, -4], [-3, 0, 0.5]])]
        >>> pg.FactorGraph.from_factors({"rain": 2, "road": 3}, factors).score([1, 2])
        -0.5
        """
        if not isinstance(cardinalities, Mapping):
            return cls(build_factor_arrays(cardinalities, factors))
        index_by_name = {name: index for index, name in enumerate(cardinalities)}
        model = build_factor_arrays(list(cardinalities.values()), factors, index_by_name)
        return cls(model, False, index_by_name)

    @classmethod
    def batch(cls, graphs: Iterable[FactorGraph]) -> Self:
        """Concatenate graphs or batches of any sizes and factor types.

        Parameters
        ----------
        graphs : iterable of FactorGraph
            Graphs derived from one graph by `given`, `with_unary` or indexing share its tables
            in the batch too. Grids of one shape make a batch of grids.

        Returns
        -------
        FactorGraph
            It has the names and the state names on which all graphs agree.
        """
        if not (graphs := list(graphs)):
            raise InputError("graphs is empty; a batch needs at least one graph")
        grids = [graph.grid_data for graph in graphs if graph.grid_data is not None]
        if len(grids) == len(graphs) and len({grid.unary.shape[1:] for grid in grids}) == 1:
            return cls(freeze_arrays(Grid(*map(np.concatenate, zip(*grids, strict=True)))), True)
        names = graphs[0].names if len({graph.names for graph in graphs}) == 1 else None
        state_names = {
            variable: states
            for variable, states in graphs[0].state_names.items()
            if all(list(graph.state_names.get(variable, ())) == list(states) for graph in graphs)
        }
        for graph in graphs if names is not None else ():
            for variable in graph.state_names.keys() - state_names.keys():
                check_indices_unambiguous(graph.state_names[variable], variable)
        return cls(concatenate_graphs([graph.arrays for graph in graphs]), True, names, state_names)

    @classmethod
    def from_networkx(
        cls, network: nx.Graph[Any], unary: str | None = "unary", table: str = "table"
    ) -> Self:
        """Build a graph from node and edge attributes. The nodes become its `names`.

        Parameters
        ----------
        network : networkx.Graph, networkx.DiGraph or a multigraph
            A table's rows belong to its edge's source, so an undirected edge needs a symmetric
            table. Parallel and antiparallel edges are summed. A node's optional attribute
            "states" lists its state names. The optional ``network.graph["factors"]`` lists
            factors of more than two nodes, as ``(nodes, table)``.
        unary : str or None
            The node attribute of shape (k,) that holds the unary scores. A node without it has
            zeros. None means that no node has unary scores.
        table : str
            The edge attribute of shape (k_source, k_target) that holds the table.

        Returns
        -------
        FactorGraph
        """
        from pgm_gaze.graph.formats.networkx_graphs import read_network

        model, state_names = read_network(network, unary, table)
        return cls(model, False, network.nodes, state_names)

    def to_networkx(self, *, directed: bool = False) -> nx.Graph[Any]:
        """Convert one pairwise graph to an editable network that `from_networkx` reads back.

        Parameters
        ----------
        directed : bool
            Return a DiGraph even if all tables are symmetric, so that asymmetric ones can be
            added. (networkx's ``to_directed`` would duplicate every edge and its scores.)

        Returns
        -------
        networkx.Graph or networkx.DiGraph
            Directed if any table is asymmetric, from the earlier variable to the later one.
            Nodes are the names or indices of the variables. The attributes "unary", "states"
            and "table" are copies.

        Examples
        --------
        >>> import pgm_gaze as pg
        >>> network = pg.FactorGraph.potts([[0, 1], [2, 0]], [(0, 1)], 3, names="ab").to_networkx()
        >>> network.nodes["a"]["unary"][1] = 5
        >>> network.remove_edge("a", "b")
        >>> pg.FactorGraph.from_networkx(network).score([1, 0])
        7.0
        """
        from pgm_gaze.graph.formats.networkx_graphs import write_network

        return write_network(self._list_named_factors("a network"), self.state_names, directed)

    @classmethod
    def from_pgmpy(cls, model: object) -> Self:
        """Convert a discrete pgmpy model, with its variable and state names.

        Parameters
        ----------
        model : pgmpy model
            A discrete Bayesian network, Markov network, factor graph or junction tree.

        Returns
        -------
        FactorGraph
        """
        state_names, factors = read_pgmpy(model)
        cardinalities = {name: len(states) for name, states in state_names.items()}
        return cls(cls.from_factors(cardinalities, factors).arrays, False, state_names, state_names)

    def to_pgmpy(self) -> DiscreteMarkovNetwork:
        """Convert one graph to pgmpy, with its variable and state names.

        Returns
        -------
        pgmpy.models.DiscreteMarkovNetwork

        Raises
        ------
        InputError
            If a finite score has a magnitude above 700, since pgmpy stores its exponential.
        """
        return write_pgmpy(self._list_named_factors("a pgmpy model"), self.state_names)

    def _list_named_factors(self, target: str) -> list[tuple[list[Hashable], Floats]]:
        """List the merged factors with scopes of names; `target` is as for `refuse_batch`."""
        self.refuse_batch(target)
        names = self.names or range(self.sizes[0])
        return [([names[v] for v in scope], table) for scope, table in self.merged().factors()]


def validate_graph(graph: object) -> FactorGraph:
    """Check the type of a solver's argument.

    Parameters
    ----------
    graph : object

    Returns
    -------
    FactorGraph
        `graph` itself. Any other type raises InputError.
    """
    if not isinstance(graph, FactorGraph):
        raise InputError(
            f"a solver takes a FactorGraph, not {type(graph).__name__}: "
            "see FactorGraph.from_networkx and FactorGraph.batch"
        )
    return graph
