"""Reading a road network from any of its formats."""

import networkx as nx

from olcvx.errors import DeclarationError
from olcvx.routing.files.graphml import read_graphml
from olcvx.routing.files.text import checked_path
from olcvx.routing.files.tntp import read_tntp
from olcvx.storage.file import PathLike


def check_decimal(decimal: str | None) -> None:
    if decimal not in (None, ".", ","):
        raise DeclarationError(f"decimal must be '.' or ',', not {decimal!r}.")


def read_network(
    path: PathLike, *, weight: str | None = None, decimal: str | None = None
) -> nx.MultiDiGraph:
    """Read a TNTP network (`.tntp`), a street map (`.graphml`), or an edge list (CSV, Parquet).

    Every edge has a float `weight`, and `G.graph["weight"]` names the column that it came from
    (None if the file has no weights, which are then 1). Nodes have `x` and `y` where these are
    known, and `through=False` if a route may only start or end there. Closed links are left out,
    with a warning, and listed in `G.graph["closed"]`.

    Args:
        weight: The column to use. By default TNTP's free-flow time, or the first of
            `travel_time`, `length` and `weight`.
        decimal: An edge list's decimal mark, "." or ",", if its numbers leave that open.

    Raises:
        InputError: The file is malformed, ambiguous or past a limit.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "roads.csv")
    ...     _ = path.write_text("from,to,travel_time\\nHome,Mill,4.5\\nMill,Work,7\\n")
    ...     G = read_network(path)
    >>> G.graph["weight"], list(G.edges(data="weight"))
    ('travel_time', [('Home', 'Mill', 4.5), ('Mill', 'Work', 7.0)])
    """
    check_decimal(decimal)
    path = checked_path(path, "bytes in a network file")
    if path.name.lower().endswith((".tntp", ".tntp.txt", "_net.txt")):
        return read_tntp(path, weight)
    if path.suffix.lower() in (".graphml", ".xml"):
        return read_graphml(path, weight)
    from olcvx.routing.files.edge_list import read_edge_list  # Loads pyarrow.

    return read_edge_list(path, weight, decimal)
