"""List what a program can rely on: the names that the guides show, and the command.

To freeze a release, run `python tests/releases/interface.py > tests/releases/VERSION.json` at the
root of its checkout. A frozen list is never rewritten.
"""

import contextlib
import dataclasses
import inspect
import io
import json
import re
from pathlib import Path

import networkx as nx
import numpy as np
import typer.main

import olcvx as ol
from olcvx import cli

_PROTOCOLS = ("__call__", "__iter__", "__len__", "__getitem__", "__float__")
_PLAIN = (type(None), bool, int, float, str, tuple)


def samples():
    """An object of each public class, and of each class that a public function returns."""
    K, costs = ol.simplex(2), [[1, 0], [0, 1]]
    G = nx.DiGraph([("a", "b", {"weight": 1.0, "capacity": 1.0, "b": 0.15, "power": 4.0})])

    def rftl():
        return ol.RFTL(K, ol.entropy, eta=1)

    run, router = ol.play(rftl(), costs), ol.Router(G, "a", "b")
    constants = ol.bounds.constants(K, ol.entropy)
    learners = [
        *(ol.FTL(K), rftl(), ol.PrimalDual(K, ol.entropy), ol.AdaGrad(K)),
        *(ol.Ensemble([rftl()]), ol.Tracking(K, ol.entropy), ol.Bandit(K), ol.ParameterFree(K)),
        *(ol.Sleeping(rftl()), ol.Budgeted(rftl(), budget=1)),
        *(ol.OnlineNewtonStep(K), ol.Switching(rftl(), limit=1), ol.GradientDescent(K)),
        *(ol.MultiplicativeUpdates(2), ol.RandomizedWeightedMajority(2), ol.Discretized(K, 0.5)),
    ]
    losses = [ol.SquaredDistance([1, 0]), ol.LogWealth([1, 2])]
    losses += [ol.Squared([1, 0], 1), ol.Logistic([1, 0], 1)]
    others = [K, run.learner.geometry, run, router, router.K, router.route(), ol.Navigator(G)]
    return {type(each).__name__: each for each in learners + losses + others} | {
        "ActionSet.layout": K.layout,
        "Geometry.step()": run.learner.geometry.step(np.ones(2)),
        "Comparison": ol.compare({"rftl": rftl()}, {"costs": costs}),
        "bounds.Audit": run.audit(),
        "bounds.Constants": constants,
        "bounds.Constant": constants.D,
        "games.Game": ol.zero_sum(np.eye(2), rftl(), rftl(), 2),
        "games.Average": ol.minimize_stochastic(rftl(), lambda rng: rng.random(2), 2),
        "wardrop()": ol.wardrop(G, {("a", "b"): 1.0}),
    }


def parameters(function):
    """A signature as words: "x", "x=default", "*" before the keyword-only ones, "*x" or "**x"."""
    words = []
    for each in inspect.signature(function).parameters.values():
        if each.kind is each.KEYWORD_ONLY and not any(word[0] == "*" for word in words):
            words.append("*")
        word = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "") + each.name
        if each.default is not each.empty:
            word += f"={each.default!r}" if isinstance(each.default, _PLAIN) else "=..."
        words.append(word)
    return words


def constructor(kind):
    """Its parameters, with those that `**options` hands on to a base."""
    words = parameters(kind)
    if words and words[-1].startswith("**"):
        inherited, own = constructor(kind.__base__), {word.split("=")[0] for word in words}
        words[-1:] = [w for w in inherited[inherited.index("*") :] if w.split("=")[0] not in own]
    return words


def members(kind, sample):
    """Each public member's parameters, or None for one that is read and not called."""
    names = set(dir(kind if sample is None else sample))
    names |= (
        {field.name for field in dataclasses.fields(kind)}
        if dataclasses.is_dataclass(kind)
        else set()
    )
    found = {}
    for name in sorted(names):
        if name in _PROTOCOLS or not name.startswith("_"):
            member = getattr(kind, name, None)
            found[name] = (
                parameters(member)
                if inspect.isfunction(member) or inspect.ismethod(member)
                else None
            )
    return found


def command():
    """The flags and arguments of each subcommand, and the keys of `route --json`."""
    found = {}
    for name, subcommand in typer.main.get_command(cli.app).commands.items():
        for each in subcommand.params:
            flags = [flag for flag in (*each.opts, *each.secondary_opts) if flag[0] == "-"]
            found |= dict.fromkeys(f"olcvx {name} {flag}" for flag in flags or ["ARGUMENT"])
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert cli.main(["route", "--days", "2", "--json"]) == 0
    return found | {f"olcvx route --json: {key}": None for key in json.loads(printed.getvalue())}


def interface():
    exported = {name: getattr(ol, name) for name in ol.__all__}
    for name, module in list(exported.items()):
        if inspect.ismodule(module):
            exported |= {f"{name}.{inner}": getattr(module, inner) for inner in module.__all__}
    objects, found = samples(), {}
    for name, value in (dict.fromkeys(objects) | exported).items():
        found[name] = parameters(value) if inspect.isfunction(value) else None
        kind = type(objects[name]) if value is None else value
        if not inspect.isclass(kind):
            continue
        bases = (base.__name__ for base in kind.__mro__[1:])
        found |= {f"{name} is a {b}": None for b in bases if b in exported or b.endswith("Error")}
        if not issubclass(kind, BaseException):
            found[name] = None if value is None else constructor(kind)
            found |= {f"{name}.{k}": v for k, v in members(kind, objects.get(name)).items()}
        if value is not None and inspect.isabstract(kind):
            found[f"{name} must define {', '.join(sorted(kind.__abstractmethods__))}"] = None
    return found | command()


def shown_in_guides(root):
    """The words that the guides and the examples use as attributes, or set as code."""
    pages = [root / "README.md", *root.glob("docs/*.md"), *root.glob("examples/**/*.py")]
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    code = re.findall(r"`[^`\n]+`", text) + re.findall(r"(?<=[\w)\]])\.\w+|def \w+", text)
    return set(re.findall(r"\w+", " ".join(code))) | set(_PROTOCOLS)


def is_member(key):
    owner, _, name = key.rpartition(".")
    return (
        name.isidentifier()
        and " " not in key
        and bool(owner)
        and not inspect.ismodule(getattr(ol, owner, None))
    )


def public(root):
    """The interface, less the members that no guide shows."""
    shown = shown_in_guides(root)
    found = interface().items()
    return {k: v for k, v in found if not is_member(k) or k.rpartition(".")[2] in shown}


if __name__ == "__main__":
    lines = (f"{json.dumps(k)}: {json.dumps(v)}" for k, v in sorted(public(Path()).items()))
    print("{\n" + ",\n".join(lines) + "\n}")
