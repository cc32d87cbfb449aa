"""Runs Salt's own modules for pillard.

pillard sends this script and a greeting over a socket, and then requests. Each request and each reply is one line
of JSON, with values encoded as in wire.rs. A request names an operation, which is a method of `Worker`.

pillard compiles the pillar, and calls the worker only for single functions, renderers and external pillars. Both
sides can change the grains and the pillar, so each message carries those that have changed since the last one.
"""

import base64
import collections.abc
import contextlib
import functools
import importlib.machinery
import io
import json
import logging
import operator
import os
import re
import select
import shutil
import signal
import sys
import sysconfig
import threading
import traceback
import types
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

from pillard_failures import HiddenFailures, VaultUnavailable
from pillard_guards import Refusal, enter, is_address, master_options, sdb_get

Message = dict[str, Any]

# The data that both pillard and Salt can change. The last two are None while functions share the first two.
SHARED_STATE = ("grains", "pillar", "function_grains", "function_pillar")


class SharedObjects:
    """Numbers the lists and dicts of one request and its reply, so that one which occurs twice stays one object."""

    def __init__(self) -> None:
        self.objects: dict[int, Any] = {}
        self.numbers: dict[int, int] = {}

    def number_of(self, value: Any) -> int:
        number = self.numbers.setdefault(id(value), len(self.objects))
        self.objects[number] = value
        return number

    def object_for(self, number: int, value: Any) -> Any:
        first = self.objects.setdefault(number, value)
        self.numbers[id(first)] = number
        return first


class WireCodec:
    """Converts values to and from JSON. An object that is not plain data stays here, and pillard gets a handle."""

    def __init__(self) -> None:
        self.objects: list[Any] = []
        self.handles: dict[int, int] = {}

    def encode(self, value: Any, shared: SharedObjects | None = None) -> Any:
        def tagged(tag: str, parts: collections.abc.Iterable[Any]) -> list[Any]:
            if shared and isinstance(value, (list, dict)):
                tag = f"{tag} {shared.number_of(value)}"
            return [tag, *(self.encode(part, shared) for part in parts)]

        if isinstance(value, str) and hasattr(value, "__html__"):
            return ["markup", value]
        if value is None or isinstance(value, (bool, int, float, str)):
            return value
        if isinstance(value, (bytes, bytearray)):
            return ["bytes", base64.b64encode(value).decode()]
        if isinstance(value, collections.abc.Mapping):
            tag = "odict" if isinstance(value, collections.OrderedDict) else "dict"
            plain = tagged(tag, (part for pair in value.items() for part in pair))
            is_data = isinstance(value, dict) or type(value).__module__.startswith("salt.")
            return plain if is_data else [*self.encode_as_handle(value), plain]
        if isinstance(value, tuple):
            plain = tagged("tuple", value)
            return plain if type(value) is tuple else [*self.encode_as_handle(value), plain]
        if isinstance(value, (set, frozenset)):
            # The order of strings in a set differs from one process to the next, which would change the ETag.
            has_fixed_order = all(isinstance(member, (int, float)) for member in value)
            return tagged("set", value if has_fixed_order else sorted(value, key=repr))
        if isinstance(
            value,
            (collections.abc.Sequence, collections.abc.ValuesView, collections.abc.Set, types.GeneratorType),
        ):
            return tagged("list", value)
        return self.encode_as_handle(value)

    def encode_as_handle(self, value: Any) -> list[Any]:
        handle = self.handles.setdefault(id(value), len(self.objects))
        if handle == len(self.objects):
            self.objects.append(value)
        return ["object", handle, type(value).__name__, str(value)]

    def decode(self, encoded: Any, shared: SharedObjects | None = None) -> Any:
        if not isinstance(encoded, list):
            return encoded
        tag, _, label = encoded[0].partition(" ")
        items = encoded[1:]
        if tag == "bytes":
            return base64.b64decode(items[0])
        if tag == "markup":
            import markupsafe

            return markupsafe.Markup(items[0])
        if tag == "object":
            return self.objects[items[0]]
        parts = [self.decode(item, shared) for item in items]
        value: Any
        if tag in ("dict", "odict"):
            pairs = zip(parts[::2], parts[1::2], strict=True)
            value = dict(pairs) if tag == "dict" else collections.OrderedDict(pairs)
        else:
            value = {"list": list, "tuple": tuple, "set": set}[tag](parts)
        return shared.object_for(int(label), value) if shared and label else value


class SiteCode:
    """Loads a site's Python files from pillard's snapshot, and never from bytecode, which goes stale."""

    def __init__(self, sources: dict[str, bytes], libraries: tuple[str, ...]) -> None:
        self.libraries = libraries
        self.from_snapshot: dict[str, bytes] = {}
        self.from_disk: set[str] = set()
        for path, source in sources.items():
            self.add_source(path, source)
        load_library = importlib.machinery.SourceFileLoader.get_code

        def get_code(loader: importlib.machinery.SourceFileLoader, name: str) -> types.CodeType | None:
            path = loader.get_filename(name)
            if not self.owns(path):
                return load_library(loader, name)
            return compile(self.source(path), path, "exec", dont_inherit=True)

        importlib.machinery.SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]

    def owns(self, path: str) -> bool:
        """Whether the file is the site's own, and not part of Python, Salt or an installed package."""
        return not path.startswith(self.libraries) and "-packages/" not in path

    def add_source(self, path: str, source: bytes) -> None:
        self.from_snapshot[os.path.realpath(path)] = source

    def source(self, path: str) -> bytes:
        if (source := self.from_snapshot.get(os.path.realpath(path))) is not None:
            return source
        self.from_disk.add(path)
        return Path(path).read_bytes()

    def forget_imports(self) -> None:
        """Unloads the site's modules that were read from the disk, such as a helper that a `#!py` file imports.

        They may have been edited since the last compile, or hold the last minion's data.
        """
        importlib.invalidate_caches()
        if not self.from_disk:
            return
        for name, module in list(sys.modules.items()):
            if getattr(module, "__file__", None) in self.from_disk:
                del sys.modules[name]
        self.from_disk.clear()


class SdbAddresses:
    """Replaces Salt's look-up of sdb addresses, so that one which no profile serves is an error.

    Salt itself would go on with the text of the address as its value.
    """

    def __init__(self) -> None:
        import salt.config
        import salt.utils.sdb

        self.ask_salt = functools.partial(sdb_get, salt.utils.sdb.sdb_get)
        self.in_options: Message = {}
        # A module may catch the exception, so the refusal is also kept here, and fails the request afterwards.
        self.refusal: Refusal | None = None
        salt.utils.sdb.sdb_get = self.get
        salt.config.apply_sdb = self.apply

    def get(self, address: Any, *more: Any, **named: Any) -> Any:
        try:
            found = self.ask_salt(address, *more, **named)
        except Refusal as refusal:
            self.refuse(str(refusal))
        if is_address(address) and found == address:
            self.refuse(
                "no profile serves an sdb address; add its profile, with a `driver`, to the configuration"
            )
        return found

    def apply(self, options: Message) -> Message:
        """Replaces the addresses in the options by their values. One that fails is an error only once it is used."""

        def resolved(value: Any, option: str) -> Any:
            if isinstance(value, (dict, list)):
                for key in list(value) if isinstance(value, dict) else range(len(value)):
                    value[key] = resolved(value[key], option or str(key))
            if not is_address(value):
                return value
            self.in_options[value] = self._look_up(value, options, option)
            return self.in_options[value]

        resolved(options, "")
        return options

    def refuse(self, cause: str) -> NoReturn:
        self.refusal = Refusal(cause)
        raise self.refusal

    def _look_up(self, address: str, options: Message, option: str) -> Any:
        try:
            found = self.ask_salt(address, options)
        except Refusal as refusal:
            self.refusal = None
            problem = f"fails: {refusal}"
        except Exception as error:  # noqa: BLE001  (its text could hold a secret)
            self.refusal = None
            problem = f"fails with {type(error).__name__}; check that its driver is installed and can connect"
        else:
            if found is not None and not is_address(found):
                return found
            problem = "has no value; add its profile or its value, or correct it"
        return NoValue(functools.partial(self.refuse, f"an sdb address in the option `{option}` {problem}"))


class NoValue:
    """Stands in the options for an sdb address that has no value, and refuses to be used as one."""

    def __init__(self, refuse: collections.abc.Callable[[], NoReturn]) -> None:
        self.refuse = refuse

    def use(self, *_: Any) -> NoReturn:
        self.refuse()

    __str__ = __repr__ = __format__ = __bool__ = __int__ = __add__ = __radd__ = __fspath__ = encode = use

    def __deepcopy__(self, _: Any) -> "NoValue":
        return self


class SaltCompatibility:
    """Everything in which the worker has to treat Salt 3006, 3007 and 3008 differently."""

    @staticmethod
    def show_secrets() -> None:
        """Stops Salt from masking a pillar's values. Only 3008 can do that, and only 3008 has this module."""
        with contextlib.suppress(ImportError):
            import salt.utils.secret

            salt.utils.secret.mask_pillar.set(False)

    @staticmethod
    def set_dunder(compiler: Any, dunder: str, to_templates: Message, to_functions: Message) -> None:
        """Sets `__pillar__` or `__grains__`. The releases differ in which loaders share these, so pillard decides."""
        for wrapper in (compiler.rend, compiler.ext_pillars):
            wrapper._dict.pack[dunder] = to_templates
        # On 3008, functions reach each other through a second loader.
        for loader in (compiler.functions, getattr(compiler.functions, "_dunder_salt", compiler.functions)):
            loader.pack[dunder] = to_functions


class Worker:
    """Salt, set up for one compile at a time.

    The public methods, other than `answer` and `describe`, are the operations that pillard can ask for.
    """

    def __init__(self, greeting: Message) -> None:
        import salt.config
        import salt.pillar
        import salt.version

        class Pillar(salt.pillar.Pillar):  # type: ignore[misc]
            def __gather_avail(self) -> Message:
                """pillard finds the SLS files, so Salt need not list them for each compile."""
                return {}

        SaltCompatibility.show_secrets()
        self.release: int = salt.version.__version_info__[0]
        self.new_pillar = Pillar
        self.addresses = SdbAddresses()
        self.hidden_failures = HiddenFailures()
        self.salt: Any = None
        self.codec = WireCodec()
        self.scratch = Path(greeting["scratch"])
        # `salt-pip` installs extensions into a folder of its own, such as `extras-3.10`.
        installed = [os.path.join(folder, "") for folder in sys.path if any(Path(folder).glob("*.dist-info"))]
        libraries = ("<", sysconfig.get_path("stdlib"), *salt.__path__, *installed)
        self.code = SiteCode(greeting["sources"], libraries)
        self.module_dirs = self._link_unsynced(greeting["unsynced"])
        self.initial_environment = dict(os.environ)
        self.state: Message = dict.fromkeys(SHARED_STATE)
        # The state as pillard last knew it, encoded. A reply carries only what differs from this.
        self.last_exchanged: Message = {}

    def answer(self, request: Message) -> Message:
        self.addresses.refusal = None
        self.hidden_failures.first = None
        if "compile" in request:
            self.codec = WireCodec()
        updates: Message = {name: request[name] for name in ("compile", *SHARED_STATE) if name in request}
        self.last_exchanged.update(updates)
        self.state.update({name: self.codec.decode(encoded) for name, encoded in updates.items()})
        if "compile" in updates or "grains" in updates:
            self._set_up(self.state["compile"])
        if updates:
            self._set_dunders()
        shared = SharedObjects()
        arguments = [self.codec.decode(argument, shared) for argument in request["arguments"]]
        reply = {"result": self.codec.encode(getattr(self, request["operation"])(*arguments), shared)}
        if failure := self.hidden_failures.first or self.addresses.refusal:
            raise failure
        for name in SHARED_STATE:
            if (encoded := self.codec.encode(self.state[name])) != self.last_exchanged.get(name):
                reply[name] = self.last_exchanged[name] = encoded
        return reply

    def describe(self, error: BaseException) -> Message:
        """The reply for an exception, with the site's file and line if it has one.

        These are parsed from the traceback's text, because Salt puts the traceback of a renderer's exception into
        the message of its own.
        """
        error = self.hidden_failures.first or self.addresses.refusal or error
        if isinstance(error, VaultUnavailable):
            return {"error": str(error), "is_harmless": True, "is_vault_unavailable": True}
        if isinstance(error, Refusal):
            return {"error": str(error), "is_harmless": True}
        trace = "".join(traceback.format_exception(error, chain=False))
        # What follows this is an excerpt of a template.
        trace = trace.partition("\n\n---\n")[0]
        frames = re.findall(r'File "([^"]+)", line (\d+)', trace)
        last_frame = trace.rpartition('  File "')[2].splitlines()[1:]
        reply: Message = {"error": " ".join(line for line in last_frame if not line.startswith(" ")).strip()}
        for path, line in frames:
            if self.code.owns(path):
                for name, folder in self.state.get("compile", {}).get("checkouts", {}).items():
                    path = path.replace(folder, name)
                reply.update(file=os.path.realpath(path) if str(self.scratch) in path else path, line=line)
        return reply

    def why_absent(self, name: str) -> str | None:
        functions = self.salt.functions
        exists = name in functions if "." in name else hasattr(functions, name)
        return None if exists else why_not_loaded(functions, name)

    def call(self, function: Any, positional: list[Any], named: Message) -> Any:
        """Returns the result and the arguments, since the function may have changed those in place."""
        if isinstance(function, str):
            require(self.salt.functions, function, "function")
        function = self.salt.functions[function] if isinstance(function, str) else function
        return [function(*positional, **named), [*positional, *named.values()]]

    def attribute(self, owner: Any, name: str) -> list[Any]:
        return [getattr(owner, name)] if hasattr(owner, name) else []

    def address(self, address: str) -> Any:
        """The value of an sdb address in the options. If it is a `NoValue`, encoding the reply raises the refusal."""
        return self.addresses.in_options[address]

    def operator(self, name: str) -> Any:
        def item(owner: Any, key: Any) -> list[Any]:
            with contextlib.suppress(TypeError, LookupError):
                return [owner[key]]
            return []

        return {"item": item, "list": list}.get(name) or getattr(operator, name)

    def filter(self, name: str) -> Any:
        return in_jinja(f"value | {name}(*positional, **named)")

    def test(self, name: str) -> Any:
        return in_jinja(f"value is {name}(*positional, **named)")

    def render(self, name: str, data: Any, is_stream: bool, source: bytes, keywords: Message) -> Any:
        require(self.salt.rend, name, "renderer")
        for root, folder in self.state["compile"]["checkouts"].items():
            if keywords["tmplpath"].startswith(root + "/"):
                keywords["tmplpath"] = folder + keywords["tmplpath"].removeprefix(root)
        self.code.add_source(keywords["tmplpath"], source)
        data = io.StringIO(data) if is_stream else data
        saltenv, sls = keywords.pop("saltenv"), keywords.pop("sls")
        result = self.salt.rend[name](data, saltenv, sls, renderers=self.salt.rend, **keywords)
        return (
            [result.getvalue(), True, keywords]
            if isinstance(result, io.StringIO)
            else [result, False, keywords]
        )

    def ext_pillar(self, name: str, argument: Any, accumulated: list[Message]) -> Any:
        """`accumulated` holds the pillar so far, or is empty if that is `__pillar__` itself."""
        require(self.salt.ext_pillars, name, "ext_pillar")
        pillar = accumulated[0] if accumulated else self.state["pillar"]
        return [self.salt._external_pillar_data(pillar, argument, name), pillar]

    def _set_up(self, compile: Message) -> None:
        """Makes new loaders for each compile, as a master does, so that no module keeps another minion's data."""
        if self.salt is not None:
            self.salt.destroy()
        self.code.forget_imports()
        os.environ.clear()
        os.environ.update(self.initial_environment)
        written = {
            **self.codec.decode(self.codec.encode(compile["options"])),
            "conf_file": compile["config_file"],
        }
        enter(os.path.dirname(compile["config_file"]), str(self.scratch), written)
        options = master_options(written)
        options["module_dirs"] = [*options["module_dirs"], *self.module_dirs]
        if not os.path.isdir(options["cachedir"]):
            options["cachedir"] = str(self.scratch / "cache")
        # A runner notes its job there, and Salt's Vault module calls one for each token.
        with contextlib.suppress(OSError):
            os.makedirs(os.path.join(options["cachedir"], "proc"), exist_ok=True)
        self.addresses.apply(options)
        self.hidden_failures.watch_vault(options)
        self.salt = self.new_pillar(
            options, self.state["grains"], compile["id"], compile["saltenv"], pillarenv=compile["pillarenv"]
        )

    def _set_dunders(self) -> None:
        for name in ("grains", "pillar"):
            shared, own = self.state[name], self.state[f"function_{name}"]
            SaltCompatibility.set_dunder(self.salt, f"__{name}__", shared, shared if own is None else own)

    def _link_unsynced(self, folders: list[str]) -> list[str]:
        """Returns folders for `module_dirs`, each with a symlink to one of `folders`, such as a `_modules`.

        The order is reversed, because Salt prefers the last folder of `module_dirs`.
        """
        parents = []
        existing = [Path(folder) for folder in folders if os.path.isdir(folder)]
        for index, folder in enumerate(reversed(existing)):
            parent = self.scratch / f"modules-{index}"
            parent.mkdir()
            (parent / folder.name).symlink_to(folder)
            parents.append(str(parent))
        return parents


def why_not_loaded(loader: Any, name: str) -> str:
    """Salt's reason for not loading the module, or "" if it has none."""
    # Renderers and external pillars wrap their loader.
    lazy_loader = loader._dict if type(loader).__name__ == "FilterDictWrapper" else loader
    reason = lazy_loader.missing_modules.get(name.partition(".")[0])
    return f"its module did not load: {reason}" if reason else ""


def require(loader: Any, name: str, kind: str) -> None:
    if name not in loader:
        hint = why_not_loaded(loader, name) or "check its spelling, or install what it needs"
        raise Refusal(f"Salt has no such {kind}; {hint}")


@functools.cache
def in_jinja(expression: str) -> Any:
    import jinja2.sandbox
    import salt.utils.jinja
    from salt.utils.templates import JinjaFilter, JinjaTest

    environment = jinja2.sandbox.SandboxedEnvironment(extensions=[salt.utils.jinja.SerializerExtension])
    environment.filters.update(JinjaFilter.salt_jinja_filters)
    environment.tests.update(JinjaTest.salt_jinja_tests)
    evaluate = environment.compile_expression(expression)
    return lambda value, /, *positional, **named: evaluate(value=value, positional=positional, named=named)


def exit_when_disconnected(channel: BinaryIO, scratch: str) -> None:
    """Waits until pillard closes the socket, then kills the worker and all that it has started.

    This runs in a thread of its own, so that it also ends a worker that hangs.
    """
    hang_up = select.poll()
    hang_up.register(channel, select.POLLHUP)
    hang_up.poll()
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def send(channel: BinaryIO, reply: Message) -> None:
    channel.write(json.dumps(reply).encode() + b"\n")
    channel.flush()


def main() -> None:
    greeting = WireCodec().decode(json.loads(sys.stdin.buffer.readline()))
    # Modules may read standard input, and must not find requests there.
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(0), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=exit_when_disconnected, args=(requests, greeting["scratch"]), daemon=True).start()
    sys.path[:] = filter(None, sys.path)
    logging.disable(logging.CRITICAL)
    try:
        worker = Worker(greeting)
    except ImportError as error:
        return send(replies, {"error": str(error)})
    send(replies, {"release": worker.release})
    for line in requests:
        try:
            send(replies, worker.answer(json.loads(line)))
        except BaseException as error:  # noqa: BLE001  (even `sys.exit` fails only the compile)
            send(replies, worker.describe(error))
    exit_when_disconnected(requests, greeting["scratch"])


if __name__ == "__main__":
    main()
