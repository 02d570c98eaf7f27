"""`cbindex index`."""

import argparse
from pathlib import Path

import cbindex
from cbindex.cli.arguments import UsageError, Verbs, setting
from cbindex.cli.output import Output
from cbindex.cli.vectors import add_collection_option


def register(verbs: Verbs) -> None:
    parser = verbs.add("index", _index, "create, drop or list the indexes of a collection")
    parser.add_argument("store", type=Path, metavar="STORE", help="the store's folder")
    parser.add_argument("action", nargs="?", choices=("list", "create", "drop", "optimize"), default="list")
    parser.add_argument("target", nargs="?", metavar="NAME", help="the structure to create, or the index to drop")
    parser.add_argument(
        "parameters", nargs="*", type=setting, metavar="NAME=VALUE", help="to build with: see `cbindex structures`"
    )
    parser.add_argument("--name", help="what to call a new index (default: as its structure)")
    add_collection_option(parser)

    parser = verbs.add("structures", _structures, "list the index structures, or the parameters of some")
    parser.add_argument("names", nargs="*", metavar="STRUCTURE")


def _index(args: argparse.Namespace, out: Output) -> None:
    if (args.action in ("create", "drop")) != bool(args.target):
        raise UsageError(f"{args.action} takes {'no' if args.target else 'a'} NAME")
    if args.action != "create" and (args.parameters or args.name):
        raise UsageError("parameters and --name go with create")
    parameters = dict(args.parameters)
    if args.action == "create":
        from cbindex.indexes.registry import structure_named

        structure_named(args.target).from_options(parameters, args.target)  # refuses `name=`, which is no parameter
    with cbindex.open(args.store, readonly=args.action == "list", name=args.collection) as collection:
        if args.action == "create":
            collection.create_index(args.target, name=args.name, **parameters)
        elif args.action == "drop":
            collection.drop_index(args.target)
        elif args.action == "optimize":
            collection.optimize()
        facts = collection.info()
    out.records({"name": name, **index, "bytes": facts["bytes"][name]} for name, index in facts["indexes"].items())
    if not facts["indexes"]:
        out.line("No index by name. Searches use those that cbindex keeps by itself.")


def _structures(args: argparse.Namespace, out: Output) -> None:
    from cbindex.indexes import registry

    structures = [registry.structure_named(name) for name in args.names or registry.names()]
    if not args.names:
        out.records(
            {"name": each.name, "exact": each().is_exact(each.Search()), "summary": (each.__doc__ or "").split("\n")[0]}
            for each in structures
        )
        return
    out.records(
        {"structure": each.name, "at": stage, "name": one.name, "type": "|".join(one.choices) or one.kind.__name__}
        | {"default": one.default, "help": one.help}
        for each in structures
        for stage, parameters in (("build", each), ("search", each.Search))
        for one in parameters.described().values()
    )
